//! Matches waiting tasks with free cores.

use std::{cmp::Reverse, collections::VecDeque};

use perfsect_model::task::{Role, Sharing};

use super::{
    Lease, LeaseId, MAX_LOSSES, OwnerId, Scheduler, WorkerId,
    owner::{OwnerTasks, TaskQueue, cores_for},
};

impl Scheduler {
    /// Leases all that can run now, a task to each worker in turn so that hosts share the load.
    pub fn assign(&mut self) -> Vec<(LeaseId, Lease)> {
        let mut granted = Vec::new();
        let mut round: VecDeque<WorkerId> = VecDeque::new();
        // The first round goes through the workers from here on.
        let mut from = Some(WorkerId(0));
        while let Some(has_new) = self.queues().map(|queue| queue.is_new).max() {
            let asked = if has_new { &self.idle } else { &self.to_reconsider };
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

    pub(super) fn queues(&self) -> impl Iterator<Item = &TaskQueue> {
        self.owners.values().flat_map(|owner| &owner.waiting)
    }

    fn assign_to(&mut self, id: WorkerId) -> Option<(LeaseId, Lease)> {
        self.to_reconsider.remove(&id);
        let worker = self.workers.get_mut(&id).filter(|_| self.idle.contains(&id))?;
        let after = OwnerId(self.last_served.0 + 1);
        let turns = self.owners.range(after..).chain(self.owners.range(..after));
        let leases = &self.leases;
        // A lease that was revoked runs until its worker says otherwise, so it counts too.
        let shares = |lease: &Lease| lease.class.needs.sharing != Sharing::Nothing;
        let must_wait = |owner: OwnerId, sharing| {
            sharing != Sharing::Nothing && worker.leases.iter().any(|id| shares(&leases[id]))
                || sharing == Sharing::Pool
                    && leases.values().any(|l| l.owner == owner && shares(l))
        };
        let first_task = |(owner_id, owner): (&OwnerId, &OwnerTasks)| {
            let classes = owner.waiting.iter().map(|queue| &queue.class).enumerate();
            let fitting = classes.filter(|(_, class)| {
                owner.fits(class, id, &worker.offer) && !must_wait(*owner_id, class.needs.sharing)
            });
            let (place, _) = fitting.min_by_key(|(_, class)| class.rank())?;
            Some((Reverse(owner.placement.priority), *owner_id, place))
        };
        let (_, owner_id, place) =
            turns.filter_map(first_task).min_by_key(|(priority, ..)| *priority)?;
        let owner = self.owners.get_mut(&owner_id)?;
        // Whether the worker gets this task or must wait for it, it is considered again next time.
        self.to_reconsider.insert(id);
        let TaskQueue { class, tasks, .. } = &mut owner.waiting[place];
        let is_last_try = tasks.first_key_value()?.1.losses + 1 >= MAX_LOSSES;
        if is_last_try && !worker.leases.is_empty() {
            return None;
        }
        let count = cores_for(&class.needs, &worker.offer);
        // The worker waits for enough cores. Giving them to smaller tasks could starve this one.
        let cores = worker.free.take(class.needs.role, count)?;
        let (class, (ticket, loss_counts)) = (class.clone(), tasks.pop_first()?);
        owner.waiting.retain(|queue| !queue.tasks.is_empty());
        if worker.free.count() == 0 || is_last_try {
            self.idle.remove(&id);
            self.to_reconsider.remove(&id);
        }
        if class.needs.role == Role::Measure {
            owner.runs += 1;
            owner.cpu_model.get_or_insert_with(|| worker.offer.cpu_model.clone());
        }
        self.issued += 1;
        self.last_served = owner_id;
        let (lease_id, lease) = (
            LeaseId(self.issued),
            Lease { worker: id, owner: owner_id, ticket, cores, class, loss_counts },
        );
        owner.leased.insert(ticket, lease_id);
        worker.leases.insert(lease_id);
        self.leases.insert(lease_id, lease.clone());
        Some((lease_id, lease))
    }
}
