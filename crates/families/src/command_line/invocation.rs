//! Splits a call of a driver into its compiles and its link.

use std::path::Path;

use perfsect_model::{option_groups, options::without_double_dash};

use super::{
    Argument, DriverPhase, InputFile, listed,
    options::{allow_unused, applies, options_for},
    parse, prefixed,
};
use crate::language::{FileKind, Language};

/// What a call of a compiler does.
#[derive(Debug, PartialEq)]
pub enum Invocation {
    /// Compiles each source by a command of its own, then links if it was asked to.
    Builds {
        compiles: Vec<CompileCommand>,
        link: Option<LinkCommand>,
    },
    /// Precompiles one header, or the interface of a C++ module.
    Precompiles(CompileCommand),
    Crate(CrateCommand),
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

/// The compile of a whole crate, whose objects show up later, in a link.
#[derive(Debug, PartialEq)]
pub struct CrateCommand {
    pub name: String,
    /// How the names of its objects start, up to the first dot.
    pub stem: String,
    /// It also has the host's C driver link a program or a library.
    pub links: bool,
    /// Arguments that link nothing, and leave its objects in [`Self::REPLAY_DIRECTORY`].
    pub replay: Vec<String>,
}

impl CrateCommand {
    /// From the sandbox's root.
    pub const REPLAY_DIRECTORY: &str = "tmp/crate";
}

const BUILD_NOTHING: &str = "-E -S -M -MM -### -fsyntax-only --version --help";

enum Word<'a> {
    Option(&'a [String]),
    Source { path: &'a str, language: Option<&'a str> },
    LinkInput(&'a str),
}

impl Invocation {
    /// For a driver that is called as `cc` is. `scratch` names the object for the nth source of a
    /// command that also links.
    pub(crate) fn parse(
        arguments: &[String],
        languages: &[&'static Language],
        scratch: impl Fn(&str, usize) -> String,
    ) -> Self {
        let arguments = &without_double_dash(arguments);
        let (mut words, mut output) = (Vec::new(), None);
        let (mut last, mut headers) = (DriverPhase::Link, Vec::new());
        for argument in parse(arguments, languages) {
            match argument {
                Argument::Option([option, ..])
                    if listed(BUILD_NOTHING, option)
                        || prefixed("-print- --print- --help=", option) =>
                {
                    return Self::Other;
                }
                // A response file that could not be read may hold anything.
                Argument::Input(input) if input.path == "-" || input.path.starts_with('@') => {
                    return Self::Other;
                }
                Argument::Option([option]) if option == "-c" => last = DriverPhase::Compile,
                Argument::Option(group) => words.push(Word::Option(group)),
                Argument::Output(path) => output = Some(path),
                Argument::Input(InputFile { path, named_language: language, class }) => match class
                {
                    Some((_, FileKind::Included)) => headers.push(path),
                    Some(_) => words.push(Word::Source { path, language }),
                    None => words.push(Word::LinkInput(path)),
                },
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
            _ if arguments.iter().any(|word| word == "--precompile") => {
                let mut compiles = compile_commands(&words, |_, source| {
                    let name = Path::new(Path::new(source).file_name().unwrap_or_default());
                    output.map_or(name.with_extension("pcm").display().to_string(), str::to_owned)
                });
                match compiles.pop().filter(|_| sources == 1) {
                    Some(only) => {
                        Self::Precompiles(CompileCommand { arguments: arguments.to_vec(), ..only })
                    }
                    None => Self::Other,
                }
            }
            // Makefiles often pass headers along with $^, and GCC then discards them.
            _ if !headers.is_empty() && (last == DriverPhase::Compile || !has_inputs) => {
                match headers[..] {
                    [header] if !has_inputs => Self::Precompiles(CompileCommand {
                        arguments: arguments.to_vec(),
                        source: header.to_owned(),
                        output: output.map_or(format!("{header}.gch"), str::to_owned),
                    }),
                    _ => Self::Other,
                }
            }
            DriverPhase::Compile if sources == 1 || (sources > 1 && output.is_none()) => {
                let mut compiles = compile_commands(&words, |_, source| {
                    let stem = Path::new(source).file_stem().unwrap_or_default().to_string_lossy();
                    output.map_or(format!("{stem}.o"), str::to_owned)
                });
                if let [only] = &mut compiles[..] {
                    only.arguments = arguments.to_vec();
                }
                Self::Builds { compiles, link: None }
            }
            DriverPhase::Link if links_something => {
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
            Word::Option(group) if applies(&group[0], DriverPhase::Compile) => {
                options.extend(*group)
            }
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
            Word::Option(group) => arguments.extend(options_for(group, DriverPhase::Link)),
            Word::Source { .. } => arguments.extend(objects.next()),
            Word::LinkInput(path) => arguments.push((*path).to_owned()),
        }
    }
    // Some of these were meant for the compiles.
    allow_unused(&mut arguments);
    arguments
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Checks the commands that a line is split into.
    fn check(line: &str, expected: &[&str]) {
        let words = shlex::split(line).unwrap();
        let commands = match Invocation::parse(&words, &[], |output, n| format!("{output}.{n}.o")) {
            Invocation::Other | Invocation::Crate(_) => vec![],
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
            Invocation::parse(&words, &[], |_, _| String::new());
        }

        #[test]
        fn each_command_of_a_split_reads_back_as_itself(
            groups in prop::collection::vec("-c|-o p|-O2|-I x\\.c|-lm|-Wl,-s|-x (c|none)|[ab]\\.(c|o)", 0..8),
        ) {
            let parse = |words: &[String]| Invocation::parse(words, &[], |_, n| format!("{n}.o"));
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
