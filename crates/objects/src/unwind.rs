//! Splits `.eh_frame` into its records, so that each can follow the function it describes.
//!
//! The format is in the Linux Standard Base, "Exception Frames". A record is a length, then zero
//! for a common entry (CIE) or else the distance back to the common entry of a frame (FDE). A
//! frame's next field points at its code.

use std::collections::HashMap;
use std::ops::Range;

use crate::Error;
use crate::elf::{ElfObject, Relocation};

const CODE_POINTER_OFFSET: u64 = 8;

#[derive(Clone)]
pub(crate) struct UnwindRecord {
    /// The `.eh_frame` section that holds it.
    pub table: usize,
    pub bytes: Range<usize>,
    /// Positions in that section's relocations.
    pub relocations: Range<usize>,
}

#[derive(Clone)]
pub(crate) struct UnwindFrame {
    /// Its first relocation points at the code.
    pub own: UnwindRecord,
    pub common: UnwindRecord,
}

impl UnwindRecord {
    pub fn relocations<'a>(&self, object: &'a ElfObject) -> &'a [Relocation] {
        &object.sections[self.table].relocations[self.relocations.clone()]
    }
}

/// The frames of each section. Relocations must be sorted by offset.
pub(crate) fn frames(object: &ElfObject) -> Result<Vec<Vec<UnwindFrame>>, Error> {
    let mut frames = vec![Vec::new(); object.sections.len()];
    for (table, section) in object.sections.iter().enumerate() {
        if section.is_in(".eh_frame") {
            split(object, table, &mut frames)
                .ok_or_else(|| Error::malformed("a record in .eh_frame is out of range"))?;
        }
    }
    Ok(frames)
}

fn split(object: &ElfObject, table: usize, frames: &mut [Vec<UnwindFrame>]) -> Option<()> {
    let section = &object.sections[table];
    let word =
        |at: usize| Some(u32::from_le_bytes(*section.data.get(at..)?.first_chunk()?) as usize);
    let relocation_at = |at: usize| section.relocations.partition_point(|r| r.offset < at as u64);
    let mut commons = HashMap::new();
    let mut start = 0;
    while start < section.data.len() {
        let length = word(start)?;
        if length == 0 {
            break;
        }
        let end = start + 4 + length;
        if length < 4 || end > section.data.len() {
            return None;
        }
        let relocations = relocation_at(start)..relocation_at(end);
        let own = UnwindRecord { table, bytes: start..end, relocations };
        match word(start + 4)? {
            0 => _ = commons.insert(start, own),
            distance => {
                let common = commons.get(&(start + 4).checked_sub(distance)?)?.clone();
                // `ld -r` leaves frames behind whose code it discarded.
                if let Some(pointer) = own.relocations(object).first()
                    && pointer.offset == start as u64 + CODE_POINTER_OFFSET
                    && let Some(code) = object.symbols[pointer.symbol].section()
                {
                    frames[code].push(UnwindFrame { own, common });
                }
            }
        }
        start = end;
    }
    Some(())
}
