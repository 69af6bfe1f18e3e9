//! Tells objects, programs, archives and bitcode apart.

use object::{archive, elf};

/// What a linker would take a file for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum LinkerFileKind {
    Relocatable,
    /// An executable or a shared library.
    Linked,
    /// A static library, thin or not.
    Archive,
    /// LLVM bitcode, as `-flto` writes.
    Bitcode,
}

/// Recognises a file from its first 64 bytes.
pub fn kind(head: &[u8]) -> Option<LinkerFileKind> {
    if head.starts_with(&archive::MAGIC) || head.starts_with(&archive::THIN_MAGIC) {
        return Some(LinkerFileKind::Archive);
    }
    // Bare, or in the wrapper that some targets put around it.
    if head.starts_with(b"BC\xc0\xde") || head.starts_with(b"\xde\xc0\x17\x0b") {
        return Some(LinkerFileKind::Bitcode);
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
        elf::ET_REL => Some(LinkerFileKind::Relocatable),
        elf::ET_EXEC | elf::ET_DYN => Some(LinkerFileKind::Linked),
        _ => None,
    }
}
