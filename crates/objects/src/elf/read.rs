//! Parses a relocatable ELF file of any class and byte order, checking every index in it.

use std::borrow::Cow;

use object::read::elf::{Crel, FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{Endianness, SectionIndex, elf};

use super::{
    ElfHeader, ElfObject, ElfSection, Relocation, SectionGroup, SectionLink, Symbol, SymbolPlace,
};
use crate::{Error, LinkerFileKind, kind};

/// More than any address space holds, and little enough that sums of sizes cannot overflow.
const MAX_SIZE: u64 = 1 << 48;

pub(crate) fn is_elf64(file: &[u8]) -> bool {
    file.get(4) == Some(&elf::ELFCLASS64.0)
}

impl<'a> ElfObject<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self, Error> {
        match kind(file) {
            Some(LinkerFileKind::Relocatable) if is_elf64(file) => {
                ElfReader::<elf::FileHeader64<Endianness>>::open(file)?.object()
            }
            Some(LinkerFileKind::Relocatable) => {
                ElfReader::<elf::FileHeader32<Endianness>>::open(file)?.object()
            }
            Some(LinkerFileKind::Bitcode) => {
                Err(Error::unsupported("the object is LLVM bitcode, not machine code"))
            }
            _ => Err(Error::unsupported("the file is not a relocatable ELF object")),
        }
    }
}

struct ElfReader<'a, Elf: FileHeader> {
    file: &'a [u8],
    header: &'a Elf,
    endian: Elf::Endian,
    table: SectionTable<'a, Elf>,
    symbols: SymbolTable<'a, Elf>,
    /// Where each of the file's sections is in [`ElfObject::sections`]; nowhere for the tables.
    positions: Vec<Option<usize>>,
}

impl<'a, Elf: FileHeader> ElfReader<'a, Elf> {
    fn open(file: &'a [u8]) -> Result<Self, Error> {
        let header = Elf::parse(file).map_err(Error::parsing)?;
        let endian = header.endian().map_err(Error::parsing)?;
        let table = header.sections(endian, file).map_err(Error::parsing)?;
        let symbols = table.symbols(endian, file, elf::SHT_SYMTAB).map_err(Error::parsing)?;
        let names = header.section_strings_index(endian, file).map_err(Error::parsing)?;
        let mut next = 0..;
        let positions = table
            .enumerate()
            .map(|(index, section)| match section.sh_type(endian) {
                elf::SHT_NULL | elf::SHT_SYMTAB | elf::SHT_SYMTAB_SHNDX | elf::SHT_GROUP => None,
                elf::SHT_REL | elf::SHT_RELA | elf::SHT_CREL => None,
                _ if index == names || index == symbols.string_section() => None,
                _ => next.next(),
            })
            .collect();
        Ok(Self { file, header, endian, table, symbols, positions })
    }

    fn object(&self) -> Result<ElfObject<'a>, Error> {
        let mut object = ElfObject {
            header: ElfHeader {
                machine: self.header.e_machine(self.endian),
                os_abi: self.header.e_ident().os_abi,
                flags: self.header.e_flags(self.endian),
                is_64_bit_little_endian: self.header.is_class_64()
                    && self.header.is_little_endian(),
            },
            sections: (self.table.iter().zip(&self.positions))
                .filter(|(_, position)| position.is_some())
                .map(|(section, _)| self.section(section))
                .collect::<Result<_, _>>()?,
            symbols: self.symbols()?,
            groups: Vec::new(),
        };
        for header in self.table.iter() {
            self.attach_group(header, &mut object)?;
            self.attach_relocations(header, &mut object)?;
        }
        Ok(object)
    }

    fn position(&self, index: SectionIndex) -> Option<usize> {
        self.positions.get(index.0).copied().flatten()
    }

    fn section(&self, header: &'a Elf::SectionHeader) -> Result<ElfSection<'a>, Error> {
        let endian = self.endian;
        let align = header.sh_addralign(endian).into().max(1);
        let size = header.sh_size(endian).into();
        if !align.is_power_of_two() || align > MAX_SIZE || size > MAX_SIZE {
            return Err(Error::malformed("a section has an impossible size or alignment"));
        }
        Ok(ElfSection {
            name: self.table.section_name(endian, header).map_err(Error::parsing)?.into(),
            kind: header.sh_type(endian),
            flags: header.sh_flags(endian),
            align,
            entry_size: header.sh_entsize(endian).into(),
            data: header.data(endian, self.file).map_err(Error::parsing)?.into(),
            size,
            link: match header.link(endian) {
                SectionIndex(0) => SectionLink::None,
                index if index == self.symbols.section() => SectionLink::Symbols,
                index => self.position(index).map_or(SectionLink::None, SectionLink::Section),
            },
            group: None,
            relocations: Vec::new(),
            implicit_addends: false,
        })
    }

    fn symbols(&self) -> Result<Vec<Symbol<'a>>, Error> {
        let endian = self.endian;
        let mut symbols = vec![Symbol::default()];
        for (index, symbol) in self.symbols.enumerate().skip(1) {
            let section =
                self.symbols.symbol_section(endian, symbol, index).map_err(Error::parsing)?;
            let place = match section {
                Some(section) => match self.position(section) {
                    Some(position) => SymbolPlace::Section(position),
                    // The assembler defines a group's signature in the group's own table when
                    // nothing else bears that name. Only the name matters.
                    None if symbol.is_local() && section.0 < self.positions.len() => {
                        SymbolPlace::Special(elf::SHN_ABS)
                    }
                    None => return Err(Error::malformed("a symbol lies in no section")),
                },
                None if symbol.st_shndx(endian) == elf::SHN_UNDEF => SymbolPlace::Undefined,
                None => SymbolPlace::Special(symbol.st_shndx(endian)),
            };
            let name = self.symbols.symbol_name(endian, symbol).map_err(Error::parsing)?;
            let is_orphan =
                symbol.st_type() == elf::STT_SECTION && !matches!(place, SymbolPlace::Section(_));
            symbols.push(Symbol {
                name: Cow::Borrowed(name),
                bind: symbol.st_bind(),
                kind: if is_orphan { elf::STT_NOTYPE } else { symbol.st_type() },
                other: symbol.st_other(),
                place,
                value: symbol.st_value(endian).into(),
                size: symbol.st_size(endian).into(),
            });
        }
        Ok(symbols)
    }

    fn attach_group(
        &self,
        header: &Elf::SectionHeader,
        object: &mut ElfObject,
    ) -> Result<(), Error> {
        let Some((flags, members)) =
            header.group(self.endian, self.file).map_err(Error::parsing)?
        else {
            return Ok(());
        };
        let signature = header.sh_info(self.endian) as usize;
        if signature >= object.symbols.len() {
            return Err(Error::malformed("a section group has no signature"));
        }
        for member in members {
            if let Some(position) = self.position(SectionIndex(member.get(self.endian) as usize)) {
                object.sections[position].group = Some(object.groups.len());
            }
        }
        object.groups.push(SectionGroup { signature, flags });
        Ok(())
    }

    fn attach_relocations(
        &self,
        header: &Elf::SectionHeader,
        object: &mut ElfObject,
    ) -> Result<(), Error> {
        let Some((entries, implicit_addends)) = self.relocations(header).map_err(Error::parsing)?
        else {
            return Ok(());
        };
        let position = self
            .position(header.info_link(self.endian))
            .ok_or_else(|| Error::malformed("relocations apply to no section"))?;
        let section = &mut object.sections[position];
        section.implicit_addends = implicit_addends;
        section.relocations.reserve(entries.len());
        // Offsets in a compressed section count the bytes it expands to.
        let end = if section.has(elf::SHF_ALLOC) { section.size } else { MAX_SIZE };
        for entry in entries {
            let symbol = entry.r_sym as usize;
            if symbol >= object.symbols.len() || entry.r_offset > end {
                return Err(Error::malformed("a relocation is out of range"));
            }
            let (offset, kind, addend) = (entry.r_offset, entry.r_type, entry.r_addend);
            section.relocations.push(Relocation { offset, kind, symbol, addend });
        }
        Ok(())
    }

    /// The entries of a relocation table in any encoding, and whether their addends are implicit.
    fn relocations(
        &self,
        header: &Elf::SectionHeader,
    ) -> object::Result<Option<(Vec<Crel>, bool)>> {
        let endian = self.endian;
        Ok(if let Some((entries, _)) = header.rela(endian, self.file)? {
            let is_mips = self.header.is_mips64el(endian);
            Some((entries.iter().map(|e| Crel::from_rela(e, endian, is_mips)).collect(), false))
        } else if let Some((entries, _)) = header.rel(endian, self.file)? {
            Some((entries.iter().map(|e| Crel::from_rel(e, endian)).collect(), true))
        } else if let Some((entries, _)) = header.crel(endian, self.file)? {
            let implicit = !entries.is_rela();
            Some((entries.collect::<Result<_, _>>()?, implicit))
        } else {
            None
        })
    }
}
