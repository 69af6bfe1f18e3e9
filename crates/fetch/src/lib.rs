//! Compilers that are not installed: their names, the builds in a range, and their files as blobs.
//!
//! A fetched compiler is a [`Tree`], as one that `--make-compiler` has built is. So it is stored, sent to
//! workers and collected like any other.

mod conda;
mod http;
mod name;
mod rust;

use std::io;

pub use http::tls;
pub use name::{Name, Range};
use perfsect_model::{Entry, Sides, Tree, history::FetchedCompiler};
use perfsect_store::{Root, Store};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    BadName(String),
    /// There is no such build.
    #[error("{0}")]
    Missing(String),
    /// This host cannot get it. Another may.
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    Damaged(String),
    #[error("cannot store a fetched compiler: {0}")]
    Io(#[from] io::Error),
}

/// How a command ended, with all that it printed.
pub struct Ran {
    pub succeeded: bool,
    pub output: String,
}

/// Runs an installer.
pub type Run<'a> = &'a mut dyn FnMut(Vec<String>) -> io::Result<Ran>;

/// Runs it as a child of this process.
pub fn run_here(words: Vec<String>) -> io::Result<Ran> {
    let ended = std::process::Command::new(&words[0]).args(&words[1..]).output()?;
    let output = String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()).into_owned();
    Ok(Ran { succeeded: ended.status.success(), output })
}

/// What this store still has of an earlier fetch.
pub fn known(name: &Name, store: &Store) -> Option<FetchedCompiler> {
    let fetched: FetchedCompiler = store.get_value(store.labelled(&name.to_string())?).ok()?;
    let tree: Tree = store.get_value(fetched.tree).ok()?;
    let mut blobs = tree.values().filter_map(Entry::digest).chain([fetched.tree]);
    blobs.all(|blob| store.renew(blob)).then_some(fetched)
}

/// Puts a compiler into the store, unless it is [`known`]. `sandbox` is for temporary files.
pub fn fetch(
    name: &Name,
    store: &Store,
    sandbox: &Root,
    run: Run,
) -> Result<FetchedCompiler, Error> {
    if let Some(fetched) = known(name, store) {
        return Ok(fetched);
    }
    let Files { name: full, tree, driver } = match name {
        Name::Conda(package, version) => conda::install(*package, version, store, sandbox, run)?,
        Name::Rustup(channel) => rust::release(channel, store, sandbox)?,
        Name::RustcCi(commit) => rust::ci_build(commit, store, sandbox)?,
    };
    let fetched = FetchedCompiler { name: full.to_string(), tree: store.put_value(&tree)?, driver };
    let record = store.put_value(&fetched)?;
    store.label(&fetched.name, record)?;
    if name.has_version() {
        store.label(&name.to_string(), record)?;
    }
    Ok(fetched)
}

struct Files {
    /// With its full version.
    name: Name,
    tree: Tree,
    driver: String,
}

/// All that exist in a range, from its first end to its second.
pub fn list(Range(ends): &Range) -> Result<Vec<Name>, Error> {
    match (&ends.good, &ends.bad) {
        (Name::Conda(package, good), Name::Conda(_, bad)) => {
            conda::list(*package, Sides { good, bad })
        }
        _ => rust::list(ends.as_ref()),
    }
}

/// The finer builds that lead from one compiler to the next. Empty if there are none.
pub fn builds_between(ends: Sides<&Name>) -> Result<Vec<Name>, Error> {
    match (ends.good, ends.bad) {
        (Name::Rustup(good), Name::Rustup(bad)) => rust::between(Sides { good, bad }),
        _ => Ok(Vec::new()),
    }
}
