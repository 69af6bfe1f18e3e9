//! The commands and their options. perfsect.toml's keys are these same options.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand, ValueEnum};
use perfsect_model::{
    Sides,
    spec::{Gauge, Level, Metric, Reported, Start},
};
use perfsect_proto::Address;

use crate::{keys::Keys, logging::Logging};

/// Finds out why a program got slower with another compiler, and proves it despite timing noise.
#[derive(Parser)]
#[command(name = "perfsect", version, args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Investigate a bundled example, with only the system's cc
    Demo(Demo),
    /// Find the culprits behind a slowdown, as deep as they can be proven
    #[command(
        after_help = "Example:\n  perfsect bisect --good clang-16 --bad clang-19 --build make --run ./bench"
    )]
    Bisect(Box<Bisect>),
    /// Is the second command slower than the first? Pinned, paired, and stops when it knows
    Compare(Box<Compare>),
    /// Write the IR and machine IR after each pass to numbered files, a folder for each function
    #[command(after_help = "Example:\n  perfsect dump --changed --out passes -- clang -O2 -c x.c")]
    Dump(crate::dump::Dump),
    /// How fit this host is for timing, and what each compiler supports
    Doctor(crate::doctor::Doctor),
    /// Show where one compile spends its time, how that grows, and the compiler's own profile
    #[command(after_help = "Example:\n  perfsect compile-time --out profile -- clang -O2 -c x.c")]
    CompileTime(Box<crate::compile_time::CompileTime>),
    /// Find the source locations and variables that clang's passes lose, against a list of known ones
    #[command(
        after_help = "Example:\n  perfsect debuglocs --cc clang-22 --build make --known known.toml --gate"
    )]
    Debuglocs(Box<crate::debuglocs::Debuglocs>),
    /// Measure a branch's new commits, and investigate each slowdown once
    #[command(
        after_help = "Example:\n  perfsect watch --once --repo . --branch main --build make --run ./bench"
    )]
    Watch(Box<crate::watch::Watch>),
    /// List the investigations, running and past, and the workers
    Status(Status),
    /// Print an investigation's result, after waiting for it if it is running
    Report(Existing),
    /// Stop an investigation, which keeps what it knows
    Cancel(Cancel),
    /// Carry on with a stopped investigation, or attach to a running one
    Resume(Resume),
    /// Make a past investigation's confirming measurements again, here or on another pool
    Replay(crate::replay::Replay),
    /// Free space, from the oldest investigations on; their results stay
    Gc(Gc),
    /// Write a backup of a farm's journal and blobs, while it runs
    Export(crate::backup::Export),
    /// Restore a backup into a new state directory
    Import(crate::backup::Import),
    /// Make the certificate and the tokens that a farm on a network needs
    #[command(
        after_help = "Example:\n  perfsect setup --state /var/lib/perfsect --host farm.example"
    )]
    Setup(crate::access::Setup),
    /// Add, list and revoke a farm's tokens, on its coordinator's host
    #[command(subcommand)]
    Token(crate::access::TokenCommand),
    /// Run a farm's coordinator
    Coordinator(Coordinator),
    /// Build and measure for a farm
    Worker(Worker),
    /// Keep workers running through a cluster engine while the farm has work
    #[command(subcommand)]
    Pool(crate::pool::Pool),
    /// Print the JSON Schema of a result or of perfsect.toml
    Schema { of: crate::generated::Document },
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages
    Man {
        /// A folder for the pages of all commands [default: print only perfsect's own]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// The farm that the other commands start when they have no --farm
    #[command(hide = true)]
    Embedded {
        state: PathBuf,
        #[command(flatten)]
        bounds: crate::hosting::Bounds,
    },
}

impl Command {
    /// Of a command that has a result.
    pub fn output(&self) -> Option<&Output> {
        Some(match self {
            Self::Demo(demo) => &demo.common.output,
            Self::Bisect(bisect) => &bisect.method.common.output,
            Self::Compare(compare) => &compare.common.output,
            Self::CompileTime(options) => &options.output,
            Self::Debuglocs(debuglocs) => &debuglocs.common.output,
            Self::Watch(watch) => &watch.method.common.output,
            Self::Report(existing) | Self::Resume(Resume { existing, .. }) => &existing.output,
            Self::Replay(replay) => &replay.existing.output,
            _ => return None,
        })
    }

    /// Of a command that reads perfsect.toml.
    pub fn subject(&self) -> Option<&Subject> {
        Some(match self {
            Self::Bisect(bisect) => &bisect.method.subject,
            Self::Compare(compare) => &compare.subject,
            Self::Debuglocs(debuglocs) => &debuglocs.subject,
            Self::Watch(watch) => &watch.method.subject,
            _ => return None,
        })
    }
}

#[derive(Args)]
pub struct Bisect {
    /// The compiler that gives the fast program, with optional flags, which win over the
    /// build's; with --repo, a revision
    #[arg(long, value_name = "COMPILER")]
    pub good: Option<String>,
    /// The compiler that gives the slow program, with optional flags; with --repo, a revision
    #[arg(long, value_name = "COMPILER")]
    pub bad: Option<String>,
    /// The good C++ driver, where it cannot be derived from --good
    #[arg(long, value_name = "DRIVER")]
    pub good_cxx: Option<String>,
    /// The bad C++ driver, where it cannot be derived from --bad
    #[arg(long, value_name = "DRIVER")]
    pub bad_cxx: Option<String>,
    /// Installed compilers from good to bad, with commas between, instead of --good and --bad
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub releases: Vec<String>,
    /// Start at a known culprit: object:SOURCE-FILE or function:NAME
    #[arg(long, value_name = "LEVEL:NAME")]
    pub from: Option<Start>,
    /// Print the investigation's id and return; `perfsect report` gives its result
    #[arg(long)]
    pub detach: bool,
    #[arg(skip)]
    pub gauge: Option<Gauge>,
    #[command(flatten)]
    pub method: Method,
}

impl Bisect {
    pub fn between(Sides { good, bad }: Sides<&str>, method: Method) -> Self {
        Self {
            good: Some(good.into()),
            bad: Some(bad.into()),
            good_cxx: None,
            bad_cxx: None,
            releases: Vec::new(),
            from: None,
            detach: false,
            gauge: None,
            method,
        }
    }
}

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
    /// history, the one to build it with [default there: cc]
    #[arg(long, value_name = "PATH")]
    pub cc: Option<String>,
    /// Look first at the commits that touch this path of the repository; may be repeated
    #[arg(long, value_name = "PATH")]
    pub path: Vec<String>,
}

#[derive(Args)]
pub struct Compare {
    /// The baseline, as typed in a shell
    #[arg(value_name = "CMD_A")]
    pub first: String,
    /// The command that may be slower
    #[arg(value_name = "CMD_B")]
    pub second: String,
    #[command(flatten)]
    pub subject: Subject,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Demo {
    /// Stop after this level: flag, object, function, pass or transformation
    #[arg(long, value_name = "LEVEL", default_value = "transformation")]
    pub until: Level,
    #[command(flatten)]
    pub common: Common,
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
    /// An input that is already on the workers and does not travel; may be repeated
    #[arg(long, value_name = "PATH")]
    pub data: Vec<PathBuf>,
    /// Cores for each run [default: 1]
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
    /// Exit as `git bisect run` and CI expect: 1 if found, 0 if not, 125 if unknown
    #[arg(long)]
    pub gate: bool,
    #[command(flatten)]
    pub notify: crate::delivery::Notify,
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

#[derive(Args)]
pub struct Resume {
    /// How much longer it may run [default for a stopped one: its first budget again]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub budget: Option<Duration>,
    #[command(flatten)]
    pub existing: Existing,
}

#[derive(Args)]
pub struct Cancel {
    /// The investigation's id, or the number at the start of that
    pub id: String,
    #[command(flatten)]
    pub place: Place,
}

#[derive(Args)]
pub struct Status {
    /// Print it as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub place: Place,
}

#[derive(Args)]
pub struct Gc {
    /// How much to keep, such as 500MB or 20GiB
    #[arg(long, value_name = "SIZE", default_value = "10GiB", value_parser = size)]
    pub max_size: u64,
    #[command(flatten)]
    pub place: Place,
}

#[derive(Args)]
pub struct Coordinator {
    /// https://HOST:PORT, http://LOOPBACK:PORT, or unix:PATH in a directory that other users cannot
    /// enter; may be repeated
    #[arg(long, value_name = "URL", required = true)]
    pub listen: Vec<Address>,
    /// The journal and the blobs [default: $XDG_STATE_HOME/perfsect]
    #[arg(long, value_name = "DIR")]
    pub state: Option<PathBuf>,
    /// The certificate and the tokens, which TCP needs [default: credentials in --state]
    #[arg(long, value_name = "DIR")]
    pub credentials: Option<PathBuf>,
    /// Give a worker's tasks to others once it has not answered for this long [default: 40s]
    #[arg(long, value_name = "TIME", value_parser = silence)]
    pub silence: Option<Duration>,
    /// A folder in which each NAME.toml is a watch that a push to /hooks/NAME starts, if it is
    /// signed with NAME.secret
    #[arg(long, value_name = "DIR")]
    pub recipes: Option<PathBuf>,
    #[command(flatten)]
    pub logging: Logging,
}

#[derive(Args)]
pub struct Worker {
    /// The coordinator, https://HOST:PORT or unix:PATH
    #[arg(long, value_name = "URL")]
    pub farm: Address,
    #[command(flatten)]
    pub keys: Keys,
    #[command(flatten)]
    pub logging: Logging,
    /// Its cache of blobs [default: $XDG_CACHE_HOME/perfsect]
    #[arg(long, value_name = "DIR")]
    pub state: Option<PathBuf>,
    /// [default: the host's name]
    #[arg(long)]
    pub name: Option<String>,
    /// The CPUs to use, such as 2-7,10 [default: all that it may]
    #[arg(long, value_name = "LIST")]
    pub cpus: Option<perfsect_worker::Cpus>,
    /// For --build-on and --run-on; may be repeated
    #[arg(long)]
    pub label: Vec<String>,
    /// Do only this job [default: both]
    #[arg(long)]
    pub role: Option<Role>,
    #[command(flatten)]
    pub hosting: crate::hosting::Hosting,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Role {
    Build,
    Measure,
}

fn metric(text: &str) -> Result<Metric, String> {
    let metric = text.parse()?;
    if let Metric::Output(Reported::Pattern(pattern)) = &metric {
        regex::bytes::Regex::new(pattern).map_err(|e| e.to_string().replace("\nerror: ", "\n"))?;
    }
    Ok(metric)
}

pub fn name(text: &str) -> Result<String, &'static str> {
    perfsect_model::watch::check_name(text).map(|()| text.to_owned())
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(name, _)| !name.is_empty());
    parts.map(|(name, value)| (name.into(), value.into())).ok_or("expected NAME=VALUE")
}

/// A bare number could be a fraction or a percentage, so the sign is required.
pub fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    number.map(|number| number / 100.0).ok_or("expected a percentage with its sign, such as 2%")
}

/// No confidence is below 50%, so here a bare number can mean only one thing.
pub fn confidence(text: &str) -> Result<f64, &'static str> {
    match text.parse::<f64>() {
        Ok(number) => Ok(if number <= 1.0 { number } else { number / 100.0 }),
        Err(_) => percentage(text),
    }
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);
    let duration = humantime::parse_duration(text).ok().filter(|duration| *duration <= LONGEST);
    duration.ok_or("expected a time of up to a year with its unit, such as 500ms, 90s, 30m or 2h")
}

fn silence(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?).filter(|time| time.as_secs() >= 1).ok_or("expected at least 1s")
}

pub fn size(text: &str) -> Result<u64, &'static str> {
    let size = text.parse::<bytesize::ByteSize>();
    size.map(|size| size.0).map_err(|_| "expected a size such as 500MB or 20GiB")
}
