//! Finds the benchmarks that a glob or a tool stands for, and how to run each of them alone.

mod cargo;
mod each;
mod hyperfine;

use std::collections::BTreeSet;

use perfsect_model::{
    Sides,
    spec::{Benchmark, Bisect, Metric, Reported, Selection, Tool},
    task::{ListBenchmarks, ListFiles, Probe, Setup},
};

use crate::{
    farm::{
        Stop, advice,
        ends::{self, End, Setting},
        lab::Lab,
    },
    shared::findings::listed,
};

/// One benchmark.
#[derive(Clone)]
pub struct Found {
    /// Empty if it is all that was asked for.
    pub name: String,
    pub run: Option<String>,
    /// What `--run` would be in a bisection of it alone.
    pub typed: Option<String>,
    pub benchmark: Benchmark,
    /// See [`Bisect::subject`].
    pub subject: Option<String>,
}

impl Found {
    pub fn new(run: Option<String>, benchmark: Benchmark) -> Self {
        Self { name: String::new(), typed: run.clone(), run, benchmark, subject: None }
    }

    /// The one of its tool's benchmarks that has this name.
    fn selecting(&self, name: &str, run: String) -> Self {
        let (mut benchmark, all) = (self.benchmark.clone(), self.benchmark.metric.environment());
        if let Some(selection) = benchmark.metric.selection() {
            let selection = Selection { name: name.into(), ..selection.clone() };
            benchmark.metric = Metric::Output(Reported::Results(selection));
        }
        // The user may have given other values to the variables that all benchmarks get.
        let own =
            benchmark.metric.environment().into_iter().filter(|(name, _)| !all.contains_key(name));
        benchmark.environment.extend(own);
        Self { name: joined(&self.name, name), run: Some(run), benchmark, ..self.clone() }
    }
}

/// What a tool's programs list.
#[derive(Default)]
pub struct Listed {
    pub found: Vec<Found>,
    /// The programs that failed to, each with the reason.
    pub failed: Vec<(String, Stop)>,
}

impl From<Vec<Found>> for Listed {
    fn from(found: Vec<Found>) -> Self {
        Self { found, failed: Vec::new() }
    }
}

/// The name of something inside another, either of which may have none.
pub fn joined(outer: &str, inner: &str) -> String {
    Vec::from_iter([outer, inner].into_iter().filter(|name| !name.is_empty())).join("/")
}

/// One for each match of a glob in any of these built trees.
pub async fn matching(
    lab: &Lab,
    all: &Found,
    glob: &str,
    ends: &[&End],
) -> Result<Vec<Found>, Stop> {
    let mut paths = BTreeSet::new();
    for end in ends {
        let found = lab.run(ListFiles { tree: end.build.tree, glob: glob.into() }).await;
        paths.extend(found.map_err(|trouble| advice::explain("--each", trouble))?);
    }
    if paths.is_empty() {
        return Err(Stop::Failed(format!(
            "--each {glob} matches nothing in the built tree; give it from the top of that, in quotes"
        )));
    }
    Ok(paths.iter().map(|path| each::of_path(all, path)).collect())
}

/// Those that a tool's metric stands for at the good end. Without a tool, that is the one given.
pub async fn of_tool(lab: &Lab, all: Found, good: &End, end: &str) -> Result<Listed, Stop> {
    let lister = Lister { lab, end: good, name: end, benchmark: &all.benchmark };
    let (Some(Selection { tool, name, .. }), run) = (all.benchmark.metric.selection(), &all.run)
    else {
        return Ok(vec![all].into());
    };
    let found = match (tool, run) {
        (Tool::Criterion | Tool::Libtest, _) => cargo::find(&lister, &all, *tool).await,
        (_, Some(run)) if name.is_empty() => {
            refuse_filter(*tool, run)?;
            find_in_command(&lister, &all, *tool, run).await.map(Listed::from)
        }
        _ => return Ok(vec![all].into()),
    };
    let Listed { mut found, mut failed } = found?;
    let own_name = |one: &Found| one.benchmark.metric.selection().map(|own| own.name.clone());
    let names = Vec::from_iter(found.iter().filter_map(own_name));
    found.retain(|one| name.is_empty() || own_name(one).as_ref() == Some(name));
    if found.is_empty() {
        if let Some((_, why)) = failed.pop().filter(|_| names.is_empty()) {
            return Err(why);
        }
        return Err(Stop::Failed(match (&names[..], all.benchmark.metric.runs_cargo_bench()) {
            ([], true) => format!(
                "the build made no benchmark of {tool}; --build should be `cargo bench --no-run`, and \
                 --metric is libtest for #[bench] functions and criterion for others"
            ),
            ([], false) => format!("{tool} lists no benchmark; check --run"),
            _ => format!("{tool} has no benchmark `{name}`, but {}", listed(&names)),
        }));
    }
    Ok(Listed { found, failed })
}

/// Such an option wins over the variable that chooses one benchmark, so each run would run them all.
fn refuse_filter(tool: Tool, run: &str) -> Result<(), Stop> {
    let option = match tool {
        Tool::GoogleBenchmark => "--benchmark_filter",
        Tool::TestSuite => "--filter",
        _ => return Ok(()),
    };
    match run.split([' ', '=', '\'', '"']).any(|word| word == option) {
        true => Err(Stop::Failed(format!(
            "{option} in --run would keep each benchmark from running alone; choose them with --only"
        ))),
        false => Ok(()),
    }
}

/// The benchmark of a bisection, where the metric finds its program in the build.
pub async fn find_one(
    lab: &Lab,
    benchmark: &Benchmark,
    bisect: &Bisect,
    settings: &Sides<Setting>,
) -> Result<Found, Stop> {
    let builds = ends::build_both(lab, bisect, settings).await?;
    let all = Found::new(bisect.run.clone(), benchmark.clone());
    match <[Found; 1]>::try_from(of_tool(lab, all, &builds.good, &settings.good.name).await?.found)
    {
        Ok([only]) => Ok(only),
        Err(several) => Err(Stop::Failed(format!(
            "--metric {} could mean {}; name one, or give them all to `perfsect triage`",
            benchmark.metric,
            listed(&Vec::from_iter(several.iter().map(|one| &one.name)))
        ))),
    }
}

async fn find_in_command(
    lister: &Lister<'_>,
    all: &Found,
    tool: Tool,
    run: &str,
) -> Result<Vec<Found>, Stop> {
    let call = hyperfine::Call::parse(run).filter(|_| tool == Tool::Hyperfine);
    // A wrapper script passes variables on, but perhaps not options.
    let variable = match tool {
        Tool::GoogleBenchmark => Some(("BENCHMARK_LIST_TESTS", "true")),
        Tool::TestSuite => Some(("LIT_OPTS", "--show-tests")),
        _ => None,
    };
    let listing = call.as_ref().map_or(run.into(), |call| call.once(None));
    let names = match call.as_ref().and_then(hyperfine::Call::names) {
        Some(names) => names,
        None => lister.list(tool, &listing, variable).await?,
    };
    let one = |(index, name): (usize, &String)| {
        let only =
            Some(index).filter(|_| call.as_ref().is_some_and(|call| call.len() == names.len()));
        all.selecting(name, call.as_ref().map_or(run.into(), |call| call.once(only)))
    };
    Ok(names.iter().enumerate().map(one).collect())
}

struct Lister<'a> {
    lab: &'a Lab,
    end: &'a End,
    name: &'a str,
    benchmark: &'a Benchmark,
}

impl Lister<'_> {
    async fn list(
        &self,
        tool: Tool,
        command: &str,
        variable: Option<(&str, &str)>,
    ) -> Result<Vec<String>, Stop> {
        let mut benchmark =
            Benchmark { metric: Metric::Wall, check: None, ..self.benchmark.clone() };
        benchmark.environment.extend(variable.map(|(name, value)| (name.into(), value.into())));
        let setup = Setup::new(&benchmark, self.lab.longest_first_run());
        let run = Probe { setup, program: self.end.program(command) };
        let names = self.lab.run(ListBenchmarks { run, tool }).await;
        names.map_err(|trouble| advice::explain(self.name, trouble))
    }
}
