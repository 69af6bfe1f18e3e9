//! Sets a sandbox up so that a build calls the side's compiler, whichever it asks for.

use std::{
    collections::BTreeSet,
    env, fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use perfsect_families::{DriverName, Identity};
use perfsect_model::{
    Digest,
    spec::{Driver, Environment, ListedCompile},
    task::Layout,
};
use perfsect_store::{Root, Store};
use serde::{Deserialize, Serialize};

use super::{BLOBS, COMPILERS, Config, RECORDS, SERVED, SHIMS, bazel};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Mode {
    Record,
    /// Hand out the objects given to [`super::serve`] instead of compiling them.
    Serve(Layout),
}

/// A script that a build runs in place of a program.
pub(super) enum Shim {
    /// For the compiler of this name, or for the host's at this path.
    Compiler(String),
    /// For ccache and its like. It runs the command that it is given.
    Launcher,
}

/// Starts the names of the scripts that run the host's own compilers.
const HOST: &str = "host-";

/// Writes the shims, and points the build's environment at them.
pub fn install(config: &Config, environment: &mut Environment) -> Result<()> {
    let root = config.root();
    for directory in [RECORDS, SERVED, COMPILERS, SHIMS] {
        fs::create_dir(root.join(directory))?;
    }
    fs::write(config.path(), serde_json::to_vec(config)?)?;

    let path = environment.get("PATH").cloned().unwrap_or_default();
    for name in driver_names(&path, config.identity) {
        write_script(&root.join(SHIMS).join(&name), config.wrapping(&name))?;
    }
    for (name, tool) in companions(config, &path) {
        write_script(&root.join(SHIMS).join(name), vec![tool.display().to_string()])?;
    }
    for name in bazel::PROGRAMS {
        if let Ok(program) = which::which_in(name, Some(&path), "/") {
            write_script(&root.join(SHIMS).join(name), bazel::command(root, &program)?)?;
        }
    }
    let shim = |name: &str| -> Result<String> {
        Ok(config.write_shim(&Shim::Compiler(name.into()))?.display().to_string())
    };
    let mut set = |name: &str, value: String| environment.insert(name.to_owned(), value);
    set("PATH", format!("{}:{path}", root.join(SHIMS).display()));
    for (name, value) in WITHOUT_LAUNCHERS {
        set(name, value.into());
    }
    for name in config.identity.family.launcher_variables() {
        set(name, String::new());
    }
    for language in config.identity.family.languages() {
        let name = language.drivers[0];
        environment
            .insert(language.variable.into(), shim(config.identity.family.driver_for(language))?);
        // Tools that run during the build are no part of the program, and may not run if
        // cross-compiled.
        if !language.host_variables.is_empty()
            && let Ok(host) = which::which_in(name, Some(&path), "/")
        {
            let script = root.join(COMPILERS).join(format!("{HOST}{name}"));
            write_script(&script, vec![host.display().to_string()])?;
            for &variable in language.host_variables {
                environment.entry(variable.into()).or_insert(script.display().to_string());
            }
        }
    }
    Ok(())
}

/// The tracer takes launchers out of a build. These keep them from caching or sending a replayed
/// compile away, should the side's own script call one.
const WITHOUT_LAUNCHERS: [(&str, &str); 5] = [
    ("CCACHE_DISABLE", "1"),
    ("SCCACHE_RECACHE", "1"),
    ("BUILDCACHE_DISABLE", "true"),
    ("DISTCC_HOSTS", "localhost"),
    ("ICECC", "disable"),
];

impl Config {
    /// Returns its path.
    pub(super) fn write_shim(&self, shim: &Shim) -> Result<PathBuf> {
        let (name, words) = match shim {
            Shim::Compiler(path) if path.contains('/') => {
                (format!("{:?}", Digest::of(path.as_bytes())), self.wrapping(path))
            }
            Shim::Compiler(name) => (name.clone(), self.wrapping(name)),
            Shim::Launcher => ("launcher".into(), Vec::new()),
        };
        let path = self.root().join(COMPILERS).join(name);
        if !path.exists() {
            write_script(&path, words)?;
        }
        Ok(path)
    }

    fn wrapping(&self, name: &str) -> Vec<String> {
        [&self.wrapper[..], &[self.path().display().to_string(), name.to_owned()]].concat()
    }

    /// The name of the shim that started a process, from its arguments with a zero after each.
    pub(super) fn shim_in<'a>(&self, command_line: &'a [u8]) -> Option<&'a [u8]> {
        let mut words = command_line.split(|byte| *byte == 0).skip(self.wrapper.len());
        (words.next()? == self.path().as_os_str().as_encoded_bytes()).then(|| words.next())?
    }

    pub(super) fn is_host_shim(&self, path: &Path) -> bool {
        let name = self.view.inside(path).and_then(|path| path.to_str()?.strip_prefix(COMPILERS));
        name.is_some_and(|name| name.strip_prefix('/').is_some_and(|name| name.starts_with(HOST)))
    }
}

/// A script that runs these words with its arguments after them.
fn write_script(path: &Path, words: Vec<String>) -> Result<()> {
    let words = shlex::try_join(words.iter().map(String::as_str))?;
    fs::write(path, format!("#!/bin/sh\nexec {words} \"$@\"\n"))?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o755))?)
}

/// The names on PATH under which a build may ask for a compiler. In a cross build, those of the
/// host's own compilers are left alone.
fn driver_names(path: &str, identity: Identity) -> BTreeSet<String> {
    let usual = identity.family.languages().iter().flat_map(|language| language.drivers);
    let is_wanted = |name: &String| {
        DriverName::parse(name)
            .is_some_and(|name| identity.replaces(name) || identity.records(name))
    };
    names_on(path).chain(usual.map(ToString::to_string)).filter(is_wanted).collect()
}

/// The compiler's own tools, under each name by which a build would get another release's.
fn companions(config: &Config, path: &str) -> Vec<(String, PathBuf)> {
    let find = |name: &str| which::which_in(name, Some(path), "/").ok()?.canonicalize().ok();
    let driver = config.compiler.program.last().and_then(|program| find(program));
    let mut tools = driver.map_or(Vec::new(), |driver| config.identity.family.companions(&driver));
    tools.retain(|(_, tool)| tool.is_file());
    let usual = tools.iter().map(|(name, _)| name.to_string());
    let replaced = |name: String| {
        let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-');
        let (_, tool) = tools.iter().find(|(usual, _)| *usual == unversioned)?;
        (find(&name) != tool.canonicalize().ok()).then(|| (name, tool.clone()))
    };
    names_on(path).chain(usual).filter_map(replaced).collect()
}

fn names_on(path: &str) -> impl Iterator<Item = String> {
    let installed = env::split_paths(path).flat_map(fs::read_dir).flatten().flatten();
    installed.filter_map(|entry| entry.file_name().into_string().ok())
}

/// Takes in what the shims have stored.
pub fn collect_blobs(root: &Root, store: &Store) -> io::Result<()> {
    let theirs = Store::open(&root.join(BLOBS))?;
    theirs.list()?.into_iter().try_for_each(|(blob, _)| store.copy_from(&theirs, blob))
}

/// A shell command that runs the entries of a compile_commands.json on several cores.
pub fn listed_compiles_script(
    root: &Root,
    compiles: &[ListedCompile],
    cores: usize,
) -> Result<String> {
    let mut commands = Vec::new();
    for compile in compiles {
        let arguments: Vec<String> = compile.arguments.iter().map(|w| root.to_local(w)).collect();
        let directory = PathBuf::from(root.to_local(&compile.directory));
        // The build system that wrote the list would have made the directories.
        for pair in arguments.windows(2).filter(|pair| pair[0] == "-o" || pair[0] == "-MF") {
            let parent = directory.join(Path::new(&pair[1]).parent().unwrap_or(Path::new("")));
            if root.relative(&parent).is_some() {
                fs::create_dir_all(parent)?;
            }
        }
        fs::create_dir_all(&directory)?;
        let driver = match &compile.driver {
            Driver::Host(program) => shlex::try_quote(&root.to_local(program))?.into_owned(),
            Driver::Cxx => "${CXX:-c++}".to_owned(),
            Driver::Main => "${CC:-cc}".to_owned(),
        };
        let directory = directory.to_string_lossy();
        let words = shlex::try_join(arguments.iter().map(String::as_str))?;
        commands.push(format!(
            "cd {} && {driver} {words} || exit 255\0",
            shlex::try_quote(&directory)?
        ));
    }
    let list = root.join("listed-compiles");
    fs::write(&list, commands.concat())?;
    Ok(format!("xargs -0 -r -n 1 -P {cores} sh -c < {}", list.display()))
}
