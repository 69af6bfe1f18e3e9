//! How much of an object's machine code its line table gives a source line.

use gimli::{DebugLine, DebugLineOffset, RunTimeEndian};
use object::{Object, ObjectSection, RelocationKind, SectionKind};

use crate::Error;

/// In bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LineCoverage {
    pub code: u64,
    pub with_line: u64,
}

/// For a relocatable object. Line 0 is DWARF's way to say that there is none.
pub fn line_coverage(file: &[u8]) -> Result<LineCoverage, Error> {
    let file = object::File::parse(file).map_err(Error::parsing)?;
    let text = file.sections().filter(|section| section.kind() == SectionKind::Text);
    let code = text.fold(0u64, |sum, section| sum.saturating_add(section.size()));
    let Some(section) = file.section_by_name(".debug_line") else {
        return Ok(LineCoverage { code, with_line: 0 });
    };
    // Where the linker shortens code, as for RISC-V, it also fills in the length of each row.
    if section.relocations().any(|(_, relocation)| relocation.kind() != RelocationKind::Absolute) {
        return Err(Error::unsupported("the line table is not complete until it is linked"));
    }
    let table = section.uncompressed_data().map_err(Error::parsing)?;
    let endian = if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
    let with_line = bytes_with_line(&table, endian, if file.is_64() { 8 } else { 4 })
        .map_err(|error| Error::malformed(error.to_string()))?;
    Ok(LineCoverage { code, with_line: with_line.min(code) })
}

/// Only distances within a sequence are used, so its start needs no relocation.
fn bytes_with_line(table: &[u8], endian: RunTimeEndian, address_size: u8) -> gimli::Result<u64> {
    let programs = DebugLine::new(table, endian);
    let (mut offset, mut bytes) = (0, 0u64);
    while offset < table.len() {
        let program = programs.program(DebugLineOffset(offset), address_size, None, None)?;
        let header = program.header();
        offset += usize::from(header.format().initial_length_size()) + header.unit_length();
        let (mut rows, mut lined_from) = (program.rows(), None);
        while let Some((_, row)) = rows.next_row()? {
            let length = lined_from.map_or(0, |start| row.address().saturating_sub(start));
            bytes = bytes.saturating_add(length);
            lined_from = (row.line().is_some() && !row.end_sequence()).then(|| row.address());
        }
    }
    Ok(bytes)
}
