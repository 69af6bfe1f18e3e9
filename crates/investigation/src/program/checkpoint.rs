//! Checkpoints of the flag, object and function levels.

use std::collections::BTreeSet;

use perfsect_model::{Digest, Side};
use perfsect_search::{Conclusion, Culprit, Interval, Subset};

use crate::shared::checkpoint::{Proven, ProvenCulprits, ProvenSubset};
use crate::{
    farm::{lab::Trouble, linking::Variant},
    program::bench::Bench,
};

impl Bench<'_> {
    /// The conclusion of `search` among the changes with these names, unless it is on record.
    pub async fn unless_proven<E>(
        &self,
        (names, whole): (Vec<String>, Interval),
        variant: &impl AsyncFn(&Subset) -> Result<Variant, Trouble>,
        search: impl Future<Output = Result<Conclusion, E>>,
    ) -> Result<Conclusion, E> {
        let (all, sorted) = (Subset::all(names.len()), BTreeSet::from_iter(&names));
        let both_ways = async |changes: &[usize]| {
            let some = Subset::from_iter(changes.iter().copied());
            let (alone, others) =
                (variant(&some).await.ok()?, variant(&all.without(&some)).await.ok()?);
            Some(Digest::of_value(&[alone, others].map(|variant| self.contents(&variant))))
        };
        // A single change takes no search, and two of one name could not be told apart.
        if names.len() < 2 || sorted.len() < names.len() {
            return search.await;
        }
        let Some(extremes) = both_ways(&[]).await else { return search.await };
        let ends = self.linker.ends.as_ref();
        let ends = ends.map(|end| (end.capture.source.tree, end.tools.compiler.to_string()));
        let about = Digest::of_value(&(sorted, ends, extremes));

        let adopt = async |proven| {
            let Proven::Subsets(ProvenCulprits { culprits: groups, unexplained, rest }) = proven
            else {
                return None;
            };
            let mut culprits = Vec::new();
            for group in groups {
                let (variants, culprit) = (group.variants, placed(&names, group)?);
                both_ways(&culprit.changes).await.filter(|now| *now == variants)?;
                culprits.push(culprit);
            }
            Some(Conclusion { whole, culprits, unexplained, rest, suspects: Vec::new() })
        };
        if let Some(conclusion) = self.timing.resume(about, whole, adopt).await {
            return Ok(conclusion);
        }

        let conclusion = search.await?;
        let (Conclusion { unexplained, rest, .. }, mut culprits) = (&conclusion, Vec::new());
        for culprit in &conclusion.culprits {
            let Some(variants) = both_ways(&culprit.changes).await else { return Ok(conclusion) };
            culprits.push(named(&names, culprit, variants));
        }
        if !culprits.is_empty() {
            let searched = ProvenCulprits { culprits, unexplained: *unexplained, rest: *rest };
            self.timing.checkpoint(about, whole, Proven::Subsets(searched));
        }
        Ok(conclusion)
    }

    /// A hash of how a variant differs from its side's own build.
    fn contents(&self, variant: &Variant) -> Digest {
        let Variant { link, linker, is_whole_build, objects, rest: _ } = variant;
        let objects =
            objects.iter().map(|(id, blob)| (&self.linker.unit(*id, Side::Bad).name, blob));
        let linker = linker.as_ref().map(ToString::to_string);
        Digest::of_value(&(link, linker, is_whole_build, BTreeSet::from_iter(objects)))
    }
}

fn named(names: &[String], culprit: &Culprit, variants: Digest) -> ProvenSubset {
    let Culprit { ref changes, bond, added, removed, share, layout_range } = *culprit;
    let names = changes.iter().map(|change| names[*change].clone()).collect();
    ProvenSubset {
        names,
        variants,
        bond,
        added: added.into(),
        removed: removed.into(),
        share,
        layout_range,
    }
}

fn placed(all: &[String], group: ProvenSubset) -> Option<Culprit> {
    let ProvenSubset { names, bond, added, removed, share, layout_range, .. } = group;
    let changes = names.iter().map(|name| all.iter().position(|other| other == name));
    let changes = Vec::from_iter(changes.collect::<Option<BTreeSet<usize>>>()?);
    Some(Culprit {
        changes,
        bond,
        added: added.into(),
        removed: removed.into(),
        share,
        layout_range,
    })
}
