//! Gives an object a seeded layout that any linker will honour.
//!
//! Each section is aligned to a cache line and starts with padding that depends only on the seed
//! and on names. Two variants laid out with one seed therefore have each function at the same
//! offset within a line, whatever precedes it, and a change of seed tries another offset.

use object::elf;

use crate::Error;
use crate::elf::{ElfObject, ElfSection};
use crate::hash::Fields;
use crate::machine::Machine;
use crate::names::stem;

pub(crate) const CACHE_LINE: u64 = 64;
/// What compilers put between `.text` and a function's name, by how often they expect it to run.
const TEMPERATURES: [&[u8]; 5] = [b".startup", b".unlikely", b".hot", b".exit", b".split"];

/// Shifts the code and plain data of a relocatable object by amounts drawn from `seed`.
///
/// `name` tells this object from others in the link, and must be the same in every variant.
/// Across seeds, every offset within a cache line that a section's alignment allows is equally
/// likely. Four seeds that differ only in their last two bits put a section in each quarter of a
/// line. An object that cannot be shifted safely (ELF32, implicit addends, an unknown machine)
/// comes back unchanged.
pub fn lay_out(object: &[u8], name: &str, seed: u64) -> Result<Vec<u8>, Error> {
    let mut parsed = ElfObject::parse(object)?;
    let Some(machine) = Machine::of(&parsed) else {
        return Ok(object.to_vec());
    };
    let mut shifts = vec![0; parsed.sections.len()];
    for (section, shift) in parsed.sections.iter_mut().zip(&mut shifts) {
        if let Some(padding) = padding(section, name, seed) {
            prepend(section, padding, if section.is_code() { machine.trap } else { 0 });
            section.align = section.align.max(CACHE_LINE);
            *shift = padding;
        }
    }

    // A section symbol always means the section's first byte, so its users move instead.
    let mut addend_shifts = vec![0; parsed.symbols.len()];
    for (symbol, addend_shift) in parsed.symbols.iter_mut().zip(&mut addend_shifts) {
        let shift = symbol.section().map_or(0, |section| shifts[section]);
        if symbol.kind == elf::STT_SECTION {
            *addend_shift = shift;
        } else {
            symbol.value = symbol.value.wrapping_add(shift);
        }
    }
    for (section, shift) in parsed.sections.iter_mut().zip(shifts) {
        for relocation in &mut section.relocations {
            relocation.offset += shift;
            relocation.addend =
                relocation.addend.wrapping_add_unsigned(addend_shifts[relocation.symbol]);
        }
    }
    Ok(parsed.write())
}

/// How far to shift a section; `None` if it must stay as it is.
fn padding(section: &ElfSection, object_name: &str, seed: u64) -> Option<u64> {
    let is_special = [elf::SHF_MERGE, elf::SHF_TLS, elf::SHF_LINK_ORDER, elf::SHF_COMPRESSED]
        .into_iter()
        .any(|flag| section.has(flag));
    if !section.is_loaded() || is_special || section.size == 0 {
        return None;
    }
    let (key, is_one_function) = match &*section.name {
        name @ (b".data" | b".bss" | b".rodata") => (name, false),
        _ if section.is_code() && section.is_in(".text") => {
            let function = function_name(&section.name);
            (function, !function.is_empty())
        }
        _ => return None,
    };
    let draw =
        |seed| Fields::default().number(seed).bytes(object_name.as_bytes()).bytes(key).finish();
    let ([offset, ..], [_, chance, lines, ..]) = (draw(seed / 4), draw(seed));
    let offset = u64::from(offset) + seed % 4 * CACHE_LINE / 4;
    // Whole lines vary the distances within a page. An object has few shared sections but may have
    // hundreds of functions, so those get 40 bytes of it on average.
    let lines = match (is_one_function, chance % 4) {
        (false, _) => lines % 16,
        (true, 0) => 1 + lines % 4,
        (true, _) => 0,
    };
    // Rounding one draw down keeps two sides close even where they align a function differently.
    let padding = u64::from(lines) * CACHE_LINE + offset % CACHE_LINE;
    Some(padding - padding % section.align)
}

/// `main` for `.text.main` and `.text.startup.main`; empty for a section that functions share.
fn function_name(section: &[u8]) -> &[u8] {
    let rest = &section[".text".len()..];
    let rest = TEMPERATURES
        .iter()
        .filter_map(|temperature| rest.strip_prefix(*temperature))
        .find(|rest| matches!(rest, [] | [b'.', ..]))
        .unwrap_or(rest);
    stem(rest.strip_prefix(b".").unwrap_or(rest))
}

pub(crate) fn prepend(section: &mut ElfSection, padding: u64, fill: u8) {
    section.size += padding;
    if section.kind != elf::SHT_NOBITS {
        let mut data = vec![fill; padding as usize];
        data.extend_from_slice(&section.data);
        section.data = data.into();
    }
}
