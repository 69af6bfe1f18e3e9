//! All that differs between the compilers that are built on LLVM.

use std::fmt::Display;

use crate::control::SmallFunction;

type Words = &'static [&'static str];

/// The options by which a compiler's driver reaches LLVM. Where one takes a value, that is joined to
/// the last word.
#[derive(Clone, Copy)]
pub struct FrontEnd {
    /// Takes one of LLVM's own options.
    pub to_llvm: Words,
    /// For every call, to keep the log readable. They do not change the code of an ordinary compile.
    pub common: Words,
    /// Drops the names of values. A named loop cannot be told from a function in some releases' logs.
    pub unnamed_values: Words,
    /// Keeps them.
    pub named_values: Words,
    /// Makes a bare driver start LLVM, and so read its options, without compiling anything.
    pub no_input: Words,
    pub small_function: &'static SmallFunction,
    /// Prints the inliner's remarks on stderr, each on one line.
    pub inlining_remarks: Words,
    pub line_tables: &'static str,
    pub no_debug_info: &'static str,
    pub ir_text: IrText,
    /// Takes the IR straight to the code generator. None if the driver takes no IR as its input.
    pub without_middle_end: Option<Words>,
    /// Takes the path for a YAML record of all remarks.
    pub record_file: Option<Words>,
    /// Takes the path of a library to load.
    pub plugin_option: &'static str,
    /// If not, such a library is built with the host's `cc`.
    pub compiles_c: bool,
    /// It is rustc, which has passes of its own before LLVM's.
    pub has_mir: bool,
    /// `--autocomplete=` lists its flags.
    pub completes_flags: bool,
    /// What goes before `unroll(disable)` and its like, in the source.
    pub loop_pragma: Option<&'static str>,
}

/// How a compile writes its optimised IR as text.
#[derive(Clone, Copy)]
pub enum IrText {
    InsteadOfObject(Words),
    /// This option takes a path.
    ToFile(&'static str),
}

impl FrontEnd {
    /// The arguments that hand these options to LLVM.
    pub fn pass_on(&self, options: impl IntoIterator<Item = impl Display>) -> Vec<String> {
        options.into_iter().flat_map(|option| with_value(self.to_llvm, option)).collect()
    }

    /// The options of every call whose log is parsed for its executions.
    pub fn controlled(&self) -> Vec<String> {
        [words(self.common), words(self.unnamed_values)].concat()
    }
}

pub(super) fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(ToString::to_string).collect()
}

pub(super) fn with_value(option: &[&str], value: impl Display) -> Vec<String> {
    let mut option = words(option);
    let last = option.pop().unwrap_or_default();
    option.push(format!("{last}{value}"));
    option
}
