//! What is measured.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Environment;
use crate::as_text::{one_of, stored_as_text};

/// The file under [`crate::ROOT`] that a [`Tool`] writes its results to.
pub const RESULTS: &str = "results.json";

/// What is measured, spelt as `--metric` takes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
pub enum Metric {
    Wall,
    Cpu,
    Rss,
    Size,
    Instructions,
    /// A number that the benchmark gives itself.
    Output(Reported),
    /// A pass is worth 1 and a failure 2.
    PassFail,
    /// The CPU time of the build's compiles.
    CompileTime,
    /// How many locations and variables the optimiser loses that the good end keeps.
    Debuglocs,
}

stored_as_text!(Metric);

impl Metric {
    const PLAIN: &[Self] = &[
        Self::Wall,
        Self::Cpu,
        Self::Rss,
        Self::Size,
        Self::Instructions,
        Self::PassFail,
        Self::CompileTime,
        Self::Debuglocs,
    ];

    /// The smallest effect that counts, given what was asked for. One more loss of debug
    /// information counts, however many there are.
    pub fn min_effect(&self, asked: f64) -> f64 {
        if *self == Self::Debuglocs { 1e-9 } else { asked }
    }

    /// The variables that tell a tool where to write its results.
    pub fn environment(&self) -> Environment {
        let Self::Output(Reported::Results(Selection { tool, name, .. })) = self else {
            return Environment::new();
        };
        let file = format!("{}/{RESULTS}", crate::ROOT);
        let mut environment = Environment::from([("PERFSECT_RESULTS".into(), file.clone())]);
        // Google Benchmark takes the defaults of its options from these.
        if *tool == Tool::GoogleBenchmark {
            let only = (!name.is_empty()).then(|| format!("^{}$", for_posix_regex(name)));
            environment.insert("BENCHMARK_OUT".into(), file);
            environment.extend(only.map(|only| ("BENCHMARK_FILTER".into(), only)));
        }
        environment
    }

    /// Whether it describes the compile, and not the program that comes out.
    pub fn is_of_the_compile(&self) -> bool {
        matches!(self, Self::CompileTime | Self::Debuglocs)
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Wall => "wall",
            Self::Cpu => "cpu",
            Self::Rss => "rss",
            Self::Size => "size",
            Self::Instructions => "instructions",
            Self::PassFail => "pass-fail",
            Self::CompileTime => "compile-time",
            Self::Debuglocs => "debuglocs",
            Self::Output(reported) => return reported.fmt(f),
        })
    }
}

impl FromStr for Metric {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let choices = |plain| {
            format!(
                "{plain}, output:REGEX, google-benchmark:NAME, hyperfine:NAME or test-suite:NAME"
            )
        };
        match text.split_once(':').and_then(|(kind, rest)| Reported::parse(kind, rest)) {
            Some(reported) => Ok(Self::Output(reported)),
            None => one_of(Self::PLAIN, text).map_err(choices),
        }
    }
}

/// Where a benchmark's own number is found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reported {
    /// In what it prints, by this regular expression.
    Pattern(String),
    Results(Selection),
}

/// One number in a tool's file of results.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    pub tool: Tool,
    /// By default, the tool's usual time.
    pub field: Option<String>,
    /// Of the benchmark. It may be empty where there is only one.
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    GoogleBenchmark,
    Hyperfine,
    /// LLVM's, as lit runs it.
    TestSuite,
}

impl Reported {
    fn parse(kind: &str, rest: &str) -> Option<Self> {
        if kind == "output" {
            return Some(Self::Pattern(rest.to_owned()));
        }
        let (tool, field) =
            kind.split_once('.').map_or((kind, None), |(tool, field)| (tool, Some(field.into())));
        let tool = one_of(&[Tool::GoogleBenchmark, Tool::Hyperfine, Tool::TestSuite], tool).ok()?;
        Some(Self::Results(Selection { tool, field, name: rest.to_owned() }))
    }
}

impl fmt::Display for Reported {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Pattern(pattern) => write!(f, "output:{pattern}"),
            Self::Results(Selection { tool, field: None, name }) => write!(f, "{tool}:{name}"),
            Self::Results(Selection { tool, field: Some(field), name }) => {
                write!(f, "{tool}.{field}:{name}")
            }
        }
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::GoogleBenchmark => "google-benchmark",
            Self::Hyperfine => "hyperfine",
            Self::TestSuite => "test-suite",
        })
    }
}

/// Unlike `regex::escape`, it leaves alone what an extended regular expression may not escape.
fn for_posix_regex(text: &str) -> String {
    let escaped = |c: char| if r"\^$.|?*+()[{".contains(c) { format!("\\{c}") } else { c.into() };
    text.chars().map(escaped).collect()
}
