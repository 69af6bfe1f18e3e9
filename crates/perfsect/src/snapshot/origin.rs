//! Where the user's tree lies, and how paths into it are made to follow its copies.

use std::{
    borrow::Cow,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use perfsect_model::{ROOT, TREE};

pub struct Origin {
    pub path: PathBuf,
    /// As a shell, a Makefile and a Ninja file would write it, by each name that it has.
    spellings: Vec<String>,
}

impl Origin {
    /// From `--dir`.
    pub fn new(directory: Option<&Path>) -> Result<Self> {
        let directory = directory.unwrap_or(Path::new("."));
        let shown = directory.display();
        let path =
            directory.canonicalize().with_context(|| format!("cannot open --dir {shown}"))?;
        ensure!(path.is_dir(), "--dir {shown} is not a directory");
        // A shell that came through a symlink knows the tree by that name, and so will its builds.
        let logical = std::env::var_os("PWD").map(|here| Path::new(&here).join(directory));
        let names = [Some(path.clone()), logical.and_then(|name| path::absolute(name).ok())];
        let names =
            names.into_iter().flatten().filter(|name| name.canonicalize().is_ok_and(|n| n == path));
        let mut spellings: Vec<String> = names
            .filter_map(|name| Some(name.to_str()?.trim_end_matches('/').to_owned()))
            .filter(|name| !name.is_empty())
            .flat_map(from_home)
            .flat_map(|name| [name.replace(' ', "\\ "), name.replace(' ', "$ "), name])
            .collect();
        spellings.sort();
        spellings.dedup();
        Ok(Self { path, spellings })
    }

    pub fn relocate(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.relocate_bytes(text.as_bytes())).into_owned()
    }

    pub fn relocate_bytes<'t>(&self, text: &'t [u8]) -> Cow<'t, [u8]> {
        let mut text = Cow::Borrowed(text);
        for spelling in &self.spellings {
            let (mut moved, mut copied) = (Vec::new(), 0);
            for start in memmem::find_iter(&text, spelling) {
                let end = start + spelling.len();
                if starts_path(&text[..start]) && !text.get(end).is_some_and(is_in_name) {
                    moved.extend(
                        [&text[copied..start], ROOT.as_bytes(), b"/", TREE.as_bytes()].concat(),
                    );
                    copied = end;
                }
            }
            if copied > 0 {
                moved.extend(&text[copied..]);
                text = Cow::Owned(moved);
            }
        }
        text
    }
}

/// A path, and the ways to write it from the home directory.
fn from_home(path: String) -> Vec<String> {
    let home = std::env::var("HOME").unwrap_or_default();
    let home = home.trim_end_matches('/');
    let rest = path.strip_prefix(home).filter(|rest| !home.is_empty() && rest.starts_with('/'));
    let spelt = |rest| ["~", "$HOME", "${HOME}", "$(HOME)"].map(|home| format!("{home}{rest}"));
    let spellings = rest.map(spelt);
    spellings.into_iter().flatten().chain([path]).collect()
}

fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"._-+".contains(byte) || !byte.is_ascii()
}

/// Whether a path can start after this text: at the start of a word, or after an option like `-I`.
fn starts_path(before: &[u8]) -> bool {
    let start = before.iter().rposition(|byte| !is_in_name(byte)).map_or(0, |last| last + 1);
    match &before[start..] {
        [] => true,
        word => word[0] == b'-' && !before[..start].ends_with(b"/"),
    }
}

#[cfg(test)]
mod tests {
    use perfsect_testing::seeded;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn only_the_paths_change_in_any_bytes(pieces in prop::collection::vec(any::<[u8; 3]>(), 1..5)) {
            let origin = Origin { path: "/my/tree".into(), spellings: vec!["/my/tree".into()] };
            let pieces = Vec::from_iter(pieces.iter().map(|piece| &piece[..]));
            let with = |path: &str| pieces.join(format!(" -I{path}/").as_bytes());
            let text = with("/my/tree");
            prop_assert_eq!(origin.relocate_bytes(&text), with(&format!("{ROOT}/{TREE}")));
        }
    }

    #[test]
    fn only_whole_paths_into_the_tree_move() {
        let parent = tempfile::tempdir().unwrap();
        let tree = parent.path().canonicalize().unwrap().join("my tree");
        std::fs::create_dir(&tree).unwrap();
        let (origin, tree) = (Origin::new(Some(&tree)).unwrap(), tree.display().to_string());
        let moved = |text: String| perfsect_model::relative(&origin.relocate(&text));
        assert_eq!(moved(format!("-I{tree}/a '{tree}':{tree}")), "-I./a '.':.");
        assert_eq!(moved(format!("cd {}/b", tree.replace(' ', "$ "))), "cd ./b");
        for other in [format!("{tree}2/a"), format!("/mnt{tree}"), format!("{tree}.old")] {
            assert_eq!(moved(other.clone()), other);
        }
    }
}
