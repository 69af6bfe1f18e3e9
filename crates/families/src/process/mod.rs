//! The compile of one source file, taken from a command line so that it can be repeated with changes.
//!
//! Options that name output files are dropped, so that a repeated compile never writes over the
//! results of the user's own build.

mod auxiliary;

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Stdio},
};

use auxiliary::AuxiliaryFiles;
use perfsect_model::options::{without_dependency_options, without_double_dash};
use perfsect_passes::{CallInput, CompilerCall, Error, RunCompiler};

use crate::{
    command_line::{Argument, InputFile},
    family::Family,
    language::FileKind,
    registry::{self, FAMILIES},
};

/// Messages are parsed, and GCC translates them.
const LOCALE: (&str, &str) = ("LC_ALL", "C");

#[derive(Clone, Debug)]
pub struct CompileProcess {
    family: &'static dyn Family,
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
    /// Beside those of this process, where it runs the compiler itself.
    environment: Vec<(OsString, OsString)>,
}

impl CompileProcess {
    /// `arguments` name one source file. `program` runs in `directory`.
    pub fn new<S: AsRef<OsStr>>(
        family: &'static dyn Family,
        program: &[S],
        arguments: &[S],
        directory: &Path,
    ) -> Result<Self, Error> {
        let owned = |word: &S| word.as_ref().to_owned();
        let program: Vec<OsString> = program.iter().map(owned).collect();
        let texts =
            Vec::from_iter(arguments.iter().map(|word| word.as_ref().display().to_string()));
        // A word that is not UTF-8 is put back as it came.
        let original = |text: &str| match texts.iter().position(|other| other == text) {
            Some(at) => owned(&arguments[at]),
            None => OsString::from(text),
        };
        let plain = without_dependency_options(&without_double_dash(&texts));
        let (mut options, mut sources, mut output) = (Vec::new(), Vec::new(), None);
        for argument in family.parse(&plain) {
            match argument {
                Argument::Output(path) => output = Some(PathBuf::from(path)),
                Argument::Option(group) if family.is_output_option(&group.concat()) => {}
                Argument::Option(group) => options.extend(group.iter().map(|word| original(word))),
                Argument::Input(InputFile { path, named_language, .. }) => {
                    // After `-x`, the value of an unknown option would pass for a source too.
                    let word = original(path);
                    match is_source(&word)
                        || named_language.is_some() && directory.join(&word).is_file()
                    {
                        true => sources.push((word, named_language.map(OsString::from))),
                        false => options.push(word),
                    }
                }
            }
        }
        let [(source, language)] = <[_; 1]>::try_from(sources).map_err(|sources| {
            let found = sources.len();
            Error::Unsupported(format!("the command must name one source file, and names {found}"))
        })?;
        let name = Path::new(Path::new(&source).file_name().unwrap_or_default());
        let output = output.unwrap_or_else(|| name.with_extension("o"));
        let directory = directory.to_owned();
        Ok(Self {
            family,
            program,
            options,
            language,
            source,
            output,
            is_in_place: false,
            directory,
            environment: Vec::new(),
        })
    }

    /// For a compile in a directory that is ours to write to. Where the name of the output can change
    /// the code, it then stays the same.
    pub fn in_sandbox(self) -> Self {
        Self { is_in_place: self.family.hashes_output_name(), ..self }
    }

    pub(crate) fn with_environment(self, environment: Vec<(OsString, OsString)>) -> Self {
        Self { environment, ..self }
    }

    /// The program and the arguments of a command as a user types it: wrappers such as `ccache` may
    /// precede the driver.
    pub fn split_typed<S: AsRef<OsStr>>(command: &[S]) -> (&[S], &[S]) {
        let is_argument = |word: &S| {
            matches!(word.as_ref().as_encoded_bytes(), [b'-' | b'@', ..])
                || is_source(word.as_ref())
        };
        let first = command.iter().skip(1).position(is_argument).map_or(1, |at| at + 1);
        command.split_at(first.min(command.len()))
    }

    /// The one source that these arguments name, where the compiler is not at hand to tell its family.
    pub fn source_among(arguments: &[String], directory: &Path) -> Result<PathBuf, Error> {
        let read = |family: &&'static dyn Family| Self::new(*family, &[], arguments, directory);
        let process = FAMILIES.iter().map(read).reduce(Result::or).expect("there are families")?;
        Ok(process.source.into())
    }

    /// Runs a compiler on this host, to tell its family.
    pub fn detect<S: AsRef<OsStr>>(
        program: &[S],
        directory: &Path,
    ) -> Result<&'static dyn Family, Error> {
        let ask = |arguments: &[&str]| {
            let words = program.iter().map(AsRef::as_ref).chain(arguments.iter().map(OsStr::new));
            let output = command(words, directory).output()?;
            io::Result::Ok(String::from_utf8_lossy(&output.stdout).into_owned())
        };
        registry::detect(&ask(&["--version"])?, ask)?.ok_or_else(|| {
            let names = Vec::from_iter(FAMILIES.iter().map(|family| family.name())).join(", ");
            Error::Unsupported(format!("the compiler is of no known family ({names})"))
        })
    }

    pub fn family(&self) -> &'static dyn Family {
        self.family
    }

    /// What a call needs in its environment.
    pub fn variables(
        &self,
        call: &CompilerCall,
    ) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.family.control_variables(call.extra).iter().copied().chain([LOCALE])
    }

    pub fn program(&self) -> &[OsString] {
        &self.program
    }

    pub fn source(&self) -> &Path {
        Path::new(&self.source)
    }

    /// The program and its options, without input and output.
    pub fn bare(&self) -> Vec<OsString> {
        [&self.program[..], &self.options].concat()
    }

    /// Whether the compile is guided by counts that GCC would look for by [`Self::auxiliary_name`].
    fn reads_profile(&self) -> bool {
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

    /// Carries out a call. `execute` runs words in the compile's directory, with [`Self::variables`].
    pub fn run_with(
        &self,
        call: &CompilerCall<'_>,
        execute: impl FnOnce(Vec<OsString>) -> io::Result<ExitStatus>,
    ) -> io::Result<ExitStatus> {
        let is_in_place = self.is_in_place && !call.input.is_bare();
        let output = if is_in_place { &self.output } else { call.output };
        let mut words = self.words(&CompilerCall { output, ..*call });
        if let Some(crates) = self.family.crates().filter(|_| !call.input.is_bare()) {
            let directory = call.output.with_file_name("");
            words.truncate(words.len() - self.family.output_options(call.output).len());
            let options = Vec::from_iter(words.iter().map(|word| word.display().to_string()));
            let status = execute([words, crates.split_output(&options, &directory)].concat())?;
            crates.join(&directory)?.map_or(Ok(()), |joined| fs::write(call.output, joined))?;
            return Ok(status);
        }
        let mut beside = None;
        if let CallInput::Dumped(dumps) = call.input {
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
    pub fn words(&self, call: &CompilerCall<'_>) -> Vec<OsString> {
        let extra = call.extra.iter().map(OsString::from);
        let mut words = self.program.clone();
        let (source, language) = match call.input {
            CallInput::Own | CallInput::Dumped(_) => (&*self.source, self.language.as_ref()),
            CallInput::Instead(path) => (path.as_os_str(), None),
            CallInput::Program(path) => return [path.into()].into_iter().chain(extra).collect(),
            CallInput::Bare => return words.into_iter().chain(extra).collect(),
        };
        words.extend(self.options.iter().cloned().chain(extra));
        words.extend(language.into_iter().flat_map(|language| ["-x".into(), language.clone()]));
        words.push(source.to_owned());
        words.extend(self.family.output_options(call.output));
        words
    }
}

/// An assembly source has no passes to look into.
fn is_source(word: &OsStr) -> bool {
    matches!(registry::classify(word), Some((_, FileKind::Source | FileKind::Intermediate)))
}

fn command(words: impl IntoIterator<Item = impl AsRef<OsStr>>, directory: &Path) -> Command {
    let mut words = words.into_iter();
    let mut command = Command::new(words.next().as_ref().map_or(OsStr::new(""), AsRef::as_ref));
    command.args(words).current_dir(directory).envs([LOCALE]).stdin(Stdio::null());
    command
}

/// Runs it as a child of this process.
impl RunCompiler for CompileProcess {
    fn options(&self) -> Vec<String> {
        self.options.iter().map(|word| word.display().to_string()).collect()
    }

    fn run(&self, call: &CompilerCall<'_>) -> io::Result<ExitStatus> {
        self.run_with(call, |words| {
            command(words, &self.directory)
                .envs(self.environment.iter().cloned())
                .envs(self.variables(call))
                .stdout(File::create(call.stdout)?)
                .stderr(File::create(call.stderr)?)
                .status()
        })
    }
}

#[cfg(test)]
mod tests {
    use perfsect_model::build::FamilyName;
    use proptest::prelude::*;

    use super::*;

    fn parse(line: &str) -> Result<CompileProcess, Error> {
        let words = Vec::from_iter(line.split(' '));
        let (program, arguments) = CompileProcess::split_typed(&words);
        let family = match words[0] {
            "rustc" => "rust",
            "opt" => "opt",
            _ => "gcc",
        };
        let family = registry::named(FamilyName::new(family)).unwrap();
        CompileProcess::new(family, program, arguments, Path::new("/"))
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
        assert!(CompileProcess::source_among(&[], Path::new("/")).is_err());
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
