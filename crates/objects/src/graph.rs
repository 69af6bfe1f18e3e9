//! One object as a graph: its sections are the nodes and its relocations the edges.
//!
//! With `-ffunction-sections -fdata-sections` a section is one function or one variable. A section
//! that holds several is still one node, because references within it leave no relocation.

use object::elf;

use crate::{
    Error,
    elf::{ElfObject, ElfSection, Relocation, Symbol},
    intermediate::holds_gimple,
    machine::Machine,
    unwind::{self, UnwindFrame},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SectionRole {
    Code,
    Constant,
    Variable,
    /// Strings or numbers that the linker merges: only their values matter.
    Pool,
    /// Not a node: debug information, notes and unwind tables.
    Metadata,
}

pub(crate) struct SectionGraph {
    /// Relocations are sorted by offset.
    pub object: ElfObject<'static>,
    pub machine: &'static Machine,
    pub roles: Vec<SectionRole>,
    /// The functions or variables in each section, by offset and then by name. No mere labels.
    pub definitions: Vec<Vec<usize>>,
    pub frames: Vec<Vec<UnwindFrame>>,
}

/// A relocation, with the section that holds it.
#[derive(Clone, Copy)]
pub(crate) struct SectionReference<'a> {
    pub from: usize,
    pub relocation: &'a Relocation,
}

impl SectionRole {
    fn of(section: &ElfSection) -> Self {
        let is_relro = section.is_in(".data.rel.ro") || section.is_in(".ldata.rel.ro");
        if !section.is_loaded() || section.is_in(".eh_frame") || section.is_in(".sframe") {
            Self::Metadata
        } else if section.is_code() {
            Self::Code
        } else if section.has(elf::SHF_WRITE) && !is_relro {
            Self::Variable
        } else if section.has(elf::SHF_MERGE)
            && section.entry_size > 0
            && section.relocations.is_empty()
        {
            Self::Pool
        } else {
            Self::Constant
        }
    }

    pub fn is_data(self) -> bool {
        matches!(self, Self::Constant | Self::Variable)
    }
}

impl SectionGraph {
    pub fn new(file: &[u8]) -> Result<Self, Error> {
        let mut object = ElfObject::parse(file)?;
        let machine = Machine::of(&object).ok_or_else(|| {
            Error::unsupported("functions can be told apart only in 64-bit x86 and Arm objects")
        })?;
        if holds_gimple(&object) {
            return Err(Error::unsupported("the object holds GIMPLE, which the link compiles"));
        }
        for section in &mut object.sections {
            if section.has(elf::SHF_ALLOC) {
                section.relocations.sort_by_key(|relocation| relocation.offset);
            } else if !section.relocations.is_empty() || section.name.starts_with(b".debug") {
                // Most of an object built with `-g`, and never looked at.
                (section.data, section.size, section.relocations) = Default::default();
            }
        }
        let roles: Vec<_> = object.sections.iter().map(SectionRole::of).collect();
        let mut graph = Self {
            machine,
            definitions: definitions(&object, &roles),
            frames: unwind::frames(&object)?,
            roles,
            object: object.into_owned(),
        };
        graph.sort_definitions();
        graph.find_exception_stubs();
        Ok(graph)
    }

    pub fn sort_definitions(&mut self) {
        let symbols = &self.object.symbols;
        for section in &mut self.definitions {
            section.sort_by_key(|&index| (symbols[index].value, &symbols[index].name));
        }
    }

    /// Exception tables reach type information through unnamed pointers in `.data`, which only the
    /// loader writes.
    fn find_exception_stubs(&mut self) {
        let (mut by_tables, mut by_others) = (vec![false; self.len()], vec![false; self.len()]);
        for reference in self.nodes().flat_map(|section| self.relocations(section)) {
            if let Some(target) = self.target(reference) {
                let is_table = self.section(reference.from).is_in(".gcc_except_table");
                (if is_table { &mut by_tables } else { &mut by_others })[target] = true;
            }
        }
        for (section, role) in self.roles.iter_mut().enumerate() {
            let is_stub = by_tables[section] && !by_others[section];
            if *role == SectionRole::Variable && is_stub && self.definitions[section].is_empty() {
                *role = SectionRole::Constant;
            }
        }
    }

    /// The number of sections, nodes or not.
    pub fn len(&self) -> usize {
        self.roles.len()
    }

    pub fn nodes(&self) -> impl Iterator<Item = usize> {
        (0..self.len()).filter(|&section| self.roles[section] != SectionRole::Metadata)
    }

    pub fn section(&self, index: usize) -> &ElfSection<'static> {
        &self.object.sections[index]
    }

    pub fn symbol(&self, index: usize) -> &Symbol<'static> {
        &self.object.symbols[index]
    }

    pub fn symbols_in(&self, section: usize) -> impl Iterator<Item = &Symbol<'static>> {
        self.definitions[section].iter().map(|&symbol| self.symbol(symbol))
    }

    /// The definitions that start at an offset: a function and its aliases.
    pub fn definitions_at(&self, section: usize, offset: u64) -> &[usize] {
        let all = &self.definitions[section];
        let rest = &all[all.partition_point(|&symbol| self.symbol(symbol).value < offset)..];
        &rest[..rest.partition_point(|&symbol| self.symbol(symbol).value == offset)]
    }

    /// The first name of the definition that covers an offset.
    pub fn definition_around(&self, section: usize, offset: u64) -> Option<usize> {
        let all = &self.definitions[section];
        let &last = all[..all.partition_point(|&s| self.symbol(s).value <= offset)].last()?;
        self.definitions_at(section, self.symbol(last).value).first().copied()
    }

    pub fn relocations(&self, from: usize) -> impl Iterator<Item = SectionReference<'_>> {
        self.section(from)
            .relocations
            .iter()
            .map(move |relocation| SectionReference { from, relocation })
    }

    /// A section's own relocations, and those with which its frames name exception tables and
    /// personality routines.
    pub fn references(&self, section: usize) -> impl Iterator<Item = SectionReference<'_>> {
        let of_frames = self.frames[section].iter().flat_map(|UnwindFrame { own, common }| {
            let relocations = own.relocations(&self.object)[1..].iter();
            (relocations.chain(common.relocations(&self.object)))
                .map(|relocation| SectionReference { from: own.table, relocation })
        });
        self.relocations(section).chain(of_frames)
    }

    /// The section that a reference leads to; `None` if it leaves the object.
    pub fn target(&self, reference: SectionReference) -> Option<usize> {
        self.symbol(reference.relocation.symbol).section()
    }

    /// Where in its target a reference points. Exact for code; for data it can fall a few bytes
    /// short, when an immediate operand follows the relocated field.
    pub fn target_offset(&self, SectionReference { from, relocation }: SectionReference) -> u64 {
        let symbol = self.symbol(relocation.symbol);
        // Labels inside a function are reached through its section, never through its name.
        if matches!(symbol.kind, elf::STT_FUNC | elf::STT_GNU_IFUNC) || !symbol.is_local() {
            return symbol.value;
        }
        let is_biased = self.roles[from] == SectionRole::Code
            && self.machine.relative.contains(&relocation.kind);
        let bias = if is_biased { self.machine.relative_bias } else { 0 };
        symbol.value.wrapping_add_signed(relocation.addend).wrapping_add_signed(bias)
    }

    /// The addend that makes `base` lead where a relocation does. Both are in one section.
    pub fn addend_from(&self, base: usize, relocation: &Relocation) -> i64 {
        let distance = self.symbol(relocation.symbol).value.wrapping_sub(self.symbol(base).value);
        relocation.addend.wrapping_add_unsigned(distance)
    }

    pub fn is_branch(&self, SectionReference { from, relocation }: SectionReference) -> bool {
        self.roles[from] == SectionRole::Code
            && (self.machine.is_branch)(&self.section(from).data, relocation)
    }
}

fn definitions(object: &ElfObject, roles: &[SectionRole]) -> Vec<Vec<usize>> {
    let mut definitions = vec![Vec::new(); roles.len()];
    for (index, symbol) in object.symbols.iter().enumerate() {
        let is_label = symbol.is_local()
            && (matches!(symbol.kind, elf::STT_NOTYPE | elf::STT_SECTION)
                // Arm's mapping symbols take the type of a thread-local section.
                || matches!(*symbol.name, [b'.', b'L', ..] | [b'$', b'd' | b'x'] | [b'$', _, b'.', ..])
                || symbol.name.ends_with(b".localalias"));
        if let Some(section) = symbol.section()
            && !is_label
            && !matches!(roles[section], SectionRole::Pool | SectionRole::Metadata)
        {
            definitions[section].push(index);
        }
    }
    definitions
}
