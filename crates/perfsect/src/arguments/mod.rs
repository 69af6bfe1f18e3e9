//! The commands. Each one's own options lie with it, and perfsect.toml's keys are these same options.

mod shared;
pub mod values;

use std::path::PathBuf;

use clap::{Parser, Subcommand};
pub use shared::{Commits, Common, Existing, Method, Output, Place, Subject};

use crate::{
    access, backup, bisect, compare, compile_time, daemons, debuglocs, demo, doctor, dump,
    generated, hosting, manage, pool, replay, watch,
};

/// Finds out why a program got slower with another compiler, and proves it despite timing noise.
#[derive(Parser)]
#[command(name = "perfsect", version, args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Investigate a bundled example, with only the system's cc
    Demo(demo::Demo),
    /// Find the culprits behind a slowdown, as deep as they can be proven
    #[command(
        after_help = "Example:\n  perfsect bisect --good clang-16 --bad clang-19 --build make --run ./bench"
    )]
    Bisect(Box<bisect::Bisect>),
    /// Is the second command slower than the first? Pinned, paired, and stops when it knows
    Compare(Box<compare::Compare>),
    /// Write the IR and machine IR after each pass to numbered files, a folder for each function
    #[command(after_help = "Example:\n  perfsect dump --changed --out passes -- clang -O2 -c x.c")]
    Dump(dump::Dump),
    /// How fit this host is for timing, and what each compiler supports
    Doctor(doctor::Doctor),
    /// Show where one compile spends its time, how that grows, and the compiler's own profile
    #[command(after_help = "Example:\n  perfsect compile-time --out profile -- clang -O2 -c x.c")]
    CompileTime(Box<compile_time::CompileTime>),
    /// Find the source locations and variables that clang's passes lose, against a list of known ones
    #[command(
        after_help = "Example:\n  perfsect debuglocs --cc clang-22 --build make --known known.toml --gate"
    )]
    Debuglocs(Box<debuglocs::Debuglocs>),
    /// Measure a branch's new commits, and investigate each slowdown once
    #[command(
        after_help = "Example:\n  perfsect watch --once --repo . --branch main --build make --run ./bench"
    )]
    Watch(Box<watch::Watch>),
    /// List the investigations, running and past, and the workers
    Status(manage::Status),
    /// Print an investigation's result, after waiting for it if it is running
    Report(Existing),
    /// Stop an investigation, which keeps what it knows
    Cancel(manage::Cancel),
    /// Carry on with a stopped investigation, or attach to a running one
    Resume(manage::Resume),
    /// Make a past investigation's confirming measurements again, here or on another pool
    Replay(replay::Replay),
    /// Free space, from the oldest investigations on; their results stay
    Gc(manage::Gc),
    /// Write a backup of a farm's journal and blobs, while it runs
    Export(backup::Export),
    /// Restore a backup into a new state directory
    Import(backup::Import),
    /// Make the certificate and the tokens that a farm on a network needs
    #[command(
        after_help = "Example:\n  perfsect setup --state /var/lib/perfsect --host farm.example"
    )]
    Setup(access::Setup),
    /// Add, list and revoke a farm's tokens, on its coordinator's host
    #[command(subcommand)]
    Token(access::TokenCommand),
    /// Run a farm's coordinator
    Coordinator(daemons::Coordinator),
    /// Build and measure for a farm
    Worker(daemons::Worker),
    /// Keep workers running through a cluster engine while the farm has work
    #[command(subcommand)]
    Pool(pool::Pool),
    /// Print the JSON Schema of a result or of perfsect.toml
    Schema { of: generated::Document },
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages
    Man {
        /// A folder for the pages of all commands [default: print only perfsect's own]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// The farm that the other commands start when they have no --farm
    #[command(hide = true)]
    Embedded {
        state: PathBuf,
        #[command(flatten)]
        bounds: hosting::Bounds,
    },
}

impl Command {
    /// Of a command that has a result.
    pub fn output(&self) -> Option<&Output> {
        Some(match self {
            Self::Demo(demo) => &demo.common.output,
            Self::Bisect(bisect) => &bisect.method.common.output,
            Self::Compare(compare) => &compare.common.output,
            Self::CompileTime(options) => &options.output,
            Self::Debuglocs(debuglocs) => &debuglocs.common.output,
            Self::Watch(watch) => &watch.method.common.output,
            Self::Report(existing) => &existing.output,
            Self::Resume(resume) => &resume.existing.output,
            Self::Replay(replay) => &replay.existing.output,
            _ => return None,
        })
    }

    /// Of a command that reads perfsect.toml.
    pub fn subject(&self) -> Option<&Subject> {
        Some(match self {
            Self::Bisect(bisect) => &bisect.method.subject,
            Self::Compare(compare) => &compare.subject,
            Self::Debuglocs(debuglocs) => &debuglocs.subject,
            Self::Watch(watch) => &watch.method.subject,
            _ => return None,
        })
    }
}
