//! Asks a side's compiler what it is.

use std::fs;

use anyhow::Result;
use perfsect_model::{
    build::Family,
    task::{Capture, Failure},
};
use perfsect_toolchain::Identity;

use crate::{build::NO_TIMEOUT, context::Context, launcher::Termination, secrets::hide};

pub fn identify(context: &mut Context, task: &Capture) -> Result<Identity> {
    let root = context.core.building.root().clone();
    let mut ask = |words: &[&[String]], question: &str| -> Result<(Termination, String)> {
        let words =
            words.concat().iter().map(|w| root.to_local(w)).chain([question.into()]).collect();
        let launch = context.command(&root, words, &task.build.environment, NO_TIMEOUT);
        let end = context.core.launcher.run(launch)?.end;
        Ok((end, hide(&String::from_utf8_lossy(&fs::read(context.log())?))))
    };
    let compiler = &task.compiler;
    let mut version = String::new();
    for program in compiler.cxx.iter().chain([&compiler.program]) {
        let end;
        (end, version) = ask(&[program], "--version")?;
        if end != Termination::SUCCESS {
            let name = root.to_shown(&program.join(" "));
            let why = match end {
                Termination::NotStarted(_) if !program[0].contains('/') => "is not on PATH".into(),
                Termination::NotStarted(why) => format!("cannot be run: {why}"),
                end => format!("{end} when asked for --version: {}", root.to_shown(version.trim())),
            };
            let advice = "install it, or give its path";
            return Err(Failure::Unfit(format!("the compiler `{name}` {why}; {advice}")).into());
        }
    }
    let family = perfsect_toolchain::family_of(&version);
    let cross = family != Family::Rust && {
        let (end, target) = ask(&[&compiler.program, &compiler.flags], "-dumpmachine")?;
        let target = target.lines().last().unwrap_or_default();
        let thirty_two_bit = std::env::consts::ARCH == "x86_64" && target.get(2..4) == Some("86");
        end == Termination::SUCCESS
            && !target.starts_with(std::env::consts::ARCH)
            && !thirty_two_bit
    };
    Ok(Identity { family, cross, release: perfsect_toolchain::release_of(&version) })
}
