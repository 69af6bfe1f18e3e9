//! A compiler or a benchmark that cannot write fails in ways that look like its own fault, or even
//! seems to succeed. So what a task did on a full disk is never believed, and it goes to another
//! worker.

use perfsect_model::task::{Failure, Reply};

use crate::context::Context;

/// What programs say of a full disk. They often delete what they had written, which hides it.
const SYMPTOMS: [&str; 2] = ["No space left on device", "Disk quota exceeded"];

pub fn check(context: &Context) -> Result<(), Failure> {
    let room = perfsect_store::check_room(&context.core.directory, 0)
        .and_then(|()| context.worker.store.check_room(0));
    room.map_err(|full| Failure::Unfit(full.to_string()))
}

pub fn vet(context: &mut Context, outcome: Result<Reply, Failure>) -> Result<Reply, Failure> {
    let said = match &outcome {
        Err(Failure::Broken(breakage)) => format!("{}\n{}", breakage.what, breakage.log),
        Err(Failure::Farm(why)) => why.clone(),
        Ok(_) | Err(Failure::Unfit(_)) => String::new(),
    };
    let symptom = said.lines().find(|line| SYMPTOMS.iter().any(|symptom| line.contains(symptom)));
    let full = check(context).err().or(symptom.map(|line| {
        Failure::Unfit(format!(
            "a disk was full ({}); free space there, or give the worker another TMPDIR",
            line.trim()
        ))
    }));
    let Some(full) = full else { return outcome };
    // What fills the disk may be what this task left, and the next one deserves a chance.
    for sandbox in [&mut context.core.building, &mut context.core.running] {
        let _ = sandbox.sync(&context.worker.store, &[]);
    }
    Err(full)
}
