//! Facts about a whole file: how much of it gets loaded, and whether it holds GCC's intermediate code.

use object::read::elf::{FileHeader, SectionHeader};
use object::{Endianness, elf};

use crate::Error;
use crate::archive::embedded_members;
use crate::elf::{ElfObject, is_elf64};
use crate::kind::{LinkerFileKind, kind};

/// The prefix of the sections in which GCC keeps its intermediate code.
pub(crate) const GIMPLE_PREFIX: &[u8] = b".gnu.lto_";

/// The bytes of allocated, file-backed sections: text plus data, as `size` counts them.
/// For an archive, the sum over its members.
pub fn loaded_size(file: &[u8]) -> Result<u64, Error> {
    if kind(file) == Some(LinkerFileKind::Archive) {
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
        Some(LinkerFileKind::Relocatable | LinkerFileKind::Linked) if is_elf64(file) => {
            sum::<elf::FileHeader64<Endianness>>(file).map_err(Error::parsing)
        }
        Some(LinkerFileKind::Relocatable | LinkerFileKind::Linked) => {
            sum::<elf::FileHeader32<Endianness>>(file).map_err(Error::parsing)
        }
        _ => Err(Error::unsupported("the file holds no machine code, so it has no loaded size")),
    }
}

/// Whether the object holds GIMPLE that the link will compile, with or without machine code beside it.
pub fn is_gcc_lto(object: &[u8]) -> bool {
    ElfObject::parse(object).is_ok_and(|object| holds_gimple(&object))
}

pub(crate) fn holds_gimple(object: &ElfObject) -> bool {
    object.sections.iter().any(|section| section.name.starts_with(GIMPLE_PREFIX))
}
