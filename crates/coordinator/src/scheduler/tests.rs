use perfsect_investigation::Capacity;
use perfsect_model::task::Cores;

use super::*;

pub const OWNER: OwnerId = OwnerId(1);

pub fn offer(cores: u32, model: &str) -> Offer {
    let (name, cpu_model, labels) =
        (format!("{model} host"), model.to_owned(), vec![model.to_owned()]);
    Offer {
        name,
        cpu_model,
        cores: (0..cores).collect(),
        building_cores: Vec::new(),
        nodes: Vec::new(),
        labels,
        roles: vec![Role::Build, Role::Measure],
        is_quarantined: false,
    }
}

pub fn needs(role: Role, cores: usize) -> Needs {
    Needs {
        role,
        cores: Cores::Exactly(cores),
        toolchain: None,
        sharing: Sharing::Nothing,
        downloads: false,
    }
}

pub fn pool(offers: &[Offer]) -> Scheduler {
    let mut scheduler = Scheduler::default();
    (0..).zip(offers).for_each(|(id, offer)| scheduler.join(WorkerId(id), offer.clone()));
    scheduler.open(OWNER, Placement::default(), None);
    scheduler
}

/// Each new lease's worker and ticket.
pub fn assign(scheduler: &mut Scheduler) -> Vec<(u64, u64)> {
    scheduler.assign().iter().map(|(_, lease)| (lease.worker.0, lease.ticket.0)).collect()
}

#[test]
fn a_core_holds_one_lease_and_a_wide_run_is_not_starved() {
    let mut scheduler = pool(&[offer(2, "a")]);
    (1..=3).for_each(|ticket| scheduler.submit(OWNER, Ticket(ticket), needs(Role::Build, 1)));
    let leases = scheduler.assign();
    assert_eq!(leases.iter().map(|(_, l)| l.cores.clone()).collect::<Vec<_>>(), [[0], [1]]);
    scheduler.submit(OWNER, Ticket(4), needs(Role::Measure, 2));
    assert!(scheduler.finish(WorkerId(0), leases[0].0).is_some());
    assert!(scheduler.finish(WorkerId(0), leases[0].0).is_none(), "a result counts once");
    assert_eq!(assign(&mut scheduler), []);
    scheduler.finish(WorkerId(0), leases[1].0);
    assert_eq!(assign(&mut scheduler), [(0, 4)]);
}

#[test]
fn investigations_take_turns_and_hosts_share_the_load() {
    let mut scheduler = pool(&[offer(2, "a"), offer(2, "a")]);
    scheduler.open(OwnerId(2), Placement::default(), None);
    for ticket in 0..4 {
        scheduler.submit(OWNER, Ticket(10 + ticket), needs(Role::Build, 1));
        scheduler.submit(OwnerId(2), Ticket(20 + ticket), needs(Role::Build, 1));
    }
    assert_eq!(assign(&mut scheduler), [(0, 10), (1, 20), (0, 11), (1, 21)]);
}

#[test]
fn runs_stay_on_one_cpu_model_and_follow_labels() {
    let mut scheduler = pool(&[offer(1, "a"), offer(4, "b")]);
    (1..=2).for_each(|ticket| scheduler.submit(OWNER, Ticket(ticket), needs(Role::Measure, 1)));
    assert_eq!(assign(&mut scheduler), [(0, 1)]);
    assert_eq!(scheduler.capacity(OWNER, 1), Capacity { runs: 1, builders: 2 });

    let labelled = OwnerId(2);
    scheduler.open(
        labelled,
        Placement { build_on: Some("c".into()), run_on: Some("b".into()), priority: 0 },
        None,
    );
    assert_eq!(scheduler.capacity(labelled, 2), Capacity { runs: 2, builders: 0 });
    scheduler.submit(labelled, Ticket(1), needs(Role::Build, 1));
    let lacking = Stuck::Lacking("a worker that builds and has the label `c`".into());
    assert_eq!(scheduler.stuck(labelled), Some(lacking));
}

#[test]
fn a_task_moves_on_from_unfit_workers_until_none_is_left() {
    let mut scheduler = pool(&[offer(1, "a"), offer(1, "b")]);
    scheduler.submit(OWNER, Ticket(1), needs(Role::Measure, 1));
    for worker in [WorkerId(0), WorkerId(1)] {
        assert_eq!(scheduler.stuck(OWNER), None);
        let (id, _) = scheduler.assign().remove(0);
        let lease = scheduler.finish(worker, id).unwrap();
        scheduler.retry_elsewhere(lease, "no valgrind".into());
    }
    assert_eq!(scheduler.stuck(OWNER), Some(Stuck::Unfit("on a host, no valgrind".into())));
}

#[test]
fn captures_share_a_queue_and_the_refusal_of_one_says_nothing_of_the_next() {
    let (mut scheduler, capture) =
        (pool(&[offer(1, "a")]), TaskClass::plain(Role::Build, Cores::Half));
    (1..=3).for_each(|ticket| scheduler.submit(OWNER, Ticket(ticket), capture.needs.clone()));
    assert_eq!(scheduler.queues().count(), 1);
    let (id, _) = scheduler.assign().remove(0);
    let lease = scheduler.finish(WorkerId(0), id).unwrap();
    scheduler.retry_elsewhere(lease, "no gcc-99".into());
    assert_eq!(assign(&mut scheduler), [(0, 2)]);
    assert_eq!(scheduler.stuck(OWNER), Some(Stuck::Unfit("no gcc-99".into())));
}

#[test]
fn a_lost_task_is_tried_again_but_not_for_ever() {
    let mut scheduler = pool(&[offer(1, "a"), offer(1, "a"), offer(1, "a"), offer(1, "a")]);
    scheduler.submit(OWNER, Ticket(1), needs(Role::Build, 1));
    for worker in 0..3 {
        assert_eq!(assign(&mut scheduler), [(worker, 1)]);
        let expected = if worker == 2 { vec![(OWNER, Ticket(1))] } else { vec![] };
        assert_eq!(scheduler.leave(WorkerId(worker)), expected);
    }
    assert_eq!(assign(&mut scheduler), []);
}

#[test]
fn a_task_is_not_blamed_for_workers_that_were_told_to_stop_unless_all_are() {
    let mut scheduler = pool(&[]);
    scheduler.submit(OWNER, Ticket(1), needs(Role::Build, 1));
    let is_given_up = |worker: &u64| {
        scheduler.join(WorkerId(*worker), offer(1, "a"));
        assert_eq!(assign(&mut scheduler), [(*worker, 1)]);
        scheduler.drain(WorkerId(*worker));
        !scheduler.leave(WorkerId(*worker)).is_empty()
    };
    assert_eq!((1..).find(is_given_up), Some(u64::from(EXCUSED_LOSSES + MAX_LOSSES)));
}

#[test]
fn the_neighbour_of_a_task_that_kills_workers_is_not_blamed() {
    let mut scheduler = pool(&[offer(2, "a")]);
    (1..=2).for_each(|ticket| scheduler.submit(OWNER, Ticket(ticket), needs(Role::Build, 1)));
    for worker in 0..2 {
        assert_eq!(assign(&mut scheduler), [(worker, 1), (worker, 2)]);
        assert_eq!(scheduler.leave(WorkerId(worker)), []);
        scheduler.join(WorkerId(worker + 1), offer(2, "a"));
    }
    assert_eq!(assign(&mut scheduler), [(2, 1)]);
    scheduler.submit(OWNER, Ticket(3), needs(Role::Measure, 1));
    assert_eq!(assign(&mut scheduler), []);
    assert_eq!(scheduler.leave(WorkerId(2)), [(OWNER, Ticket(1))]);
    scheduler.cancel(OWNER, Ticket(3));
    scheduler.join(WorkerId(3), offer(2, "a"));
    assert_eq!(assign(&mut scheduler), [(3, 2)]);
}

/// Whatever happens, looking at what has changed leaves nothing for a look at everything.
#[test]
fn no_task_waits_while_a_worker_could_take_it() {
    for seed in 0..50 {
        let mut scheduler = pool(&[offer(1, "a"), offer(3, "a"), offer(2, "b"), offer(4, "b")]);
        let placement = Placement { build_on: Some("b".into()), ..Placement::default() };
        scheduler.open(OwnerId(2), placement, None);
        for turn in 0..300 {
            let dice = perfsect_model::Digest::of_value(&(seed, turn)).0.map(usize::from);
            let owner = OwnerId(1 + dice[0] as u64 % 2);
            let lease = scheduler.leases.iter().nth(dice[1] % 4).map(|(id, l)| (l.worker, *id));
            let role = [Role::Build, Role::Measure][dice[2] % 2];
            match (dice[3] % 10, lease) {
                (0..=3, Some((worker, id))) => _ = scheduler.finish(worker, id),
                (4, Some((worker, _))) => {
                    let offer = scheduler.offer(worker).unwrap().clone();
                    scheduler.leave(worker);
                    scheduler.join(WorkerId(10 + turn), offer);
                }
                (5, _) => {
                    _ = scheduler.cancel(owner, Ticket(turn.saturating_sub(dice[4] as u64 % 8)))
                }
                _ => scheduler.submit(owner, Ticket(turn), needs(role, 1 + dice[4] % 3)),
            }
            while !assign(&mut scheduler).is_empty() {}
            scheduler.reconsider();
            assert_eq!(assign(&mut scheduler), [], "seed {seed}, turn {turn}");
        }
    }
}

#[test]
fn a_cancelled_task_keeps_its_core_until_it_has_stopped() {
    let mut scheduler = pool(&[offer(1, "a")]);
    (1..=3).for_each(|ticket| scheduler.submit(OWNER, Ticket(ticket), needs(Role::Build, 1)));
    let (id, _) = scheduler.assign().remove(0);
    assert_eq!(scheduler.cancel(OWNER, Ticket(1)), Some((WorkerId(0), id)));
    assert_eq!(scheduler.cancel(OWNER, Ticket(2)), None);
    assert_eq!(assign(&mut scheduler), []);
    scheduler.finish(WorkerId(0), id);
    assert_eq!(assign(&mut scheduler), [(0, 3)]);
}

#[test]
fn a_higher_priority_goes_first_and_a_draining_worker_gets_nothing() {
    let mut scheduler = pool(&[offer(4, "a"), offer(3, "a")]);
    scheduler.open(OwnerId(2), Placement { priority: 1, ..Placement::default() }, None);
    for ticket in 0..2 {
        scheduler.submit(OWNER, Ticket(10 + ticket), needs(Role::Build, 1));
        scheduler.submit(OwnerId(2), Ticket(20 + ticket), needs(Role::Build, 1));
    }
    scheduler.drain(WorkerId(0));
    assert_eq!(assign(&mut scheduler), [(1, 20), (1, 21), (1, 10)]);
}

#[test]
fn runs_that_share_something_take_turns_on_a_host_or_in_the_whole_pool() {
    for (sharing, at_once) in [(Sharing::Nothing, 4), (Sharing::Host, 2), (Sharing::Pool, 1)] {
        let mut scheduler = pool(&[offer(2, "a"), offer(2, "a")]);
        let run = Needs { sharing, ..needs(Role::Measure, 1) };
        (1..=5).for_each(|ticket| scheduler.submit(OWNER, Ticket(ticket), run.clone()));
        let leases = scheduler.assign();
        assert_eq!((leases.len(), scheduler.capacity(OWNER, 1).runs), (at_once, at_once));
        let (id, Lease { worker, ticket, .. }) = leases[0].clone();
        scheduler.cancel(OWNER, ticket);
        scheduler.reconsider();
        assert_eq!(assign(&mut scheduler), []);
        scheduler.finish(worker, id);
        assert_eq!(assign(&mut scheduler).len(), 1);
        scheduler.submit(OWNER, Ticket(6), needs(Role::Build, 1));
        assert_eq!(assign(&mut scheduler).len(), usize::from(sharing != Sharing::Nothing));
    }
}

#[test]
fn a_first_run_gets_all_the_large_cores_of_the_widest_worker_that_is_fit() {
    let hybrid = Offer { building_cores: vec![3, 4, 5], ..offer(6, "a") };
    let mut scheduler = pool(&[offer(1, "a"), hybrid, offer(4, "a")]);
    scheduler.review_quarantine(OWNER, 1);
    scheduler.submit(OWNER, Ticket(1), Needs { cores: Cores::All, ..needs(Role::Measure, 1) });
    for (worker, cores) in [(2, vec![3, 2, 1, 0]), (1, vec![2, 1, 0])] {
        let (id, lease) = scheduler.assign().remove(0);
        assert_eq!((lease.worker, &lease.cores), (WorkerId(worker), &cores));
        let lease = scheduler.finish(lease.worker, id).unwrap();
        scheduler.retry_elsewhere(lease, "no data".into());
        scheduler.review_quarantine(OWNER, 1);
    }
}
