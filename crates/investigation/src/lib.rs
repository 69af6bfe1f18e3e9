//! The levels: from changes to tasks, and from results to findings.
//!
//! An [`Investigation`] is a synchronous state machine with no socket, clock or file. Inside, the
//! levels are `async` functions on a private single-threaded executor, only so that they read from
//! top to bottom. The same inputs in the same order give the same commands.

mod additive;
mod farm;
mod history;
mod program;
mod questions;
mod shared;

use std::time::Duration;

use additive::{compile_time, debuglocs};
use farm::lab::{Halt, Lab};
use futures::{executor::LocalPool, task::LocalSpawnExt};
use perfsect_model::{
    Event,
    finding::{Cost, Verdict},
    spec::{Question, Spec},
    task::{Completion, Job},
};
use questions::{bisect, command, compare, replay};
use serde::{Deserialize, Serialize};
pub use shared::checkpoint::Checkpoint;
use shared::findings;

/// Names a task within one investigation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Ticket(pub u64);

pub enum Input {
    Completed {
        ticket: Ticket,
        worker: u64,
        completion: Completion,
    },
    /// On a task that was cancelled.
    Spent(Cost),
    Capacity(Capacity),
    Warning(String),
    /// A new limit for the time since the start.
    Budget(Duration),
    /// What its levels had proven before its journal was set aside. These come first of all.
    Checkpoints(Vec<Checkpoint>),
    /// Only time has passed.
    Tick,
    Interrupted,
    /// The farm cannot do the work.
    Fault(String),
}

/// What the pool can do at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Capacity {
    pub runs: usize,
    /// Builds that each take a whole worker.
    pub builders: usize,
}

#[derive(Debug)]
pub enum Command {
    Run(Ticket, Job),
    Cancel(Ticket),
    Emit(Event),
    /// What to submit to make its confirming measurements again.
    Keep(Box<Spec>),
    Checkpoint(Box<Checkpoint>),
}

pub struct Investigation {
    pool: LocalPool,
    lab: Lab,
}

/// Why an investigation ended before it had a verdict.
enum Stop {
    /// The lab knows why.
    Halted,
    /// The user must mend something, and this says what.
    Failed(String),
}

impl Investigation {
    pub fn new(id: String, spec: Spec) -> Self {
        let (pool, lab) = (LocalPool::new(), Lab::new(spec.budget));
        let work = investigate(lab.clone(), id, spec);
        pool.spawner().spawn_local(work).expect("the pool is alive");
        Self { pool, lab }
    }

    /// `now` is the time since the start. The last command of all emits [`Event::Finished`] or
    /// [`Event::Failed`].
    pub fn step(&mut self, now: Duration, input: Input) -> Vec<Command> {
        self.lab.take(now, input);
        self.pool.run_until_stalled();
        self.lab.commands()
    }
}

async fn investigate(lab: Lab, id: String, spec: Spec) {
    spec.warnings.iter().for_each(|warning| lab.warn(warning.clone()));
    let mut report = findings::blank(id, &spec);
    let ended = match &spec.question {
        Question::Bisect(bisect) => bisect::run(&lab, &spec, bisect, &mut report).await,
        Question::CompileTime(inquiry) => {
            compile_time::study::run(&lab, &spec, inquiry, &mut report).await
        }
        Question::Compare(commands) => compare::run(&lab, &spec, commands, &mut report).await,
        Question::Replay(past) => replay::run(&lab, &spec, past, &mut report).await,
        Question::Debuglocs(audit) => debuglocs::run(&lab, &spec, audit, &mut report).await,
    };
    if let Some(why) = lab.take_doubt().filter(|_| report.verdict == Verdict::NoChange) {
        report.verdict = Verdict::Inconclusive;
        report.stopped = Some(format!("No change was measured, but {why}"));
    }
    let event = match (ended, lab.halt()) {
        (Err(Stop::Failed(why)), _) => Event::Failed(why),
        (_, Some(Halt::Failed(why))) if report.verdict == Verdict::Inconclusive => {
            Event::Failed(why)
        }
        (ended, halt) => {
            report.resumable = halt.is_some();
            if let (Err(Stop::Halted), Some(halt)) = (ended, halt) {
                report.stopped = Some(format!("{halt} before anything was measured."));
            }
            (report.warnings, report.cost) = (lab.warnings(), lab.cost());
            report.command = command::command(&spec);
            lab.keep(replay::detach(&spec, &mut report));
            report.trace = lab.trace(std::mem::take);
            Event::Finished(Box::new(report))
        }
    };
    lab.finish(event);
}
