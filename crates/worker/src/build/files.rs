//! Finds the files of a built tree that `--each` means.

use anyhow::Result;
use globset::GlobBuilder;
use perfsect_model::{TREE, Tree, task::ListFiles};

use super::unbuildable;
use crate::context::Context;

pub fn list_files(context: &mut Context, task: &ListFiles) -> Result<Vec<String>> {
    matching(&context.get_value(task.tree)?, &task.glob)
}

/// As in a shell, only a pattern that spells out a leading dot matches a hidden file.
fn matching(tree: &Tree, glob: &str) -> Result<Vec<String>> {
    let glob = glob.trim_start_matches("./").trim_end_matches('/');
    let is_hidden = |path: &str| path.split('/').any(|part| part.starts_with('.'));
    let matcher = GlobBuilder::new(glob).literal_separator(true).build().map_err(unbuildable)?;
    let matcher = matcher.compile_matcher();
    let paths = tree.keys().filter_map(|path| path.strip_prefix(TREE)?.strip_prefix('/'));
    let paths =
        paths.filter(|path| matcher.is_match(path) && (is_hidden(glob) || !is_hidden(path)));
    Ok(paths.map(str::to_owned).collect())
}

#[cfg(test)]
mod tests {
    use perfsect_model::Entry;

    use super::*;

    #[test]
    fn a_glob_means_what_it_does_in_a_shell() {
        let paths = ["b/a.lua", "b/.a.lua", "b/c/d.lua", "b/e f.lua", "b/x.c"];
        let tree = Tree::from(paths.map(|path| (format!("{TREE}/{path}"), Entry::Directory)));
        for (glob, expected) in [
            ("./b/*.lua", &["b/a.lua", "b/e f.lua"][..]),
            ("**/[ad].lua", &["b/a.lua", "b/c/d.lua"]),
            ("b/.*", &["b/.a.lua"]),
            ("b/{x.c,y.c}", &["b/x.c"]),
            ("*.lua", &[]),
        ] {
            assert_eq!(matching(&tree, glob).unwrap(), expected, "{glob}");
        }
    }
}
