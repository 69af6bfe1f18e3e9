//! What a commit is and changes, and whether that bears on a pass.

use anyhow::Result;
use perfsect_model::{
    Sides,
    finding::Commit,
    task::{Describe, Failure},
};

use super::Workshops;
use super::workshop::Workshop;
use crate::context::Context;

/// A report lists no more of a commit's files than this.
const MAX_FILES: usize = 1000;

pub fn describe(context: &mut Context, workshops: &Workshops, task: &Describe) -> Result<Commit> {
    let (old, new) = (task.span.good.as_str(), task.span.bad.as_str());
    workshops.with(None, |workshop| {
        workshop.receive(context, &task.repository, new)?;
        let header =
            workshop.git(context, &["show", "-s", "--format=%an <%ae>%x00%aI%x00%s", new])?;
        let mut header = header.trim_end().split('\0').map(str::to_owned);
        let files = workshop.git(context, &["diff-tree", "-r", "-z", "--name-only", old, new])?;
        let files: Vec<String> =
            files.split_terminator('\0').take(MAX_FILES).map(str::to_owned).collect();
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
    span: &Sides<String>,
    files: &[String],
    pass: &str,
) -> Result<bool> {
    // Given no file, git would search them all.
    if files.is_empty() {
        return Ok(false);
    }
    let name = regex::escape(bare(pass));
    let pattern = format!(
        r#"(class|struct) +{name}(Pass)?\b|\b{name}(Pass)?::run|DEBUG_TYPE +"{name}"|"{name}[0-9]*", */\* name"#
    );
    let mut words = vec!["grep", "-l", "-E", "-e", &pattern, &span.good, &span.bad, "--"];
    words.extend(files.iter().map(String::as_str));
    match workshop.git(context, &words) {
        Ok(_) => Ok(true),
        // That is how grep says that it found nothing.
        Err(error) if error.is::<Failure>() => Ok(false),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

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

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]

        #[test]
        fn a_file_of_any_name_is_named_after_the_word_that_ends_it(
            before in "[aA0éÉ/_ -]{0,6}",
            pass in "(tree-|Pass|[aA0é:<( -]){0,5}",
        ) {
            let file = format!("{before}-gvn.cc");
            prop_assert!(is_named_after(&file, "llvm::GVNPass"));
            let has_no_word = !bare(&pass).contains(|c: char| c.is_ascii_alphanumeric());
            prop_assert!(!(is_named_after(&before, &pass) && has_no_word));
        }
    }
}
