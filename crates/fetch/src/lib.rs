//! Compilers that are not installed: their names, the builds in a range, and their files as blobs.
//!
//! A fetched compiler is a [`Tree`], as one that `--make-compiler` has built is. So it is stored, sent to
//! workers and collected like any other.

mod conda;
mod http;
mod name;
mod rust;

use std::{
    io,
    time::{Duration, SystemTime},
};

pub use http::tls;
pub use name::{Name, Range};
use perfsect_model::{Entry, Sides, Tree, history::FetchedCompiler};
use perfsect_store::{Root, Store};
use serde::{Deserialize, Serialize};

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

/// A name without a full version is taken to mean the same build for this long.
const STAYS_NEWEST: Duration = Duration::from_secs(24 * 3600);

/// What a name meant when it was last looked up.
#[derive(Serialize, Deserialize)]
struct Label {
    fetched: FetchedCompiler,
    checked: SystemTime,
}

impl Label {
    /// None unless the store still has all of its files.
    fn of(name: &Name, store: &Store) -> Option<Self> {
        let label: Self = store.labelled(&name.to_string())?;
        let tree: Tree = store.get_value(label.fetched.tree).ok()?;
        let mut blobs = tree.values().filter_map(Entry::digest).chain([label.fetched.tree]);
        blobs.all(|blob| store.renew(blob)).then_some(label)
    }

    fn put(fetched: FetchedCompiler, name: &Name, store: &Store) -> Result<FetchedCompiler, Error> {
        let label = Self { fetched, checked: SystemTime::now() };
        store.label(&label.fetched.name, &label)?;
        store.label(&name.to_string(), &label)?;
        Ok(label.fetched)
    }
}

/// What this store has of an earlier fetch, if the name must still mean that.
pub fn known(name: &Name, store: &Store) -> Option<FetchedCompiler> {
    let Label { fetched, checked } = Label::of(name, store)?;
    let is_recent = checked.elapsed().is_ok_and(|age| age < STAYS_NEWEST);
    (name.is_full() || is_recent).then_some(fetched)
}

/// The full name of what a name means today.
fn newest(name: &Name) -> Result<Option<Name>, Error> {
    Ok(match name {
        Name::Conda(package, version) => {
            conda::list(*package, Sides { good: version, bad: version })?.pop()
        }
        Name::Rustup(channel) => Some(rust::newest(channel)?),
        Name::RustcCi(_) => None,
    })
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
    if let Some(earlier) = Label::of(name, store) {
        match newest(name) {
            Err(Error::Unreachable(_)) => return Ok(earlier.fetched),
            full => {
                if let Some(fetched) = full?.and_then(|full| known(&full, store)) {
                    return Label::put(fetched, name, store);
                }
            }
        }
    }
    let Files { name: full, tree, driver } = match name {
        Name::Conda(package, version) => conda::install(*package, version, store, sandbox, run)?,
        Name::Rustup(channel) => rust::release(channel, store, sandbox)?,
        Name::RustcCi(commit) => rust::ci_build(commit, store, sandbox)?,
    };
    let fetched = FetchedCompiler { name: full.to_string(), tree: store.put_value(&tree)?, driver };
    Label::put(fetched, name, store)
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
