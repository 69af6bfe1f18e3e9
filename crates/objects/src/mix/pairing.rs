//! Pairs each definition with the other side's, where either can serve the code of both.
//!
//! A mix holds one of each pair. Whatever is not paired is private to its side.

use std::collections::HashMap;

use object::elf;
use perfsect_model::task::Grain;
use perfsect_model::{Side, Sides};

use super::ir::Module;
use super::statics::{StaticEvidence, Uses};
use crate::elf::SymbolPlace;
use crate::fingerprint::{Fingerprints, Padding};
use crate::graph::{SectionGraph, SectionReference, SectionRole};
use crate::names::{declared_name, has_suffix, is_generated_constant, unpromoted};

pub(super) struct Pairing {
    /// By symbol, its counterpart on the other side.
    pub partners: Sides<Vec<Option<usize>>>,
    /// By section: it has state or an address that its users may depend on, and the other side has
    /// nothing that could stand in for it.
    pub is_unique: Sides<Vec<bool>>,
}

impl Pairing {
    pub fn new(graphs: &Sides<SectionGraph>, irs: &Sides<Option<Module>>, grain: Grain) -> Self {
        let mut pairing = Self {
            partners: Sides::from_fn(|side| vec![None; graphs[side].object.symbols.len()]),
            is_unique: Sides::from_fn(|side| vec![false; graphs[side].len()]),
        };
        let uses = Sides::from_fn(|side| Uses::new(&graphs[side]));
        let evidence = StaticEvidence { graphs, uses: &uses, irs, grain };

        let defined = |side: Side| graphs[side].definitions.iter().flatten().copied();
        let exported = |side| defined(side).filter(move |&s| !graphs[side].symbol(s).is_local());
        for pair in namesakes(graphs, exported, |name| name) {
            pairing.pair(pair);
        }
        // ThinLTO names another module's static after a hash that differs between the sides.
        for pair in namesakes(graphs, |side| imports(&graphs[side]), unpromoted) {
            pairing.pair(pair);
        }
        let statics = |side| {
            let (graph, partners) = (&graphs[side], &pairing.partners[side]);
            defined(side).filter(move |&s| partners[s].is_none() && is_matchable(graph, s))
        };
        for pair in namesakes(graphs, statics, unpromoted) {
            let symbols = Sides::from_fn(|side| graphs[side].symbol(pair[side]));
            let roles =
                Sides::from_fn(|side| symbols[side].section().map(|s| graphs[side].roles[s]));
            let is_shrunk = Sides::from_fn(|side| {
                irs[side].as_ref().is_some_and(|ir| ir.is_shrunk(&symbols[side].name))
            });
            let is_plausible = match roles.good {
                Some(SectionRole::Code) => evidence.allows_switching(pair),
                _ => !is_shrunk.differ(),
            };
            if is_plausible && !roles.differ() && symbols.good.kind == symbols.bad.kind {
                pairing.pair(pair);
            }
        }
        // A loose match is enough for constants, since they are shared only if they are equal.
        let constants = |side| {
            let (graph, partners) = (&graphs[side], &pairing.partners[side]);
            defined(side).filter(move |&s| partners[s].is_none() && is_static_constant(graph, s))
        };
        for pair in namesakes(graphs, constants, declared_name) {
            pairing.pair(pair);
        }

        let is_shared = pairing.shared_data(graphs);
        for side in Side::BOTH {
            for section in graphs[side].nodes().filter(|&section| !is_shared[side][section]) {
                pairing.keep_apart(graphs, side, section, &uses[side]);
            }
        }
        pairing
    }

    fn pair(&mut self, symbols: Sides<usize>) {
        self.partners.good[symbols.good] = Some(symbols.bad);
        self.partners.bad[symbols.bad] = Some(symbols.good);
    }

    /// The paired definition that a reference means, if the other side's may take its place.
    pub fn resolve(
        &self,
        graph: &SectionGraph,
        side: Side,
        reference: SectionReference,
    ) -> Option<usize> {
        let section = graph.target(reference)?;
        let is_code = graph.roles[section] == SectionRole::Code;
        let symbol = reference.relocation.symbol;
        if self.is_unique[side][section] && !is_code {
            None
        } else if self.partners[side][symbol].is_some() {
            Some(symbol)
        } else if !is_code {
            // Shared data is laid out alike on both sides, so any of its symbols serves as a base.
            graph.definitions[section]
                .first()
                .copied()
                .filter(|&s| self.partners[side][s].is_some())
        } else if graph.symbol(symbol).kind == elf::STT_GNU_IFUNC {
            None
        } else {
            self.paired_at(graph, side, section, graph.target_offset(reference))
        }
    }

    /// A paired definition that starts at an offset.
    pub fn paired_at(
        &self,
        graph: &SectionGraph,
        side: Side,
        section: usize,
        offset: u64,
    ) -> Option<usize> {
        // An indirect function's symbol lies at its resolver, but means what that returns.
        graph.definitions_at(section, offset).iter().copied().find(|&symbol| {
            self.partners[side][symbol].is_some() && graph.symbol(symbol).kind != elf::STT_GNU_IFUNC
        })
    }

    /// The other side's sections that hold the partners of a section's definitions.
    pub fn counterparts(
        &self,
        graphs: &Sides<SectionGraph>,
        side: Side,
        section: usize,
    ) -> impl Iterator<Item = usize> {
        graphs[side].definitions[section].iter().filter_map(move |&symbol| {
            graphs[side.other()].symbol(self.partners[side][symbol]?).section()
        })
    }

    /// Fingerprints that stop at paired definitions.
    pub fn fingerprints<'a>(
        &'a self,
        graphs: &'a Sides<SectionGraph>,
        padding: Padding,
    ) -> Sides<Fingerprints<'a>> {
        Sides::from_fn(|side| {
            let graph = &graphs[side];
            let boundary = move |reference: SectionReference| self.resolve(graph, side, reference);
            Fingerprints::new(graph, padding, Box::new(boundary))
        })
    }

    /// By section, whether it is data of which one copy can serve both sides.
    ///
    /// Tables point at each other, so this assumes that all pairs agree and then withdraws each
    /// that does not, along with those that point at it.
    fn shared_data(&self, graphs: &Sides<SectionGraph>) -> Sides<Vec<bool>> {
        let prints = self.fingerprints(graphs, Padding::Ignored);
        let good = &graphs.good;
        let mut twins = vec![None; good.len()];
        let mut dependents = vec![Vec::new(); good.len()];
        let mut withdrawn = Vec::new();
        for section in good.nodes().filter(|&section| good.roles[section].is_data()) {
            let Some(pair) = self.twin(graphs, section) else {
                withdrawn.push(section);
                continue;
            };
            twins[section] = Some(pair.bad);
            if is_fixed_by_abi(graphs, pair) {
                continue;
            }
            let walks = Sides::from_fn(|side| {
                prints[side].walk(&[pair[side]], |s| is_literal(&graphs[side], s))
            });
            let is_closed = Sides::from_fn(|side| {
                walks[side].sections[1..].iter().all(|&s| is_literal(&graphs[side], s))
            });
            if walks.good.digest != walks.bad.digest || !is_closed.both() {
                withdrawn.push(section);
                continue;
            }
            for reference in walks.good.sections.iter().flat_map(|&s| good.relocations(s)) {
                if self.resolve(good, Side::Good, reference).is_some()
                    && let Some(target) = good.target(reference)
                {
                    dependents[target].push(section);
                }
            }
        }
        while let Some(section) = withdrawn.pop() {
            twins[section] = None;
            withdrawn.append(&mut dependents[section]);
        }
        let mut is_shared = Sides::from_fn(|side| vec![false; graphs[side].len()]);
        for (good, bad) in twins.into_iter().enumerate() {
            if let Some(bad) = bad {
                (is_shared.good[good], is_shared.bad[bad]) = (true, true);
            }
        }
        is_shared
    }

    /// A good section and the bad one that defines the same things at the same offsets.
    fn twin(&self, graphs: &Sides<SectionGraph>, good: usize) -> Option<Sides<usize>> {
        let bad = self.counterparts(graphs, Side::Good, good).next()?;
        let (ours, theirs) = (&graphs.good.definitions[good], &graphs.bad.definitions[bad]);
        let is_alike = |(&ours, &theirs): (&usize, &usize)| {
            let (a, b) = (graphs.good.symbol(ours), graphs.bad.symbol(theirs));
            self.partners.good[ours] == Some(theirs) && (a.value, a.size) == (b.value, b.size)
        };
        let is_twin = ours.len() == theirs.len() && ours.iter().zip(theirs).all(is_alike);
        (is_twin && graphs.bad.roles[bad].is_data()).then_some(Sides { good, bad })
    }

    /// Settles a section that is not shared data: whether it is unique, and which pairs remain.
    fn keep_apart(
        &mut self,
        graphs: &Sides<SectionGraph>,
        side: Side,
        section: usize,
        uses: &Uses,
    ) {
        let graph = &graphs[side];
        let definitions = &graph.definitions[section];
        self.is_unique[side][section] = match graph.roles[section] {
            SectionRole::Variable => true,
            SectionRole::Constant => definitions.iter().any(|&index| {
                // The linker keeps one copy of a COMDAT constant, whichever side defines it.
                let is_comdat =
                    graph.section(section).group.is_some() && !graph.symbol(index).is_local();
                self.partners[side][index].is_some()
                    || !(is_comdat || is_generated_constant(&graph.symbol(index).name))
            }),
            SectionRole::Code => definitions.iter().any(|&index| {
                let symbol = graph.symbol(index);
                symbol.is_local()
                    && uses.is_address_taken[index]
                    && self.paired_at(graph, side, section, symbol.value).is_none()
            }),
            SectionRole::Pool | SectionRole::Metadata => false,
        };
        if graph.roles[section].is_data() {
            for &index in definitions {
                // Two exports of one name stay a pair, because an object can define only one.
                self.partners[side][index].take_if(|&mut partner| {
                    let (ours, theirs) =
                        (graph.symbol(index), graphs[side.other()].symbol(partner));
                    ours.is_local() || theirs.is_local() || ours.name != theirs.name
                });
            }
        }
    }
}

/// The symbols whose key occurs exactly once among each side's candidates, in the good side's order.
pub(super) fn namesakes<I: Iterator<Item = usize>>(
    graphs: &Sides<SectionGraph>,
    candidates: impl Fn(Side) -> I,
    key: fn(&[u8]) -> &[u8],
) -> Vec<Sides<usize>> {
    let by_key = Sides::from_fn(|side| {
        let mut by_key = HashMap::new();
        for symbol in candidates(side) {
            let entry = by_key.entry(key(&graphs[side].symbol(symbol).name));
            entry.and_modify(|only| *only = None).or_insert(Some(symbol));
        }
        by_key
    });
    let pair = |good| {
        let key = key(&graphs.good.symbol(good).name);
        Some(Sides { good: by_key.good[key]?, bad: (*by_key.bad.get(key)?)? })
    };
    candidates(Side::Good).filter_map(pair).collect()
}

/// The statics of other modules that the object uses.
fn imports(graph: &SectionGraph) -> impl Iterator<Item = usize> {
    (0..graph.object.symbols.len()).filter(|&index| {
        let symbol = graph.symbol(index);
        symbol.place == SymbolPlace::Undefined && unpromoted(&symbol.name) != &*symbol.name
    })
}

/// Whether a definition that the linker would not match may be matched by its name.
fn is_matchable(graph: &SectionGraph, symbol: usize) -> bool {
    let symbol = graph.symbol(symbol);
    // The linker may discard a COMDAT group, so nothing outside may refer to a static within.
    !has_suffix(&symbol.name) && symbol.section().is_some_and(|s| graph.section(s).group.is_none())
}

fn is_static_constant(graph: &SectionGraph, symbol: usize) -> bool {
    let symbol = graph.symbol(symbol);
    let is_constant =
        |s: usize| graph.roles[s] == SectionRole::Constant && graph.section(s).group.is_none();
    symbol.is_local()
        && !is_generated_constant(&symbol.name)
        && symbol.section().is_some_and(is_constant)
}

/// Whether a section is a constant without a name, such as an initialiser.
fn is_literal(graph: &SectionGraph, section: usize) -> bool {
    graph.roles[section] == SectionRole::Constant && graph.definitions[section].is_empty()
}

/// Whether data is interchangeable even if its two copies differ, as vtables do between compilers.
fn is_fixed_by_abi(graphs: &Sides<SectionGraph>, sections: Sides<usize>) -> bool {
    let names = Sides::from_fn(|side| {
        let exported =
            graphs[side].symbols_in(sections[side]).map(|s| (!s.is_local()).then_some(&s.name));
        exported.collect::<Option<Vec<_>>>()
    });
    let contents = Sides::from_fn(|side| graphs[side].section(sections[side]));
    let is_comdat = Sides::from_fn(|side| contents[side].group.is_some());
    let is_constant =
        Sides::from_fn(|side| graphs[side].roles[sections[side]] == SectionRole::Constant);
    // Pointers are zeros here: equal bytes mean that only the targets of pointers differ.
    let has_same_bytes = contents.good.data == contents.bad.data;
    names.good.is_some()
        && !names.differ()
        && (is_comdat.either() || is_constant.both() && has_same_bytes)
}
