//! Which variables a build refers to, and what it has written of their values. A build that needs a
//! withheld value does not go on without it.

mod written;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::PathBuf,
};

use perfsect_model::{
    spec::{
        Environment,
        environment::{Withheld, describes_session, is_read_by_tools},
    },
    task::{Failure, Fault},
};
use perfsect_store::Root;
use perfsect_toolchain::{
    environment::{Names, Used},
    trace::Accesses,
};

use crate::{
    context::Context,
    secrets::{local, not_stored},
};

/// Fails if a command, or a file that it used, refers to a variable that it did not get. It is for
/// a command that failed too, since that may be why.
pub fn check_build(
    context: &Context,
    root: &Root,
    (command, stored): (&str, &Environment),
    used: impl IntoIterator<Item = (PathBuf, Used)>,
) -> Result<References, Failure> {
    let is_withheld = |name: &str| Withheld::within(&stored[name]).is_some();
    let names = stored.keys().filter(|name| is_withheld(name) || describes_session(name));
    let names = Names::new(names.map(String::as_str));
    let mut places: BTreeMap<&str, String> = BTreeMap::new();
    places.extend(names.in_command(command).map(|name| (name, "the command".into())));
    let ours = fs::canonicalize(&context.worker.program).unwrap_or_default();
    for (path, how) in used.into_iter().filter(|(path, _)| *path != ours) {
        for name in names.in_file(&path, how) {
            places.entry(name).or_insert_with(|| root.to_shown(&path.to_string_lossy()));
        }
    }
    for name in stored.keys().filter(|name| is_withheld(name) && is_read_by_tools(name)) {
        places.entry(name).or_insert_with(|| "the toolchain".into());
    }

    let lacks = |name: &&str| context.worker.values.reveal(&stored[*name]).is_none();
    let lacking = Vec::from_iter(places.keys().copied().filter(lacks));
    if let Some(&first) = lacking.first() {
        let place = &places[first];
        let what = match Withheld::within(&stored[first]) {
            Some(Withheld::FromPool) => {
                let each = lacking.iter().map(|name| format!("{} refers to {name}", places[name]));
                let options = lacking.iter().map(|name| format!(" --pass-env {name}"));
                format!(
                    "{}; a value that may be a secret is not sent to a pool unless you give{}",
                    Vec::from_iter(each).join(", and "),
                    String::from_iter(options)
                )
            }
            Some(Withheld::NotText) => format!("{place} refers to {first}, which is not UTF-8"),
            _ => return Err(not_stored(first, place)),
        };
        return Err(Failure::broken(Fault::Withheld, what, String::new()));
    }
    let withheld = places.keys().filter(|name| is_withheld(name));
    Ok(References {
        withheld: withheld.map(|&name| (name.to_owned(), stored[name].clone())).collect(),
        has_session: places.keys().any(|name| describes_session(name)),
    })
}

pub fn used(accesses: &Accesses) -> impl Iterator<Item = (PathBuf, Used)> {
    let read = accesses.read.difference(&accesses.executed).map(|path| (path.clone(), Used::Read));
    read.chain(accesses.executed.iter().map(|path| (path.clone(), Used::Executed)))
}

/// The files that these words of a command may run.
pub fn named(root: &Root, words: &[String]) -> impl Iterator<Item = (PathBuf, Used)> {
    words.iter().map(|word| (root.tree().join(word), Used::Executed))
}

/// Takes withheld values out of the lists of variables that a build has written, and returns the
/// names of those that it has put into other files or into its commands.
pub fn check_products(
    context: &Context,
    root: &Root,
    (stored, references): (&Environment, &References),
    written: &BTreeSet<PathBuf>,
    records: Vec<PathBuf>,
) -> io::Result<BTreeSet<String>> {
    let mut withheld = stored.clone();
    withheld.retain(|_, stored| Withheld::within(stored).is_some());
    let (used, unused): (Environment, Environment) = local(&withheld, &context.worker.values, root)
        .into_iter()
        .partition(|(name, _)| references.withheld.contains_key(name));
    written::clear_lists(written, &unused)?;
    Ok(written::kept_in(written.iter().chain(&records), &used))
}

/// The variables that a build refers to.
pub struct References {
    pub withheld: Environment,
    /// Whether any describes the terminal, the login or the CI job.
    pub has_session: bool,
}
