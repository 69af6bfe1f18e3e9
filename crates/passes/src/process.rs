//! A [`Compile`] made from a command line and run as a child process.
//!
//! Options that name output files are dropped, so that a repeated compile never writes over the
//! results of the user's own build.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use perfsect_model::option_groups;

use crate::{Call, Compile, Error, Input};

const SOURCES: &[&str] =
    &["c", "cc", "cp", "cpp", "cxx", "c++", "C", "CPP", "i", "ii", "m", "mm", "ll", "bc", "rs"];
/// Options that name an output, in the next word or in the same one.
const OUTPUTS: &[&str] = &[
    "-o",
    "-MF",
    "-MT",
    "-MQ",
    "-MJ",
    "--emit",
    "--out-dir",
    "--serialize-diagnostics",
    "--error-format",
    "--json",
];
/// Options that choose the kind of output or ask for more files.
const MODES: &[&str] = &["-c", "-S", "-E", "-emit-llvm", "-M", "-MM", "-MD", "-MMD", "-MP"];
const MODE_PREFIXES: &[&str] = &["-Wp,-MD", "-Wp,-MMD", "-save-temps", "-Cincremental="];

#[derive(Clone, Debug)]
pub struct Process {
    /// The driver, after any wrappers.
    program: Vec<OsString>,
    options: Vec<OsString>,
    /// The `-x` in force at the source.
    language: Option<OsString>,
    source: OsString,
    directory: PathBuf,
}

impl Process {
    /// Messages are parsed, and GCC translates them.
    pub const LOCALE: (&str, &str) = ("LC_ALL", "C");

    /// `arguments` name one source file. `program` runs in `directory`.
    pub fn new<S: AsRef<OsStr>>(
        program: &[S],
        arguments: &[S],
        directory: &Path,
    ) -> Result<Self, Error> {
        let owned = |word: &S| word.as_ref().to_owned();
        let program: Vec<OsString> = program.iter().map(owned).collect();
        let is_opt = is_opt(&program);
        let texts =
            Vec::from_iter(arguments.iter().map(|word| word.as_ref().display().to_string()));
        let mut words = arguments.iter().map(owned);
        let mut groups = option_groups(&texts)
            .into_iter()
            .map(|texts| (texts.concat(), Vec::from_iter(words.by_ref().take(texts.len()))));
        let (mut options, mut sources, mut language) = (Vec::new(), Vec::new(), None);
        while let Some((text, group)) = groups.next() {
            // Many of opt's options start as a driver's outputs do.
            if is_opt && text.starts_with('-') && group[0] != "-o" && !text.starts_with("-o=") {
                options.extend(group);
            } else if OUTPUTS.contains(&&*text) {
                // One of rustc's, whose value is not in its group.
                groups.next();
            } else if let Some(name) = text.strip_prefix("-x") {
                language = (name != "none").then(|| OsString::from(name));
            } else if !text.starts_with('-') && is_source(&group[0], language.is_some(), directory)
            {
                sources.push((group[0].clone(), language.clone()));
            } else if !MODES.contains(&&*text)
                && !OUTPUTS.iter().chain(MODE_PREFIXES).any(|prefix| text.starts_with(prefix))
            {
                options.extend(group);
            }
        }
        let [(source, language)] = <[_; 1]>::try_from(sources).map_err(|sources| {
            let found = sources.len();
            Error::Unsupported(format!("the command must name one source file, and names {found}"))
        })?;
        Ok(Self { program, options, language, source, directory: directory.to_owned() })
    }

    /// Parses a command as a user types it: wrappers such as `ccache` may precede the driver.
    pub fn typed(command: &[OsString], directory: &Path) -> Result<Self, Error> {
        let is_argument = |word: &OsString| {
            matches!(word.as_encoded_bytes(), [b'-' | b'@', ..])
                || is_source(word, false, directory)
        };
        let first = command.iter().skip(1).position(is_argument).map_or(1, |at| at + 1);
        let (program, arguments) = command.split_at(first.min(command.len()));
        Self::new(program, arguments, directory)
    }

    pub fn program(&self) -> &[OsString] {
        &self.program
    }

    pub fn source(&self) -> &Path {
        Path::new(&self.source)
    }

    /// Whether the program is LLVM's `opt`, which takes no driver's options.
    pub fn is_opt(&self) -> bool {
        is_opt(&self.program)
    }

    /// The program and its options, without input and output.
    pub fn bare(&self) -> Vec<OsString> {
        [&self.program[..], &self.options].concat()
    }

    /// The words to execute for a call. Run them with [`Self::LOCALE`].
    pub fn words(&self, call: &Call<'_>) -> Vec<OsString> {
        let extra = call.extra.iter().map(OsString::from);
        let mut words = self.program.clone();
        let (source, language) = match call.input {
            Input::Own => (&*self.source, self.language.as_ref()),
            Input::Instead(path) => (path.as_os_str(), None),
            Input::Bare => return words.into_iter().chain(extra).collect(),
        };
        words.extend(self.options.iter().cloned().chain(extra));
        words.extend(language.into_iter().flat_map(|language| ["-x".into(), language.clone()]));
        words.push(source.to_owned());
        if Path::new(&self.source).extension() == Some("rs".as_ref()) {
            let mut emit = OsString::from("--emit=obj=");
            emit.push(call.output);
            words.extend([emit, "--out-dir".into(), call.output.with_file_name("").into()]);
        } else {
            words.extend((!self.is_opt()).then(|| "-c".into()));
            words.extend(["-o".into(), call.output.into()]);
        }
        words
    }
}

fn is_opt(program: &[OsString]) -> bool {
    let name = program.last().and_then(|word| Path::new(word).file_name()?.to_str());
    name.is_some_and(|name| name == "opt" || name.starts_with("opt-"))
}

fn is_source(word: &OsStr, language_given: bool, directory: &Path) -> bool {
    let extension = Path::new(word).extension().and_then(OsStr::to_str);
    extension.is_some_and(|extension| SOURCES.contains(&extension))
        || language_given && directory.join(word).is_file()
}

impl Compile for Process {
    fn run(&self, call: &Call<'_>) -> io::Result<ExitStatus> {
        let words = self.words(call);
        Command::new(&words[0])
            .args(&words[1..])
            .current_dir(&self.directory)
            .envs([Self::LOCALE])
            .stdin(Stdio::null())
            .stdout(File::create(call.stdout)?)
            .stderr(File::create(call.stderr)?)
            .status()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(line: &str) -> Result<Process, Error> {
        Process::typed(&line.split(' ').map(OsString::from).collect::<Vec<_>>(), Path::new("/"))
    }

    #[test]
    fn outputs_are_dropped_and_values_are_not_sources() {
        let line =
            "ccache cc -O2 -MD -MF x.d -include pre.c -mllvm -opt-bisect-limit=3 -c x.c -ox.o";
        let process = parse(line).unwrap();
        assert_eq!(process.program, ["ccache", "cc"]);
        assert_eq!(process.source, "x.c");
        assert_eq!(process.options, ["-O2", "-include", "pre.c", "-mllvm", "-opt-bisect-limit=3"]);
    }

    #[test]
    fn each_tool_has_its_own_outputs() {
        for (line, options) in [
            ("cc -C x.c -dumpbase y.c", "-C -dumpbase y.c"),
            ("cc -x c -specs bin/sh x.c", "-specs bin/sh"),
            ("rustc --emit obj -C incremental=/i -C lto x.rs --out-dir d", "-C lto"),
            ("opt -opaque-pointers x.ll -o y.ll -o=z.ll", "-opaque-pointers"),
        ] {
            assert_eq!(parse(line).unwrap().options.join(" ".as_ref()), options, "{line}");
        }
    }

    #[test]
    fn exactly_one_source_is_required() {
        assert!(parse("cc -c a.c b.c").is_err());
        assert!(parse("cc a.o -o a.c").is_err());
        assert!(Process::typed(&[], Path::new("/")).is_err());
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]
        #[test]
        fn no_output_of_the_users_is_ever_written(
            mut groups in prop::collection::vec("-o ?OUT|-MF ?OUT|-Wp,-MD,OUT|-c|-O2|-I y\\.c|-x ?c|-Dé", 0..6),
            at: prop::sample::Index,
        ) {
            groups.insert(at.index(groups.len() + 1), "x.c".into());
            let process = parse(&format!("cc {}", groups.join(" "))).unwrap();
            prop_assert_eq!(process.source(), "x.c");
            let kept = groups.iter().filter(|group| ["-O2", "-I y.c", "-Dé"].contains(&group.as_str()));
            let kept = kept.flat_map(|group| group.split(' '));
            prop_assert!(process.options.iter().eq(kept), "{process:?}");
        }
    }
}
