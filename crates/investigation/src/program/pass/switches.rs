//! The switches that only the bad compiler has.
//!
//! A new behaviour usually comes with a switch, whose name need not share a word with its pass.
//! A release adds some hundred, and few of them touch a given function. So they are turned off in
//! batches, and only a batch that changes the code is halved. Nothing is timed here.

use std::time::Duration;

use futures::{StreamExt, stream::FuturesUnordered};
use perfsect_model::{
    Side, Sides,
    pass::{Alteration, Reach, Workaround},
    task::ListSwitches,
};

use super::subject::PassSubject;
use crate::farm::lab::on_both;

/// A file that is slow to compile must leave time for the transformation and the evidence.
const PATIENCE: Duration = Duration::from_secs(60);

/// Those that change the function's code when they are turned off. The search ends with the first
/// compile that finishes after [`PATIENCE`].
pub async fn new_and_active(subject: &PassSubject<'_>) -> Vec<Workaround> {
    let lab = subject.bench.lab;
    let listed = on_both(async |side| {
        lab.run(ListSwitches { controlled: subject.site.controlled[side].clone() }).await
    });
    let Ok(Sides { good, bad: mut new }) = listed.await else { return Vec::new() };
    new.retain(|switch| !good.contains(switch));
    let left_at_the_end = lab.time_left().saturating_sub(PATIENCE);
    // Halves go before the other batches, so that switches are found even if time runs out.
    let mut stack = Vec::from_iter(new.chunks(new.len().isqrt().max(1)).rev());
    let (mut compiling, mut found) = (FuturesUnordered::new(), Vec::new());
    while lab.halt().is_none() && lab.time_left() > left_at_the_end {
        while compiling.len() < lab.capacity()
            && let Some(batch) = stack.pop()
        {
            let variant = subject.site.variant(Side::Bad, Alteration::Flags(batch.concat()));
            compiling.push(async move { (batch, variant.await) });
        }
        match compiling.next().await {
            None => break,
            Some((_, Some(variant))) if variant.code == subject.ends.bad.code => {}
            Some(([switch], variant)) => {
                found.extend(variant.map(|_| Workaround::flags(Reach::Setting, switch.clone())));
            }
            // One switch that breaks the compile may hide another that helps.
            Some((batch, _)) => stack.extend(batch.chunks(batch.len().div_ceil(2)).rev()),
        }
    }
    found
}
