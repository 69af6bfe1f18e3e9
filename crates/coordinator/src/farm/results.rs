//! How a task gets its result: from the cache or from a worker, and then exactly once.

use anyhow::Result;
use perfsect_investigation::Ticket;
use perfsect_model::task::{Completion, Failure, Job, Reuse, Role};
use perfsect_proto::wire::{self, to_worker};

use super::{
    Farm,
    running::{Happening, hash},
};
use crate::{
    journal::{News, Outcome},
    scheduler::{LeaseId, OwnerId, WorkerId},
};

impl Farm {
    pub(super) fn start(&mut self, owner: OwnerId, ticket: Ticket, job: Job) -> Result<()> {
        let Some(running) = self.running.get_mut(&owner) else { return Ok(()) };
        let reuse = job.reuse();
        if let Reuse::Always(key) | Reuse::IfToolchainUnchanged(key) = reuse {
            running.keys.push(key);
        }
        if let Reuse::Always(key) = reuse
            && let Some(blob) = self.journal.recall(key)?
        {
            let (worker, cost) = Default::default();
            let outcome = Outcome::Cached(blob);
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
            self.spent.extend(made.map(|blob| (blob, [worker; 2])));
            return Ok(());
        };
        running.disposable.extend(made.map(|blob| (blob, worker)));
        let Completion { outcome, cost } = perfsect_proto::decode(&done.completion_json)
            .unwrap_or_else(|status| Completion {
                outcome: Err(Failure::Farm(status.message().into())),
                cost: Default::default(),
            });
        let Some(job) = running.jobs.get(&ticket) else {
            self.happenings.push_back((owner, Happening::News(News::Spent(cost))));
            return Ok(());
        };
        let outcome = match (outcome, job.reuse()) {
            (Ok(reply), Reuse::Always(key) | Reuse::IfToolchainUnchanged(key)) => {
                Outcome::Cached(self.journal.remember(key, &reply)?)
            }
            (Ok(reply), Reuse::Never) => Outcome::Reply(Box::new(reply)),
            (Err(broken @ Failure::Broken(_)), _) => Outcome::Failure(broken),
            (Err(Failure::Unfit(why)), _) => {
                self.scheduler.retry_elsewhere(lease, why);
                return Ok(());
            }
            (Err(Failure::Farm(why)), _) => {
                // It may be this worker's disk, or a corrupt blob that has dropped itself by now.
                if !self.scheduler.retry(lease) {
                    // A cached reply may name a blob that is lost. The next try starts afresh.
                    running.keys.drain(..).try_for_each(|key| self.journal.forget(key))?;
                    self.fail(owner, why);
                }
                return Ok(());
            }
        };
        if let Job::Measure(task) = job {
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

    /// Deletes blobs here, where they were made, and where they were used. The journal must have
    /// been flushed, or a restart could ask for them again.
    pub(super) fn delete_spent(&mut self) {
        for (blob, [maker, user]) in std::mem::take(&mut self.spent) {
            self.store.remove(blob);
            for worker in [maker].into_iter().chain((user != maker).then_some(user)) {
                self.order(worker, to_worker::Message::Forget([blob].into_iter().collect()));
            }
        }
    }
}
