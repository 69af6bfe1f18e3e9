//! The switches that only the bad compiler has.
//!
//! A new behaviour usually comes with a switch, whose name need not share a word with its pass.
//! A release adds some hundred, and few of them touch a given function. So they are turned off in
//! bulk, and only a batch that changes the code is halved. Nothing is timed here.

use std::time::Duration;

use futures::future;
use perfsect_model::{
    Side, Sides,
    pass::{Alteration, Reach, Workaround},
    task::ListSwitches,
};

use super::subject::Subject;
use crate::farm::lab::on_both;

const FIRST_BATCH: usize = 32;
/// A file that is slow to compile must leave time for the transformation and the evidence.
const PATIENCE: Duration = Duration::from_secs(60);

/// Those that change the function's code, or break its build, when they are turned off.
pub async fn new_and_active(subject: &Subject<'_>) -> Vec<Workaround> {
    let lab = subject.bench.lab;
    let listed = on_both(async |side| {
        lab.run(ListSwitches { controlled: subject.site.controlled[side].clone() }).await
    });
    let Ok(Sides { good, bad: mut new }) = listed.await else { return Vec::new() };
    new.retain(|switch| !good.contains(switch));
    let is_active = async |batch: &&[Vec<String>]| {
        let trial = subject.site.trial(Side::Bad, Alteration::Flags(batch.concat())).await;
        trial.is_none_or(|trial| trial.code != subject.ends.bad.code)
    };
    let left_at_the_end = lab.time_left().saturating_sub(PATIENCE);
    let (mut batches, mut found) = (Vec::from_iter(new.chunks(FIRST_BATCH)), Vec::new());
    while !batches.is_empty() && lab.halt().is_none() && lab.time_left() > left_at_the_end {
        let active = future::join_all(batches.iter().map(is_active)).await;
        for (batch, _) in std::mem::take(&mut batches).into_iter().zip(active).filter(|b| b.1) {
            match batch {
                [switch] => found.push(Workaround::flags(Reach::Setting, switch.clone())),
                _ => batches.extend(batch.chunks(batch.len().div_ceil(2))),
            }
        }
    }
    found
}
