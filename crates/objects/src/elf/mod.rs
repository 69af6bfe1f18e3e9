//! A relocatable ELF object as plain data that can be edited and written back.
//!
//! Symbol, string, relocation and group tables are not sections here: [`ElfObject::parse`] folds them
//! into the fields below and [`ElfObject::write`] makes them anew. Every index in a parsed object is
//! in range, so the rest of the crate indexes freely.
//!
//! `object::build` would do this job, but it rejects COMDAT groups and clang's own section types.

mod read;
mod write;

use std::borrow::Cow;

use object::elf;

pub(crate) use read::is_elf64;

#[derive(Clone)]
pub(crate) struct ElfObject<'a> {
    pub header: ElfHeader,
    pub sections: Vec<ElfSection<'a>>,
    /// Entry 0 is the null symbol, so positions are the file's own symbol indices.
    pub symbols: Vec<Symbol<'a>>,
    pub groups: Vec<SectionGroup>,
}

#[derive(Clone, Copy)]
pub(crate) struct ElfHeader {
    pub machine: elf::Machine,
    pub os_abi: elf::OsAbi,
    pub flags: elf::FileFlags,
    /// The only encoding that [`ElfObject::write`] produces.
    pub is_64_bit_little_endian: bool,
}

#[derive(Clone)]
pub(crate) struct ElfSection<'a> {
    pub name: Cow<'a, [u8]>,
    pub kind: elf::SectionType,
    pub flags: elf::SectionFlags,
    /// A power of two.
    pub align: u64,
    pub entry_size: u64,
    /// Empty for `SHT_NOBITS`; otherwise `size` bytes long.
    pub data: Cow<'a, [u8]>,
    pub size: u64,
    pub link: SectionLink,
    pub group: Option<usize>,
    pub relocations: Vec<Relocation>,
    /// The relocations are REL: their addends are in `data`.
    pub implicit_addends: bool,
}

/// What a section's `sh_link` names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SectionLink {
    None,
    Symbols,
    Section(usize),
}

#[derive(Clone, Copy)]
pub(crate) struct SectionGroup {
    pub signature: usize,
    pub flags: elf::GroupFlags,
}

#[derive(Clone, Copy)]
pub(crate) struct Relocation {
    pub offset: u64,
    pub kind: elf::RelocationType,
    pub symbol: usize,
    pub addend: i64,
}

#[derive(Clone, Default)]
pub(crate) struct Symbol<'a> {
    pub name: Cow<'a, [u8]>,
    pub bind: elf::SymbolBind,
    pub kind: elf::SymbolType,
    pub other: elf::SymbolOther,
    pub place: SymbolPlace,
    pub value: u64,
    pub size: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum SymbolPlace {
    #[default]
    Undefined,
    Section(usize),
    /// Absolute or common.
    Special(elf::SymbolSection),
}

impl ElfObject<'_> {
    /// Copies what the object borrows from its file.
    pub fn into_owned(self) -> ElfObject<'static> {
        let own = |bytes: Cow<[u8]>| Cow::Owned(bytes.into_owned());
        let section = |s: ElfSection| ElfSection {
            name: own(s.name),
            data: own(s.data),
            relocations: s.relocations,
            kind: s.kind,
            flags: s.flags,
            align: s.align,
            entry_size: s.entry_size,
            size: s.size,
            link: s.link,
            group: s.group,
            implicit_addends: s.implicit_addends,
        };
        let symbol = |Symbol { name, bind, kind, other, place, value, size }| Symbol {
            name: own(name),
            bind,
            kind,
            other,
            place,
            value,
            size,
        };
        ElfObject {
            header: self.header,
            sections: self.sections.into_iter().map(section).collect(),
            symbols: self.symbols.into_iter().map(symbol).collect(),
            groups: self.groups,
        }
    }
}

impl ElfSection<'_> {
    pub fn has(&self, flag: elf::SectionFlags) -> bool {
        self.flags.0 & flag.0 != 0
    }

    /// Whether the section is part of the running program. Notes only describe it.
    pub fn is_loaded(&self) -> bool {
        self.has(elf::SHF_ALLOC) && self.kind != elf::SHT_NOTE
    }

    pub fn is_code(&self) -> bool {
        self.is_loaded() && self.has(elf::SHF_EXECINSTR)
    }

    /// Whether the section lists functions to run at start-up or at exit.
    pub fn is_constructor_table(&self) -> bool {
        [".init_array", ".fini_array", ".preinit_array", ".ctors", ".dtors"]
            .iter()
            .any(|family| self.is_in(family))
    }

    /// Whether the section is called `family`, or `family.` and more.
    pub fn is_in(&self, family: &str) -> bool {
        matches!(self.name.strip_prefix(family.as_bytes()), Some([] | [b'.', ..]))
    }
}

impl Symbol<'_> {
    pub fn is_local(&self) -> bool {
        self.bind == elf::STB_LOCAL
    }

    pub fn section(&self) -> Option<usize> {
        match self.place {
            SymbolPlace::Section(section) => Some(section),
            SymbolPlace::Undefined | SymbolPlace::Special(_) => None,
        }
    }
}
