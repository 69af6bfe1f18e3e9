//! Reads what bears on a timing from the kernel's files.

use std::{
    collections::BTreeSet,
    num::NonZeroU64,
    path::{Path, PathBuf},
};

use perfsect_model::host::Host;

use super::{Cpus, System, Topology, system::CPU, tuning::Knob};

/// All but what a worker knows of itself: its name, its tuning and its steadiness.
pub fn conditions(system: &System, topology: &Topology) -> Host {
    let uname = rustix::system::uname();
    let governors = topology.cores.iter().filter_map(|core| Knob::Governor(core.cpu).get(system));
    let governors = Vec::from_iter(governors.collect::<BTreeSet<_>>());
    let no_turbo = Knob::NoTurbo.get(system).map(|value| value == "0");
    Host {
        name: uname.nodename().to_string_lossy().into_owned(),
        cpu_model: cpu_model(system, topology),
        kernel: uname.release().to_string_lossy().into_owned(),
        cpus: topology.cpus().to_string(),
        numa_nodes: topology.nodes().len(),
        governor: (!governors.is_empty()).then(|| governors.join(",")),
        turbo: no_turbo.or_else(|| Some(Knob::Boost.get(system)? == "1")),
        smt: topology.cores.iter().any(|core| core.threads.len() > 1),
        isolated: topology.threads().is_subset(&isolated(system)),
        aslr: system.read::<u8>("proc/sys/kernel/randomize_va_space").map(|level| level > 0),
        virtual_machine: system.read::<String>("sys/hypervisor/type").is_some()
            || first_cpu(system, &["flags"]).concat().split(' ').any(|flag| flag == "hypervisor"),
        cpu_quota: cpu_quota(system),
        ..Host::default()
    }
}

fn cpu_model(system: &System, topology: &Topology) -> String {
    // Virtual machines give one name to several generations, so the numbers count too.
    let telling = ["model name", "cpu family", "model", "CPU implementer", "CPU part"];
    let mut model = [first_cpu(system, &telling), vec![std::env::consts::ARCH.into()]].concat();
    // Their runs must not be pooled with those on the large cores of the same processor.
    model
        .extend(topology.cores.iter().all(|core| core.is_small).then(|| "efficiency cores".into()));
    model.join("/")
}

/// The most that this process and its children can have: the machine's, or their control group's.
pub fn memory_bytes(system: &System) -> u64 {
    let machine = rustix::system::sysinfo();
    let limit = |group: PathBuf| {
        ["memory.max", "memory.limit_in_bytes"].iter().find_map(|f| system.read(group.join(f)))
    };
    let limits = control_groups(system, "memory").into_iter().filter_map(limit);
    limits.fold(machine.totalram as u64 * u64::from(machine.mem_unit), u64::min)
}

fn first_cpu(system: &System, names: &[&str]) -> Vec<String> {
    let info: String = system.read("proc/cpuinfo").unwrap_or_default();
    let fields = info.lines().take_while(|line| !line.is_empty()).filter_map(|l| l.split_once(':'));
    fields.filter(|(name, _)| names.contains(&name.trim())).map(|(_, v)| v.trim().into()).collect()
}

/// By `isolcpus=`, or as a cpuset partition.
pub fn isolated(system: &System) -> Cpus {
    let lists = [&format!("{CPU}/isolated"), "sys/fs/cgroup/cpuset.cpus.isolated"];
    let lists = lists.map(|list| system.read::<Cpus>(list).unwrap_or_default());
    lists[0].union(&lists[1]).copied().collect()
}

fn cpu_quota(system: &System) -> Option<f64> {
    // No limit is `max` in one version, and -1 in the other.
    let quota = |group: PathBuf| {
        let (time, period): (NonZeroU64, NonZeroU64) =
            match system.read::<String>(group.join("cpu.max")) {
                Some(both) => {
                    let (time, period) = both.split_once(' ')?;
                    (time.parse().ok()?, period.parse().ok()?)
                }
                None => (
                    system.read(group.join("cpu.cfs_quota_us"))?,
                    system.read(group.join("cpu.cfs_period_us"))?,
                ),
            };
        Some(time.get() as f64 / period.get() as f64)
    };
    control_groups(system, "cpu").into_iter().filter_map(quota).min_by(f64::total_cmp)
}

/// This process's groups and their ancestors, in either version of the hierarchy.
pub fn control_groups(system: &System, controller: &str) -> Vec<PathBuf> {
    let membership: String = system.read("proc/self/cgroup").unwrap_or_default();
    let mut groups = Vec::new();
    for (controllers, group) in
        membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'))
    {
        let controls = controllers.is_empty() || controllers.split(',').any(|c| c == controller);
        // A group outside this process's namespace is not under the mount, nor bound by its limits.
        if controls && !group.split('/').any(|part| part == "..") {
            let mount = Path::new("sys/fs/cgroup").join(controllers);
            groups.extend(
                Path::new(group.trim_start_matches('/')).ancestors().map(|g| mount.join(g)),
            );
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{super::system::Fake, *};

    #[test]
    fn a_core_is_isolated_only_with_its_siblings() {
        let server = Fake::server();
        server.write(&format!("{CPU}/isolated"), "2-3,7");
        server.write(&format!("{CPU}/cpu3/cpufreq/scaling_governor"), "performance");
        let host = |cpus| conditions(&server.system, &server.topology(cpus));
        let both = host("2-3");
        assert!(!both.isolated && both.smt && both.turbo == Some(true) && both.aslr.is_none());
        assert_eq!(both.governor.unwrap(), "performance,powersave");
        assert!(host("3").isolated);
        server.write("sys/fs/cgroup/cpuset.cpus.isolated", "6");
        assert!(host("2-3").isolated);
    }

    #[test]
    fn the_tightest_control_group_counts_in_either_version() {
        let new = Fake::empty();
        new.write("proc/self/cgroup", "0::/pods/ours");
        new.write("sys/fs/cgroup/pods/ours/cpu.max", "max 100000");
        new.write("sys/fs/cgroup/pods/ours/memory.max", "max");
        assert_eq!(cpu_quota(&new.system), None);
        new.write("sys/fs/cgroup/pods/cpu.max", "150000 100000");
        new.write("sys/fs/cgroup/pods/memory.max", "4096");
        assert_eq!((cpu_quota(&new.system), memory_bytes(&new.system)), (Some(1.5), 4096));
        new.write("sys/fs/cgroup/cpu.max", "50000 100000");
        new.write("proc/self/cgroup", "0::/../other");
        assert_eq!(cpu_quota(&new.system), None);

        let old = Fake::empty();
        old.write("proc/self/cgroup", "4:memory:/job\n3:cpuset:/\n2:cpu,cpuacct:/job");
        for (group, quota) in [("", "-1"), ("job", "50000")] {
            old.write(&format!("sys/fs/cgroup/cpu,cpuacct/{group}/cpu.cfs_quota_us"), quota);
            old.write(&format!("sys/fs/cgroup/cpu,cpuacct/{group}/cpu.cfs_period_us"), "100000");
        }
        old.write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "8192");
        assert_eq!((cpu_quota(&old.system), memory_bytes(&old.system)), (Some(0.5), 8192));
    }

    const SAMPLES: [(&str, &str); 8] = [
        (
            "proc/cpuinfo",
            "processor\t: 0\nmodel name\t: Xeon\nflags\t\t: fpu hypervisor\n\nprocessor\t: 1",
        ),
        ("proc/self/cgroup", "2:cpu,cpuacct:/job\n0::/"),
        ("sys/fs/cgroup/cpu.max", "150000 100000"),
        ("sys/fs/cgroup/cpuset.cpus.isolated", "2-3,6-7"),
        ("sys/devices/system/node/node1/cpulist", "2-3,6-7"),
        ("sys/devices/system/cpu/cpu2/topology/thread_siblings_list", "2,6"),
        ("sys/devices/system/cpu/cpu2/cpu_capacity", "1024"),
        ("proc/sys/kernel/randomize_va_space", "2"),
    ];

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]

        #[test]
        fn a_cut_or_odd_file_leaves_conditions_that_make_sense(
            (path, text) in prop::sample::select(&SAMPLES),
            cut: prop::sample::Index,
            odd in "(inf|NaN|max|[-0-9,:/ \né]){0,3}",
        ) {
            let fake = Fake::empty();
            SAMPLES.iter().for_each(|(path, text)| fake.write(path, text));
            fake.write(path, &format!("{}{odd}", &text[..cut.index(text.len())]));
            let topology = fake.topology("2-3");
            prop_assert!(topology.cpus().is_subset(&topology.threads()));
            let host = conditions(&fake.system, &topology);
            prop_assert!(host.cpu_quota.is_none_or(|quota| quota.is_finite() && quota > 0.0));
            prop_assert_eq!(&host.cpus, "2-3");
            let stored = serde_json::to_string(&host).unwrap();
            prop_assert_eq!(serde_json::from_str::<Host>(&stored).unwrap(), host);
        }
    }
}
