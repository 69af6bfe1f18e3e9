//! Sets of logical CPUs, as the kernel writes and applies them.

use std::{collections::BTreeSet, fmt, fs, io, ops::Deref, str::FromStr, thread};

use rustix::{
    process::Pid,
    thread::{CpuSet, sched_getaffinity, sched_setaffinity},
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cpus(BTreeSet<u32>);

impl Cpus {
    /// Those that the calling thread is pinned to.
    pub(crate) fn current() -> io::Result<Self> {
        let set = sched_getaffinity(None)?;
        Ok((0..CpuSet::MAX_CPU).filter(|cpu| set.is_set(*cpu)).map(|cpu| cpu as u32).collect())
    }

    /// Fails unless they are all in this process's cpuset. That may be more than it is pinned to:
    /// no process starts on an isolated CPU, but any may ask for one.
    pub fn check(&self) -> anyhow::Result<()> {
        let widen = || {
            pin(&Vec::from_iter(0..CpuSet::MAX_CPU as u32))?;
            Self::current()
        };
        let permitted = thread::spawn(widen).join().expect("it does not panic")?;
        if let Some(cpu) = self.difference(&permitted).next() {
            anyhow::bail!("this process may not use CPU {cpu}; choose from {permitted}");
        }
        Ok(())
    }

    /// Moves every thread of this process here.
    pub(crate) fn pin_process(&self) -> io::Result<()> {
        for thread in fs::read_dir("/proc/self/task")? {
            let id = thread?.file_name().to_str().and_then(|id| Pid::from_raw(id.parse().ok()?));
            // It may have ended meanwhile.
            let _ = sched_setaffinity(id, &mask(self.iter()));
        }
        Ok(())
    }
}

/// Pins the calling thread, and so whatever it starts.
pub fn pin(cpus: &[u32]) -> io::Result<()> {
    Ok(sched_setaffinity(None, &mask(cpus))?)
}

fn mask<'a>(cpus: impl IntoIterator<Item = &'a u32>) -> CpuSet {
    let mut set = CpuSet::new();
    cpus.into_iter().for_each(|cpu| set.set(*cpu as usize));
    set
}

impl Deref for Cpus {
    type Target = BTreeSet<u32>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl FromIterator<u32> for Cpus {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        Self(cpus.into_iter().collect())
    }
}

impl FromStr for Cpus {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let (first, last) = (first.trim().parse::<u16>().ok()?, last.trim().parse().ok()?);
            (first <= last).then_some(u32::from(first)..=u32::from(last))
        };
        let ranges: Option<Vec<_>> = text.split(',').map(range).collect();
        Ok(ranges.ok_or("expected a list such as 2-7,10")?.into_iter().flatten().collect())
    }
}

impl fmt::Display for Cpus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let cpus = Vec::from_iter(self.iter().copied());
        let ranges = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        f.write_str(&ranges.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_list_is_read_in_any_order_and_written_as_the_kernel_does() {
        assert_eq!("10, 4-7,2-4\n".parse::<Cpus>().unwrap().to_string(), "2-7,10");
        for wrong in ["", "3-1", "1,,2", "-1", "a", "0-4000000000"] {
            assert!(wrong.parse::<Cpus>().is_err(), "{wrong}");
        }
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]

        #[test]
        fn a_list_round_trips(cpus in prop::collection::btree_set(0..24u32, 1..16)) {
            let cpus = Cpus(cpus);
            prop_assert_eq!(cpus.to_string().parse(), Ok(cpus));
        }

        #[test]
        fn an_odd_list_is_refused_or_holds_every_number_in_it(text in "([0-9]{1,2}|[,é: -]){0,5}") {
            if let Ok(cpus) = text.parse::<Cpus>() {
                let numbers = text.split([',', '-']).map(|number| number.trim().parse().unwrap());
                let numbers: Cpus = numbers.collect();
                prop_assert!(numbers.is_subset(&cpus));
                prop_assert_eq!((numbers.first(), numbers.last()), (cpus.first(), cpus.last()));
            }
        }
    }
}
