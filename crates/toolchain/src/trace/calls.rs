//! The system calls that take a path, and the seccomp filter that stops a tracee at them.

use libc::{c_int, c_long, sock_filter};

use super::{Access, Request, Tracee, Writing, endpoints};

/// Which calls an observer is asked about.
#[derive(Clone, Copy, PartialEq)]
pub enum TracedCalls {
    /// Those that open, execute or change a file, or name an [`Endpoint`](super::Endpoint).
    Uses,
    /// Of files alone, also those that only look at one, which are several times as many.
    UsesAndLooks,
}

/// One path among a call's arguments. A number is the index of an argument.
#[derive(Clone, Copy)]
struct Operand {
    /// The descriptor that a relative path starts from.
    directory: Option<usize>,
    name: usize,
    action: Action,
    follows: Follows,
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Does(Access),
    /// The argument after the name has the flags of `open`.
    Opens,
    /// It points at them.
    OpensHow,
    Executes,
}

#[derive(Clone, Copy)]
enum Follows {
    Always,
    Never,
    /// Unless this argument has `AT_SYMLINK_NOFOLLOW`.
    ByFlags(usize),
}

use Action::{Does, Executes, Opens, OpensHow};
use Follows::{Always, ByFlags, Never};

const LOOKS: Action = Does(Access::Look);
const CREATES: Action = Does(Access::Write(Writing::Create));
const OVERWRITES: Action = Does(Access::Write(Writing::Overwrite));
const TOUCHES: Action = Does(Access::Write(Writing::Metadata));
const REMOVES: Action = Does(Access::Write(Writing::Remove));

const fn path(name: usize, action: Action, follows: Follows) -> Operand {
    Operand { directory: None, name, action, follows }
}

/// A path after the descriptor of its directory.
const fn at(name: usize, action: Action, follows: Follows) -> Operand {
    Operand { directory: Some(name - 1), name, action, follows }
}

/// The same number on every machine.
const SYS_FCHMODAT2: c_long = 452;

/// `renameat`, which the C library's headers for AArch64 may leave out.
const SYS_RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

const CALLS: &[(c_long, &[Operand])] = &[
    (libc::SYS_openat, &[at(1, Opens, Always)]),
    (libc::SYS_newfstatat, &[at(1, LOOKS, ByFlags(3))]),
    (libc::SYS_statx, &[at(1, LOOKS, ByFlags(2))]),
    (libc::SYS_openat2, &[at(1, OpensHow, Always)]),
    (libc::SYS_execve, &[path(0, Executes, Always)]),
    (libc::SYS_execveat, &[at(1, Executes, ByFlags(4))]),
    (libc::SYS_faccessat, &[at(1, LOOKS, Always)]),
    (libc::SYS_faccessat2, &[at(1, LOOKS, ByFlags(3))]),
    (libc::SYS_readlinkat, &[at(1, LOOKS, Never)]),
    (libc::SYS_chdir, &[path(0, LOOKS, Always)]),
    (libc::SYS_statfs, &[path(0, LOOKS, Always)]),
    (libc::SYS_getxattr, &[path(0, LOOKS, Always)]),
    (libc::SYS_lgetxattr, &[path(0, LOOKS, Never)]),
    (libc::SYS_listxattr, &[path(0, LOOKS, Always)]),
    (libc::SYS_llistxattr, &[path(0, LOOKS, Never)]),
    (libc::SYS_mkdirat, &[at(1, CREATES, Never)]),
    (libc::SYS_mknodat, &[at(1, CREATES, Never)]),
    (libc::SYS_symlinkat, &[at(2, CREATES, Never)]),
    (libc::SYS_linkat, &[at(1, TOUCHES, Never), at(3, CREATES, Never)]),
    (libc::SYS_unlinkat, &[at(1, REMOVES, Never)]),
    (SYS_RENAMEAT, &[at(1, REMOVES, Never), at(3, OVERWRITES, Never)]),
    (libc::SYS_renameat2, &[at(1, REMOVES, Never), at(3, OVERWRITES, Never)]),
    (libc::SYS_truncate, &[path(0, OVERWRITES, Always)]),
    (libc::SYS_fchmodat, &[at(1, TOUCHES, Always)]),
    (SYS_FCHMODAT2, &[at(1, TOUCHES, ByFlags(3))]),
    (libc::SYS_fchownat, &[at(1, TOUCHES, ByFlags(4))]),
    (libc::SYS_utimensat, &[at(1, TOUCHES, ByFlags(3))]),
    (libc::SYS_setxattr, &[path(0, TOUCHES, Always)]),
    (libc::SYS_lsetxattr, &[path(0, TOUCHES, Never)]),
    (libc::SYS_removexattr, &[path(0, TOUCHES, Always)]),
    (libc::SYS_lremovexattr, &[path(0, TOUCHES, Never)]),
];

/// Those that newer machines do without.
#[cfg(target_arch = "x86_64")]
const OLDER_CALLS: &[(c_long, &[Operand])] = &[
    (libc::SYS_open, &[path(0, Opens, Always)]),
    (libc::SYS_creat, &[path(0, OVERWRITES, Always)]),
    (libc::SYS_stat, &[path(0, LOOKS, Always)]),
    (libc::SYS_lstat, &[path(0, LOOKS, Never)]),
    (libc::SYS_access, &[path(0, LOOKS, Always)]),
    (libc::SYS_readlink, &[path(0, LOOKS, Never)]),
    (libc::SYS_mkdir, &[path(0, CREATES, Never)]),
    (libc::SYS_mknod, &[path(0, CREATES, Never)]),
    (libc::SYS_symlink, &[path(1, CREATES, Never)]),
    (libc::SYS_link, &[path(0, TOUCHES, Never), path(1, CREATES, Never)]),
    (libc::SYS_unlink, &[path(0, REMOVES, Never)]),
    (libc::SYS_rmdir, &[path(0, REMOVES, Never)]),
    (libc::SYS_rename, &[path(0, REMOVES, Never), path(1, OVERWRITES, Never)]),
    (libc::SYS_chmod, &[path(0, TOUCHES, Always)]),
    (libc::SYS_chown, &[path(0, TOUCHES, Always)]),
    (libc::SYS_lchown, &[path(0, TOUCHES, Never)]),
    (libc::SYS_utime, &[path(0, TOUCHES, Always)]),
    (libc::SYS_utimes, &[path(0, TOUCHES, Always)]),
    (libc::SYS_futimesat, &[at(1, TOUCHES, Always)]),
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER_CALLS: &[(c_long, &[Operand])] = &[];

/// `AUDIT_ARCH_X86_64` or `AUDIT_ARCH_AARCH64`.
const NATIVE: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };

/// Offsets in `seccomp_data`. Both machines are little-endian, so an argument's low half is first.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const ARGUMENTS: u32 = 16;

pub fn filter(scope: TracedCalls) -> Vec<sock_filter> {
    let code = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let load = |offset| code(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0);
    let give = |action| code(libc::BPF_RET, action, 0);
    // Runs a block if the loaded word passes a test, and otherwise jumps over it.
    let when = |test, value, block: &[sock_filter]| {
        [&[code(libc::BPF_JMP | test, value, block.len() as u8)], block].concat()
    };
    let (allow, stop) = (give(libc::SECCOMP_RET_ALLOW), give(libc::SECCOMP_RET_TRACE));
    let mut program = vec![load(ARCHITECTURE)];
    program
        .extend([sock_filter { jt: 1, ..code(libc::BPF_JMP | libc::BPF_JEQ, NATIVE, 0) }, allow]);
    program.push(load(NUMBER));
    if scope == TracedCalls::UsesAndLooks {
        // A ring would open files unseen. Programs fall back to the plain calls.
        let missing = give(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32);
        program.extend(when(libc::BPF_JEQ, libc::SYS_io_uring_setup as u32, &[missing]));
    }
    for (number, operands) in CALLS.iter().chain(OLDER_CALLS) {
        let block = match operands[0] {
            Operand { action: LOOKS, .. } if scope == TracedCalls::Uses => continue,
            // The C library's `fstat` is such a call with an empty path.
            Operand { action: LOOKS, follows: ByFlags(flags), .. } => [
                vec![load(ARGUMENTS + 8 * flags as u32)],
                when(libc::BPF_JSET, libc::AT_EMPTY_PATH as u32, &[allow]),
                vec![stop],
            ]
            .concat(),
            _ => vec![stop],
        };
        program.extend(when(libc::BPF_JEQ, *number as u32, &block));
    }
    for number in endpoints::CALLS.into_iter().filter(|_| scope == TracedCalls::Uses) {
        program.extend(when(libc::BPF_JEQ, number as u32, &[stop]));
    }
    program.push(allow);
    program
}

/// What a call asks for, each with the index of the argument that holds the path.
pub fn requests(
    tracee: Tracee,
    number: c_long,
    arguments: &[u64; 6],
) -> impl Iterator<Item = (usize, Request)> {
    let call = CALLS.iter().chain(OLDER_CALLS).find(|(known, _)| *known == number);
    call.into_iter().flat_map(|(_, operands)| *operands).filter_map(move |operand| {
        let directory = operand.directory.map_or(libc::AT_FDCWD, |at| arguments[at] as c_int);
        let path = tracee.path(directory, arguments[operand.name])?;
        let follows = match operand.follows {
            Always => true,
            Never => false,
            ByFlags(flags) => arguments[flags] as c_int & libc::AT_SYMLINK_NOFOLLOW == 0,
        };
        let next = arguments[operand.name + 1];
        let (access, follows) = match operand.action {
            Does(access) => (access, follows),
            Executes => (Access::Execute { arguments: next }, follows),
            Opens => opening(next as c_int),
            OpensHow => opening(tracee.word(next)? as c_int),
        };
        Some((operand.name, Request { path, access, follows }))
    })
}

/// What the flags of `open` ask for, and whether it follows a symlink.
fn opening(flags: c_int) -> (Access, bool) {
    let has = |wanted: c_int| flags & wanted == wanted;
    let is_new = has(libc::O_CREAT | libc::O_EXCL);
    let writes = flags & (libc::O_WRONLY | libc::O_RDWR) != 0;
    let access = match () {
        // A file without a name is gone when it is closed.
        () if has(libc::O_PATH) || has(libc::O_TMPFILE) => Access::Look,
        () if is_new => Access::Write(Writing::Create),
        () if has(libc::O_TRUNC) => Access::Write(Writing::Overwrite),
        () if writes && has(libc::O_APPEND) => Access::Write(Writing::Append),
        () if writes => Access::Write(Writing::Overwrite),
        () if has(libc::O_CREAT) => Access::Write(Writing::Create),
        () => Access::Read,
    };
    (access, !is_new && !has(libc::O_NOFOLLOW))
}
