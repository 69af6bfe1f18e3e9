//! Looks at this host for `perfsect doctor`.

use std::time::{Duration, Instant};

use anyhow::Result;
use perfsect_model::{
    host::{Check, Host},
    task::Role,
};

use crate::{
    host::{self, CoreLocks, Cpus, Facilities, System, Topology, checks, conditions},
    launcher::Launcher,
    noise_check::{SelfTimings, Tolerance},
    run, scratch,
};

/// As long as a short benchmark.
const RUN: Duration = Duration::from_millis(20);
const FEWEST_PAIRS: usize = 10;

pub struct Examination {
    pub host: Host,
    pub checks: Vec<Check>,
    /// Of a program against itself, one for each pair.
    pub log_ratios: Vec<f64>,
    pub run_seconds: f64,
}

/// Measures for `duration` on the core that a worker would use first. `on_wait` is called while
/// other workers have them all.
pub fn examine(
    cpus: Option<&Cpus>,
    duration: Duration,
    tolerance: Tolerance,
    mut on_wait: impl FnMut() + Send,
) -> Result<Examination> {
    let system = System::from_environment();
    let topology = Topology::choose(&system, cpus)?;
    let directory = scratch::directory()?;
    let mut launcher = Launcher::start(directory.path(), &Default::default())?;
    let locks = CoreLocks::new(&system, &topology, &directory.keep())?;
    let last = Vec::from_iter(topology.measuring().last().copied());
    let measure = || {
        let held = locks.take(Role::Measure, &last, |_| {
            on_wait();
            Ok(())
        })?;
        let began = Instant::now();
        let enough = |pairs| pairs >= FEWEST_PAIRS && began.elapsed() >= duration;
        SelfTimings::measure(&mut launcher, &held.cpus, RUN, enough)
    };
    // It pins its thread.
    let pairs = std::thread::scope(|scope| scope.spawn(measure).join().expect("no panic"))?;
    let (steadiness, why_unsteady) = (Some(pairs.steadiness()), pairs.problem(tolerance));
    let host = Host { steadiness, why_unsteady, ..conditions(&system, &topology) };
    let facilities = Facilities {
        instruction_counter: std::thread::scope(|scope| {
            let try_it = || host::pin(&last).is_ok() && run::has_instruction_counter(&last);
            scope.spawn(try_it).join().expect("no panic")
        }),
        valgrind: which::which("valgrind").is_ok(),
        sampling: run::can_sample(&last),
    };
    Ok(Examination {
        checks: checks(&system, &topology, &host, &facilities),
        host,
        log_ratios: pairs.log_ratios(),
        run_seconds: pairs.run_seconds(),
    })
}
