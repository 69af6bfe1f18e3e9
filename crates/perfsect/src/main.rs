//! The command line: arguments in; progress, a result and an exit status out.

mod arguments;
mod commands;
mod config;
mod exit;
mod investigate;
mod logging;
mod specs;

use std::{env, ffi::OsString, process::ExitCode};

use arguments::{OutputOptions, keys};
use clap::CommandFactory;
use commands::{Cli, Command};
use config::CommandLine;
use perfsect_client::{
    Ending, Error, Signals,
    delivery::{self, Sender},
    out_folder,
};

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
    let parsed = CommandLine::parse(Cli::command(), words.clone()).and_then(|line| {
        let output =
            line.has_option("gate").then(|| line.options::<OutputOptions>()).transpose()?;
        Ok((Command::read(&line)?, output, line))
    });
    match parsed.map_err(Error::Usage) {
        Ok((command, output, line)) => {
            let gate = output.as_ref().is_some_and(|output| output.gate);
            exit::conclude(run(command, output, &line), gate)
        }
        Err(error) => {
            let cli = Cli::command();
            if let Some(out) = config::asks_for_out(&cli, &words).filter(|_| !exit::is_help(&error))
            {
                delivery::write_refusal(&error, &out);
            }
            exit::conclude(Err(error), config::asks_for_gate(&cli, &words))
        }
    }
}

/// A command with an `output` has a result, which is delivered however the command ends.
#[tokio::main(worker_threads = 2)]
async fn run(
    command: Command,
    output: Option<OutputOptions>,
    line: &CommandLine,
) -> Result<Ending, Error> {
    let Some(output) = output else { return command.run(line).await };
    output.out.as_deref().map_or(Ok(()), out_folder::prepare).map_err(Error::Usage)?;
    let (mut delivery, mut watch) = (output.delivery().map_err(Error::Usage)?, None);
    if let Command::Watch(options) = &command {
        watch = options.schedule.name().ok();
        delivery = if options.will_retry { delivery.silenced() } else { delivery };
    }
    let ended = command.run(line).await;
    let mut signals = Signals::new()?;
    tokio::select! {
        ended = delivery.conclude(ended, Sender { watch: watch.as_deref(), benchmark: None }) => ended,
        _ = signals.next() => Ok(Ending::Interrupted),
    }
}
