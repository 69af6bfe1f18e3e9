//! What a user asks for. Absolute paths into their tree already start with [`crate::ROOT`].

pub mod environment;
mod metric;

use std::{collections::BTreeMap, fmt, str::FromStr, time::Duration};

pub use metric::{Metric, RESULTS, Reported, Selection, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Digest, Sides,
    compile_time::Inquiry,
    finding::Report,
    history::{Content, History},
};

/// In stored text, some values are [withheld](environment).
pub type Environment = BTreeMap<String, String>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spec {
    pub question: Question,
    pub source: Source,
    pub benchmark: Benchmark,
    /// The smallest slowdown that counts, as a fraction.
    pub min_effect: f64,
    pub confidence: f64,
    pub budget: Duration,
    pub seed: u64,
    pub build_on: Option<String>,
    pub run_on: Option<String>,
    /// On a busy pool, higher goes first.
    #[serde(default)]
    pub priority: i32,
    /// What the client noticed while preparing this, for the report.
    pub warnings: Vec<String>,
}

impl Spec {
    /// Refuses values that no investigation could work with.
    pub fn check(&self) -> Result<(), &'static str> {
        let metric = &self.benchmark.metric;
        let commands = match &self.question {
            Question::Bisect(bisect) => bisect.run.iter().collect(),
            Question::Compare(commands) => vec![&commands.good, &commands.bad],
            Question::Replay(past) => {
                let ends = past.experiment.iter().map(|ends| &ends.variants.good.program.command);
                ends.filter(|command| !command.is_empty()).collect()
            }
            Question::CompileTime(inquiry) => inquiry.generator.iter().collect(),
            Question::Debuglocs(audit) => audit.run.iter().collect(),
        };
        let is_empty =
            |c: &Compiler| c.program.is_empty() || c.cxx.as_ref().is_some_and(Vec::is_empty);
        let lacks_program =
            |bisect: &Bisect| is_empty(&bisect.compilers.good) || is_empty(&bisect.compilers.bad);
        let lacks_releases = |bisect: &Bisect| {
            matches!(&bisect.history, Some(History::Releases(releases))
                if releases.len() < 2 || releases.iter().any(|r| r.compiler.program.is_empty()))
        };
        if !(self.min_effect > 0.0 && self.min_effect.is_finite()) {
            Err("--min-effect must be above 0%")
        } else if !(0.5..1.0).contains(&self.confidence) {
            Err("--confidence must be at least 50% and below 100%")
        } else if self.budget.is_zero() || self.benchmark.timeout.is_some_and(|t| t.is_zero()) {
            Err("--budget and --timeout must be longer than nothing")
        } else if self.benchmark.cores == Some(0) {
            Err("--cores must be at least 1")
        } else if metric.is_of_the_compile() && matches!(self.question, Question::Compare(_)) {
            Err("this --metric describes a build, so it is for `perfsect bisect`")
        } else if commands.is_empty() && *metric != Metric::Size && !metric.is_of_the_compile() {
            Err("give --run, the benchmark's command")
        } else if commands.iter().any(|command| command.trim().is_empty()) {
            Err("the command to run is empty")
        } else if matches!(&self.question, Question::Bisect(bisect) if lacks_program(bisect)) {
            Err("--good and --bad must each start with a compiler")
        } else if matches!(&self.question, Question::Bisect(bisect) if lacks_releases(bisect)) {
            Err("--releases needs at least two compilers, from the good one to the bad one")
        } else if matches!(&self.question, Question::Debuglocs(audit) if is_empty(&audit.compiler))
        {
            Err("--cc must start with a compiler")
        } else if let Question::CompileTime(inquiry) = &self.question {
            inquiry.check()
        } else {
            Ok(())
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Question {
    Bisect(Box<Bisect>),
    /// Is the second command slower than the first?
    Compare(Sides<String>),
    /// Does this report, which has its experiments, still hold?
    Replay(Box<Report>),
    /// Where does this one compile spend its time?
    CompileTime(Box<Inquiry>),
    /// What debug information does this compiler lose?
    Debuglocs(Box<crate::debuglocs::Audit>),
}

impl Question {
    /// That of the program's build, or of the one compile.
    pub fn build_environment(&mut self) -> Option<&mut Environment> {
        match self {
            Self::Bisect(bisect) => Some(&mut bisect.build.environment),
            Self::CompileTime(inquiry) => Some(&mut inquiry.environment),
            Self::Debuglocs(audit) => Some(&mut audit.build.environment),
            Self::Compare(_) | Self::Replay(_) => None,
        }
    }

    /// That of `--make-compiler`.
    pub fn compiler_environment(&mut self) -> Option<&mut Environment> {
        let Self::Bisect(bisect) = self else { return None };
        let Some(History::Git(commits)) = &mut bisect.history else { return None };
        let Content::Compiler(recipe) = &mut commits.content else { return None };
        Some(&mut recipe.environment)
    }

    /// The two compilers, commits or commands, as reports name them.
    pub fn ends(&self) -> Sides<String> {
        match self {
            Self::Compare(commands) => commands.as_ref().map(|text| crate::relative(text)),
            Self::Replay(past) => Sides { good: past.good.clone(), bad: past.bad.clone() },
            Self::CompileTime(inquiry) => Sides {
                good: inquiry.good.as_ref().map(ToString::to_string).unwrap_or_default(),
                bad: inquiry.compiler.with(&inquiry.arguments).to_string(),
            },
            Self::Debuglocs(audit) => Sides {
                good: audit.known.as_ref().map_or("no losses".into(), |known| known.name.clone()),
                bad: audit.compiler.to_string(),
            },
            Self::Bisect(bisect) => match &bisect.history {
                Some(History::Git(git)) => git.ends.as_ref().map(|id| crate::history::short(id)),
                _ => bisect.compilers.as_ref().map(ToString::to_string),
            },
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bisect {
    /// With a history of commits, both are the compiler to use at each.
    pub compilers: Sides<Compiler>,
    #[serde(default)]
    pub history: Option<History>,
    pub build: BuildCommand,
    /// None only for a metric that needs no run.
    pub run: Option<String>,
    pub from: Option<Start>,
    pub until: Level,
    /// Only compare the ends, as a watch does for each commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gauge: Option<Gauge>,
}

/// For how long the ends are compared when nothing is searched for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Gauge {
    /// For at most this many layouts.
    Glance(usize),
    UntilProven,
}

/// A snapshot of the user's tree.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Source {
    /// A [`crate::Tree`].
    pub tree: Digest,
    /// A map from path to `SystemTime`, so that the build sees the same files as stale.
    pub modified: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BuildCommand {
    /// From a compile_commands.json; these run first.
    pub compiles: Vec<ListedCompile>,
    pub command: String,
    pub environment: Environment,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ListedCompile {
    pub directory: String,
    pub driver: Driver,
    pub arguments: Vec<String>,
}

/// Which program a build asked for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Driver {
    C,
    Cxx,
    Rust,
    /// The host's own program of this name, on both sides, such as a Rust build's linker.
    Host(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Compiler {
    /// The driver, after any wrappers.
    pub program: Vec<String>,
    /// The C++ driver, where it cannot be derived.
    pub cxx: Option<Vec<String>>,
    /// They win over the build's own.
    pub flags: Vec<String>,
}

impl Compiler {
    pub fn with<S: AsRef<str>>(&self, more: &[S]) -> Self {
        let mut compiler = self.clone();
        compiler.flags.extend(more.iter().map(|flag| flag.as_ref().to_owned()));
        compiler
    }

    /// Whether the two differ in their flags at most.
    pub fn has_same_drivers(&self, other: &Self) -> bool {
        self.program == other.program && self.cxx == other.cxx
    }

    pub fn map_words(&self, change: impl Fn(&str) -> String) -> Self {
        let words = |words: &Vec<String>| words.iter().map(|word| change(word)).collect();
        let cxx = self.cxx.as_ref().map(words);
        Self { program: words(&self.program), cxx, flags: words(&self.flags) }
    }
}

impl fmt::Display for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let words = [self.program.as_slice(), &self.flags].concat().join(" ");
        f.write_str(&crate::relative(&words))
    }
}

/// How a run is set up, checked and measured.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Benchmark {
    pub metric: Metric,
    pub higher_is_better: bool,
    pub prepare: Option<String>,
    pub check: Option<String>,
    pub runner: Vec<String>,
    pub environment: Environment,
    /// Absolute paths that must exist on a worker.
    pub data: Vec<String>,
    /// By default, as many as its first runs use.
    pub cores: Option<usize>,
    /// Untimed runs of each variant before each block. By default a core warms up once.
    pub warmup: Option<u32>,
    pub timeout: Option<Duration>,
}

impl Benchmark {
    /// The only variables that a run gets from the user's shell, so that it is the same from any.
    pub const INHERITED: [&str; 7] =
        ["PATH", "HOME", "USER", "LD_LIBRARY_PATH", "LANG", "LC_ALL", "TZ"];
}

/// The levels, from the top down.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Level {
    Commit,
    Flag,
    Object,
    Function,
    Pass,
    Transformation,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Commit => "commit",
            Self::Flag => "flag",
            Self::Object => "object",
            Self::Function => "function",
            Self::Pass => "pass",
            Self::Transformation => "transformation",
        })
    }
}

impl FromStr for Level {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        use Level::*;
        one_of(&[Commit, Flag, Object, Function, Pass, Transformation], text)
    }
}

/// A culprit that the user already knows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Start {
    Object(String),
    Function(String),
}

impl fmt::Display for Start {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Object(name) => write!(f, "object:{name}"),
            Self::Function(name) => write!(f, "function:{name}"),
        }
    }
}

impl FromStr for Start {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let start = match text.split_once(':') {
            Some(("object", name)) => Some(Self::Object(name.trim_start_matches("./").to_owned())),
            Some(("function", name)) => Some(Self::Function(name.to_owned())),
            _ => None,
        };
        let start = start.filter(|(Self::Object(name) | Self::Function(name))| !name.is_empty());
        start.ok_or_else(|| "expected object:SOURCE-FILE or function:NAME".to_owned())
    }
}

fn one_of<T: fmt::Display + Clone>(choices: &[T], text: &str) -> Result<T, String> {
    let names: Vec<String> = choices.iter().map(T::to_string).collect();
    match names.iter().position(|name| name == text) {
        Some(index) => Ok(choices[index].clone()),
        None => Err(format!("expected one of {}", names.join(", "))),
    }
}

/// These are spelt the same on the command line, in perfsect.toml and in JSON.
macro_rules! stored_as_text {
    ($($name:ty),*) => {$(
        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }
    )*};
}
stored_as_text!(Metric, Start);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// What is accepted must read alike from its stored form. An error must say what would do.
    fn check<T>(text: &str) -> Option<T>
    where
        T: FromStr<Err = String> + fmt::Display + fmt::Debug + PartialEq,
    {
        let value =
            text.parse::<T>().inspect_err(|why| assert!(why.starts_with("expected "))).ok()?;
        assert_eq!(value.to_string().parse().as_ref(), Ok(&value));
        Some(value)
    }

    #[test]
    fn a_start_needs_a_name() {
        assert_eq!(check("object:././a.c"), Some(Start::Object("a.c".into())));
        assert_eq!(check("function:a::f"), Some(Start::Function("a::f".into())));
        for nameless in ["object:./", "object:", "function:", "function"] {
            assert_eq!(check::<Start>(nameless), None, "{nameless}");
        }
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]

        #[test]
        fn a_metric_is_stored_as_it_was_typed(
            text in "(wall|pass-fail|output|hyperfine|test-suite|test|)[.:]?[a.:é ]{0,4}",
        ) {
            prop_assert!(check::<Metric>(&text).is_none_or(|metric| metric.to_string() == text));
        }

        #[test]
        fn a_start_or_a_level_survives_being_stored(
            text in "(object|function|pass|):?(\\./|[a./:é]){0,3}",
        ) {
            check::<Start>(&text);
            let is_level = ["object", "function", "pass"].contains(&&*text);
            prop_assert_eq!(check::<Level>(&text).is_some(), is_level);
        }
    }
}
