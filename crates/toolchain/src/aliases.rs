//! The user's own paths for what a sandbox holds a copy of.
//!
//! A tree carries them in one file beside it. While a build runs, the tracer sends each use of such
//! a path to the copy. A replay or a timed run is not traced, so there the paths are rewritten.

use std::{
    borrow::Cow,
    collections::BTreeSet,
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use memchr::memmem;
use perfsect_model::{Entry, ROOT, TREE, Tree};
use perfsect_store::{Root, Store};
use serde::{Deserialize, Serialize};

const FILE: &str = "aliases.json";

/// A larger file is data, not a script with paths to rewrite.
const LARGEST_REWRITTEN: u64 = 256 << 20;

/// A file with a zero byte this early is not read any further.
const HEAD: u64 = 4096;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Aliases {
    /// The first is the tree's own, without symlinks.
    pub(crate) all: Vec<Alias>,
    /// Files of the repository outside the tree that are not the same at each commit.
    pub varying: BTreeSet<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Alias {
    pub path: PathBuf,
    /// Where the copy lies, from the sandbox's root.
    pub place: String,
    /// The path as a shell, a Makefile and a Ninja file would write it.
    spellings: Vec<String>,
}

impl Aliases {
    /// `home` is the user's home directory, from which they may write a path.
    pub fn add(&mut self, path: &Path, place: &str, home: Option<&Path>) {
        let Some(text) = path.to_str().filter(|_| path.parent().is_some()) else { return };
        let text = text.trim_end_matches('/');
        let rest = home.filter(|home| home.parent().is_some() && *home != path);
        let rest = rest.and_then(|home| Path::new(text).strip_prefix(home).ok());
        let from_home = |rest: &Path| {
            ["~", "$HOME", "${HOME}", "$(HOME)"].map(|home| format!("{home}/{}", rest.display()))
        };
        let names = rest.into_iter().flat_map(from_home).chain([text.to_owned()]);
        let escaped = |name: String| [name.replace(' ', "\\ "), name.replace(' ', "$ "), name];
        let spellings = BTreeSet::from_iter(names.flat_map(escaped)).into_iter().collect();
        if self.all.iter().all(|known| known.path != path) {
            self.all.push(Alias { path: text.into(), place: place.into(), spellings });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn put_into(&self, tree: &mut Tree, store: &Store) -> io::Result<()> {
        tree.insert(FILE.into(), Entry::File(store.put_value(self)?));
        Ok(())
    }

    /// Those that a tree carries, if any.
    pub fn of_tree(tree: &Tree, store: &Store) -> io::Result<Self> {
        tree.get(FILE).and_then(Entry::digest).map_or(Ok(Self::default()), |b| store.get_value(b))
    }

    /// Those of the tree that is laid out in a sandbox, if any.
    pub fn of_sandbox(root: &Root) -> io::Result<Self> {
        match fs::read(root.join(FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            bytes => Ok(serde_json::from_slice(&bytes?)?),
        }
    }

    /// GCC names a profile after the whole path of its object, with `#` for each `/`. This is the
    /// name that it looks for in a sandbox, if it gave `name` in the user's own build.
    pub fn profile_name(&self, name: &str, root: &Root) -> Option<String> {
        let mangled = |path: &Path| format!("{}#", path.display()).replace('/', "#");
        self.all.iter().filter(|_| name.ends_with(".gcda")).find_map(|alias| {
            let rest = name.strip_prefix(&mangled(&alias.path))?;
            Some(mangled(&root.join(&alias.place)) + rest)
        })
    }

    /// Where the sandbox has the copy of one of the user's files, from its root.
    pub fn place_of(&self, path: &Path) -> Option<PathBuf> {
        let place = |a: &Alias| Some(Path::new(&a.place).join(path.strip_prefix(&a.path).ok()?));
        self.all.iter().find_map(place)
    }

    /// Whether the user's tree lies in this directory.
    pub fn holds_tree(&self, directory: &Path) -> bool {
        self.all.first().is_some_and(|tree| tree.path.starts_with(directory))
    }

    /// Text in its stored form, with the user's paths leading to the copy.
    pub fn relocate(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.relocate_bytes(text.as_bytes(), &Tree::new())).into_owned()
    }

    /// What `--data` names stays in the user's tree, behind a symlink at its place in the copy.
    pub fn is_data(&self, link: &str, target: &Path) -> bool {
        self.place_of(target).is_some_and(|place| place == Path::new(link))
    }

    /// Relocates a tree's symlinks, and each text file that `is_wanted` by its path. A path of
    /// another length would break a binary file. A script whose interpreter lies in the tree is
    /// always wanted, because the kernel opens that where no tracer sees it.
    pub fn relocate_files(
        &self,
        tree: &Tree,
        store: &Store,
        is_wanted: impl Fn(&str) -> bool,
    ) -> io::Result<Tree> {
        let mut relocated = tree.clone();
        for (path, entry) in &mut relocated {
            let is_wanted = path != FILE && is_wanted(path);
            let blob = match entry {
                _ if self.is_empty() => break,
                Entry::Symlink(target) if !self.is_data(path, Path::new(target)) => {
                    *target = self.relocate(target);
                    continue;
                }
                Entry::File(blob) if is_wanted => blob,
                Entry::Executable(blob) => blob,
                _ => continue,
            };
            let (mut reader, mut bytes) = (store.reader(*blob)?, Vec::new());
            reader.by_ref().take(HEAD).read_to_end(&mut bytes)?;
            let first_line = bytes.split(|byte| *byte == b'\n').next().unwrap_or_default();
            let names_interpreter =
                |line: &[u8]| matches!(self.relocate_bytes(line, tree), Cow::Owned(_));
            if !(is_wanted || first_line.strip_prefix(b"#!").is_some_and(names_interpreter)) {
                continue;
            }
            if !bytes.contains(&0)
                && (reader.take(LARGEST_REWRITTEN).read_to_end(&mut bytes)? as u64)
                    < LARGEST_REWRITTEN
                && let Cow::Owned(text) = self.relocate_bytes(&bytes, tree)
                && !text.contains(&0)
            {
                *blob = store.put(&text)?;
            }
        }
        Ok(relocated)
    }

    fn relocate_bytes<'t>(&self, text: &'t [u8], tree: &Tree) -> Cow<'t, [u8]> {
        let mut text = Cow::Borrowed(text);
        let spellings = self.all.iter().flat_map(|a| a.spellings.iter().map(move |s| (s, a)));
        for (spelling, Alias { place, .. }) in spellings {
            let (mut moved, mut copied) = (Vec::new(), 0);
            for start in memmem::find_iter(&text, spelling) {
                let end = start + spelling.len();
                if starts_path(&text[..start])
                    && !text.get(end).is_some_and(is_in_name)
                    && !is_end_of_other_path(tree, spelling, &text[end..])
                {
                    let path = [ROOT.as_bytes(), b"/", place.as_bytes()];
                    moved.extend([&text[copied..start], &path.concat()].concat());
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

fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"._-+".contains(byte) || !byte.is_ascii()
}

/// Whether a path can start after this text: at the start of a word, or after an option like `-I`.
/// In `$(TOP)/src`, `"$top"/src` and `@top@/src`, none starts at the slash.
fn starts_path(before: &[u8]) -> bool {
    let before = before.strip_suffix(b"\"").or(before.strip_suffix(b"'")).unwrap_or(before);
    let before = before.strip_suffix(b"\\").unwrap_or(before);
    let start = before.iter().rposition(|byte| !is_in_name(byte)).map_or(0, |last| last + 1);
    let (before, word) = before.split_at(start);
    word.first().is_none_or(|first| *first == b'-')
        && !before.last().is_some_and(|last| b")}]@*%?/~$`".contains(last))
}

/// Whether a path is rather the end of one that the text puts together. In a tree at /src,
/// `top + "/src/x.c"` is that if the tree has src/x.c and no x.c.
fn is_end_of_other_path(tree: &Tree, spelling: &str, after: &[u8]) -> bool {
    let length = after.iter().take_while(|byte| is_in_name(byte) || **byte == b'/').count();
    let rest = String::from_utf8_lossy(&after[..length]);
    let rest = rest.trim_end_matches('/');
    tree.contains_key(&format!("{TREE}{spelling}{rest}"))
        && (rest.is_empty() || !tree.contains_key(&format!("{TREE}{rest}")))
}

#[cfg(test)]
mod tests {
    use perfsect_testing::seeded;
    use proptest::prelude::*;

    use super::*;

    fn aliases(path: &str) -> Aliases {
        let mut aliases = Aliases::default();
        aliases.add(Path::new(path), TREE, Some(Path::new("/home/me")));
        aliases
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn only_the_paths_change_in_any_bytes(pieces in prop::collection::vec(any::<[u8; 3]>(), 1..5)) {
            let pieces = Vec::from_iter(pieces.iter().map(|piece| &piece[..]));
            let with = |path: &str| pieces.join(format!(" -I{path}/").as_bytes());
            let text = with("/my/tree");
            let moved = aliases("/my/tree").relocate_bytes(&text, &Tree::new());
            prop_assert_eq!(moved, with(&format!("{ROOT}/{TREE}")));
        }
    }

    #[test]
    fn only_whole_paths_into_the_tree_move() {
        let tree = "/home/me/my tree";
        let moved = |text: String| perfsect_model::relative(&aliases(tree).relocate(&text));
        assert_eq!(moved(format!("-I{tree}/a '{tree}':{tree}")), "-I./a '.':.");
        assert_eq!(moved(format!(r#"-DA=\"{tree}\" -I"{tree}""#)), r#"-DA=\".\" -I".""#);
        assert_eq!(moved("cd /home/me/my$ tree/b ~/my\\ tree".into()), "cd ./b .");
        for other in [format!("{tree}2/a"), format!("/mnt{tree}"), format!("{tree}.old")] {
            assert_eq!(moved(other.clone()), other);
        }
    }

    #[test]
    fn a_tree_at_src_leaves_the_ends_of_other_paths_alone() {
        let tree = ["tree", "tree/src", "tree/src/x.c", "tree/run"];
        let tree = Tree::from(tree.map(|path| (path.to_owned(), Entry::Directory)));
        let moved = |text: &str| {
            let bytes = aliases("/src").relocate_bytes(text.as_bytes(), &tree);
            perfsect_model::relative(&String::from_utf8_lossy(&bytes))
        };
        for kept in [
            "$(TOP)/src/y.c ${TOP}/src/y.c @top@/src/y.c */src/y.c $(A)-b/src/y.c",
            r#""$top"/src/y.c "$(pwd)"/src/y.c `pwd`/src/y.c $1/src/y.c"#,
            r#"top + "/src/x.c", TOP "/src""#,
        ] {
            assert_eq!(moved(kept), kept);
        }
        assert_eq!(moved("/src/run /src/src/x.c >/src/new"), "./run ./src/x.c >./new");
    }
}
