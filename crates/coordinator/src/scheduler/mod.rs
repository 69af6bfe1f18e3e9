//! Decides which task runs on which cores. A state machine with no socket, clock or file.
//!
//! A core holds one lease at a time. Investigations of one priority take turns, and within one,
//! measuring goes before building, since builds are only made to be measured. All of an
//! investigation's runs stay on the CPU model of its first, because a regression may exist on one
//! model only. Runs that share a file or a port take turns.
//!
//! A result costs the same however many workers and tasks there are: [`Scheduler::assign`] looks
//! only at the workers and the queues that have changed since it last ran.

mod assign;
mod cores;
mod inquiries;
mod owner;
mod quarantine;

use std::collections::{BTreeMap, BTreeSet};

use cores::FreeCores;
pub use inquiries::Stuck;
use owner::{OwnerTasks, TaskClass};
use perfsect_investigation::Ticket;
use perfsect_model::task::{Cores, Needs, Role, Sharing};

/// A task that has lost this many workers is taken to be what kills them. It has its last try alone
/// on a worker, so that its neighbours are not blamed with it.
pub const MAX_LOSSES: u32 = 3;

/// When a cluster ends many jobs at once, a task can go from one stopping worker to the next. It is
/// not blamed for that, unless it happens so often that the task itself must be stopping them.
const EXCUSED_LOSSES: u32 = 16;

/// How often a task has failed or lost its worker.
#[derive(Clone, Copy, Debug, Default)]
struct LossCounts {
    losses: u32,
    excused: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WorkerId(pub u64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct OwnerId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LeaseId(pub u64);

/// What a worker offers.
#[derive(Clone, Debug)]
pub struct Offer {
    pub name: String,
    pub cpu_model: String,
    pub cores: Vec<u32>,
    /// The NUMA node of each core.
    pub nodes: Vec<u32>,
    /// Those of its cores that only build: the efficiency cores of a hybrid processor.
    pub building_cores: Vec<u32>,
    pub labels: Vec<String>,
    pub roles: Vec<Role>,
    pub is_quarantined: bool,
}

impl Offer {
    /// How many of its cores can take this role.
    fn width(&self, role: Role) -> usize {
        match role {
            Role::Build => self.cores.len(),
            Role::Measure => self.cores.iter().filter(|c| !self.building_cores.contains(c)).count(),
        }
    }
}

/// What an investigation asks of the pool.
#[derive(Clone, Default)]
pub struct Placement {
    pub build_on: Option<String>,
    pub run_on: Option<String>,
    /// Higher goes first.
    pub priority: i32,
}

#[derive(Clone, Debug)]
pub struct Lease {
    pub worker: WorkerId,
    pub owner: OwnerId,
    pub ticket: Ticket,
    pub cores: Vec<u32>,
    class: TaskClass,
    loss_counts: LossCounts,
}

#[derive(Default)]
pub struct Scheduler {
    workers: BTreeMap<WorkerId, ConnectedWorker>,
    /// The workers with a free core, unless a task has its last try there.
    idle: BTreeSet<WorkerId>,
    /// The idle workers that [`Self::assign`] must look at again. The others fit none of the queues
    /// that it has seen.
    to_reconsider: BTreeSet<WorkerId>,
    owners: BTreeMap<OwnerId, OwnerTasks>,
    leases: BTreeMap<LeaseId, Lease>,
    issued: u64,
    last_served: OwnerId,
}

struct ConnectedWorker {
    offer: Offer,
    free: FreeCores,
    leases: BTreeSet<LeaseId>,
}

impl ConnectedWorker {
    fn is_draining(&self) -> bool {
        self.offer.roles.is_empty()
    }
}

impl Scheduler {
    pub fn join(&mut self, id: WorkerId, offer: Offer) {
        let free = FreeCores::new(&offer.cores, &offer.nodes, &offer.building_cores);
        self.workers.insert(id, ConnectedWorker { free, offer, leases: BTreeSet::new() });
        self.wake(id);
    }

    /// Puts the worker's tasks back in line. Returns those that must not be tried again.
    pub fn leave(&mut self, id: WorkerId) -> Vec<(OwnerId, Ticket)> {
        self.idle.remove(&id);
        self.to_reconsider.remove(&id);
        let Some(worker) = self.workers.remove(&id) else { return Vec::new() };
        let mut given_up = Vec::new();
        for lease in &worker.leases {
            let Some(lease) = self.leases.remove(lease) else { continue };
            let (task, LossCounts { losses, excused }) =
                ((lease.owner, lease.ticket), lease.loss_counts);
            let Some(owner) = self.owners.get_mut(&lease.owner) else { continue };
            if owner.leased.remove(&lease.ticket).is_none() {
                continue;
            }
            if worker.is_draining() && excused < EXCUSED_LOSSES {
                let loss_counts = LossCounts { losses, excused: excused + 1 };
                owner.queue(&lease.class).insert(lease.ticket, loss_counts);
            } else if !self.retry(lease) {
                given_up.push(task);
            }
        }
        given_up
    }

    /// To be called whenever a worker may take something that it could not before.
    fn wake(&mut self, id: WorkerId) {
        self.idle.insert(id);
        self.to_reconsider.insert(id);
    }

    /// Makes the next [`Self::assign`] look at every idle worker.
    pub fn reconsider(&mut self) {
        self.to_reconsider.clone_from(&self.idle);
    }

    /// Gives a worker nothing more.
    pub fn drain(&mut self, id: WorkerId) {
        self.workers.get_mut(&id).into_iter().for_each(|worker| worker.offer.roles.clear());
    }

    /// `cpu_model` is that of its runs so far, if it is being resumed.
    pub fn open(&mut self, id: OwnerId, placement: Placement, cpu_model: Option<String>) {
        let runs = u64::from(cpu_model.is_some());
        self.owners.insert(id, OwnerTasks { placement, cpu_model, runs, ..OwnerTasks::default() });
    }

    /// Drops an investigation's tasks. Returns the leases to revoke.
    pub fn close(&mut self, id: OwnerId) -> Vec<(WorkerId, LeaseId)> {
        let leased =
            self.owners.remove(&id).into_iter().flat_map(|owner| owner.leased.into_values());
        leased.map(|lease| (self.leases[&lease].worker, lease)).collect()
    }

    pub fn submit(&mut self, id: OwnerId, ticket: Ticket, needs: Needs) {
        if let Some(owner) = self.owners.get_mut(&id) {
            if let Needs { role: Role::Measure, cores: Cores::Exactly(cores), sharing, .. } = needs
                && sharing != Sharing::Unknown
            {
                owner.run_needs = Some((cores, sharing));
            }
            owner.queue(&TaskClass { needs, only: None }).insert(ticket, LossCounts::default());
        }
    }

    /// Returns the lease to revoke, if the task has one. Its cores stay taken until it ends.
    pub fn cancel(&mut self, id: OwnerId, ticket: Ticket) -> Option<(WorkerId, LeaseId)> {
        let owner = self.owners.get_mut(&id)?;
        if let Some(lease) = owner.leased.remove(&ticket) {
            return Some((self.leases[&lease].worker, lease));
        }
        owner.waiting.retain_mut(|queue| {
            queue.tasks.remove(&ticket);
            !queue.tasks.is_empty()
        });
        None
    }

    /// Ends a lease that this worker holds. Any other is ignored, so a result counts once.
    pub fn finish(&mut self, worker: WorkerId, id: LeaseId) -> Option<Lease> {
        self.leases.get(&id).filter(|lease| lease.worker == worker)?;
        let lease = self.leases.remove(&id)?;
        let holder = self.workers.get_mut(&worker)?;
        holder.free.give_back(&lease.cores);
        holder.leases.remove(&id);
        self.wake(worker);
        self.owners.get_mut(&lease.owner).map(|owner| owner.leased.remove(&lease.ticket));
        Some(lease)
    }

    /// Puts a finished lease's task back in line, unless it has gone wrong too often.
    pub fn retry(&mut self, lease: Lease) -> bool {
        let loss_counts = LossCounts { losses: lease.loss_counts.losses + 1, ..lease.loss_counts };
        let owner = self.owners.get_mut(&lease.owner).filter(|_| loss_counts.losses < MAX_LOSSES);
        owner.map(|owner| owner.queue(&lease.class).insert(lease.ticket, loss_counts)).is_some()
    }

    /// Offers a finished lease's task, and all like it, to other workers only.
    pub fn retry_elsewhere(&mut self, lease: Lease, why: String) {
        let Some(owner) = self.owners.get_mut(&lease.owner) else { return };
        let class = lease.class.refused_with(lease.ticket);
        owner.queue(&class).insert(lease.ticket, lease.loss_counts);
        if class.needs.role == Role::Measure {
            owner.runs -= 1;
            // If nothing has been measured yet, later runs may use another model of CPU.
            owner.cpu_model.take_if(|_| owner.runs == 0);
            owner.waiting.iter_mut().for_each(|queue| queue.is_new = true);
        }
        owner.unfit.insert((lease.worker, class), why);
    }
}

#[cfg(test)]
pub mod tests;
