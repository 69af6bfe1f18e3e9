//! The time that compiles take: as a metric to bisect by, and as the study of one compile.

mod cause;
mod growth;
mod profile;
mod remedy;
pub mod study;

use futures::future::{OptionFuture, join};
use perfsect_model::{
    Sides,
    breakdown::Breakdown,
    finding::Culprit,
    task::{CompilePair, DivideCompiles, TimeCompiles},
};

use crate::{
    additive::{CompileMetric, Ends, Pair},
    farm::lab::{Done, Lab, Trouble},
};

/// A pass with less of the slowdown than this gets no workaround and no profile.
const MAJOR_SHARE: f64 = 0.25;

pub struct CompileTime;

impl CompileMetric for CompileTime {
    const IS_EXACT: bool = false;
    const FLOOR: f64 = 0.0;

    async fn totals(lab: &Lab, pair: Pair<'_>, coin: u64) -> Result<Done<Sides<f64>>, Trouble> {
        lab.run_timed(TimeCompiles { pair: task_for(pair, coin) }).await
    }

    async fn breakdowns(
        lab: &Lab,
        pair: Pair<'_>,
        named: Option<&str>,
        coin: u64,
    ) -> Result<Done<Sides<Breakdown>>, Trouble> {
        let (pair, named) = (task_for(pair, coin), named.map(String::from));
        lab.run_timed(DivideCompiles { pair, named }).await
    }

    async fn elaborate(
        ends: &Ends<'_, Self>,
        files: &[Pair<'_>],
        function: Option<&str>,
        pass: &mut Culprit,
    ) {
        let Some(canonical) =
            pass.canonical.clone().filter(|name| is_real_pass(name) && pass.share >= MAJOR_SHARE)
        else {
            return;
        };
        let remedy = (!is_front_end(&canonical))
            .then(|| remedy::find(ends, files, (function, &canonical), pass.share));
        let (compiles, seconds) = (files[0], ends.amounts_of(files[0]));
        let request = profile::Request { compiles, seconds, pass: &pass.name, sampler: None };
        let profile = profile::take(ends.timing.lab, request);
        let (remedy, profile) = join(OptionFuture::from(remedy), profile).await;
        (pass.workaround, pass.remedy) = remedy.flatten().unzip();
        match profile {
            Ok(profile) => pass.profile = Some(Box::new(profile)),
            Err(why) => pass.notes.push(why),
        }
    }

    async fn trace_back(ends: &Ends<'_, Self>, file: Pair<'_>, function: &mut Culprit) {
        cause::trace_back(ends, file, function).await;
    }
}

fn task_for(pair: Pair, coin: u64) -> CompilePair {
    CompilePair { compiles: pair.map(|side| side.cloned()), coin, timeout: None }
}

/// The time between and around the passes has names in parentheses.
fn is_real_pass(canonical: &str) -> bool {
    !canonical.starts_with('(')
}

/// No option turns these off, and the name of no other pass has a space.
fn is_front_end(canonical: &str) -> bool {
    canonical == "parsing" || canonical.contains(' ')
}
