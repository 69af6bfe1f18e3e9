//! Tasks that work on one commit of a repository.

mod compilers;
mod leftovers;
mod make;
mod workshop;

use std::{collections::BTreeMap, time::SystemTime};

use anyhow::Result;
pub use compilers::Compilers;
pub use make::make_compiler;
use perfsect_model::{
    Entry, TREE, Tree,
    finding::Commit,
    spec::Source,
    task::{CheckOut, Describe, Failure, Fault},
};
pub use workshop::Workshops;
use workshop::{SOURCE, Workshop};

use crate::context::Context;

/// A report lists no more of a commit's files than this.
const MOST_FILES: usize = 1000;

pub fn check_out(context: &mut Context, task: &CheckOut) -> Result<Source> {
    let top = format!("{SOURCE}/{}", task.directory);
    let top = top.trim_end_matches('/');
    let files = context.worker.workshops.with(None, |workshop| {
        workshop.check_out(context, &task.repository, &task.commit)?;
        if !workshop.root().join(top).is_dir() {
            let what = format!("there is no directory {}", task.directory);
            return Err(Failure::broken(Fault::Build, what, String::new()).into());
        }
        workshop.scan(context, top)
    })?;
    let moved = |(path, entry): (String, Entry)| (format!("{TREE}{}", &path[top.len()..]), entry);
    let mut tree: Tree = files.into_iter().map(moved).collect();
    tree.remove(&format!("{TREE}/.git"));
    for (path, entry) in context.get_value::<Tree>(task.untracked)? {
        tree.entry(path).or_insert(entry);
    }
    // As in a fresh clone, no file is older than another.
    let modified: BTreeMap<&String, SystemTime> =
        tree.keys().map(|path| (path, SystemTime::UNIX_EPOCH)).collect();
    let modified = context.worker.store.put_value(&modified)?;
    context.produced.insert(modified);
    Ok(Source { tree: context.publish(&tree)?, modified })
}

pub fn describe(context: &mut Context, task: &Describe) -> Result<Commit> {
    let (old, new) = (task.span.good.as_str(), task.span.bad.as_str());
    context.worker.workshops.with(None, |workshop| {
        workshop.receive(context, &task.repository, new)?;
        let header =
            workshop.git(context, &["show", "-s", "--format=%an <%ae>%x00%aI%x00%s", new])?;
        let mut header = header.trim_end().split('\0').map(str::to_owned);
        let files = workshop.git(context, &["diff-tree", "-r", "-z", "--name-only", old, new])?;
        let files: Vec<String> =
            files.split_terminator('\0').take(MOST_FILES).map(str::to_owned).collect();
        let mut touches_pass = None;
        for pass in &task.passes {
            let touches = files.iter().any(|file| is_named_after(file, pass))
                || defines(context, workshop, &task.span, &files, pass)?;
            touches_pass = touches_pass.max(Some(touches));
        }
        let mut field = || header.next().unwrap_or_default();
        Ok(Commit { author: field(), date: field(), subject: field(), files, touches_pass })
    })
}

/// A pass's name without what a compiler adds when it prints it, as in `tree-fre3` or `GVNPass`.
fn bare(pass: &str) -> &str {
    let pass =
        pass.rsplit("::").next().unwrap_or(pass).split(['<', '(']).next().unwrap_or(pass).trim();
    let pass =
        ["tree-", "rtl-", "ipa-"].iter().fold(pass, |pass, stage| pass.trim_start_matches(stage));
    pass.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches("Pass")
}

/// Whether the words of the pass's name are in the file's, as `loop-idiom` is in
/// `LoopIdiomRecognize.cpp` and `slp` in `tree-vect-slp.cc`.
fn is_named_after(file: &str, pass: &str) -> bool {
    let stem = file.rsplit('/').next().and_then(|name| name.split('.').next()).unwrap_or_default();
    let wanted: String = bare(pass).chars().filter(char::is_ascii_alphanumeric).collect();
    let starts_word = |(at, c): &(usize, char)| {
        let before = stem[..*at].chars().next_back();
        before.is_none_or(|before| {
            !before.is_alphanumeric() || c.is_uppercase() && !before.is_uppercase()
        })
    };
    !wanted.is_empty()
        && stem.char_indices().filter(starts_word).any(|(at, _)| {
            let rest: Vec<char> = stem[at..].chars().collect();
            let mut letters = rest.iter().enumerate().filter(|(_, c)| c.is_alphanumeric());
            let is_prefix = wanted
                .chars()
                .all(|w| letters.next().is_some_and(|(_, c)| c.eq_ignore_ascii_case(&w)));
            // The word must end there too: `dse` is not in `dset`.
            is_prefix
                && letters
                    .next()
                    .is_none_or(|(at, c)| c.is_uppercase() || !rest[at - 1].is_alphanumeric())
        })
}

/// Whether one of the files holds the pass's class, or its name as LLVM and GCC register it.
fn defines(
    context: &mut Context,
    workshop: &Workshop,
    span: &perfsect_model::Sides<String>,
    files: &[String],
    pass: &str,
) -> Result<bool> {
    let name = regex::escape(bare(pass));
    let pattern = format!(
        r#"(class|struct) +{name}(Pass)?\b|\b{name}(Pass)?::run|DEBUG_TYPE +"{name}"|"{name}[0-9]*", */\* name"#
    );
    let mut words = vec!["grep", "-l", "-E", "-e", &pattern, &span.good, &span.bad, "--"];
    words.extend(files.iter().map(String::as_str));
    match workshop.git(context, &words) {
        Ok(_) => Ok(!files.is_empty()),
        // That is how grep says that it found nothing.
        Err(error) if error.is::<Failure>() => Ok(false),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_named_after_a_pass_only_by_whole_words() {
        for (file, pass, expected) in [
            ("llvm/lib/Transforms/Scalar/LoopIdiomRecognize.cpp", "loop-idiom", true),
            ("llvm/lib/Transforms/Utils/SimplifyCFG.cpp", "SimplifyCFGPass", true),
            ("llvm/lib/Transforms/InstCombine/InstCombineSelect.cpp", "instcombine", true),
            ("gcc/tree-vect-slp.cc", "tree-slp1", true),
            ("gcc/tree-ssa-dse.cc", "dse", true),
            ("gcc/dset.cc", "rtl-dse1", false),
            ("gcc/tree-prefetch.cc", "tree-pre", false),
            ("licm/README.md", "licm", false),
        ] {
            assert_eq!(is_named_after(file, pass), expected, "{file} {pass}");
        }
    }
}
