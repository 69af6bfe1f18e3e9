//! The command line: arguments in; progress, a result and an exit status out.

mod access;
mod arguments;
mod backup;
mod bisect;
mod compare;
mod compile_commands;
mod compile_time;
mod config;
mod connection;
mod daemons;
mod debuglocs;
mod delivery;
mod demo;
mod doctor;
mod dump;
mod embedded;
mod environment;
mod evidence;
mod exit;
mod generated;
mod history;
mod hosting;
mod keys;
mod logging;
mod manage;
mod out_folder;
mod output;
mod pool;
mod progress;
mod recipes;
mod replay;
mod session;
mod signals;
mod snapshot;
mod specs;
mod state;
mod text_file;
mod watch;
mod words;

use std::{env, ffi::OsString, process::ExitCode};

use arguments::Command;
use delivery::{Delivery, Source};
use exit::{Ending, Error};
use signals::Signals;

fn main() -> ExitCode {
    let words: Vec<OsString> = env::args_os().collect();
    // A build calls this once for each compile, so it comes before anything that takes time.
    if words.get(1).is_some_and(|word| word == perfsect_worker::INTERNAL) {
        let words: Vec<String> = words[2..].iter().map(|w| w.to_string_lossy().into()).collect();
        return match perfsect_worker::run_internal(&words) {
            Ok(status) => ExitCode::from(status as u8),
            Err(error) => exit::conclude(Err(Error::Failed(error)), false),
        };
    }
    // SAFETY: no other thread has been started.
    unsafe { keys::take_from_environment() };
    match config::parse(words.clone()) {
        Ok(cli) => {
            let gate = cli.command.output().is_some_and(|output| output.gate);
            exit::conclude(run(cli.command), gate)
        }
        Err(error) => {
            let is_help = matches!(&error, Error::Arguments(help) if !help.use_stderr());
            if let Some(out) = config::asks_for_out(&words).filter(|_| !is_help) {
                delivery::write_refusal(&error, &out);
            }
            exit::conclude(Err(error), config::asks_for_gate(&words))
        }
    }
}

#[tokio::main(worker_threads = 2)]
async fn run(command: Command) -> Result<Ending, Error> {
    let Some(output) = command.output() else { return dispatch(command).await };
    output.out.as_deref().map_or(Ok(()), out_folder::prepare).map_err(Error::Usage)?;
    let (mut delivery, mut watch) = (Delivery::new(output)?, None);
    if let Command::Watch(options) = &command {
        watch = options.schedule.name().ok();
        delivery = if options.will_retry { delivery.silenced() } else { delivery };
    }
    let ended = dispatch(command).await;
    let mut signals = Signals::new()?;
    tokio::select! {
        ended = delivery.conclude(ended, Source { watch: watch.as_deref(), benchmark: None }) => ended,
        _ = signals.next() => Ok(Ending::Interrupted),
    }
}

async fn dispatch(command: Command) -> Result<Ending, Error> {
    match command {
        Command::Bisect(options) => bisect::run(*options).await,
        Command::Watch(options) => watch::run(*options).await,
        Command::Schema { of } => generated::schema(of),
        Command::Completions { shell } => generated::completions(shell),
        Command::Man { out } => generated::man(out.as_deref()),
        Command::Compare(options) => compare::run(*options).await,
        Command::CompileTime(options) => compile_time::run(*options).await,
        Command::Demo(demo) => demo::run(demo).await,
        Command::Dump(options) => dump::run(options),
        Command::Doctor(options) => doctor::run(options),
        Command::Debuglocs(options) => debuglocs::run(*options).await,
        Command::Status(options) => manage::status(options).await,
        Command::Report(options) => manage::report(options).await,
        Command::Cancel(options) => manage::cancel(options).await,
        Command::Resume(options) => manage::resume(options).await,
        Command::Replay(options) => replay::run(options).await,
        Command::Gc(options) => manage::gc(options).await,
        Command::Export(options) => backup::export(options).await,
        Command::Import(options) => backup::import(options),
        Command::Setup(options) => access::setup(options),
        Command::Token(command) => access::token(command),
        Command::Coordinator(options) => daemons::coordinator(options).await,
        Command::Worker(options) => daemons::worker(options).await,
        Command::Pool(pool) => pool::run(pool).await,
        Command::Embedded { state, bounds } => embedded::serve(&state, &bounds).await,
    }
}
