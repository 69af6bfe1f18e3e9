//! How much of a program's time is spent in code that has no source line.

use std::time::Duration;

use anyhow::Result;
use perfsect_model::{
    debuglocs::Unlined,
    task::{Layout, SampleLines},
};

use super::{
    profile::{Binary, sample},
    runner::Runner,
};
use crate::context::Context;

const ENOUGH: Duration = Duration::from_millis(300);

pub fn sample_lines(context: &mut Context, task: &SampleLines) -> Result<Option<Unlined>> {
    let mut runner = Runner::new(context, &task.setup, Layout::AS_BUILT)?;
    let variant = runner.load(&task.program)?;
    // A benchmark that fails would give a profile of something else.
    runner.run(&variant)?;
    let Some((samples, ..)) = sample(&mut runner, &variant, ENOUGH)? else { return Ok(None) };
    let read = |path: &std::path::PathBuf| {
        runner.root.relative(path)?;
        let bytes = std::fs::read(path).ok()?;
        // A program that the build stripped says nothing about the compiler.
        object::Object::section_by_name(&object::File::parse(&*bytes).ok()?, ".debug_line")?;
        Binary::read(path).zip(addr2line::Loader::new(path).ok())
    };
    let binaries: Vec<_> = samples.files.iter().map(read).collect();
    let mut unlined = Unlined::default();
    for (spots, count) in &samples.counts {
        let running = spots[0];
        if let Some((binary, lines)) = &binaries[running.file]
            && let Some(address) = binary.address(running.offset)
        {
            let line = lines.find_location(address).ok().flatten().and_then(|at| at.line);
            unlined.total += count;
            unlined.without_line += if line.is_some_and(|line| line > 0) { 0 } else { *count };
        }
    }
    Ok(Some(unlined))
}
