//! Observes the build of a compiler, to learn what it depends on. Nothing is changed or refused.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    io,
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
};

use perfsect_store::Root;
use serde::{Deserialize, Serialize};

use super::{
    SandboxView,
    compilers::{ProgramKind, Programs},
    guard,
};
use crate::{
    Aliases,
    products::is_source,
    trace::{self, Access, Observer, Request, Ruling, TracedCalls, Tracee},
};

#[derive(Default, Serialize, Deserialize)]
pub struct Dependencies {
    /// The sandbox's files that were read, without symlinks.
    pub files: Vec<PathBuf>,
    /// For each source that was compiled, what its compiles read. Both are places in `files`.
    pub compiles: BTreeMap<usize, BTreeSet<usize>>,
    /// The host's files that were read or executed, but for caches and what was written.
    pub host: BTreeSet<PathBuf>,
    /// Those of either kind that were executed.
    pub executed: BTreeSet<PathBuf>,
}

pub fn observe(root: &Root, command: Command) -> io::Result<(ExitStatus, Dependencies)> {
    let mut observer = DependencyObserver {
        view: SandboxView::new(root.clone(), Aliases::default(), Vec::new()),
        programs: Programs::default(),
        places: HashMap::new(),
        written: BTreeSet::new(),
        found: Dependencies::default(),
    };
    let status = trace::run(command, &mut observer)?;
    let DependencyObserver { mut found, written, .. } = observer;
    let caches = guard::caches();
    // Among their downloads, cargo and rustup keep compilers.
    let is_tool = |path: &Path| path.iter().any(|part| part == "bin" || part == "toolchains");
    found.host.retain(|path| {
        !path.ancestors().any(|above| written.contains(above))
            && (is_tool(path) || !caches.iter().any(|cache| path.starts_with(cache)))
    });
    Ok((status, found))
}

struct DependencyObserver {
    view: SandboxView,
    programs: Programs,
    places: HashMap<PathBuf, usize>,
    /// Outside the sandbox.
    written: BTreeSet<PathBuf>,
    found: Dependencies,
}

#[derive(Clone, Copy, Default)]
enum DependencyRole {
    #[default]
    Build,
    /// With the first source that it has opened.
    Compiler(Option<usize>),
}

impl Observer for DependencyObserver {
    type Role = DependencyRole;

    const SCOPE: TracedCalls = TracedCalls::Uses;

    fn rule(&mut self, role: &mut DependencyRole, _: Tracee, request: &Request) -> Ruling {
        let real = self.view.resolve(request).real;
        let Some(text) = real.to_str() else { return Ruling::Allow };
        if matches!(request.access, Access::Execute { .. }) {
            self.found
                .executed
                .extend([text].into_iter().chain(request.path.to_str()).map(PathBuf::from));
            if self.programs.recognise(&request.path, &real) != ProgramKind::Other {
                *role = DependencyRole::Compiler(None);
            }
        }
        match (request.access, self.view.inside(&real)) {
            (Access::Write(_), Some(_)) => {}
            // `mkdir -p` asks for each directory above the one that it makes.
            (Access::Write(_), None) => self.written.extend((!real.is_dir()).then_some(real)),
            (_, None) if self.view.inside(&request.path).is_some() => {
                _ = self.found.host.insert(real)
            }
            (_, None) => self.found.host.extend(request.path.to_str().map(PathBuf::from)),
            (_, Some(_)) if real.is_file() => {
                let is_compiled = is_source(text);
                let place = *self.places.entry(real).or_insert_with_key(|path| {
                    self.found.files.push(path.clone());
                    self.found.files.len() - 1
                });
                if let DependencyRole::Compiler(source) = role {
                    *source = source.or(is_compiled.then_some(place));
                    source
                        .iter()
                        .for_each(|s| _ = self.found.compiles.entry(*s).or_default().insert(place));
                }
            }
            (_, Some(_)) => {}
        }
        Ruling::Allow
    }

    fn started(&mut self, _: &mut DependencyRole, _: Tracee, program: &Path) {
        if self.view.inside(program).is_none() {
            self.found.host.extend(program.to_str().map(PathBuf::from));
        }
    }
}
