//! Builds an object in which two variants of one function take turns within one run.
//!
//! The object has a copy of each variant in each quarter of a cache line. The function itself becomes
//! a dispatcher, which hands each call to the copy whose turn it is. It reads the turns from a
//! [`schedule`] in a file, writes there when each began, and ends the program after the last.

mod copies;
mod dispatcher;

use std::borrow::Cow;

pub use dispatcher::{schedule, ticks};
use object::elf;
use perfsect_model::task::Turn;
use perfsect_model::{Side, Sides};

use crate::Error;
use crate::elf::{Relocation, Symbol, SymbolPlace};
use crate::graph::SectionGraph;
use copies::Donor;

/// The function that takes turns, by symbols.
#[derive(Clone, Copy)]
pub struct Interleaved<'a> {
    /// Through which all calls come.
    pub entry: &'a str,
    /// The other functions that may differ between the variants.
    pub helpers: &'a [String],
}

/// The good object with the dispatcher in place of the function. The objects must be mixes that differ
/// in nothing else. `schedule` is the path that the program will open.
///
/// The copies have no unwind tables, so an exception that passes through one ends the program.
pub fn interleave(
    objects: Sides<&[u8]>,
    function: Interleaved,
    schedule: &str,
) -> Result<Vec<u8>, Error> {
    let graph = |side| SectionGraph::new(objects[side]).map_err(|error| error.on(side));
    let graphs = Sides::from_fn(graph).transpose()?;
    let host = &graphs.good;
    let code = dispatcher::code().filter(|_| host.object.header.machine == elf::EM_X86_64);
    let code = code.ok_or_else(|| Error::unsupported("variants take turns only on x86-64"))?;
    let (mut object, home) = (host.object.clone(), copies::own_section(host, function.entry)?);
    let mut entries = Vec::new();
    for side in Side::BOTH {
        let donor = Donor::new(&graphs[side], host, function)?;
        entries.extend((0..Turn::QUARTERS).map(|quarter| donor.copy_into(&mut object, quarter)));
    }

    let mut state = object.sections[home].clone();
    (state.name, state.kind) = (Cow::Borrowed(&b".bss.perfsect_turns"[..]), elf::SHT_NOBITS);
    state.flags = elf::SectionFlags(elf::SHF_ALLOC.0 | elf::SHF_WRITE.0);
    (state.data, state.relocations, state.group) = Default::default();
    (state.size, state.align) = (dispatcher::STATE_BYTES, 64);
    object.sections.push(state);
    let place = SymbolPlace::Section(object.sections.len() - 1);
    object.symbols.push(Symbol { kind: elf::STT_SECTION, place, ..Symbol::default() });

    let relative = |offset: usize, symbol| Relocation {
        offset: offset as u64,
        kind: elf::R_X86_64_PC32,
        symbol,
        addend: -host.machine.relative_bias,
    };
    let mut relocations = vec![relative(dispatcher::STATE_FIELD, object.symbols.len() - 1)];
    let mut data = code.to_vec();
    for entry in entries {
        relocations.push(relative(data.len() + 1, entry));
        data.extend(dispatcher::JUMP);
    }
    data.extend([schedule.as_bytes(), b"\0"].concat());
    // The function's symbols and its unwind table still cover as much as they did.
    let section = &mut object.sections[home];
    data.resize(data.len().max(section.data.len()), host.machine.trap);
    (section.size, section.data, section.relocations) =
        (data.len() as u64, data.into(), relocations);
    Ok(object.write())
}
