//! Writes an [`ElfObject`] as 64-bit little-endian ELF.
//!
//! Sections keep their order. So do symbols, except that locals move to the front as ELF demands;
//! an object that was parsed has them there already, so tables that hold symbol indices stay valid.

use object::{LittleEndian as LE, U16, U32, U64, bytes_of, elf};

use super::{ElfObject, ElfSection, SectionLink, SymbolPlace};

const HEADER_SIZE: usize = size_of::<elf::FileHeader64<LE>>();
/// Section indices from here up need the extended encodings.
const FIRST_RESERVED: u32 = elf::SHN_LORESERVE as u32;

impl ElfObject<'_> {
    pub fn write(&self) -> Vec<u8> {
        let numbers = Numbers::of(self);
        let mut out = Output::new();
        self.write_groups(&numbers, &mut out);
        for (section, &index) in self.sections.iter().zip(&numbers.sections) {
            write_section(section, &numbers, &mut out);
            if !section.relocations.is_empty() {
                write_relocations(section, index, &numbers, &mut out);
            }
        }
        self.write_symbols(&numbers, &mut out);
        out.finish(self)
    }

    fn write_groups(&self, numbers: &Numbers, out: &mut Output) {
        let mut words: Vec<_> = self.groups.iter().map(|group| vec![group.flags.0]).collect();
        for (section, &index) in self.sections.iter().zip(&numbers.sections) {
            if let Some(group) = section.group {
                words[group].push(index);
                words[group].extend((!section.relocations.is_empty()).then_some(index + 1));
            }
        }
        for (group, words) in self.groups.iter().zip(words) {
            let data: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
            let header = out.table(&[b".group"], elf::SHT_GROUP, 4, &data);
            header.sh_link.set(LE, numbers.symbol_table);
            header.sh_info.set(LE, numbers.symbols[group.signature]);
        }
    }

    fn write_symbols(&self, numbers: &Numbers, out: &mut Output) {
        let (mut table, mut extended, mut names) = (Vec::new(), Vec::new(), vec![0]);
        let locals = self.symbols.iter().filter(|symbol| symbol.is_local());
        let others = self.symbols.iter().filter(|symbol| !symbol.is_local());
        for symbol in locals.clone().chain(others) {
            let (index, large_index) = match symbol.place {
                SymbolPlace::Undefined => (elf::SHN_UNDEF, 0),
                SymbolPlace::Special(index) => (index, 0),
                SymbolPlace::Section(section) => match numbers.sections[section] {
                    index @ FIRST_RESERVED.. => (elf::SHN_XINDEX, index),
                    index => (elf::SymbolSection(index as u16), 0),
                },
            };
            extended.extend(large_index.to_le_bytes());
            table.extend(bytes_of(&elf::Sym64 {
                st_name: U32::new(LE, add_string(&mut names, &[&symbol.name])),
                st_info: elf::SymbolInfo::new(symbol.bind, symbol.kind),
                st_other: symbol.other,
                st_shndx: U16::new(LE, index),
                st_value: U64::new(LE, symbol.value),
                st_size: U64::new(LE, symbol.size),
            }));
        }
        let header = out.table(&[b".symtab"], elf::SHT_SYMTAB, size_of::<elf::Sym64<LE>>(), &table);
        header.sh_link.set(LE, numbers.symbol_table + 1);
        header.sh_info.set(LE, locals.count() as u32);
        out.table(&[b".strtab"], elf::SHT_STRTAB, 0, &names);
        if numbers.symbol_table >= FIRST_RESERVED {
            let header = out.table(&[b".symtab_shndx"], elf::SHT_SYMTAB_SHNDX, 4, &extended);
            header.sh_link.set(LE, numbers.symbol_table);
        }
    }
}

/// The index that each section and symbol has in the file.
struct Numbers {
    sections: Vec<u32>,
    symbols: Vec<u32>,
    symbol_table: u32,
}

impl Numbers {
    fn of(object: &ElfObject) -> Self {
        // Groups come before their members, and relocations directly after their section.
        let mut next = 1 + object.groups.len() as u32;
        let mut sections = Vec::with_capacity(object.sections.len());
        for section in &object.sections {
            sections.push(next);
            next += 1 + u32::from(!section.relocations.is_empty());
        }
        let locals = object.symbols.iter().filter(|symbol| symbol.is_local()).count() as u32;
        let mut next_of_class = [locals, 0];
        let symbols = object.symbols.iter().map(|symbol| {
            let next = &mut next_of_class[usize::from(symbol.is_local())];
            *next += 1;
            *next - 1
        });
        Self { sections, symbols: symbols.collect(), symbol_table: next }
    }
}

fn group_flag(section: &ElfSection) -> u64 {
    if section.group.is_some() { elf::SHF_GROUP.0 } else { 0 }
}

fn write_section(section: &ElfSection, numbers: &Numbers, out: &mut Output) {
    let header = out.table(&[&section.name], section.kind, 0, &section.data);
    let flags = section.flags.0 & !elf::SHF_GROUP.0 | group_flag(section);
    header.sh_flags.set(LE, elf::SectionFlags(flags));
    header.sh_size.set(LE, section.size);
    header.sh_addralign.set(LE, section.align);
    header.sh_entsize.set(LE, section.entry_size);
    let link = match section.link {
        SectionLink::None => 0,
        SectionLink::Symbols => numbers.symbol_table,
        SectionLink::Section(other) => numbers.sections[other],
    };
    header.sh_link.set(LE, link);
}

fn write_relocations(section: &ElfSection, index: u32, numbers: &Numbers, out: &mut Output) {
    let (prefix, kind, entry_size): (&[u8], _, _) = if section.implicit_addends {
        (b".rel", elf::SHT_REL, size_of::<elf::Rel64<LE>>())
    } else {
        (b".rela", elf::SHT_RELA, size_of::<elf::Rela64<LE>>())
    };
    let mut data = Vec::with_capacity(section.relocations.len() * entry_size);
    for relocation in &section.relocations {
        let info =
            u64::from(numbers.symbols[relocation.symbol]) << 32 | u64::from(relocation.kind.0);
        data.extend_from_slice(&relocation.offset.to_le_bytes());
        data.extend_from_slice(&info.to_le_bytes());
        if !section.implicit_addends {
            data.extend_from_slice(&relocation.addend.to_le_bytes());
        }
    }
    let header = out.table(&[prefix, &section.name], kind, entry_size, &data);
    header.sh_flags.set(LE, elf::SectionFlags(elf::SHF_INFO_LINK.0 | group_flag(section)));
    header.sh_link.set(LE, numbers.symbol_table);
    header.sh_info.set(LE, index);
}

/// Appends the concatenation of `parts` to a string table and returns its offset.
fn add_string(table: &mut Vec<u8>, parts: &[&[u8]]) -> u32 {
    let start = table.len();
    parts.iter().for_each(|part| table.extend_from_slice(part));
    if table.len() == start {
        return 0;
    }
    table.push(0);
    start as u32
}

struct Output {
    file: Vec<u8>,
    headers: Vec<elf::SectionHeader64<LE>>,
    names: Vec<u8>,
}

impl Output {
    fn new() -> Self {
        Self { file: vec![0; HEADER_SIZE], headers: vec![blank_header()], names: vec![0] }
    }

    /// Appends a section and returns its header for the caller to complete.
    fn table(
        &mut self,
        name: &[&[u8]],
        kind: elf::SectionType,
        entry_size: usize,
        data: &[u8],
    ) -> &mut elf::SectionHeader64<LE> {
        let mut header = blank_header();
        header.sh_name.set(LE, add_string(&mut self.names, name));
        header.sh_type.set(LE, kind);
        header.sh_offset.set(LE, self.append(data));
        header.sh_size.set(LE, data.len() as u64);
        header.sh_addralign.set(LE, entry_size.clamp(1, 8) as u64);
        header.sh_entsize.set(LE, entry_size as u64);
        self.headers.push_mut(header)
    }

    /// Linkers read tables in place, so they need their natural alignment; contents need none.
    fn append(&mut self, data: &[u8]) -> u64 {
        let offset = self.file.len().next_multiple_of(8);
        self.file.resize(offset, 0);
        self.file.extend_from_slice(data);
        offset as u64
    }

    fn finish(mut self, object: &ElfObject) -> Vec<u8> {
        let own_name = add_string(&mut self.names, &[b".shstrtab"]);
        let names = std::mem::take(&mut self.names);
        self.table(&[], elf::SHT_STRTAB, 0, &names).sh_name.set(LE, own_name);

        // Numbers too large for the file header go into the null section's.
        let (mut count, mut names_index) =
            (self.headers.len() as u32, self.headers.len() as u32 - 1);
        if count >= FIRST_RESERVED {
            self.headers[0].sh_size.set(LE, count.into());
            count = 0;
        }
        if names_index >= FIRST_RESERVED {
            self.headers[0].sh_link.set(LE, names_index);
            names_index = elf::SHN_XINDEX.0.into();
        }
        let headers = std::mem::take(&mut self.headers);
        let header = elf::FileHeader64 {
            e_ident: elf::Ident {
                magic: elf::ELFMAG,
                class: elf::ELFCLASS64,
                data: elf::ELFDATA2LSB,
                version: elf::EV_CURRENT,
                os_abi: object.header.os_abi,
                abi_version: 0,
                padding: [0; 7],
            },
            e_type: U16::new(LE, elf::ET_REL),
            e_machine: U16::new(LE, object.header.machine),
            e_version: U32::new(LE, elf::EV_CURRENT.0.into()),
            e_entry: U64::default(),
            e_phoff: U64::default(),
            e_shoff: U64::new(LE, self.append(object::bytes_of_slice(&headers))),
            e_flags: U32::new(LE, object.header.flags),
            e_ehsize: U16::new(LE, HEADER_SIZE as u16),
            e_phentsize: U16::default(),
            e_phnum: U16::default(),
            e_shentsize: U16::new(LE, size_of::<elf::SectionHeader64<LE>>() as u16),
            e_shnum: U16::new(LE, count as u16),
            e_shstrndx: U16::new(LE, elf::SymbolSection(names_index as u16)),
        };
        self.file[..HEADER_SIZE].copy_from_slice(bytes_of(&header));
        self.file
    }
}

fn blank_header() -> elf::SectionHeader64<LE> {
    elf::SectionHeader64 {
        sh_name: U32::default(),
        sh_type: U32::default(),
        sh_flags: U64::default(),
        sh_addr: U64::default(),
        sh_offset: U64::default(),
        sh_size: U64::default(),
        sh_link: U32::default(),
        sh_info: U32::default(),
        sh_addralign: U64::default(),
        sh_entsize: U64::default(),
    }
}
