//! How much of a file gets loaded.

use object::{
    Endianness, elf,
    read::elf::{FileHeader, SectionHeader},
};

use crate::{
    Error,
    archive::embedded_members,
    elf::is_elf64,
    kind::{LinkerFileKind, kind},
};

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
