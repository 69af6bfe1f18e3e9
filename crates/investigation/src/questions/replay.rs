//! Makes a past investigation's confirming comparisons again, with fresh pairs and layouts.
//!
//! Nothing is searched for. A culprit stays in the report only if it is proven anew.

use std::mem;

use futures::future;
use perfsect_model::{
    Digest, Sides,
    experiment::Experiment,
    finding::{Culprit, Effect, Report, Verdict},
    spec::{Question, Spec},
    task::Layout,
};
use perfsect_search::{Answer, Layouts, Noise, Settings};

use crate::{
    Stop,
    farm::{
        advice,
        ends::{self, Outputs, Tried},
        lab::{Lab, on_both},
        making::make,
        timing::{Comparing, Stake, Timing, VANISHED},
    },
    shared::findings::{self, listed},
};

/// Takes the experiments out of a report, and returns the spec that makes them again. Where a
/// question has none, all of it is its confirming measurement.
pub fn detach(spec: &Spec, report: &mut Report) -> Spec {
    let mut replay = Spec { warnings: Vec::new(), ..spec.clone() };
    if report.experiment.is_some() && !matches!(spec.question, Question::Replay(_)) {
        replay.question = Question::Replay(Box::new(report.clone()));
    }
    report.experiment = None;
    strip(&mut report.culprits);
    replay
}

fn strip(culprits: &mut [Culprit]) {
    for culprit in culprits {
        culprit.experiments.clear();
        strip(&mut culprit.flags);
        strip(&mut culprit.culprits);
    }
}

fn count(culprits: &[Culprit]) -> usize {
    culprits.iter().map(|c| c.experiments.len() + count(&c.flags) + count(&c.culprits)).sum()
}

pub async fn run(lab: &Lab, spec: &Spec, past: &Report, report: &mut Report) -> Result<(), Stop> {
    let Some(ends) = &past.experiment else {
        return Err(Stop::Failed("that investigation recorded no comparison to make again".into()));
    };
    report.replays = Some(past.id.clone());
    let names = Sides { good: &past.good, bad: &past.bad }.map(|name| format!("`{name}`"));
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
    let timing = Timing::new(lab, spec, &tried, (1 + count(&past.culprits)) as f64);
    let mut replay = Replay { timing, lost: Vec::new() };
    let comparing = replay.compare(ends, spec.min_effect).await;
    if comparing.judge(&replay.timing, &names, report)? != Answer::Worse {
        return Ok(());
    }
    report.culprits = replay.upheld(past.culprits.clone()).await;
    let explained = |culprits: &[Culprit]| culprits.iter().map(|c| c.share).sum::<f64>();
    let gone = explained(&past.culprits) - explained(&report.culprits);
    report.unexplained = (past.unexplained + gone).min(1.0);
    (report.spread, report.layout) = (past.spread, past.layout);
    if past.verdict == Verdict::Found && (past.culprits.is_empty() || !report.culprits.is_empty()) {
        report.verdict = Verdict::Found;
    }
    report.stopped = match &replay.lost[..] {
        [] if past.culprits.is_empty() && past.verdict != Verdict::Found => {
            Some("The first investigation named no culprit, and a replay looks for none.".into())
        }
        [] => None,
        lost => {
            let why = replay.timing.why_halted().map(|why| format!(" {why}")).unwrap_or_default();
            Some(format!("Not confirmed this time: {}.{why}", listed(lost)))
        }
    };
    Ok(())
}

struct Replay<'a> {
    timing: Timing<'a>,
    /// The culprits that did not hold, as the report lists them.
    lost: Vec<String>,
}

impl Replay<'_> {
    /// Those that are proven again, with their new figures. What lies under a lost one goes too.
    async fn upheld(&mut self, culprits: Vec<Culprit>) -> Vec<Culprit> {
        let mut upheld = Vec::new();
        for mut culprit in culprits {
            self.timing.lab.enter(culprit.level);
            if let Err(instead) = self.confirm(&mut culprit).await {
                self.lost.push(format!("{} {} ({instead})", culprit.level, culprit.name));
                continue;
            }
            self.timing.lab.confirmed(culprit.level, &culprit.name);
            culprit.flags = Box::pin(self.upheld(mem::take(&mut culprit.flags))).await;
            culprit.culprits = Box::pin(self.upheld(mem::take(&mut culprit.culprits))).await;
            upheld.push(culprit);
        }
        upheld
    }

    /// Renews its figures, or says what was seen instead.
    async fn confirm(&self, culprit: &mut Culprit) -> Result<(), String> {
        // Another processor may show less of it, but a trace of it is not the same finding.
        let least = culprit.effect.ratio.min(culprit.removed.ratio).powf(VANISHED) - 1.0;
        // Each experiment of a sum shows only one part of it.
        let least = if culprit.estimated { 0.0 } else { least };
        let min_effect = least.max(self.timing.spec.min_effect);
        let one_way = async |experiment| {
            let Comparing { comparison, seen } = self.compare(experiment, min_effect).await;
            match (comparison.answer(), comparison.interval().map(findings::effect), seen.breakage)
            {
                (Answer::Worse, Some(effect), _) => Ok((effect, comparison.layout_range())),
                (Answer::Broken(_), _, Some(breakage)) => Err(breakage.what),
                (Answer::Same | Answer::Better, Some(Effect { ratio, .. }), _) => {
                    Err(format!("{ratio:.2}×, where it was {:.2}×", culprit.effect.ratio))
                }
                _ => Err("undecided".to_owned()),
            }
        };
        let ways = future::try_join_all(culprit.experiments.iter().map(one_way)).await?;
        let (&(effect, range), &(removed, _)) =
            ways.first().zip(ways.last()).ok_or("its variants were not recorded")?;
        if !culprit.estimated {
            (culprit.effect, culprit.removed) = (effect, removed);
            culprit.layout_range = range.map(findings::ratios);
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
