//! Finds the classes whose code differs between the sides, and names the functions in them.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use super::pairing::Pairing;
use super::sides::{Both, Origin};
use super::ties::{Roster, Ties};
use crate::fingerprint::{Fingerprints, Padding};
use crate::graph::{Graph, Role};
use crate::hash::Digest;
use crate::names::{demangle, unpromoted};

/// Functions that can only be taken from one side together.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Group {
    /// The switchable functions, largest first. Never empty.
    pub functions: Vec<Function>,
    /// The clones, cold parts and statics that come along, where they themselves differ or only one
    /// side's group uses them. Largest first. Several groups can each bring the same one.
    pub private: Vec<Function>,
    /// The instructions are the same, apart from alignment, no-ops and the branch offsets that
    /// follow from them.
    pub only_padding_differs: bool,
}

/// A function, with its size in bytes on each side that has it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Function {
    /// As the good side spells it, if that has it.
    pub symbol: String,
    /// See [`demangle`].
    pub name: String,
    pub good_size: Option<u64>,
    pub bad_size: Option<u64>,
    /// Its own code is the same on both sides. It is in a group for what it calls or shares.
    pub is_unchanged: bool,
}

/// A function's symbol on each side that has it.
type Versions = Both<Option<usize>>;

/// Each class that differs and has a function to name, with its description.
pub(super) fn differing(
    graphs: &Both<Graph>,
    pairing: &Pairing,
    ties: &Ties,
) -> Vec<(usize, Group)> {
    let comparison = Comparison {
        graphs,
        pairing,
        exact: pairing.fingerprints(graphs, Padding::Counts),
        unpadded: pairing.fingerprints(graphs, Padding::Ignored),
        own_digests: Both::new(|origin| vec![OnceCell::new(); graphs[origin].len()]),
        names: Both::new(|origin| vec![OnceCell::new(); graphs[origin].object.symbols.len()]),
    };
    let mut members = vec![Both::<Vec<usize>>::default(); ties.class_count];
    for origin in Origin::BOTH {
        for (section, class) in ties.classes[origin].iter().enumerate() {
            if let &Some(class) = class {
                members[class][origin].push(section);
            }
        }
    }
    let describe = |(class, members)| Some((class, comparison.describe(members)?));
    members.iter().enumerate().filter_map(describe).collect()
}

struct Comparison<'a> {
    graphs: &'a Both<Graph>,
    pairing: &'a Pairing,
    exact: Both<Fingerprints<'a>>,
    unpadded: Both<Fingerprints<'a>>,
    /// By section: its code and data, without the other functions that it leads to.
    own_digests: Both<Vec<OnceCell<Digest>>>,
    /// By symbol, demangled.
    names: Both<Vec<OnceCell<String>>>,
}

impl Comparison<'_> {
    fn describe(&self, members: &Both<Vec<usize>>) -> Option<Group> {
        let roots = Both::new(|origin| self.roots(origin, &members[origin]));
        let walks = Both::new(|origin| self.exact[origin].walk(&roots[origin], |_| true));
        if walks.good.digest == walks.bad.digest {
            return None;
        }
        let paired = self.functions_in(Origin::Good, &members.good).filter_map(|good| {
            Some(Both { good: Some(good), bad: Some(self.pairing.partners.good[good]?) })
        });
        let mut functions = self.list(paired);
        let mut private = self.list(self.private(Both::new(|origin| &*walks[origin].sections)));
        if functions.is_empty() {
            // Such as constructors, which each compiler names in its own way.
            functions = std::mem::take(&mut private);
        }
        let unpadded =
            Both::new(|origin| self.unpadded[origin].walk(&roots[origin], |_| true).digest);
        let only_padding_differs = unpadded.agree();
        (!functions.is_empty()).then_some(Group { functions, private, only_padding_differs })
    }

    /// The members through which the rest of the program enters a class, in an order that does
    /// not depend on the side.
    fn roots(&self, origin: Origin, members: &[usize]) -> Vec<usize> {
        let graph = &self.graphs[origin];
        let key = |section: usize| {
            let entries = graph.definitions[section].iter().filter(|&&symbol| {
                let is_for_others =
                    !graph.symbol(symbol).is_local() && graph.section(section).group.is_none();
                is_for_others || self.pairing.partners[origin][symbol].is_some()
            });
            let name = entries.map(|&symbol| unpromoted(&graph.symbol(symbol).name)).min();
            name.or_else(|| Roster::of(graph, section).map(|_| &*graph.section(section).name))
        };
        let mut roots: Vec<_> = members.iter().filter_map(|&s| Some((key(s)?, s))).collect();
        roots.sort_unstable();
        roots.into_iter().map(|(_, section)| section).collect()
    }

    fn functions_in(&self, origin: Origin, sections: &[usize]) -> impl Iterator<Item = usize> {
        let graph = &self.graphs[origin];
        let code = sections.iter().filter(|&&section| graph.roles[section] == Role::Code);
        code.flat_map(|&section| &graph.definitions[section]).copied()
    }

    /// The unpaired functions in these sections, except those that are the same on both sides.
    fn private(&self, sections: Both<&[usize]>) -> impl Iterator<Item = Versions> {
        let mut by_name = BTreeMap::<_, Versions>::new();
        for origin in Origin::BOTH {
            let graph = &self.graphs[origin];
            for function in self.functions_in(origin, sections[origin]) {
                let symbol = graph.symbol(function);
                let paired = symbol
                    .section()
                    .and_then(|s| self.pairing.paired_at(graph, origin, s, symbol.value));
                if paired.is_none() && self.pairing.partners[origin][function].is_none() {
                    by_name.entry(unpromoted(&symbol.name)).or_default()[origin] = Some(function);
                }
            }
        }
        by_name.into_values().filter(|versions| !self.is_unchanged(versions))
    }

    fn is_unchanged(&self, versions: &Versions) -> bool {
        Both::new(|origin| self.own_digest(origin, versions[origin]?)).agree()
    }

    fn own_digest(&self, origin: Origin, function: usize) -> Option<&Digest> {
        let graph = &self.graphs[origin];
        let section = graph.symbol(function).section()?;
        let walk = || self.exact[origin].walk(&[section], |s| graph.roles[s] != Role::Code).digest;
        Some(self.own_digests[origin][section].get_or_init(walk))
    }

    /// Describes functions, largest first.
    fn list(&self, functions: impl Iterator<Item = Versions>) -> Vec<Function> {
        let mut seen = HashSet::new();
        let describe = |versions: Versions| {
            let (origin, index) = Origin::BOTH.into_iter().find_map(|o| Some((o, versions[o]?)))?;
            let first = self.graphs[origin].symbol(index);
            let symbol = String::from_utf8_lossy(&first.name).into_owned();
            let name = self.names[origin][index].get_or_init(|| demangle(&symbol));
            let sizes =
                Both::new(|origin| Some(self.graphs[origin].symbol(versions[origin]?).size));
            // A C++ constructor has two symbols for one body and one name.
            seen.insert((origin, first.section(), first.value, name)).then(|| Function {
                symbol,
                name: name.clone(),
                good_size: sizes.good,
                bad_size: sizes.bad,
                is_unchanged: self.is_unchanged(&versions),
            })
        };
        let mut list: Vec<_> = functions.filter_map(describe).collect();
        list.sort_by_key(|function| Reverse(function.good_size.max(function.bad_size)));
        list
    }
}
