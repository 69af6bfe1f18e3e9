//! Counts instructions with the processor's own counter.
//!
//! A counter can open and yet count nothing, or only part of a run: a hypervisor may fake it, it
//! stops on a core of another kind, and the kernel takes turns among more counters than the
//! processor has. Such a count is never used, and never scaled up.

use std::{fs, hint::black_box, io, sync::OnceLock};

use perf_event::{
    Builder, CountAndTime, Counter,
    events::{Event, Hardware},
};

use crate::host::{Cpus, System};

const UNITS: &str = "sys/bus/event_source/devices";

/// The kernel's PERF_PMU_TYPE_SHIFT.
const UNIT_SHIFT: u32 = 32;

/// The counters of two kinds of core hand over with a gap of nanoseconds.
const WHOLE: f64 = 0.9999;

/// One for each kind of core that a run may use.
pub struct Counters(Vec<Counter>);

/// The part of a run's time for which it was counted.
#[derive(Debug, PartialEq)]
pub struct Partial(pub f64);

impl Counters {
    /// Counts in the children that a process starts from now on, from their exec.
    pub fn of_children(pid: i32, cpus: &[u32]) -> io::Result<Self> {
        Self::open(cpus, |builder| follow_children(builder, pid).build())
    }

    fn open(cpus: &[u32], build: impl Fn(&mut Builder) -> io::Result<Counter>) -> io::Result<Self> {
        let open = |unit: u64| {
            let mut builder = pinned(Hardware::INSTRUCTIONS);
            builder.attrs_mut().config |= unit << UNIT_SHIFT;
            build(&mut builder)
        };
        let each: io::Result<Vec<_>> =
            units(&System::from_environment(), cpus).into_iter().map(open).collect();
        // With one kind of core, or an older kernel, no counting unit can be named.
        each.ok().filter(|each| !each.is_empty()).map_or_else(|| Ok(vec![open(0)?]), Ok).map(Self)
    }

    pub fn read(&mut self) -> Result<u64, Partial> {
        // One that the kernel found no room for cannot be read.
        let counts: io::Result<Vec<_>> =
            self.0.iter_mut().map(Counter::read_count_and_time).collect();
        total(&counts.map_err(|_| Partial(0.0))?)
    }
}

/// Whether the counter really counts, on the CPUs that this thread is pinned to. The answer is kept,
/// so that all runs are counted in the same way.
pub fn has_instruction_counter(cpus: &[u32]) -> bool {
    static WORKS: OnceLock<bool> = OnceLock::new();
    const ROUNDS: u64 = 10_000;
    *WORKS.get_or_init(|| {
        Counters::open(cpus, |builder| builder.enabled(true).build()).is_ok_and(|mut counters| {
            (0..ROUNDS).for_each(|round| _ = black_box(round));
            counters.read().is_ok_and(|count| count >= ROUNDS)
        })
    })
}

/// A pinned counter is not multiplexed with others.
fn pinned(event: impl Event) -> Builder<'static> {
    let mut builder = Builder::new(event);
    builder.pinned(true);
    builder
}

/// A `pid` of 0 is this thread.
fn follow_children<'b, 'a>(builder: &'b mut Builder<'a>, pid: i32) -> &'b mut Builder<'a> {
    builder.observe_pid(pid).inherit(true).enable_on_exec(true)
}

/// The kernel's numbers for the counting units of these CPUs, where units differ between CPUs.
fn units(system: &System, cpus: &[u32]) -> Vec<u64> {
    let all = fs::read_dir(system.path(UNITS)).into_iter().flatten().flatten();
    let serving = all.filter_map(|unit| {
        let served: Cpus = system.read(unit.path().join("cpus"))?;
        cpus.iter()
            .any(|cpu| served.contains(cpu))
            .then(|| system.read(unit.path().join("type")))?
    });
    serving.collect()
}

fn total(counts: &[CountAndTime]) -> Result<u64, Partial> {
    let enabled = counts.iter().map(|count| count.time_enabled).min().unwrap_or(0);
    let running: u64 = counts.iter().map(|count| count.time_running).sum();
    let part = running as f64 / enabled.max(1) as f64;
    match counts.iter().map(|count| count.count).sum() {
        0 => Err(Partial(0.0)),
        _ if part < WHOLE => Err(Partial(part)),
        sum => Ok(sum),
    }
}

/// Virtual machines seldom have an instruction counter, so these count with a software one.
#[cfg(test)]
mod tests {
    use std::process::Command;

    use perf_event::events::Software;

    use super::*;
    use crate::host::Fake;

    #[test]
    fn a_counter_covers_children_and_not_their_parent() {
        let counter = follow_children(&mut pinned(Software::PAGE_FAULTS), 0).build();
        let mut counters = Counters(vec![counter.expect("perf events are allowed")]);
        black_box(vec![1u8; 64 << 20]);
        assert_eq!(counters.read(), Err(Partial(0.0)));
        Command::new("sh").args(["-c", "true"]).status().unwrap();
        assert!(counters.read().unwrap() > 10);
    }

    #[test]
    fn a_count_of_part_of_a_run_is_refused() {
        let count = |count, time_running| CountAndTime { count, time_enabled: 1000, time_running };
        assert_eq!(total(&[count(70, 1000)]), Ok(70));
        assert_eq!(total(&[count(50, 600), count(20, 400)]), Ok(70));
        assert_eq!(total(&[count(35, 500)]), Err(Partial(0.5)));
        assert_eq!(total(&[count(0, 0)]), Err(Partial(0.0)));
        assert_eq!(total(&[count(0, 1000)]), Err(Partial(0.0)));
    }

    #[test]
    fn each_kind_of_core_has_its_own_counter() {
        let hybrid = Fake::empty();
        for (name, number, cpus) in [("cpu_core", "4", "0-3"), ("cpu_atom", "10", "4-7")] {
            hybrid.write(&format!("{UNITS}/{name}/type"), number);
            hybrid.write(&format!("{UNITS}/{name}/cpus"), cpus);
        }
        hybrid.write(&format!("{UNITS}/software/type"), "1");
        assert_eq!(units(&hybrid.system, &[5]), [10]);
        assert_eq!(units(&hybrid.system, &[2, 3]), [4]);
        assert_eq!(units(&hybrid.system, &[3, 4]).len(), 2);
    }
}
