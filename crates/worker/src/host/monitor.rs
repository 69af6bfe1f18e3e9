//! Gives a worker its checkups, and rests it while it fails them.

use std::{
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::Result;
use perfsect_model::{host::Host, task::Role};
use tokio::sync::watch;

use super::{
    CoreLocks, Tolerance,
    checkup::{PAIRS, Pairs, RUN},
};
use crate::launcher::{Launcher, Remote};

/// A worker that is resting looks again this soon.
const WHILE_RESTING: Duration = Duration::from_secs(60);

/// When a worker examines itself, and what it accepts.
#[derive(Clone, Copy)]
pub struct Checkups {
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
    /// With no `checkups`, the conditions stay as `read` first gives them. Each checkup takes the
    /// next of `cpus`, as a run would.
    pub fn start(
        checkups: Option<Checkups>,
        mut launcher: Launcher,
        (locks, cpus): (Arc<CoreLocks>, Vec<u32>),
        read: impl Fn() -> Host + Send + 'static,
    ) -> Self {
        let ((publish, conditions), (stop, stopped)) = (watch::channel(read()), mpsc::channel());
        let remote = launcher.remote();
        let thread = thread::spawn(move || {
            let Some(Checkups { first_after, every, tolerance }) = checkups else {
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
                let (steadiness, unwell) = (Some(pairs.steadiness()), pairs.complaint(tolerance));
                match (&unwell, publish.borrow().unwell.is_some()) {
                    (Some(why), false) => tracing::warn!("resting, because {why}"),
                    (None, true) => tracing::info!("steady again"),
                    _ => {}
                }
                pause = if unwell.is_some() { every.min(WHILE_RESTING) } else { every };
                publish.send_replace(Host { steadiness, unwell, ..read() });
            }
            launcher
        });
        Self { conditions, remote, stop, thread: Some(thread) }
    }
}

/// One bad spell is not enough, so a failure is tried again.
fn check(launcher: &mut Launcher, locks: &CoreLocks, cpu: u32, most: Tolerance) -> Result<Pairs> {
    let remote = launcher.remote();
    let held = locks.take(Role::Measure, &[cpu], |_| remote.check())?;
    let mut measure = || Pairs::measure(launcher, &held.cpus, RUN, |pairs| pairs == PAIRS);
    let pairs = measure()?;
    if pairs.complaint(most).is_some() { measure() } else { Ok(pairs) }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.remote.stop();
        let _ = self.stop.send(());
        self.thread.take().map(JoinHandle::join);
    }
}
