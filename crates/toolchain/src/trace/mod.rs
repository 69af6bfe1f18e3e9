//! Runs a command, and asks an [`Observer`] about every path that it or a descendant uses.
//!
//! Parsing command lines would miss linker scripts, plugins, configuration files and whatever a
//! wrapper script calls. A seccomp filter stops the command only at calls that take a path, so this
//! costs little. It needs no privilege and no namespace. It guards against accidents, not against a
//! command that sets out to get around it.

mod calls;
mod endpoints;
mod tracee;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    env, io,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
};

pub use calls::TracedCalls;
pub use endpoints::Endpoint;
use libc::c_int;
use serde::{Deserialize, Serialize};
pub use tracee::Tracee;

/// One path of one system call, which has not run yet.
pub struct Request {
    /// Absolute, but otherwise as it was asked for.
    pub path: PathBuf,
    pub access: Access,
    /// Whether a symlink at the end of the path is followed.
    pub follows: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// Asks whether the file exists, or what it is like.
    Look,
    Read,
    /// `arguments` is the address of the list, for [`Tracee::argument`].
    Execute {
        arguments: u64,
    },
    Write(Writing),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Writing {
    /// Has no effect on a file that exists.
    Create,
    Append,
    Overwrite,
    /// Of the mode, the owner, the dates or the number of links.
    Metadata,
    Remove,
}

pub enum Ruling {
    Allow,
    /// The call gets this path instead.
    Redirect(PathBuf),
    /// The call fails, as on a read-only file system.
    Refuse,
}

pub trait Observer {
    /// What is known of a process. Its children start with a copy.
    type Role: Clone + Default;

    const SCOPE: TracedCalls;

    fn rule(&mut self, role: &mut Self::Role, tracee: Tracee, request: &Request) -> Ruling;

    /// The process has become this program, which for a script is its interpreter.
    fn started(&mut self, role: &mut Self::Role, tracee: Tracee, program: &Path);

    /// Only for [`TracedCalls::Uses`].
    fn meets(&mut self, _endpoint: Endpoint) {}
}

/// Absolute paths as they were asked for, whether or not they exist.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Accesses {
    pub read: BTreeSet<PathBuf>,
    pub written: BTreeSet<PathBuf>,
    pub executed: BTreeSet<PathBuf>,
    pub endpoints: BTreeSet<Endpoint>,
}

impl Accesses {
    pub fn note(&mut self, path: &Path, access: Access) {
        let set = match access {
            Access::Read => &mut self.read,
            Access::Execute { .. } => &mut self.executed,
            Access::Write(Writing::Create | Writing::Append | Writing::Overwrite) => {
                &mut self.written
            }
            Access::Look | Access::Write(Writing::Metadata | Writing::Remove) => return,
        };
        // A name that is not UTF-8 cannot be in a stored tree, nor in JSON.
        if path.to_str().is_some() {
            set.insert(path.to_owned());
        }
    }
}

/// Ends when the command does. Waits for any child, so the calling process must have no others.
pub fn run<O: Observer>(mut command: Command, observer: &mut O) -> io::Result<ExitStatus> {
    // The leak checker traces its own process, and fails where that has a tracer already.
    let options = env::var("LSAN_OPTIONS").unwrap_or_default();
    command.env("LSAN_OPTIONS", format!("{options}:detect_leaks=0"));
    let first = tracee::spawn(command, calls::filter(O::SCOPE))?;
    let mut tracer = Tracer::<O> {
        roles: HashMap::from([(first, O::Role::default())]),
        early: HashSet::new(),
        redirected: HashMap::new(),
        is_configured: false,
        observer,
    };
    loop {
        let (tracee, status) = tracee::wait()?;
        if libc::WIFSTOPPED(status) {
            tracer.attend(tracee, status);
        } else if tracee == first {
            return Ok(ExitStatus::from_raw(status));
        } else {
            tracer.forget(tracee);
        }
    }
}

/// The processes and threads under the tracer.
struct Tracer<'o, O: Observer> {
    roles: HashMap<Tracee, O::Role>,
    /// Those that stopped before their parent told of them. They wait for their role.
    early: HashSet<Tracee>,
    /// The arguments to put back when a call ends, since a program may count on its registers.
    redirected: HashMap<Tracee, Vec<(usize, u64)>>,
    is_configured: bool,
    observer: &'o mut O,
}

impl<O: Observer> Tracer<'_, O> {
    /// A request to a tracee fails only if it was killed meanwhile, and then nothing is left to do.
    fn attend(&mut self, tracee: Tracee, status: c_int) {
        let Some(role) = self.roles.get_mut(&tracee) else {
            self.early.insert(tracee);
            return;
        };
        let mut signal = 0;
        match (status >> 16, libc::WSTOPSIG(status)) {
            (libc::PTRACE_EVENT_SECCOMP, _) => {
                let replaced = decide(self.observer, role, tracee).unwrap_or_default();
                if !replaced.is_empty() {
                    self.redirected.insert(tracee, replaced);
                    return tracee.finish_call();
                }
            }
            (0, libc::SIGSTOP) if !self.is_configured => {
                self.is_configured = true;
                tracee.follow_everything();
            }
            (0, tracee::END_OF_CALL) => {
                tracee.restore(&self.redirected.remove(&tracee).unwrap_or_default());
            }
            (libc::PTRACE_EVENT_EXEC, _) => {
                if let Some(program) = tracee.program() {
                    self.observer.started(role, tracee, &program);
                }
                // A thread that executes a program takes over the id of its process.
                if let Some(former) = tracee.related().filter(|former| *former != tracee) {
                    self.forget(former);
                }
            }
            (libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE, _) => {
                if let Some(child) = tracee.related() {
                    let role = role.clone();
                    self.roles.insert(child, role);
                    if self.early.remove(&child) {
                        child.resume(0);
                    }
                }
            }
            // Each new descendant starts with a SIGSTOP that is not meant for it.
            (0, received) if received != libc::SIGSTOP => signal = received,
            _ => {}
        }
        tracee.resume(signal);
    }

    fn forget(&mut self, tracee: Tracee) {
        self.roles.remove(&tracee);
        self.early.remove(&tracee);
        self.redirected.remove(&tracee);
    }
}

/// Carries out the rulings on a call. Returns the arguments to put back after it.
fn decide<O: Observer>(
    observer: &mut O,
    role: &mut O::Role,
    tracee: Tracee,
) -> Option<Vec<(usize, u64)>> {
    // Before Linux 5.3 no call can be read, and none may run unseen.
    let Some((number, arguments)) = tracee.call() else {
        return tracee.fail_call(libc::ENOSYS).map(|()| Vec::new());
    };
    if let Some(endpoint) = endpoints::named(tracee, number, &arguments) {
        observer.meets(endpoint);
    }
    let (mut paths, mut executes) = (Vec::new(), false);
    for (index, request) in calls::requests(tracee, number, &arguments) {
        executes |= matches!(request.access, Access::Execute { .. });
        match observer.rule(role, tracee, &request) {
            Ruling::Allow => {}
            Ruling::Redirect(path) => paths.push((index, path)),
            Ruling::Refuse => return tracee.fail_call(libc::EROFS).map(|()| Vec::new()),
        }
    }
    if !paths.is_empty() && tracee.replace_paths(&paths).is_none() {
        // Left as it is, the call would reach the very file that it must not.
        tracee.fail_call(libc::EFAULT);
        return None;
    }
    paths.retain(|_| !executes);
    Some(paths.iter().map(|(index, _)| (*index, arguments[*index])).collect())
}
