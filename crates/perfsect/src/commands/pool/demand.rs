//! How many workers a pool should have. This knows no cluster engine and no clock.

use std::{collections::BTreeSet, time::Duration};

use perfsect_model::status::{State, Status};

/// Jobs that end before their worker joins are tried again after this long, doubling up to the second.
const BACK_OFF: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(600));

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobId {
    /// None for the cluster of this host. Each cluster numbers its own jobs.
    pub cluster: Option<String>,
    pub number: u64,
}

impl JobId {
    /// How the name of its worker starts.
    pub fn worker_prefix(&self, pool: &str) -> String {
        format!("{pool}-{}-", self.number)
    }
}

pub struct PoolSize {
    pub min: usize,
    pub max: usize,
    /// How long workers are kept without work.
    pub idle: Duration,
}

#[derive(Debug, Default, PartialEq)]
pub struct Decision {
    pub start: usize,
    pub release: Vec<JobId>,
    /// Jobs that ended before their worker joined the farm.
    pub never_joined: Vec<JobId>,
}

pub struct Demand {
    name: String,
    limits: PoolSize,
    last_work: Option<Duration>,
    /// Jobs that were started and whose worker has not been seen yet.
    awaited: BTreeSet<JobId>,
    /// Investigations, each with a worker that it lacked even while ours were there.
    unmet: BTreeSet<(String, String)>,
    pause: Duration,
    paused_until: Duration,
}

impl Demand {
    pub fn new(name: String, limits: PoolSize) -> Self {
        let (last_work, awaited, unmet, paused_until) = Default::default();
        Self { name, limits, last_work, awaited, unmet, pause: BACK_OFF.0, paused_until }
    }

    pub fn started(&mut self, job: JobId) {
        self.awaited.insert(job);
    }

    /// Holds back new jobs for a while, since they would most likely fail too.
    pub fn back_off(&mut self, now: Duration) {
        self.paused_until = now + self.pause;
        self.pause = (2 * self.pause).min(BACK_OFF.1);
    }

    /// `jobs` are all that wait or run, those that wait last. `farm` is None if it cannot be reached.
    pub fn decide(&mut self, now: Duration, farm: Option<&Status>, jobs: &[JobId]) -> Decision {
        let workers = farm.map_or(&[][..], |farm| &farm.workers);
        let has_joined = |job: &&JobId| {
            let prefix = job.worker_prefix(&self.name);
            workers.iter().any(|worker| worker.name.starts_with(&prefix) && !worker.draining)
        };
        let joined: Vec<JobId> = jobs.iter().filter(has_joined).cloned().collect();
        if self.awaited.extract_if(.., |job| joined.contains(job)).count() > 0 {
            self.pause = BACK_OFF.0;
        }
        let never_joined: Vec<JobId> = self.awaited.extract_if(.., |j| !jobs.contains(j)).collect();
        if !never_joined.is_empty() {
            self.back_off(now);
        }

        let has_work = farm.is_some_and(|farm| self.has_work(farm, !joined.is_empty()));
        // Jobs that an earlier keeper left get the same patience as our own.
        if has_work || self.last_work.is_none() {
            self.last_work = Some(now);
        }
        let is_idle =
            self.last_work.is_some_and(|last| now - last >= self.limits.idle) && !has_work;
        let PoolSize { min, max, .. } = self.limits;
        let wanted = if has_work { max } else { min };
        let kept = if is_idle { min } else { max };
        let release = jobs.get(kept..).unwrap_or_default().to_vec();
        self.awaited.retain(|job| !release.contains(job));
        let may_start = farm.is_some() && now >= self.paused_until;
        let start = if may_start { wanted.saturating_sub(jobs.len()) } else { 0 };
        Decision { start, release, never_joined }
    }

    /// An investigation that waits for some other kind of worker must not hold nodes.
    fn has_work(&mut self, farm: &Status, are_ours_there: bool) -> bool {
        let running = || farm.investigations.iter().filter(|one| one.state == State::Running);
        let lacks = || running().map(|one| Some((one.id.clone(), one.waiting_for.clone()?)));
        self.unmet.retain(|(id, _)| running().any(|one| one.id == *id));
        self.unmet.extend(lacks().flatten().filter(|_| are_ours_there));
        lacks().any(|lack| lack.is_none_or(|lack| !self.unmet.contains(&lack)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const JOBS: [JobId; 3] = [job(1), job(2), job(12)];

    const fn job(number: u64) -> JobId {
        JobId { cluster: None, number }
    }

    fn demand(min: usize) -> Demand {
        Demand::new("p".into(), PoolSize { min, max: 3, idle: at(60) })
    }

    fn at(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    /// A farm with these workers, and running investigations that each may wait for something.
    fn farm(workers: &[&str], waiting: &[Option<&str>]) -> Status {
        let investigation = |lack: &Option<&str>| {
            let submitted = std::time::UNIX_EPOCH;
            json!({"id": "1", "submitted": submitted, "ends": {"good": "a", "bad": "b"},
                "state": "running", "waiting_for": lack})
        };
        let worker = |name: &&str| json!({"name": name, "cpu_model": "", "labels": [], "cores": 1, "busy": 0});
        let status = json!({"investigations": Vec::from_iter(waiting.iter().map(investigation)),
            "workers": Vec::from_iter(workers.iter().map(worker))});
        serde_json::from_value(status).unwrap()
    }

    #[test]
    fn it_grows_with_work_and_shrinks_only_after_a_rest() {
        let mut demand = demand(1);
        assert_eq!(demand.decide(at(0), Some(&farm(&[], &[])), &[]).start, 1);
        assert_eq!(demand.decide(at(100), Some(&farm(&[], &[None])), &JOBS[..1]).start, 2);
        assert_eq!(demand.decide(at(159), Some(&farm(&[], &[])), &JOBS), Decision::default());
        assert_eq!(demand.decide(at(160), None, &JOBS).release, JOBS[1..]);
    }

    #[test]
    fn an_investigation_that_our_workers_cannot_serve_holds_no_nodes() {
        let (mut demand, lack) = (demand(0), [Some("a board")]);
        assert_eq!(demand.decide(at(0), Some(&farm(&[], &lack)), &[]).start, 3);
        assert_eq!(demand.decide(at(60), Some(&farm(&["p-2-n"], &lack)), &JOBS).release, JOBS);
        assert_eq!(demand.decide(at(70), Some(&farm(&[], &lack)), &[]).start, 0);
        assert_eq!(demand.decide(at(80), Some(&farm(&[], &[Some("a builder")])), &[]).start, 3);
    }

    #[test]
    fn workers_that_reach_their_time_limit_are_replaced() {
        let (mut demand, lack) = (demand(0), [Some("a worker that measures")]);
        let mut draining = farm(&["p-1-n"], &lack);
        draining.workers[0].draining = true;
        demand.decide(at(0), Some(&draining), &JOBS);
        assert_eq!(demand.decide(at(10), Some(&farm(&[], &lack)), &[]).start, 3);
    }

    #[test]
    fn jobs_that_die_at_once_are_tried_ever_more_slowly() {
        let (mut demand, busy) = (demand(0), farm(&["p-12-n"], &[None]));
        let mut starts = Vec::new();
        for second in 0..100 {
            if demand.decide(at(second), Some(&busy), &[]).start > 0 {
                demand.started(job(1));
                starts.push(second);
            }
        }
        assert_eq!(starts, [0, 6, 17, 38, 79]);
    }
}
