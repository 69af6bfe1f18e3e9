//! The search that the flag, object and function levels share.
//!
//! A level lists its changes and builds the variant for any subset of them, by implementing
//! [`Changes`]. [`Bench::explain`] does the rest: it searches, proves, keeps a checkpoint, records
//! the experiments for a replay and says why any part is left unexplained.

use futures::future;
use perfsect_model::{
    Sides,
    experiment::Experiment,
    finding::{Culprit, Detail, Stopped},
    task::Layout,
};
use perfsect_search::{
    Bond, Conclusion, Interval, Rest, Subset, SubsetSearch, attribution::Suspect,
};

use super::bench::{Bench, Scope};
use crate::{
    farm::{
        lab::Trouble,
        linking::Variant,
        timing::{Compared, Seen, Slowdown, Stake, VANISHED},
    },
    shared::{findings, rest},
};

/// The differences between the sides at one level, numbered from zero.
pub trait Changes {
    /// What each culprit starts with. This also says which level it is.
    fn detail(&self) -> Detail;

    fn count(&self) -> usize;

    /// As a report gives it.
    fn name(&self, change: usize) -> String;

    /// The program with these changes from the bad side, and the others from the good side.
    async fn variant(&self, subset: &Subset) -> Result<Variant, Trouble>;

    /// A name that a later release gives it too, for a checkpoint.
    fn key(&self, change: usize) -> String {
        self.name(change)
    }

    /// How likely each is to be a culprit, in any unit. It steers the search and proves nothing.
    fn prior(&self) -> Vec<f64> {
        vec![1.0; self.count()]
    }

    /// The changes that `--from` names, which are then proven without a search.
    fn named_by_user(&self) -> Result<Option<Vec<usize>>, Stopped> {
        Ok(None)
    }

    /// The change that was guessed and proven before the level began, which leaves nothing to search.
    fn guessed(&self) -> Option<(usize, Suspect)> {
        None
    }
}

/// What one search of a level's changes proved.
pub struct Narrowed {
    /// With the positions of the changes, which the fields below do not have.
    pub conclusion: Conclusion,
    /// For each of the conclusion's groups, its culprits and the changes that each stands for.
    pub groups: Vec<Vec<(Vec<usize>, Culprit)>>,
    pub stopped: Option<Stopped>,
    /// The part of the whole slowdown that the search set out to explain.
    pub share: f64,
}

impl Narrowed {
    /// The part of the whole slowdown that its culprits have.
    pub fn explained(&self) -> f64 {
        self.share * (1.0 - self.conclusion.unexplained)
    }
}

impl Bench<'_> {
    /// Finds the culprits behind a scope's slowdown, if all the changes together show it.
    pub async fn explain(
        &self,
        changes: &impl Changes,
        scope: &Scope,
    ) -> Result<Narrowed, Stopped> {
        let variant = async |subset: &Subset| changes.variant(subset).await;
        if changes.guessed().is_some() {
            let whole = Slowdown { interval: scope.slowdown, layout_range: None };
            return self.search(changes, whole, scope.share).await;
        }
        match self.compare_extremes(changes.count(), scope.slowdown, &variant).await {
            Compared::Worse(whole) => {
                self.search(changes, whole, scope.share * whole.part_of(scope.slowdown)).await
            }
            Compared::NotWorse => Err(Stopped::NotReproduced(changes.detail().level())),
            other => Err(self.timing.why_not(other)),
        }
    }

    /// The same where the changes are already proven to give `whole`, which is `share` of the whole
    /// slowdown.
    pub async fn search(
        &self,
        changes: &impl Changes,
        whole: Slowdown,
        share: f64,
    ) -> Result<Narrowed, Stopped> {
        let (count, detail) = (changes.count(), changes.detail());
        let variant = async |subset: &Subset| changes.variant(subset).await;
        let search = async {
            if let Some((change, Suspect { effect, share, layout_range })) = changes.guessed() {
                let added = Slowdown { interval: effect, layout_range: Some(layout_range) };
                return Ok(proven(whole.interval, (change, share), added, effect));
            }
            match changes.named_by_user()? {
                Some(named) => self.confirm((named, count), whole, &variant).await,
                None => Ok(self.narrow(changes.prior(), whole, &variant).await),
            }
        };
        let keys = (0..count).map(|change| changes.key(change)).collect();
        let conclusion = self.unless_proven((keys, whole.interval), &variant, search).await?;
        let mut groups = Vec::new();
        for proven in &conclusion.culprits {
            let experiments = self.experiments(proven, count, &variant).await;
            let mut members = findings::culprits(&detail, proven, share, |c| changes.name(c));
            members
                .iter_mut()
                .for_each(|(_, culprit)| culprit.experiments.clone_from(&experiments));
            groups.push(members);
        }
        let suspects = conclusion.suspects.iter().map(|change| changes.name(*change)).collect();
        let halted = self.timing.why_halted();
        let stopped =
            rest::of_search(detail.level(), conclusion.rest, !groups.is_empty(), suspects, halted);
        Ok(Narrowed { conclusion, groups, stopped, share })
    }

    /// Compares a level's variant with none of its changes against that with all of them.
    async fn compare_extremes(
        &self,
        changes: usize,
        expected: Interval,
        variant: &impl AsyncFn(&Subset) -> Result<Variant, Trouble>,
    ) -> Compared {
        // With one change there is nothing left to search, so this is its proof.
        let stake = if changes == 1 { Stake::Claim } else { Stake::Steering };
        match future::try_join(variant(&Subset::none()), variant(&Subset::all(changes))).await {
            Ok((none, all)) => self.compare(&none, &all, expected, stake).await,
            Err(Trouble::Broken(breakage)) => Compared::Broken(breakage),
            Err(Trouble::Halted) => Compared::Halted,
        }
    }

    /// Finds the culprits among changes that together give `whole`. `prior` weighs each change.
    async fn narrow(
        &self,
        prior: Vec<f64>,
        whole: Slowdown,
        variant: &impl AsyncFn(&Subset) -> Result<Variant, Trouble>,
    ) -> Conclusion {
        if prior.len() == 1 {
            return proven(whole.interval, (0, 1.0), whole, whole.interval);
        }
        let settings = self.timing.settings(self.layouts, Stake::Claim);
        let mut search = SubsetSearch::new(settings, prior, whole.interval);
        let build = async |subset: &Subset, layout: Layout| {
            self.linker.link(&variant(subset).await?, layout).await
        };
        self.timing.drive(&mut search, &mut Seen::default(), &build, |_, _| false).await;
        search.conclusion()
    }

    /// Proves both ways that the changes a user named are a culprit, or says why not.
    async fn confirm(
        &self,
        (named, changes): (Vec<usize>, usize),
        whole: Slowdown,
        variant: &impl AsyncFn(&Subset) -> Result<Variant, Trouble>,
    ) -> Result<Conclusion, Stopped> {
        if named.len() == changes {
            return Ok(self.narrow(vec![1.0; changes], whole, variant).await);
        }
        let one_way = async |subsets: [Subset; 2], otherwise: Stopped| {
            let pick = async |which: &Subset| variant(&subsets[which.len()]).await;
            // Any part of the slowdown is worth confirming, so expect a small one.
            let small = Interval { estimate: VANISHED * whole.interval.estimate, ..whole.interval };
            match self.compare_extremes(1, small, &pick).await {
                Compared::Worse(slowdown) => Ok(slowdown),
                Compared::NotWorse => Err(otherwise),
                other => Err(self.timing.why_not(other)),
            }
        };
        let [alone, without] = both_ways(&named, changes);
        let added = one_way(alone, Stopped::NamedIsHarmless).await?;
        let removed = one_way(without, Stopped::RevertingNamedFails).await?;
        if named.len() == 1 {
            let share = added.part_of(whole.interval);
            return Ok(proven(whole.interval, (named[0], share), added, removed.interval));
        }
        // One name can mean overloads, or statics of several files, and some may be innocent.
        let among =
            async |subset: &Subset| variant(&subset.iter().map(|i| named[i]).collect()).await;
        let mut conclusion = self.narrow(vec![1.0; named.len()], added, &among).await;
        let part = added.part_of(whole.interval);
        conclusion.unexplained = 1.0 - part * (1.0 - conclusion.unexplained);
        conclusion.suspects.iter_mut().for_each(|change| *change = named[*change]);
        for culprit in &mut conclusion.culprits {
            culprit.share *= part;
            culprit.changes.iter_mut().for_each(|change| *change = named[*change]);
        }
        Ok(conclusion)
    }

    /// What proved a culprit among so many changes: adding it to none, and taking it from all.
    async fn experiments(
        &self,
        proven: &perfsect_search::Culprit,
        changes: usize,
        variant: &impl AsyncFn(&Subset) -> Result<Variant, Trouble>,
    ) -> Vec<Experiment> {
        let [alone, without] = both_ways(&proven.changes, changes);
        let ways = if alone == without { vec![alone] } else { vec![alone, without] };
        let describe = async |[without, with]: &[Subset; 2]| {
            let (good, bad) = future::try_join(variant(without), variant(with)).await?;
            Ok::<_, Trouble>(self.experiment_on(Sides { good: &good, bad: &bad }))
        };
        future::try_join_all(ways.iter().map(describe)).await.unwrap_or_default()
    }
}

/// The variants that show what adding some of so many changes does, and what reverting them does.
fn both_ways(some: &[usize], changes: usize) -> [[Subset; 2]; 2] {
    let (some, all) = (Subset::from_iter(some.iter().copied()), Subset::all(changes));
    let rest = all.without(&some);
    [[Subset::none(), some], [rest, all]]
}

/// For one change, with its share of the whole.
fn proven(
    whole: Interval,
    (change, share): (usize, f64),
    added: Slowdown,
    removed: Interval,
) -> Conclusion {
    let (changes, bond) = (vec![change], Bond::Alone);
    let Slowdown { interval: added, layout_range } = added;
    Conclusion {
        whole,
        culprits: vec![perfsect_search::Culprit {
            changes,
            bond,
            added,
            removed,
            share,
            layout_range,
        }],
        unexplained: 1.0 - share,
        rest: Rest::Negligible,
        suspects: Vec::new(),
    }
}
