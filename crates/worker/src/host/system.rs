//! The kernel's files about this machine, under `/sys` and `/proc`.

use std::{
    env, fs,
    path::{Path, PathBuf},
    str::FromStr,
};

/// Names a directory that stands in for `/`.
const ROOT_VARIABLE: &str = "PERFSECT_SYSTEM_ROOT";

pub const CPU: &str = "sys/devices/system/cpu";
const RATE_CAP: &str = "proc/sys/kernel/perf_event_max_sample_rate";

#[derive(Clone, Debug)]
pub struct System(PathBuf);

impl System {
    pub fn from_environment() -> Self {
        Self(
            env::var_os(ROOT_VARIABLE).filter(|root| !root.is_empty()).unwrap_or("/".into()).into(),
        )
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.0.join(relative)
    }

    /// Kernels differ in what they tell, so a file that is missing or odd is no error.
    pub fn read<T: FromStr>(&self, relative: impl AsRef<Path>) -> Option<T> {
        fs::read_to_string(self.path(relative)).ok()?.trim().parse().ok()
    }

    /// The kernel refuses a rate above its cap, which it lowers by itself where samples take long.
    pub fn sample_rate(&self, wanted: u64) -> u64 {
        self.read(RATE_CAP).unwrap_or(wanted).min(wanted).max(1)
    }

    /// The numbers of a directory's entries whose names are `prefix` and a number, ascending.
    pub fn numbered(&self, directory: &str, prefix: &str) -> Vec<u32> {
        let entries = fs::read_dir(self.path(directory)).into_iter().flatten().flatten();
        let number =
            |entry: fs::DirEntry| entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok();
        let mut numbers: Vec<u32> = entries.filter_map(number).collect();
        numbers.sort();
        numbers
    }
}

/// A machine made of plain files.
#[cfg(test)]
pub struct Fake {
    pub system: System,
    _directory: tempfile::TempDir,
}

#[cfg(test)]
impl Fake {
    pub fn empty() -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self { system: System(directory.path().into()), _directory: directory }
    }

    /// Two nodes of two cores. CPU n + 4 is the sibling of CPU n. It saves power and has turbo.
    pub fn server() -> Self {
        let fake = Self::empty();
        for cpu in 0..8 {
            let siblings = format!("{},{}", cpu % 4, cpu % 4 + 4);
            fake.write(&format!("{CPU}/cpu{cpu}/topology/thread_siblings_list"), &siblings);
            fake.write(&format!("{CPU}/cpu{cpu}/cpufreq/scaling_governor"), "powersave");
        }
        fake.write("sys/devices/system/node/node0/cpulist", "0-1,4-5");
        fake.write("sys/devices/system/node/node1/cpulist", "2-3,6-7");
        fake.write(&format!("{CPU}/intel_pstate/no_turbo"), "0");
        fake.write(&format!("{CPU}/isolated"), "");
        fake.write("proc/sys/kernel/random/boot_id", "first");
        fake
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.system.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }

    pub fn topology(&self, cpus: &str) -> super::Topology {
        super::Topology::read(&self.system, &cpus.parse().unwrap())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_keeps_to_the_kernels_cap() {
        let host = Fake::empty();
        assert_eq!(host.system.sample_rate(5000), 5000);
        for (cap, rate) in [("100000", 5000), ("1250", 1250)] {
            host.write(RATE_CAP, cap);
            assert_eq!(host.system.sample_rate(5000), rate);
        }
    }
}
