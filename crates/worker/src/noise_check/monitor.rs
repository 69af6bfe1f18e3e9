//! Repeats the noise check, and publishes the result. A worker that fails it is quarantined.

use std::{
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::Result;
use perfsect_model::{host::Host, task::Role};
use tokio::sync::watch;

use super::{PAIRS, RUN, SelfTimings, Tolerance};
use crate::{
    host::CoreLocks,
    launcher::{Launcher, Remote},
};

/// A worker that is quarantined checks again this soon.
const WHILE_QUARANTINED: Duration = Duration::from_secs(60);

/// When a worker checks its noise, and how much it accepts.
#[derive(Clone, Copy)]
pub struct NoiseChecks {
    pub first_after: Duration,
    pub every: Duration,
    pub tolerance: Tolerance,
}

/// A thread that keeps a worker's conditions up to date, until this is dropped.
pub struct Monitor {
    pub conditions: watch::Receiver<Host>,
    remote: Remote,
    stop: mpsc::Sender<()>,
    thread: Option<JoinHandle<Launcher>>,
}

impl Monitor {
    /// With no `noise_checks`, the conditions stay as `read` first gives them. Each noise check takes the
    /// next of `cpus`, as a run would.
    pub fn start(
        noise_checks: Option<NoiseChecks>,
        mut launcher: Launcher,
        (locks, cpus): (Arc<CoreLocks>, Vec<u32>),
        read: impl Fn() -> Host + Send + 'static,
    ) -> Self {
        let ((publish, conditions), (stop, stopped)) = (watch::channel(read()), mpsc::channel());
        let remote = launcher.remote();
        let thread = thread::spawn(move || {
            let Some(NoiseChecks { first_after, every, tolerance }) = noise_checks else {
                return launcher;
            };
            let mut pause = first_after;
            for cpu in cpus.iter().rev().cycle() {
                if stopped.recv_timeout(pause) != Err(mpsc::RecvTimeoutError::Timeout) {
                    break;
                }
                let pairs = match check(&mut launcher, &locks, *cpu, tolerance) {
                    Ok(pairs) => pairs,
                    Err(_) if launcher.remote().check().is_err() => break,
                    Err(error) => {
                        tracing::warn!("cannot time a program against itself: {error:#}");
                        pause = every;
                        continue;
                    }
                };
                let (steadiness, why_unsteady) =
                    (Some(pairs.steadiness()), pairs.problem(tolerance));
                match (&why_unsteady, publish.borrow().why_unsteady.is_some()) {
                    (Some(why), false) => tracing::warn!("quarantined, because {why}"),
                    (None, true) => tracing::info!("steady again"),
                    _ => {}
                }
                pause = if why_unsteady.is_some() { every.min(WHILE_QUARANTINED) } else { every };
                publish.send_replace(Host { steadiness, why_unsteady, ..read() });
            }
            launcher
        });
        Self { conditions, remote, stop, thread: Some(thread) }
    }
}

/// A short burst of noise must not quarantine the worker, so a failed check is repeated.
fn check(
    launcher: &mut Launcher,
    locks: &CoreLocks,
    cpu: u32,
    max: Tolerance,
) -> Result<SelfTimings> {
    let remote = launcher.remote();
    let held = locks.take(Role::Measure, &[cpu], |_| remote.check())?;
    let mut measure = || SelfTimings::measure(launcher, &held.cpus, RUN, |pairs| pairs == PAIRS);
    let pairs = measure()?;
    if pairs.problem(max).is_some() { measure() } else { Ok(pairs) }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.remote.stop();
        let _ = self.stop.send(());
        self.thread.take().map(JoinHandle::join);
    }
}
