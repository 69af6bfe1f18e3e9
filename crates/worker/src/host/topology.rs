//! Which CPUs share a core, and which cores share memory.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;

use super::{Cpus, System, system::CPU};

const NODES: &str = "sys/devices/system/node";

/// A core with less than this part of the strongest one's capacity is of another design.
const SMALL: f64 = 0.8;

/// The physical cores that a worker uses, ascending.
#[derive(Clone, Debug, PartialEq)]
pub struct Topology {
    pub cores: Vec<PhysicalCore>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PhysicalCore {
    /// The one of its threads that is used. The others stay idle, since they would disturb it.
    pub cpu: u32,
    /// All its hardware threads, also those that are not the worker's.
    pub threads: Cpus,
    /// Its other threads that are the worker's, for a benchmark that needs every CPU.
    pub spare: Cpus,
    pub node: u32,
    /// An efficiency core beside stronger ones.
    pub is_small: bool,
}

impl Topology {
    /// Of the CPUs that were asked for, or else of those that this process was started on.
    pub fn choose(system: &System, wanted: Option<&Cpus>) -> Result<Self> {
        let Some(wanted) = wanted else { return Ok(Self::read(system, &Cpus::current()?)) };
        wanted.check()?;
        Ok(Self::read(system, wanted))
    }

    pub fn read(system: &System, cpus: &Cpus) -> Self {
        let cpus_of = |node| Some((node, system.read(format!("{NODES}/node{node}/cpulist"))?));
        let nodes: Vec<(u32, Cpus)> =
            system.numbered(NODES, "node").into_iter().filter_map(cpus_of).collect();
        let small = small_cpus(system);
        let threads = |cpu: u32| {
            system
                .read(format!("{CPU}/cpu{cpu}/topology/thread_siblings_list"))
                .filter(|threads: &Cpus| threads.contains(&cpu))
                .unwrap_or_else(|| Cpus::from_iter([cpu]))
        };
        let core = |&cpu: &u32| PhysicalCore {
            cpu,
            threads: threads(cpu),
            spare: threads(cpu).intersection(cpus).copied().filter(|other| *other != cpu).collect(),
            node: nodes.iter().find(|(_, cpus)| cpus.contains(&cpu)).map_or(0, |(node, _)| *node),
            is_small: small.contains(&cpu),
        };
        let mut seen = HashSet::new();
        Self { cores: cpus.iter().map(core).filter(|c| seen.insert(c.threads.clone())).collect() }
    }

    pub fn cpus(&self) -> Cpus {
        self.cores.iter().map(|core| core.cpu).collect()
    }

    /// The CPUs that runs may use. A slowdown can show on one kind of core only, and programs are
    /// meant for the large ones.
    pub fn measuring(&self) -> Cpus {
        let large = Cpus::from_iter(self.cores.iter().filter(|c| !c.is_small).map(|c| c.cpu));
        if large.is_empty() { self.cpus() } else { large }
    }

    /// The worker's other CPUs on the cores of these.
    pub fn siblings(&self, cpus: &[u32]) -> Vec<u32> {
        let cores = self.cores.iter().filter(|core| cpus.contains(&core.cpu));
        cores.flat_map(|core| core.spare.iter().copied()).collect()
    }

    /// Its CPUs with their siblings.
    pub fn threads(&self) -> Cpus {
        self.cores.iter().flat_map(|core| core.threads.iter().copied()).collect()
    }

    /// Those of these CPUs that share no core with it.
    pub fn apart(&self, cpus: &Cpus) -> Cpus {
        cpus.difference(&self.threads()).copied().collect()
    }

    pub fn nodes(&self) -> BTreeSet<u32> {
        self.cores.iter().map(|core| core.node).collect()
    }
}

/// The efficiency cores of the whole machine. Intel's kinds have names, Arm's a capacity, and AMD's
/// only their clocks.
fn small_cpus(system: &System) -> Cpus {
    let weak_by = |file: &str| {
        let strength = |cpu| Some((cpu, system.read::<f64>(format!("{CPU}/cpu{cpu}/{file}"))?));
        let all = Vec::from_iter(system.numbered(CPU, "cpu").into_iter().filter_map(strength));
        let strongest = all.iter().map(|(_, strength)| *strength).fold(0.0, f64::max);
        Cpus::from_iter(all.iter().filter(|(_, own)| *own < SMALL * strongest).map(|(cpu, _)| *cpu))
    };
    let atoms = system.read("sys/devices/cpu_atom/cpus").unwrap_or_default();
    let mut lists =
        [atoms, weak_by("cpu_capacity"), weak_by("cpufreq/cpuinfo_max_freq")].into_iter();
    lists.find(|list: &Cpus| !list.is_empty()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::{super::system::Fake, *};

    fn placed(topology: &Topology) -> Vec<(u32, u32)> {
        topology.cores.iter().map(|core| (core.cpu, core.node)).collect()
    }

    #[test]
    fn siblings_are_one_core_on_their_node() {
        let server = Fake::server();
        assert_eq!(placed(&server.topology("0-7")), [(0, 0), (1, 0), (2, 1), (3, 1)]);
        let cpuset = server.topology("1,5-6");
        assert_eq!(placed(&cpuset), [(1, 0), (6, 1)]);
        assert_eq!(cpuset.siblings(&[1, 6]), [5]);
        assert_eq!(cpuset.threads().to_string(), "1-2,5-6");
        assert_eq!(cpuset.apart(&"0-7".parse().unwrap()).to_string(), "0,3-4,7");
    }

    #[test]
    fn where_the_kernel_tells_nothing_each_cpu_is_a_core() {
        assert_eq!(placed(&Fake::empty().topology("0-1")), [(0, 0), (1, 0)]);
    }

    #[test]
    fn siblings_that_leave_out_the_cpu_itself_are_not_believed() {
        let server = Fake::server();
        server.write(&format!("{CPU}/cpu1/topology/thread_siblings_list"), "0,4");
        assert_eq!(placed(&server.topology("0-1")), [(0, 0), (1, 0)]);
    }

    #[test]
    fn small_cores_are_known_by_their_kind_their_capacity_or_their_clock() {
        let small =
            |fake: &Fake| Vec::from_iter(fake.topology("0-2").cores.iter().map(|c| c.is_small));
        let (intel, arm) = (Fake::empty(), Fake::empty());
        intel.write("sys/devices/cpu_atom/cpus", "2-3");
        assert_eq!(small(&intel), [false, false, true]);
        for (cpu, capacity) in ["446", "1000", "1024"].into_iter().enumerate() {
            arm.write(&format!("{CPU}/cpu{cpu}/cpu_capacity"), capacity);
        }
        assert_eq!(small(&arm), [true, false, false]);
        let amd = Fake::empty();
        for (cpu, clock) in ["5157000", "3300000", "4900000"].into_iter().enumerate() {
            amd.write(&format!("{CPU}/cpu{cpu}/cpufreq/cpuinfo_max_freq"), clock);
        }
        assert_eq!(amd.topology("0-2").measuring().to_string(), "0,2");
        assert_eq!(amd.topology("1").measuring().to_string(), "1");
    }
}
