//! A [`Compile`] made from a command line and run as a child process.
//!
//! Options that name output files are dropped, so that a repeated compile never writes over the
//! results of the user's own build.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use perfsect_model::option_groups;
use perfsect_model::options::{without_dependency_options, without_double_dash};

use crate::{Call, Compile, Error, Input};

const SOURCES: &str = "c cc cp cpp cxx c++ C CPP i ii m mm cppm ccm cxxm c++m iim pcm ll bc rs";
/// How the options start that name an output or ask for more files.
const OUTPUTS: &str = "-o --emit --out-dir --serialize-diagnostics --error-format --json \
    -aux-info -fmodule-output -save-temps -Csave-temps -Cincremental=";
/// Options that choose the kind of output.
const MODES: &[&str] = &["-c", "-S", "-E", "-emit-llvm"];

#[derive(Clone, Debug)]
pub struct Process {
    /// The driver, after any wrappers.
    program: Vec<OsString>,
    options: Vec<OsString>,
    /// The `-x` in force at the source.
    language: Option<OsString>,
    source: OsString,
    /// As the command spells it.
    output: PathBuf,
    /// Each call may write to `output`, from where the file is then moved.
    is_in_place: bool,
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
        // A word that is not UTF-8 is put back as it came.
        let original = |text: &String| match texts.iter().position(|other| other == text) {
            Some(at) => owned(&arguments[at]),
            None => OsString::from(text),
        };
        let plain = without_dependency_options(&without_double_dash(&texts));
        let (mut options, mut sources, mut language) = (Vec::new(), Vec::new(), None);
        let mut output = None;
        for group in option_groups(&plain) {
            let (text, words) = (group.concat(), group.iter().map(original));
            // Many of opt's options start as a driver's outputs do.
            if is_opt && text.starts_with('-') && group[0] != "-o" && !text.starts_with("-o=") {
                options.extend(words);
            } else if let Some(path) = text.strip_prefix("-o") {
                output = Some(PathBuf::from(path));
            } else if let Some(name) = text.strip_prefix("-x") {
                language = (name != "none").then(|| OsString::from(name));
            } else if !text.starts_with('-')
                && is_source(&original(&text), language.is_some(), directory)
            {
                sources.push((original(&text), language.clone()));
            } else if !MODES.contains(&&*text) && !OUTPUTS.split(' ').any(|o| text.starts_with(o)) {
                options.extend(words);
            }
        }
        let [(source, language)] = <[_; 1]>::try_from(sources).map_err(|sources| {
            let found = sources.len();
            Error::Unsupported(format!("the command must name one source file, and names {found}"))
        })?;
        let name = Path::new(Path::new(&source).file_name().unwrap_or_default());
        let output = output.unwrap_or_else(|| name.with_extension("o"));
        let directory = directory.to_owned();
        Ok(Self { program, options, language, source, output, is_in_place: false, directory })
    }

    /// For a compile by GCC in a directory that is ours to write to. Its code then cannot change
    /// with the name of its output, because that stays the same.
    pub fn in_place(self) -> Self {
        Self { is_in_place: true, ..self }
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

    /// Whether the compile is guided by counts that GCC would look for by [`Self::auxiliary_name`].
    pub fn reads_profile(&self) -> bool {
        let options = ["-fprofile-use", "-fbranch-probabilities"];
        let is_it = |word: &OsString| options.iter().any(|o| word.to_string_lossy().starts_with(o));
        self.options.iter().any(is_it)
    }

    /// How GCC starts the names of the compile's profile and dumps. It also hashes this name to
    /// find a static function in the profile.
    pub fn auxiliary_name(&self) -> String {
        let value = |option: &str| {
            let pair = self.options.windows(2).rfind(|pair| pair[0] == option)?;
            pair[1].to_str()
        };
        let output = self.output.with_extension("").display().to_string();
        let (directory, stem) = output.split_at(output.rfind('/').map_or(0, |at| at + 1));
        let base = value("-dumpbase").map_or(stem, |base| {
            value("-dumpbase-ext").and_then(|end| base.strip_suffix(end)).unwrap_or(base)
        });
        let directory =
            if base.contains('/') { "" } else { value("-dumpdir").unwrap_or(directory) };
        format!("{directory}{base}")
    }

    /// Carries out a call. `execute` runs words in the compile's directory, with [`Self::LOCALE`].
    pub fn run_with(
        &self,
        call: &Call<'_>,
        execute: impl FnOnce(Vec<OsString>) -> io::Result<ExitStatus>,
    ) -> io::Result<ExitStatus> {
        let is_in_place = self.is_in_place && !matches!(call.input, Input::Bare);
        let output = if is_in_place { &self.output } else { call.output };
        let mut words = self.words(&Call { output, ..*call });
        let mut beside = None;
        if let Input::Dumped(dumps) = call.input {
            let mut name = format!("{}/d", dumps.display());
            if is_in_place || self.reads_profile() {
                name = self.auxiliary_name();
                beside = Some((AuxiliaryFiles::before(&self.directory, &name)?, dumps));
            }
            words.extend(["-dumpdir", "", "-dumpbase", &name].map(OsString::from));
        }
        let status = execute(words)?;
        if is_in_place && self.directory.join(output).exists() {
            fs::rename(self.directory.join(output), call.output)?;
        }
        if let Some((files, dumps)) = beside {
            files.move_new_ones(dumps)?;
        }
        Ok(status)
    }

    /// The words of a call that asks for no dumps.
    pub fn words(&self, call: &Call<'_>) -> Vec<OsString> {
        let extra = call.extra.iter().map(OsString::from);
        let mut words = self.program.clone();
        let (source, language) = match call.input {
            Input::Own | Input::Dumped(_) => (&*self.source, self.language.as_ref()),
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

/// The files whose names GCC derives from one auxiliary name.
struct AuxiliaryFiles {
    directory: PathBuf,
    start: String,
    /// How the names end of those that were there before the compile.
    old: BTreeSet<String>,
}

impl AuxiliaryFiles {
    fn before(compile_directory: &Path, name: &str) -> io::Result<Self> {
        let (directory, stem) = name.split_at(name.rfind('/').map_or(0, |at| at + 1));
        let directory = compile_directory.join(directory);
        fs::create_dir_all(&directory)?;
        let files = Self { directory, start: format!("{stem}."), old: BTreeSet::new() };
        Ok(Self { old: files.endings()?, ..files })
    }

    fn endings(&self) -> io::Result<BTreeSet<String>> {
        let names = fs::read_dir(&self.directory)?.flatten().map(|entry| entry.file_name());
        let ending = |name: OsString| Some(name.to_str()?.strip_prefix(&self.start)?.to_owned());
        Ok(names.filter_map(ending).collect())
    }

    fn move_new_ones(self, dumps: &Path) -> io::Result<()> {
        for ending in self.endings()?.difference(&self.old) {
            let from = self.directory.join(format!("{}{ending}", self.start));
            let to = dumps.join(format!("d.{ending}"));
            // The two directories may be on different file systems.
            fs::rename(&from, &to).or_else(|_| fs::copy(&from, &to).and(fs::remove_file(&from)))?;
        }
        Ok(())
    }
}

fn is_opt(program: &[OsString]) -> bool {
    let name = program.last().and_then(|word| Path::new(word).file_name()?.to_str());
    name.is_some_and(|name| name == "opt" || name.starts_with("opt-"))
}

fn is_source(word: &OsStr, language_given: bool, directory: &Path) -> bool {
    let extension = Path::new(word).extension().and_then(OsStr::to_str);
    extension.is_some_and(|extension| SOURCES.split(' ').any(|source| source == extension))
        || language_given && directory.join(word).is_file()
}

impl Compile for Process {
    fn run(&self, call: &Call<'_>) -> io::Result<ExitStatus> {
        self.run_with(call, |words| {
            Command::new(&words[0])
                .args(&words[1..])
                .current_dir(&self.directory)
                .envs([Self::LOCALE])
                .stdin(Stdio::null())
                .stdout(File::create(call.stdout)?)
                .stderr(File::create(call.stderr)?)
                .status()
        })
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
            ("cc -Wp,-MD,x.d,-DA -Wp,-MT,x -fdeps-format=p1689r5 -c -- x.c", "-Wp,-DA"),
            ("cc -x c -specs bin/sh x.c", "-specs bin/sh"),
            ("rustc --emit obj -C incremental=/i -C lto x.rs --out-dir d", "-C lto"),
            ("opt -opaque-pointers x.ll -o y.ll -o=z.ll", "-opaque-pointers"),
        ] {
            assert_eq!(parse(line).unwrap().options.join(" ".as_ref()), options, "{line}");
        }
    }

    #[test]
    fn the_auxiliary_name_is_the_one_that_gcc_derives() {
        for (line, name) in [
            ("cc -c src/k.c", "k"),
            ("cc -c k.c -o ./obj/k.c.o", "./obj/k.c"),
            ("cc -c k.c -o /t/0.o -dumpdir out/p- -dumpbase k.c -dumpbase-ext .c", "out/p-k"),
        ] {
            assert_eq!(parse(line).unwrap().auxiliary_name(), name);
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
