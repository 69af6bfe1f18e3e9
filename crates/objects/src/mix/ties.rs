//! Joins the sections that must all come from one side into classes.
//!
//! A section is *anchored* if a mix may use only one side's version of it: it is paired or unique,
//! or it needs a section that is anchored. To need a section is to refer to it in a way that cannot
//! be pointed at the other side. Anchored sections that need each other or are paired form a class.
//! Any other section is *free*: a mix holds it if something needs it, perhaps once for each side.
//!
//! So nothing in a mix ever needs the losing side of a class, which is why that can be left out.

use std::collections::HashMap;

use object::elf;
use perfsect_model::{Side, Sides};

use super::pairing::{Pairing, namesakes};
use crate::Error;
use crate::elf::SectionLink;
use crate::graph::{SectionGraph, SectionRole};
use crate::names::{has_suffix, unpromoted};

/// The sections that compilers fill by themselves. Any other was named by the programmer, who may
/// walk it from end to end without referring to anything in it.
const ORDINARY: [&str; 11] = [
    ".text",
    ".data",
    ".bss",
    ".rodata",
    ".tdata",
    ".tbss",
    ".gcc_except_table",
    ".ltext",
    ".ldata",
    ".lbss",
    ".lrodata",
];

pub(super) struct Ties {
    /// By section, its class if it is anchored. Classes are numbered in the good side's order.
    pub classes: Sides<Vec<Option<usize>>>,
    pub class_count: usize,
    needs: Sides<Vec<Vec<usize>>>,
    /// Sections that other objects may need, although only one side has them.
    exports: Sides<Vec<usize>>,
}

/// What makes sections of either side come from the same side, without any reference between them.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Roster<'a> {
    /// Compilers share out start-up work differently, and do some of it at compile time.
    Constructors,
    Named(&'a [u8]),
}

impl<'a> Roster<'a> {
    /// The roster of a section that takes effect just by being linked.
    pub fn of(graph: &'a SectionGraph, index: usize) -> Option<Self> {
        let section = graph.section(index);
        let is_ordinary = ORDINARY.iter().any(|family| section.is_in(family));
        if graph.roles[index] == SectionRole::Pool || section.has(elf::SHF_LINK_ORDER) {
            None
        } else if section.is_constructor_table() {
            Some(Self::Constructors)
        } else {
            (!is_ordinary || section.has(elf::SHF_GNU_RETAIN)).then_some(Self::Named(&section.name))
        }
    }
}

impl Ties {
    pub fn new(graphs: &Sides<SectionGraph>, pairing: &Pairing) -> Result<Self, Error> {
        let needs = Sides {
            good: needs(&graphs.good, pairing, Side::Good)?,
            bad: needs(&graphs.bad, pairing, Side::Bad)?,
        };
        let mut forest = Forest::new(graphs);
        anchor(graphs, pairing, &mut forest);
        for side in Side::BOTH {
            forest.spread(side, &needs[side]);
        }

        let mut numbers = HashMap::new();
        let classes = Sides::from_fn(|side| {
            let class = |section| {
                let next = numbers.len();
                forest.root((side, section)).map(|root| *numbers.entry(root).or_insert(next))
            };
            (0..graphs[side].len()).map(class).collect()
        });
        let exports = Sides::from_fn(|side| exports(&graphs[side]));
        Ok(Self { classes, class_count: numbers.len(), needs, exports })
    }

    /// By section, whether it is in the mix that takes each class from the side given.
    pub fn live(&self, winners: &[Side]) -> Sides<Vec<bool>> {
        Sides::from_fn(|side| {
            let classes = &self.classes[side];
            let won =
                (0..classes.len()).filter(|&s| classes[s].is_some_and(|c| winners[c] == side));
            let exported = self.exports[side].iter().copied().filter(|&s| classes[s].is_none());
            let mut pending: Vec<_> = won.chain(exported).collect();
            let mut is_live = vec![false; classes.len()];
            while let Some(section) = pending.pop() {
                if !std::mem::replace(&mut is_live[section], true) {
                    pending.extend(&self.needs[side][section]);
                }
            }
            is_live
        })
    }
}

/// By section, the sections of its own side that it cannot do without.
fn needs(graph: &SectionGraph, pairing: &Pairing, side: Side) -> Result<Vec<Vec<usize>>, Error> {
    let mut needs = vec![Vec::new(); graph.len()];
    let mut first_members = vec![None; graph.object.groups.len()];
    for index in graph.nodes() {
        let section = graph.section(index);
        for reference in graph.references(index) {
            if section.is_constructor_table() || pairing.resolve(graph, side, reference).is_none() {
                needs[index].extend(graph.target(reference));
            }
        }
        let sibling = section.group.map(|group| *first_members[group].get_or_insert(index));
        let parent =
            if let SectionLink::Section(parent) = section.link { Some(parent) } else { None };
        for companion in sibling.into_iter().chain(parent) {
            needs[index].push(companion);
            needs[companion].push(index);
        }
    }
    for needed in &mut needs {
        needed.sort_unstable();
        needed.dedup();
    }
    match needs.iter().flatten().find(|&&needed| graph.roles[needed] == SectionRole::Metadata) {
        Some(&needed) => Err(Error::unsupported(format!(
            "the program refers to section {}, which a mix does not preserve",
            String::from_utf8_lossy(&graph.section(needed).name)
        ))),
        None => Ok(needs),
    }
}

/// Anchors the sections that are so by their own nature, and joins those that stand for each other.
fn anchor(graphs: &Sides<SectionGraph>, pairing: &Pairing, forest: &mut Forest) {
    let mut rosters = HashMap::new();
    let mut good_comdats = HashMap::new();
    for side in Side::BOTH {
        let graph = &graphs[side];
        for section in graph.nodes() {
            let node = (side, section);
            if pairing.is_unique[side][section] {
                forest.join(node, node);
            }
            for counterpart in pairing.counterparts(graphs, side, section) {
                forest.join(node, (side.other(), counterpart));
            }
            if let Some(roster) = Roster::of(graph, section) {
                forest.join(node, *rosters.entry(roster).or_insert(node));
            }
            // Of two groups with one signature, a linker would silently drop the second.
            if let Some(group) = graph.section(section).group {
                let signature = graph.symbol(graph.object.groups[group].signature);
                let name = match signature.section() {
                    Some(own) if signature.kind == elf::STT_SECTION => &graph.section(own).name,
                    _ => &signature.name,
                };
                if side == Side::Good {
                    good_comdats.insert(name, node);
                } else if let Some(&good) = good_comdats.get(name) {
                    forest.join(node, good);
                }
            }
        }
    }
    // Two versions of one variable usually have a user in common, but need not.
    let unique = |side: Side| {
        let graph = &graphs[side];
        let sections = graph.nodes().filter(move |&section| pairing.is_unique[side][section]);
        let symbols = sections.flat_map(|section| &graph.definitions[section]).copied();
        symbols.filter(|&symbol| !has_suffix(&graph.symbol(symbol).name))
    };
    for pair in namesakes(graphs, unique, unpromoted) {
        let sections = Sides::from_fn(|side| graphs[side].symbol(pair[side]).section());
        if let (Some(good), Some(bad)) = (sections.good, sections.bad) {
            forest.join((Side::Good, good), (Side::Bad, bad));
        }
    }
}

/// The sections that define something for other objects' sake.
fn exports(graph: &SectionGraph) -> Vec<usize> {
    let mut is_used = vec![false; graph.len()];
    for user in graph.nodes() {
        for target in graph.references(user).filter_map(|reference| graph.target(reference)) {
            is_used[target] |= target != user;
        }
    }
    // Every object that uses an inline function has its own copy.
    let is_for_own_use =
        |section: usize| graph.section(section).group.is_some() && is_used[section];
    let exported = graph.object.symbols.iter().filter(|symbol| !symbol.is_local());
    (exported.filter_map(|symbol| symbol.section()))
        .filter(|&section| {
            graph.roles[section] != SectionRole::Metadata && !is_for_own_use(section)
        })
        .collect()
}

type TieNode = (Side, usize);

/// Union-find over the anchored sections of both sides. A free section has no parent.
struct Forest(Sides<Vec<Option<TieNode>>>);

impl Forest {
    fn new(graphs: &Sides<SectionGraph>) -> Self {
        Self(Sides::from_fn(|side| vec![None; graphs[side].len()]))
    }

    fn parent(&mut self, (side, section): TieNode) -> &mut Option<TieNode> {
        &mut self.0[side][section]
    }

    fn root(&mut self, mut node: TieNode) -> Option<TieNode> {
        loop {
            let parent = (*self.parent(node))?;
            if parent == node {
                return Some(node);
            }
            let grandparent = (*self.parent(parent))?;
            *self.parent(node) = Some(grandparent);
            node = grandparent;
        }
    }

    /// Anchors both and puts them in one class.
    fn join(&mut self, a: TieNode, b: TieNode) {
        let [a, b] = [a, b].map(|node| self.root(node).unwrap_or(node));
        *self.parent(a) = Some(b);
        *self.parent(b) = Some(b);
    }

    /// Joins each anchored section of a side with those that need it, directly or not.
    fn spread(&mut self, side: Side, needs: &[Vec<usize>]) {
        let mut users = vec![Vec::new(); needs.len()];
        for (user, needed) in needs.iter().enumerate() {
            needed.iter().for_each(|&needed| users[needed].push(user));
        }
        let mut pending: Vec<_> = (0..needs.len()).filter(|&s| self.0[side][s].is_some()).collect();
        while let Some(section) = pending.pop() {
            for user in std::mem::take(&mut users[section]) {
                self.join((side, user), (side, section));
                pending.push(user);
            }
        }
    }
}
