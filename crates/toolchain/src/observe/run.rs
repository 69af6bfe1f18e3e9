//! Observes a run of the benchmark, or one compile. Paths are left as they are, because the runs
//! that are timed have no tracer to change them.

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
};

use perfsect_store::Root;
use serde::{Deserialize, Serialize};

use super::{
    SandboxView,
    compilers::{ProgramKind, Programs},
};
use crate::{
    Aliases,
    trace::{
        self, Access, Accesses, Endpoint, Observer, Request, Ruling, TracedCalls, Tracee, Writing,
    },
};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Observed {
    #[serde(flatten)]
    pub accesses: Accesses,
    /// The first file of the user's own tree that it tried to write, which it could not.
    pub refused: Option<PathBuf>,
    /// What a compiler or linker wrote during the run.
    pub compiled: BTreeSet<PathBuf>,
}

pub fn observe(root: &Root, command: Command) -> io::Result<(ExitStatus, Observed)> {
    let mut observer = RunObserver {
        view: SandboxView::new(root.clone(), Aliases::of_sandbox(root)?, Vec::new()),
        host: SandboxView::new(root.clone(), Aliases::default(), Vec::new()),
        programs: Programs::default(),
        observed: Observed::default(),
    };
    Ok((trace::run(command, &mut observer)?, observer.observed))
}

struct RunObserver {
    /// As a build would see the files, and as the run does.
    view: SandboxView,
    host: SandboxView,
    programs: Programs,
    observed: Observed,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum RunRole {
    #[default]
    Benchmark,
    Compiler,
}

impl Observer for RunObserver {
    type Role = RunRole;

    const SCOPE: TracedCalls = TracedCalls::Uses;

    fn rule(&mut self, role: &mut RunRole, _: Tracee, request: &Request) -> Ruling {
        match request.access {
            Access::Write(writing) => {
                let real = self.host.resolve(request).real;
                let for_build = self.view.resolve(request).real;
                let is_the_users =
                    self.view.inside(&real).is_none() && self.view.inside(&for_build).is_some();
                let has_effect = match writing {
                    Writing::Create => !real.exists(),
                    Writing::Metadata | Writing::Remove => real.exists(),
                    Writing::Append | Writing::Overwrite => true,
                };
                if is_the_users && has_effect {
                    self.observed.refused.get_or_insert(real.to_string_lossy().into_owned().into());
                    return Ruling::Refuse;
                }
                if *role == RunRole::Compiler && real.to_str().is_some() {
                    self.observed.compiled.insert(real);
                }
            }
            Access::Execute { .. } => {
                let real = self.host.resolve(request).real;
                let program = self.programs.recognise(&request.path, &real);
                // A compiler in the sandbox is the program that is measured.
                if program != ProgramKind::Other && self.host.inside(&real).is_none() {
                    *role = RunRole::Compiler;
                }
            }
            Access::Look | Access::Read => {}
        }
        self.observed.accesses.note(&request.path, request.access);
        Ruling::Allow
    }

    fn started(&mut self, _: &mut RunRole, _: Tracee, program: &Path) {
        self.observed.accesses.note(program, Access::Read);
    }

    fn meets(&mut self, endpoint: Endpoint) {
        self.observed.accesses.endpoints.insert(endpoint);
    }
}
