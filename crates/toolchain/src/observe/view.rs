//! The file system as a build sees it: the host's, with the sandbox's copy at the tree's own path.

use std::{
    collections::HashMap,
    ffi::{OsStr, OsString},
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use perfsect_model::TREE;
use perfsect_model::options::TAKE_A_DIRECTORY;
use perfsect_store::Root;
use serde::{Deserialize, Serialize};

use crate::{
    Aliases,
    trace::{Access, Request},
};

/// Linux gives up on a path after this many symlinks.
pub const MAX_SYMLINKS: usize = 40;

/// Stands in for the directories above the tree, on a worker that lacks them.
const ABOVE: &str = "above";

#[derive(Clone, Serialize, Deserialize)]
pub struct SandboxView {
    root: Root,
    aliases: Aliases,
    /// Directories that stay where they are even if they lie in the tree.
    kept: Vec<PathBuf>,
    /// The targets of the host's paths that are symlinks, and None for the others.
    #[serde(skip)]
    links: HashMap<OsString, Option<PathBuf>>,
}

/// Where a path leads.
#[derive(Debug, Default, PartialEq)]
pub struct Resolved {
    /// Without symlinks.
    pub real: PathBuf,
    /// What to ask the kernel for, if the path itself would lead elsewhere.
    pub moved: Option<PathBuf>,
    /// The symlink of the sandbox by which it leaves.
    pub exit: Option<String>,
    /// `--data` put that symlink there.
    pub is_data: bool,
    /// The way led through the sandbox or next to it, where the build may change it.
    pub met_sandbox: bool,
}

impl SandboxView {
    pub fn new(root: Root, aliases: Aliases, mut kept: Vec<PathBuf>) -> Self {
        // Each shim reads the view, and has no use for what may be a long list.
        let aliases = Aliases { varying: Default::default(), ..aliases };
        kept.retain(|path| aliases.all.iter().all(|alias| !alias.path.starts_with(path)));
        let mut view = Self { root, aliases, kept, links: HashMap::new() };
        view.kept.push(view.home().to_owned());
        view
    }

    pub fn root(&self) -> &Root {
        &self.root
    }

    pub fn aliases(&self) -> &Aliases {
        &self.aliases
    }

    /// The path from the sandbox's root, if it lies inside. This is called for nearly every request.
    pub fn inside<'p>(&self, path: &'p Path) -> Option<&'p OsStr> {
        let root = self.root.path().as_os_str().as_bytes();
        match path.as_os_str().as_bytes().strip_prefix(root)? {
            rest @ [] | [b'/', rest @ ..] => Some(OsStr::from_bytes(rest)),
            _ => None,
        }
    }

    /// Walks a path as the kernel would if the copy were mounted over the user's tree.
    pub fn resolve(&mut self, request: &Request) -> Resolved {
        let writes = matches!(request.access, Access::Write(_));
        let mut found = Resolved::default();
        let (mut at, mut rest) = match self.inside(&request.path).map(Path::new) {
            Some(inside) => match inside.strip_prefix(ABOVE) {
                Ok(above) => {
                    found.moved = Some(Path::new("/").join(above));
                    (PathBuf::from("/"), parts(above))
                }
                // Most lie in the copy of the tree, which is known to be a plain directory.
                Err(_) => match inside.strip_prefix(TREE) {
                    Ok(in_tree) => (self.root.tree(), parts(in_tree)),
                    Err(_) => (self.root.path().to_owned(), parts(inside)),
                },
            },
            None => (PathBuf::new(), parts(&request.path)),
        };
        let mut symlinks = 0;
        found.met_sandbox = self.inside(&request.path).is_some();
        while let Some(part) = rest.pop() {
            if part == ".." {
                if let Some(beside) = self.beside(&at, &rest, writes) {
                    at = beside;
                    found.moved = Some(joined(&at, &rest));
                } else {
                    at.pop();
                }
                continue;
            }
            at.push(part);
            found.met_sandbox |= at.as_os_str() == self.home().as_os_str();
            if let Some(neighbour) = self.neighbour(&at).filter(|_| !writes) {
                // It is walked in its turn, since it may be the tree itself.
                rest.extend(parts(&neighbour));
                found.moved = Some(joined(Path::new(""), &rest));
                continue;
            }
            if !found.is_data
                && let Some(copy) = self.copy_of(&at, &rest)
            {
                at = copy;
                (found.moved, found.exit) = (Some(joined(&at, &rest)), None);
            }
            // The kernel's links there mean something else to each process.
            if at.as_os_str() == "/proc" {
                at = joined(&at, &rest);
                break;
            }
            if (request.follows || !rest.is_empty())
                && symlinks < MAX_SYMLINKS
                && let Some(target) = self.target(&at, writes)
            {
                if let Some(link) = self.inside(&at).and_then(OsStr::to_str) {
                    found.exit = Some(link.to_owned());
                    found.is_data = self.aliases.is_data(link, &target);
                }
                symlinks += 1;
                rest.extend(parts(&target));
                at.pop();
            }
        }
        if self.inside(&at).is_some() {
            found.exit = None;
        } else if self.is_missing_above_tree(&at) {
            at = self.root.join(ABOVE).join(at.strip_prefix("/").unwrap_or(&at));
            // The worst that can come of a failure is that the call fails as it would have.
            let _ = fs::create_dir_all(&at);
            found.moved = Some(at.clone());
        }
        Resolved { real: at, ..found }
    }

    /// A compiler's argument, with each path in it leading without the tracer where it leads with it.
    pub fn relocate_argument(&mut self, word: &str, directory: &Path) -> String {
        let word = self.root.to_local(&self.aliases.relocate(word));
        let mut moved = |path: &str| {
            let request =
                Request { path: directory.join(path), access: Access::Look, follows: true };
            // What does not exist beside the tree may be an output, which is to stay in the sandbox.
            let moved = self.resolve(&request).moved?;
            let is_above = moved.starts_with(self.root.join(ABOVE));
            (!is_above && (self.inside(&moved).is_some() || moved.exists())).then_some(moved)
        };
        let option = TAKE_A_DIRECTORY.iter().find(|o| word.starts_with(*o));
        let (option, path) = word.split_at(option.map_or(0, |option| option.len()));
        if !path.starts_with('-') {
            let moved = (path.starts_with('/') || path.contains("../")).then(|| moved(path));
            return moved.flatten().map_or(word.clone(), |to| format!("{option}{}", to.display()));
        }
        // As in `-Wl,-rpath,/a:/b` and `-DDATA="/c"`. A relative path there is for the program to follow.
        let separators = [',', ':', '=', '"'];
        let piece = |piece: &str| {
            let path = piece.trim_end_matches(separators);
            let moved = path.starts_with('/').then(|| moved(path)).flatten();
            moved.map_or(piece.into(), |to| format!("{}{}", to.display(), &piece[path.len()..]))
        };
        word.split_inclusive(separators).map(piece).collect()
    }

    /// Whether a build that asks for this path gets a file of the sandbox.
    pub fn has_copy(&self, path: &Path) -> bool {
        self.aliases.place_of(path).is_some()
            && !self.kept.iter().any(|kept| path.starts_with(kept))
    }

    fn copy_of(&self, at: &Path, rest: &[OsString]) -> Option<PathBuf> {
        let alias = self.aliases.all.iter().find(|a| a.path.as_os_str() == at.as_os_str())?;
        self.has_copy(&joined(at, rest)).then(|| self.root.join(&alias.place))
    }

    /// The directory that holds the user's tree, if `..` from here is to lead there. What a build
    /// writes beside its tree stays in the sandbox, and is then read from there.
    fn beside(&self, at: &Path, rest: &[OsString], writes: bool) -> Option<PathBuf> {
        let place = self.inside(at)?;
        let alias = self.aliases.all.iter().find(|alias| place == &*alias.place)?;
        let next = rest.last().filter(|next| *next != "..");
        let comes_back = next.is_some_and(|next| Some(&**next) == alias.path.file_name());
        let is_ours = next.is_some_and(|next| at.with_file_name(next).symlink_metadata().is_ok());
        (comes_back || !(writes || is_ours)).then(|| alias.path.parent().map(Path::to_owned))?
    }

    /// The same for a tool that has taken `..` out of a path itself, as make's `abspath` does. It
    /// asks in one of the two directories above the copy, which are the worker's own.
    fn neighbour(&self, at: &Path) -> Option<PathBuf> {
        let bytes = at.as_os_str().as_bytes();
        let (parent, name) = bytes.split_at(memchr::memrchr(b'/', bytes)?);
        let (parent, name) = (OsStr::from_bytes(parent), OsStr::from_bytes(&name[1..]));
        let steps =
            [self.root.path(), self.home()].iter().position(|p| p.as_os_str() == parent)? + 1;
        // Tools look upwards for these, and would take the copy for a stranger in that project.
        let is_sought = ["Cargo.toml", ".git"].iter().any(|sought| name == *sought);
        let above = self.aliases.all.first()?.path.ancestors().nth(steps)?;
        (!is_sought && at.symlink_metadata().is_err()).then(|| above.join(name))
    }

    /// The worker's directory that holds the sandbox.
    fn home(&self) -> &Path {
        self.root.path().parent().unwrap_or(self.root.path())
    }

    /// The host's symlinks that paths have led through.
    pub fn symlinks(&self) -> impl Iterator<Item = &Path> {
        self.links.iter().filter(|(_, target)| target.is_some()).map(|(link, _)| Path::new(link))
    }

    fn is_missing_above_tree(&self, path: &Path) -> bool {
        let Some(tree) = self.aliases.all.first() else { return false };
        let rest = tree.path.as_os_str().as_bytes().strip_prefix(path.as_os_str().as_bytes());
        rest.is_some_and(|rest| rest.starts_with(b"/")) && !path.join(".").is_dir()
    }

    /// A build changes few of the host's symlinks, so reads go by what was seen before.
    fn target(&mut self, path: &Path, writes: bool) -> Option<PathBuf> {
        if writes {
            self.links.remove(path.as_os_str());
        }
        if writes || self.inside(path).is_some() {
            return path.read_link().ok();
        }
        if let Some(known) = self.links.get(path.as_os_str()) {
            return known.clone();
        }
        self.links.entry(path.into()).or_insert(path.read_link().ok()).clone()
    }
}

/// The parts of a path, with the first one last.
fn parts(path: &Path) -> Vec<OsString> {
    path.iter().rev().filter(|part| *part != ".").map(OsStr::to_owned).collect()
}

fn joined(at: &Path, rest: &[OsString]) -> PathBuf {
    let mut path = at.to_owned();
    path.extend(rest.iter().rev());
    path
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::trace::Writing;

    struct Host {
        home: PathBuf,
        view: SandboxView,
        _directory: tempfile::TempDir,
    }

    /// `tree` is the user's, from a new directory that also has the sandbox.
    fn host(tree: &str) -> Host {
        let directory = tempfile::tempdir().unwrap();
        let home = directory.path().canonicalize().unwrap();
        fs::create_dir(home.join("core")).unwrap();
        let root = Root::create(&home.join("core"), "box").unwrap();
        fs::create_dir(root.tree()).unwrap();
        let mut aliases = Aliases::default();
        aliases.add(&home.join(tree), TREE, None);
        let view = SandboxView::new(root, aliases, vec![home.join("mine/.cargo")]);
        Host { home, view, _directory: directory }
    }

    impl Host {
        /// Paths start with `~` for the new directory, or `@` for the sandbox.
        fn path(&self, path: &str) -> PathBuf {
            let path = path.replace('~', self.home.to_str().unwrap());
            path.replace('@', self.view.root.path().to_str().unwrap()).into()
        }

        #[track_caller]
        fn check(&mut self, access: Access, path: &str, real: &str) -> Resolved {
            let found =
                self.view.resolve(&Request { path: self.path(path), access, follows: true });
            assert_eq!(found.real, self.path(real));
            found
        }
    }

    #[test]
    fn every_way_into_the_users_tree_leads_to_the_copy() {
        let mut host = host("mine");
        fs::create_dir(host.path("~/mine")).unwrap();
        symlink("mine", host.path("~/link")).unwrap();
        symlink(host.path("~/link"), host.path("@/tree/loop")).unwrap();
        for path in ["~/mine/a", "~/link/a", "~/mine/b/../a", "@/tree/../mine/a", "@/tree/loop/a"] {
            let found = host.check(Access::Write(Writing::Overwrite), path, "@/tree/a");
            assert!(found.moved.is_some() && found.exit.is_none(), "{path}");
        }
        for path in ["~/mine2/a", "~/mine/.cargo/a", "@/tree/a", "/proc/self/exe"] {
            assert_eq!(host.check(Access::Read, path, path).moved, None);
        }
    }

    #[test]
    fn the_trees_neighbours_can_be_read_but_not_written() {
        let mut host = host("a/mine");
        fs::create_dir(host.path("~/a")).unwrap();
        host.check(Access::Read, "@/tree/../config.mk", "~/a/config.mk");
        host.check(Access::Read, "@/tree/../../config.mk", "~/config.mk");
        host.check(Access::Read, "@/tree/..", "~/a");
        host.check(Access::Read, "@/config.mk", "~/a/config.mk");
        host.check(Access::Read, "@/mine/config.mk", "@/tree/config.mk");
        host.check(Access::Read, "~/core/config.mk", "~/config.mk");
        host.check(Access::Write(Writing::Overwrite), "@/tree/../log", "@/log");
        fs::write(host.path("@/log"), "").unwrap();
        host.check(Access::Read, "@/tree/../log", "@/log");
    }

    #[test]
    fn a_compilers_arguments_need_no_tracer() {
        let mut host = host("mine");
        fs::create_dir(host.path("~/include")).unwrap();
        symlink("mine", host.path("~/link")).unwrap();
        for (word, expected) in [
            ("-Wl,-rpath,~/link/a:/lib:~/mine", "-Wl,-rpath,@/tree/a:/lib:@/tree"),
            ("-I../include", "-I~/include"),
            ("-idirafter../include", "-idirafter~/include"),
            ("~/link/a.c", "@/tree/a.c"),
            ("-DDATA=\"../include\"", "-DDATA=\"../include\""),
            ("../new.o", "../new.o"),
        ] {
            let [word, expected, tree] = [word, expected, "@/tree"].map(|text| host.path(text));
            assert_eq!(host.view.relocate_argument(word.to_str().unwrap(), &tree), expected);
        }
    }

    #[test]
    fn a_way_that_the_build_can_change_is_told_from_one_on_the_host() {
        let mut host = host("mine");
        symlink(host.path("~/objects"), host.path("@/tree/out")).unwrap();
        symlink(host.path("@/tree/out"), host.path("~/link")).unwrap();
        for (path, met_sandbox) in
            [("~/objects/a.h", false), ("@/tree/out/a.h", true), ("~/link/a.h", true)]
        {
            let found = host.check(Access::Read, path, "~/objects/a.h");
            assert_eq!((found.met_sandbox, found.moved), (met_sandbox, None), "{path}");
        }
    }

    #[test]
    fn a_symlink_out_of_the_sandbox_is_named() {
        let mut host = host("mine");
        symlink(host.path("~/objects"), host.path("@/tree/out")).unwrap();
        symlink(host.path("~/mine/data"), host.path("@/tree/data")).unwrap();
        let exit = host.check(Access::Read, "~/mine/out/a.o", "~/objects/a.o").exit;
        assert_eq!(exit.as_deref(), Some("tree/out"));
        host.check(Access::Read, "~/mine/data/input", "~/mine/data/input");
    }

    #[test]
    fn a_worker_that_lacks_the_directories_above_the_tree_seems_to_have_them() {
        let mut host = host("not/here/mine");
        assert!(
            host.view
                .resolve(&Request {
                    path: host.path("~/not/here"),
                    access: Access::Look,
                    follows: true
                })
                .moved
                .is_some_and(|path| path.is_dir())
        );
        host.check(Access::Read, "@/above~/not/here/mine/a", "@/tree/a");
    }
}
