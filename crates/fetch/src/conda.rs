//! Compilers from conda-forge. micromamba fetches them, checks their digests, and follows the mirrors and
//! proxies of the user's `.condarc`.
//!
//! conda's compilers come with a C library of their own, and see none of the host's libraries. So that
//! a build works as with an installed compiler, each gets a script that gives it the host's instead.

use std::{
    collections::BTreeSet,
    env::{self, consts::ARCH},
    fs,
    path::Path,
};

use perfsect_model::{Entry, ROOT, Sides, TREE, Tree};
use perfsect_store::{Root, Store};
use serde::Deserialize;
use walkdir::WalkDir;

use crate::{
    Error, Files, Name, Ran, Run,
    name::{Package, Version},
    rust,
};

const CHANNEL: [&str; 3] = ["--override-channels", "--channel", "conda-forge"];
/// Holds the scripts, and the tools that a build is to find beside them.
const FRONT: &str = "perfsect";
/// What no compile reads. It is half of the files.
const UNUSED: [&str; 8] = [
    "conda-meta",
    "etc",
    "include",
    "share",
    "sysroot",
    "llvm-exegesis",
    "rust-analyzer",
    "clippy",
];

impl Package {
    /// The package whose version is the compiler's.
    fn main(self) -> String {
        let platform = platform();
        match self {
            Self::Clang => "clangxx".into(),
            Self::Gcc => format!("gxx_impl_{platform}"),
            Self::Gfortran => format!("gfortran_impl_{platform}"),
            Self::Flang | Self::Rust => self.name().into(),
        }
    }

    /// Those that come with it, in the same version. Later ones are left out if they do not exist.
    fn extras(self) -> Vec<String> {
        match self {
            Self::Clang => ["llvm-tools", "compiler-rt", "lld"].map(str::to_owned).into(),
            Self::Flang => vec!["clang".into(), format!("flang-rt_{}", platform())],
            Self::Rust => vec![format!("rust-std-{ARCH}-unknown-linux-gnu")],
            // It would take the newest, which lacks the linker plugin of its own release.
            Self::Gfortran => vec![format!("gcc_impl_{}", platform())],
            Self::Gcc => Vec::new(),
        }
    }
}

fn platform() -> String {
    if ARCH == "x86_64" { "linux-64".into() } else { format!("linux-{ARCH}") }
}

fn micromamba() -> Result<String, Error> {
    let given = env::var_os("MAMBA_EXE").and_then(|path| which::which(path).ok());
    let found = given.or_else(|| which::which("micromamba").ok()).ok_or_else(|| {
        let advice =
            "put it on PATH or set MAMBA_EXE; it is one file, from https://mamba.readthedocs.io";
        Error::Unreachable(format!(
            "`conda:` compilers are fetched with micromamba, which is missing; {advice}"
        ))
    })?;
    Ok(found.display().to_string())
}

pub(crate) fn install(
    package: Package,
    version: &Version,
    store: &Store,
    sandbox: &Root,
    run: Run,
) -> Result<Files, Error> {
    let (name, mut extras) = (Name::Conda(package, version.clone()), package.extras());
    let versioned = |name: &String| match version.0.is_empty() {
        true => name.clone(),
        false => format!("{name}={version}"),
    };
    // A directory that exists must be an environment already.
    let _ = fs::remove_dir(sandbox.tree());
    loop {
        // The packages are kept only as blobs, which count towards the state's bound.
        let cache = format!("CONDA_PKGS_DIRS={}", sandbox.join("packages").display());
        let mut words =
            vec!["env".into(), cache, "CONDA_REGISTER_ENVS=false".into(), micromamba()?];
        words
            .extend(["create", "--quiet", "--yes"].iter().chain(&CHANNEL).map(ToString::to_string));
        words.extend(["--prefix".into(), sandbox.tree().display().to_string()]);
        // rustc would bring a GCC to link with, and the build has its own.
        words.extend((package == Package::Rust).then(|| "--no-deps".into()));
        words.extend([package.main()].iter().chain(&extras).map(versioned));
        let Ran { succeeded, output } = run(words)?;
        match output.contains("Could not solve") {
            _ if succeeded => break,
            true if extras.pop().is_some() => {}
            true => {
                return Err(Error::Missing(format!(
                    "conda-forge has no {name}; check its version"
                )));
            }
            false => return Err(failed(&name, &output)),
        }
    }
    let version = installed_version(&sandbox.tree(), &package.main())
        .ok_or_else(|| Error::Damaged(format!("micromamba did not install {name}")))?;
    let mut tree = files(store, sandbox)?;
    let driver = add_scripts(package, store, &mut tree)?;
    Ok(Files { name: Name::Conda(package, version), tree, driver })
}

fn failed(name: &Name, output: &str) -> Error {
    let last = output.lines().rfind(|line| line.contains("critical") || line.contains("error"));
    let why = last.or(output.lines().last()).unwrap_or_default().trim();
    Error::Unreachable(format!(
        "micromamba cannot get {name}: {why}; check the network and .condarc"
    ))
}

/// Each package leaves `NAME-VERSION-BUILD.json`.
fn installed_version(prefix: &Path, package: &str) -> Option<Version> {
    fs::read_dir(prefix.join("conda-meta")).ok()?.flatten().find_map(|record| {
        let name = record.file_name().into_string().ok()?;
        name.strip_prefix(package)?.strip_prefix('-')?.split('-').next()?.parse().ok()
    })
}

fn files(store: &Store, sandbox: &Root) -> Result<Tree, Error> {
    let is_used = |found: &walkdir::DirEntry| {
        let name = found.file_name().to_string_lossy();
        // Deeper down, `include` has the compiler's own headers.
        let is_outer = found.depth() == 1 || found.depth() == 2 && name != "include";
        !(is_outer && UNUSED.iter().any(|unused| name.starts_with(unused)))
    };
    let mut tree = Tree::new();
    for found in WalkDir::new(sandbox.tree()).into_iter().filter_entry(is_used) {
        let found = found.map_err(std::io::Error::from)?;
        let path = sandbox.relative(found.path()).map(str::to_owned);
        tree.extend(path.zip(sandbox.store_entry(store, found.path())?));
    }
    Ok(tree)
}

/// Returns the path of the driver.
fn add_scripts(package: Package, store: &Store, tree: &mut Tree) -> Result<String, Error> {
    // Debian keeps part of its C library where only its own GCC looks.
    let multiarch = format!("-idirafter /usr/include/{ARCH}-linux-gnu -B/usr/lib/{ARCH}-linux-gnu");
    let gnu = (format!("{ARCH}-conda-linux-gnu-"), format!("--sysroot=/ {multiarch}"));
    let llvm = (String::new(), "--sysroot=/".to_owned());
    let llvm_tools = ["llvm-profdata", "llvm-ar", "llvm-ranlib", "llvm-nm"];
    let gnu_tools = ["gcc-ar", "gcc-ranlib", "gcc-nm"];
    let (drivers, tools, (start, options)): (&[&str], &[&str], _) = match package {
        Package::Clang => (&["clang", "clang++"], &llvm_tools, llvm),
        Package::Flang => (&["flang"], &[], llvm),
        Package::Gcc => (&["gcc", "g++"], &gnu_tools, gnu),
        Package::Gfortran => (&["gfortran"], &gnu_tools, gnu),
        Package::Rust => {
            rust::expose_profdata(tree);
            return Ok("bin/rustc".into());
        }
    };
    let scripts =
        drivers.iter().map(|name| (name, &*options)).chain(tools.iter().map(|name| (name, "")));
    for (name, options) in scripts {
        if tree.contains_key(&format!("{TREE}/bin/{start}{name}")) {
            let script =
                format!("#!/bin/sh\nexec {ROOT}/{TREE}/bin/{start}{name} {options} \"$@\"\n");
            tree.insert(
                format!("{TREE}/{FRONT}/{name}"),
                Entry::Executable(store.put(script.as_bytes())?),
            );
        }
    }
    Ok(format!("{FRONT}/{}", drivers[0]))
}

#[derive(Deserialize)]
struct Search {
    result: Found,
}

#[derive(Deserialize)]
struct Found {
    #[serde(default)]
    pkgs: Vec<Build>,
}

#[derive(Deserialize)]
struct Build {
    version: String,
}

pub(crate) fn list(package: Package, ends: Sides<&Version>) -> Result<Vec<Name>, Error> {
    let mut search = std::process::Command::new(micromamba()?);
    let said = search.args(["search", "--json"]).args(CHANNEL).arg(package.main()).output()?;
    let Ok(Search { result }) = serde_json::from_slice(&said.stdout) else {
        let name = Name::Conda(package, Version::default());
        return Err(failed(&name, &String::from_utf8_lossy(&said.stderr)));
    };
    let versions = result.pkgs.iter().filter_map(|build| build.version.parse::<Version>().ok());
    let versions = BTreeSet::from_iter(versions.filter(|version| version.is_within(ends)));
    let mut names =
        Vec::from_iter(versions.into_iter().map(|version| Name::Conda(package, version)));
    if ends.good > ends.bad {
        names.reverse();
    }
    Ok(names)
}
