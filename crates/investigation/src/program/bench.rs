//! What every level does with its changes: compare two variants, and narrow a list to culprits.
//!
//! A level supplies one function, from a subset of its changes to the [`Variant`] that has them.

pub mod recompile;

use futures::future;
use perfsect_model::{
    Side, Sides,
    experiment::{Blueprint, Experiment},
    spec::{Bisect, Compiler, Level},
    task::{Emit, Layout},
};
use perfsect_search::{
    Bond, Conclusion, Culprit, Interval, Layouts, Noise, Rest, Subset, SubsetSearch,
};

use crate::farm::{
    lab::{Lab, Trouble},
    linking::{Linker, UnitId, Variant},
    timing::{Compared, Seen, Slowdown, Stake, Timing, VANISHED},
};

pub struct Bench<'a> {
    pub lab: &'a Lab,
    pub bisect: &'a Bisect,
    pub timing: Timing<'a>,
    pub linker: Linker<'a>,
    pub layouts: Layouts,
}

/// The part of the program that a culprit of the object level leaves to the levels below.
#[derive(Clone)]
pub struct Scope {
    pub units: Vec<UnitId>,
    /// The rest of the program: good, but for the link where that is part of the culprit.
    pub background: Variant,
    /// The ends' compilers, or under one flag of several the compiler without it and with it.
    pub compilers: Sides<Compiler>,
    /// What the units' bad objects add to that.
    pub slowdown: Interval,
    /// Their part of the whole slowdown.
    pub share: f64,
}

impl Bench<'_> {
    pub fn reaches(&self, level: Level) -> bool {
        self.bisect.until >= level
    }

    /// A scope's background, with its units compiled by one side's recipes with some compiler.
    pub async fn recompiled(
        &self,
        scope: &Scope,
        side: Side,
        compiler: &Compiler,
    ) -> Result<Variant, Trouble> {
        let objects = self.compile_all(&scope.units, side, compiler, Emit::Object).await?;
        Ok(scope.background.with(scope.units.iter().copied().zip(objects)))
    }

    /// Whether `candidate` shows a good part of a slowdown that was seen before.
    pub async fn compare(
        &self,
        baseline: &Variant,
        candidate: &Variant,
        expected: Interval,
        stake: Stake,
    ) -> Compared {
        let variants = Sides { good: baseline, bad: candidate };
        let build = async |side, layout| self.linker.link(variants[side], layout).await;
        self.timing.compare(self.layouts, &build, expected, stake).await
    }

    /// Compares a level's variant with none of its changes against that with all of them.
    pub async fn compare_extremes(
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
    pub async fn narrow(
        &self,
        prior: Vec<f64>,
        whole: Slowdown,
        variant: &impl AsyncFn(&Subset) -> Result<Variant, Trouble>,
    ) -> Conclusion {
        if prior.len() == 1 {
            return proven(whole.interval, 0, whole, whole.interval);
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
    pub async fn confirm(
        &self,
        (named, changes): (Vec<usize>, usize),
        whole: Slowdown,
        variant: &impl AsyncFn(&Subset) -> Result<Variant, Trouble>,
    ) -> Result<Conclusion, String> {
        if named.len() == changes {
            return Ok(self.narrow(vec![1.0; changes], whole, variant).await);
        }
        let one_way = async |subsets: [Subset; 2], otherwise: &str| {
            let pick = async |which: &Subset| variant(&subsets[which.len()]).await;
            // Any part of the slowdown is worth confirming, so expect a small one.
            let small = Interval { estimate: VANISHED * whole.interval.estimate, ..whole.interval };
            match self.compare_extremes(1, small, &pick).await {
                Compared::Worse(slowdown) => Ok(slowdown),
                Compared::NotWorse => Err(format!("{otherwise}. Search without --from.")),
                other => Err(self.timing.why_not(other)),
            }
        };
        let [alone, without] = both_ways(&named, changes);
        let added = one_way(alone, "What --from names does not slow the good side down").await?;
        let removed = one_way(without, "Reverting what --from names does not help").await?;
        if named.len() == 1 {
            return Ok(proven(whole.interval, named[0], added, removed.interval));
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

    pub fn experiment(&self, variants: Sides<Blueprint>) -> Experiment {
        let keeps_layout =
            self.timing.noise == Noise::Continuous && self.layouts == Layouts::AsBuilt;
        Experiment { variants, keeps_layout }
    }

    pub fn experiment_on(&self, variants: Sides<&Variant>) -> Experiment {
        self.experiment(variants.map(|variant| self.linker.blueprint(variant)))
    }

    /// What proved a culprit among so many changes: adding it to none, and taking it from all.
    pub async fn experiments(
        &self,
        proven: &Culprit,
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

    /// Why a search left part of its slowdown unexplained. `things` is its changes' plural.
    pub fn why_unexplained(
        &self,
        conclusion: &Conclusion,
        things: &str,
        name: impl Fn(usize) -> String,
    ) -> Option<String> {
        let what = if conclusion.culprits.is_empty() { "The slowdown" } else { "The rest" };
        let suspects: Vec<String> = conclusion.suspects.iter().map(|c| name(*c)).collect();
        self.timing.why_rest(conclusion.rest, what, things, &suspects)
    }
}

/// The variants that show what adding some of so many changes does, and what reverting them does.
fn both_ways(some: &[usize], changes: usize) -> [[Subset; 2]; 2] {
    let (some, all) = (Subset::from_iter(some.iter().copied()), Subset::all(changes));
    let rest = all.without(&some);
    [[Subset::none(), some], [rest, all]]
}

fn proven(whole: Interval, change: usize, added: Slowdown, removed: Interval) -> Conclusion {
    let share = added.part_of(whole);
    let (changes, bond) = (vec![change], Bond::Alone);
    let Slowdown { interval: added, layout_range } = added;
    Conclusion {
        whole,
        culprits: vec![Culprit { changes, bond, added, removed, share, layout_range }],
        unexplained: 1.0 - share,
        rest: Rest::Negligible,
        suspects: Vec::new(),
    }
}
