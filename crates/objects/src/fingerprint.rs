//! Hashes a part of an object's graph, so that it can be compared with a part of another object.
//!
//! The caller draws the boundary: a reference that crosses it counts as the name of its target.
//! Any other target counts as its contents, so that labels and clones may be numbered freely.
//! Each section is hashed once, however many walks pass through it.

use std::cell::OnceCell;
use std::collections::HashMap;

use object::elf;

use crate::elf::Relocation;
use crate::graph::{SectionGraph, SectionReference, SectionRole};
use crate::hash::{ContentHash, Fields};
use crate::machine::DecodedInstruction;
use crate::names::{stem, unpromoted};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Padding {
    Counts,
    /// Alignment, no-ops and the distances that follow from them make no difference.
    Ignored,
}

/// For a reference that crosses the boundary, the definition that it names.
pub(crate) type Boundary<'a> = Box<dyn Fn(SectionReference) -> Option<usize> + 'a>;

pub(crate) struct Fingerprints<'a> {
    graph: &'a SectionGraph,
    boundary: Boundary<'a>,
    padding: Padding,
    sections: Vec<OnceCell<Print>>,
    instructions: Vec<OnceCell<Vec<DecodedInstruction>>>,
    /// For each section, the offsets in it that code refers to, in order.
    table_starts: OnceCell<Vec<Vec<u64>>>,
}

/// One section's own hash, in which each section that it leads to is a position in `targets`.
struct Print {
    digest: ContentHash,
    targets: Vec<usize>,
}

pub(crate) struct Walk {
    pub digest: ContentHash,
    /// The roots, then every section that was reached, whether or not it was entered.
    pub sections: Vec<usize>,
}

/// What a relocation's target is hashed as.
enum Tag {
    Name,
    Value,
    Section,
}

/// Numbers sections in the order in which they are first seen.
#[derive(Default)]
struct Numbering {
    order: Vec<usize>,
    numbers: HashMap<usize, u64>,
}

impl Numbering {
    fn number(&mut self, section: usize) -> u64 {
        *self.numbers.entry(section).or_insert_with(|| {
            self.order.push(section);
            self.order.len() as u64
        })
    }
}

impl<'a> Fingerprints<'a> {
    pub fn new(graph: &'a SectionGraph, padding: Padding, boundary: Boundary<'a>) -> Self {
        Self {
            graph,
            boundary,
            padding,
            sections: (0..graph.len()).map(|_| OnceCell::new()).collect(),
            instructions: (0..graph.len()).map(|_| OnceCell::new()).collect(),
            table_starts: OnceCell::new(),
        }
    }

    /// Hashes `roots` and what they lead to, as far as `enter` allows.
    pub fn walk(&self, roots: &[usize], enter: impl Fn(usize) -> bool) -> Walk {
        let mut seen = Numbering::default();
        let mut fields = Fields::default();
        for &root in roots {
            fields.number(seen.number(root));
        }
        let root_count = seen.order.len();
        let mut next = 0;
        while let Some(&section) = seen.order.get(next) {
            if next < root_count || enter(section) {
                let print = self.sections[section].get_or_init(|| self.print(section));
                fields.number(next as u64).bytes(&print.digest);
                for &target in &print.targets {
                    fields.number(seen.number(target));
                }
            }
            next += 1;
        }
        Walk { digest: fields.finish(), sections: seen.order }
    }

    fn print(&self, index: usize) -> Print {
        let section = self.graph.section(index);
        let mut fields = Fields::default();
        fields.number(self.graph.roles[index] as u8).number(section.has(elf::SHF_TLS));
        let instructions = self.instructions(index);
        if let Some(instructions) = instructions {
            fields.number(instructions.len() as u64);
            for instruction in instructions {
                let target = instruction.target.map(|target| ordinal(instructions, target));
                fields.bytes(&instruction.form).number(target.unwrap_or(u64::MAX));
            }
        } else {
            fields.number(section.size).bytes(&section.data);
        }
        if self.padding == Padding::Counts {
            fields.number(section.align);
        }

        let mut targets = Numbering::default();
        for reference in self.graph.relocations(index) {
            let &Relocation { offset, kind, .. } = reference.relocation;
            match instructions {
                Some(instructions) => {
                    let holder = instructions.partition_point(|i| i.end <= offset);
                    let to_end = instructions.get(holder).map_or(0, |i| i.end - offset);
                    fields.number(holder as u64).number(to_end)
                }
                None => fields.number(offset),
            };
            fields.number(self.graph.machine.canonical(kind).0);
            self.add_target(reference, &mut targets, &mut fields);
        }
        Print { digest: fields.finish(), targets: targets.order }
    }

    fn add_target(
        &self,
        reference: SectionReference,
        targets: &mut Numbering,
        fields: &mut Fields,
    ) {
        let (graph, relocation) = (self.graph, reference.relocation);
        let Some(section) = graph.target(reference) else {
            return self.add_name(relocation.symbol, relocation, fields);
        };
        if graph.roles[section] == SectionRole::Pool {
            return self.add_pooled_value(section, relocation, fields);
        }
        if let Some(definition) = (self.boundary)(reference) {
            return self.add_name(definition, relocation, fields);
        }
        let place = match self.instructions(section) {
            Some(instructions) => ordinal(instructions, self.label(reference)),
            None => graph.symbol(relocation.symbol).value.wrapping_add_signed(relocation.addend),
        };
        fields.number(Tag::Section as u8).number(targets.number(section)).number(place);
    }

    fn add_name(&self, definition: usize, relocation: &Relocation, fields: &mut Fields) {
        let symbol = self.graph.symbol(definition);
        let name = if symbol.is_local() { stem(&symbol.name) } else { unpromoted(&symbol.name) };
        let addend = self.graph.addend_from(definition, relocation);
        fields.number(Tag::Name as u8).bytes(name).number(addend.cast_unsigned());
    }

    /// Hashes the one string or number that a reference means, not the whole pool.
    fn add_pooled_value(&self, pool: usize, relocation: &Relocation, fields: &mut Fields) {
        let (pool, symbol) = (self.graph.section(pool), self.graph.symbol(relocation.symbol));
        // As in a linker, the addend selects the value only if the symbol is the section's.
        let (offset, addend) = match symbol.kind {
            elf::STT_SECTION => (relocation.addend.cast_unsigned(), 0),
            _ => (symbol.value, relocation.addend),
        };
        let rest = pool.data.get(offset as usize..).unwrap_or_default();
        let length = if pool.has(elf::SHF_STRINGS) {
            let characters = rest.chunks(pool.entry_size as usize);
            characters.take_while(|c| c.iter().any(|&byte| byte != 0)).map(<[u8]>::len).sum()
        } else {
            rest.len().min((pool.entry_size - offset % pool.entry_size) as usize)
        };
        fields.number(Tag::Value as u8).bytes(&rest[..length]).number(addend.cast_unsigned());
    }

    /// The offset in code that a reference means.
    fn label(&self, reference: SectionReference) -> u64 {
        let SectionReference { from, relocation } = reference;
        let offset = self.graph.target_offset(reference);
        if self.graph.roles[from] == SectionRole::Code
            || !self.graph.machine.relative.contains(&relocation.kind)
        {
            return offset;
        }
        // A jump table holds distances from its start, so an entry's addend includes its position.
        let starts = &self.table_starts.get_or_init(|| table_starts(self.graph))[from];
        let start = starts[..starts.partition_point(|&start| start <= relocation.offset)].last();
        offset.wrapping_sub(start.map_or(0, |start| relocation.offset - start))
    }

    /// A section's instructions, if it is hashed as those and not as bytes.
    fn instructions(&self, section: usize) -> Option<&[DecodedInstruction]> {
        let decode = || (self.graph.machine.decode)(&self.graph.section(section).data);
        (self.padding == Padding::Ignored && self.graph.roles[section] == SectionRole::Code)
            .then(|| self.instructions[section].get_or_init(decode).as_slice())
    }
}

/// How many instructions lie before an offset.
fn ordinal(instructions: &[DecodedInstruction], offset: u64) -> u64 {
    instructions.partition_point(|instruction| instruction.start < offset) as u64
}

fn table_starts(graph: &SectionGraph) -> Vec<Vec<u64>> {
    let mut starts = vec![Vec::new(); graph.len()];
    let code = graph.nodes().filter(|&section| graph.roles[section] == SectionRole::Code);
    for reference in code.flat_map(|section| graph.relocations(section)) {
        if let Some(target) = graph.target(reference) {
            starts[target].push(graph.target_offset(reference));
        }
    }
    starts.iter_mut().for_each(|starts| starts.sort_unstable());
    starts
}
