//! Observes a whole build. It sees its copy at the tree's own path, gets the side's compiler
//! whichever it executes, and cannot write the user's files.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    env,
    ffi::OsString,
    fs, io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
};

use perfsect_families::DriverName;
use perfsect_model::spec::Driver;
use perfsect_store::Root;
use serde::{Deserialize, Serialize};

use super::{Config, Shim, libtool};
use crate::{
    environment::Used,
    fingerprint::is_among_devices,
    observe::{
        Resolved, SandboxView,
        compilers::{ProgramKind, Programs},
        guard::{self, Guard},
    },
    trace::{self, Access, Accesses, Observer, Request, Ruling, TracedCalls, Tracee},
};

/// What the build did, beside what the shims record of its compiles and links.
#[derive(Default, Serialize, Deserialize)]
pub struct BuildAccesses {
    /// The host's files that it read or executed, and did not write.
    pub read: BTreeSet<PathBuf>,
    /// Those that it only asked about.
    pub looked_at: BTreeSet<PathBuf>,
    /// The sandbox's files that the build's own tools asked about or read, as make does to decide
    /// what to do.
    pub considered: BTreeSet<String>,
    /// The same for the host's objects, and for its files behind the sandbox's symlinks.
    pub considered_outside: BTreeSet<PathBuf>,
    /// The writes that were refused, in order.
    pub refused: Vec<Refused>,
    /// What it made outside the sandbox.
    pub created: BTreeSet<PathBuf>,
    /// Those of them that a compiler read.
    pub compiled_from: BTreeSet<PathBuf>,
    /// What a compiler wrote outside the sandbox, and the build did not remove.
    pub compiled_to: BTreeSet<PathBuf>,
    /// All that it read or executed, in the sandbox too. These may refer to variables.
    pub used: BTreeMap<PathBuf, Used>,
    /// What it wrote in its tree.
    pub written: BTreeSet<PathBuf>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Refused {
    pub path: PathBuf,
    /// The symlink of the sandbox that led there, unless `--data` put it there.
    pub through: Option<String>,
}

/// What one compile or link did.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct StepAccesses {
    pub accesses: Accesses,
    /// It named a file by the user's own path for it.
    pub was_redirected: bool,
}

/// Where a shim asks for the accesses of the programs that it has run since it last asked.
pub(super) fn mailbox(config: &Config, shim: u32) -> PathBuf {
    config.view.root().join(format!("tmp/accesses-{shim}"))
}

impl BuildAccesses {
    fn path(root: &Root) -> PathBuf {
        root.join("observed.json")
    }

    /// What [`observe`] left in a sandbox. Nothing, if it was stopped.
    pub fn of_sandbox(root: &Root) -> io::Result<Self> {
        match fs::read(Self::path(root)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            bytes => Ok(serde_json::from_slice(&bytes?)?),
        }
    }
}

/// Runs a shell command in a sandbox that [`super::install`] has set up.
pub fn observe(config: &Path, command: &str) -> io::Result<ExitStatus> {
    let config = Config::read(config)?;
    let ours = fs::metadata("/proc/self/exe")?;
    let mut observer = BuildObserver {
        view: config.view.clone(),
        guard: Guard::new(command, fs::metadata(config.view.root().path())?.created().ok()),
        programs: Programs::default(),
        ours: (ours.dev(), ours.ino()),
        steps: HashMap::new(),
        host: HashMap::new(),
        settled: HashMap::new(),
        written: HashSet::new(),
        used: HashMap::new(),
        linked: HashSet::new(),
        observed: BuildAccesses::default(),
        config,
    };
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", command]);
    let status = trace::run(shell, &mut observer)?;
    if status.success() {
        let written = observer.written.iter().map(Path::new);
        let written = written.filter(|path| observer.view.inside(path).is_some());
        for link in Vec::from_iter(written.filter_map(libtool::delayed_link)) {
            // One that fails would fail for the user too, and need not be the benchmark's.
            trace::run(link, &mut observer)?;
        }
    }
    let path = BuildAccesses::path(observer.view.root());
    fs::write(path, serde_json::to_vec(&observer.conclude())?)?;
    Ok(status)
}

struct BuildObserver {
    config: Config,
    view: SandboxView,
    guard: Guard,
    programs: Programs,
    /// The device and inode of this program, which the shims run.
    ours: (u64, u64),
    /// By the shim that runs the step.
    steps: HashMap<u32, StepAccesses>,
    /// How each of the host's paths was used, as it was asked for.
    host: HashMap<OsString, Use>,
    /// Those of them that need no ruling, and no further note unless they are used in a new way.
    /// Every compile asks for the same headers and libraries, so most stops are for these.
    settled: HashMap<OsString, Settled>,
    /// Without symlinks.
    written: HashSet<OsString>,
    /// Those of them that a compile or link wrote.
    linked: HashSet<PathBuf>,
    /// Without symlinks.
    used: HashMap<OsString, Used>,
    observed: BuildAccesses,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Use {
    LookedAt,
    Read,
    Executed,
    Written,
}

/// The ways in which a path has been used, each as the bit that [`Settled::way`] gives.
#[derive(Default)]
struct Settled(u8);

impl Settled {
    /// None for a write or an exec, which is always ruled on.
    fn way(request: &Request) -> Option<u8> {
        let access = [Access::Look, Access::Read].iter().position(|a| *a == request.access)?;
        Some(1 << (2 * access + usize::from(request.follows)))
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum BuildRole {
    /// make, a script or any other tool of the build.
    #[default]
    Build,
    /// The host's compiler, making a tool for the build to run.
    HostCompiler,
    /// Our own wrapper, and the compiler that it runs, which is told from it by `shim`.
    Step { shim: u32, calls_linker: bool, has_reached_compiler: bool },
}

impl Observer for BuildObserver {
    type Role = BuildRole;

    const SCOPE: TracedCalls = TracedCalls::UsesAndLooks;

    fn rule(&mut self, role: &mut BuildRole, tracee: Tracee, request: &Request) -> Ruling {
        if self.is_settled(request) {
            if let BuildRole::Step { shim, .. } = *role
                && request.access == Access::Read
                && shim != tracee.id()
            {
                self.steps.entry(shim).or_default().accesses.note(&request.path, request.access);
            }
            return Ruling::Allow;
        }
        let mut found = self.view.resolve(request);
        if matches!(request.access, Access::Write(_)) && self.may_change_host(&found.real) {
            self.settled.clear();
        }
        if let BuildRole::Step { shim, .. } = *role
            && shim == tracee.id()
        {
            self.answer_shim(shim, request);
            // It resolves a compiler's paths for itself, and must see the sandbox as it is.
            let moved = found.moved.filter(|_| request.access != Access::Look);
            return moved.map_or(Ruling::Allow, Ruling::Redirect);
        }
        match request.access {
            Access::Write(_) if !self.permits(*role, request, &found) => return Ruling::Refuse,
            Access::Write(writing) => {
                self.note_output(*role, &found.real, writing);
                self.written.insert(found.real.clone().into());
                self.linked
                    .extend(matches!(role, BuildRole::Step { .. }).then(|| found.real.clone()));
            }
            Access::Execute { arguments } => {
                if let Some(shim) = self.substitute(role, request, &found, (tracee, arguments)) {
                    return self.config.write_shim(&shim).map_or(Ruling::Refuse, Ruling::Redirect);
                }
            }
            Access::Look | Access::Read => {}
        }
        self.note(*role, request, &found);
        if self.config.hidden.contains(&found.real) {
            return Ruling::Redirect(self.view.root().join("hidden/file"));
        }
        self.settle(request, &found);
        // A path that ends in a slash must name a directory.
        if let Some(moved) = &mut found.moved
            && request.path.as_os_str().as_bytes().ends_with(b"/")
        {
            moved.push("");
        }
        found.moved.map_or(Ruling::Allow, Ruling::Redirect)
    }

    fn started(&mut self, role: &mut BuildRole, tracee: Tracee, program: &Path) {
        let may_wrap = !matches!(role, BuildRole::Step { calls_linker: false, .. });
        let is_ours = || {
            let running = fs::metadata(format!("/proc/{}/exe", tracee.id()));
            running.is_ok_and(|file| (file.dev(), file.ino()) == self.ours)
        };
        if may_wrap
            && is_ours()
            && let Some(name) = self.config.shim_in(&tracee.command_line().unwrap_or_default())
        {
            let identity = self.config.identity;
            let driver = identity.driver(&String::from_utf8_lossy(name));
            let calls_linker = driver == Driver::Main && identity.family.crates().is_some();
            *role =
                BuildRole::Step { shim: tracee.id(), calls_linker, has_reached_compiler: false };
            self.steps.remove(&tracee.id());
            return;
        }
        let request = Request { path: program.to_owned(), access: Access::Read, follows: true };
        self.note(*role, &request, &Resolved { real: program.to_owned(), ..Resolved::default() });
    }
}

impl BuildObserver {
    fn is_settled(&self, request: &Request) -> bool {
        let known = Settled::way(request).zip(self.settled.get(request.path.as_os_str()));
        known.is_some_and(|(way, Settled(ways))| ways & way != 0)
    }

    /// Remembers a request for one of the host's files whose notes are the same for every process.
    fn settle(&mut self, request: &Request, found: &Resolved) {
        if let Some(way) = Settled::way(request)
            && found.moved.is_none()
            && !found.met_sandbox
            && !is_object(&request.path)
            && !self.guard.has_created(&found.real)
        {
            self.settled.entry(request.path.clone().into()).or_default().0 |= way;
        }
    }

    fn may_change_host(&self, written: &Path) -> bool {
        self.view.inside(written).is_none() && !is_among_devices(written)
    }

    fn answer_shim(&mut self, shim: u32, request: &Request) {
        if request.access == Access::Read && request.path == mailbox(&self.config, shim) {
            let step = self.steps.remove(&shim).unwrap_or_default();
            // The shim is about to read the file, and reports it if that is not there.
            let _ = serde_json::to_vec(&step).map(|json| fs::write(&request.path, json));
        }
    }

    fn permits(&mut self, role: BuildRole, request: &Request, found: &Resolved) -> bool {
        let Access::Write(writing) = request.access else { return true };
        if self.view.inside(&found.real).is_some() {
            return true;
        }
        let is_hidden = self.config.hidden.contains(&found.real);
        let is_permitted = match (&found.exit, role) {
            _ if is_hidden => false,
            (Some(_), _) => {
                let exists = found.real.symlink_metadata().is_ok();
                is_among_devices(&found.real)
                    || exists && writing == trace::Writing::Create
                    || !exists && writing == trace::Writing::Remove
            }
            // The user's script around their compiler may keep a log. Replays run it too.
            (None, BuildRole::Step { has_reached_compiler: false, .. }) => true,
            (None, _) => self.guard.permits(&found.real, writing),
        };
        if !is_permitted {
            let path = found.real.to_string_lossy().into_owned().into();
            let through = found.exit.clone().filter(|_| !found.is_data);
            self.observed.refused.push(Refused { path, through });
        }
        is_permitted
    }

    /// The shim to run in place of a program, if that is a compiler which the side's must replace.
    fn substitute(
        &mut self,
        role: &mut BuildRole,
        request: &Request,
        found: &Resolved,
        (tracee, arguments): (Tracee, u64),
    ) -> Option<Shim> {
        if self.config.is_host_shim(&found.real) && *role == BuildRole::Build {
            *role = BuildRole::HostCompiler;
        }
        // A compiler that the build has made is the program under test, or a stage of it.
        if self.linked.contains(&found.real) {
            return None;
        }
        let name = request.path.file_name()?.to_str()?;
        let identity = self.config.identity;
        let program = match found.real.exists() {
            true => self.programs.recognise(&request.path, &found.real),
            // rustc looks for its linker in a directory of its own first, and must not find it there.
            false if *role != BuildRole::Build => return None,
            // A configured tree may name a compiler that this worker lacks. A search of PATH finds
            // the shims first, so it comes here only for a name that they leave alone.
            false => ProgramKind::Driver(
                DriverName::parse(name)
                    .filter(|driver| identity.replaces(*driver) && !is_on_path(&request.path))?,
            ),
        };
        let is_query =
            || tracee.argument(arguments, 1).is_none_or(|w| w.as_bytes().starts_with(b"-"));
        match (program, role) {
            (ProgramKind::Other, _) => None,
            (ProgramKind::Launcher, _) => (!is_query()).then_some(Shim::Launcher),
            (_, BuildRole::HostCompiler) => None,
            // Such as the linker of a Rust build, or the C compiler of its build scripts.
            (
                ProgramKind::Driver(driver),
                BuildRole::Build | BuildRole::Step { calls_linker: true, .. },
            ) if identity.records(driver) => {
                Some(Shim::Compiler(request.path.to_str()?.to_owned()))
            }
            (_, BuildRole::Step { has_reached_compiler, .. }) => {
                *has_reached_compiler = true;
                None
            }
            (ProgramKind::Driver(driver), BuildRole::Build) => {
                identity.replaces(driver).then(|| Shim::Compiler(name.to_owned()))
            }
        }
    }

    fn note_output(&mut self, role: BuildRole, path: &Path, writing: trace::Writing) {
        if writing == trace::Writing::Remove {
            self.observed.compiled_to.remove(path);
        } else if writing == trace::Writing::Overwrite
            && matches!(role, BuildRole::Step { has_reached_compiler: true, .. })
            && self.view.inside(path).is_none()
            && guard::is_temporary(path)
        {
            self.observed.compiled_to.extend(path.to_str().map(PathBuf::from));
        }
    }

    fn note(&mut self, role: BuildRole, request: &Request, found: &Resolved) {
        let path = found.moved.as_deref().unwrap_or(&request.path);
        let is_considered = role == BuildRole::Build && !matches!(request.access, Access::Write(_));
        if let BuildRole::Step { shim, .. } = role {
            let step = self.steps.entry(shim).or_default();
            step.was_redirected |= found.moved.is_some() && request.access == Access::Read;
            step.accesses.note(path, request.access);
            // It may have come by a symlink of the tree, which a replay needs too.
            if found.moved.is_some()
                && request.path.starts_with(self.view.root().tree())
                && !request.path.iter().any(|part| part == "..")
            {
                step.accesses.note(&request.path, request.access);
            }
            if request.access == Access::Read
                && matches!(role, BuildRole::Step { has_reached_compiler: true, .. })
                && self.guard.has_created(&found.real)
            {
                self.observed.compiled_from.extend(found.real.to_str().map(PathBuf::from));
            }
        }
        match request.access {
            Access::Read if !self.used.contains_key(found.real.as_os_str()) => {
                self.used.insert(found.real.clone().into(), Used::Read);
            }
            Access::Execute { .. } => {
                _ = self.used.insert(found.real.clone().into(), Used::Executed)
            }
            _ => {}
        }
        if let Some(inside) = self.view.inside(&found.real) {
            if let Some(inside) = inside.to_str().filter(|_| is_considered)
                && !self.observed.considered.contains(inside)
            {
                self.observed.considered.insert(inside.to_owned());
            }
            return;
        }
        // A path through the sandbox will not be there when the cache is next asked.
        let path = if self.view.inside(path).is_some() { &found.real } else { path };
        let usage = match request.access {
            Access::Look => Use::LookedAt,
            Access::Read => Use::Read,
            Access::Execute { .. } => Use::Executed,
            Access::Write(_) => Use::Written,
        };
        match self.host.get_mut(path.as_os_str()) {
            Some(known) if *known >= usage => {}
            Some(known) => *known = usage,
            None => _ = self.host.insert(path.into(), usage),
        }
        let may_be_stale = found.exit.is_some() || is_object(path);
        if is_considered && may_be_stale && found.real.to_str().is_some() {
            self.observed.considered_outside.insert(found.real.clone());
        }
    }

    fn conclude(self) -> BuildAccesses {
        let Self { mut observed, host, written, used, guard, view, .. } = self;
        let is_text = |path: &PathBuf| path.to_str().is_some();
        let used = used.into_iter().map(|(path, how)| (PathBuf::from(path), how));
        observed.used = used.filter(|(path, _)| is_text(path)).collect();
        let tree = view.root().tree();
        let in_tree = written.iter().map(PathBuf::from).filter(|path| path.starts_with(&tree));
        observed.written = in_tree.filter(is_text).collect();
        observed.looked_at.extend(view.symlinks().map(PathBuf::from).filter(is_text));
        observed.created = guard.created.into_iter().filter(is_text).collect();
        for (path, usage) in host.into_iter().filter(|(path, _)| !written.contains(path)) {
            let path = PathBuf::from(path);
            if !is_text(&path) || path.ancestors().any(|above| observed.created.contains(above)) {
                continue;
            }
            match usage {
                Use::LookedAt => _ = observed.looked_at.insert(path),
                Use::Read => _ = observed.read.insert(path),
                Use::Executed => {
                    observed.considered_outside.remove(&path);
                    observed.read.insert(path);
                }
                Use::Written => {}
            }
        }
        observed
    }
}

fn is_object(path: &Path) -> bool {
    path.as_os_str().as_bytes().ends_with(b".o")
}

fn is_on_path(program: &Path) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).any(|directory| Some(&*directory) == program.parent())
}
