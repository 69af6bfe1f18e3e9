//! Builds the good and the bad end, and runs each for the first time.

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use perfsect_model::{
    Activity, Side, Sides, TREE,
    build::{Build, Unit},
    finding::{Doubt, UnfaithfulReplay, Warning},
    spec::{Bisect, Compiler, Metric, Source, Spec},
    task::{Capture, CheckReplay, Opened, Probe, Program, Setup, Sharing, Spread, Tools, Usage},
};

use crate::farm::{
    Stop, advice,
    lab::{Done, Lab, Trouble, on_both},
    timing::warn_of_chance,
};

/// Without `--timeout`, the bad end may take this many times as long as the good one, and a variant
/// so many times as long as the slower end. Each gets some seconds more, for a machine that stalls.
const BAD_END_PATIENCE: (u32, Duration) = (100, Duration::from_secs(10));
const VARIANT_PATIENCE: (u32, Duration) = (10, Duration::from_secs(5));

/// One side's captured build.
#[derive(Clone)]
pub struct End {
    pub capture: Capture,
    /// All benchmarks of a suite share it.
    pub build: Rc<Build>,
    pub tools: Tools,
}

/// What the first runs showed.
pub struct Tried {
    /// For every run from now on.
    pub setup: Setup,
    pub exact: bool,
    /// None where nothing ran, or its files could not be seen.
    pub opened: Option<Sides<BTreeMap<String, Opened>>>,
    pub shadowed: Sides<BTreeMap<String, String>>,
    /// How long one run of each end takes, if they ran.
    pub pair: Option<Duration>,
    /// Why the verdict cannot be `no-change`, whatever is measured.
    pub doubt: Option<Doubt>,
}

/// Whether the bad end must print what the good one does.
#[derive(Clone, Copy, PartialEq)]
pub enum Outputs {
    MustAgree,
    MayDiffer,
}

/// A program and the compiler for it: an end, or a position in a history.
#[derive(Clone)]
pub struct Setting {
    /// How messages refer to it.
    pub name: String,
    pub source: Source,
    pub compiler: Compiler,
}

impl End {
    /// The end, and how many seconds it took to build.
    pub async fn build(
        lab: &Lab,
        bisect: &Bisect,
        setting: &Setting,
    ) -> Result<(Self, f64), Trouble> {
        let Setting { source, compiler, .. } = setting.clone();
        let capture = Capture {
            source,
            build: bisect.build.clone(),
            compiler: compiler.clone(),
            processor: None,
        };
        let Done { reply: build, seconds, .. } = self::capture(lab, capture.clone()).await?;
        for name in &build.origins.disclosed {
            lab.warn(Warning::SecretDisclosed(name.clone()));
        }
        Ok((
            Self {
                capture,
                tools: Tools { compiler, toolchain: build.toolchain },
                build: Rc::new(build),
            },
            seconds,
        ))
    }

    /// The first run of a command in its built tree.
    pub fn program(&self, command: &str) -> Program {
        Program {
            tree: self.build.tree,
            products: Default::default(),
            command: command.into(),
            sized: Vec::new(),
            compiler: self.tools.compiler.installed(),
        }
    }

    /// How an unchanged replay of a unit's compile differs from what the build gave, if it does.
    pub async fn check_replay(
        &self,
        lab: &Lab,
        unit: &Unit,
    ) -> Result<Option<UnfaithfulReplay>, Trouble> {
        // To check a link would take as long as the build. The levels measure what they get from it.
        let Some(recipe) = unit.own_compile() else { return Ok(None) };
        let task = CheckReplay { recipe, tools: self.tools.clone(), built: unit.object };
        let difference = lab.run(task).await?;
        Ok(difference.map(|difference| UnfaithfulReplay { unit: unit.name.clone(), difference }))
    }
}

/// Captures a build. `-march=native` means the same in all of an investigation's builds: the
/// processor of the host on which the first of them asked for it.
pub async fn capture(lab: &Lab, task: Capture) -> Result<Done<Build>, Trouble> {
    let done = lab.run_timed(Capture { processor: lab.processor(), ..task.clone() }).await?;
    match done.reply.origins.processor.map(|own| (own, lab.settle_processor(own))) {
        Some((own, settled)) if own != settled => {
            lab.run_timed(Capture { processor: Some(settled), ..task }).await
        }
        _ => Ok(done),
    }
}

pub async fn build_both(
    lab: &Lab,
    bisect: &Bisect,
    settings: &Sides<Setting>,
) -> Result<Sides<End>, Stop> {
    on_both(async |side| match End::build(lab, bisect, &settings[side]).await {
        Ok((end, _)) => Ok(end),
        Err(trouble) => Err(advice::explain(&settings[side].name, trouble)),
    })
    .await
}

pub async fn try_out(
    lab: &Lab,
    spec: &Spec,
    names: &Sides<String>,
    programs: Sides<Program>,
    outputs: Outputs,
) -> Result<Tried, Stop> {
    lab.report(Activity::Checking, None);
    let benchmark = &spec.benchmark;
    let limit = |(times, more): (u32, Duration), usual: Duration| {
        benchmark.timeout.unwrap_or(usual * times + more)
    };
    let probe = async |side: Side, setup: &Setup| {
        let task = Probe { setup: setup.clone(), program: programs[side].clone() };
        let probed =
            lab.run(task).await.map_err(|trouble| advice::explain(&names[side], trouble))?;
        probed.failures.iter().for_each(|failure| warn_of_chance(lab, Some(&names[side]), failure));
        Ok(probed)
    };
    // Where less than this is left, the budget runs out first, and the benchmark is not blamed for it.
    let timeout = benchmark.timeout.unwrap_or(lab.longest_first_run());
    let mut setup = Setup::new(benchmark, timeout);
    if benchmark.metric == Metric::Size {
        setup.benchmark.cores.get_or_insert(1);
    }
    let good = probe(Side::Good, &setup).await?;
    let mut expected = good.behaviour;
    if outputs == Outputs::MayDiffer {
        expected.output = None;
    } else if expected.output.is_none() && benchmark.check.is_none() {
        lab.warn(Warning::OutputVaries);
    }
    (setup.expected, setup.processes) = (Some(expected), good.usage.processes);
    let longest = timeout.max(limit(VARIANT_PATIENCE, good.duration));
    setup.timeout = limit(BAD_END_PATIENCE, good.duration).min(longest);
    if benchmark.metric == Metric::PassFail {
        // Hanging may be the very failure, so the bad end's time says nothing.
        setup.timeout = limit(VARIANT_PATIENCE, good.duration);
    }
    let bad = probe(Side::Bad, &setup).await?;
    if benchmark.metric != Metric::PassFail {
        setup.timeout = limit(VARIANT_PATIENCE, good.duration.max(bad.duration));
    }
    let doubt = provide_for(lab, &mut setup, Sides { good: good.usage, bad: bad.usage });
    let exact = benchmark.metric == Metric::Size || good.exact && bad.exact;
    // A bad end that hung or crashed may not have shown its files.
    let bad_opened = bad.opened.or_else(|| good.opened.clone());
    let opened = good.opened.zip(bad_opened).map(|(good, bad)| Sides { good, bad });
    let shadowed = Sides { good: good.shadowed, bad: bad.shadowed };
    Ok(Tried { setup, exact, opened, shadowed, pair: Some(good.duration + bad.duration), doubt })
}

/// Every variant gets what either end needs, so that one which has lost its threads loses time.
/// Where no worker has that many cores, it may not, and that is the doubt.
fn provide_for(lab: &Lab, setup: &mut Setup, Sides { good, bad }: Sides<Usage>) -> Option<Doubt> {
    let cores = *setup.benchmark.cores.get_or_insert(good.cores.max(bad.cores));
    setup.processes = good.processes.max(bad.processes);
    setup.sharing = match (&setup.benchmark.metric, good.sharing, bad.sharing) {
        (Metric::Size, ..) => Sharing::Nothing,
        // A test that hangs never ends its traced run.
        (Metric::PassFail, Some(good), None) => good,
        (_, good, bad) => good.unwrap_or(Sharing::Host).max(bad.unwrap_or(Sharing::Host)),
    };
    let (at_once, cpus) = (good.at_once.max(bad.at_once), good.cpus.max(bad.cpus));
    setup.spread = match () {
        () if cpus > cores => Spread::Siblings,
        () if at_once > 1 && cores > 1 => Spread::Cores,
        () => Spread::Nowhere,
    };
    if at_once <= cpus || !matches!(setup.benchmark.metric, Metric::Wall | Metric::Output(_)) {
        return None;
    }
    lab.warn(Warning::TooFewCores { at_once, cpus });
    (bad.at_once < good.at_once).then_some(Doubt::FewerThreads { cpus })
}

impl Tried {
    /// For a metric that needs no run.
    pub fn not_run(spec: &Spec) -> Self {
        let mut setup =
            Setup { sharing: Sharing::Nothing, ..Setup::new(&spec.benchmark, spec.budget) };
        setup.benchmark.cores = Some(1);
        Self {
            setup,
            exact: true,
            opened: None,
            shadowed: Sides::default(),
            pair: None,
            doubt: None,
        }
    }

    /// The same where it is about one program or library, by its path in the user's tree.
    pub fn of_product(spec: &Spec, ends: &Sides<End>, subject: &str) -> Result<Self, Stop> {
        let path = format!("{TREE}/{subject}");
        let opened = ends.as_ref().map(|end| {
            let link = end.build.links.iter().find(|link| link.paths.contains(&path));
            let link = link.ok_or(Stop::Failed(format!(
                "{subject} is no program or library that the build links, so it has no size"
            )))?;
            Ok(BTreeMap::from([(path.clone(), Opened::Code(link.product.code))]))
        });
        Ok(Self { opened: Some(opened.transpose()?), ..Self::not_run(spec) })
    }

    /// The programs and libraries of its tree that an end used.
    pub fn code_opened(&self, side: Side) -> Vec<String> {
        let opened = self.opened.iter().flat_map(|opened| &opened[side]);
        opened.filter(|(_, file)| matches!(file, Opened::Code(_))).map(|(p, _)| p.clone()).collect()
    }
}
