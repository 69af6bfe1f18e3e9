//! What a build has written of the values that were withheld from its spec. Its files are about to
//! be stored.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use memchr::memmem;
use perfsect_model::spec::{Environment, environment::is_distinct};

use crate::secrets::hide;

/// No list of variables is part of a longer file, and searching each would slow every build.
const LONGEST_LOG: u64 = 16 << 20;

/// What may stand between a name and its value: as env, export, `make -p`, JSON and Python write it.
const BETWEEN: [&str; 7] = ["=", "='", "=\"", " = ", "\": \"", "\":\"", "': '"];

/// A file that lists a variable which the build has no use for is a list of them all, as from
/// `env > build.log`. It is left with `${NAME}` for each value.
pub fn clear_lists(files: &BTreeSet<PathBuf>, unused: &Environment) -> io::Result<()> {
    let is_short = |path: &&PathBuf| path.metadata().is_ok_and(|file| file.len() <= LONGEST_LOG);
    for path in files.iter().filter(|_| !unused.is_empty()).filter(is_short) {
        let Some(bytes) = contents(path).filter(|bytes| !bytes.contains(&0)) else { continue };
        let is_listed = |(name, value): (&String, &String)| {
            memmem::find_iter(&bytes, name).any(|at| {
                let rests = BETWEEN
                    .map(|between| bytes[at + name.len()..].strip_prefix(between.as_bytes()));
                rests.into_iter().flatten().any(|rest| rest.starts_with(value.as_bytes()))
            })
        };
        if unused.iter().any(is_listed) {
            rewrite(path, hide(&String::from_utf8_lossy(&bytes)).as_bytes())?;
        }
    }
    Ok(())
}

/// The names of the variables whose values are in one of these files.
pub fn kept_in<'p>(
    files: impl Iterator<Item = &'p PathBuf>,
    used: &Environment,
) -> BTreeSet<String> {
    let mut sought = Vec::from_iter(used.iter().filter(|(name, value)| is_distinct(name, value)));
    let mut found = BTreeSet::new();
    for path in files {
        if let Some(bytes) = (!sought.is_empty()).then(|| contents(path)).flatten() {
            let here = sought
                .extract_if(.., |(_, value)| memmem::find(&bytes, value.as_bytes()).is_some());
            found.extend(here.map(|(name, _)| name.clone()));
        }
    }
    found
}

/// Never of a file that a symlink leads to, which may be the user's.
fn contents(path: &Path) -> Option<Vec<u8>> {
    path.symlink_metadata().ok().filter(|file| file.is_file()).and_then(|_| fs::read(path).ok())
}

/// The file may be read-only.
fn rewrite(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let permissions = path.metadata()?.permissions();
    fs::remove_file(path)?;
    fs::write(path, bytes)?;
    fs::set_permissions(path, permissions)
}
