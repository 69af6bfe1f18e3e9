//! Variables whose values may be secrets, and so are withheld from specs and tasks. They are put back
//! where this worker has them, and kept out of logs.

mod hiding;

pub use hiding::hide;
use perfsect_model::{
    spec::{
        Benchmark, Environment,
        environment::{NOT_STORED, Values, Withheld},
    },
    task::{Failure, Job},
};
use perfsect_store::Root;

/// The variables as a command in this sandbox gets them, without those whose values are not here.
/// One that is needed stays withheld, for [`check_launch`] to find.
pub fn local(stored: &Environment, values: &Values, root: &Root) -> Environment {
    let revealed = stored.iter().filter_map(|(name, stored)| {
        let is_needed = || Withheld::within(stored) == Some(Withheld::Needed);
        let value = values.reveal(stored).or_else(|| is_needed().then(|| stored.clone()))?;
        let value = root.to_local(&value);
        hiding::note(name, &value);
        Some((name.clone(), value))
    });
    revealed.collect()
}

/// A benchmark needs every variable that it was given.
pub fn check_benchmark(job: &Job, values: &Values) -> Result<(), Failure> {
    let Some(Benchmark { environment, .. }) = job.setup().map(|setup| &setup.benchmark) else {
        return Ok(());
    };
    let lacking = environment.iter().find(|(_, stored)| values.reveal(stored).is_none());
    lacking.map_or(Ok(()), |(name, _)| {
        Err(Failure::Unfit(format!(
            "the value of --env {name} {NOT_STORED}; give the same --env {name}=VALUE to `perfsect \
             resume` or `perfsect replay`"
        )))
    })
}

pub fn check_launch(local: &Environment) -> Result<(), Failure> {
    let lacking = local.iter().find(|(_, value)| Withheld::within(value).is_some());
    lacking.map_or(Ok(()), |(name, _)| Err(not_stored(name, "a compile or a link")))
}

pub fn not_stored(name: &str, place: &str) -> Failure {
    Failure::Unfit(format!(
        "{place} refers to {name}, whose value {NOT_STORED}; set {name} as it was when the \
         investigation began, and carry on from that shell without --farm"
    ))
}
