//! Where the user's tree lies, and how paths into it are made to follow its copies.

use std::{
    env,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use perfsect_model::TREE;
use perfsect_toolchain::Aliases;

pub struct TreeOrigin {
    pub path: PathBuf,
    pub aliases: Aliases,
}

impl TreeOrigin {
    /// From `--dir`.
    pub fn new(directory: Option<&Path>) -> Result<Self> {
        let directory = directory.unwrap_or(Path::new("."));
        let shown = directory.display();
        let path =
            directory.canonicalize().with_context(|| format!("cannot open --dir {shown}"))?;
        ensure!(path.is_dir(), "--dir {shown} is not a directory");
        // A shell that came through a symlink knows the tree by that name, and so will its builds.
        let logical = env::var_os("PWD").map(|here| Path::new(&here).join(directory));
        let names = [Some(path.clone()), logical.and_then(|name| path::absolute(name).ok())];
        let (mut aliases, home) = (Aliases::default(), env::var_os("HOME").map(PathBuf::from));
        for name in names.into_iter().flatten() {
            if name.canonicalize().is_ok_and(|real| real == path) {
                aliases.add(&name, TREE, home.as_deref());
            }
        }
        Ok(Self { path, aliases })
    }

    pub fn relocate(&self, text: &str) -> String {
        self.aliases.relocate(text)
    }
}
