//! Copies a function from one object into another, with the sections that are its own.

use std::collections::{BTreeSet, HashMap};

use object::elf;
use perfsect_model::task::Turn;

use super::Interleaved;
use crate::Error;
use crate::elf::{ElfObject, ElfSection, Relocation, SectionLink, Symbol, SymbolPlace};
use crate::graph::{SectionGraph, SectionReference, SectionRole};
use crate::layout::{CACHE_LINE, prepend};
use crate::names::stem;

/// The section of a function that shares it with no other.
pub(super) fn own_section(graph: &SectionGraph, function: &str) -> Result<usize, Error> {
    let is_its_own = |section: &usize| {
        graph.roles[*section] == SectionRole::Code
            && graph.symbols_in(*section).any(|symbol| *symbol.name == *function.as_bytes())
            && graph.symbols_in(*section).all(|symbol| symbol.value == 0)
    };
    let section = graph.nodes().find(is_its_own);
    section.ok_or_else(|| Error::unsupported(format!("{function} has no section of its own")))
}

/// A variant of the function, and how its object corresponds to the host.
pub(super) struct Donor<'a> {
    graph: &'a SectionGraph,
    entry: usize,
    /// The sections to copy.
    own: BTreeSet<usize>,
    /// For the others, the host's section with the same contents.
    twins: HashMap<usize, usize>,
    /// The host's symbols that the linker resolves, by name.
    globals: HashMap<&'a [u8], usize>,
}

impl<'a> Donor<'a> {
    pub fn new(
        graph: &'a SectionGraph,
        host: &'a SectionGraph,
        function: Interleaved,
    ) -> Result<Self, Error> {
        let contents = |graph: &'a SectionGraph, index| {
            let ElfSection { name, data, size, .. } = graph.section(index);
            (name, data, *size, Vec::from_iter(graph.symbols_in(index).map(|symbol| &symbol.name)))
        };
        let hosts: HashMap<_, _> =
            host.nodes().map(|index| (contents(host, index), index)).collect();
        let twin = |index| Some((index, *hosts.get(&contents(graph, index))?));
        let symbols = host.object.symbols.iter().enumerate().filter(|(_, s)| !s.is_local());
        let entry = own_section(graph, function.entry)?;
        let mut donor = Self {
            graph,
            entry,
            own: [entry].into(),
            twins: graph.nodes().filter_map(twin).collect(),
            globals: symbols.map(|(index, symbol)| (&*symbol.name, index)).collect(),
        };
        loop {
            let references = donor.own.iter().flat_map(|section| graph.relocations(*section));
            let mut more = BTreeSet::from_iter(references.filter_map(|to| graph.target(to)));
            more.retain(|section| !donor.own.contains(section) && donor.is_own(*section, function));
            let is_lost = |section: &usize| {
                graph.roles[*section] == SectionRole::Variable && !donor.twins.contains_key(section)
            };
            if more.iter().any(is_lost) {
                return Err(Error::unsupported("the variants do not have the same variables"));
            } else if more.is_empty() {
                return Ok(donor);
            }
            donor.own.extend(more);
        }
    }

    /// Whether a section that a copy refers to must be copied with it.
    fn is_own(&self, section: usize, function: Interleaved) -> bool {
        let graph = self.graph;
        let is_helper = |symbol: &Symbol| {
            function.helpers.iter().any(|helper| stem(helper.as_bytes()) == stem(&symbol.name))
        };
        // As a jump table does, and the cold part of a function.
        let leads_inside = |reference: SectionReference| {
            graph.target(reference).is_some_and(|target| {
                self.own.contains(&target)
                    && graph.roles[target] == SectionRole::Code
                    && graph.target_offset(reference) != 0
            })
        };
        !self.twins.contains_key(&section)
            || graph.roles[section] == SectionRole::Code && graph.symbols_in(section).any(is_helper)
            || graph.relocations(section).any(leads_inside)
    }

    /// Adds a copy that starts in this quarter of a cache line, and returns the symbol of its entry.
    pub fn copy_into(&self, object: &mut ElfObject<'a>, quarter: usize) -> usize {
        let (graph, first) = (self.graph, object.sections.len());
        let padding = |section: usize| {
            let padding = quarter as u64 * CACHE_LINE / Turn::QUARTERS as u64;
            let is_code = graph.roles[section] == SectionRole::Code;
            if is_code { padding - padding % graph.section(section).align } else { 0 }
        };
        let place = |section| match self.own.iter().position(|own| *own == section) {
            Some(position) => (first + position, padding(section)),
            None => (self.twins[&section], 0),
        };
        // The vectoriser raises a variable's alignment and then relies on it.
        for (&own, &twin) in self.twins.iter().filter(|(own, _)| graph.roles[**own].is_data()) {
            object.sections[twin].align = object.sections[twin].align.max(graph.section(own).align);
        }
        let mut symbols = HashMap::new();
        for &index in &self.own {
            let mut section =
                ElfSection { link: SectionLink::None, group: None, ..graph.section(index).clone() };
            // This keeps the alignment, so that a layout moves all copies alike.
            prepend(&mut section, padding(index), graph.machine.trap);
            for Relocation { offset, symbol, addend, .. } in &mut section.relocations {
                let original = graph.symbol(*symbol);
                let (moved, shift) = original.section().map(place).unzip();
                let shift = shift.unwrap_or(0);
                *offset += padding(index);
                *addend += if original.kind == elf::STT_SECTION { shift as i64 } else { 0 };
                *symbol = *symbols.entry(*symbol).or_insert_with(|| {
                    let is_copied = moved.is_some_and(|moved| moved >= first);
                    let global = self.globals.get(&*original.name).copied();
                    global.filter(|_| !original.is_local() && !is_copied).unwrap_or_else(|| {
                        let mut symbol = original.clone();
                        if let Some(moved) = moved {
                            (symbol.place, symbol.bind) =
                                (SymbolPlace::Section(moved), elf::STB_LOCAL);
                            symbol.value += if symbol.kind == elf::STT_SECTION { 0 } else { shift };
                        }
                        object.symbols.push(symbol);
                        object.symbols.len() - 1
                    })
                });
            }
            object.sections.push(section);
        }
        let (section, value) = place(self.entry);
        let place = SymbolPlace::Section(section);
        object.symbols.push(Symbol { place, value, ..Symbol::default() });
        object.symbols.len() - 1
    }
}
