//! Everything that depends on the instruction set. Supporting another one means another row.

use object::elf;

use crate::elf::Object;

pub(crate) struct Machine {
    id: elf::Machine,
    /// A byte that traps when a run of it is executed.
    pub trap: u8,
}

const MACHINES: [Machine; 2] =
    [Machine { id: elf::EM_X86_64, trap: 0xcc }, Machine { id: elf::EM_AARCH64, trap: 0 }];

impl Machine {
    /// The object's machine, if objects like it can be rewritten.
    pub fn of(object: &Object) -> Option<&'static Self> {
        // An implicit addend is encoded in an instruction. LLVM's call-graph profile is REL on
        // every machine, but its relocations only list symbols.
        let has_implicit_addends = (object.sections.iter())
            .any(|section| section.implicit_addends && !section.has(elf::SHF_EXCLUDE));
        if has_implicit_addends || !object.header.is_64_bit_little_endian {
            return None;
        }
        MACHINES.iter().find(|machine| machine.id == object.header.machine)
    }
}
