//! Which compiler builds a program's own history, where `--cc` does not say.

use std::path::Path;

use super::Git;

const C_FAMILY: [&str; 6] = ["c", "cc", "cpp", "cxx", "c++", "C"];

/// The likelier of `cc` and `rustc` for a directory of a commit, and the other if that may be the
/// one. The build settles it, so a wrong guess costs only time.
pub fn candidates(
    git: &Git,
    revision: &str,
    directory: &str,
    build: &str,
) -> (&'static str, Option<&'static str>) {
    let tree = git.commit(revision).map(|commit| format!("{commit}:{directory}"));
    let files = tree.and_then(|tree| {
        git.output(&["ls-tree", "--full-tree", "-r", "-z", "--name-only", &tree], "").ok()
    });
    let count = |extensions: &[&str]| {
        let all = files.iter().flat_map(|files| files.split('\0'));
        let all = all.filter_map(|file| Path::new(file).extension()?.to_str());
        all.filter(|extension| extensions.contains(extension)).count()
    };
    let mut words = build.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c));
    match count(&["rs"]) {
        _ if words.any(|word| ["cargo", "rustc"].contains(&word)) => ("rustc", Some("cc")),
        0 => ("cc", None),
        rust if rust > count(&C_FAMILY) => ("rustc", Some("cc")),
        _ => ("cc", Some("rustc")),
    }
}
