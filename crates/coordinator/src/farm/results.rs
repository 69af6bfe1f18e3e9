//! How a task gets its result: from the cache or from a worker, and then exactly once.

use anyhow::Result;
use perfsect_investigation::Ticket;
use perfsect_model::{
    Digest,
    finding::Warning,
    task::{Completion, Failure, Fault, Job, Reuse, Role},
};
use perfsect_proto::wire;

use super::{
    Farm, RETURN_PATIENCE,
    running::{Happening, hash},
};
use crate::{
    journal::{News, StoredOutcome},
    scheduler::{LeaseId, MAX_LOSSES, OwnerId, WorkerId},
};

/// An investigation is stopped once more than this many of its tasks have killed their workers.
const MAX_SET_ASIDE: u32 = 2;

/// Where the cache may have a job's reply: under its own key, or under that of any session.
pub(super) fn keys(job: &Job, reuse: Reuse) -> Vec<Digest> {
    let key = |reuse| match reuse {
        Reuse::Always(key) | Reuse::IfHostUnchanged(key) => Some(key),
        Reuse::Never => None,
    };
    let Some(own) = key(reuse) else { return Vec::new() };
    [own].into_iter().chain(job.in_any_session().and_then(|job| key(job.reuse()))).collect()
}

impl Farm {
    pub(super) fn start(&mut self, owner: OwnerId, ticket: Ticket, job: Job) -> Result<()> {
        let Some(running) = self.running.get_mut(&owner) else { return Ok(()) };
        let reuse = job.reuse();
        let keys = keys(&job, reuse);
        running.keys.extend(&keys);
        if let Reuse::Always(_) = reuse
            && let Some(blob) = self.journal.recall_any(&keys)?
        {
            let (worker, cost) = Default::default();
            let outcome = StoredOutcome::Cached(blob);
            let news = News::Completed { ticket: ticket.0, job: hash(&job), worker, outcome, cost };
            self.happenings.push_back((owner, Happening::News(news)));
        } else {
            self.scheduler.submit(owner, ticket, job.needs());
        }
        running.jobs.insert(ticket, job);
        Ok(())
    }

    pub(super) fn complete(&mut self, worker: WorkerId, done: &wire::Done) -> Result<()> {
        // A lease ends once, so a result that is late or repeated stops here.
        let Some(lease) = self.scheduler.finish(worker, LeaseId(done.lease)) else { return Ok(()) };
        let (owner, ticket) = (lease.owner, lease.ticket);
        let made = done.disposable.iter().filter_map(|bytes| perfsect_proto::digest(bytes).ok());
        let Some(running) = self.running.get_mut(&owner) else {
            // If it has been resumed by now, it may have made the same blobs again.
            if !self.stopped.contains(&owner) {
                self.spent.extend(made.map(|blob| (blob, [worker; 2])));
            }
            return Ok(());
        };
        running.disposable.extend(made.map(|blob| (blob, worker)));
        let Completion { outcome, cost } = perfsect_proto::decode(&done.completion_json)
            .unwrap_or_else(|status| Completion {
                outcome: Err(Failure::Farm(status.message().into())),
                cost: Default::default(),
            });
        let job = running.jobs.get(&ticket);
        let ended = match &outcome {
            _ if job.is_none() => "cancelled",
            Ok(_) => "done",
            Err(Failure::Broken(_)) => "broken",
            Err(Failure::Unfit(_)) => "unfit",
            Err(Failure::Farm(_)) => "failed",
        };
        self.metrics.leases_ended(ended, 1);
        let Some(job) = job else {
            self.happenings.push_back((owner, Happening::News(News::Spent(cost))));
            return Ok(());
        };
        let outcome = match (outcome, job.reuse()) {
            (Ok(reply), reuse @ (Reuse::Always(key) | Reuse::IfHostUnchanged(key))) => {
                for other in keys(job, reuse).into_iter().skip(1).filter(|_| done.suits_any_session)
                {
                    self.journal.remember(other, &reply)?;
                }
                StoredOutcome::Cached(self.journal.remember(key, &reply)?)
            }
            (Ok(reply), Reuse::Never) => StoredOutcome::Reply(Box::new(reply)),
            (Err(broken @ Failure::Broken(_)), _) => StoredOutcome::Failure(broken),
            (Err(Failure::Unfit(why)), _) => {
                self.scheduler.retry_elsewhere(lease, why);
                return Ok(());
            }
            (Err(Failure::Farm(why)), _) => {
                // The cause may be this worker's disk, or a corrupt blob that the store has removed
                // by now.
                if !self.scheduler.retry(lease) {
                    // A cached reply may name a blob that is lost. The next try starts afresh.
                    self.journal.forget(running.keys.drain(..))?;
                    self.fail(owner, why);
                }
                return Ok(());
            }
        };
        // A result that is too late for the journal is measured again after `resume`.
        if let Job::Measure(task) = job
            && running.is_within_budget(self.now)
        {
            let products =
                task.programs.good.products.values().chain(task.programs.bad.products.values());
            let spent = products.filter_map(|blob| running.disposable.remove_entry(blob));
            self.spent.extend(spent.map(|(blob, maker)| (blob, [maker, worker])));
        }
        let offer = self.scheduler.offer(worker).expect("it held a lease");
        if job.needs().role == Role::Measure && running.cpu_model.is_none() {
            self.happenings
                .push_back((owner, Happening::News(News::CpuModel(offer.cpu_model.clone()))));
        }
        if job.needs().role == Role::Measure
            && let Some(host) = self.conditions.get(&worker)
        {
            self.happenings
                .extend(running.hosts.news(host).map(|news| (owner, Happening::News(news))));
        }
        let news = News::Completed {
            ticket: ticket.0,
            job: hash(job),
            worker: offer.name.clone(),
            outcome,
            cost,
        };
        self.happenings.push_back((owner, Happening::News(news)));
        Ok(())
    }

    /// Gives a worker's tasks to others, except one that seems to be what killed it.
    pub(super) fn lose(&mut self, worker: WorkerId) {
        let name = self.scheduler.offer(worker).map(|offer| offer.name.clone()).unwrap_or_default();
        let leases = self.scheduler.leases_of(worker);
        tracing::info!(name, leases, "a worker left");
        self.metrics.leases_ended("lost", leases);
        self.workers.remove(&worker);
        self.awaits_workers_until = self.now + RETURN_PATIENCE;
        self.conditions.remove(&worker);
        for (owner, ticket) in self.scheduler.leave(worker) {
            self.set_aside(owner, ticket, &name);
        }
    }

    /// Gives up on a task that kills workers. The investigation is told that it is broken, so a
    /// search goes around it.
    fn set_aside(&mut self, owner: OwnerId, ticket: Ticket, worker: &str) {
        let Some(running) = self.running.get_mut(&owner) else { return };
        let Some(job) = running.jobs.get(&ticket).map(hash) else { return };
        tracing::warn!(id = running.id, ticket = ticket.0, worker, "a task was set aside");
        running.set_aside += 1;
        if running.set_aside > MAX_SET_ASIDE {
            let why = format!(
                "its tasks keep losing their workers, last {worker}; see the logs of those hosts"
            );
            return self.fail(owner, why);
        }
        let why = format!(
            "it failed or lost its worker {MAX_LOSSES} times, the last time alone on {worker}"
        );
        let warning = News::Warning(Warning::TaskSetAside(why.clone()));
        let what = format!("a task was set aside: {why}");
        let outcome =
            StoredOutcome::Failure(Failure::broken(Fault::LostWorkers, what, String::new()));
        let (worker, cost) = Default::default();
        let broken = News::Completed { ticket: ticket.0, job, worker, outcome, cost };
        self.happenings.extend([warning, broken].map(|news| (owner, Happening::News(news))));
    }
}
