//! Matches the symbols of two builds of a Rust crate without their hashes.
//!
//! Each symbol has a hash of its crate's identity, and cargo puts the versions of the crate and of
//! all its dependencies into that. So one new version renames every function, changed or not. The
//! name that is left need not be unique either: the hash is all that tells apart the closures of a
//! function, or the instances of a generic one. Those are matched by who refers to them, or by
//! their code. A symbol that stays in doubt keeps its name, and a link that needs it then fails.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use object::elf;
use perfsect_model::{Side, Sides};

use crate::Error;
use crate::elf::{ElfObject, SymbolPlace};
use crate::graph::SectionGraph;
use crate::names::without_hash;

/// Their generic functions go by one name in many crates, for as many types.
const STANDARD_CRATES: [&str; 4] = ["core::", "alloc::", "std::", "hashbrown::"];

/// What follows a crate's identity in the name of one of its codegen units.
const UNIT: &[u8] = b"-cgu.";

/// The length of a unit's name in an incremental build: 128 bits in base 36.
const HASHED_UNIT: usize = 25;

type Name = Vec<u8>;
type Renames = HashMap<Name, Name>;

/// An input of a link.
pub struct LinkSlot<'a> {
    /// What the build linked.
    pub built: &'a [u8],
    /// What takes its place.
    pub replacement: Option<Vec<u8>>,
}

/// Gives the replacements in a link the names that its other objects know.
pub fn match_rust_names(slots: &mut [LinkSlot]) -> Result<(), Error> {
    let matched = |slot: &LinkSlot| {
        let objects = Sides { good: slot.built, bad: slot.replacement.as_deref()? };
        let graphs = objects.map(SectionGraph::new).transpose().ok()?;
        are_hashed_apart(&graphs).then(|| renames(&graphs))
    };
    let mut matches = Vec::from_iter(slots.iter().map(matched));
    if matches.iter().all(Option::is_none) {
        return Ok(());
    }
    // What each exported name of the link's objects is about to become.
    let mut exports = Renames::new();
    for (slot, renames) in slots.iter().zip(&matches) {
        let Ok(object) = ElfObject::parse(slot.replacement.as_deref().unwrap_or(slot.built)) else {
            continue;
        };
        for symbol in object.symbols.iter().filter(|s| !s.is_local() && s.section().is_some()) {
            let new = renames.as_ref().and_then(|renames| renames.get(&*symbol.name));
            exports.insert(symbol.name.to_vec(), new.cloned().unwrap_or(symbol.name.to_vec()));
        }
    }
    let defined: HashSet<&Name> = exports.values().collect();
    let mut namesakes: HashMap<String, Vec<&Name>> = HashMap::new();
    for &name in &defined {
        if let Some(plain) = without_hash(name).filter(|plain| !is_standard(plain)) {
            namesakes.entry(plain).or_default().push(name);
        }
    }
    let only_namesake = |name: &[u8]| match namesakes.get(&without_hash(name)?)?[..] {
        [only] => Some(only),
        _ => None,
    };
    for (slot, renames) in slots.iter_mut().zip(&mut matches) {
        let (Some(bytes), Some(renames)) = (&mut slot.replacement, renames) else { continue };
        let mut object = ElfObject::parse(bytes)?;
        for symbol in object.symbols.iter().filter(|symbol| symbol.place == SymbolPlace::Undefined)
        {
            let name = symbol.name.to_vec();
            // No object here defines a function of the standard library. One with another hash is
            // from another release, which may lay its types out differently.
            let matched = renames.remove(&name).filter(|new| defined.contains(new));
            let known = exports.get(&name).or(defined.get(&name).copied());
            let new = known.cloned().or(matched).or_else(|| only_namesake(&name).cloned());
            renames.extend(new.map(|new| (name, new)));
        }
        rename(&mut object, renames);
        *bytes = object.write();
    }
    Ok(())
}

/// Gives the bad side of a mix the good side's names.
pub(crate) fn match_sides(graphs: &mut Sides<SectionGraph>) {
    if !are_hashed_apart(graphs) {
        return;
    }
    let renames = renames(graphs);
    rename(&mut graphs.bad.object, &renames);
    graphs.bad.sort_definitions();
    // A mix may still use names of either side, so to a link it must look like neither.
    let both = graphs.as_ref().map(|graph| identities(graph).pop_first().unwrap_or_default());
    let both = [both.good, b"+", both.bad, UNIT].concat();
    if let Some(file) = graphs.good.object.symbols.iter_mut().find(|s| s.kind == elf::STT_FILE) {
        file.name = both.into();
    }
}

/// What stands for a crate's identity in each of its codegen units, whose name is that of its source
/// file: `CRATE.HASH-cgu.N`, or in an incremental build one hash of the identity and the module.
fn identities(graph: &SectionGraph) -> BTreeSet<&[u8]> {
    let files = graph.object.symbols.iter().filter(|symbol| symbol.kind == elf::STT_FILE);
    let identities = files.filter_map(|file| {
        let name = &*file.name;
        let is_hash = name.len() == HASHED_UNIT && name.iter().all(u8::is_ascii_alphanumeric);
        let end = name.windows(UNIT.len()).position(|part| part == UNIT);
        end.map(|end| &name[..end]).or(is_hash.then_some(name))
    });
    identities.collect()
}

/// Where the identity is the same, another hash means another signature, which is no match.
fn are_hashed_apart(graphs: &Sides<SectionGraph>) -> bool {
    let Sides { good, bad } = graphs.as_ref().map(identities);
    !good.is_empty() && !bad.is_empty() && good.is_disjoint(&bad)
}

fn is_standard(name: &str) -> bool {
    let name = name.trim_start_matches(['<', '&']);
    STANDARD_CRATES.iter().any(|start| name.starts_with(start))
}

fn rename(object: &mut ElfObject, renames: &Renames) {
    for symbol in &mut object.symbols {
        let Some(new) = renames.get(&*symbol.name) else { continue };
        // A layout places a function by the name of its section.
        if let Some(section) = symbol.section().map(|index| &mut object.sections[index])
            && let Some(family) = section.name.strip_suffix(&*symbol.name)
        {
            section.name = [family, new].concat().into();
        }
        symbol.name = Cow::Owned(new.clone());
    }
}

/// For symbols of the bad side, the names of their counterparts.
fn renames(graphs: &Sides<SectionGraph>) -> Renames {
    let mut matching = Matching::new(graphs);
    matching.pair_by(|side, symbol| graphs[side].symbol(symbol).name.clone());
    matching.pair_by(|_, _| ());
    matching.follow_references();
    let section = |side: Side, symbol| graphs[side].symbol(symbol).section();
    matching.pair_by(|side, symbol| Some(&graphs[side].section(section(side, symbol)?).data));
    matching.follow_references();
    // Where one of a name is left on each side, it is the one that changed.
    matching.pair_by(|_, _| ());
    let names = |pair: &Sides<usize>| {
        let names = Sides::from_fn(|side| graphs[side].symbol(pair[side]).name.to_vec());
        names.differ().then_some((names.bad, names.good))
    };
    matching.pairs.iter().filter_map(names).collect()
}

/// What a relocation leads to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum ReferenceTarget {
    Import(usize),
    Section(usize),
}

struct Matching<'a> {
    graphs: &'a Sides<SectionGraph>,
    /// By symbol, its name without the hash, if it has one.
    plain: Sides<Vec<Option<String>>>,
    is_paired: Sides<Vec<bool>>,
    pairs: Vec<Sides<usize>>,
    /// Sections that stand for each other, and whose references are yet to be compared.
    pending: Vec<Sides<usize>>,
    is_visited: Sides<Vec<bool>>,
}

impl<'a> Matching<'a> {
    fn new(graphs: &'a Sides<SectionGraph>) -> Self {
        let symbols = graphs.as_ref().map(|graph| &graph.object.symbols);
        Self {
            graphs,
            plain: symbols.map(|all| all.iter().map(|s| without_hash(&s.name)).collect()),
            is_paired: symbols.map(|all| vec![false; all.len()]),
            pairs: Vec::new(),
            pending: Vec::new(),
            is_visited: graphs.as_ref().map(|graph| vec![false; graph.len()]),
        }
    }

    /// Pairs the symbols that their name and `key` single out among the unpaired ones of each side.
    fn pair_by<K: Ord>(&mut self, key: impl Fn(Side, usize) -> K) {
        let all = self.plain.as_ref().map(|plain| Vec::from_iter(0..plain.len()));
        self.pair_among(all.as_ref().map(Vec::as_slice), key);
    }

    fn pair_among<K: Ord>(&mut self, symbols: Sides<&[usize]>, key: impl Fn(Side, usize) -> K) {
        let mut alike: BTreeMap<_, Sides<Vec<usize>>> = BTreeMap::new();
        for side in Side::BOTH {
            for &symbol in symbols[side].iter().filter(|symbol| !self.is_paired[side][**symbol]) {
                if let Some(name) = &self.plain[side][symbol] {
                    let is_import =
                        self.graphs[side].symbol(symbol).place == SymbolPlace::Undefined;
                    alike.entry((name, is_import, key(side, symbol))).or_default()[side]
                        .push(symbol);
                }
            }
        }
        let only =
            alike.into_values().filter(|alike| alike.good.len() == 1 && alike.bad.len() == 1);
        for pair in Vec::from_iter(only.map(|alike| alike.map(|symbols| symbols[0]))) {
            Side::BOTH.into_iter().for_each(|side| self.is_paired[side][pair[side]] = true);
            self.pairs.push(pair);
            let sections = Sides::from_fn(|side| self.graphs[side].symbol(pair[side]).section());
            if let (Some(good), Some(bad)) = (sections.good, sections.bad) {
                self.pending.push(Sides { good, bad });
            }
        }
    }

    /// Two sections with the same bytes refer to the same things in the same order. Where they
    /// differ, the order counts only for targets that have the same bytes themselves.
    fn follow_references(&mut self) {
        let graphs = self.graphs;
        let are_alike = |pair: Sides<usize>| {
            !Sides::from_fn(|side| &graphs[side].section(pair[side]).data).differ()
        };
        while let Some(users) = self.pending.pop() {
            if Sides::from_fn(|side| self.is_visited[side][users[side]]).either() {
                continue;
            }
            Side::BOTH.into_iter().for_each(|side| self.is_visited[side][users[side]] = true);
            let is_unchanged = are_alike(users);
            for targets in self.targets_in_order(users) {
                match (targets.good, targets.bad) {
                    (ReferenceTarget::Import(good), ReferenceTarget::Import(bad))
                        if is_unchanged =>
                    {
                        self.pair_among(Sides { good: &[good], bad: &[bad] }, |_, _| ());
                    }
                    (ReferenceTarget::Section(good), ReferenceTarget::Section(bad)) => {
                        let pair = Sides { good, bad };
                        if is_unchanged || are_alike(pair) {
                            let symbols = |side: Side| &graphs[side].definitions[pair[side]][..];
                            self.pair_among(Sides::from_fn(symbols), |_, _| ());
                            // A vtable has no name, but leads to functions.
                            self.pending.push(pair);
                        }
                    }
                    _ => {}
                }
            }
        }
    }

    /// The targets of two sections, side by side, for each name that both use for equally many.
    fn targets_in_order(&self, users: Sides<usize>) -> Vec<Sides<ReferenceTarget>> {
        let mut by_name: BTreeMap<Option<&String>, Sides<Vec<ReferenceTarget>>> = BTreeMap::new();
        for side in Side::BOTH {
            let (graph, plain, mut seen) = (&self.graphs[side], &self.plain[side], HashSet::new());
            for reference in graph.relocations(users[side]) {
                let symbol = reference.relocation.symbol;
                let (target, name) = match graph.target(reference) {
                    None if plain[symbol].is_none() => continue,
                    None => (ReferenceTarget::Import(symbol), plain[symbol].as_ref()),
                    Some(section) => {
                        let names = graph.definitions[section].iter().flat_map(|s| &plain[*s]);
                        (ReferenceTarget::Section(section), names.min())
                    }
                };
                if seen.insert(target) {
                    by_name.entry(name).or_default()[side].push(target);
                }
            }
        }
        let lists = by_name.into_values().filter(|lists| lists.good.len() == lists.bad.len());
        let pairs = lists.flat_map(|lists| lists.good.into_iter().zip(lists.bad));
        pairs.map(|(good, bad)| Sides { good, bad }).collect()
    }
}
