//! A hash that two files share only if they behave the same at run time.
//!
//! It errs on one side: files that differ in a way that might not matter, such as the order of
//! their sections, get different identities.

use object::{
    Endianness, elf,
    read::elf::{FileHeader, ProgramHeader},
};

use crate::{
    Error, LinkerFileKind,
    archive::embedded_members,
    elf::{ElfObject, ElfSection, Symbol, SymbolPlace, is_elf64},
    hash::{ContentHash, Fields},
    intermediate::GIMPLE_PREFIX,
    kind,
    names::{unnumbered, without_contents},
};

/// Identifies what a file contributes to a running program.
///
/// - A relocatable object: its code and data, their alignment, where its relocations lead, and the
///   symbols that other objects see. Debug information, `.comment`, notes, address-significance
///   tables, the order of symbols and the names of local labels do not count.
/// - An executable or shared library: what gets loaded, without the build id.
/// - An archive: the identities of its members, in order.
/// - LLVM bitcode and GIMPLE: every byte, since the code does not exist yet.
pub fn code_identity(file: &[u8]) -> Result<[u8; 32], Error> {
    match kind(file) {
        Some(LinkerFileKind::Archive) => {
            let mut fields = Fields::default();
            for member in embedded_members(file)? {
                fields.bytes(&member_identity(member)?);
            }
            Ok(fields.finish())
        }
        Some(LinkerFileKind::Linked) if is_elf64(file) => {
            linked::<elf::FileHeader64<Endianness>>(file)
        }
        Some(LinkerFileKind::Linked) => linked::<elf::FileHeader32<Endianness>>(file),
        Some(LinkerFileKind::Relocatable | LinkerFileKind::Bitcode) => member_identity(file),
        None => Err(Error::unsupported("the file is not an object, a library or an executable")),
    }
}

fn member_identity(file: &[u8]) -> Result<ContentHash, Error> {
    Ok(match kind(file) {
        Some(LinkerFileKind::Relocatable) => relocatable(&ElfObject::parse(file)?),
        _ => blake3::hash(file).into(),
    })
}

fn linked<Elf: FileHeader>(file: &[u8]) -> Result<ContentHash, Error> {
    let header = Elf::parse(file).map_err(Error::parsing)?;
    let endian = header.endian().map_err(Error::parsing)?;
    let segments = header.program_headers(endian, file).map_err(Error::parsing)?;
    let masked = mask::<Elf>(file, endian, segments).map_err(Error::parsing)?;

    let mut fields = Fields::default();
    fields.number(header.e_machine(endian).0).number(header.e_entry(endian));
    for segment in segments {
        fields.number(segment.p_type(endian).0).number(segment.p_flags(endian).0);
        fields.number(segment.p_vaddr(endian)).number(segment.p_memsz(endian));
        if segment.p_type(endian) == elf::PT_LOAD {
            let data = segment.data(endian, &*masked);
            let data = data.map_err(|()| Error::malformed("a segment is cut short"))?;
            fields.bytes(blake3::hash(data).as_bytes());
        }
    }
    Ok(fields.finish())
}

/// Zeroes the loaded bytes that depend on debug information: the build id, and the file header,
/// which says where the section table is.
fn mask<Elf: FileHeader>(
    file: &[u8],
    endian: Elf::Endian,
    segments: &[Elf::ProgramHeader],
) -> object::Result<Vec<u8>> {
    let mut masked = file.to_vec();
    masked[..size_of::<Elf>()].fill(0);
    for segment in segments {
        let Some(mut notes) = segment.notes(endian, file)? else { continue };
        while let Some(note) = notes.next()? {
            if note.name() == elf::ELF_NOTE_GNU
                && note.n_type(endian) == elf::NT_GNU_BUILD_ID
                && let Some(start) = note.desc().first().and_then(|id| file.element_offset(id))
            {
                masked[start..][..note.desc().len()].fill(0);
            }
        }
    }
    Ok(masked)
}

/// Whether the link turns the section into part of the program.
fn counts(section: &ElfSection) -> bool {
    section.is_loaded()
        || section.name.starts_with(GIMPLE_PREFIX)
        || section.is_in(".llvm.lto")
        || section.kind == elf::SHT_LLVM_DEPENDENT_LIBRARIES
}

fn relocatable(object: &ElfObject) -> ContentHash {
    // Assemblers differ in which empty sections they write. One that nothing points into is not there.
    let mut is_target = vec![false; object.sections.len()];
    let relocations = object.sections.iter().filter(|s| counts(s)).flat_map(|s| &s.relocations);
    let targets = relocations.map(|relocation| &object.symbols[relocation.symbol]);
    let exported = object.symbols.iter().filter(|symbol| !symbol.is_local());
    for section in targets.chain(exported).filter_map(Symbol::section) {
        is_target[section] = true;
    }
    let mut next = 0..;
    let ranks: Vec<Option<u64>> = (object.sections.iter().zip(is_target))
        .map(|(s, is_target)| (counts(s) && (s.size > 0 || is_target)).then(|| next.next())?)
        .collect();

    let mut fields = Fields::default();
    fields.number(object.header.machine.0).number(object.header.flags.0);
    for (section, _) in object.sections.iter().zip(&ranks).filter(|(_, rank)| rank.is_some()) {
        fields.bytes(&section_identity(object, section, &ranks));
    }
    let visible = object.symbols.iter().filter(|symbol| {
        !symbol.is_local()
            && *symbol.name != *b"_GLOBAL_OFFSET_TABLE_"
            && symbol.section().is_none_or(|section| ranks[section].is_some())
    });
    let visible = visible.map(|symbol| {
        let mut fields = Fields::default();
        fields.bytes(without_contents(&symbol.name)).number(symbol.bind.0).number(symbol.other.0);
        if symbol.place != SymbolPlace::Undefined {
            fields.number(place_number(symbol, &ranks)).number(symbol.kind.0);
            fields.number(symbol.value).number(symbol.size);
        }
        fields.finish()
    });
    fields.set(visible.collect()).finish()
}

fn section_identity(
    object: &ElfObject,
    section: &ElfSection,
    ranks: &[Option<u64>],
) -> ContentHash {
    let mut fields = Fields::default();
    // The number after a constructor table's name is its priority; elsewhere it is a label's.
    fields.bytes(if section.is_constructor_table() {
        &section.name
    } else {
        without_contents(unnumbered(&section.name))
    });
    fields.number(section.flags.0).number(section.align).number(section.entry_size);
    fields.number(section.size).bytes(&section.data);
    let signature = section.group.map(|group| &object.symbols[object.groups[group].signature]);
    fields.bytes(signature.map_or(&[], |symbol| without_contents(&symbol.name)));
    for relocation in &section.relocations {
        let target = &object.symbols[relocation.symbol];
        fields.number(relocation.offset).number(relocation.kind.0).number(target.is_local());
        if target.is_local() || without_contents(&target.name) != &*target.name {
            fields.number(place_number(target, ranks)).number(target.kind == elf::STT_GNU_IFUNC);
            fields.number(target.value.wrapping_add_signed(relocation.addend));
        } else {
            fields.bytes(&target.name).number(relocation.addend.cast_unsigned());
        }
    }
    fields.finish()
}

fn place_number(symbol: &Symbol, ranks: &[Option<u64>]) -> u64 {
    match symbol.place {
        SymbolPlace::Section(section) => ranks[section].unwrap_or(u64::MAX),
        SymbolPlace::Special(index) => u64::MAX - u64::from(index.0),
        SymbolPlace::Undefined => u64::MAX,
    }
}
