//! What an investigation is told, and what it asks for.

use std::time::Duration;

use perfsect_model::{
    Event,
    finding::{Cost, Warning},
    spec::Spec,
    task::{Completion, Job},
};
use serde::{Deserialize, Serialize};

use crate::shared::checkpoint::Checkpoint;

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
    Warning(Warning),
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
