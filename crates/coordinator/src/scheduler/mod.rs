//! Decides which task runs on which cores. A state machine with no socket, clock or file.
//!
//! A core holds one lease at a time. Investigations of one priority take turns, and within one, measuring goes
//! before building, since builds are only made to be measured. All of an investigation's runs stay
//! on the CPU model of its first, because a regression may exist on one model only.
//!
//! A result costs the same however many workers and tasks there are: [`Scheduler::assign`] looks
//! only at the workers and the queues that have changed since it last ran.

mod cores;
mod rest;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
};

use cores::FreeCores;
use perfsect_investigation::{Capacity, Ticket};
use perfsect_model::{
    host::Host,
    status::{Tasks, WorkerStatus},
    task::{Cores, Needs, Role},
};

/// A task that has lost this many workers is taken to be what kills them. It has its last try alone
/// on a worker, so that its neighbours are not blamed with it.
pub const MOST_LOSSES: u32 = 3;

/// When a cluster ends many jobs at once, a task can go from one stopping worker to the next. It is
/// not blamed for that, unless it happens so often that the task itself must be stopping them.
const EXCUSED_LOSSES: u32 = 16;

/// What has gone wrong with a task so far.
#[derive(Clone, Copy, Debug, Default)]
struct Setbacks {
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
    pub labels: Vec<String>,
    pub roles: Vec<Role>,
    pub is_resting: bool,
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
    class: Class,
    setbacks: Setbacks,
}

/// A waiting task that no connected worker can run.
#[derive(Debug, PartialEq)]
pub enum Stuck {
    /// Each worker that could has tried, and said this.
    Unfit(String),
    /// There is no worker like this.
    Lacking(String),
}

pub struct Load {
    pub cores: usize,
    pub busy: usize,
    /// Tasks.
    pub waiting: usize,
}

#[derive(Default)]
pub struct Scheduler {
    workers: BTreeMap<WorkerId, Worker>,
    /// Those with a free core, unless a task has its last try there.
    idle: BTreeSet<WorkerId>,
    /// Those of them that are not known to fit none of the queues that [`Self::assign`] has seen.
    stirred: BTreeSet<WorkerId>,
    owners: BTreeMap<OwnerId, Owner>,
    leases: BTreeMap<LeaseId, Lease>,
    issued: u64,
    last_served: OwnerId,
}

struct Worker {
    offer: Offer,
    free: FreeCores,
    leases: BTreeSet<LeaseId>,
}

impl Worker {
    fn is_draining(&self) -> bool {
        self.offer.roles.is_empty()
    }
}

#[derive(Default)]
struct Owner {
    placement: Placement,
    cpu_model: Option<String>,
    /// How many measuring tasks a worker has taken on.
    runs: u64,
    /// Whether it has workers to measure on that are not resting.
    shuns_resting: bool,
    /// No queue is empty.
    waiting: Vec<Queue>,
    leased: HashMap<Ticket, LeaseId>,
    unfit: HashMap<(WorkerId, Class), String>,
}

struct Queue {
    class: Class,
    /// The oldest goes first.
    tasks: BTreeMap<Ticket, Setbacks>,
    /// Whether idle workers have yet to be asked about it.
    is_new: bool,
}

/// Tasks that the same workers can run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Class {
    needs: Needs,
    /// A capture's toolchain is not known yet, so each is a class of its own.
    only: Option<Ticket>,
}

impl Class {
    /// Lowest goes first. A task for a whole worker would otherwise never find one free.
    fn rank(&self) -> impl Ord + use<> {
        (self.needs.cores != Cores::All, self.needs.role != Role::Measure)
    }
}

impl Scheduler {
    pub fn join(&mut self, id: WorkerId, offer: Offer) {
        let free = FreeCores::new(&offer.cores, &offer.nodes);
        self.workers.insert(id, Worker { free, offer, leases: BTreeSet::new() });
        self.wake(id);
    }

    /// Puts the worker's tasks back in line. Returns those that must not be tried again.
    pub fn leave(&mut self, id: WorkerId) -> Vec<(OwnerId, Ticket)> {
        self.idle.remove(&id);
        self.stirred.remove(&id);
        let Some(worker) = self.workers.remove(&id) else { return Vec::new() };
        let mut hopeless = Vec::new();
        for lease in &worker.leases {
            let Some(lease) = self.leases.remove(lease) else { continue };
            let (task, Setbacks { losses, excused }) =
                ((lease.owner, lease.ticket), lease.setbacks);
            let Some(owner) = self.owners.get_mut(&lease.owner) else { continue };
            if owner.leased.remove(&lease.ticket).is_none() {
                continue;
            }
            if worker.is_draining() && excused < EXCUSED_LOSSES {
                let setbacks = Setbacks { losses, excused: excused + 1 };
                owner.queue(&lease.class).insert(lease.ticket, setbacks);
            } else if !self.retry(lease) {
                hopeless.push(task);
            }
        }
        hopeless
    }

    /// To be called whenever a worker may take something that it could not before.
    fn wake(&mut self, id: WorkerId) {
        self.idle.insert(id);
        self.stirred.insert(id);
    }

    /// Makes the next [`Self::assign`] look at every idle worker.
    pub fn reconsider(&mut self) {
        self.stirred.clone_from(&self.idle);
    }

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
        let Owner { leased, waiting, .. } = self.owners.get(&id)?;
        Some(Tasks { running: leased.len(), waiting: waiting.iter().map(|q| q.tasks.len()).sum() })
    }

    /// Gives a worker nothing more.
    pub fn drain(&mut self, id: WorkerId) {
        self.workers.get_mut(&id).into_iter().for_each(|worker| worker.offer.roles.clear());
    }

    pub fn workers(&self, conditions: &HashMap<WorkerId, Host>) -> Vec<WorkerStatus> {
        let status = |(id, worker @ Worker { offer, free, .. }): (&WorkerId, &Worker)| {
            let Offer { name, cpu_model, cores, labels, .. } = offer.clone();
            WorkerStatus {
                name,
                cpu_model,
                labels,
                cores: cores.len(),
                busy: cores.len() - free.count(),
                draining: worker.is_draining(),
                resting: conditions.get(id).and_then(|host| host.unwell.clone()),
                host: conditions.get(id).cloned(),
            }
        };
        self.workers.iter().map(status).collect()
    }

    pub fn offer(&self, id: WorkerId) -> Option<&Offer> {
        self.workers.get(&id).map(|worker| &worker.offer)
    }

    /// Of a lease that this worker holds.
    pub fn owner(&self, worker: WorkerId, id: LeaseId) -> Option<OwnerId> {
        self.leases.get(&id).filter(|lease| lease.worker == worker).map(|lease| lease.owner)
    }

    pub fn has_workers(&self) -> bool {
        !self.workers.is_empty()
    }

    /// `cpu_model` is that of its runs so far, if it is being resumed.
    pub fn open(&mut self, id: OwnerId, placement: Placement, cpu_model: Option<String>) {
        let runs = u64::from(cpu_model.is_some());
        self.owners.insert(id, Owner { placement, cpu_model, runs, ..Owner::default() });
    }

    /// Drops an investigation's tasks. Returns the leases to revoke.
    pub fn close(&mut self, id: OwnerId) -> Vec<(WorkerId, LeaseId)> {
        let leased =
            self.owners.remove(&id).into_iter().flat_map(|owner| owner.leased.into_values());
        leased.map(|lease| (self.leases[&lease].worker, lease)).collect()
    }

    pub fn submit(&mut self, id: OwnerId, ticket: Ticket, needs: Needs) {
        let only = (needs.cores == Cores::Half && needs.toolchain.is_none()).then_some(ticket);
        if let Some(owner) = self.owners.get_mut(&id) {
            owner.queue(&Class { needs, only }).insert(ticket, Setbacks::default());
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
        let setbacks = Setbacks { losses: lease.setbacks.losses + 1, ..lease.setbacks };
        let owner = self.owners.get_mut(&lease.owner).filter(|_| setbacks.losses < MOST_LOSSES);
        owner.map(|owner| owner.queue(&lease.class).insert(lease.ticket, setbacks)).is_some()
    }

    /// Offers a finished lease's task, and all like it, to other workers only.
    pub fn retry_elsewhere(&mut self, lease: Lease, why: String) {
        let Some(owner) = self.owners.get_mut(&lease.owner) else { return };
        owner.queue(&lease.class).insert(lease.ticket, lease.setbacks);
        if lease.class.needs.role == Role::Measure {
            owner.runs -= 1;
            // If nothing was measured there, its model need not hold.
            owner.cpu_model.take_if(|_| owner.runs == 0);
            owner.waiting.iter_mut().for_each(|queue| queue.is_new = true);
        }
        owner.unfit.insert((lease.worker, lease.class), why);
    }

    /// Leases all that can run now, a task to each worker in turn so that hosts share the load.
    pub fn assign(&mut self) -> Vec<(LeaseId, Lease)> {
        let mut granted = Vec::new();
        let mut round: VecDeque<WorkerId> = VecDeque::new();
        // The first round goes through the workers from here on.
        let mut from = Some(WorkerId(0));
        while let Some(has_new) = self.queues().map(|queue| queue.is_new).max() {
            let asked = if has_new { &self.idle } else { &self.stirred };
            let next = from.and_then(|from| asked.range(from..).next().copied());
            from = next.map(|worker| WorkerId(worker.0 + 1));
            let Some(worker) = next.or_else(|| round.pop_front()) else { break };
            if let Some(lease) = self.assign_to(worker) {
                granted.push(lease);
                round.push_back(worker);
            }
        }
        let queues = self.owners.values_mut().flat_map(|owner| &mut owner.waiting);
        queues.for_each(|queue| queue.is_new = false);
        granted
    }

    fn queues(&self) -> impl Iterator<Item = &Queue> {
        self.owners.values().flat_map(|owner| &owner.waiting)
    }

    fn assign_to(&mut self, id: WorkerId) -> Option<(LeaseId, Lease)> {
        self.stirred.remove(&id);
        let worker = self.workers.get_mut(&id).filter(|_| self.idle.contains(&id))?;
        let after = OwnerId(self.last_served.0 + 1);
        let turns = self.owners.range(after..).chain(self.owners.range(..after));
        let first_task = |(owner_id, owner): (&OwnerId, &Owner)| {
            let classes = owner.waiting.iter().map(|queue| &queue.class).enumerate();
            let fitting = classes.filter(|(_, class)| owner.fits(class, id, &worker.offer));
            let (place, _) = fitting.min_by_key(|(_, class)| class.rank())?;
            Some((Reverse(owner.placement.priority), *owner_id, place))
        };
        let (_, owner_id, place) =
            turns.filter_map(first_task).min_by_key(|(priority, ..)| *priority)?;
        let owner = self.owners.get_mut(&owner_id)?;
        // Whether it gets this task or must wait for it, it may want another next time.
        self.stirred.insert(id);
        let Queue { class, tasks, .. } = &mut owner.waiting[place];
        let is_last_try = tasks.first_key_value()?.1.losses + 1 >= MOST_LOSSES;
        if is_last_try && !worker.leases.is_empty() {
            return None;
        }
        let count = cores_for(class.needs.cores, &worker.offer);
        // The worker waits for enough cores. Giving them to smaller tasks could starve this one.
        let cores = worker.free.take(class.needs.role, count)?;
        let (class, (ticket, setbacks)) = (class.clone(), tasks.pop_first()?);
        owner.waiting.retain(|queue| !queue.tasks.is_empty());
        if worker.free.count() == 0 || is_last_try {
            self.idle.remove(&id);
            self.stirred.remove(&id);
        }
        if class.needs.role == Role::Measure {
            owner.runs += 1;
            owner.cpu_model.get_or_insert_with(|| worker.offer.cpu_model.clone());
        }
        self.issued += 1;
        self.last_served = owner_id;
        let (lease_id, lease) = (
            LeaseId(self.issued),
            Lease { worker: id, owner: owner_id, ticket, cores, class, setbacks },
        );
        owner.leased.insert(ticket, lease_id);
        worker.leases.insert(lease_id);
        self.leases.insert(lease_id, lease.clone());
        Some((lease_id, lease))
    }

    /// What the pool could do at once for an investigation whose runs take `cores` cores each.
    pub fn capacity(&self, id: OwnerId, cores: usize) -> Capacity {
        let fitting = |role, cores| {
            let class = Class { needs: Needs { role, cores, toolchain: None }, only: None };
            let owner = self.owners.get(&id);
            self.workers.iter().filter(move |(id, worker)| {
                owner.is_some_and(|owner| owner.fits(&class, **id, &worker.offer))
            })
        };
        let measurers = fitting(Role::Measure, Cores::Exactly(cores));
        Capacity {
            runs: measurers.map(|(_, worker)| worker.free.runs(cores)).sum(),
            builders: fitting(Role::Build, Cores::All).count(),
        }
    }

    /// Why one of an investigation's tasks cannot run, if that is so.
    pub fn stuck(&self, id: OwnerId) -> Option<Stuck> {
        let owner = self.owners.get(&id)?;
        let is_served = |class| self.workers.iter().any(|(id, w)| owner.fits(class, *id, &w.offer));
        let Queue { class, .. } = owner.waiting.iter().find(|queue| !is_served(&queue.class))?;
        let refusal = self.workers.iter().find_map(|(id, worker)| {
            let why = owner.unfit.get(&(*id, class.clone()))?;
            Some(if self.workers.len() == 1 {
                why.clone()
            } else {
                format!("on {}, {why}", worker.offer.name)
            })
        });
        Some(refusal.map_or_else(|| Stuck::Lacking(owner.describe(class)), Stuck::Unfit))
    }
}

impl Owner {
    fn queue(&mut self, class: &Class) -> &mut BTreeMap<Ticket, Setbacks> {
        let place = self.waiting.iter().position(|queue| queue.class == *class);
        let place = place.unwrap_or_else(|| {
            self.waiting.push(Queue { class: class.clone(), tasks: BTreeMap::new(), is_new: true });
            self.waiting.len() - 1
        });
        &mut self.waiting[place].tasks
    }

    /// The label and the CPU model that a role is tied to.
    fn ties(&self, role: Role) -> (Option<&String>, Option<&String>) {
        match role {
            Role::Build => (self.placement.build_on.as_ref(), None),
            Role::Measure => (self.placement.run_on.as_ref(), self.cpu_model.as_ref()),
        }
    }

    fn fits(&self, class: &Class, id: WorkerId, offer: &Offer) -> bool {
        let (label, model) = self.ties(class.needs.role);
        offer.roles.contains(&class.needs.role)
            && !(offer.is_resting && self.shuns_resting && class.needs.role == Role::Measure)
            && label.is_none_or(|label| offer.labels.contains(label))
            && model.is_none_or(|model| offer.cpu_model == *model)
            && cores_for(class.needs.cores, offer) <= offer.cores.len()
            && (self.unfit.is_empty() || !self.unfit.contains_key(&(id, class.clone())))
    }

    fn describe(&self, class: &Class) -> String {
        let (label, model) = self.ties(class.needs.role);
        let job = if class.needs.role == Role::Build { "builds" } else { "measures" };
        let cores = match class.needs.cores {
            Cores::Exactly(count @ 2..) => Some(format!("has {count} cores (--cores)")),
            _ => None,
        };
        let label = label.map(|label| format!("has the label `{label}`"));
        let model = model.map(|model| format!("has the CPU of the earlier runs ({model})"));
        let wishes: Vec<String> =
            [Some(job.to_owned()), cores, label, model].into_iter().flatten().collect();
        format!("a worker that {}", wishes.join(" and "))
    }
}

fn cores_for(cores: Cores, offer: &Offer) -> usize {
    match cores {
        Cores::Exactly(count) => count,
        Cores::Half => (offer.cores.len() / 2).max(1),
        Cores::All => offer.cores.len().max(1),
    }
}

#[cfg(test)]
pub mod tests;
