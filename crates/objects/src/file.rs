//! Facts about a whole file: what it is, and how much of it gets loaded.

use object::read::elf::{FileHeader, SectionHeader};
use object::{Endianness, archive, elf};

use crate::Error;
use crate::archive::embedded_members;
use crate::elf::{Object, is_elf64};

/// The prefix of the sections in which GCC keeps its intermediate code.
pub(crate) const GIMPLE_PREFIX: &[u8] = b".gnu.lto_";

/// What a linker would take a file for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Relocatable,
    /// An executable or a shared library.
    Linked,
    /// A static library, thin or not.
    Archive,
    /// LLVM bitcode, as `-flto` writes.
    Bitcode,
}

/// Recognises a file from its first 64 bytes.
pub fn kind(head: &[u8]) -> Option<Kind> {
    if head.starts_with(&archive::MAGIC) || head.starts_with(&archive::THIN_MAGIC) {
        return Some(Kind::Archive);
    }
    // Bare, or in the wrapper that some targets put around it.
    if head.starts_with(b"BC\xc0\xde") || head.starts_with(b"\xde\xc0\x17\x0b") {
        return Some(Kind::Bitcode);
    }
    if !head.starts_with(&elf::ELFMAG) {
        return None;
    }
    let file_type = *head.get(16..)?.first_chunk()?;
    let file_type = match elf::DataEncoding(head[5]) {
        elf::ELFDATA2LSB => u16::from_le_bytes(file_type),
        elf::ELFDATA2MSB => u16::from_be_bytes(file_type),
        _ => return None,
    };
    match elf::FileType(file_type) {
        elf::ET_REL => Some(Kind::Relocatable),
        elf::ET_EXEC | elf::ET_DYN => Some(Kind::Linked),
        _ => None,
    }
}

/// The bytes of allocated, file-backed sections: text plus data, as `size` counts them.
/// For an archive, the sum over its members.
pub fn loaded_size(file: &[u8]) -> Result<u64, Error> {
    if kind(file) == Some(Kind::Archive) {
        embedded_members(file)?
            .into_iter()
            .try_fold(0u64, |sum, member| Ok(sum.saturating_add(elf_size(member)?)))
    } else {
        elf_size(file)
    }
}

fn elf_size(file: &[u8]) -> Result<u64, Error> {
    fn sum<Elf: FileHeader>(file: &[u8]) -> object::Result<u64> {
        let header = Elf::parse(file)?;
        let endian = header.endian()?;
        let mut total = 0;
        for section in header.section_headers(endian, file)? {
            if section.sh_flags(endian).0 & elf::SHF_ALLOC.0 != 0 {
                total += section.data(endian, file)?.len() as u64;
            }
        }
        Ok(total)
    }
    match kind(file) {
        Some(Kind::Relocatable | Kind::Linked) if is_elf64(file) => {
            sum::<elf::FileHeader64<Endianness>>(file).map_err(Error::parsing)
        }
        Some(Kind::Relocatable | Kind::Linked) => {
            sum::<elf::FileHeader32<Endianness>>(file).map_err(Error::parsing)
        }
        _ => Err(Error::unsupported("the file holds no machine code, so it has no loaded size")),
    }
}

/// Whether the object holds GIMPLE that the link will compile, with or without machine code beside it.
pub fn is_gcc_lto(object: &[u8]) -> bool {
    Object::parse(object).is_ok_and(|object| holds_gimple(&object))
}

pub(crate) fn holds_gimple(object: &Object) -> bool {
    object.sections.iter().any(|section| section.name.starts_with(GIMPLE_PREFIX))
}
