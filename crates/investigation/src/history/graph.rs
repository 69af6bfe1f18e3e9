//! Lays lines through a graph of commits: first along first parents, and then into a merge.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use perfsect_model::history::CommitId;

/// The parents of the commits that only one end has. All others are ancestors of both.
pub struct CommitGraph<'a>(pub &'a BTreeMap<CommitId, Vec<CommitId>>);

impl<'a> CommitGraph<'a> {
    pub fn parents(&self, commit: &str) -> &'a [CommitId] {
        self.0.get(commit).map_or(&[], Vec::as_slice)
    }

    /// Back from the good end to the base, and then forward to the bad end.
    pub fn line(&self, good: &'a str, base: &'a str, bad: &'a str) -> Vec<&'a str> {
        let mut line = self.ancestry(good, base);
        line.extend(self.ancestry(bad, base).into_iter().rev().skip(1));
        line
    }

    /// From `tip` back to `base`, by the first parent that leads there.
    fn ancestry(&self, tip: &'a str, base: &'a str) -> Vec<&'a str> {
        let (mut path, mut seen) = (vec![tip], HashSet::new());
        while let Some(&last) = path.last().filter(|last| **last != base) {
            match self.parents(last).iter().find(|parent| seen.insert(parent.as_str())) {
                Some(parent) => path.push(parent),
                None => _ = path.pop(),
            }
        }
        path
    }

    /// Adds a commit and its ancestors to a set that has the ancestors of all that it holds.
    fn gather(&self, tip: &'a str, seen: &mut HashSet<&'a str>) {
        let mut pending = vec![tip];
        while let Some(commit) = pending.pop() {
            if seen.insert(commit) {
                pending.extend(self.parents(commit).iter().map(String::as_str));
            }
        }
    }

    /// Whether `mainlines` have a commit already or, if it is a merge, all that it merges.
    pub fn is_inherited(&self, commit: &str, mainlines: &[&'a str]) -> bool {
        let mut before = HashSet::new();
        mainlines.iter().for_each(|mainline| self.gather(mainline, &mut before));
        let is_known = |commit: &str| before.contains(commit) || !self.0.contains_key(commit);
        let merged = self.parents(commit).get(1..).unwrap_or_default();
        is_known(commit) || !merged.is_empty() && merged.iter().all(|parent| is_known(parent))
    }

    /// The positions at which a line gains one of `commits`, itself or through a merge.
    pub fn arrivals(&self, line: &[&'a str], commits: &BTreeSet<CommitId>) -> Vec<usize> {
        let (mut seen, mut arrived) = (HashSet::new(), 0);
        let mut gains = |state| {
            self.gather(state, &mut seen);
            let now = commits.iter().filter(|commit| seen.contains(commit.as_str())).count();
            std::mem::replace(&mut arrived, now) < now
        };
        (0..line.len()).filter(|&position| gains(line[position])).collect()
    }

    /// The branches that a merge brings to `mainline`, each from where it left to its tip.
    pub fn branches(&self, mainline: &'a str, merge: &str) -> Vec<Vec<&'a str>> {
        let mut before = HashSet::new();
        self.gather(mainline, &mut before);
        let branch = |tip: &'a CommitId| {
            let step = |commit: &&'a str| {
                self.parents(commit)
                    .first()
                    .filter(|_| !before.contains(commit))
                    .map(String::as_str)
            };
            let mut branch: Vec<&str> = std::iter::successors(Some(tip.as_str()), step).collect();
            branch.reverse();
            branch
        };
        self.parents(merge).iter().map(branch).filter(|branch| branch.len() > 1).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a commit's letter and then its parents'.
    fn parents(words: &str) -> BTreeMap<CommitId, Vec<CommitId>> {
        let commit =
            |word: &str| (word[..1].to_owned(), word[1..].chars().map(String::from).collect());
        words.split(' ').map(commit).collect()
    }

    #[test]
    fn a_line_follows_first_parents_and_a_branch_starts_where_it_left() {
        let parents = parents("ba cb xb yx zyc dc Mdz eM");
        let graph = CommitGraph(&parents);
        assert_eq!(graph.line("a", "a", "e").concat(), "abcdMe");
        assert_eq!(graph.branches("d", "M"), [["b", "x", "y", "z"]]);
        assert_eq!(graph.branches("c", "d"), [[""; 0]; 0]);
    }

    #[test]
    fn a_good_end_that_is_off_the_first_parents_is_still_reached() {
        let merged = parents("da yx Mdy eM");
        assert_eq!(CommitGraph(&merged).line("x", "x", "e").concat(), "xyMe");
        let diverged = parents("ga hg ba cb");
        assert_eq!(CommitGraph(&diverged).line("h", "a", "c").concat(), "hgabc");
    }
}
