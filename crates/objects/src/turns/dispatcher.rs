//! The code that hands out the calls, and the file through which a worker talks to it.
//!
//! The file is a list of records of three words. The first has the offset of the present turn and the
//! limit of time. Each other is a turn: when it began, its number of calls and its copy. A turn of no
//! calls ends the program. Times are in ticks of the processor's time-stamp counter.

use perfsect_model::Side;
use perfsect_model::task::{Schedule, Turn};

const FILE_BYTES: usize = 1 << 16;
const RECORD_BYTES: usize = 24;

/// The calls left in this turn, where they go, and the mapped file.
pub(super) const STATE_BYTES: u64 = 24;
/// Where the code holds the distance to that state.
pub(super) const STATE_FIELD: usize = 7;

/// The code is followed by one of these for each copy, and then by the file's path.
pub(super) const JUMP: [u8; 8] = [0xe9, 0, 0, 0, 0, 0xcc, 0xcc, 0xcc];

// It keeps every register but r11 and the flags, which no calling convention preserves or uses. If the
// file is missing, as it is during `--prepare`, all calls go to the first copy.
#[cfg(target_arch = "x86_64")]
std::arch::global_asm!(
    ".pushsection .rodata.perfsect_dispatcher, \"a\"",
    ".globl perfsect_dispatcher, perfsect_dispatcher_size",
    ".hidden perfsect_dispatcher, perfsect_dispatcher_size",
    "perfsect_dispatcher:",
    "   endbr64",
    "   lea r11, [rip]",
    "   sub qword ptr [r11], 1",
    "   jb 2f",
    "   notrack jmp qword ptr [r11 + 8]",
    // The turn is over.
    "2: push rax; push rbx; push rcx; push rdx; push rsi; push rdi; push r8; push r9; push r10",
    "   mov rbx, r11",
    "   mov rsi, [rbx + 16]",
    "   test rsi, rsi",
    "   jnz 3f",
    // This is the first call: open, mmap and close.
    "   lea rdi, [rip + 6f + {jumps}]; mov esi, 2; mov eax, 2; syscall",
    "   mov r8, rax; xor edi, edi; mov esi, {file}; mov edx, 3; mov r10d, 1; xor r9d, r9d",
    "   mov eax, 9; syscall",
    "   mov rsi, rax; mov rdi, r8; mov eax, 3; syscall",
    "   mov rdi, -1; xor ecx, ecx",
    "   test rsi, rsi",
    "   js 4f",
    "   mov [rbx + 16], rsi",
    // Note the time in the next record, and stop if it is empty or the time is up.
    "3: rdtsc; shl rdx, 32; or rax, rdx",
    "   mov rdx, [rsi]; add rdx, {record}",
    "   mov [rsi + rdx], rax",
    "   sub rax, [rsi + {record}]",
    "   cmp rax, [rsi + 8]",
    "   ja 5f",
    "   mov rdi, [rsi + rdx + 8]; mov rcx, [rsi + rdx + 16]",
    "   sub rdi, 1",
    "   jb 5f",
    "   mov [rsi], rdx",
    // Start a turn of rdi more calls for copy rcx.
    "4: mov [rbx], rdi",
    "   lea r11, [rip + 6f]; lea r11, [r11 + 8 * rcx]",
    "   mov [rbx + 8], r11",
    "   pop r10; pop r9; pop r8; pop rdi; pop rsi; pop rdx; pop rcx; pop rbx; pop rax",
    "   notrack jmp r11",
    // A status of failure keeps a script from going on with half of the output.
    "5: mov edi, 1; mov eax, 231; syscall",
    "6:",
    ".balign 8",
    "perfsect_dispatcher_size: .quad 6b - perfsect_dispatcher",
    ".popsection",
    file = const FILE_BYTES,
    record = const RECORD_BYTES,
    jumps = const 2 * Turn::QUARTERS * JUMP.len(),
);

/// None unless perfsect itself was built for x86-64.
#[cfg(target_arch = "x86_64")]
pub(super) fn code() -> Option<&'static [u8]> {
    unsafe extern "C" {
        static perfsect_dispatcher: [u8; 0];
        static perfsect_dispatcher_size: usize;
    }
    // SAFETY: the assembly above defines both in a read-only section, and the size is the code's.
    Some(unsafe {
        std::slice::from_raw_parts(
            (&raw const perfsect_dispatcher).cast(),
            perfsect_dispatcher_size,
        )
    })
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn code() -> Option<&'static [u8]> {
    None
}

/// The file as a run must find it. Turns that it has no room for are left out.
pub fn schedule(Schedule { turns, limit }: &Schedule) -> Vec<u8> {
    let record = |Turn { side, quarter, calls }: &Turn| {
        let copy = usize::from(*side == Side::Bad) * Turn::QUARTERS + quarter % Turn::QUARTERS;
        [0, *calls, copy as u64]
    };
    let turns = turns.iter().take(FILE_BYTES / RECORD_BYTES - 2).flat_map(record);
    let words = [0, limit.unwrap_or(u64::MAX), 0].into_iter().chain(turns);
    let mut file = Vec::from_iter(words.flat_map(u64::to_le_bytes));
    file.resize(FILE_BYTES, 0);
    file
}

/// How long each turn took, from the file as a run left it. An unfinished turn is left out.
pub fn ticks(file: &[u8]) -> Vec<u64> {
    let records = file.as_chunks::<RECORD_BYTES>().0.iter().skip(1);
    let starts = records.filter_map(|record| record.first_chunk().copied().map(u64::from_le_bytes));
    let starts = Vec::from_iter(starts.take_while(|start| *start != 0));
    starts.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).collect()
}
