//! Assembles the live sections of both sides into one object.
//!
//! Code and data are copied untouched. Only relocations change, and only those that lead to a
//! definition which lost to its partner.

use std::borrow::Cow;
use std::collections::HashMap;

use object::elf;
use perfsect_model::{Side, Sides};

use super::pairing::Pairing;
use super::symbols::SymbolTable;
use super::ties::Roster;
use crate::Error;
use crate::elf::{ElfObject, ElfSection, Relocation, SectionGroup, SectionLink};
use crate::graph::{SectionGraph, SectionReference, SectionRole};
use crate::unwind::UnwindRecord;

pub(super) fn object<'a>(
    graphs: &'a Sides<SectionGraph>,
    pairing: &'a Pairing,
    is_live: &Sides<Vec<bool>>,
) -> Result<ElfObject<'a>, Error> {
    let order = order(graphs, pairing, is_live);
    let mut positions = Sides::from_fn(|side| vec![None; graphs[side].len()]);
    for (position, &(side, section)) in order.iter().enumerate() {
        positions[side][section] = Some(position);
    }
    let mut emitter = Emitter {
        graphs,
        pairing,
        positions: &positions,
        symbols: SymbolTable::new(graphs, pairing, &positions),
        groups: Vec::new(),
        group_positions: HashMap::new(),
    };
    let sections = order.iter().map(|&(side, section)| emitter.section(side, section));
    let mut sections = sections.collect::<Result<Vec<_>, _>>()?;
    sections.extend(emitter.unwind_table(&order)?);
    sections.extend(directives(graphs).into_iter().map(bare_copy));

    // Unique and indirect symbols need the GNU ABI, which is then set on the side that has them.
    let mut header = graphs.good.object.header;
    header.os_abi = header.os_abi.max(graphs.bad.object.header.os_abi);
    Ok(ElfObject { header, sections, symbols: emitter.symbols.finish(), groups: emitter.groups })
}

/// The live sections in the good side's order, so that a switch moves as little else as it can.
fn order(
    graphs: &Sides<SectionGraph>,
    pairing: &Pairing,
    is_live: &Sides<Vec<bool>>,
) -> Vec<(Side, usize)> {
    let mut ranked = Vec::new();
    for side in Side::BOTH {
        let mut rank = 0;
        for section in graphs[side].nodes() {
            // A private section of the bad side stays behind the one that it followed.
            rank = match side {
                Side::Good => section,
                Side::Bad => pairing.counterparts(graphs, side, section).next().unwrap_or(rank),
            };
            // The order within a roster can matter to the program, so it stays its own side's.
            let is_listed = Roster::of(&graphs[side], section).is_some();
            if is_live[side][section] {
                ranked.push((if is_listed { usize::MAX } else { rank }, side, section));
            }
        }
    }
    ranked.sort_unstable();
    ranked.into_iter().map(|(_, side, section)| (side, section)).collect()
}

struct Emitter<'a, 'p> {
    graphs: &'a Sides<SectionGraph>,
    pairing: &'a Pairing,
    /// By section of each side, where it is in the mix.
    positions: &'p Sides<Vec<Option<usize>>>,
    symbols: SymbolTable<'a, 'p>,
    groups: Vec<SectionGroup>,
    group_positions: HashMap<(Side, usize), usize>,
}

impl<'a> Emitter<'a, '_> {
    fn section(&mut self, side: Side, index: usize) -> Result<ElfSection<'a>, Error> {
        let graph = &self.graphs[side];
        let original = graph.section(index);
        let mut section = bare_copy(original);
        if graph.roles[index].is_data() {
            // The vectoriser raises a variable's alignment and then relies on it.
            for counterpart in self.pairing.counterparts(self.graphs, side, index) {
                section.align =
                    section.align.max(self.graphs[side.other()].section(counterpart).align);
            }
        }
        if let SectionLink::Section(parent) = original.link {
            section.link =
                self.positions[side][parent].map_or(SectionLink::None, SectionLink::Section);
        }
        section.group = original.group.map(|group| self.group(side, group));
        for reference in graph.relocations(index) {
            section.relocations.push(self.relocation(side, reference)?);
        }
        Ok(section)
    }

    fn group(&mut self, side: Side, index: usize) -> usize {
        *self.group_positions.entry((side, index)).or_insert_with(|| {
            let SectionGroup { signature, flags } = self.graphs[side].object.groups[index];
            self.groups
                .push(SectionGroup { signature: self.symbols.signature(side, signature), flags });
            self.groups.len() - 1
        })
    }

    fn relocation(&mut self, side: Side, reference: SectionReference) -> Result<Relocation, Error> {
        let (graph, relocation) = (&self.graphs[side], reference.relocation);
        let has_lost = graph.target(reference).is_some_and(|s| self.positions[side][s].is_none());
        let redirected = if has_lost {
            self.pairing.resolve(graph, side, reference).and_then(|loser| {
                let winner = self.pairing.partners[side][loser]?;
                let symbol = if graph.symbol(relocation.symbol).is_local() {
                    self.symbols.bound_locally(side.other(), winner)?
                } else {
                    self.symbols.index(side.other(), winner)?
                };
                Some((symbol, graph.addend_from(loser, relocation)))
            })
        } else {
            self.symbols.index(side, relocation.symbol).map(|symbol| (symbol, relocation.addend))
        };
        let (symbol, addend) = redirected.ok_or_else(|| {
            Error::unsupported("a reference leads to a section that the mix lacks")
        })?;
        Ok(Relocation { symbol, addend, ..*relocation })
    }

    /// One `.eh_frame` with the frames of the live code.
    fn unwind_table(&mut self, order: &[(Side, usize)]) -> Result<Option<ElfSection<'a>>, Error> {
        let mut table = None;
        let mut commons = HashMap::new();
        for &(side, code) in order {
            let graph = &self.graphs[side];
            for frame in &graph.frames[code] {
                let table = table.get_or_insert_with(|| ElfSection {
                    data: Cow::default(),
                    ..bare_copy(graph.section(frame.own.table))
                });
                let key = (side, frame.common.table, frame.common.bytes.start);
                let common = match commons.get(&key) {
                    Some(&start) => start,
                    None => self.append(table, side, &frame.common)?,
                };
                commons.insert(key, common);
                let pointer = self.append(table, side, &frame.own)? + 4;
                let distance = (pointer - common) as u32;
                table.data.to_mut()[pointer..][..4].copy_from_slice(&distance.to_le_bytes());
            }
        }
        Ok(table)
    }

    /// Copies a record to the end of `table` and returns its offset.
    fn append(
        &mut self,
        table: &mut ElfSection,
        side: Side,
        record: &UnwindRecord,
    ) -> Result<usize, Error> {
        let graph = &self.graphs[side];
        let start = table.data.len();
        for relocation in record.relocations(&graph.object) {
            let mut moved =
                self.relocation(side, SectionReference { from: record.table, relocation })?;
            moved.offset = moved.offset - record.bytes.start as u64 + start as u64;
            table.relocations.push(moved);
        }
        // Assemblers pad only the last record. A gap before the next object's table would read as
        // the end of all tables, so every record is padded here, with instructions that do nothing.
        let length = record.bytes.len().next_multiple_of(8);
        let data = table.data.to_mut();
        data.extend_from_slice(&(length as u32 - 4).to_le_bytes());
        data.extend_from_slice(&graph.section(record.table).data[record.bytes.clone()][4..]);
        data.resize(start + length, 0);
        table.size = data.len() as u64;
        Ok(start)
    }
}

/// A section's contents, without anything that holds an index.
fn bare_copy<'a>(section: &'a ElfSection) -> ElfSection<'a> {
    ElfSection {
        name: Cow::Borrowed(&section.name),
        data: Cow::Borrowed(&section.data),
        link: SectionLink::None,
        group: None,
        relocations: Vec::new(),
        ..*section
    }
}

/// The notes and other sections that tell the linker something about the object as a whole.
fn directives(graphs: &Sides<SectionGraph>) -> Vec<&ElfSection<'static>> {
    let lists = Sides::from_fn(|side| {
        let graph = &graphs[side];
        let metadata =
            (0..graph.len()).filter(|&index| graph.roles[index] == SectionRole::Metadata);
        let is_directive = |section: &&ElfSection| {
            let is_note = section.name.starts_with(b".note") && section.relocations.is_empty();
            is_note || section.kind == elf::SHT_LLVM_DEPENDENT_LIBRARIES
        };
        metadata.map(|index| graph.section(index)).filter(is_directive).collect::<Vec<_>>()
    });
    let mut kept = Vec::new();
    for &ours in &lists.good {
        let theirs = lists.bad.iter().find(|theirs| theirs.name == ours.name);
        match theirs {
            // A property, such as having landing pads, is a promise about all of the code.
            _ if ours.is_in(".note.gnu.property") && theirs.is_none_or(|t| t.data != ours.data) => {
            }
            // The stack must be executable if either side needs it to be.
            Some(&theirs) if theirs.has(elf::SHF_EXECINSTR) => kept.push(theirs),
            _ => kept.push(ours),
        }
    }
    kept
}
