//! A command is typed for the top of the user's tree, and runs at the top of a copy.

use std::path::Path;

use super::{TreeOrigin, resolved};

impl TreeOrigin {
    /// The command as it must be in a copy of the tree.
    pub fn command(&self, typed: &str) -> String {
        self.relocate(&self.anchor_neighbours(typed, Path::exists))
    }

    /// The same for a build, whose directories beside the tree may be where it writes.
    pub fn build_command(&self, typed: &str) -> String {
        self.relocate(&self.anchor_neighbours(typed, Path::is_file))
    }

    /// A copy has other neighbours, so a word like `../input` becomes an absolute path. That stops
    /// at a `cd`, after which it means something else.
    fn anchor_neighbours(&self, command: &str, is_wanted: fn(&Path) -> bool) -> String {
        let ends_word = |c: char| c.is_whitespace() || ";&|<>()=".contains(c);
        let (mut anchored, mut quote, mut has_moved) = (String::new(), None, false);
        for piece in command.split_inclusive(ends_word) {
            let word = piece.strip_suffix(ends_word).unwrap_or(piece);
            has_moved |= ["cd", "pushd", "-C"].contains(&word);
            let is_neighbour = word.starts_with("../") && quote.is_none() && !has_moved;
            match is_neighbour.then(|| self.absolute(word, is_wanted)).flatten() {
                Some(path) => anchored.extend([&path, &piece[word.len()..]]),
                None => anchored += piece,
            }
            for mark in piece.chars().filter(|c| "'\"".contains(*c)) {
                quote = match quote {
                    None => Some(mark),
                    open => open.filter(|open| *open != mark),
                };
            }
        }
        anchored
    }

    /// As a shell word.
    fn absolute(&self, relative: &str, is_wanted: fn(&Path) -> bool) -> Option<String> {
        let path = resolved(&self.path.join(relative)).ok().filter(|path| is_wanted(path))?;
        Some(shlex::try_quote(&self.relocate(path.to_str()?)).ok()?.into_owned())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use perfsect_testing::{damaged, seeded};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn a_command_that_names_nothing_stays_as_it_was_typed(
            typed in damaged("A=é ./b '../in' \"x y\" <../none|tee -a ../none.log && cd ../none"),
        ) {
            let parent = tempfile::tempdir().unwrap();
            fs::create_dir(parent.path().join("tree")).unwrap();
            let origin = TreeOrigin::new(Some(&parent.path().join("tree"))).unwrap();
            prop_assert_eq!(origin.build_command(&typed), typed);
        }
    }

    #[test]
    fn neighbours_of_the_tree_stay_within_reach() {
        let parent = tempfile::Builder::new().prefix("a b").tempdir().unwrap();
        let parent = parent.path().canonicalize().unwrap();
        fs::create_dir_all(parent.join("tree/src")).unwrap();
        fs::write(parent.join("in"), "").unwrap();
        let origin = TreeOrigin::new(Some(&parent.join("tree"))).unwrap();
        let moved = |typed| perfsect_model::relative(&origin.command(typed));
        let input = format!("'{}/in'", parent.display());
        assert_eq!(
            moved("./a ../in<../in --in=../in"),
            format!("./a {input}<{input} --in={input}")
        );
        assert_eq!(moved("ls ../tree/src"), "ls ./src");
        for unchanged in ["./a ../out", "cd src && ../in", "echo 'a ../in b'", "cmake .."] {
            assert_eq!(moved(unchanged), unchanged);
        }
    }
}
