//! Runs a command and sees which files it and its descendants open or execute.
//!
//! Parsing command lines would miss linker scripts, plugins, configuration files and whatever a
//! wrapper script calls. A seccomp filter stops the command at `open` only, so this costs little.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io, mem,
    os::unix::{
        fs::FileExt,
        process::{CommandExt, ExitStatusExt},
    },
    path::PathBuf,
    process::{Command, ExitStatus},
};

use libc::{c_int, c_long, pid_t, sock_filter};
use serde::{Deserialize, Serialize};

/// Absolute paths as they were asked for, whether or not they exist.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Accesses {
    pub read: BTreeSet<PathBuf>,
    pub written: BTreeSet<PathBuf>,
    pub executed: BTreeSet<PathBuf>,
}

#[cfg(target_arch = "x86_64")]
const OPENS: [c_long; 3] = [libc::SYS_open, libc::SYS_openat, libc::SYS_openat2];
#[cfg(not(target_arch = "x86_64"))]
const OPENS: [c_long; 2] = [libc::SYS_openat, libc::SYS_openat2];

/// Waits for any child, so the calling process must have no others.
pub fn run(command: &mut Command) -> io::Result<(ExitStatus, Accesses)> {
    let filter = filter();
    // SAFETY: between fork and exec the closure only makes system calls, on memory that it owns.
    unsafe { command.pre_exec(move || become_traced(&filter)) };
    let first = command.spawn()?.id() as pid_t;
    let mut accesses = Accesses::default();
    let mut configured = false;
    loop {
        let mut status = 0;
        // SAFETY: `status` is a valid place for the result.
        let pid = check(unsafe { libc::waitpid(-1, &mut status, libc::__WALL) }.into())? as pid_t;
        if !libc::WIFSTOPPED(status) {
            if pid == first {
                return Ok((ExitStatus::from_raw(status), accesses));
            }
            continue;
        }
        let mut signal = 0;
        match (status >> 16, libc::WSTOPSIG(status)) {
            (libc::PTRACE_EVENT_SECCOMP, _) => _ = accesses.note_open(pid),
            (libc::PTRACE_EVENT_EXEC, _) => _ = accesses.note_exec(pid),
            (0, libc::SIGTRAP) if !configured => {
                configured = true;
                request(libc::PTRACE_SETOPTIONS, pid, FOLLOW_EVERYTHING as usize)?;
                accesses.note_exec(pid);
            }
            // Each new descendant starts with a SIGSTOP that is not meant for it.
            (0, received) if received != libc::SIGSTOP => signal = received,
            _ => {}
        }
        // This fails only for a process that was killed meanwhile.
        let _ = request(libc::PTRACE_CONT, pid, signal as usize);
    }
}

const FOLLOW_EVERYTHING: c_int = libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACESECCOMP
    | libc::PTRACE_O_EXITKILL;

fn filter() -> Vec<sock_filter> {
    let instruction =
        |code: u32, jt: usize, k| sock_filter { code: code as u16, jt: jt as u8, jf: 0, k };
    let mut program = vec![instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    for (index, number) in OPENS.into_iter().enumerate() {
        program.push(instruction(
            libc::BPF_JMP | libc::BPF_JEQ,
            OPENS.len() - index,
            number as u32,
        ));
    }
    program.push(instruction(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW));
    program.push(instruction(libc::BPF_RET, 0, libc::SECCOMP_RET_TRACE));
    program
}

fn become_traced(filter: &[sock_filter]) -> io::Result<()> {
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
    request(libc::PTRACE_TRACEME, 0, 0)?;
    // SAFETY: the kernel only reads `program` and the filter, which outlive the calls.
    unsafe {
        check(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0).into())?;
        check(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program).into())?;
    }
    Ok(())
}

/// For requests whose arguments are plain numbers.
fn request(what: libc::c_uint, pid: pid_t, data: usize) -> io::Result<c_long> {
    // SAFETY: none of the requests made through here takes a pointer.
    check(unsafe { libc::ptrace(what, pid, 0usize, data) })
}

fn check(result: c_long) -> io::Result<c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

// These give None for a process that died meanwhile or passed a bad address.
impl Accesses {
    fn note_open(&mut self, pid: pid_t) -> Option<()> {
        // SAFETY: the struct is plain integers, the kernel writes at most its size, and at a seccomp
        // stop it fills the `seccomp` member.
        let call = unsafe {
            let mut info: libc::ptrace_syscall_info = mem::zeroed();
            let size = mem::size_of_val(&info);
            check(libc::ptrace(libc::PTRACE_GET_SYSCALL_INFO, pid, size, &mut info)).ok()?;
            info.u.seccomp
        };
        let memory = File::open(format!("/proc/{pid}/mem")).ok()?;
        let (directory, name, flags) = match call.nr as c_long {
            libc::SYS_openat => (call.args[0] as c_int, call.args[1], call.args[2]),
            libc::SYS_openat2 => {
                let mut how = [0; 8];
                memory.read_exact_at(&mut how, call.args[2]).ok()?;
                (call.args[0] as c_int, call.args[1], u64::from_ne_bytes(how))
            }
            _ => (libc::AT_FDCWD, call.args[0], call.args[1]),
        };
        let writes = flags as c_int & (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT) != 0;
        let set = if writes { &mut self.written } else { &mut self.read };
        set.insert(path_at(pid, &memory, directory, name)?);
        Some(())
    }

    /// Notes the program by the name it was started with, so that a changed symlink shows too.
    fn note_exec(&mut self, pid: pid_t) -> Option<()> {
        self.read.insert(fs::read_link(format!("/proc/{pid}/exe")).ok()?);
        let vector = fs::read(format!("/proc/{pid}/auxv")).ok()?;
        let words: Vec<u64> = vector.as_chunks().0.iter().map(|w| u64::from_ne_bytes(*w)).collect();
        let name = words.chunks_exact(2).find(|entry| entry[0] == libc::AT_EXECFN)?[1];
        let memory = File::open(format!("/proc/{pid}/mem")).ok()?;
        self.executed.insert(path_at(pid, &memory, libc::AT_FDCWD, name)?);
        Some(())
    }
}

fn path_at(pid: pid_t, memory: &File, directory: c_int, address: u64) -> Option<PathBuf> {
    let mut bytes = vec![0; libc::PATH_MAX as usize];
    memory.read_at(&mut bytes, address).ok()?;
    bytes.truncate(memchr::memchr(0, &bytes)?);
    // A name that is not UTF-8 cannot be in a stored tree, nor in JSON.
    let name = PathBuf::from(String::from_utf8(bytes).ok()?);
    let base = match directory {
        _ if name.is_absolute() => return Some(name),
        libc::AT_FDCWD => format!("/proc/{pid}/cwd"),
        _ => format!("/proc/{pid}/fd/{directory}"),
    };
    Some(fs::read_link(base).ok()?.join(name))
}
