//! Finds the classes whose code differs between the sides, and names the functions in them.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use perfsect_model::{Side, Sides};

use super::pairing::Pairing;
use super::ties::{Roster, Ties};
use crate::fingerprint::{Fingerprints, Padding};
use crate::graph::{SectionGraph, SectionRole};
use crate::hash::ContentHash;
use crate::names::{demangle, unpromoted};

/// Functions that can only be taken from one side together.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MixGroup {
    /// The switchable functions, largest first. Never empty.
    pub functions: Vec<MixedFunction>,
    /// The clones, cold parts and statics that come along, where they themselves differ or only one
    /// side's group uses them. Largest first. Several groups can each bring the same one.
    pub private: Vec<MixedFunction>,
    /// The instructions are the same, apart from alignment, no-ops and the branch offsets that
    /// follow from them.
    pub only_padding_differs: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MixedFunction {
    /// As the good side spells it, if that has it.
    pub symbol: String,
    /// See [`demangle`].
    pub name: String,
    /// Its own code is the same on both sides. It is in a group for what it calls or shares.
    pub is_unchanged: bool,
}

/// A function's symbol on each side that has it.
type Versions = Sides<Option<usize>>;

/// Each class that differs and has a function to name, with its description.
pub(super) fn differing(
    graphs: &Sides<SectionGraph>,
    pairing: &Pairing,
    ties: &Ties,
) -> Vec<(usize, MixGroup)> {
    let comparison = SideComparison {
        graphs,
        pairing,
        exact: pairing.fingerprints(graphs, Padding::Counts),
        unpadded: pairing.fingerprints(graphs, Padding::Ignored),
        own_digests: Sides::from_fn(|side| vec![OnceCell::new(); graphs[side].len()]),
        names: Sides::from_fn(|side| vec![OnceCell::new(); graphs[side].object.symbols.len()]),
    };
    let mut members = vec![Sides::<Vec<usize>>::default(); ties.class_count];
    for side in Side::BOTH {
        for (section, class) in ties.classes[side].iter().enumerate() {
            if let &Some(class) = class {
                members[class][side].push(section);
            }
        }
    }
    let describe = |(class, members)| Some((class, comparison.describe(members)?));
    members.iter().enumerate().filter_map(describe).collect()
}

struct SideComparison<'a> {
    graphs: &'a Sides<SectionGraph>,
    pairing: &'a Pairing,
    exact: Sides<Fingerprints<'a>>,
    unpadded: Sides<Fingerprints<'a>>,
    /// By section: its code and data, without the other functions that it leads to.
    own_digests: Sides<Vec<OnceCell<ContentHash>>>,
    /// By symbol, demangled.
    names: Sides<Vec<OnceCell<String>>>,
}

impl SideComparison<'_> {
    fn describe(&self, members: &Sides<Vec<usize>>) -> Option<MixGroup> {
        let roots = Sides::from_fn(|side| self.roots(side, &members[side]));
        let walks = Sides::from_fn(|side| self.exact[side].walk(&roots[side], |_| true));
        if walks.good.digest == walks.bad.digest {
            return None;
        }
        let paired = self.functions_in(Side::Good, &members.good).filter_map(|good| {
            Some(Sides { good: Some(good), bad: Some(self.pairing.partners.good[good]?) })
        });
        let mut functions = self.list(paired);
        let mut private = self.list(self.private(Sides::from_fn(|side| &*walks[side].sections)));
        if functions.is_empty() {
            // Such as constructors, which each compiler names in its own way.
            functions = std::mem::take(&mut private);
        }
        let unpadded =
            Sides::from_fn(|side| self.unpadded[side].walk(&roots[side], |_| true).digest);
        let only_padding_differs = !unpadded.differ();
        (!functions.is_empty()).then_some(MixGroup { functions, private, only_padding_differs })
    }

    /// The members through which the rest of the program enters a class, in an order that does
    /// not depend on the side.
    fn roots(&self, side: Side, members: &[usize]) -> Vec<usize> {
        let graph = &self.graphs[side];
        let key = |section: usize| {
            let entries = graph.definitions[section].iter().filter(|&&symbol| {
                let is_for_others =
                    !graph.symbol(symbol).is_local() && graph.section(section).group.is_none();
                is_for_others || self.pairing.partners[side][symbol].is_some()
            });
            let name = entries.map(|&symbol| unpromoted(&graph.symbol(symbol).name)).min();
            name.or_else(|| Roster::of(graph, section).map(|_| &*graph.section(section).name))
        };
        let mut roots: Vec<_> = members.iter().filter_map(|&s| Some((key(s)?, s))).collect();
        roots.sort_unstable();
        roots.into_iter().map(|(_, section)| section).collect()
    }

    fn functions_in(&self, side: Side, sections: &[usize]) -> impl Iterator<Item = usize> {
        let graph = &self.graphs[side];
        let code = sections.iter().filter(|&&section| graph.roles[section] == SectionRole::Code);
        code.flat_map(|&section| &graph.definitions[section]).copied()
    }

    /// The unpaired functions in these sections, except those that are the same on both sides.
    fn private(&self, sections: Sides<&[usize]>) -> impl Iterator<Item = Versions> {
        let mut by_name = BTreeMap::<_, Versions>::new();
        for side in Side::BOTH {
            let graph = &self.graphs[side];
            for function in self.functions_in(side, sections[side]) {
                let symbol = graph.symbol(function);
                let paired = symbol
                    .section()
                    .and_then(|s| self.pairing.paired_at(graph, side, s, symbol.value));
                if paired.is_none() && self.pairing.partners[side][function].is_none() {
                    by_name.entry(unpromoted(&symbol.name)).or_default()[side] = Some(function);
                }
            }
        }
        by_name.into_values().filter(|versions| !self.is_unchanged(versions))
    }

    fn is_unchanged(&self, versions: &Versions) -> bool {
        !Sides::from_fn(|side| self.own_digest(side, versions[side]?)).differ()
    }

    fn own_digest(&self, side: Side, function: usize) -> Option<&ContentHash> {
        let graph = &self.graphs[side];
        let section = graph.symbol(function).section()?;
        let walk =
            || self.exact[side].walk(&[section], |s| graph.roles[s] != SectionRole::Code).digest;
        Some(self.own_digests[side][section].get_or_init(walk))
    }

    /// Describes functions, largest first.
    fn list(&self, functions: impl Iterator<Item = Versions>) -> Vec<MixedFunction> {
        let mut seen = HashSet::new();
        let describe = |versions: Versions| {
            let (side, index) =
                Side::BOTH.into_iter().find_map(|side| Some((side, versions[side]?)))?;
            let first = self.graphs[side].symbol(index);
            let symbol = String::from_utf8_lossy(&first.name).into_owned();
            let name = self.names[side][index].get_or_init(|| demangle(&symbol));
            let sizes = Sides::from_fn(|side| Some(self.graphs[side].symbol(versions[side]?).size));
            // A C++ constructor has two symbols for one body and one name.
            seen.insert((side, first.section(), first.value, name)).then(|| {
                let is_unchanged = self.is_unchanged(&versions);
                (
                    sizes.good.max(sizes.bad),
                    MixedFunction { symbol, name: name.clone(), is_unchanged },
                )
            })
        };
        let mut list: Vec<_> = functions.filter_map(describe).collect();
        list.sort_by_key(|(size, _)| Reverse(*size));
        list.into_iter().map(|(_, function)| function).collect()
    }
}
