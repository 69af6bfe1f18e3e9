//! The symbol table of a mix.
//!
//! It defines what the live sections define, and each exported name once. An undefined symbol
//! appears only when live code uses it, so a mix needs no library that only the losing code needed.

use std::borrow::Cow;
use std::collections::HashMap;

use object::elf;
use perfsect_model::{Side, Sides};

use super::pairing::Pairing;
use crate::elf::{Symbol, SymbolPlace};
use crate::graph::SectionGraph;

pub(super) struct SymbolTable<'a, 'p> {
    graphs: &'a Sides<SectionGraph>,
    pairing: &'a Pairing,
    positions: &'p Sides<Vec<Option<usize>>>,
    symbols: Vec<Symbol<'a>>,
    /// By symbol of each side, its index in `symbols` once it has one.
    indices: Sides<Vec<Option<usize>>>,
    globals: HashMap<&'a [u8], usize>,
    local_aliases: HashMap<usize, usize>,
}

impl<'a, 'p> SymbolTable<'a, 'p> {
    /// `positions` says where each live section is in the mix.
    pub fn new(
        graphs: &'a Sides<SectionGraph>,
        pairing: &'a Pairing,
        positions: &'p Sides<Vec<Option<usize>>>,
    ) -> Self {
        let mut table = Self {
            graphs,
            pairing,
            positions,
            symbols: vec![Symbol::default()],
            indices: Sides::from_fn(|side| vec![None; graphs[side].object.symbols.len()]),
            globals: HashMap::new(),
            local_aliases: HashMap::new(),
        };
        (table.indices.good[0], table.indices.bad[0]) = (Some(0), Some(0));
        let file = graphs.good.object.symbols.iter().find(|symbol| symbol.kind == elf::STT_FILE);
        table.symbols.extend(file.filter(|file| file.section().is_none()).map(borrow));
        // In this order, so that a name goes to a real definition if the mix has one.
        for step in [Self::define, Self::define_lost_name, Self::define_special] {
            for side in Side::BOTH {
                (1..graphs[side].object.symbols.len())
                    .for_each(|index| _ = step(&mut table, side, index));
            }
        }
        table.keep_bare_imports();
        table
    }

    pub fn finish(self) -> Vec<Symbol<'a>> {
        self.symbols
    }

    /// The index of a side's symbol in the mix; `None` if its section is not live.
    pub fn index(&mut self, side: Side, index: usize) -> Option<usize> {
        let symbol = self.graphs[side].symbol(index);
        if self.indices[side][index].is_none() && symbol.section().is_none() {
            self.indices[side][index] = Some(match symbol.is_local() {
                true => self.push(borrow(symbol)),
                false => self.import(side, index),
            });
        }
        self.indices[side][index]
    }

    /// Like [`Self::index`], for a reference that the compiler bound to its own side's definition.
    /// In a shared library such code could not reach an exported name, which others may override.
    pub fn bound_locally(&mut self, side: Side, index: usize) -> Option<usize> {
        let position = self.index(side, index)?;
        if self.symbols[position].is_local() || self.is_in_comdat(side, index) {
            return Some(position);
        }
        Some(*self.local_aliases.entry(position).or_insert_with(|| {
            let symbol = &self.symbols[position];
            // Linkers drop names that start so, and profilers keep showing the real one.
            let name = [b".L", &*symbol.name].concat().into();
            self.symbols.push(Symbol { name, ..localised(symbol.clone()) });
            self.symbols.len() - 1
        }))
    }

    /// A symbol to name a section group. Only its name matters.
    pub fn signature(&mut self, side: Side, index: usize) -> usize {
        self.index(side, index).unwrap_or_else(|| {
            let name = Cow::Borrowed(&*self.graphs[side].symbol(index).name);
            self.push(Symbol {
                name,
                place: SymbolPlace::Special(elf::SHN_ABS),
                ..Symbol::default()
            })
        })
    }

    fn push(&mut self, symbol: Symbol<'a>) -> usize {
        self.symbols.push(symbol);
        self.symbols.len() - 1
    }

    fn is_in_comdat(&self, side: Side, index: usize) -> bool {
        let graph = &self.graphs[side];
        graph.symbol(index).section().is_some_and(|section| graph.section(section).group.is_some())
    }

    /// Adds a symbol that lies in a live section.
    fn define(&mut self, side: Side, index: usize) -> Option<()> {
        let original = self.graphs[side].symbol(index);
        let place = SymbolPlace::Section(self.positions[side][original.section()?]?);
        let mut symbol = Symbol { place, ..borrow(original) };
        // Sides sides' pools can be live, and can export the same constant.
        let next = self.symbols.len();
        if !symbol.is_local() && *self.globals.entry(&original.name).or_insert(next) != next {
            symbol = localised(symbol);
        }
        self.indices[side][index] = Some(self.push(symbol));
        Some(())
    }

    /// Gives the winner an exported name that only the loser had: an alias, or the name under which
    /// ThinLTO exported a static.
    fn define_lost_name(&mut self, side: Side, index: usize) -> Option<()> {
        let graph = &self.graphs[side];
        let lost = graph.symbol(index);
        if lost.is_local()
            || self.globals.contains_key(&*lost.name)
            || self.is_in_comdat(side, index)
        {
            return None;
        }
        let paired = self.pairing.paired_at(graph, side, lost.section()?, lost.value)?;
        let partners = &self.pairing.partners[side];
        let winner = self.indices[side.other()][partners[index].or(partners[paired])?]?;
        let Symbol { place, value, size, .. } = self.symbols[winner];
        let position = self.push(Symbol { place, value, size, ..borrow(lost) });
        self.globals.insert(&lost.name, position);
        Some(())
    }

    /// Adds an exported symbol that is common or absolute.
    fn define_special(&mut self, side: Side, index: usize) -> Option<()> {
        let symbol = self.graphs[side].symbol(index);
        if symbol.is_local() || !matches!(symbol.place, SymbolPlace::Special(_)) {
            return None;
        }
        let position = self.import(side, index);
        let kept = &mut self.symbols[position];
        if kept.place == SymbolPlace::Special(elf::SHN_COMMON) && kept.place == symbol.place {
            // The value of a common symbol is its alignment.
            (kept.value, kept.size) = (kept.value.max(symbol.value), kept.size.max(symbol.size));
        }
        Some(())
    }

    /// Keeps the undefined symbols that no relocation uses: they exist to pull in archive members.
    fn keep_bare_imports(&mut self) {
        let object = &self.graphs.good.object;
        let mut is_used = vec![false; object.symbols.len()];
        for relocation in object.sections.iter().flat_map(|section| &section.relocations) {
            is_used[relocation.symbol] = true;
        }
        for (index, symbol) in object.symbols.iter().enumerate() {
            if !is_used[index] && symbol.place == SymbolPlace::Undefined && !symbol.is_local() {
                self.import(Side::Good, index);
            }
        }
    }

    /// Finds or adds the global of a symbol's name, which is in no section on its own side.
    fn import(&mut self, side: Side, index: usize) -> usize {
        // Other modules' promoted statics go by the good side's names.
        let symbol = match self.pairing.partners[side][index] {
            Some(good) if side == Side::Bad => self.graphs.good.symbol(good),
            _ => self.graphs[side].symbol(index),
        };
        let position = *self.globals.entry(&symbol.name).or_insert_with(|| {
            self.symbols.push(borrow(symbol));
            self.symbols.len() - 1
        });
        let kept = &mut self.symbols[position];
        if kept.place == SymbolPlace::Undefined && symbol.bind == elf::STB_GLOBAL {
            kept.bind = elf::STB_GLOBAL;
        }
        position
    }
}

fn borrow<'a>(symbol: &'a Symbol) -> Symbol<'a> {
    Symbol { name: Cow::Borrowed(&symbol.name), ..*symbol }
}

fn localised(symbol: Symbol) -> Symbol {
    Symbol { bind: elf::STB_LOCAL, other: symbol.other.with_visibility(elf::STV_DEFAULT), ..symbol }
}
