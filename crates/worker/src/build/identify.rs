//! Asks a compiler what it is.

use anyhow::Result;
use perfsect_families::Identity;
use perfsect_model::{
    spec::{Compiler, Environment},
    task::Failure,
};

use super::NO_TIMEOUT;
use crate::{context::Context, launcher::Termination, secrets::hide};

/// The building sandbox must be laid out.
pub fn identify(
    context: &mut Context,
    compiler: &Compiler,
    environment: &Environment,
) -> Result<Identity> {
    let root = context.core.building.root().clone();
    let mut ask = |program: &[String], arguments: &[&str]| -> Result<(Termination, String)> {
        let words = program.iter().map(String::as_str).chain(arguments.iter().copied());
        let words = words.map(|word| root.to_local(word)).collect();
        let launch = context.command(&root, words, environment, NO_TIMEOUT);
        let end = context.core.launcher.run(launch)?.end;
        Ok((end, hide(&context.output()?)))
    };
    let mut version = String::new();
    for program in compiler.cxx.iter().chain([&compiler.program]) {
        let end;
        (end, version) = ask(program, &["--version"])?;
        if end != Termination::SUCCESS {
            let name = root.to_shown(&program.join(" "));
            let why = match end {
                Termination::NotStarted(_) if !program[0].contains('/') => "is not on PATH".into(),
                Termination::NotStarted(why) => format!("cannot be run: {why}"),
                end => format!("{end} when asked for --version: {}", root.to_shown(version.trim())),
            };
            let advice = match perfsect_fetch::Name::for_program(&program[0]) {
                Some(fetchable) => {
                    format!("install it, give its path, or write {fetchable} to have it fetched")
                }
                None => "install it, or give its path".into(),
            };
            return Err(Failure::Unfit(format!("the compiler `{name}` {why}; {advice}")).into());
        }
    }
    Identity::of(&version, &compiler.flags, |arguments| {
        let (end, said) = ask(&compiler.program, arguments)?;
        Ok(if end == Termination::SUCCESS { said } else { String::new() })
    })
}
