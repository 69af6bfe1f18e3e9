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

    /// The variables that tell a tool what to run, for how long, and where to write its results.
    pub fn environment(&self) -> Environment {
        let Self::Output(Reported::Results(Selection { tool, name, .. })) = self else {
            return Environment::new();
        };
        let file = format!("{}/{RESULTS}", crate::ROOT);
        let mut environment = Environment::from([("PERFSECT_RESULTS".into(), file.clone())]);
        let named = (!name.is_empty()).then(|| for_regex(name));
        // The tools take the defaults of their options from these.
        match tool {
            Tool::GoogleBenchmark => {
                environment.insert("BENCHMARK_OUT".into(), file);
                // Releases before 1.8 take no unit.
                environment.insert("BENCHMARK_MIN_TIME".into(), "0.05".into());
                environment
                    .extend(named.map(|name| ("BENCHMARK_FILTER".into(), format!("^{name}$"))));
            }
            Tool::TestSuite => environment.extend(
                named.map(|name| ("LIT_FILTER".into(), format!(r"(^|[/ :]){name}(\.test)?$"))),
            ),
            // Without this, it runs cargo to ask for the target directory.
            Tool::Criterion => {
                environment
                    .insert("CRITERION_HOME".into(), format!("{}/tmp/criterion", crate::ROOT));
            }
            Tool::Hyperfine | Tool::Libtest => {}
        }
        environment
    }

    /// The tool whose results it reads, with the benchmark and the field.
    pub fn selection(&self) -> Option<&Selection> {
        if let Self::Output(Reported::Results(selection)) = self { Some(selection) } else { None }
    }

    /// Whether its program is one that `cargo bench --no-run` makes, which the build then shows.
    pub fn runs_cargo_bench(&self) -> bool {
        self.selection().is_some_and(|own| matches!(own.tool, Tool::Criterion | Tool::Libtest))
    }

    /// Whether the user must say what to run.
    pub fn needs_command(&self) -> bool {
        *self != Self::Size && !self.is_of_the_compile() && !self.runs_cargo_bench()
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
                "{plain}, output:REGEX, google-benchmark:NAME, criterion:NAME, libtest:NAME, \
                 hyperfine:NAME or test-suite:NAME"
            )
        };
        // A tool needs no colon if it has no NAME.
        let (kind, rest) = text.split_once(':').unwrap_or((text, ""));
        match Reported::parse(kind, rest).filter(|_| text != "output") {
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
    /// Of the benchmark. If empty, it means the only one, or in a suite all of them.
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tool {
    GoogleBenchmark,
    Criterion,
    /// Rust's own `#[bench]`.
    Libtest,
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
        let tool = one_of(Tool::ALL, tool).ok()?;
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

impl Tool {
    const ALL: &[Self] =
        &[Self::GoogleBenchmark, Self::Criterion, Self::Libtest, Self::Hyperfine, Self::TestSuite];
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// For POSIX's, Python's or Rust's regular expressions. Unlike `regex::escape`, it leaves alone what an extended regular expression may not escape.
pub fn for_regex(text: &str) -> String {
    let escaped = |c: char| if r"\^$.|?*+()[{".contains(c) { format!("\\{c}") } else { c.into() };
    text.chars().map(escaped).collect()
}
