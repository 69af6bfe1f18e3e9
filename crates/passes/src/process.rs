//! A [`Compile`] made from a command line and run as a child process.
//!
//! Options that name output files are dropped, so that a repeated compile never writes over the
//! results of the user's own build.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use crate::{Call, Compile, Error, Input};

const SOURCES: &[&str] =
    &["c", "cc", "cp", "cpp", "cxx", "c++", "C", "CPP", "i", "ii", "m", "mm", "ll", "bc", "rs"];
/// Options whose value is the next word, which may look like a source file or an option.
const WITH_VALUE: &[&str] = &[
    "-include",
    "-imacros",
    "-I",
    "-D",
    "-U",
    "-isystem",
    "-iquote",
    "-idirafter",
    "-Xclang",
    "-Xpreprocessor",
    "-Xassembler",
    "-Xlinker",
    "-mllvm",
    "-L",
    "-C",
    "--extern",
    "--cfg",
];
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
    driver: OsString,
    options: Vec<OsString>,
    /// The `-x` in force at the source.
    language: Option<OsString>,
    source: OsString,
    directory: PathBuf,
}

impl Process {
    /// `command` is a driver and its arguments, to be run in `directory`, with one source file.
    pub fn new<S: AsRef<OsStr>>(command: &[S], directory: &Path) -> Result<Self, Error> {
        let mut words = command.iter().map(|word| word.as_ref().to_owned()).peekable();
        let driver = words.next().unwrap_or_default();
        let (mut options, mut sources, mut language) = (Vec::new(), Vec::new(), None);
        while let Some(word) = words.next() {
            let text = word.to_string_lossy().into_owned();
            let incremental =
                |next: &OsString| next.as_encoded_bytes().starts_with(b"incremental=");
            if OUTPUTS.contains(&&*text) || text == "-C" && words.peek().is_some_and(incremental) {
                words.next();
            } else if text == "-x" {
                language = words.next();
            } else if let Some(joined) = text.strip_prefix("-x") {
                language = Some(joined.into());
            } else if WITH_VALUE.contains(&&*text) {
                options.push(word);
                options.extend(words.next());
            } else if !text.starts_with('-') && is_source(&word, language.is_some(), directory) {
                sources.push((word, language.clone()));
            } else if !MODES.contains(&&*text)
                && !OUTPUTS.iter().chain(MODE_PREFIXES).any(|prefix| text.starts_with(prefix))
            {
                options.push(word);
            }
        }
        let [(source, language)] = <[_; 1]>::try_from(sources).map_err(|sources| {
            let found = sources.len();
            Error::Unsupported(format!("the command must name one source file, and names {found}"))
        })?;
        Ok(Self { driver, options, language, source, directory: directory.to_owned() })
    }

    /// The command for a call with its streams attached, for callers that add an environment or
    /// limits of their own.
    pub fn command(&self, call: &Call<'_>) -> io::Result<Command> {
        let mut command = Command::new(&self.driver);
        command
            .current_dir(&self.directory)
            // Messages are parsed, and GCC translates them.
            .env("LC_ALL", "C")
            .stdin(Stdio::null())
            .stdout(File::create(call.stdout)?)
            .stderr(File::create(call.stderr)?);
        let (source, language) = match call.input {
            Input::Own => (&*self.source, self.language.as_ref()),
            Input::Instead(path) => (path.as_os_str(), None),
            Input::Bare => {
                command.args(call.extra);
                return Ok(command);
            }
        };
        command.args(&self.options).args(call.extra);
        if let Some(language) = language {
            command.arg("-x").arg(language);
        }
        command.arg(source);
        if Path::new(&self.source).extension() == Some("rs".as_ref()) {
            let mut emit = OsString::from("--emit=obj=");
            emit.push(call.output);
            command.arg(emit).arg("--out-dir").args(call.output.parent());
        } else {
            command.args(["-c", "-o"]).arg(call.output);
        }
        Ok(command)
    }
}

fn is_source(word: &OsStr, language_given: bool, directory: &Path) -> bool {
    let extension = Path::new(word).extension().and_then(OsStr::to_str);
    extension.is_some_and(|extension| SOURCES.contains(&extension))
        || language_given && directory.join(word).is_file()
}

impl Compile for Process {
    fn run(&self, call: &Call<'_>) -> io::Result<ExitStatus> {
        self.command(call)?.status()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Process, Error> {
        Process::new(&line.split(' ').collect::<Vec<_>>(), Path::new("/"))
    }

    #[test]
    fn outputs_are_dropped_and_values_are_not_sources() {
        let line = "cc -O2 -MD -MF x.d -include pre.c -mllvm -opt-bisect-limit=3 -c x.c -ox.o";
        let process = parse(line).unwrap();
        assert_eq!(process.source, "x.c");
        assert_eq!(process.options, ["-O2", "-include", "pre.c", "-mllvm", "-opt-bisect-limit=3"]);
    }

    #[test]
    fn exactly_one_source_is_required() {
        assert!(parse("cc -c a.c b.c").is_err());
        assert!(parse("cc a.o -o a.c").is_err());
    }
}
