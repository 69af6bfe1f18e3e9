//! Makes a past investigation's confirming comparisons again, with fresh pairs and layouts.
//!
//! Nothing is searched for. A culprit stays in the report only if it is proven anew.

use std::mem;

use futures::future;
use perfsect_model::{
    Digest, Sides,
    experiment::Experiment,
    finding::{
        Culprit, Effect, Findings, Intervals, Proof, Report, SeenInstead, Stopped, Unconfirmed,
        Verdict,
    },
    spec::{Question, Spec},
    task::Layout,
};
use perfsect_search::{Answer, Layouts, Noise, Settings};

use crate::{
    farm::{
        Stop, advice,
        ends::{self, Outputs, Tried},
        lab::{Lab, on_both},
        making::make,
        timing::{Comparing, Stake, Timing, VANISHED},
    },
    shared::{answer::Answered, findings},
};

/// Takes the experiments out of a report, and returns the spec that makes them again. Where a
/// question has none, all of it is its confirming measurement.
pub fn detach(spec: &Spec, report: &mut Report) -> Spec {
    let mut replay = Spec { warnings: Vec::new(), ..spec.clone() };
    if report.ends.experiment.is_some() && !matches!(spec.question, Question::Replay(_)) {
        replay.question = Question::Replay(Box::new(report.clone()));
    }
    report.ends.experiment = None;
    strip(&mut report.findings.culprits);
    replay
}

pub fn strip(culprits: &mut [Culprit]) {
    for culprit in culprits {
        culprit.experiments.clear();
        strip(&mut culprit.flags);
        strip(&mut culprit.culprits);
    }
}

fn count(culprits: &[Culprit]) -> usize {
    culprits.iter().map(|c| c.experiments.len() + count(&c.flags) + count(&c.culprits)).sum()
}

pub async fn run(lab: &Lab, spec: &Spec, past: &Report) -> Result<Answered, Stop> {
    let Some(ends) = &past.ends.experiment else {
        return Err(Stop::Failed("that investigation recorded no comparison to make again".into()));
    };

    let names =
        Sides { good: &past.asked.good, bad: &past.asked.bad }.map(|name| format!("`{name}`"));
    let programs = on_both(async |side| {
        let made = make(lab, ends.variants[side].clone(), Layout::AS_BUILT).await;
        made.map(|made| made.program).map_err(|trouble| advice::explain(&names[side], trouble))
    })
    .await?;
    // Time limits, and whether the metric is exact, depend on the host.
    let tried = match programs.good.command.is_empty() {
        true => Tried::not_run(spec),
        false => ends::try_out(lab, spec, &names, programs, Outputs::MustAgree).await?,
    };
    let timing = Timing::new(lab, spec, &tried, (1 + count(&past.findings.culprits)) as f64);
    let mut replay = Reproving { timing, lost: Vec::new() };
    let comparing = replay.compare(ends, spec.min_effect).await;
    let mut answer = comparing.judge(&replay.timing, &names)?;
    if comparing.slowdown().is_none() {
        return Ok(answer);
    }
    let Findings { culprits: then, spread, layout, .. } = &past.findings;
    let culprits = replay.upheld(then.clone()).await;
    let gone = findings::explained(then) - findings::explained(&culprits);
    answer.unexplained = (past.unexplained + gone).min(1.0);
    if past.verdict == Verdict::Found && (then.is_empty() || !culprits.is_empty()) {
        answer.verdict = Verdict::Found;
    }
    let stopped = if replay.lost.is_empty() {
        (then.is_empty() && past.verdict != Verdict::Found).then_some(Stopped::NothingToReplay)
    } else {
        let halted = replay.timing.why_halted().map(Box::new);
        Some(Stopped::NotConfirmed { culprits: replay.lost, halted })
    };
    answer.findings =
        Findings { culprits, stopped, spread: *spread, layout: *layout, uniform: None };
    Ok(answer)
}

struct Reproving<'a> {
    timing: Timing<'a>,
    /// The culprits that did not hold.
    lost: Vec<Unconfirmed>,
}

impl Reproving<'_> {
    /// Those that are proven again, with their new figures. What lies under a lost one goes too.
    async fn upheld(&mut self, culprits: Vec<Culprit>) -> Vec<Culprit> {
        let mut upheld = Vec::new();
        for mut culprit in culprits {
            self.timing.lab.enter(culprit.level());
            if let Err(seen) = self.confirm(&mut culprit).await {
                self.lost.push(Unconfirmed { level: culprit.level(), name: culprit.name, seen });
                continue;
            }
            self.timing.lab.confirmed(culprit.level(), &culprit.name);
            culprit.flags = Box::pin(self.upheld(mem::take(&mut culprit.flags))).await;
            culprit.culprits = Box::pin(self.upheld(mem::take(&mut culprit.culprits))).await;
            upheld.push(culprit);
        }
        upheld
    }

    /// Renews its figures, or says what was seen instead.
    async fn confirm(&self, culprit: &mut Culprit) -> Result<(), SeenInstead> {
        // Another processor may show less of it, but a trace of it is not the same finding. Each
        // experiment behind an estimate shows only one part of it.
        let least =
            culprit.proof.intervals().map_or(0.0, |Intervals { effect, removed, .. }| {
                effect.ratio.min(removed.ratio).powf(VANISHED) - 1.0
            });
        let min_effect = least.max(self.timing.spec.min_effect);
        let one_way = async |experiment| {
            let Comparing { comparison, seen } = self.compare(experiment, min_effect).await;
            match (comparison.answer(), comparison.interval().map(findings::effect), seen.breakage)
            {
                (Answer::Worse, Some(effect), _) => Ok((effect, comparison.layout_range())),
                (Answer::Broken(_), _, Some(breakage)) => Err(SeenInstead::Broken(breakage.what)),
                (Answer::Same | Answer::Better, Some(Effect { ratio, .. }), _) => {
                    Err(SeenInstead::Ratio { now: ratio, then: culprit.proof.ratios()[0] })
                }
                _ => Err(SeenInstead::Undecided),
            }
        };
        let ways = future::try_join_all(culprit.experiments.iter().map(one_way)).await?;
        let (&(effect, range), &(removed, _)) =
            ways.first().zip(ways.last()).ok_or(SeenInstead::NotRecorded)?;
        if let Proof::Proven(intervals) | Proof::Implied { intervals, .. } = &mut culprit.proof {
            *intervals = Intervals { effect, removed, layout_range: range.map(findings::ratios) };
        }
        Ok(())
    }

    async fn compare(&self, experiment: &Experiment, min_effect: f64) -> Comparing {
        let timing = &self.timing;
        let varies = timing.noise == Noise::Continuous && !experiment.keeps_layout;
        let layouts = if varies { Layouts::Varied } else { Layouts::AsBuilt };
        let build = async |side, layout| {
            let mut made = make(timing.lab, experiment.variants[side].clone(), layout).await?;
            // They may differ in their data alone.
            made.code = Digest::of_value(&(made.code, made.program.tree));
            Ok(made)
        };
        let settings = Settings { min_effect, ..timing.settings(layouts, Stake::Claim) };
        Comparing::new(settings).finish(timing, &build).await
    }
}
