//! A process or thread under ptrace: its memory, its registers and the call that it has stopped at.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    io, mem,
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::FileExt,
        process::CommandExt,
    },
    path::PathBuf,
    process::Command,
};

use libc::{c_int, c_long, c_uint, pid_t, sock_filter, user_regs_struct};

/// The signal with which a tracee stops after [`Tracee::finish_call`].
pub const END_OF_CALL: c_int = libc::SIGTRAP | 0x80;

/// A function may keep data this far below its stack pointer.
const RED_ZONE: u64 = 128;

/// Most paths fit in one read of this size. No read crosses a multiple of it, and so no page.
const PIECE: u64 = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tracee(pub(super) pid_t);

/// Starts a child that stops itself, and once resumed becomes the command, under the filter.
///
/// `Command::spawn` would wait for the exec, which in turn waits for the tracer.
pub(super) fn spawn(mut command: Command, filter: Vec<sock_filter>) -> io::Result<Tracee> {
    // SAFETY: the callers are helper processes with one thread, so the child may do anything.
    let child = check(unsafe { libc::fork() }.into())? as pid_t;
    if child != 0 {
        return Ok(Tracee(child));
    }
    let (status, what) = match become_traced(&filter) {
        Ok(()) => {
            (127, format!("cannot run {:?}: {}", command.get_program().to_owned(), command.exec()))
        }
        Err(error) => (
            126,
            format!(
                "cannot trace the command ({error}); perfsect needs ptrace, so do not run it under \
                 a debugger or strace, and keep kernel.yama.ptrace_scope below 2"
            ),
        ),
    };
    eprintln!("{what}");
    // SAFETY: this ends the child without running what the parent has registered for its own end.
    unsafe { libc::_exit(status) }
}

fn become_traced(filter: &[sock_filter]) -> io::Result<()> {
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
    Tracee(0).request(libc::PTRACE_TRACEME, 0)?;
    // SAFETY: the kernel only reads `program` and the filter, which outlive the calls.
    unsafe {
        check(libc::raise(libc::SIGSTOP).into())?;
        check(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0).into())?;
        // Some kernels would otherwise turn on a defence that slows every load and store.
        let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        check(libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program))?;
    }
    Ok(())
}

/// The next tracee to stop or end, with its status.
pub(super) fn wait() -> io::Result<(Tracee, c_int)> {
    let mut status = 0;
    // SAFETY: `status` is a valid place for the result.
    let id = check(unsafe { libc::waitpid(-1, &mut status, libc::__WALL) }.into())?;
    Ok((Tracee(id as pid_t), status))
}

fn check(result: c_long) -> io::Result<c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

// These give None for a tracee that died meanwhile or passed a bad address.
impl Tracee {
    pub fn id(self) -> u32 {
        self.0 as u32
    }

    /// One word of the list of arguments at this address.
    pub fn argument(self, list: u64, index: u64) -> Option<OsString> {
        self.string(self.word(list + 8 * index)?)
    }

    /// Its arguments, each followed by a zero byte.
    pub fn command_line(self) -> Option<Vec<u8>> {
        fs::read(format!("/proc/{}/cmdline", self.0)).ok()
    }

    pub(super) fn program(self) -> Option<PathBuf> {
        fs::read_link(format!("/proc/{}/exe", self.0)).ok()
    }

    /// For requests whose argument is a plain number.
    fn request(self, what: c_uint, data: usize) -> io::Result<c_long> {
        // SAFETY: none of the requests made through here takes a pointer.
        check(unsafe { libc::ptrace(what, self.0, 0usize, data) })
    }

    pub(super) fn follow_everything(self) {
        let options = libc::PTRACE_O_TRACEFORK
            | libc::PTRACE_O_TRACEVFORK
            | libc::PTRACE_O_TRACECLONE
            | libc::PTRACE_O_TRACEEXEC
            | libc::PTRACE_O_TRACESECCOMP
            | libc::PTRACE_O_TRACESYSGOOD
            | libc::PTRACE_O_EXITKILL;
        let _ = self.request(libc::PTRACE_SETOPTIONS, options as usize);
    }

    pub(super) fn resume(self, signal: c_int) {
        let _ = self.request(libc::PTRACE_CONT, signal as usize);
    }

    /// Resumes it until the end of its call.
    pub(super) fn finish_call(self) {
        let _ = self.request(libc::PTRACE_SYSCALL, 0);
    }

    /// The child that it has just made, or the thread that it was before an exec.
    pub(super) fn related(self) -> Option<Self> {
        let mut id: libc::c_ulong = 0;
        // SAFETY: the kernel writes one number there.
        check(unsafe { libc::ptrace(libc::PTRACE_GETEVENTMSG, self.0, 0usize, &mut id) }).ok()?;
        Some(Self(id as pid_t))
    }

    /// The number and the arguments of the call at which the filter has stopped it.
    pub(super) fn call(self) -> Option<(c_long, [u64; 6])> {
        // SAFETY: the struct is plain integers, the kernel writes at most its size, and at a seccomp
        // stop it fills the `seccomp` member.
        unsafe {
            let mut info: libc::ptrace_syscall_info = mem::zeroed();
            let size = mem::size_of_val(&info);
            check(libc::ptrace(libc::PTRACE_GET_SYSCALL_INFO, self.0, size, &mut info)).ok()?;
            Some((info.u.seccomp.nr as c_long, info.u.seccomp.args))
        }
    }

    pub(super) fn read(self, address: u64, bytes: &mut [u8]) -> Option<()> {
        let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
        // SAFETY: the kernel writes only into `bytes`, and checks the other process's address.
        let read = unsafe { libc::process_vm_readv(self.0, &local, 1, &remote, 1, 0) };
        (read == bytes.len() as isize).then_some(())
    }

    pub(super) fn word(self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes).map(|()| u64::from_ne_bytes(bytes))
    }

    fn string(self, mut address: u64) -> Option<OsString> {
        let (mut text, mut piece) = (Vec::new(), [0; PIECE as usize]);
        while text.len() < libc::PATH_MAX as usize {
            let piece = &mut piece[(address % PIECE) as usize..];
            self.read(address, piece)?;
            let end = memchr::memchr(0, piece);
            text.extend_from_slice(&piece[..end.unwrap_or(piece.len())]);
            if end.is_some() {
                return Some(OsString::from_vec(text));
            }
            address += piece.len() as u64;
        }
        None
    }

    /// The absolute path that a name stands for, from a descriptor or the current directory.
    pub(super) fn path(self, directory: c_int, name: u64) -> Option<PathBuf> {
        let name = PathBuf::from(self.string(name).filter(|name| !name.is_empty())?);
        let base = match directory {
            _ if name.is_absolute() => return Some(name),
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.0),
            _ => format!("/proc/{}/fd/{directory}", self.0),
        };
        Some(fs::read_link(base).ok().filter(|base| base.is_absolute())?.join(name))
    }

    /// Gives the call other paths for some of its arguments. They go on the unused end of the stack.
    pub(super) fn replace_paths(self, paths: &[(usize, PathBuf)]) -> Option<()> {
        // Unlike `process_vm_writev`, this file makes the stack grow where it must.
        let memory = File::options().write(true).open(format!("/proc/{}/mem", self.0)).ok()?;
        let mut registers = self.registers()?;
        let mut address = machine::stack(&registers) - RED_ZONE;
        for (index, path) in paths {
            let bytes = [OsStr::as_bytes(path.as_ref()), b"\0"].concat();
            address -= bytes.len() as u64;
            memory.write_all_at(&bytes, address).ok()?;
            *machine::argument(&mut registers, *index) = address;
        }
        self.set(libc::NT_PRSTATUS, &mut registers)
    }

    /// Puts arguments back at the end of a call.
    pub(super) fn restore(self, arguments: &[(usize, u64)]) -> Option<()> {
        let mut registers = self.registers()?;
        // On some machines the first argument's register now holds the result.
        let result = *machine::result(&mut registers);
        for (index, value) in arguments {
            *machine::argument(&mut registers, *index) = *value;
        }
        *machine::result(&mut registers) = result;
        self.set(libc::NT_PRSTATUS, &mut registers)
    }

    /// Makes the call fail without running.
    pub(super) fn fail_call(self, error: c_int) -> Option<()> {
        let mut registers = self.registers()?;
        *machine::result(&mut registers) = -i64::from(error) as u64;
        machine::skip_call(self, &mut registers)?;
        self.set(libc::NT_PRSTATUS, &mut registers)
    }

    fn registers(self) -> Option<user_regs_struct> {
        // SAFETY: the struct is plain integers.
        let mut registers = unsafe { mem::zeroed() };
        self.transfer(libc::PTRACE_GETREGSET, libc::NT_PRSTATUS, &mut registers)?;
        Some(registers)
    }

    fn set<T: Copy>(self, set: c_int, value: &mut T) -> Option<()> {
        self.transfer(libc::PTRACE_SETREGSET, set, value)
    }

    fn transfer<T: Copy>(self, what: c_uint, set: c_int, value: &mut T) -> Option<()> {
        let mut place = libc::iovec { iov_base: (&raw mut *value).cast(), iov_len: size_of::<T>() };
        // SAFETY: the kernel reads or writes at most the size of `value`, which is plain integers.
        check(unsafe { libc::ptrace(what, self.0, set as usize, &mut place) }).ok().map(drop)
    }
}

#[cfg(target_arch = "x86_64")]
mod machine {
    use libc::user_regs_struct as Registers;

    pub fn stack(registers: &Registers) -> u64 {
        registers.rsp
    }

    pub fn argument(registers: &mut Registers, index: usize) -> &mut u64 {
        let Registers { rdi, rsi, rdx, r10, r8, r9, .. } = registers;
        [rdi, rsi, rdx, r10, r8, r9].into_iter().nth(index).expect("a call has six arguments")
    }

    pub fn result(registers: &mut Registers) -> &mut u64 {
        &mut registers.rax
    }

    pub fn skip_call(_: super::Tracee, registers: &mut Registers) -> Option<()> {
        registers.orig_rax = u64::MAX;
        Some(())
    }
}

#[cfg(target_arch = "aarch64")]
mod machine {
    use libc::user_regs_struct as Registers;

    const NT_ARM_SYSTEM_CALL: libc::c_int = 0x404;

    pub fn stack(registers: &Registers) -> u64 {
        registers.sp
    }

    pub fn argument(registers: &mut Registers, index: usize) -> &mut u64 {
        &mut registers.regs[index]
    }

    pub fn result(registers: &mut Registers) -> &mut u64 {
        &mut registers.regs[0]
    }

    pub fn skip_call(tracee: super::Tracee, _: &mut Registers) -> Option<()> {
        tracee.set(NT_ARM_SYSTEM_CALL, &mut -1_i32)
    }
}
