//! Lets a worker outlive a task that exhausts its container's memory.
//!
//! Kubernetes has the kernel kill a whole control group at once, except the processes that are
//! exempt. So the worker and its launchers become exempt, and their commands do not. All running
//! commands then die together, and only one that ran alone is known to be the cause.

use std::{
    fs,
    path::PathBuf,
    sync::atomic::{AtomicU64, Ordering::SeqCst},
};

use perfsect_model::task::{Breakage, Failure, Fault, Reply};

use crate::host::{self, System};

/// The `oom_score_adj` of a process that is never killed.
pub const EXEMPT: &str = "-1000";

pub struct GroupKills {
    system: System,
    /// The group that is killed as a whole, if there is one.
    group: Option<PathBuf>,
    begun: AtomicU64,
    ended: AtomicU64,
}

/// How things stood when a task began.
pub struct TaskStart {
    kills: u64,
    begun: u64,
    was_alone: bool,
}

impl GroupKills {
    /// Launchers that start after this are exempt too.
    pub fn survive(system: &System) -> Self {
        let is_whole = |group: &PathBuf| system.read(group.join("memory.oom.group")) == Some(1);
        let group = host::control_groups(system, "memory").into_iter().rfind(is_whole);
        if group.is_some()
            && let Err(error) = fs::write(system.path("proc/self/oom_score_adj"), EXEMPT)
        {
            tracing::warn!(
                "a task that exhausts this container's memory will kill the worker too ({error}); \
                 give the container CAP_SYS_RESOURCE"
            );
        }
        Self { system: system.clone(), group, begun: 0.into(), ended: 0.into() }
    }

    pub fn begin(&self) -> TaskStart {
        let ended = self.ended.load(SeqCst);
        let before = self.begun.fetch_add(1, SeqCst);
        TaskStart { kills: self.kills(), begun: before + 1, was_alone: before == ended }
    }

    /// Corrects a task's outcome if the group was killed while it ran. A failure of the farm is
    /// tried again, the last time alone.
    pub fn vet(&self, start: TaskStart, outcome: Result<Reply, Failure>) -> Result<Reply, Failure> {
        let was_alone = start.was_alone && self.begun.load(SeqCst) == start.begun;
        self.ended.fetch_add(1, SeqCst);
        match outcome {
            outcome if self.kills() == start.kills => outcome,
            _ if !was_alone => Err(Failure::Farm(
                "a worker's container ran out of memory; give it more, or fewer cores".into(),
            )),
            Err(Failure::Broken(breakage)) => Err(Failure::Broken(Breakage {
                fault: Fault::Limit,
                what: format!(
                    "{}, as it used all the memory of the worker's container",
                    breakage.what
                ),
                ..breakage
            })),
            outcome => outcome,
        }
    }

    fn kills(&self) -> u64 {
        let read = |group: &PathBuf| self.system.read::<String>(group.join("memory.events"));
        let events = self.group.as_ref().and_then(read).unwrap_or_default();
        events.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok()).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Fake;

    fn pod(kills_all: &str) -> (Fake, GroupKills) {
        let pod = Fake::empty();
        pod.write("proc/self/cgroup", "0::/");
        pod.write("proc/self/oom_score_adj", "-997");
        pod.write("sys/fs/cgroup/memory.oom.group", kills_all);
        let kills = GroupKills::survive(&pod.system);
        (pod, kills)
    }

    #[test]
    fn a_worker_is_exempt_only_where_its_whole_group_would_be_killed() {
        let score = |kills_all| pod(kills_all).0.system.read::<i32>("proc/self/oom_score_adj");
        assert_eq!(["1", "0"].map(score), [Some(-1000), Some(-997)]);
    }

    #[test]
    fn only_a_task_that_ran_alone_is_blamed() {
        let (pod, kills) = pod("1");
        let kill = |count| pod.write("sys/fs/cgroup/memory.events", &format!("oom_kill {count}"));
        let vet = |start| {
            let killed = Failure::broken(Fault::Crash, "it was killed", String::new());
            match kills.vet(start, Err(killed)) {
                Err(Failure::Broken(breakage)) => Some(breakage.fault),
                _ => None,
            }
        };
        assert_eq!([kills.begin(), kills.begin()].map(vet), [Some(Fault::Crash); 2]);
        let together = [kills.begin(), kills.begin()];
        kill(2);
        assert_eq!(together.map(vet), [None; 2]);
        let alone = kills.begin();
        kill(3);
        assert_eq!(vet(alone), Some(Fault::Limit));
    }
}
