//! Fetches the compilers that a spec names, so that they reach workers which have no network.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use perfsect_fetch::{Name, Range};
use perfsect_model::{
    Entry, Tree,
    history::{FetchedCompiler, History},
    spec::{Compiler, Question},
};
use perfsect_store::{Root, Store, Workspace};
use tempfile::TempDir;

use crate::{snapshot::Uploads, state};

/// A pool gets all releases of a list that is no longer than this. Those of a longer one are fetched by
/// a worker when the search needs them.
const MAX_SENT: usize = 8;

/// Who will need the releases between the ends.
#[derive(Clone, Copy, PartialEq)]
pub enum Workers {
    OnThisHost,
    Elsewhere,
}

/// Gives each compiler of a question its files.
pub fn fetch_all(question: &mut Question, workers: Workers, files: &mut Uploads) -> Result<()> {
    for compiler in question.compilers() {
        fetch(compiler, files)?;
    }
    let Question::Bisect(bisect) = question else { return Ok(()) };
    let Some(History::Releases(releases)) = &mut bisect.history else { return Ok(()) };
    let count = releases.len();
    for (index, release) in releases.iter_mut().enumerate() {
        let Some(name) = release.compiler.to_fetch().map(str::parse::<Name>).transpose()? else {
            continue;
        };
        let is_needed = index == 0 || index + 1 == count || !name.is_full();
        if is_needed || workers == Workers::Elsewhere && count <= MAX_SENT {
            fetch(&mut release.compiler, files)?;
            release.name = release.compiler.to_string();
        }
    }
    releases.dedup_by(|a, b| a.name == b.name);
    Ok(())
}

fn fetch(compiler: &mut Compiler, files: &mut Uploads) -> Result<()> {
    let Some(name) = compiler.to_fetch() else { return Ok(()) };
    let fetched = into_store(&name.parse()?, &files.store)?;
    let tree: Tree = files.store.get_value(fetched.tree)?;
    files.blobs.extend(tree.values().filter_map(Entry::digest).chain([fetched.tree]));
    *compiler = compiler.fetched(&fetched);
    Ok(())
}

fn into_store(name: &Name, store: &Store) -> Result<FetchedCompiler> {
    if let Some(fetched) = perfsect_fetch::known(name, store) {
        return Ok(fetched);
    }
    eprintln!("fetching {name}");
    let (_directory, sandbox) = sandbox()?;
    Ok(perfsect_fetch::fetch(name, store, &sandbox, &mut perfsect_fetch::run_here)?)
}

fn sandbox() -> Result<(TempDir, Root)> {
    let directory = tempfile::tempdir().context("cannot make a scratch directory; check TMPDIR")?;
    let root = Root::create(directory.path(), "c")?;
    Ok((directory, root))
}

/// An entry of `--releases`, or one for each build if it starts with a range. Each keeps the flags.
pub fn expand(entry: &str) -> Result<Vec<String>> {
    let (word, flags) = entry.split_at(entry.find(char::is_whitespace).unwrap_or(entry.len()));
    let range = if Name::is_meant(word) { Range::parse(word)? } else { None };
    let Some(range) = range else { return Ok(vec![entry.to_owned()]) };
    let names = perfsect_fetch::list(&range)?;
    ensure!(!names.is_empty(), "no build lies in {word}; check its ends");
    Ok(names.iter().map(|name| format!("{name}{flags}")).collect())
}

/// A fetched compiler on this host, for a command that needs no farm. Its files go with it.
pub struct Unpacked {
    pub driver: PathBuf,
    _directory: TempDir,
}

impl Unpacked {
    /// None if the word is the name of a program.
    pub fn named(word: &str) -> Result<Option<Self>> {
        if !Name::is_meant(word) {
            return Ok(None);
        }
        let store = Store::open(&state::directory(None)?.join(perfsect_coordinator::BLOBS))?;
        let _hold = store.hold()?;
        let fetched = into_store(&word.parse()?, &store)?;
        let (directory, root) = sandbox()?;
        let driver = root.tree().join(fetched.driver);
        let tree: Tree = store.get_value(fetched.tree)?;
        Workspace::new(root).sync(&store, &[&tree])?;
        Ok(Some(Self { driver, _directory: directory }))
    }
}
