//! What each commit of a range changes: the submodules that it moves, and the commits that it
//! takes back.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Result, bail, ensure};
use perfsect_model::history::CommitId;

use super::{
    Git,
    packs::{SUBMODULE_MODE, Submodules},
};

/// What `git revert` writes before the hash.
const REVERTS: &str = "This reverts commit ";
/// Git shortens none further, and fewer digits could be an ordinary word.
const SHORTEST_HASH: usize = 7;

#[derive(Debug, Default, PartialEq)]
pub struct RangeChanges {
    pub submodules: Submodules,
    pub reverts: BTreeMap<CommitId, BTreeSet<CommitId>>,
}

pub fn read(git: &Git, range: &str) -> Result<RangeChanges> {
    let oldest_first = git.output(&["rev-list", "--topo-order", "--reverse", range], "")?;
    let words = ["diff-tree", "--stdin", "-r", "-m", "--root", "-z", "--ignore-submodules=none"];
    let mut changes = from_diffs(&git.output(&words, &oldest_first)?)?;
    let grep = format!("--grep={REVERTS}");
    let messages = git.output(&["rev-list", "--format=%B%x00", &grep, range], "")?;
    for (undone, commit) in named_reverts(&messages, &oldest_first.lines().collect()) {
        changes.reverts.entry(undone.into()).or_default().insert(commit.into());
    }
    Ok(changes)
}

/// Each commit's hash is followed by `:MODE MODE OLD NEW STATUS` and a path for each of its files.
fn from_diffs(listing: &str) -> Result<RangeChanges> {
    ensure!(listing.is_empty() || listing.ends_with('\0'), "git diff-tree was cut short");
    let (mut changes, mut commit) = (RangeChanges::default(), "");
    // The commits that took a file from one content to another, until one takes it back.
    let mut standing: HashMap<[&str; 3], Vec<&str>> = HashMap::new();
    let mut fields = listing.split_terminator('\0');
    while let Some(field) = fields.next() {
        if is_hash(field) {
            commit = field;
            continue;
        }
        let (mode, old, new, path) = match (&Vec::from_iter(field.split(' '))[..], fields.next()) {
            (&[_, mode, old, new, _], Some(path))
                if [commit, old, new].into_iter().all(is_hash) =>
            {
                (mode, old, new, path)
            }
            _ => bail!("git diff-tree printed {field:?}, which is neither a commit nor its change"),
        };
        if mode == SUBMODULE_MODE {
            changes.submodules.entry(path.into()).or_default().insert(new.to_owned());
        }
        for undone in standing.remove(&[path, new, old]).unwrap_or_default() {
            changes.reverts.entry(undone.to_owned()).or_default().insert(commit.to_owned());
        }
        standing.entry([path, old, new]).or_default().push(commit);
    }
    Ok(changes)
}

/// Each of `commits` that a message says is reverted, with that message's commit. People shorten
/// the hash, which counts if it fits only one.
fn named_reverts<'t>(messages: &'t str, commits: &BTreeSet<&'t str>) -> Vec<(&'t str, &'t str)> {
    let named = |text: &'t str| {
        let start = text.split(|c: char| !c.is_ascii_hexdigit()).next()?;
        let mut fitting = commits.range(start..).take_while(|commit| commit.starts_with(start));
        fitting.next().copied().filter(|_| start.len() >= SHORTEST_HASH && fitting.next().is_none())
    };
    let mut reverts = Vec::new();
    for message in messages.split('\0') {
        let Some(commit) = message.trim_start().strip_prefix("commit ").and_then(named) else {
            continue;
        };
        reverts.extend(
            message.split(REVERTS).skip(1).filter_map(named).map(|undone| (undone, commit)),
        );
    }
    reverts
}

fn is_hash(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use perfsect_testing::{damaged, seeded};
    use proptest::prelude::*;

    use super::*;

    /// Each capital from P on stands for a hash.
    fn hashed(text: &str) -> String {
        let hash = |text: String, (mark, digit): (char, char)| {
            text.replace(mark, &String::from(digit).repeat(40))
        };
        "PQXYZ".chars().zip("12abc".chars()).fold(text.to_owned(), hash)
    }

    /// Q takes back what P did to a file with an awkward name, and moves a submodule.
    const DIFFS: &str = "P\0:100644 100644 X Y M\0a b c d e\n\0\
        Q\0:100644 100644 Y X M\0a b c d e\n\0:160000 160000 X Z M\0lib\0";
    const MESSAGES: &str = "commit Q\nRevert\n\nThis reverts commit 1111111, and not \
        This reverts commit 22 or This reverts commit X.\n\0\n";

    #[test]
    fn reverts_are_known_by_their_diff_or_by_a_short_hash() {
        let [p, q, z] = ["P", "Q", "Z"].map(hashed);
        let (submodules, reverts) =
            ([("lib".into(), [z].into())], [(p.clone(), [q.clone()].into())]);
        let expected = RangeChanges { submodules: submodules.into(), reverts: reverts.into() };
        assert_eq!(from_diffs(&hashed(DIFFS)).unwrap(), expected);
        assert_eq!(named_reverts(&hashed(MESSAGES), &[&*p, &*q].into()), [(&*p, &*q)]);
        let twin = p.replacen("1111111111", "1111111110", 1);
        assert_eq!(named_reverts(&hashed(MESSAGES), &[&*p, &*q, &*twin].into()), []);
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn damaged_output_is_refused_or_names_only_commits(
            diffs in damaged(&hashed(DIFFS)),
            messages in damaged(&hashed(MESSAGES)),
        ) {
            match from_diffs(&diffs) {
                Ok(RangeChanges { submodules, reverts }) => {
                    let mut named = submodules.values().chain(reverts.values()).flatten().chain(reverts.keys());
                    prop_assert!(named.all(|commit| is_hash(commit)));
                }
                Err(error) => prop_assert!(error.to_string().contains("git diff-tree")),
            }
            let [p, q] = ["P", "Q"].map(hashed);
            let reverts = named_reverts(&messages, &[&*p, &*q].into());
            prop_assert!(reverts.iter().all(|(undone, by)| messages.contains(&undone[..SHORTEST_HASH]) && *by == q));
        }
    }
}
