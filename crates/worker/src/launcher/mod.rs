//! Each core has a launcher: a small process that starts, times and kills commands.
//!
//! It is a process of its own for three reasons. A child's peak memory starts at its parent's, and
//! a worker is large. A worker's other threads write executables, which cannot be run while a
//! forked child holds them open. And as a subreaper it inherits whatever a command leaves behind,
//! and cleans up even when the worker is killed.

mod server;

use std::{
    fmt,
    io::{BufRead, BufReader, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use perfsect_model::spec::Environment;
use serde::{Deserialize, Serialize};
pub use server::remove_tree;
pub use server::serve;

/// A command that prints more than this is stopped.
pub const MOST_OUTPUT_BYTES: u64 = 256 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub words: Vec<String>,
    pub directory: PathBuf,
    pub environment: Environment,
    pub stdin: Option<PathBuf>,
    pub stdout: PathBuf,
    /// May be the same file as `stdout`.
    pub stderr: PathBuf,
    pub timeout: Duration,
    pub cpus: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
enum Order {
    Launch(Box<Launch>),
    Abort,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Finished {
    pub end: End,
    pub wall: Duration,
    pub cpu: Duration,
    pub peak_bytes: u64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum End {
    Exited(i32),
    Signalled(i32),
    TimedOut(Duration),
    Flooded,
    NotStarted(String),
    Aborted,
}

impl End {
    pub const SUCCESS: Self = Self::Exited(0);
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exited(status) => write!(f, "exited with status {status}"),
            Self::Signalled(number) => {
                let name = match *number {
                    libc::SIGSEGV => " (SIGSEGV)",
                    libc::SIGABRT => " (SIGABRT)",
                    libc::SIGILL => " (SIGILL)",
                    libc::SIGBUS => " (SIGBUS)",
                    libc::SIGFPE => " (SIGFPE)",
                    libc::SIGKILL => " (SIGKILL)",
                    _ => "",
                };
                write!(f, "crashed with signal {number}{name}")
            }
            Self::TimedOut(limit) => {
                let rounded = Duration::from_millis(limit.as_millis() as u64);
                write!(f, "timed out after {}", humantime::format_duration(rounded))
            }
            Self::Flooded => {
                write!(f, "printed more than {} MiB of output", MOST_OUTPUT_BYTES >> 20)
            }
            Self::NotStarted(why) => write!(f, "could not be started: {why}"),
            Self::Aborted => f.write_str("was stopped"),
        }
    }
}

/// The worker's end of a launcher.
pub struct Launcher {
    process: Child,
    replies: BufReader<ChildStdout>,
    remote: Remote,
}

/// Stops a launcher's work from another thread.
#[derive(Clone)]
pub struct Remote(Arc<Mutex<Orders>>);

struct Orders {
    pipe: Option<ChildStdin>,
    stopped: bool,
}

impl Launcher {
    /// The launcher removes `directory` when it ends.
    pub fn start(directory: &Path) -> Result<Self> {
        let words = crate::internal::command("launcher");
        let mut process = Command::new(&words[0])
            .args(&words[1..])
            .arg(directory)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // Ctrl-C is for the worker, which then ends its launchers in good order.
            .process_group(0)
            .spawn()
            .context("cannot start a launcher")?;
        let orders = Orders { pipe: process.stdin.take(), stopped: false };
        let replies = BufReader::new(process.stdout.take().expect("it was piped"));
        Ok(Self { process, replies, remote: Remote(Arc::new(Mutex::new(orders))) })
    }

    pub fn pid(&self) -> i32 {
        self.process.id() as i32
    }

    pub fn remote(&self) -> Remote {
        self.remote.clone()
    }

    /// Runs a command to its end. Fails if the work was stopped.
    pub fn run(&mut self, launch: Launch) -> Result<Finished> {
        {
            let mut orders = self.remote.lock();
            if orders.stopped {
                bail!("the lease was revoked");
            }
            orders.send(&Order::Launch(Box::new(launch)))?;
        }
        let mut line = String::new();
        self.replies.read_line(&mut line)?;
        match serde_json::from_str(&line).context("a launcher has died; restart the worker")? {
            Finished { end: End::Aborted, .. } => bail!("the lease was revoked"),
            finished => Ok(finished),
        }
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        self.remote.lock().pipe = None;
        let _ = self.process.wait();
    }
}

impl Remote {
    fn lock(&self) -> std::sync::MutexGuard<'_, Orders> {
        self.0.lock().expect("no panic under this lock")
    }

    /// Kills the running command, and refuses more until [`Self::resume`].
    pub fn stop(&self) {
        let mut orders = self.lock();
        orders.stopped = true;
        // A launcher that cannot hear this runs nothing anyway.
        let _ = orders.send(&Order::Abort);
    }

    pub fn resume(&self) {
        self.lock().stopped = false;
    }
}

impl Orders {
    fn send(&mut self, order: &Order) -> Result<()> {
        let line = serde_json::to_string(order)? + "\n";
        Ok(self.pipe.as_mut().context("the launcher has ended")?.write_all(line.as_bytes())?)
    }
}
