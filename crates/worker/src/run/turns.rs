//! Runs in which two variants of a function take turns.

use std::fs;

use anyhow::Result;
use perfsect_model::task::{Layout, Schedule, TakeTurns};
use perfsect_objects::turns;

use super::runner::Runner;
use crate::context::{Context, SCHEDULE};

pub fn take_turns(context: &mut Context, task: &TakeTurns) -> Result<Vec<Vec<u64>>> {
    let mut runner = Runner::new(context, &task.setup, Layout::AS_BUILT)?;
    let (variant, path) = (runner.load(&task.program)?, runner.root.join(SCHEDULE));
    let run = |schedule: &Schedule| {
        let launch = runner.stage(&variant)?;
        runner.context.core.stage.forget();
        fs::write(&path, turns::schedule(schedule))?;
        // A run that crashes or hangs shows as one with too few turns.
        runner.launch(launch)?;
        Ok(turns::ticks(&fs::read(&path).unwrap_or_default()))
    };
    task.schedules.iter().map(run).collect()
}
