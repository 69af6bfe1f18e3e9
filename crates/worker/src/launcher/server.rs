//! The launcher process: one line of JSON in, one command run, one line of JSON out.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Stdin, Write},
    mem,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::Result;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
    process::{self, Pid, PidfdFlags, Resource, Rlimit, Signal, WaitOptions},
};

use super::{End, Finished, Launch, MOST_OUTPUT_BYTES, Order};

/// Output goes to files, because a pipe would wake us on the core being measured. This is how
/// often their size is checked.
const GLANCE: Duration = Duration::from_millis(100);

pub fn serve(directory: &Path) -> Result<()> {
    process::set_child_subreaper(Some(process::getpid()))?;
    // Broken variants crash by design; their core dumps would only cost time and disk.
    let most = process::getrlimit(Resource::Core).maximum;
    process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: most })?;
    let served = take_orders();
    kill_descendants();
    remove_tree(directory)?;
    served
}

/// Also removes what a command has made read-only, as Go does with its modules.
pub fn remove_tree(directory: &Path) -> io::Result<()> {
    fs::set_permissions(directory, fs::Permissions::from_mode(0o700))?;
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        match entry.file_type()?.is_dir() {
            true => remove_tree(&entry.path())?,
            false => fs::remove_file(entry.path())?,
        }
    }
    fs::remove_dir(directory)
}

fn take_orders() -> Result<()> {
    let mut orders = BufReader::new(io::stdin());
    let mut line = String::new();
    while orders.read_line(&mut line)? > 0 {
        if let Order::Launch(launch) = serde_json::from_str(&mem::take(&mut line))? {
            let finished = run(&launch, &orders).unwrap_or_else(|error| Finished {
                end: End::NotStarted(error.to_string()),
                wall: Duration::ZERO,
                cpu: Duration::ZERO,
                peak_bytes: 0,
            });
            kill_descendants();
            if writeln!(io::stdout(), "{}", serde_json::to_string(&finished)?).is_err() {
                break;
            }
        }
    }
    Ok(())
}

fn run(launch: &Launch, orders: &BufReader<Stdin>) -> io::Result<Finished> {
    crate::host::pin(&launch.cpus)?;
    let stdout = File::create(&launch.stdout)?;
    let stderr = match launch.stderr == launch.stdout {
        true => stdout.try_clone()?,
        false => File::create(&launch.stderr)?,
    };
    let mut command = Command::new(&launch.words[0]);
    command
        .args(&launch.words[1..])
        .current_dir(&launch.directory)
        .env_clear()
        .envs(&launch.environment)
        .stdin(
            launch
                .stdin
                .as_ref()
                .map_or(Ok(Stdio::null()), |path| File::open(path).map(Stdio::from))?,
        )
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?);
    // SAFETY: the closure makes one system call. Having one also forces a real fork: after a vfork
    // the child's peak memory would include all of ours.
    unsafe { command.pre_exec(|| Ok(process::setsid().map(drop)?)) };
    let flooded = || -> io::Result<bool> {
        Ok(stdout.metadata()?.len().max(stderr.metadata()?.len()) > MOST_OUTPUT_BYTES)
    };

    let started = Instant::now();
    let pid = Pid::from_child(&command.spawn()?);
    let exit = process::pidfd_open(pid, PidfdFlags::empty())?;
    let cut_short = loop {
        let Some(left) = launch.timeout.checked_sub(started.elapsed()) else {
            break Some(End::TimedOut(launch.timeout));
        };
        // Whatever comes during a run is an abort, or the worker's death.
        if !orders.buffer().is_empty() {
            break Some(End::Aborted);
        }
        let mut waits =
            [PollFd::new(&exit, PollFlags::IN), PollFd::new(orders.get_ref(), PollFlags::IN)];
        match poll(&mut waits, Timespec::try_from(left.min(GLANCE)).ok().as_ref()) {
            Ok(_) if !waits[0].revents().is_empty() => break None,
            Ok(_) if !waits[1].revents().is_empty() => break Some(End::Aborted),
            Ok(_) if flooded()? => break Some(End::Flooded),
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    };
    let wall = started.elapsed();
    // The leader is not yet reaped, so this group cannot be anyone else's.
    let _ = process::kill_process_group(pid, Signal::KILL);
    let (end, usage) = reap(pid)?;
    let time = |t: libc::timeval| Duration::new(t.tv_sec as u64, t.tv_usec as u32 * 1000);
    Ok(Finished {
        end: cut_short.or(flooded()?.then_some(End::Flooded)).unwrap_or(end),
        wall,
        cpu: time(usage.ru_utime) + time(usage.ru_stime),
        peak_bytes: usage.ru_maxrss as u64 * 1024,
    })
}

fn reap(pid: Pid) -> io::Result<(End, libc::rusage)> {
    let mut status = 0;
    // SAFETY: `rusage` is plain integers, and both pointers are valid for the call.
    let (reaped, usage) = unsafe {
        let mut usage = mem::zeroed();
        (libc::wait4(pid.as_raw_pid(), &mut status, 0, &mut usage), usage)
    };
    match reaped {
        ..0 => Err(io::Error::last_os_error()),
        _ if libc::WIFSIGNALED(status) => Ok((End::Signalled(libc::WTERMSIG(status)), usage)),
        _ => Ok((End::Exited(libc::WEXITSTATUS(status)), usage)),
    }
}

/// Processes that left the group become our children as their parents die, one generation a round.
fn kill_descendants() {
    while let Ok(reaped) = process::wait(WaitOptions::NOHANG) {
        if reaped.is_none() {
            let killed =
                children().filter(|child| process::kill_process(*child, Signal::KILL).is_ok());
            // One that changed its user is beyond us, and waiting for it would hang.
            if killed.count() == 0 {
                return;
            }
            let _ = process::wait(WaitOptions::empty());
        }
    }
}

fn children() -> impl Iterator<Item = Pid> {
    let us = std::process::id().to_string();
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let parent = stat.rsplit_once(')')?.1.split_whitespace().nth(1)?;
        (parent == us).then_some(pid)
    })
}
