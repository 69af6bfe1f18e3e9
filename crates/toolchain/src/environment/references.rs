//! Finds the variables that a build's files name.
//!
//! A shell and make take in the whole environment, so no tracer sees which variables they use. But
//! to use one, something must spell its name. A name that is found in vain costs the user an
//! option, and one that is missed may build another program, so in doubt a name counts.

use std::{
    collections::{BTreeSet, HashMap},
    fs::{self, File},
    io::Read,
    path::Path,
};

use memchr::memmem;
use perfsect_families::{DriverName, classify, language::FileKind};
use serde::{Deserialize, Serialize};

/// The extensions of objects and libraries, which are not run as they are.
const LINKED: [&str; 4] = ["o", "a", "rlib", "rmeta"];

/// The programs here, compilers and those with these names mention hundreds of variables. The ones that
/// change what they build are public.
const SYSTEM: [&str; 7] =
    ["/bin", "/sbin", "/lib", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/libexec"];
const TOOLS: &str = "sh bash make cmake ninja git python perl cargo rustup cc1plus lto collect ld \
    lld as ar perfsect libLLVM libclang librustc_driver libstd libc libstdc++";
const NO_SCRIPTS: [&str; 6] =
    ["/proc", "/sys", "/dev", "/usr/include", "/usr/lib/gcc", "/usr/lib/locale"];

/// No script is longer.
const LONGEST_TEXT: u64 = 16 << 20;
const START_BYTES: u64 = 4096;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Used {
    Read,
    Executed,
}

/// The names to look for, by each word that may stand for them.
pub struct Names<'n>(HashMap<&'n [u8], Vec<&'n str>>);

impl<'n> Names<'n> {
    pub fn new(names: impl Iterator<Item = &'n str>) -> Self {
        let mut words: HashMap<_, Vec<_>> = HashMap::new();
        for name in names {
            // A name may be put together, as in `$(CONFIG_$(part))` or `env | grep ^CONFIG_`.
            let starts = name.match_indices('_').filter(|(at, _)| *at > 0);
            for word in starts.map(|(at, _)| &name[..=at]).chain([name]) {
                words.entry(word.as_bytes()).or_default().push(name);
            }
        }
        Self(words)
    }

    pub fn in_command(&self, command: &str) -> impl Iterator<Item = &'n str> {
        self.in_words(command.as_bytes())
    }

    /// A file that has gone, or cannot be read, names none.
    pub fn in_file(&self, path: &Path, how: Used) -> BTreeSet<&'n str> {
        self.search(path, how).unwrap_or_default()
    }

    fn search(&self, path: &Path, how: Used) -> Option<BTreeSet<&'n str>> {
        let name = path.file_name()?.to_string_lossy();
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        let is_under = |places: &[&str]| places.iter().any(|place| path.starts_with(place));
        let is_library = name.contains(".so");
        // The C++ library's headers have no extension.
        let is_header = extension.is_empty() && path.iter().any(|part| part == "include");
        // Octave's scripts end in `.m` too.
        let class =
            classify(path).filter(|(_, kind)| *kind != FileKind::MaybeIncluded && extension != "m");
        let lookups = class.map(|(language, _)| language.variable_lookups);
        // If such a file becomes a program that the build runs, that is searched.
        let is_compiled = is_header || LINKED.contains(&extension) || lookups == Some(&[]);
        if self.0.is_empty()
            || is_compiled
            || is_under(&NO_SCRIPTS)
            || is_library && is_under(&SYSTEM)
        {
            return None;
        }
        let length = fs::metadata(path).ok().filter(|file| file.is_file())?.len();
        let mut start = Vec::new();
        File::open(path).ok()?.take(START_BYTES).read_to_end(&mut start).ok()?;
        if start.contains(&0) {
            let stem = name.split(['-', '.']).next()?.trim_end_matches(|c: char| c.is_numeric());
            let is_run = how == Used::Executed || is_library;
            let is_known = is_under(&SYSTEM)
                || TOOLS.split_whitespace().any(|tool| tool == stem)
                || DriverName::parse(stem).is_some();
            let program = (is_run && !is_known).then(|| fs::read(path).ok())??;
            return Some(self.in_program(&program));
        }
        let text = (length <= LONGEST_TEXT).then(|| fs::read(path).ok())??;
        Some(match extension {
            _ if let Some(lookups) = lookups => self.after(&text, lookups),
            "pm" => self.after(&text, &["ENV{"]),
            _ if extension == "cmake" || name == "CMakeLists.txt" => self.in_cmake(&text),
            _ => self.in_script(&text),
        })
    }

    fn in_words(&self, text: &[u8]) -> impl Iterator<Item = &'n str> {
        let named = words(text).filter_map(|word| {
            let (names, start) = (self.0.get(word)?, word.as_ptr().addr() - text.as_ptr().addr());
            (word.contains(&b'_') || is_looked_up(&text[..start])).then_some(names)
        });
        named.flatten().copied()
    }

    fn in_script(&self, text: &[u8]) -> BTreeSet<&'n str> {
        // In a here-document, a line such as `#define N $N` is no comment.
        let is_comment = |line: &[u8]| line.trim_ascii().starts_with(b"#") && !line.contains(&b'$');
        let lines = text.split(|byte| *byte == b'\n').filter(|line| !is_comment(line));
        lines.flat_map(|line| self.in_words(line)).collect()
    }

    /// CMake's own variables are apart from the environment's, but it passes `$$NAME` on to a shell
    /// and `$(NAME)` to make.
    fn in_cmake(&self, text: &[u8]) -> BTreeSet<&'n str> {
        self.after(text, &["ENV{", "ENV ", "$$", "$(", "\\$", " $"])
    }

    /// Those that are the first word after one of these marks.
    fn after(&self, text: &[u8], marks: &[&str]) -> BTreeSet<&'n str> {
        let rests = marks.iter().flat_map(|mark| {
            let rests = memmem::find_iter(text, mark).map(|at| &text[at + mark.len()..]);
            // That is CMake's `${NAME}`.
            rests.filter(|rest| *mark != " $" || !rest.starts_with(b"{"))
        });
        rests.filter_map(|rest| self.0.get(words(rest).next()?)).flatten().copied().collect()
    }

    /// Rust's and Go's strings have nothing between them, so only a plain word must end as in C.
    fn in_program(&self, program: &[u8]) -> BTreeSet<&'n str> {
        let is_there = |name: &&str| {
            let end = if name.contains('_') { "" } else { "\0" };
            memmem::find(program, format!("{name}{end}").as_bytes()).is_some()
        };
        let names: BTreeSet<&str> = self.0.values().flatten().copied().collect();
        names.into_iter().filter(is_there).collect()
    }
}

/// Whether the word after this text is used as a variable's name. One such as `NAME` or `DEBUG` is
/// also in help texts and manuals.
fn is_looked_up(before: &[u8]) -> bool {
    const MARKS: &[u8] = b"$({'\".";
    const WORDS: [&str; 7] = ["ifdef", "ifndef", "origin", "value", "call", "printenv", "-v"];
    before.last().is_some_and(|last| MARKS.contains(last))
        || WORDS.iter().any(|word| before.trim_ascii_end().ends_with(word.as_bytes()))
        || before.ends_with(b"${#")
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let words = text.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_');
    words.filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_is_a_plain_word_counts_only_where_it_is_looked_up() {
        let counts = |text| Names::new(["MODE"].into_iter()).in_command(text).count() > 0;
        for text in ["$MODE", "$(MODE)", "${MODE:-a}", "ifdef MODE", "getenv('MODE')", "env.MODE"] {
            assert!(counts(text), "{text}");
        }
        assert!(!counts("--with-speed=MODE  build in MODE"));
    }

    #[test]
    fn a_name_counts_where_something_can_read_the_variable() {
        let (folder, names) = (tempfile::tempdir().unwrap(), Names::new(["APP_MODE"].into_iter()));
        for (file, text, how, counts) in [
            ("Makefile", "ifdef APP_MODE\n", Used::Read, true),
            ("Makefile", "FLAGS = $(APP_$(part))\n", Used::Read, true),
            ("Makefile", "# APP_MODE\nA = $(APP_MODES) $(MY_APP_MODE)\n", Used::Read, false),
            ("make.sh", "cat <<E\n#define MODE $APP_MODE\nE\n", Used::Executed, true),
            ("gen.py", "os.environ['APP_MODE']", Used::Read, true),
            ("CMakeLists.txt", "set(A $ENV{APP_MODE})", Used::Read, true),
            ("a.cmake", "COMMAND sh -c \"gen $APP_MODE\"", Used::Read, true),
            ("CMakeLists.txt", "set(APP_MODE 1)\nf( ${APP_MODE})", Used::Read, false),
            ("main.rs", "option_env!(\n\"APP_MODE\")", Used::Read, true),
            ("main.rs", "env::var(\"APP_MODE\")", Used::Read, false),
            ("Lib.pm", "$ENV{'APP_MODE'}", Used::Read, true),
            ("Lib.pm", "$options{APP_MODE}", Used::Read, false),
            ("main.c", "getenv(\"APP_MODE\")", Used::Read, false),
            ("rules.inc", "ifdef APP_MODE\n", Used::Read, true),
            ("main.o", "\0APP_MODE\0", Used::Read, false),
            ("generate", "\0usageAPP_MODEerror", Used::Executed, true),
            ("plugin.so", "\0APP_MODE\0", Used::Read, true),
            ("clang-19", "\0APP_MODE\0", Used::Executed, false),
        ] {
            let path = folder.path().join(file);
            fs::write(&path, text).unwrap();
            assert_eq!(!names.in_file(&path, how).is_empty(), counts, "{file}: {text}");
        }
    }
}
