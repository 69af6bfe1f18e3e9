//! One module for each kind of question that a spec can ask, and the report that ends them all.

mod bisect;
mod command;
mod compare;
mod compile_time;
mod debuglocs;
mod replay;
mod triage;

use perfsect_model::{
    Event, Sides,
    finding::{Asked, Halt, Report, Stopped, Verdict},
    spec::{Question, Spec},
};

use crate::{
    farm::{Stop, lab::Lab},
    shared::answer::Answered,
};

/// Answers a spec, and ends with its report or with why there is none.
pub async fn investigate(lab: Lab, id: String, spec: Spec) {
    spec.warnings.iter().for_each(|warning| lab.warn(warning.clone()));
    let answer = match &spec.question {
        Question::Bisect(bisect) => bisect::run(&lab, &spec, bisect).await,
        Question::Compare(commands) => compare::run(&lab, &spec, commands).await,
        Question::Replay(past) => replay::run(&lab, &spec, past).await,
        Question::CompileTime(inquiry) => compile_time::run(&lab, &spec, inquiry).await,
        Question::Debuglocs(audit) => debuglocs::run(&lab, &spec, audit).await,
        Question::Triage(triage) => triage::run(&lab, &spec, triage).await,
    };
    let answer = match answer {
        Ok(answer) => answer,
        Err(Stop::Failed(why)) => return lab.finish(Event::Failed(why)),
        Err(Stop::Halted) => Answered::inconclusive(lab.halt().map(Stopped::NothingMeasured)),
    };
    if let (Verdict::Inconclusive, Some(Halt::Failed(why))) = (answer.verdict, lab.halt()) {
        return lab.finish(Event::Failed(why));
    }
    let Answered { verdict, ends, findings, unexplained, appendix } = answer;
    let mut report = Report {
        id,
        asked: asked(&spec),
        verdict,
        ends,
        findings,
        unexplained,
        appendix,
        resumable: lab.halt().is_some(),
        warnings: lab.warnings(),
        cost: lab.cost(),
        // Only the coordinator knows them.
        hosts: Vec::new(),
        trace: Default::default(),
    };
    lab.keep(replay::detach(&spec, &mut report));
    report.trace = lab.trace(std::mem::take);
    lab.finish(Event::Finished(Box::new(report)));
}

fn asked(spec: &Spec) -> Asked {
    let Sides { good, bad } = spec.question.ends();
    let Spec { min_effect, confidence, seed, .. } = *spec;
    let (metric, command) = (spec.benchmark.metric.clone(), command::command(spec));
    let replays =
        if let Question::Replay(past) = &spec.question { Some(past.id.clone()) } else { None };
    Asked { good, bad, metric, min_effect, confidence, seed, command, replays }
}
