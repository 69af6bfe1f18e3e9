//! From the changes that a search proved to the functions of a report, ready for the pass level.

use std::collections::BTreeSet;

use futures::future;
use perfsect_model::{
    Side, Sides,
    finding::{Culprit, Detail, FunctionDetail, NamedBy, Note, Stopped},
    spec::Level,
    task::{Emit, Function},
};
use perfsect_search::{Bond, Subset};

use super::{
    FoundFunction, FunctionSearch, Inlining,
    changes::{Functions, Mixable},
    naming::ProvenGroup,
};
use crate::program::{hotspots::PlaceProfiles, level::Changes, pass};

impl<'a> FunctionSearch<'a> {
    /// The changes that these are slow only together with.
    fn partners(&self, changes: &[usize]) -> Subset {
        let groups =
            self.narrowed.conclusion.culprits.iter().filter(|c| c.bond == Bond::SlowOnlyTogether);
        let own = groups.filter(|group| group.changes.contains(&changes[0]));
        own.flat_map(|group| &group.changes).copied().filter(|c| !changes.contains(c)).collect()
    }

    pub(super) async fn culprits(&self) -> Vec<FoundFunction<'a>> {
        let mut found = Vec::new();
        for (changes, culprit) in self.narrowed.groups.iter().flatten() {
            found.push(self.describe(changes, culprit.clone()).await);
        }
        found
    }

    /// Names a proven culprit.
    async fn describe(&self, changes: &[usize], mut culprit: Culprit) -> FoundFunction<'a> {
        let Self { functions: functions @ Functions { bench, scope, .. }, inlining, .. } = self;
        let member = self.name(changes, &mut culprit).await;
        let is_unnamed = culprit.named_by == Some(NamedBy::Nothing);
        bench.lab.confirmed(Level::Function, &culprit.name);
        let holders = functions.holders(changes[0]);
        if holders.len() > 1 {
            let name = |unit: &&Mixable| bench.linker.unit(unit.id, Side::Bad).name.clone();
            culprit.notes.push(Note::CopiesIn(holders.iter().map(name).collect()));
        }
        let mut groups = changes.iter().flat_map(|change| functions.groups(*change));
        let mut sampled = Vec::new();
        if groups.all(|group| group.only_padding_differs) {
            (culprit.layout, culprit.stopped) = (true, Some(Stopped::OnlyPadding));
        } else if *inlining == Inlining::Off {
            culprit.notes.push(Note::ProvenWithoutInlining);
        } else {
            sampled = self.symbols(changes);
        }
        let places = PlaceProfiles::new(bench, scope, sampled);
        culprit.detail = Detail::from(FunctionDetail {
            symbol: (!is_unnamed).then(|| member.symbol.clone()),
            ..FunctionDetail::default()
        });
        let mut suspect = None;
        if bench.reaches(Level::Pass) && !culprit.layout {
            suspect = self.suspect(changes, member, places.clone()).await;
        }
        if suspect.is_some() && is_unnamed {
            culprit.notes.push(Note::PassesOfMember(member.name.clone()));
        }
        FoundFunction { culprit, unit: holders[0].id, places, suspect }
    }

    /// Names a culprit after its only member that differs, after the one that a profile blames, or
    /// not at all. Returns the member to look into.
    async fn name(&self, changes: &[usize], culprit: &mut Culprit) -> &Function {
        let functions = &self.functions;
        let members = || changes.iter().flat_map(|change| functions.members(*change));
        let mut all = BTreeSet::from_iter(members().map(|member| &*member.name));
        let changed = BTreeSet::from_iter(members().filter(|m| !m.is_unchanged).map(|m| &*m.name));
        let (name, named_by) =
            match Vec::from_iter(if changed.is_empty() { &all } else { &changed })[..] {
                [only] => (Some(*only), None),
                _ => (self.slowest(changes, &changed, culprit).await, Some(NamedBy::Profile)),
            };
        let named = members().filter(|member| Some(&*member.name) == name);
        let Some(member) = named.min_by_key(|member| member.is_unchanged) else {
            let mut names = Vec::from_iter(all);
            names.sort_by_key(|name| !changed.contains(name));
            culprit.leave_unnamed(names.into_iter().map(str::to_owned).collect());
            return functions.likeliest(changes[0]);
        };
        all.remove(&*member.name);
        culprit.name.clone_from(&member.name);
        (culprit.group, culprit.named_by) =
            (all.into_iter().map(str::to_owned).collect(), named_by);
        member
    }

    async fn slowest<'n>(
        &self,
        changes: &[usize],
        changed: &BTreeSet<&'n str>,
        culprit: &Culprit,
    ) -> Option<&'n str> {
        let (functions, without) = (&self.functions, self.partners(changes));
        let with = changes.iter().copied().chain(without.iter()).collect();
        let variants = future::try_join(functions.variant(&without), functions.variant(&with));
        let (good, bad) = variants.await.ok()?;
        let (variants, symbols) = (Sides { good, bad }, &self.symbols(changes));
        let group = ProvenGroup { variants, ratio: culprit.proof.ratios()[0], symbols, changed };
        group.slowest_member(functions.bench).await
    }

    /// What the pass level needs to know of a culprit's changes.
    async fn suspect(
        &self,
        changes: &[usize],
        lead: &Function,
        profiles: PlaceProfiles<'a>,
    ) -> Option<pass::SlowFunction<'a>> {
        let (functions, partners) = (&self.functions, self.partners(changes));
        let switched = changes.iter().copied().chain(partners.iter());
        let roots = switched.flat_map(|c| functions.groups(c)).flat_map(|group| &group.functions);
        let place = |unit: &Mixable| (unit.id, Some(unit.sides.clone()));
        Some(pass::SlowFunction {
            bench: functions.bench,
            background: functions
                .bench
                .lab
                .for_evidence(functions.variant(&partners))
                .await
                .ok()?,
            places: functions.holders(changes[0]).into_iter().map(place).collect(),
            symbol: Sides::from_fn(|_| lead.symbol.clone()),
            roots: roots.map(|function| function.symbol.clone()).collect(),
            symbols: self.symbols(changes),
            compilers: functions.scope.compilers.as_ref().map(|c| c.with(self.inlining.flags())),
            emit: if self.inlining == Inlining::WithinCodegenUnits {
                Emit::Object
            } else {
                Emit::Mixable
            },
            profiles,
        })
    }

    fn symbols(&self, changes: &[usize]) -> Vec<String> {
        let members = changes.iter().flat_map(|change| self.functions.members(*change));
        members.map(|function| function.symbol.clone()).collect()
    }
}
