//! Which compiler builds a program's own history, where `--cc` does not say.

use perfsect_families::{language::Language, likely_compilers};

use super::Git;

/// The likeliest language for a directory of a commit, and another if that may be the
/// one. The build settles it, so a wrong guess costs only time.
pub fn candidates(
    git: &Git,
    revision: &str,
    directory: &str,
    build: &str,
) -> (&'static Language, Option<&'static Language>) {
    let tree = git.commit(revision).map(|commit| format!("{commit}:{directory}"));
    let files = tree.and_then(|tree| {
        git.output(&["ls-tree", "--full-tree", "-r", "-z", "--name-only", &tree], "").ok()
    });
    likely_compilers(files.iter().flat_map(|files| files.split('\0')), build)
}
