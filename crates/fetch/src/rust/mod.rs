//! Toolchains from Rust's distribution server, by rustup's manifests, and the builds of Rust's CI.

mod archive;
mod manifest;
mod ranges;

use std::env::consts::ARCH;

use manifest::Manifest;
use perfsect_model::{Entry, TREE, Tree};
use perfsect_store::{Root, Store};
pub(crate) use ranges::{between, list};

use crate::{Error, Files, Name, http::Server, name::Channel};

const DISTRIBUTION: Server =
    Server { variable: "RUSTUP_DIST_SERVER", usual: "https://static.rust-lang.org" };
const CI: Server =
    Server { variable: "PERFSECT_RUSTC_CI_SERVER", usual: "https://ci-artifacts.rust-lang.org" };

const NEEDED: [&str; 3] = ["rustc", "rust-std", "cargo"];
/// It has `llvm-profdata`, for profile-guided optimisation.
const LLVM_TOOLS: &str = "llvm-tools";

fn host() -> String {
    format!("{ARCH}-unknown-linux-gnu")
}

pub(crate) fn newest(channel: &Channel) -> Result<Name, Error> {
    Manifest::of(channel)?.full_channel(channel).map(Name::Rustup)
}

pub(crate) fn release(channel: &Channel, store: &Store, sandbox: &Root) -> Result<Files, Error> {
    let manifest = Manifest::of(channel)?;
    let (name, mut tree) = (Name::Rustup(manifest.full_channel(channel)?), Tree::new());
    for component in NEEDED.into_iter().chain([LLVM_TOOLS]) {
        let download = |(path, sha256)| DISTRIBUTION.download(path, Some(sha256), sandbox.path());
        let archive = manifest.archive(component).map(download).transpose()?.flatten();
        add(&name, component, archive, store, &mut tree)?;
    }
    Ok(toolchain(name, tree))
}

/// No digests are published for these. One is checked if a mirror has it, and xz has its own checksums.
pub(crate) fn ci_build(commit: &str, store: &Store, sandbox: &Root) -> Result<Files, Error> {
    let (name, mut tree) = (Name::RustcCi(commit.into()), Tree::new());
    for component in NEEDED.into_iter().chain([LLVM_TOOLS]) {
        let path = ci_archive(commit, component);
        let archive = CI.download(&path, CI.digest_of(&path)?.as_deref(), sandbox.path())?;
        add(&name, component, archive, store, &mut tree)?;
    }
    Ok(toolchain(name, tree))
}

fn ci_archive(commit: &str, component: &str) -> String {
    format!("rustc-builds/{commit}/{component}-nightly-{}.tar.xz", host())
}

fn add(
    name: &Name,
    component: &str,
    archive: Option<std::fs::File>,
    store: &Store,
    tree: &mut Tree,
) -> Result<(), Error> {
    let why = match name {
        Name::RustcCi(_) => {
            "; only merges into the main branch are built, and they are kept for 167 days"
        }
        _ => "",
    };
    match archive {
        Some(archive) => {
            archive::unpack(archive, store, tree).map_err(|error| match error.raw_os_error() {
                Some(_) => Error::Io(error),
                None => Error::Damaged(format!("cannot unpack {component} of {name}: {error}")),
            })
        }
        None if component == LLVM_TOOLS => Ok(()),
        None => Err(Error::Missing(format!("{name} has no {component} for {}{why}", host()))),
    }
}

fn toolchain(name: Name, mut tree: Tree) -> Files {
    expose_profdata(&mut tree);
    Files { name, tree, driver: "bin/rustc".into() }
}

/// A build finds the tools that lie beside rustc.
pub(crate) fn expose_profdata(tree: &mut Tree) {
    let tool = format!("lib/rustlib/{}/bin/llvm-profdata", host());
    if tree.contains_key(&format!("{TREE}/{tool}")) {
        tree.insert(format!("{TREE}/bin/llvm-profdata"), Entry::Symlink(format!("../{tool}")));
    }
}
