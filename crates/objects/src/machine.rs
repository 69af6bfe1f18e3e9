//! Everything that depends on the instruction set. Supporting another one means another row.

use iced_x86::{Decoder, DecoderOptions, Mnemonic, OpKind};
use object::elf::{self, RelocationType};

use crate::elf::{ElfObject, Relocation};

pub(crate) struct Machine {
    id: elf::Machine,
    /// A byte that traps when a run of it is executed.
    pub trap: u8,
    /// Relocations that store a distance from their own place.
    pub relative: &'static [RelocationType],
    /// How far past a relative field in code the processor counts from. Addends make up for it.
    pub relative_bias: i64,
    /// Relocations that assemblers choose between freely, each with the one that stands for it.
    synonyms: &'static [(RelocationType, RelocationType)],
    /// Whether a relocation in this code is a direct call or jump, which lets no address escape.
    pub is_branch: fn(code: &[u8], relocation: &Relocation) -> bool,
    /// The instructions of a section, without its no-ops.
    pub decode: fn(code: &[u8]) -> Vec<DecodedInstruction>,
}

const MACHINES: [Machine; 2] = [
    Machine {
        id: elf::EM_X86_64,
        trap: 0xcc,
        relative: &[elf::R_X86_64_PC32, elf::R_X86_64_PLT32, elf::R_X86_64_PC64],
        relative_bias: 4,
        synonyms: &[
            (elf::R_X86_64_PLT32, elf::R_X86_64_PC32),
            (elf::R_X86_64_GOTPCRELX, elf::R_X86_64_GOTPCREL),
            (elf::R_X86_64_REX_GOTPCRELX, elf::R_X86_64_GOTPCREL),
        ],
        is_branch: is_x86_64_branch,
        decode: decode_x86_64,
    },
    Machine {
        id: elf::EM_AARCH64,
        trap: 0,
        relative: &[elf::R_AARCH64_PREL32, elf::R_AARCH64_PREL64],
        relative_bias: 0,
        synonyms: &[],
        is_branch: is_aarch64_branch,
        decode: decode_aarch64,
    },
];

/// An instruction, in terms that inserting no-ops elsewhere does not change.
pub(crate) struct DecodedInstruction {
    pub start: u64,
    pub end: u64,
    /// The encoding without the distance to `target`.
    pub form: [u8; 16],
    /// The offset in the same section that the instruction branches to or takes the address of.
    pub target: Option<u64>,
}

impl Machine {
    /// The object's machine, if objects like it can be rewritten.
    pub fn of(object: &ElfObject) -> Option<&'static Self> {
        // An implicit addend is encoded in an instruction. LLVM's call-graph profile is REL on
        // every machine, but its relocations only list symbols.
        let has_implicit_addends = (object.sections.iter())
            .any(|section| section.implicit_addends && !section.has(elf::SHF_EXCLUDE));
        if has_implicit_addends || !object.header.is_64_bit_little_endian {
            return None;
        }
        MACHINES.iter().find(|machine| machine.id == object.header.machine)
    }

    pub fn canonical(&self, kind: RelocationType) -> RelocationType {
        self.synonyms.iter().find(|(synonym, _)| *synonym == kind).map_or(kind, |&(_, kind)| kind)
    }
}

fn is_x86_64_branch(code: &[u8], relocation: &Relocation) -> bool {
    // `lea` uses the same relocation, so look at the opcode: call, jmp or a conditional jump.
    let before = code.get(..relocation.offset as usize).unwrap_or_default();
    matches!(relocation.kind, elf::R_X86_64_PC32 | elf::R_X86_64_PLT32)
        && matches!(before, [.., 0xe8 | 0xe9] | [.., 0x0f, 0x80..=0x8f])
}

fn decode_x86_64(code: &[u8]) -> Vec<DecodedInstruction> {
    /// The segment prefix with which assemblers lengthen an instruction in place of a no-op.
    const PADDING_PREFIX: u8 = 0x2e;
    let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
    let mut instructions = Vec::new();
    while decoder.can_decode() {
        let start = decoder.position();
        let decoded = decoder.decode();
        let bytes = &code[start..decoder.position()];
        let (mut form, mut target) = ([0; 16], None);
        if decoded.mnemonic() == Mnemonic::Nop {
            continue;
        } else if decoded.op0_kind() == OpKind::NearBranch64 {
            // Padding can turn a short branch into a long one, so the opcode cannot stand for it.
            form[14..].copy_from_slice(&(decoded.mnemonic() as u16).to_le_bytes());
            target = Some(decoded.near_branch_target());
        } else {
            form[..bytes.len()].copy_from_slice(bytes);
            if decoded.is_ip_rel_memory_operand() && !decoded.is_invalid() {
                form[decoder.get_constant_offsets(&decoded).displacement_offset()..][..4].fill(0);
                target = Some(decoded.ip_rel_memory_address());
            }
            let prefixes = bytes.iter().take_while(|&&byte| byte == PADDING_PREFIX).count();
            form[..prefixes].fill(0);
            form.rotate_left(prefixes);
        }
        let (start, end) = (start as u64, decoder.position() as u64);
        instructions.push(DecodedInstruction { start, end, form, target });
    }
    instructions
}

fn is_aarch64_branch(_code: &[u8], relocation: &Relocation) -> bool {
    use elf::{R_AARCH64_CALL26, R_AARCH64_CONDBR19, R_AARCH64_JUMP26, R_AARCH64_TSTBR14};
    matches!(
        relocation.kind,
        R_AARCH64_CALL26 | R_AARCH64_JUMP26 | R_AARCH64_CONDBR19 | R_AARCH64_TSTBR14
    )
}

fn decode_aarch64(code: &[u8]) -> Vec<DecodedInstruction> {
    const NOP: u32 = 0xd503_201f;
    /// A mask and value that select instructions, and the bits that hold their distance in words.
    const RELATIVE: [(u32, u32, u32); 6] = [
        (0x7c00_0000, 0x1400_0000, 0x03ff_ffff), // b, bl
        (0xff00_0000, 0x5400_0000, 0x00ff_ffe0), // b.cond
        (0x7e00_0000, 0x3400_0000, 0x00ff_ffe0), // cbz, cbnz
        (0x7e00_0000, 0x3600_0000, 0x0007_ffe0), // tbz, tbnz
        (0x3b00_0000, 0x1800_0000, 0x00ff_ffe0), // ldr of a literal
        (0x9f00_0000, 0x1000_0000, 0x00ff_ffe0), // adr
    ];
    let words = code.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes));
    let instruction = |(mut word, start): (u32, u64)| {
        let relative = RELATIVE.iter().find(|&&(mask, value, _)| word & mask == value);
        let target = relative.map(|&(_, _, field)| {
            let at_top = ((word & field) << field.leading_zeros()).cast_signed();
            word &= !field;
            start.wrapping_add_signed(4 * i64::from(at_top >> field.count_zeros()))
        });
        DecodedInstruction { start, end: start + 4, form: u128::from(word).to_le_bytes(), target }
    };
    words.zip((0..).step_by(4)).filter(|&(word, _)| word != NOP).map(instruction).collect()
}
