//! From the changes that a search proved to the functions of a report, and on to their passes.

use perfsect_model::{Side, Sides, finding::Culprit, spec::Level, task::Profiled};
use perfsect_search::{Bond, Subset};

use super::{
    Inlining, NEEDS_CODEGEN_UNITS, NO_INLINING, Searched,
    changes::{Functions, Mixable, suspicion},
};
use crate::{
    findings,
    hotspots::{self, Profiles},
    linking::UnitId,
    pass,
};

const ONLY_PADDING: &str = "Its instructions are the same on both sides, and only their alignment \
    differs. This is unlucky layout, not worse code.";

const NAMED_BLINDLY: &str = "Only its group is proven, and no profile says which member is to \
    blame.";

impl Searched<'_> {
    /// The changes that these are slow only together with.
    fn partners(&self, changes: &[usize]) -> Subset {
        let groups = self.conclusion.culprits.iter().filter(|c| c.bond == Bond::SlowOnlyTogether);
        let own = groups.filter(|group| group.changes.contains(&changes[0]));
        own.flat_map(|group| &group.changes).copied().filter(|c| !changes.contains(c)).collect()
    }

    /// The culprits, each with a unit that holds it.
    pub(super) async fn culprits(
        &self,
        profiles: &Profiles,
        inlining: Inlining,
    ) -> Vec<(UnitId, Culprit)> {
        let Self { functions, conclusion, share } = self;
        let Functions { bench, scope, .. } = functions;
        let lead = |change| functions.lead(change, profiles);
        let variant = async |subset: &Subset| functions.variant(subset).await;
        let mut named = Vec::new();
        for proven in &conclusion.culprits {
            let experiments = bench.experiments(proven, functions.changes.len(), &variant).await;
            let members =
                findings::culprits(Level::Function, proven, *share, |c| lead(c).name.clone());
            named.extend(members.into_iter().map(|(changes, culprit)| {
                (changes, Culprit { experiments: experiments.clone(), ..culprit })
            }));
        }
        let mut found = Vec::new();
        for (changes, mut culprit) in named {
            bench.lab.confirmed(Level::Function, &culprit.name);
            let members = || changes.iter().flat_map(|change| functions.members(*change));
            culprit.symbol = Some(lead(changes[0]).symbol.clone());
            culprit.group =
                members().map(|f| f.name.clone()).filter(|n| *n != culprit.name).collect();
            culprit.group.sort();
            culprit.group.dedup();
            if members().any(|f| !f.is_unchanged && f.name != culprit.name)
                && suspicion(profiles, lead(changes[0])) == 0.0
            {
                culprit.notes.push(NAMED_BLINDLY.into());
            }
            let holders = functions.holders(changes[0]);
            if holders.len() > 1 {
                let name = |unit: &&Mixable| &bench.linker.unit(unit.id, Side::Bad).name;
                let names = findings::listed(&Vec::from_iter(holders.iter().map(name)));
                culprit.notes.push(format!("The functions of this name in {names} move as one."));
            }
            let mut groups = changes.iter().flat_map(|change| functions.groups(*change));
            let mut sampled = Sides::default();
            if groups.all(|group| group.only_padding_differs) {
                (culprit.layout, culprit.stopped) = (true, Some(ONLY_PADDING.into()));
            } else if inlining == Inlining::Off {
                culprit.notes.push(format!(
                    "The build inlines it into many callers. It was proven with {NO_INLINING} on \
                     both sides."
                ));
            } else {
                sampled =
                    hotspots::annotate(bench, scope, &self.symbols(&changes), &mut culprit).await;
            }
            if inlining == Inlining::WithinCodegenUnits && bench.reaches(Level::Pass) {
                culprit.stopped.get_or_insert(NEEDS_CODEGEN_UNITS.into());
            } else if bench.reaches(Level::Pass)
                && !culprit.layout
                && let Some(suspect) = self.suspect(&changes, profiles, inlining, sampled).await
            {
                pass::descend(&suspect, &mut culprit).await;
            }
            found.push((holders[0].id, culprit));
        }
        found
    }

    /// What the pass level needs to know of a culprit's changes.
    async fn suspect(
        &self,
        changes: &[usize],
        profiles: &Profiles,
        inlining: Inlining,
        sampled: Sides<Profiled>,
    ) -> Option<pass::Suspect<'_>> {
        let (functions, partners) = (&self.functions, self.partners(changes));
        let switched = changes.iter().copied().chain(partners.iter());
        let roots = switched.flat_map(|c| functions.groups(c)).flat_map(|group| &group.functions);
        let place = |unit: &Mixable| (unit.id, unit.sides.clone());
        Some(pass::Suspect {
            bench: functions.bench,
            background: functions
                .bench
                .lab
                .for_evidence(functions.variant(&partners))
                .await
                .ok()?,
            places: functions.holders(changes[0]).into_iter().map(place).collect(),
            lead: functions.lead(changes[0], profiles).symbol.clone(),
            roots: roots.map(|function| function.symbol.clone()).collect(),
            symbols: self.symbols(changes),
            compilers: functions.scope.compilers.as_ref().map(|c| c.with(inlining.flags())),
            profiles: sampled,
        })
    }

    fn symbols(&self, changes: &[usize]) -> Vec<String> {
        let members = changes.iter().flat_map(|change| self.functions.members(*change));
        members.map(|function| function.symbol.clone()).collect()
    }
}
