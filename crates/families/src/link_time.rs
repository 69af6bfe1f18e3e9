//! The optimiser that runs in a link with `-flto`, and how it is made to act as a compiler does.

use std::path::Path;

use perfsect_model::option_groups;
use perfsect_passes::args;

use crate::command_line::prefixed;

/// Each method's `link` is all of the driver's arguments.
pub trait LinkOptimiser {
    /// The options with which a link leaves its machine code as objects: in `TMPDIR`, or under names
    /// that start with `prefix`. None if this link cannot optimise.
    fn keep_objects(&self, link: &[String], prefix: &Path) -> Option<Vec<String>>;

    /// The link as one sequential compile with `extra` options, which are spelt as for a compile.
    /// `module` is the name of the only file whose code is wanted.
    fn as_compile(&self, link: &[String], extra: &[String], module: Option<&str>) -> Vec<String>;

    /// A compile's options, with all that a link needs beside them to have the same effect.
    fn for_link_too(&self, options: Vec<String>) -> Vec<String> {
        options
    }
}

const CHOOSES_LINKER: &str = "-fuse-ld= --ld-path=";

enum Linker {
    Lld,
    /// GNU ld, gold or mold, which load the compiler's plugin.
    WithPlugin,
}

impl Linker {
    fn chosen(link: &[String]) -> Option<&String> {
        link.iter().rfind(|word| prefixed(CHOOSES_LINKER, word))
    }

    fn of(link: &[String]) -> Self {
        let has_own_option = link.iter().any(|word| word.contains("--thinlto-"));
        if Self::chosen(link).map_or(has_own_option, |word| word.contains("lld")) {
            Self::Lld
        } else {
            Self::WithPlugin
        }
    }
}

/// Whether the last word on `-flto` is yes. None if there is none.
fn asks_for_lto(link: &[String]) -> Option<bool> {
    let last = link.iter().rfind(|word| *word == "-flto" || prefixed("-flto= -fno-lto", word))?;
    Some(last != "-fno-lto")
}

/// `-Wl,` would split a value at its commas.
fn to_linker(option: impl ToString) -> Vec<String> {
    args!["-Xlinker", option]
}

fn to_plugin(option: &str) -> Vec<String> {
    to_linker(format!("-plugin-opt={option}"))
}

pub struct LlvmInLink;

impl LinkOptimiser for LlvmInLink {
    /// Objects from ThinLTO's cache would not be written, and its key leaves out LLVM's options.
    fn keep_objects(&self, link: &[String], prefix: &Path) -> Option<Vec<String>> {
        let no_cache = match Linker::of(link) {
            Linker::Lld => to_linker("--thinlto-cache-dir="),
            Linker::WithPlugin if !asks_for_lto(link)? => return None,
            Linker::WithPlugin if link.iter().any(|word| word.contains("cache-dir=")) => {
                to_plugin("cache-dir=")
            }
            // The driver may choose lld by itself, which refuses that option.
            Linker::WithPlugin => Vec::new(),
        };
        Some([no_cache, to_plugin(&format!("obj-path={}", prefix.display()))].concat())
    }

    fn as_compile(&self, link: &[String], extra: &[String], module: Option<&str>) -> Vec<String> {
        let (linker, mut words, mut last) = (Linker::of(link), link.to_vec(), Vec::new());
        // Modules on several threads would share one log and one count of executions.
        words.extend(to_plugin("jobs=1"));
        if let (Linker::Lld, Some(module)) = (&linker, module) {
            words.extend(to_linker(format!("--thinlto-single-module={module}")));
        }
        let mut given = Vec::new();
        for group in option_groups(extra) {
            let translated = match group {
                [how, option] if how == "-mllvm" => to_plugin(option),
                [option] if let Some(plugin) = option.strip_prefix("-fplugin=") => match linker {
                    Linker::Lld => to_plugin(&format!("-load={plugin}")),
                    // Any `-plugin-opt` after it would go to that plugin.
                    Linker::WithPlugin => {
                        last = [to_linker("-plugin"), to_linker(plugin)].concat();
                        // mold loads only one plugin, and the optimiser is the same in GNU ld.
                        if Linker::chosen(link).is_some_and(|word| word.contains("mold")) {
                            words.retain(|word| !prefixed(CHOOSES_LINKER, word));
                        }
                        continue;
                    }
                },
                [option] if let Some(pass) = option.strip_prefix("-Rpass=") => {
                    to_plugin(&format!("-pass-remarks={pass}"))
                }
                [option] if option == "-emit-llvm" => to_plugin("save-temps"),
                [option] if option == "-S" => continue,
                _ => group.to_vec(),
            };
            // LLVM refuses an option the second time, and `for_link_too` gives both spellings.
            if !given.contains(&translated) {
                given.push(translated);
            }
        }
        [words, given.concat(), last].concat()
    }

    fn for_link_too(&self, options: Vec<String>) -> Vec<String> {
        let for_llvm = option_groups(&options).into_iter().filter(|group| group[0] == "-mllvm");
        let again = Vec::from_iter(for_llvm.filter_map(|group| Some(to_plugin(group.get(1)?))));
        [options, again.concat()].concat()
    }
}

pub struct GccInLink;

impl LinkOptimiser for GccInLink {
    /// `-save-temps` would write beside the inputs, where links that run at once get in each other's way.
    fn keep_objects(&self, link: &[String], _: &Path) -> Option<Vec<String>> {
        let loads_plugin = matches!(Linker::of(link), Linker::WithPlugin)
            && asks_for_lto(link) != Some(false)
            && !link.iter().any(|word| word == "-fno-use-linker-plugin");
        loads_plugin.then(|| to_plugin("-debug"))
    }

    /// Releases and flags divide a program differently, and each partition has a process of its own.
    fn as_compile(&self, link: &[String], extra: &[String], _: Option<&str>) -> Vec<String> {
        let own = link.iter().filter(|word| !word.starts_with("-flto-partition="));
        own.chain(extra).cloned().chain(args!["-flto-partition=none"]).collect()
    }
}
