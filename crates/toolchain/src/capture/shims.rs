//! Sets a sandbox up so that a build calls the side's compiler, whichever it asks for.

use std::{
    collections::BTreeSet,
    env, fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use perfsect_model::{
    Digest, Entry,
    build::Family,
    spec::{Compiler, Driver, Environment, ListedCompile},
    task::{Layout, Served},
};
use perfsect_store::{Root, Store};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{BLOBS, COMPILERS, Config, RECORDS, SERVED, SHIMS};
use crate::{Identity, Recipe, recipe};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Mode {
    Record,
    /// Hand out the objects given to [`serve`] instead of compiling them.
    Serve(Layout),
}

/// Writes the shims, and points the build's environment at them.
///
/// `wrapper` is the command that ends up in [`super::wrap`].
pub fn install(
    root: &Root,
    wrapper: &[String],
    (compiler, identity): (&Compiler, Identity),
    mode: Mode,
    environment: &mut Environment,
) -> Result<()> {
    for directory in [RECORDS, SERVED, COMPILERS, SHIMS] {
        fs::create_dir(root.join(directory))?;
    }
    let config = root.join("capture.json");
    let compiler = recipe::local(compiler, root);
    let settings = Config { root: root.clone(), compiler, identity, mode };
    fs::write(&config, serde_json::to_vec(&settings)?)?;

    let write = |directory: &str, name: &str| -> Result<String> {
        let config = config.to_string_lossy();
        let words = wrapper.iter().map(String::as_str).chain([&config, name]);
        let path = root.join(directory).join(name);
        fs::write(&path, format!("#!/bin/sh\nexec {} \"$@\"\n", shlex::try_join(words)?))?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755))?;
        Ok(path.display().to_string())
    };
    let path = environment.get("PATH").cloned().unwrap_or_default();
    for name in driver_names(&path, identity) {
        write(SHIMS, &name)?;
    }
    let mut set = |name: &str, value: String| environment.insert(name.to_owned(), value);
    set("PATH", format!("{}:{path}", root.join(SHIMS).display()));
    // A cache in front of the shims would serve one side's objects to the other.
    set("CCACHE_DISABLE", "1".into());
    if identity.family == Family::Rust {
        set("RUSTC", write(SHIMS, "rustc")?);
        set("RUSTC_WRAPPER", String::new());
        set("CARGO_INCREMENTAL", "0".into());
        return Ok(());
    }
    set("CC", write(COMPILERS, "cc")?);
    set("CXX", write(COMPILERS, "c++")?);
    // Tools that run during the build are no part of the program, and may not run if cross-compiled.
    for (variables, name) in
        [(["CC_FOR_BUILD", "HOSTCC"], "cc"), (["CXX_FOR_BUILD", "HOSTCXX"], "c++")]
    {
        if let Ok(host) = which::which_in(name, Some(&path), "/") {
            for variable in variables {
                environment.entry(variable.into()).or_insert(host.display().to_string());
            }
        }
    }
    Ok(())
}

/// The names on PATH under which a build may ask for a compiler. In a cross build, those of the
/// host's own compilers are left alone.
fn driver_names(path: &str, identity: Identity) -> BTreeSet<String> {
    let driver = Regex::new(r"^((\w+-){2,4})?(cc|c\+\+|gcc|g\+\+|clang|clang\+\+)(-[0-9.]+)?$")
        .expect("a valid pattern");
    let installed = env::split_paths(path).flat_map(fs::read_dir).flatten().flatten();
    let installed = installed.filter_map(|entry| entry.file_name().into_string().ok());
    let usual = ["cc", "c++", "gcc", "g++", "clang", "clang++"].map(str::to_owned);
    let usual = usual.into_iter().filter(|_| identity.family != Family::Rust);
    let wanted = |name: &String| {
        driver.captures(name).is_some_and(|parts| {
            let for_host = parts.get(1).is_none_or(|_| name.starts_with(env::consts::ARCH));
            for_host != identity.cross
        })
    };
    installed.chain(usual).filter(wanted).collect()
}

/// Tells the shims which object to hand out for each compile.
pub fn serve(root: &Root, store: &Store, objects: &[Served]) -> io::Result<()> {
    let theirs = Store::open(&root.join(BLOBS))?;
    for served in objects {
        let recipe: Recipe = store.get_value(served.recipe)?;
        let byproducts = recipe.byproducts.values().filter_map(Entry::digest);
        for blob in byproducts.chain([served.recipe, served.object]) {
            theirs.copy_from(store, blob)?;
        }
        for path in served_paths(root, &served.name, &served.output, &recipe.arguments) {
            fs::write(path, serde_json::to_vec(served)?)?;
        }
    }
    Ok(())
}

/// Takes in what the shims have stored.
pub fn collect_blobs(root: &Root, store: &Store) -> io::Result<()> {
    let theirs = Store::open(&root.join(BLOBS))?;
    theirs.list()?.into_iter().try_for_each(|(blob, _)| store.copy_from(&theirs, blob))
}

/// From the closest match down. A build may write one object twice with other options, as for
/// profile-guided optimisation, or give its objects other names each time.
pub(super) fn served_paths(
    root: &Root,
    source: &str,
    output: &str,
    arguments: &[String],
) -> [PathBuf; 3] {
    [(source, output, arguments), (source, output, &[]), (source, "", &[])]
        .map(|key| root.join(SERVED).join(Digest::of_value(&key).to_string()))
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
            Driver::Cxx => "$CXX".to_owned(),
            Driver::C | Driver::Rust => "$CC".to_owned(),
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
