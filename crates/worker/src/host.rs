//! What this machine offers.

use std::{collections::HashSet, fs, io, path::Path};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// The logical CPUs that this process may use.
pub fn allowed_cpus() -> io::Result<Vec<u32>> {
    let allowed = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|cpu| allowed.is_set(*cpu)).map(|cpu| cpu as u32).collect())
}

/// One CPU of each physical core. Its SMT siblings stay idle, since they would disturb it.
pub fn one_for_each_core(cpus: &[u32], sys: &Path) -> Vec<u32> {
    let mut seen = HashSet::new();
    let siblings = |cpu| {
        let list = sys.join(format!("devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"));
        fs::read_to_string(list).unwrap_or_else(|_| format!("{cpu}\n"))
    };
    cpus.iter().copied().filter(|cpu| seen.insert(siblings(*cpu))).collect()
}

/// Pins the calling thread, and so whatever it starts.
pub fn pin(cpus: &[u32]) -> io::Result<()> {
    let mut set = CpuSet::new();
    cpus.iter().for_each(|cpu| set.set(*cpu as usize));
    Ok(sched_setaffinity(None, &set)?)
}

pub fn cpu_model() -> String {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let fields =
        info.lines().take_while(|line| !line.is_empty()).filter_map(|line| line.split_once(':'));
    // Virtual machines give one name to several generations, so the numbers count too.
    let telling = ["model name", "cpu family", "model", "CPU implementer", "CPU part"];
    let values = fields.filter(|(name, _)| telling.contains(&name.trim())).map(|(_, v)| v.trim());
    values.chain([std::env::consts::ARCH]).collect::<Vec<_>>().join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn siblings_count_as_one_core() {
        let sys = tempfile::tempdir().unwrap();
        for (cpu, siblings) in ["0,2", "1,3", "0,2", "1,3"].iter().enumerate() {
            let topology = sys.path().join(format!("devices/system/cpu/cpu{cpu}/topology"));
            fs::create_dir_all(&topology).unwrap();
            fs::write(topology.join("thread_siblings_list"), siblings).unwrap();
        }
        assert_eq!(one_for_each_core(&[0, 1, 2, 3], sys.path()), [0, 1]);
        assert_eq!(one_for_each_core(&[1, 2, 3, 7], sys.path()), [1, 2, 7]);
    }
}
