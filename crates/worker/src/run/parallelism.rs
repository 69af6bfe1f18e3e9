//! Sees how many of a run's threads want a core at once.
//!
//! A thread that waits for a core counts like one that has it, so the answer is the same on a busy
//! or a small machine.

use std::{
    collections::{HashMap, HashSet},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use crate::launcher::{Descendant, FinishedCommand, descendants};

/// The pause between two observations is a hundredth of the time so far, within these bounds.
const PAUSE: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(20));

/// A shell runs beside its child for a moment. A process counts once it has had this much CPU time
/// with the same children.
const WORK: Duration = Duration::from_millis(2);

/// The fractions of a run's time that count as "at times" and as "often".
const AT_TIMES: f64 = 0.01;
const OFTEN: f64 = 0.25;

/// The CPU time of one thread can come out this much above the wall time.
const ACCOUNTING_ERROR: f64 = 0.2;

#[derive(Clone, Copy, Debug, Default)]
pub struct Parallelism {
    /// How many cores it can use.
    pub cores: usize,
    /// How many threads run at once for much of the time.
    pub often: usize,
    /// The most threads that its working processes had, idle ones too.
    pub threads: usize,
}

/// Watches the descendants of a launcher during one command.
pub fn during<E>(
    launcher: u32,
    run: impl FnOnce() -> Result<FinishedCommand, E>,
) -> Result<(FinishedCommand, Parallelism), E> {
    let done = AtomicBool::new(false);
    let (finished, observations) = thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            let (began, mut observations) = (Instant::now(), Observations::default());
            while !done.load(Ordering::Acquire) {
                let pause = (began.elapsed() / 100).clamp(PAUSE.0, PAUSE.1);
                thread::park_timeout(pause);
                observations.add(&descendants(launcher), pause);
            }
            observations
        });
        let finished = run();
        done.store(true, Ordering::Release);
        watcher.thread().unpark();
        (finished, watcher.join().expect("it does not panic"))
    });
    let finished = finished?;
    let parallelism = observations.conclude(finished.cpu, finished.wall);
    Ok((finished, parallelism))
}

#[derive(Default)]
struct Observations {
    /// How many threads could run, and for how long that observation holds.
    runnable: Vec<(usize, Duration)>,
    threads: usize,
    /// A parent's CPU time when it was first seen with a child.
    spent_before: HashMap<(u32, u32), Duration>,
    /// For each process, the threads that were ever seen to run.
    active: HashMap<u32, HashSet<u32>>,
}

impl Observations {
    fn add(&mut self, processes: &[Descendant], lasts: Duration) {
        let (mut runnable, mut threads) = (0, 0);
        for Descendant { pid, children, cpu, threads: own, runnable: running } in processes {
            let before = children
                .iter()
                .map(|child| *self.spent_before.entry((*pid, *child)).or_insert(*cpu));
            if cpu.saturating_sub(before.min().unwrap_or_default()) >= WORK || *own > 1 {
                (runnable, threads) = (runnable + running.len(), threads + own);
                self.active.entry(*pid).or_default().extend(running);
            }
        }
        self.runnable.push((runnable, lasts));
        self.threads = self.threads.max(threads);
    }

    fn conclude(mut self, cpu: Duration, wall: Duration) -> Parallelism {
        self.runnable.sort_by(|a, b| b.cmp(a));
        let whole: Duration = self.runnable.iter().map(|(_, lasts)| *lasts).sum();
        let for_part = |part: f64| {
            let mut time = Duration::ZERO;
            let reached = self.runnable.iter().find(|(_, lasts)| {
                time += *lasts;
                time >= whole.mul_f64(part)
            });
            reached.map_or(1, |(count, _)| (*count).max(1))
        };
        // This catches what is too short to be seen.
        let average = cpu.as_secs_f64() / wall.as_secs_f64().max(1e-6) - ACCOUNTING_ERROR;
        // Threads that take turns at one end may run at once in another variant.
        let take_turns = self.active.values().any(|threads| threads.len() > 1);
        let cores =
            for_part(AT_TIMES).max(average.ceil() as usize).max(1 + usize::from(take_turns));
        Parallelism { cores, often: for_part(OFTEN), threads: self.threads }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    /// Its first threads are those that run.
    fn process(
        pid: u32,
        children: &[u32],
        cpu: u32,
        (running, threads): (u32, usize),
    ) -> Descendant {
        let runnable = (pid..pid + running).collect();
        Descendant { pid, children: children.to_vec(), cpu: MS * cpu, threads, runnable }
    }

    /// Of a run of 200 ms, on a machine so busy that its CPU time tells nothing.
    fn cores(at: impl Fn(u32) -> Vec<Descendant>) -> usize {
        let mut observations = Observations::default();
        (0..200).for_each(|time| observations.add(&at(time), MS));
        observations.conclude(MS * 100, MS * 200).cores
    }

    #[test]
    fn threads_and_processes_count_while_they_work_and_not_while_they_wait() {
        assert_eq!(cores(|time| vec![process(10, &[], time, (1, 5))]), 1);
        let short_phase = |time| vec![process(10, &[], time, (if time < 10 { 8 } else { 1 }, 9))];
        assert_eq!(cores(short_phase), 8);
        let child = |time| process(20, &[], time, (1, 1));
        assert_eq!(cores(|time| vec![process(10, &[20], time, (1, 1)), child(time)]), 2);
        // A script that has worked, started a child, and not yet got to wait for it.
        assert_eq!(cores(|time| vec![process(10, &[20], 50, (1, 1)), child(time)]), 1);
    }

    #[test]
    fn a_run_that_is_too_short_to_be_seen_counts_by_its_cpu_time() {
        let cores = |cpu| Observations::default().conclude(MS * cpu / 10, MS).cores;
        assert_eq!([0, 11, 18, 39].map(cores), [1, 1, 2, 4]);
    }
}
