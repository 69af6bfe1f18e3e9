//! The groups of options that several commands take.

use std::{path::PathBuf, time::Duration};

use clap::Args;
use perfsect_model::spec::{Level, Metric, Reported};
use perfsect_proto::Address;

use super::values::{confidence, duration, metric, name, percentage, variable, variable_name};
use crate::{delivery::Notify, keys::Keys};

/// All that a bisection needs but its ends.
#[derive(Args, Clone)]
pub struct Method {
    /// Builds the program, as typed in a shell at the top of its tree
    #[arg(long, value_name = "CMD", visible_alias = "link")]
    pub build: Option<String>,
    /// Run the compiles in this compile_commands.json; --link then only has to link
    #[arg(long, value_name = "FILE")]
    pub compile_commands: Option<PathBuf>,
    /// The benchmark, as typed in a shell at the top of the tree
    #[arg(long, value_name = "CMD")]
    pub run: Option<String>,
    /// Stop after this level: commit, flag, object, function, pass or transformation
    #[arg(long, value_name = "LEVEL", default_value = "transformation")]
    pub until: Level,
    /// Build only on workers with this label
    #[arg(long, value_name = "LABEL")]
    pub build_on: Option<String>,
    #[command(flatten)]
    pub commits: Commits,
    #[command(flatten)]
    pub subject: Subject,
    #[command(flatten)]
    pub common: Common,
}

/// The history between the ends.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Commits")]
pub struct Commits {
    /// A git repository: a compiler's with --make-compiler, and otherwise the program's own
    #[arg(long, value_name = "DIR")]
    pub repo: Option<PathBuf>,
    /// Instead of --repo: a repository to fetch into a clone of perfsect's own
    #[arg(long, value_name = "URL", overrides_with = "repo")]
    pub remote: Option<String>,
    /// Runs in a checkout of each revision, and installs a compiler under $PERFSECT_PREFIX
    #[arg(long, value_name = "CMD")]
    pub make_compiler: Option<String>,
    /// The compiler with optional flags, relative to $PERFSECT_PREFIX; for the program's own
    /// history, the one to build it with [default there: cc or rustc, whichever the build calls]
    #[arg(long, value_name = "PATH")]
    pub cc: Option<String>,
    /// Look first at the commits that touch this path of the repository; may be repeated
    #[arg(long, value_name = "PATH")]
    pub path: Vec<String>,
}

/// The user's program, and how it is run and measured.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Measuring")]
pub struct Subject {
    /// The program's tree, which is copied and never written to [default: .]
    #[arg(long)]
    pub dir: Option<PathBuf>,
    /// Read options from this file [default: perfsect.toml, here or else in --dir]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Add the options under [benchmarks.NAME] in that file; for watch it may be repeated
    #[arg(long, value_name = "NAME", value_parser = name)]
    pub benchmark: Vec<String>,
    /// wall, cpu, instructions, rss, size, pass-fail, compile-time, debuglocs, output:REGEX,
    /// google-benchmark:NAME, hyperfine:NAME or test-suite:NAME [default: wall]
    #[arg(long, value_parser = metric)]
    pub metric: Option<Metric>,
    /// The number that the benchmark gives is a score, not a cost
    #[arg(long)]
    pub higher_is_better: bool,
    /// Runs untimed before each run
    #[arg(long, value_name = "CMD")]
    pub prepare: Option<String>,
    /// Runs untimed after each run, with its output on stdin, instead of comparing outputs
    #[arg(long, value_name = "CMD")]
    pub check: Option<String>,
    /// Sets a variable for the benchmark, which otherwise sees few; may be repeated
    #[arg(long, value_name = "K=V", value_parser = variable)]
    pub env: Vec<(String, String)>,
    /// Sends this variable of your shell to a pool for the build, though it may be a secret; may be
    /// repeated
    #[arg(long, value_name = "NAME", value_parser = variable_name)]
    pub pass_env: Vec<String>,
    /// An input that is already on the workers and does not travel; may be repeated
    #[arg(long, value_name = "PATH")]
    pub data: Vec<PathBuf>,
    /// Cores for each run [default: as many as it uses]
    #[arg(long, value_name = "N")]
    pub cores: Option<usize>,
    /// Untimed runs of each variant before each block of pairs [default: one for each core]
    #[arg(long, value_name = "N")]
    pub warmup: Option<u32>,
    /// The limit for one run [default: ten times the slower end]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// A prefix that runs the benchmark, such as an emulator
    #[arg(long, value_name = "CMD")]
    pub runner: Option<String>,
    /// Measure only on workers with this label
    #[arg(long, value_name = "LABEL")]
    pub run_on: Option<String>,
}

impl Subject {
    pub fn metric(&self) -> Metric {
        self.metric.clone().unwrap_or(Metric::Wall)
    }

    /// A rate is one without being told, or the culprit would be whatever made it faster.
    pub fn is_a_score(&self) -> bool {
        self.higher_is_better
            || matches!(&self.metric, Some(Metric::Output(Reported::Results(selection)))
                if selection.field.as_ref().is_some_and(|field| field.ends_with("_per_second")))
    }
}

/// What every investigation takes.
#[derive(Args, Clone)]
#[command(next_help_heading = "Deciding and reporting")]
pub struct Common {
    /// The smallest difference that counts
    #[arg(long, value_name = "PERCENT", default_value = "1%", value_parser = percentage)]
    pub min_effect: f64,
    /// How sure the whole investigation must be
    #[arg(long, value_name = "PERCENT", default_value = "99%", value_parser = confidence)]
    pub confidence: f64,
    /// Stop after this long, with what is known
    #[arg(long, value_name = "TIME", default_value = "30m", value_parser = duration)]
    pub budget: Duration,
    /// Fixes the layouts and the order of runs [default: a new one each time]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// On a busy pool, higher goes first
    #[arg(long, value_name = "N", default_value = "0", allow_negative_numbers = true)]
    pub priority: i32,
    #[command(flatten)]
    pub place: Place,
    #[command(flatten)]
    pub output: Output,
}

/// Which farm to use.
#[derive(Args, Clone)]
pub struct Place {
    /// Use a pool, https://HOST:PORT or unix:PATH [default: an embedded one]
    #[arg(long, value_name = "URL")]
    pub farm: Option<Address>,
    #[command(flatten)]
    pub keys: Keys,
    /// The cache, and the embedded farm's journal [default: $XDG_STATE_HOME/perfsect]
    #[arg(long, value_name = "DIR")]
    pub state: Option<PathBuf>,
    /// How long to wait for a pool that goes away
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration)]
    pub reconnect: Duration,
}

/// Where a result goes.
#[derive(Args, Clone)]
pub struct Output {
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    /// A folder for report.html, result.json, result.md, junit.xml and the evidence
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Exit as `git bisect run` and CI expect: 1 if it is slower, 0 if not, 125 if unknown
    #[arg(long)]
    pub gate: bool,
    #[command(flatten)]
    pub notify: Notify,
}

/// An investigation that is running or past.
#[derive(Args)]
pub struct Existing {
    /// Its id, or the number at the start of that
    pub id: String,
    #[command(flatten)]
    pub place: Place,
    #[command(flatten)]
    pub output: Output,
}
