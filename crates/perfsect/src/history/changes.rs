//! What each commit of a range changes: the submodules that it moves, and the commits that it
//! takes back.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use perfsect_model::history::CommitId;

use super::{Git, SUBMODULE_MODE, Submodules};

/// What `git revert` writes before the hash.
const REVERTS: &str = "This reverts commit ";

#[derive(Default)]
pub struct Changes {
    pub submodules: Submodules,
    pub reverts: BTreeMap<CommitId, BTreeSet<CommitId>>,
}

pub fn read(git: &Git, range: &str) -> Result<Changes> {
    let oldest_first = git.output(&["rev-list", "--topo-order", "--reverse", range], "")?;
    let words = ["diff-tree", "--stdin", "-r", "-m", "--root", "-z", "--ignore-submodules=none"];
    let listing = git.output(&words, &oldest_first)?;
    let (mut changes, mut commit) = (Changes::default(), "");
    // The commits that took a file from one content to another, until one takes it back.
    let mut standing: HashMap<[&str; 3], Vec<&str>> = HashMap::new();
    let mut fields = listing.split('\0');
    while let Some(field) = fields.next() {
        let [_, mode, old, new, _] = field.split(' ').collect::<Vec<_>>()[..] else {
            commit = field;
            continue;
        };
        let path = fields.next().unwrap_or_default();
        if mode == SUBMODULE_MODE {
            changes.submodules.entry(path.into()).or_default().insert(new.to_owned());
        }
        for undone in standing.remove(&[path, new, old]).unwrap_or_default() {
            changes.reverts.entry(undone.to_owned()).or_default().insert(commit.to_owned());
        }
        standing.entry([path, old, new]).or_default().push(commit);
    }
    let grep = format!("--grep={REVERTS}");
    let messages = git.output(&["rev-list", "--format=%B%x00", &grep, range], "")?;
    let hash = |text: &str| text.chars().take_while(char::is_ascii_hexdigit).collect::<String>();
    for message in messages.split('\0') {
        let commit = hash(message.trim_start().trim_start_matches("commit "));
        for undone in message.split(REVERTS).skip(1) {
            changes.reverts.entry(hash(undone)).or_default().insert(commit.clone());
        }
    }
    Ok(changes)
}
