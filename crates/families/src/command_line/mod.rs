//! Reads compilers' command lines. [`parse`] sorts the words, and all else is built on that.

mod invocation;
mod options;
mod response_file;
mod side_flags;

use std::path::Path;

pub use invocation::{CompileCommand, CrateCommand, Invocation, LinkCommand};
pub(crate) use options::{ALLOW_UNUSED, listed, prefixed, switch_option};
pub use options::{DriverPhase, bare_options};
use perfsect_model::{option_groups, spec::Driver};
pub use response_file::ResponseFiles;
pub(crate) use side_flags::with_flags;

use crate::language::{self, C, C_AND_CXX, CXX, FileKind, Language};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Argument<'a> {
    /// With its value, if that is a word of its own.
    Option(&'a [String]),
    /// The value of `-o`.
    Output(&'a str),
    Input(InputFile<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct InputFile<'a> {
    /// `-` is the standard input.
    pub path: &'a str,
    /// The `-x` in force.
    pub named_language: Option<&'a str>,
    /// By that `-x`, or else by its extension. None for a file that goes to the linker.
    pub class: Option<(&'static Language, FileKind)>,
}

/// `languages` are those that the driver knows beside C and C++. A `--` must be gone already.
pub fn parse<'a>(words: &'a [String], languages: &[&'static Language]) -> Vec<Argument<'a>> {
    let known = || languages.iter().chain(&C_AND_CXX).copied();
    let named = |name: &str| {
        let language =
            known().filter(|own| name.contains(own.name)).max_by_key(|own| own.name.len());
        let kind = if name.ends_with("-header") { FileKind::Included } else { FileKind::Source };
        (language.unwrap_or(&C), kind)
    };
    let (mut arguments, mut named_language) = (Vec::new(), None);
    for group in option_groups(words) {
        let first = group[0].as_str();
        let value = || group.get(1).map_or(&first[2..], String::as_str);
        if first.starts_with("-o") {
            arguments.push(Argument::Output(value()));
        } else if first.starts_with("-x") {
            named_language = Some(value()).filter(|name| *name != "none");
        } else if first.starts_with('-') && first != "-" {
            arguments.push(Argument::Option(group));
        } else {
            let by_extension = || language::classify(Path::new(first), known());
            let class = named_language.map(named).or_else(by_extension);
            // A linker takes these for scripts, or for lists of exports.
            let class = class.filter(|(_, kind)| *kind != FileKind::MaybeIncluded);
            arguments.push(Argument::Input(InputFile { path: first, named_language, class }));
        }
    }
    arguments
}

/// The language of a command's sources and headers, if they all have the same.
pub(crate) fn language_of(arguments: &[Argument], driver: &Driver) -> Option<&'static Language> {
    let language = |argument: &Argument| {
        let Argument::Input(InputFile { named_language, class: Some((own, kind)), .. }) = *argument
        else {
            return None;
        };
        // A C++ driver takes a file with an extension of C's for C++.
        let is_taken_for_cxx = *driver == Driver::Cxx && *own == C && named_language.is_none();
        Some(if is_taken_for_cxx && kind != FileKind::Assembly { &CXX } else { own })
    };
    let mut languages = Vec::from_iter(arguments.iter().filter_map(language));
    languages.dedup();
    if let [only] = languages[..] { Some(only) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_language_goes_by_dash_x_the_extension_and_the_driver() {
        for (line, driver, expected) in [
            ("-c a.c b.o", Driver::Main, Some("c")),
            ("-c a.c", Driver::Cxx, Some("c++")),
            ("-c a.S", Driver::Cxx, Some("c")),
            ("-xc a.cpp", Driver::Cxx, Some("c")),
            ("-x objective-c++-header a.h", Driver::Main, Some("c++")),
            ("-x assembler-with-cpp - -x none b.i", Driver::Main, Some("c")),
            ("a.c b.cc", Driver::Main, None),
            ("-include a.c a.o exports.def -o a.cc", Driver::Main, None),
        ] {
            let words = shlex::split(line).unwrap();
            let language = language_of(&parse(&words, &[]), &driver);
            assert_eq!(language.map(|language| language.name), expected, "{line}");
        }
    }
}
