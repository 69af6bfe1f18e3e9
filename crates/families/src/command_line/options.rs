//! What the options of a C driver are for.

use std::path::Path;

use perfsect_model::{
    option_groups,
    options::{without_dependency_options, without_double_dash},
};

use super::{Argument, parse};

/// What a call of a driver does.
#[derive(Clone, Copy, PartialEq)]
pub enum DriverPhase {
    Compile,
    Link,
}

/// Keeps clang from warning of an option that a step does not need. GCC ignores it.
pub const ALLOW_UNUSED: &str = "-Wno-unused-command-line-argument";

const COMPILE_PREFIXES: &str = "-D -U -I -M -i -Wp, -Wa, -Xassembler -Xclang -Xpreprocessor -mllvm";
const LINK_PREFIXES: &str = "-l -L -T -z -Wl, -Xlinker -fuse-ld= --ld-path= -static -shared -rpath \
    -rtlib= --rtlib= -unwindlib= --unwindlib= --library-directory --entry";
const LINK_OPTIONS: &str = "-e -u -r -s -pie -no-pie -nopie -rdynamic -nostdlib -nostdlib++ \
    -nolibc -nostartfiles -nodefaultlibs";

/// Whether a table of words with spaces between them has this one.
pub fn listed(table: &str, word: &str) -> bool {
    table.split(' ').any(|entry| entry == word)
}

/// Whether such a table has the start of this word.
pub fn prefixed(table: &str, word: &str) -> bool {
    table.split(' ').any(|prefix| word.starts_with(prefix))
}

pub(super) fn applies(option: &str, phase: DriverPhase) -> bool {
    match phase {
        DriverPhase::Compile if !option.starts_with('-') => !Path::new(option)
            .extension()
            .is_some_and(|end| ["a", "o", "so"].iter().any(|e| end == *e)),
        DriverPhase::Compile => !prefixed(LINK_PREFIXES, option) && !listed(LINK_OPTIONS, option),
        DriverPhase::Link => !prefixed(COMPILE_PREFIXES, option) || option == "-isysroot",
    }
}

/// The options that mean something in a phase. Under `-Werror` clang rejects the others.
pub(super) fn options_for(words: &[String], phase: DriverPhase) -> Vec<String> {
    option_groups(words).into_iter().filter(|g| applies(&g[0], phase)).flatten().cloned().collect()
}

/// For a command that may have options which it has no use for.
pub(super) fn allow_unused(words: &mut Vec<String>) {
    if words.iter().any(|word| word.starts_with("-Werror")) {
        words.push(ALLOW_UNUSED.into());
    }
}

/// The options of a compile, without its input, its output and its dependency file.
pub fn bare_options(words: &[String]) -> Vec<String> {
    let words = without_dependency_options(&without_double_dash(words));
    let options = parse(&words, &[]).into_iter().filter_map(|argument| match argument {
        Argument::Option(group) if group[0] != "-c" => Some(group),
        _ => None,
    });
    options.flatten().cloned().collect()
}

/// The entry for `-fNAME` among the [options in force](perfsect_model::task::Options).
pub fn switch_option(name: &str, enabled: bool) -> (String, String) {
    (format!("-f{name}"), format!("-f{}{name}", if enabled { "" } else { "no-" }))
}
