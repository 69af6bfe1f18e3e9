//! Puts the answer of a suite together.

use std::collections::BTreeMap;

use perfsect_model::{
    finding::{
        Appendix, Asked, ComparedEnds, Culprit, Effect, Estimate, Findings, Report, Stopped,
        Verdict, Warning,
    },
    suite::{BenchmarkVerdict, Cause, JudgedBenchmark, SlowedBenchmark, Suite, TriedFlags},
};

use super::{
    case::{Case, CaseSides, OwnSearch},
    causes::{KnownCause, Mark},
    explain::Explaining,
    roster::{Roster, Unmeasured},
    survey::Depth,
    workarounds::{Measured, Tried},
};
use crate::{
    farm::Stop,
    levels::SuiteLevels,
    questions,
    shared::{answer::Answered, findings},
};

/// The interval of the geometric mean reaches this many standard errors each way.
const REACH: f64 = 3.0;

pub fn answer<'a, L: SuiteLevels<'a>>(
    roster: &Roster<'a>,
    suite: Explaining<'a, L>,
    tried: Tried,
) -> Answered {
    let (cases, mut slowed) = (suite.benchmarks(), of_benchmarks(&suite));
    let mut benchmarks = Vec::new();
    for (index, case) in cases.iter().enumerate() {
        let own = Vec::from_iter(slowed.iter_mut().filter_map(|slowed| slowed.get_mut(&index)));
        let explained: f64 = own.iter().map(|own| own.share).sum();
        own.into_iter().for_each(|own| own.share /= explained.max(1.0));
        let inside = suite.cases.iter().filter(|other| other.member.name == case.member.name);
        let stopped = inside.rev().find_map(|other| other.search.stopped());
        benchmarks.push(judged(case, explained, stopped));
    }
    let estimates = Vec::from_iter(cases.iter().filter_map(estimate));
    let (mean, count) = (perfsect_search::suite::mean(&estimates), estimates.len().max(1) as f64);
    let flags = |(flags, measured): (&Vec<String>, &Measured)| TriedFlags {
        flags: flags.clone(),
        ratio: (mean.map_or(0.0, |mean| mean.value) + measured.change / count).exp(),
        harmed: measured.harmed.clone(),
        broken: measured.broken.clone(),
        unmeasured: measured.unmeasured,
    };
    let slowdown = |index: usize| cases[index].slowdown().map_or(0.0, |own| own.interval.estimate);
    let mut causes = Vec::new();
    for (known, slowed) in suite.causes.iter().zip(slowed).filter(|(_, slowed)| !slowed.is_empty())
    {
        let cost = |(index, own): (&usize, &SlowedBenchmark)| own.share * slowdown(*index);
        let mut own = Vec::from_iter(&slowed);
        own.sort_by(|a, b| cost(*b).total_cmp(&cost(*a)));
        causes.push(Cause {
            report: Box::new(report(roster, &suite, known)),
            benchmarks: own.into_iter().map(|(_, own)| own.clone()).collect(),
            cost: (slowed.iter().map(cost).sum::<f64>() / count).exp(),
            flags: known
                .workaround
                .as_ref()
                .and_then(|own| tried.sets.get_key_value(own))
                .map(flags),
        });
    }
    causes.sort_by(|a, b| b.cost.total_cmp(&a.cost));
    let helpful = tried.sets.iter().filter(|(_, measured)| measured.helps());
    let best = helpful.min_by(|a, b| a.1.change.total_cmp(&b.1.change)).map(flags);

    let whole: f64 = (0..cases.len()).map(slowdown).sum();
    let rest: f64 =
        benchmarks.iter().enumerate().map(|(index, own)| own.unexplained * slowdown(index)).sum();
    benchmarks.extend(roster.unmeasured.iter().map(|one| unmeasured(roster, one)));
    pass_on_warnings(roster, cases);
    let suite = Suite { benchmarks, causes, best };
    let has = |verdict| suite.count(verdict) > 0;
    let (verdict, stopped) = match () {
        () if has(BenchmarkVerdict::Found) => (Verdict::Found, None),
        () if has(BenchmarkVerdict::Broken) || roster.may_lack_some => {
            (Verdict::Inconclusive, Some(Stopped::SuiteIsIncomplete))
        }
        () if has(BenchmarkVerdict::Inconclusive) => (Verdict::Inconclusive, None),
        () if has(BenchmarkVerdict::Improved) => (Verdict::Improved, None),
        () => (Verdict::NoChange, None),
    };
    let halted = roster.lab.halt().map(|halt| Stopped::Halted { halt, needs: None });
    let effect = mean.map(|Estimate { value, error }| {
        let [ratio, low, high] = [0.0, -REACH, REACH].map(|errors| (value + errors * error).exp());
        Effect { ratio, low, high }
    });
    Answered {
        verdict,
        ends: ComparedEnds { effect, ..ComparedEnds::default() },
        unexplained: if whole > 0.0 { rest / whole } else { 0.0 },
        appendix: Some(Appendix::Suite(Box::new(suite))),
        ..Answered::inconclusive(halted.or(stopped))
    }
}

/// For each cause, whom it slows by their positions among the benchmarks, with shares of their whole
/// slowdowns. A release is the cause only where nothing inside it is known.
fn of_benchmarks<'a, L: SuiteLevels<'a>>(
    suite: &Explaining<'a, L>,
) -> Vec<BTreeMap<usize, SlowedBenchmark>> {
    let of_cause = |cause: &KnownCause| {
        let is_explained_inside = |index: usize| {
            let Mark::Commit(states) = &cause.mark else { return false };
            let inside =
                suite.causes.iter().filter(|other| other.releases.as_ref() == Some(states));
            let mut inside = inside.flat_map(|other| other.slowed.values());
            inside.any(|slowed| slowed.name == suite.cases[index].member.name)
        };
        let own = cause.slowed.iter().filter(|(index, _)| !is_explained_inside(**index));
        let placed = |(index, slowed): (&usize, &SlowedBenchmark)| match &suite.cases[*index].sides
        {
            CaseSides::Ends => (*index, slowed.clone()),
            CaseSides::Releases { benchmark, culprit, .. } => (
                *benchmark,
                SlowedBenchmark { share: slowed.share * culprit.share, ..slowed.clone() },
            ),
        };
        // One that has since failed too often has no slowdown to explain.
        own.map(placed).filter(|(index, _)| suite.cases[*index].slowdown().is_some()).collect()
    };
    suite.causes.iter().map(of_cause).collect()
}

fn estimate<'a, L: SuiteLevels<'a>>(case: &Case<'a, L>) -> Option<Estimate> {
    let comparison = &case.compared.comparison;
    let same = case.is_same_code.then_some(Estimate { value: 0.0, error: 0.0 });
    same.or(comparison.estimate())
        .or_else(|| Some(comparison.interval()?.rough()))
        .filter(|_| case.failure().is_none())
}

/// `stopped` is from its own search.
fn judged<'a, L: SuiteLevels<'a>>(
    case: &Case<'a, L>,
    explained: f64,
    stopped: Option<Stopped>,
) -> JudgedBenchmark {
    let (member, timing) = (case.member, case.ends.timing());
    let same = ComparedEnds {
        effect: Some(Effect { ratio: 1.0, low: 1.0, high: 1.0 }),
        ..Default::default()
    };
    let answer = match case.is_same_code {
        true => Ok(Answered::no_change(same, timing.doubt.clone())),
        false => case.compared.judge(timing, case.ends.names()).map(Answered::without_search),
    };
    let (verdict, ends, stopped) = match answer {
        Err(_) => (BenchmarkVerdict::Broken, ComparedEnds::default(), case.failure()),
        Ok(Answered { verdict: Verdict::Found, ends, .. }) => {
            let rest = case.rest().filter(|_| matches!(case.search, OwnSearch::NotBegun));
            let unsearched = rest.map(|_| Stopped::NotSearched);
            (BenchmarkVerdict::Found, ends, stopped.or(unsearched))
        }
        Ok(Answered { verdict, ends, findings, .. }) => {
            let is_open =
                Depth::Smallest.leaves_open(&case.compared.comparison, member.spec.min_effect);
            let left = if is_open { Stopped::TooFewRuns } else { Stopped::LittleAtStake };
            let left = (verdict == Verdict::Inconclusive).then_some(left);
            (verdict.into(), ends, findings.stopped.or(left))
        }
    };
    JudgedBenchmark {
        name: member.name.clone(),
        metric: member.spec.benchmark.metric.clone(),
        verdict,
        effect: ends.effect,
        typical: ends.typical,
        is_same_code: case.is_same_code,
        unexplained: if verdict == BenchmarkVerdict::Found {
            (1.0 - explained).max(0.0)
        } else {
            0.0
        },
        stopped,
        command: member.command.clone(),
    }
}

fn unmeasured(roster: &Roster, Unmeasured { name, metric, why }: &Unmeasured) -> JudgedBenchmark {
    let (verdict, stopped) = match why {
        Stop::Failed(why) => (BenchmarkVerdict::Broken, Some(Stopped::BenchmarkFails(why.clone()))),
        Stop::Halted => {
            (BenchmarkVerdict::Inconclusive, roster.lab.halt().map(Stopped::NothingMeasured))
        }
    };
    let (name, metric) = (name.clone(), metric.clone());
    let (effect, typical, is_same_code, unexplained, command) = Default::default();
    JudgedBenchmark {
        name,
        metric,
        verdict,
        effect,
        typical,
        is_same_code,
        unexplained,
        stopped,
        command,
    }
}

/// A cause as the bisection of its first benchmark would report it.
fn report<'a, L: SuiteLevels<'a>>(
    roster: &Roster,
    suite: &Explaining<'a, L>,
    cause: &KnownCause,
) -> Report {
    let (mut case, mut culprits) = (&suite.cases[cause.first], cause.culprits.clone());
    if let CaseSides::Releases { benchmark, culprit, .. } = &case.sides {
        findings::scale(&mut culprits, culprit.share);
        (case, culprits) =
            (&suite.cases[*benchmark], vec![Culprit { culprits, ..(**culprit).clone() }]);
    }
    questions::replay::strip(&mut culprits);
    let (member, asked) = (case.member, questions::asked(roster.spec));
    let (metric, min_effect) = (member.spec.benchmark.metric.clone(), member.spec.min_effect);
    Report {
        id: String::new(),
        asked: Asked { metric, min_effect, command: member.command.clone(), ..asked },
        verdict: Verdict::Found,
        ends: case.compared.figures(case.ends.timing()),
        unexplained: 0.0,
        findings: Findings::from(culprits),
        appendix: None,
        resumable: false,
        warnings: Vec::new(),
        cost: Default::default(),
        hosts: Vec::new(),
        trace: member.lab.trace(|trace| trace.clone()),
    }
}

/// Gives each warning once, with all the benchmarks that it is about.
fn pass_on_warnings<L>(roster: &Roster, cases: &[Case<L>]) {
    let mut all: Vec<(Warning, Vec<String>)> = Vec::new();
    for member in cases.iter().map(|case| case.member) {
        for warning in member.lab.warnings() {
            match all.iter_mut().find(|(other, _)| *other == warning) {
                Some((_, names)) => names.push(member.name.clone()),
                None => all.push((warning, vec![member.name.clone()])),
            }
        }
    }
    for (warning, names) in all {
        roster.lab.warn(Warning::OfBenchmarks { names, warning: Box::new(warning) });
    }
}
