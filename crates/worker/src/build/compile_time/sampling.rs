//! Samples the compiler's stacks with perf, or with gdb where perf cannot.

use std::{fs, io, os::unix::process::CommandExt, process::Command, ptr};

use anyhow::{Context as _, Result};
use perfsect_model::{
    compile_time::Sampler,
    shell_line,
    task::{Breakage, Failure, SampleCompiler, Sampled, Stacks},
};
use perfsect_passes::{CallInput, timing};

use super::{inputs::words, staged};
use crate::{
    build::{NO_TIMEOUT, staged::StagedCompile},
    context::{Context, tail},
    host::System,
    launcher::Termination,
};

/// How many samples to aim for. One of gdb's costs as much as a hundred of perf's.
const PERF_SAMPLES: f64 = 800.0;
const GDB_SAMPLES: f64 = 150.0;

/// Compilers have large frames, and perf's default of 8 KiB rarely reaches the pass.
const STACK_BYTES: u32 = 32 << 10;

/// With fewer whole stacks than this, unwinding has failed.
const LEAST_UNWOUND: f64 = 0.6;

/// The stacks, or the end of a sentence that says why there are none.
type StacksOrReason = std::result::Result<Stacks, String>;

pub fn sample(context: &mut Context, task: &SampleCompiler) -> Result<Sampled> {
    let replay = staged(context, &task.compile, NO_TIMEOUT)?;
    let samplers = task.sampler.map_or(vec![Sampler::Perf, Sampler::Gdb], |only| vec![only]);
    let (mut failures, mut doubtful) = (Vec::new(), None);
    let sentence = |failures: &[String]| failures.join(", and ");
    for sampler in samplers {
        let attempt = match sampler {
            Sampler::Perf => with_perf(&replay, task.seconds)?,
            Sampler::Gdb => with_gdb(&replay, task.seconds)?,
        };
        match attempt.map(|stacks| (timing::unwound_share(&stacks), stacks)) {
            Err(why) => failures.push(format!("{sampler} {why}")),
            Ok((_, stacks)) if stacks.samples.is_empty() => {
                failures.push(format!("{sampler} took no sample"));
            }
            Ok((unwound, stacks)) if unwound < LEAST_UNWOUND => {
                failures
                    .push(format!("{sampler} unwound only {:.0}% of its stacks", unwound * 100.0));
                doubtful = Some((sampler, stacks));
            }
            Ok((_, stacks)) => {
                let caveat = (!failures.is_empty()).then(|| {
                    format!("The profile is {sampler}'s, because {}.", sentence(&failures))
                });
                return Ok(Sampled { sampler, caveat, stacks });
            }
        }
    }
    let Some((sampler, stacks)) = doubtful else {
        return Err(Failure::Broken(Breakage::unbuildable(sentence(&failures))).into());
    };
    let caveat = format!("The profile's callers may be wrong or missing: {}.", sentence(&failures));
    Ok(Sampled { sampler, caveat: Some(caveat), stacks })
}

fn with_perf(replay: &StagedCompile, seconds: f64) -> Result<StacksOrReason> {
    let data = replay.scratch.path().join("perf.data").display().to_string();
    let wanted = (PERF_SAMPLES / seconds).min(500.0).round() as u64;
    let rate = System::from_environment().sample_rate(wanted) as f64;
    // The clock is there on virtual machines too, and user space needs the least permission.
    let options = format!(
        "perf record -q -B -N -e cpu-clock:u -F {rate} --call-graph dwarf,{STACK_BYTES} -o"
    );
    let compile = words(&replay.process, CallInput::Own, &[], &replay.root);
    replay.context.borrow_mut().cost.compiles += 1;
    if let Err(why) =
        run(replay, [split(&options), vec![data.clone(), "--".into()], compile].concat())?
    {
        return Ok(Err(why));
    }
    let script =
        split("perf script --no-inline --no-demangle --max-stack 400 -F comm,ip,sym,dso -i");
    let printed = run(replay, [script, vec![data]].concat())?;
    Ok(printed.map(|[stacks, _]| timing::read_perf(&stacks, 1.0 / rate)))
}

/// gdb starts the compiler itself, since attaching is often forbidden where perf is.
fn with_gdb(replay: &StagedCompile, seconds: f64) -> Result<StacksOrReason> {
    let compile = |extra: &[String]| words(&replay.process, CallInput::Own, extra, &replay.root);
    let program = match replay.process.family().compiler_proper() {
        None => Some(compile(&[])),
        // gdb would stay with the driver.
        Some(mark) => {
            let jobs = run(replay, compile(&["-###".into()]))?.ok();
            jobs.and_then(|[_, jobs]| timing::compiler_proper(&jobs, mark))
        }
    };
    let Some(program) = program else {
        return Ok(Err("has nothing to run, as the driver does not answer -###".into()));
    };
    // The kernel looks at the timer only every few milliseconds.
    let period = (seconds / GDB_SAMPLES).max(0.01);
    let script = replay.scratch.path().join("sample.gdb");
    let wrapper = shell_line(
        &[replay.context.borrow().helper("tick"), vec![format!("{:.0}", period * 1e6)]].concat(),
    );
    fs::write(&script, format!("set exec-wrapper {wrapper}\n{}", timing::GDB_SCRIPT))?;
    // Demangling all of LLVM's symbols would take longer than the samples do.
    let settings = ["set auto-load off", "set demangle-style none"];
    let mut gdb = split("gdb -nx -batch");
    gdb.extend(settings.iter().flat_map(|setting| ["-iex", setting]).map(String::from));
    gdb.extend(["-x".into(), script.display().to_string(), "--args".into()]);
    replay.context.borrow_mut().cost.compiles += 1;
    let printed = run(replay, [gdb, program.clone()].concat())?;
    Ok(printed.and_then(|[log, _]| match log.contains("exited normally]") {
        true => Ok(timing::read_gdb(&log, &program[0], period)),
        false => Err("did not get the compiler to finish".into()),
    }))
}

/// What a command prints on stdout and on stderr, or how it failed.
fn run(
    replay: &StagedCompile,
    words: Vec<String>,
) -> Result<std::result::Result<[String; 2], String>> {
    let (StagedCompile { root, recipe, .. }, context) = (replay, &mut replay.context.borrow_mut());
    let mut launch = context.step_command(recipe, words, NO_TIMEOUT);
    launch.stdout = replay.scratch.path().join("stdout");
    // Neither tool is to fetch symbols from the network, and gdb starts programs through a shell.
    launch.environment.remove("DEBUGINFOD_URLS");
    launch
        .environment
        .extend([("SHELL", "/bin/sh"), ("LC_ALL", "C")].map(|(k, v)| (k.into(), v.into())));
    let files = [launch.stdout.clone(), launch.stderr.clone()];
    Ok(match context.core.launcher.run(launch)?.end {
        Termination::SUCCESS => {
            let [stdout, stderr] = files.map(|file| fs::read(file).unwrap_or_default());
            Ok([stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
        }
        Termination::NotStarted(_) => Err("is not installed".into()),
        end => {
            let log = tail(root, &files[1])?;
            match log.lines().map(str::trim).find(|line| !["", "Error:"].contains(line)) {
                Some(line) => Err(format!("{end} ({line})")),
                None => Err(end.to_string()),
            }
        }
    })
}

fn split(options: &str) -> Vec<String> {
    options.split(' ').map(String::from).collect()
}

/// Becomes `program`, with a SIGPROF after each so many microseconds of its CPU time. The timer
/// outlives an exec, and stands still while gdb looks at a stack.
pub fn run_ticking(microseconds: u32, program: &str, arguments: &[String]) -> Result<i32> {
    let period = libc::timeval {
        tv_sec: (microseconds / 1_000_000).into(),
        tv_usec: (microseconds % 1_000_000).into(),
    };
    let timer = libc::itimerval { it_interval: period, it_value: period };
    // SAFETY: `timer` is valid for the call, and the old value may be null.
    if unsafe { libc::syscall(libc::SYS_setitimer, libc::ITIMER_PROF, &timer, ptr::null::<u8>()) }
        != 0
    {
        return Err(io::Error::last_os_error()).context("cannot start a timer");
    }
    Err(Command::new(program).args(arguments).exec()).context(format!("cannot run {program}"))
}
