//! Reads GCC-style command lines: what is compiled, what is linked, and with which options.

use std::path::Path;

use perfsect_model::{
    option_groups,
    options::{without_dependency_options, without_double_dash},
};

/// What a call of a C or C++ driver does.
#[derive(Debug, PartialEq)]
pub enum Invocation {
    /// Compiles each source by a command of its own, then links if it was asked to.
    Builds { compiles: Vec<CompileCommand>, link: Option<LinkCommand> },
    /// Precompiles one header.
    Precompiles(CompileCommand),
    /// Preprocesses, prints something, reads standard input or cannot be understood.
    Other,
}

#[derive(Debug, PartialEq)]
pub struct CompileCommand {
    pub arguments: Vec<String>,
    pub source: String,
    pub output: String,
}

#[derive(Debug, PartialEq)]
pub struct LinkCommand {
    pub arguments: Vec<String>,
    pub output: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Compile,
    Link,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    C,
    Cxx,
}

/// Keeps clang from warning of an option that a step does not need. GCC ignores it.
pub const ALLOW_UNUSED: &str = "-Wno-unused-command-line-argument";

const COMPILE_PREFIXES: &str = "-D -U -I -M -i -Wp, -Wa, -Xassembler -Xclang -Xpreprocessor -mllvm";
const LINK_PREFIXES: &str = "-l -L -T -z -Wl, -Xlinker -fuse-ld= --ld-path= -static -shared -rpath \
    -rtlib= --rtlib= -unwindlib= --unwindlib= --library-directory --entry";
const LINK_OPTIONS: &str = "-e -u -r -s -pie -no-pie -nopie -rdynamic -nostdlib -nostdlib++ \
    -nolibc -nostartfiles -nodefaultlibs";
const STOP_EARLY: &str = "-c -E -S -M -MM -fsyntax-only --precompile";
const BUILD_NOTHING: &str = "-E -S -M -MM -### -fsyntax-only --version --help --precompile -";
const CXX_EXTENSIONS: &str = "cc cp cpp CPP cxx c++ C ii mm cppm ccm cxxm c++m iim pcm";
const OTHER_SOURCE_EXTENSIONS: &str = "c i m s S sx ll bc";
const HEADER_EXTENSIONS: &str = "h hh hpp hxx h++ H";

fn listed(table: &str, word: &str) -> bool {
    table.split(' ').any(|entry| entry == word)
}

pub fn prefixed(table: &str, word: &str) -> bool {
    table.split(' ').any(|prefix| word.starts_with(prefix))
}

fn applies(option: &str, stage: Stage) -> bool {
    match stage {
        Stage::Compile if !option.starts_with('-') => !listed("a o so", extension(option)),
        Stage::Compile => !prefixed(LINK_PREFIXES, option) && !listed(LINK_OPTIONS, option),
        Stage::Link => !prefixed(COMPILE_PREFIXES, option) || option == "-isysroot",
    }
}

/// The options that mean something at a stage. Under `-Werror` clang rejects the others.
pub fn options_for(words: &[String], stage: Stage) -> Vec<String> {
    option_groups(words).into_iter().filter(|g| applies(&g[0], stage)).flatten().cloned().collect()
}

/// The options of a compile, without its input, its output and its dependency file.
pub fn bare_options(words: &[String]) -> Vec<String> {
    let bare = |word: &str| word.starts_with('-') && word != "-c" && !prefixed("-o -x", word);
    let words = without_dependency_options(&without_double_dash(words));
    option_groups(&words).into_iter().filter(|g| bare(&g[0])).flatten().cloned().collect()
}

pub fn makes_warnings_fatal(words: &[String]) -> bool {
    words.iter().any(|word| word.starts_with("-Werror"))
}

/// Whether a command that is run as it stands both compiles and links, as a build's probes do.
pub fn links_unsplit(words: &[String]) -> bool {
    let options = Vec::from_iter(option_groups(words).into_iter().map(<[String]>::concat));
    options.iter().any(|option| option == "-" || option.starts_with("-o/dev/"))
        && !options.iter().any(|option| listed(STOP_EARLY, option))
}

/// The language of a command's sources and headers, if they are all C or all C++.
pub fn language_of(words: &[String], is_cxx_driver: bool) -> Option<Language> {
    let (mut named, mut languages) = (None, Vec::new());
    for word in option_groups(words).into_iter().map(<[String]>::concat) {
        if let Some(name) = word.strip_prefix("-x") {
            named = (name != "none").then(|| name.to_owned());
        } else if !word.starts_with('-') || word == "-" {
            languages.extend(match (&named, extension(&word)) {
                (Some(name), _) if name.contains("++") => Some(Language::Cxx),
                (Some(_), _) | (None, "S" | "sx") => Some(Language::C),
                (None, "c" | "i" | "h" | "m") if !is_cxx_driver => Some(Language::C),
                (None, "c" | "i") => Some(Language::Cxx),
                (None, end) => (listed(CXX_EXTENSIONS, end) || listed(HEADER_EXTENSIONS, end))
                    .then_some(Language::Cxx),
            });
        }
    }
    languages.dedup();
    if let [only] = languages[..] { Some(only) } else { None }
}

fn extension(path: &str) -> &str {
    Path::new(path).extension().and_then(|e| e.to_str()).unwrap_or_default()
}

fn is_source(path: &str) -> bool {
    [CXX_EXTENSIONS, OTHER_SOURCE_EXTENSIONS].iter().any(|table| listed(table, extension(path)))
}

pub fn is_assembly(path: &str) -> bool {
    listed("s S sx", extension(path))
}

enum Word<'a> {
    Option(&'a [String]),
    Source { path: &'a str, language: Option<&'a str> },
    LinkInput(&'a str),
}

impl Invocation {
    /// `scratch` names the object for the nth source of a command that also links.
    pub fn parse(arguments: &[String], scratch: impl Fn(&str, usize) -> String) -> Self {
        let arguments = &without_double_dash(arguments);
        let (mut words, mut output, mut language) = (Vec::new(), None, None);
        let (mut last, mut headers) = (Stage::Link, Vec::new());
        for group in option_groups(arguments) {
            let first = group[0].as_str();
            let value = || group.get(1).map_or(&first[2..], String::as_str);
            match first {
                _ if listed(BUILD_NOTHING, first)
                    || prefixed("-print- --print- --help=", first) =>
                {
                    return Self::Other;
                }
                // A response file that could not be read may hold anything.
                _ if first.starts_with('@') => return Self::Other,
                "-c" => last = Stage::Compile,
                _ if first.starts_with("-o") => output = Some(value()),
                _ if first.starts_with("-x") => language = Some(value()).filter(|l| *l != "none"),
                _ if first.starts_with('-') => words.push(Word::Option(group)),
                _ if language.map_or(listed(HEADER_EXTENSIONS, extension(first)), |l| {
                    l.ends_with("-header")
                }) =>
                {
                    headers.push(first);
                }
                _ if language.is_some() || is_source(first) => {
                    words.push(Word::Source { path: first, language });
                }
                _ => words.push(Word::LinkInput(first)),
            }
        }
        let sources = words.iter().filter(|word| matches!(word, Word::Source { .. })).count();
        let has_inputs = words.iter().any(|word| !matches!(word, Word::Option(_)));
        let links_something = words.iter().any(|word| match word {
            Word::Option(group) => prefixed("-l -Wl,", &group[0]),
            _ => true,
        });
        match last {
            _ if output.is_some_and(|path| path == "-" || path.starts_with("/dev/")) => Self::Other,
            // Makefiles often pass headers along with $^, and GCC then discards them.
            _ if !headers.is_empty() && (last == Stage::Compile || !has_inputs) => {
                match headers[..] {
                    [header] if !has_inputs => Self::Precompiles(CompileCommand {
                        arguments: arguments.to_vec(),
                        source: header.to_owned(),
                        output: output.map_or(format!("{header}.gch"), str::to_owned),
                    }),
                    _ => Self::Other,
                }
            }
            Stage::Compile if sources == 1 || (sources > 1 && output.is_none()) => {
                let mut compiles = compile_commands(&words, |_, source| {
                    let stem = Path::new(source).file_stem().unwrap_or_default().to_string_lossy();
                    output.map_or(format!("{stem}.o"), str::to_owned)
                });
                if let [only] = &mut compiles[..] {
                    only.arguments = arguments.to_vec();
                }
                Self::Builds { compiles, link: None }
            }
            Stage::Link if links_something => {
                let listing = output.map(|output| dependency_options(arguments, output));
                let output = output.unwrap_or("a.out");
                let mut compiles = compile_commands(&words, |index, _| scratch(output, index));
                for compile in &mut compiles {
                    compile.arguments.extend(listing.iter().flatten().cloned());
                }
                let arguments = match sources {
                    0 => arguments.to_vec(),
                    _ => link_arguments(&words, &compiles, output),
                };
                Self::Builds {
                    compiles,
                    link: Some(LinkCommand { arguments, output: output.into() }),
                }
            }
            _ => Self::Other,
        }
    }
}

/// Has GCC name the profiles, dumps and other files of a split command's compiles as it would in the
/// whole command: `PROGRAM-SOURCE.gcda`, and not after the objects in between.
pub fn name_files_after_program(compiles: &mut [CompileCommand], whole: &[String]) {
    const USE_SUCH_FILES: &str = "-fprofile- -fbranch-probabilities --coverage -ftest-coverage \
        -gsplit-dwarf -fstack-usage -fcallgraph-info -fdump- -fsave- -save-temps";
    let groups = option_groups(whole);
    let has = |starts| groups.iter().any(|group| prefixed(starts, &group[0]));
    if !has(USE_SUCH_FILES) || has("-dumpdir -dumpbase") {
        return;
    }
    let output = groups.iter().rev().find_map(|g| g.concat().strip_prefix("-o").map(str::to_owned));
    let output = output.unwrap_or("a.out".into());
    let is_default = output == "a.out" || output.ends_with("/a.out");
    let program = output.strip_suffix(if is_default { ".out" } else { ".exe" }).unwrap_or(&output);
    let inputs = groups.iter().filter(|group| !group[0].starts_with('-')).count();
    for compile in compiles {
        let stem = Path::new(&compile.source).file_stem().unwrap_or_default().to_string_lossy();
        let name = match inputs == 1 && program.rsplit('/').next() == Some(&stem) {
            true => program.to_owned(),
            false => format!("{program}-{stem}"),
        };
        compile.arguments.extend(["-dumpdir".into(), String::new(), "-dumpbase".into(), name]);
    }
}

/// What names the list of dependencies and its target after a program, where they are left unsaid.
fn dependency_options(arguments: &[String], program: &str) -> Vec<String> {
    let has = |starts| option_groups(arguments).iter().any(|group| prefixed(starts, &group[0]));
    let file = Path::new(program).with_extension("d").display().to_string();
    let unsaid = [("-MF", ["-MF".into(), file]), ("-MT -MQ", ["-MQ".into(), program.into()])];
    let wanted = unsaid.into_iter().filter(|(starts, _)| has("-MD -MMD") && !has(starts));
    wanted.flat_map(|(_, option)| option).collect()
}

fn compile_commands(words: &[Word], object: impl Fn(usize, &str) -> String) -> Vec<CompileCommand> {
    let mut options = Vec::new();
    let mut sources = Vec::new();
    for word in words {
        match word {
            Word::Option(group) if applies(&group[0], Stage::Compile) => options.extend(*group),
            Word::Source { path, language } => sources.push((*path, *language)),
            _ => {}
        }
    }
    let command = |(index, (source, language)): (usize, (&str, Option<&str>))| {
        let output = object(index, source);
        let mut arguments: Vec<&str> = options.iter().map(|word| word.as_str()).collect();
        arguments.extend(language.into_iter().flat_map(|language| ["-x", language]));
        arguments.extend(["-c", source, "-o", &output]);
        let arguments = arguments.into_iter().map(str::to_owned).collect();
        CompileCommand { arguments, source: source.to_owned(), output }
    };
    sources.into_iter().enumerate().map(command).collect()
}

fn link_arguments(words: &[Word], compiles: &[CompileCommand], output: &str) -> Vec<String> {
    let mut objects = compiles.iter().map(|compile| compile.output.clone());
    let mut arguments = vec!["-o".to_owned(), output.to_owned()];
    for word in words {
        match word {
            Word::Option(group) => arguments.extend(options_for(group, Stage::Link)),
            Word::Source { .. } => arguments.extend(objects.next()),
            Word::LinkInput(path) => arguments.push((*path).to_owned()),
        }
    }
    // Some of these were meant for the compiles.
    arguments.extend(makes_warnings_fatal(&arguments).then(|| ALLOW_UNUSED.to_owned()));
    arguments
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Checks the commands that a line is split into.
    fn check(line: &str, expected: &[&str]) {
        let words = shlex::split(line).unwrap();
        let commands = match Invocation::parse(&words, |output, n| format!("{output}.{n}.o")) {
            Invocation::Other => vec![],
            Invocation::Precompiles(header) => {
                vec![format!("{}: {}", header.output, header.source)]
            }
            Invocation::Builds { compiles, link } => {
                let compiles = compiles.into_iter().map(|c| (c.output, c.arguments));
                compiles
                    .chain(link.map(|link| (link.output, link.arguments)))
                    .map(|(output, arguments)| format!("{output}: {}", arguments.join(" ")))
                    .collect()
            }
        };
        assert_eq!(commands, expected, "{line}");
    }

    #[test]
    fn a_plain_compile_or_link_stays_as_it_is() {
        check("-O2 -MF x.c -c src/a.c", &["a.o: -O2 -MF x.c -c src/a.c"]);
        check("-C a.c -c -ob.o", &["b.o: -C a.c -c -ob.o"]);
        check("-c -o b.o -- a.c", &["b.o: -c -o b.o a.c"]);
        check("-c m.pcm", &["m.o: -c m.pcm"]);
        check("a.o -L . -l m", &["a.out: a.o -L . -l m"]);
    }

    #[test]
    fn a_command_with_several_jobs_is_split() {
        check("-c a.c d/b.cpp", &["a.o: -c a.c -o a.o", "b.o: -c d/b.cpp -o b.o"]);
        check(
            "-O2 -DX a.c a.h -x c++ b.txt -x none c.o -o p -lm",
            &[
                "p.0.o: -O2 -DX -c a.c -o p.0.o",
                "p.1.o: -O2 -DX -x c++ -c b.txt -o p.1.o",
                "p: -o p -O2 p.0.o p.1.o c.o -lm",
            ],
        );
    }

    #[test]
    fn no_part_of_a_split_fails_on_the_options_of_another() {
        check(
            "-Werror -rtlib=libgcc -nostdinc a.c",
            &[
                "a.out.0.o: -Werror -nostdinc -c a.c -o a.out.0.o",
                "a.out: -o a.out -Werror -rtlib=libgcc -nostdinc a.out.0.o \
                 -Wno-unused-command-line-argument",
            ],
        );
    }

    #[test]
    fn a_split_lists_the_programs_dependencies() {
        check("-MMD a.c -o p", &["p.0.o: -MMD -c a.c -o p.0.o -MF p.d -MQ p", "p: -o p p.0.o"]);
    }

    #[test]
    fn a_header_alone_is_precompiled() {
        check("a.h -c", &["a.h.gch: a.h"]);
        check("-x c++-header a.cxx -o a.pch -lm", &["a.pch: a.cxx"]);
    }

    #[test]
    fn what_makes_no_object_is_left_alone() {
        for line in ["", "-v", "-E a.c", "-c a.h b.h", "-xc -c -", "a.c -o /dev/null", "@unread"] {
            check(line, &[]);
        }
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]

        #[test]
        fn grouping_loses_no_word(words in prop::collection::vec("-[ocxCé]?|é|a\\.c|", 0..6)) {
            prop_assert_eq!(&option_groups(&words).concat(), &words);
            Invocation::parse(&words, |_, _| String::new());
        }

        #[test]
        fn each_command_of_a_split_reads_back_as_itself(
            groups in prop::collection::vec("-c|-o p|-O2|-I x\\.c|-lm|-Wl,-s|-x (c|none)|[ab]\\.(c|o)", 0..8),
        ) {
            let parse = |words: &[String]| Invocation::parse(words, |_, n| format!("{n}.o"));
            let words = shlex::split(&groups.join(" ")).unwrap();
            let Invocation::Builds { compiles, link } = parse(&words) else { return Ok(()) };
            for compile in compiles {
                prop_assert_ne!(&compile.source, "x.c");
                let again = parse(&compile.arguments);
                prop_assert_eq!(again, Invocation::Builds { compiles: vec![compile], link: None });
            }
            if let Some(link) = link {
                let again = parse(&link.arguments);
                prop_assert_eq!(again, Invocation::Builds { compiles: vec![], link: Some(link) });
            }
        }
    }
}
