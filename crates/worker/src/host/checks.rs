//! What `perfsect doctor` says of a host, with the next step for each problem.

use perfsect_model::host::{Check, Host};

use super::{Cpus, System, Topology};

/// A quiet host of one's own stays below this.
const QUIET: f64 = 0.01;

/// What this process was seen to be allowed.
pub struct Facilities {
    pub instruction_counter: bool,
    pub valgrind: bool,
    pub sampling: bool,
}

type Assessment = (String, Option<String>);

fn fine(finding: impl Into<String>) -> Assessment {
    (finding.into(), None)
}

fn problem(finding: impl Into<String>, advice: impl Into<String>) -> Assessment {
    (finding.into(), Some(advice.into()))
}

pub fn checks(system: &System, topology: &Topology, host: &Host, has: &Facilities) -> Vec<Check> {
    let findings = [
        ("cores", cores(topology)),
        ("governor", governor(host)),
        ("turbo", turbo(host)),
        ("isolation", isolation(topology, host)),
        ("quota", quota(topology, host)),
        ("aslr", aslr(host)),
        ("counters", counters(system, has)),
        ("profiling", profiling(system, has)),
        ("ptrace", ptrace(system)),
        ("noise", noise(host)),
    ];
    let check = |(name, (finding, advice)): (&str, Assessment)| Check {
        name: name.into(),
        finding,
        advice,
    };
    findings.into_iter().map(check).collect()
}

fn cores(topology: &Topology) -> Assessment {
    let (cpus, threads) = (topology.cpus(), topology.threads());
    let mut finding = format!("{} (CPUs {cpus})", cpus.len());
    if let nodes @ 2.. = topology.nodes().len() {
        finding += &format!(" on {nodes} NUMA nodes");
    }
    if threads != cpus {
        let siblings: Cpus = threads.difference(&cpus).copied().collect();
        finding += &format!("; their SMT siblings ({siblings}) are left idle");
    }
    let large = topology.measuring();
    if large != cpus {
        finding += &format!("; runs keep to the large ones ({large})");
    }
    fine(finding)
}

fn governor(host: &Host) -> Assessment {
    match host.governor.as_deref() {
        None => fine("none that this kernel controls"),
        Some(steady @ ("performance" | "userspace")) => fine(steady),
        Some(other) => {
            problem(other, "The clock follows the load. `worker --tune` sets performance.")
        }
    }
}

fn turbo(host: &Host) -> Assessment {
    match host.turbo {
        None => fine("none that this kernel controls"),
        Some(false) => fine("off"),
        Some(true) => {
            problem("on", "The clock follows heat and other cores. `worker --tune` turns it off.")
        }
    }
}

fn isolation(topology: &Topology, host: &Host) -> Assessment {
    let threads = topology.threads();
    match (host.isolated, host.virtual_machine) {
        (true, false) => fine(format!("other programs are kept off CPUs {threads}")),
        (_, true) => problem(
            "a virtual machine, whose cores other guests may share",
            "Pairs cancel that, at the price of more runs. Dedicated cores need fewer.",
        ),
        (false, false) => problem(
            "other programs may run on these cores",
            "On a host of its own, set some cores and their siblings aside with isolcpus= or a \
             cpuset partition, and give them to `worker --cpus`.",
        ),
    }
}

fn quota(topology: &Topology, host: &Host) -> Assessment {
    match host.cpu_quota {
        None => fine("no limit on CPU time"),
        Some(quota) if quota >= topology.cores.len() as f64 => fine(format!("{quota} CPUs")),
        Some(quota) => problem(
            format!("{quota} CPUs' worth of time for {} cores", topology.cores.len()),
            "The kernel will pause runs halfway. Raise the container's CPU limit, or use fewer \
             cores with `worker --cpus` or `taskset`.",
        ),
    }
}

fn aslr(host: &Host) -> Assessment {
    match host.aslr {
        None => fine("unknown"),
        Some(true) => fine("on, so no one address layout can bias a result"),
        Some(false) => problem(
            "off",
            "Every run then has the same addresses, whose luck never averages out. Set \
             kernel.randomize_va_space to 2.",
        ),
    }
}

/// Why perf events may be refused, as a next step.
fn perf_advice(system: &System) -> &'static str {
    match system.read::<i32>("proc/sys/kernel/perf_event_paranoid") {
        Some(3..) => "set kernel.perf_event_paranoid to 2",
        _ => "allow perf events in this container or virtual machine",
    }
}

fn counters(system: &System, has: &Facilities) -> Assessment {
    let allow = perf_advice(system);
    match (has.instruction_counter, has.valgrind) {
        (true, _) => fine("the hardware counts instructions"),
        (false, true) => problem(
            "none, so --metric instructions uses valgrind",
            format!("That is exact but slow. For the hardware's, {allow}."),
        ),
        (false, false) => problem(
            "none, and no valgrind",
            format!("For --metric instructions, install valgrind or {allow}."),
        ),
    }
}

fn profiling(system: &System, has: &Facilities) -> Assessment {
    match has.sampling {
        true => fine("perf events can sample"),
        false => problem(
            "perf events are refused",
            format!("Searches take more runs and name no lines; {}.", perf_advice(system)),
        ),
    }
}

fn ptrace(system: &System) -> Assessment {
    let highest = if rustix::process::geteuid().is_root() { 2 } else { 1 };
    match system.read::<u8>("proc/sys/kernel/yama/ptrace_scope") {
        Some(scope) if scope > highest => problem(
            format!("forbidden by kernel.yama.ptrace_scope = {scope}"),
            "No build can be captured here. Set it to 1.",
        ),
        _ => fine("not forbidden by kernel.yama.ptrace_scope"),
    }
}

fn noise(host: &Host) -> Assessment {
    let noise = host.steadiness.map_or(0.0, |steadiness| steadiness.noise);
    let finding = format!("equal runs differ by {:.2}%", 100.0 * noise);
    match &host.why_unsteady {
        Some(why) => {
            problem(why, "A pool would quarantine this host. Stop whatever else runs on it.")
        }
        None if noise > QUIET => {
            problem(finding, "Half the noise would need a quarter of the runs.")
        }
        None => fine(finding),
    }
}

#[cfg(test)]
mod tests {
    use super::{
        super::{
            Tuning, conditions,
            system::{CPU, Fake},
        },
        *,
    };

    const ALL: Facilities =
        Facilities { instruction_counter: true, valgrind: false, sampling: true };

    /// The checks that have advice.
    fn advised(fake: &Fake, cpus: &str, has: &Facilities) -> Vec<String> {
        let topology = fake.topology(cpus);
        let checks = checks(&fake.system, &topology, &conditions(&fake.system, &topology), has);
        checks.into_iter().filter(|check| check.advice.is_some()).map(|check| check.name).collect()
    }

    #[test]
    fn following_the_advice_leaves_none() {
        let server = Fake::server();
        assert_eq!(advised(&server, "2-3", &ALL), ["governor", "turbo", "isolation"]);
        let (topology, records) = (server.topology("2-3"), server.system.path("records"));
        let _tuning = Tuning::apply(&server.system, &topology, &Cpus::default(), &records).unwrap();
        server.write(&format!("{CPU}/isolated"), "2-3,6-7");
        assert_eq!(advised(&server, "2-3", &ALL), [""; 0]);
    }

    #[test]
    fn a_locked_down_container_on_a_laptop_has_much_amiss() {
        let laptop = Fake::empty();
        laptop.write("sys/devices/cpu_atom/cpus", "2-3");
        laptop.write("proc/self/cgroup", "0::/");
        laptop.write("sys/fs/cgroup/cpu.max", "200000 100000");
        laptop.write("proc/sys/kernel/randomize_va_space", "0");
        laptop.write("proc/sys/kernel/yama/ptrace_scope", "3");
        let nothing = Facilities { instruction_counter: false, sampling: false, ..ALL };
        let expected = ["isolation", "quota", "aslr", "counters", "profiling", "ptrace"];
        assert_eq!(advised(&laptop, "0-3", &nothing), expected);
        assert_eq!(advised(&laptop, "0-1", &ALL), ["isolation", "aslr", "ptrace"]);
    }
}
