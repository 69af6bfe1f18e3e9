//! How the pool stands. Nothing here changes it.

use std::collections::HashMap;

use perfsect_investigation::{Capacity, Ticket};
use perfsect_model::{
    host::Host,
    status::{Tasks, WorkerStatus},
    task::{Cores, Role, Sharing},
};

use super::{
    ConnectedWorker, LeaseId, Offer, OwnerId, Scheduler, WorkerId,
    owner::{OwnerTasks, TaskClass, TaskQueue},
};

/// A waiting task that no connected worker can run.
#[derive(Debug, PartialEq)]
pub enum Stuck {
    /// Every worker that fits has refused it, one of them for this reason.
    Unfit(String),
    /// The same for a download, which a search can do without.
    Unreachable(Ticket, String),
    /// There is no worker like this.
    Lacking(String),
}

pub struct Load {
    pub cores: usize,
    pub busy: usize,
    /// How many tasks wait for a core.
    pub waiting: usize,
}

impl Scheduler {
    pub fn leases_of(&self, id: WorkerId) -> usize {
        self.workers.get(&id).map_or(0, |worker| worker.leases.len())
    }

    pub fn load(&self) -> Load {
        Load {
            cores: self.workers.values().map(|worker| worker.offer.cores.len()).sum(),
            busy: self.leases.values().map(|lease| lease.cores.len()).sum(),
            waiting: self.queues().map(|queue| queue.tasks.len()).sum(),
        }
    }

    pub fn tasks(&self, id: OwnerId) -> Option<Tasks> {
        let OwnerTasks { leased, waiting, .. } = self.owners.get(&id)?;
        Some(Tasks { running: leased.len(), waiting: waiting.iter().map(|q| q.tasks.len()).sum() })
    }

    pub fn workers(&self, conditions: &HashMap<WorkerId, Host>) -> Vec<WorkerStatus> {
        let status =
            |(id, worker @ ConnectedWorker { offer, free, .. }): (&WorkerId, &ConnectedWorker)| {
                let Offer { name, cpu_model, cores, labels, .. } = offer.clone();
                WorkerStatus {
                    name,
                    cpu_model,
                    labels,
                    cores: cores.len(),
                    busy: cores.len() - free.count(),
                    draining: worker.is_draining(),
                    quarantined: conditions.get(id).and_then(|host| host.why_unsteady.clone()),
                    host: conditions.get(id).cloned(),
                }
            };
        self.workers.iter().map(status).collect()
    }

    pub fn offer(&self, id: WorkerId) -> Option<&Offer> {
        self.workers.get(&id).map(|worker| &worker.offer)
    }

    /// The investigation of a lease, if this worker holds it.
    pub fn owner(&self, worker: WorkerId, id: LeaseId) -> Option<OwnerId> {
        self.leases.get(&id).filter(|lease| lease.worker == worker).map(|lease| lease.owner)
    }

    pub fn has_workers(&self) -> bool {
        !self.workers.is_empty()
    }

    /// What the pool could do at once for an investigation. Until its runs have shown what they
    /// need, they are taken to have `cores` each and to share nothing.
    pub fn capacity(&self, id: OwnerId, cores: usize) -> Capacity {
        let known = self.owners.get(&id).and_then(|owner| owner.run_needs);
        let (cores, sharing) = known.unwrap_or((cores, Sharing::Nothing));
        let fitting = |role, cores| {
            let class = TaskClass::plain(role, cores);
            let owner = self.owners.get(&id);
            self.workers.iter().filter(move |(id, worker)| {
                owner.is_some_and(|owner| owner.fits(&class, **id, &worker.offer))
            })
        };
        let measurers = fitting(Role::Measure, Cores::Exactly(cores));
        let runs = match sharing {
            Sharing::Nothing => measurers.map(|(_, worker)| worker.free.runs(cores)).sum(),
            Sharing::Unknown | Sharing::Host => measurers.count(),
            Sharing::Pool => measurers.take(1).count(),
        };
        Capacity { runs, builders: fitting(Role::Build, Cores::All).count() }
    }

    /// Why one of an investigation's tasks cannot run, if that is so.
    pub fn stuck(&self, id: OwnerId) -> Option<Stuck> {
        let owner = self.owners.get(&id)?;
        let is_served = |class| self.workers.iter().any(|(id, w)| owner.fits(class, *id, &w.offer));
        let TaskQueue { class, .. } =
            owner.waiting.iter().find(|queue| !is_served(&queue.class))?;
        let refusal = self.workers.iter().find_map(|(id, worker)| {
            let why = owner.unfit.get(&(*id, class.clone()))?;
            Some(if self.workers.len() == 1 {
                why.clone()
            } else {
                format!("on {}, {why}", worker.offer.name)
            })
        });
        Some(match (refusal, class.only) {
            (None, _) => Stuck::Lacking(owner.describe(class)),
            (Some(why), Some(ticket)) if class.needs.downloads => Stuck::Unreachable(ticket, why),
            (Some(why), _) => Stuck::Unfit(why),
        })
    }
}
