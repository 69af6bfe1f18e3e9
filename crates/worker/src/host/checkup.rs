//! Times a program against itself, which shows how far this host's timings can be trusted.

use std::{
    hint::black_box,
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use perfsect_model::{
    host::{Host, Steadiness},
    task::Role,
};
use perfsect_stats::{Noise, Series};
use tokio::sync::watch;

use super::{CoreLocks, pin};
use crate::{
    internal,
    launcher::{End, Launch, Launcher, Remote},
};

/// A checkup takes one core for a third of a second.
const PAIRS: usize = 32;
const RUN: Duration = Duration::from_millis(5);

/// A worker that is resting looks again this soon.
const WHILE_RESTING: Duration = Duration::from_secs(60);

/// The chance that a fair host is called biased.
const ALPHA: f64 = 0.001;

/// Makes a median deviation into a standard one, for normal noise.
const TO_STANDARD: f64 = 1.4826;

/// When a worker examines itself, and what it accepts.
#[derive(Clone, Copy)]
pub struct Checkups {
    pub first_after: Duration,
    pub every: Duration,
    pub tolerance: Tolerance,
}

/// Both are fractions of a run's time.
#[derive(Clone, Copy)]
pub struct Tolerance {
    pub noise: f64,
    pub bias: f64,
}

/// The program: the same arithmetic and cache traffic each time.
pub fn spin(rounds: u64) {
    let mut table = vec![1u64; 1 << 13];
    let mut state = 1u64;
    for _ in 0..rounds {
        let cell = &mut table[(state >> 51) as usize];
        state = state.wrapping_mul(6364136223846793005).wrapping_add(*cell);
        *cell = state | 1;
    }
    black_box(state);
}

/// The seconds that the first and the second run of each pair took.
pub struct Pairs(pub Vec<[f64; 2]>);

impl Pairs {
    /// Pins the calling thread. Runs last about `run` each, until `enough` holds of their number.
    pub fn measure(
        launcher: &mut Launcher,
        cpus: &[u32],
        run: Duration,
        enough: impl Fn(usize) -> bool,
    ) -> Result<Self> {
        pin(cpus)?;
        let spin = internal::command(&internal::own_program(), "spin");
        let launch = Arc::new(Launch {
            words: [spin, vec![rounds_for(run).to_string()]].concat(),
            directory: "/".into(),
            environment: Default::default(),
            stdin: None,
            stdout: "/dev/null".into(),
            stderr: "/dev/null".into(),
            timeout: Duration::from_secs(60),
            cpus: cpus.to_vec(),
            weighs_memory: false,
        });
        let mut time = || {
            let finished = launcher.repeat(&launch)?;
            ensure!(finished.end == End::SUCCESS, "the test program {}", finished.end);
            Ok(finished.wall.as_secs_f64())
        };
        // The first run loads the program.
        time()?;
        let mut pairs = Vec::new();
        while !enough(pairs.len()) {
            pairs.push([time()?, time()?]);
        }
        Ok(Self(pairs))
    }

    pub fn log_ratios(&self) -> Vec<f64> {
        self.0.iter().map(|[first, second]| (second / first).ln()).collect()
    }

    pub fn steadiness(&self) -> Steadiness {
        let ratios = self.log_ratios();
        let centre = median(ratios.iter().copied());
        let deviation = median(ratios.iter().map(|ratio| (ratio - centre).abs()));
        Steadiness { noise: TO_STANDARD * deviation, bias: centre.exp_m1() }
    }

    pub fn run_seconds(&self) -> f64 {
        median(self.0.iter().flatten().copied())
    }

    /// Why the host should not measure, as a clause. Noise alone is never taken for bias.
    pub fn complaint(&self, tolerance: Tolerance) -> Option<String> {
        let Steadiness { noise, bias } = self.steadiness();
        let mut series = Series::new(Noise::Continuous);
        self.log_ratios().into_iter().for_each(|ratio| series.push(0, ratio));
        let most = tolerance.bias.ln_1p();
        if series.is_above(most, ALPHA / 2.0) || series.is_below(-most, ALPHA / 2.0) {
            let (size, way) = (100.0 * bias.abs(), if bias > 0.0 { "slower" } else { "faster" });
            return Some(format!("the second of two equal runs is {size:.1}% {way}"));
        }
        (noise > tolerance.noise).then(|| format!("equal runs differ by {:.1}%", 100.0 * noise))
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// By the fastest of some trials, since others may have been interrupted.
fn rounds_for(run: Duration) -> u64 {
    const TRIAL: u64 = 50_000;
    let trial = |_| {
        let began = Instant::now();
        spin(black_box(TRIAL));
        began.elapsed()
    };
    let fastest = (0..5).map(trial).min().unwrap_or(run).max(Duration::from_micros(1));
    (TRIAL as f64 * run.div_duration_f64(fastest)) as u64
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

#[cfg(test)]
mod tests {
    use super::*;

    const USUAL: Tolerance = Tolerance { noise: 0.1, bias: 0.02 };

    /// What each checkup says during a recording, if `distort` is done to its nth run.
    fn complaints(recording: &str, distort: impl Fn(usize, f64) -> f64) -> Vec<Option<String>> {
        let path = format!("{}/../../tests/fixtures/noise/{recording}", env!("CARGO_MANIFEST_DIR"));
        let text = std::fs::read_to_string(path).unwrap();
        let runs =
            text.lines().skip(1).map(|line| line.split(',').next().unwrap().parse().unwrap());
        let runs: Vec<f64> = runs.enumerate().map(|(n, run)| distort(n, run)).collect();
        let checkups = runs.as_chunks().0.chunks_exact(PAIRS);
        checkups.map(|pairs| Pairs(pairs.to_vec()).complaint(USUAL)).collect()
    }

    fn share(complaints: &[Option<String>], phrase: &str) -> f64 {
        let found = complaints.iter().flatten().filter(|why| why.contains(phrase));
        found.count() as f64 / complaints.len() as f64
    }

    #[test]
    fn an_ordinary_virtual_machine_passes_and_its_noise_is_not_bias() {
        assert!(share(&complaints("calm.csv", |_, run| run), "") < 0.1);
        assert_eq!(share(&complaints("noisy.csv", |_, run| run), "second"), 0.0);
    }

    #[test]
    fn a_busy_neighbour_is_noise_and_a_slow_second_run_is_bias() {
        let neighbour = |n: usize, run| run * (1.0 + (n * n % 7) as f64 / 6.0);
        assert_eq!(share(&complaints("calm.csv", neighbour), "differ by"), 1.0);
        let throttled = |n: usize, run| if n % 2 == 1 { run * 1.15 } else { run };
        assert!(share(&complaints("calm.csv", throttled), "slower") > 0.9);
    }
}
