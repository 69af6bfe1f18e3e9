//! A worker that is noisy or biased is quarantined: it builds, and measures only for an
//! investigation that has no other. Pairs keep their stated error under any noise, so waiting would
//! gain nothing.

use std::collections::HashSet;

use perfsect_model::task::{Cores, Role};

use super::{OwnerId, Scheduler, TaskClass, WorkerId};

impl Scheduler {
    /// Returns whether that is a change, after which every investigation needs a review.
    pub fn set_quarantined(&mut self, id: WorkerId, is_quarantined: bool) -> bool {
        let Some(worker) = self.workers.get_mut(&id) else { return false };
        self.to_reconsider.extend(self.idle.get(&id));
        std::mem::replace(&mut worker.offer.is_quarantined, is_quarantined) != is_quarantined
    }

    /// Decides whether an investigation, whose runs take `cores` each, can do without the
    /// quarantined workers, and finds the most cores that any worker left to it has. This is done
    /// on each tick, so that a lease only has to test a flag.
    pub fn review_quarantine(&mut self, id: OwnerId, cores: usize) {
        let Some(owner) = self.owners.get_mut(&id) else { return };
        let before = (std::mem::take(&mut owner.widest), owner.avoids_quarantined);
        let cores = owner.run_needs.map_or(cores, |(cores, _)| cores);
        let plain = TaskClass::plain(Role::Measure, Cores::Exactly(cores));
        let refused = owner.unfit.keys().map(|(_, class)| class);
        let classes: HashSet<&TaskClass> =
            refused.filter(|class| class.needs.role == Role::Measure).chain([&plain]).collect();
        let is_served = |class: &TaskClass| {
            let mut steady = self.workers.iter().filter(|(_, worker)| !worker.offer.is_quarantined);
            steady.any(|(id, worker)| owner.fits(class, *id, &worker.offer))
        };
        let avoids_quarantined = classes.iter().copied().all(is_served);
        let classes = Vec::from_iter(classes.into_iter().cloned());
        owner.avoids_quarantined = avoids_quarantined;
        let fit = self.workers.iter().filter(|(id, worker)| {
            classes.iter().all(|class| owner.fits(class, **id, &worker.offer))
        });
        owner.widest = fit.map(|(_, worker)| worker.offer.width(Role::Measure)).max().unwrap_or(0);
        if before != (owner.widest, owner.avoids_quarantined) {
            owner.waiting.iter_mut().for_each(|queue| queue.is_new = true);
        }
    }
}

#[cfg(test)]
mod tests {
    use perfsect_investigation::Ticket;

    use super::{
        super::tests::{OWNER, assign, needs, offer, pool},
        *,
    };

    fn with_the_first_quarantined() -> Scheduler {
        let mut scheduler = pool(&[offer(2, "a"), offer(1, "a")]);
        assert!(scheduler.set_quarantined(WorkerId(0), true));
        scheduler.review_quarantine(OWNER, 1);
        scheduler
    }

    #[test]
    fn a_quarantined_worker_only_builds_until_it_is_steady_again() {
        let mut scheduler = with_the_first_quarantined();
        (1..=2).for_each(|ticket| scheduler.submit(OWNER, Ticket(ticket), needs(Role::Measure, 1)));
        scheduler.submit(OWNER, Ticket(3), needs(Role::Build, 1));
        assert_eq!(assign(&mut scheduler), [(0, 3), (1, 1)]);
        assert_eq!(scheduler.capacity(OWNER, 1).runs, 1);
        scheduler.set_quarantined(WorkerId(0), false);
        assert_eq!(assign(&mut scheduler), [(0, 2)]);
    }

    #[test]
    fn it_measures_when_the_others_are_gone_too_small_or_unfit() {
        let gone = |scheduler: &mut Scheduler| _ = scheduler.leave(WorkerId(1));
        let unfit = |scheduler: &mut Scheduler| {
            let (id, _) = scheduler.assign().remove(0);
            let lease = scheduler.finish(WorkerId(1), id).unwrap();
            scheduler.retry_elsewhere(lease, "no data".into());
        };
        let mishaps: [fn(&mut Scheduler); 3] = [gone, |_| (), unfit];
        for (cores, mishap) in [1, 2, 1].into_iter().zip(mishaps) {
            let mut scheduler = with_the_first_quarantined();
            scheduler.submit(OWNER, Ticket(1), needs(Role::Measure, cores));
            mishap(&mut scheduler);
            assert_eq!(assign(&mut scheduler), []);
            scheduler.review_quarantine(OWNER, cores);
            assert_eq!(scheduler.stuck(OWNER), None);
            assert_eq!(assign(&mut scheduler), [(0, 1)]);
        }
    }
}
