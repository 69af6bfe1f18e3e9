//! Is the second command slower than the first?

use perfsect_model::{
    Digest, Side, Sides,
    finding::{Report, Verdict},
    spec::Spec,
    task::{Layout, Program},
};
use perfsect_search::{Answer, Comparison, Layouts, Subset};

use crate::{
    Stop, advice,
    ends::{self, Outputs},
    findings,
    lab::{Lab, Trouble},
    timing::{Runnable, Seen, Stake, Timing},
    trace,
};

pub async fn run(
    lab: &Lab,
    spec: &Spec,
    commands: &Sides<String>,
    report: &mut Report,
) -> Result<(), Stop> {
    let names = commands.as_ref().map(|text| format!("`{}`", perfsect_model::relative(text)));
    let program = |side: Side, sized| Program {
        tree: spec.source.tree,
        products: Default::default(),
        command: commands[side].clone(),
        sized,
    };
    let programs = Sides::from_fn(|side| program(side, Vec::new()));
    let tried = ends::try_out(lab, spec, &names, programs, Outputs::MayDiffer).await?;

    let timing = Timing::new(lab, spec, &tried, 1.0);
    let build = async |subset: &Subset, _: Layout| {
        let side = if subset.is_empty() { Side::Good } else { Side::Bad };
        // Even a command against itself is timed: that is how users test their machine.
        let code = Digest::of_value(&side);
        Ok(Runnable { program: program(side, tried.code_opened(side)), code, build_seconds: 0.0 })
    };
    let mut comparison = Comparison::new(timing.settings(Layouts::Free, Stake::Claim));
    let mut seen = Seen::default();
    timing.drive(&mut comparison, &mut seen, &build, |_, _| false).await;
    if judge(&timing, &comparison, seen, &names, report)? == Answer::Worse {
        report.verdict = Verdict::Found;
    }
    Ok(())
}

/// Writes down what a comparison of the ends showed. If the bad end is worse, the verdict is left
/// to the caller.
pub fn judge(
    timing: &Timing,
    comparison: &Comparison,
    seen: Seen,
    names: &Sides<String>,
    report: &mut Report,
) -> Result<Answer, Stop> {
    report.effect = comparison.interval().map(findings::effect);
    report.typical = findings::typical(&report.metric, &seen.values);
    let pairs = trace::pairs(&seen.values, timing.setup.benchmark.higher_is_better);
    timing.lab.trace(|trace| trace.pairs = pairs);
    match (comparison.answer(), seen.breakage) {
        (Answer::Broken(_), Some(breakage)) => {
            let name = &names[breakage.side.unwrap_or(Side::Good)];
            return Err(advice::explain(name, Trouble::Broken(breakage)));
        }
        (Answer::Worse, _) => report.unexplained = 1.0,
        (Answer::Better, _) => report.verdict = Verdict::Improved,
        (Answer::Same, _) => report.verdict = Verdict::NoChange,
        (Answer::Undecided | Answer::Broken(_), _) => report.stopped = timing.why_halted(),
    }
    Ok(comparison.answer())
}
