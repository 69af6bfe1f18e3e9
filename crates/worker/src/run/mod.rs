//! Tasks that run the benchmark.

mod command;
mod escapes;
mod lines;
mod meter;
mod parallelism;
mod probe;
mod profile;
mod results;
mod retry;
mod runner;
mod sampler;
mod sharing;

use anyhow::Result;
pub use lines::sample_lines;
pub use meter::has_instruction_counter;
use perfsect_model::{
    Side, Sides,
    spec::Metric,
    task::{Failure, Measure, Measured},
};
pub use probe::probe;
pub use profile::profile;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use runner::Runner;
pub use sampler::can_sample;

use crate::context::Context;

pub fn measure(context: &mut Context, task: &Measure) -> Result<Measured> {
    if task.setup.benchmark.metric == Metric::Size {
        let sizes = task.programs.as_ref().map(|program| meter::size(context, program));
        return Ok(vec![sizes.transpose()?].into());
    }
    let is_warm = context.core.warm_for == context.investigation;
    context.core.warm_for.clone_from(&context.investigation);
    let mut runner = Runner::new(context, &task.setup, task.layout)?;
    let warmup =
        task.setup.benchmark.warmup.unwrap_or(u32::from(!is_warm && runner.needs_warmup()));
    let variants = task.programs.as_ref().map(|program| runner.load(program)).transpose()?;
    let value = |runner: &mut Runner, side: Side| {
        runner.value(&variants[side]).map_err(|mut error| {
            if let Some(Failure::Broken(breakage)) = error.downcast_mut() {
                breakage.side = Some(side);
            }
            error
        })
    };
    let mut coin = ChaCha8Rng::seed_from_u64(task.coin);
    let mut pair = || -> Result<Sides<f64>> {
        let runner = &mut runner;
        runner.begin_pair();
        if coin.random() {
            Ok(Sides { good: value(runner, Side::Good)?, bad: value(runner, Side::Bad)? })
        } else {
            Ok(Sides { bad: value(runner, Side::Bad)?, good: value(runner, Side::Good)? })
        }
    };
    // A whole pair is made again, so that its runs are still back to back.
    let mut failures = Vec::new();
    let mut pair = || retry::persist(&mut failures, &mut pair);
    (0..warmup).try_for_each(|_| pair().map(drop))?;
    let pairs = (0..task.pairs).map(|_| pair()).collect::<Result<_>>()?;
    Ok(Measured { pairs, failures })
}
