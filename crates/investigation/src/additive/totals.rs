//! The metric of a whole build: the sum of its files, or of a draw from them.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, VecDeque},
    marker::PhantomData,
    rc::Rc,
};

use futures::future;
use perfsect_model::{Digest, Side, Sides, task::Measured};
use perfsect_search::Request;

use super::{
    CompileMetric, FilePair, MAX_SURVEYS, SURVEY_SECONDS,
    files::{BuildCompiles, CompileKey},
    fresh_coin, gathered,
};
use crate::{
    farm::{
        lab::{Done, Lab, Trouble},
        timing::{Measurable, Timing},
    },
    shared::findings,
};

/// In a larger build, a noisy pair is this many files, drawn anew each time.
const DRAWN_FILES: usize = 16;

/// The metric of each file at both ends, from a quick look that proves nothing.
pub struct Weights(BTreeMap<CompileKey, Sides<f64>>);

impl Weights {
    pub async fn survey<M: CompileMetric>(
        timing: &Timing<'_>,
        files: Sides<&BuildCompiles>,
    ) -> Result<Self, Trouble> {
        let keys = keys(files);
        let (mut rounds, mut seconds) = (Vec::new(), 0.0);
        for round in 0..if M::IS_EXACT { 1 } else { MAX_SURVEYS } {
            let done =
                look::<M>(timing.lab, files, files, &keys, fresh_coin(timing.spec.seed, round))
                    .await?;
            rounds.push(done.reply);
            seconds += done.seconds;
            if seconds > SURVEY_SECONDS {
                break;
            }
        }
        let typical = |index: usize| findings::medians(rounds.iter().map(|round| round[index]));
        Ok(Self(keys.iter().enumerate().map(|(i, key)| ((*key).clone(), typical(i))).collect()))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&CompileKey, &Sides<f64>)> {
        self.0.iter()
    }

    pub fn values(&self) -> impl Iterator<Item = &Sides<f64>> {
        self.0.values()
    }

    /// Files to look at, each with the factor that makes their sum an unbiased estimate of the sum
    /// of all. They are evenly spaced along the files' weights from a random start (Madow, 1949),
    /// so a heavy file is always in. Each pair draws anew, which makes the error of drawing part of
    /// the noise that the statistics see.
    fn draw<'k>(&self, keys: &[&'k CompileKey], coin: u64) -> Vec<(&'k CompileKey, f64)> {
        let weight = |key: &CompileKey| self.0.get(key).map(|amounts| amounts.good + amounts.bad);
        let stride = keys.iter().filter_map(|key| weight(key)).sum::<f64>() / DRAWN_FILES as f64;
        let mut reached = coin as f64 / u64::MAX as f64;
        let mut pick = |key: &'k CompileKey| {
            // Nothing is known of a file that neither end has.
            let chance = weight(key).map_or(1.0, |weight| (weight / stride).min(1.0));
            let before = reached;
            reached += chance;
            (chance == 1.0 || reached.floor() > before.floor()).then_some((key, 1.0 / chance))
        };
        keys.iter().filter_map(|key| pick(key)).collect()
    }
}

/// The pairs of each file that comparing the whole builds took. They had no part in nominating it,
/// so they also serve to prove it.
#[derive(Default)]
pub struct Spare(RefCell<BTreeMap<CompileKey, VecDeque<Done<Sides<f64>>>>>);

impl Spare {
    pub fn take(&self, key: &CompileKey) -> Option<Done<Sides<f64>>> {
        self.0.borrow_mut().get_mut(key)?.pop_front()
    }

    fn keep(&self, key: &CompileKey, pair: Done<Sides<f64>>) {
        self.0.borrow_mut().entry(key.clone()).or_default().push_back(pair);
    }
}

/// All compiles of one state, as a variant to measure.
pub struct StateCompiles<M> {
    files: Rc<BuildCompiles>,
    ends: Sides<Rc<BuildCompiles>>,
    weights: Rc<Weights>,
    build_seconds: f64,
    /// Where to keep the pairs, if this is an end.
    pub spare: Option<Rc<Spare>>,
    metric: PhantomData<M>,
}

impl<M> StateCompiles<M> {
    pub fn new(
        files: Rc<BuildCompiles>,
        ends: Sides<Rc<BuildCompiles>>,
        weights: Rc<Weights>,
        build_seconds: f64,
    ) -> Self {
        Self { files, ends, weights, build_seconds, spare: None, metric: PhantomData }
    }
}

impl<M: CompileMetric> Measurable for StateCompiles<M> {
    fn identity(&self) -> Digest {
        Digest::of_value(&Vec::from_iter(self.files.iter().map(|(_, compile)| compile)))
    }

    fn build_seconds(&self) -> f64 {
        self.build_seconds
    }

    async fn measure(
        pair: Sides<Self>,
        _: Option<Self>,
        timing: &Timing<'_>,
        request: &Request,
        coin: u64,
    ) -> Result<Done<Measured>, Trouble> {
        let files = pair.as_ref().map(|compiles| &*compiles.files);
        let (all, ends) = (keys(files), pair.good.ends.as_ref().map(|files| &**files));
        let one = async |number: u32| {
            let coin = fresh_coin(coin, number);
            let (keys, factors): (Vec<_>, Vec<f64>) = match M::IS_EXACT || all.len() <= DRAWN_FILES
            {
                true => all.iter().map(|key| (*key, 1.0)).unzip(),
                false => pair.good.weights.draw(&all, coin).into_iter().unzip(),
            };
            let Done { reply, worker, seconds } =
                look::<M>(timing.lab, files, ends, &keys, coin).await?;
            if let Some(spare) = &pair.good.spare {
                let pairs = reply.iter().map(|&reply| Done { reply, worker, seconds: 0.0 });
                keys.iter().zip(pairs).for_each(|(key, pair)| spare.keep(key, pair));
            }
            let sum =
                |side: Side| reply.iter().zip(&factors).map(|(a, f)| a[side] * f).sum::<f64>();
            Ok(Done { reply: Sides::from_fn(|side| sum(side) + M::FLOOR), worker, seconds })
        };
        future::try_join_all((0..request.pairs).map(one))
            .await
            .map(gathered)
            .map(|Done { reply, worker, seconds }| Done { reply: reply.into(), worker, seconds })
    }
}

fn keys(files: Sides<&BuildCompiles>) -> Vec<&CompileKey> {
    let keys = files.good.iter().chain(files.bad.iter()).map(|(key, _)| key);
    Vec::from_iter(BTreeSet::from_iter(keys))
}

/// One pair of each of these files, all at once.
async fn look<M: CompileMetric>(
    lab: &Lab,
    files: Sides<&BuildCompiles>,
    ends: Sides<&BuildCompiles>,
    keys: &[&CompileKey],
    coin: u64,
) -> Result<Done<Vec<Sides<f64>>>, Trouble> {
    let one = async |(index, key): (usize, &&CompileKey)| {
        let (pair, coin): (FilePair, _) =
            (files.map(|files| files.get(key)), fresh_coin(coin, index));
        // A file that a commit leaves alone would only add noise.
        if !M::IS_EXACT
            && !pair.map(|side| side.map(|task| (task.recipe, &task.tools.compiler))).differ()
        {
            let done = M::totals(lab, Sides { good: None, ..pair }, coin).await?;
            return Ok(Done { reply: Sides::from_fn(|_| done.reply.bad), ..done });
        }
        M::totals_between(lab, pair, ends.map(|files| files.get(key)), coin).await
    };
    future::try_join_all(keys.iter().enumerate().map(one)).await.map(gathered)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draw_is_small_unbiased_and_never_misses_a_heavy_file() {
        let amounts = |place: usize| {
            let good = 1.0 + (place % 7) as f64;
            Sides {
                good,
                bad: if place == 100 { 400.0 } else { good * (1.0 + (place % 3) as f64) },
            }
        };
        let key = |place| CompileKey { name: "a.c".into(), place };
        let weights = Weights((0..300).map(|place| (key(place), amounts(place))).collect());
        let keys: Vec<&CompileKey> = weights.0.keys().collect();
        let mut mean = 0.0;
        for round in 0..1000 {
            let drawn = weights.draw(&keys, fresh_coin(1, round));
            assert!(drawn.len() <= DRAWN_FILES + 1 && drawn.contains(&(&key(100), 1.0)));
            mean += drawn.iter().map(|(key, f)| weights.0[key].bad * f).sum::<f64>() / 1000.0;
        }
        let truth: f64 = weights.values().map(|amounts| amounts.bad).sum();
        assert!((mean / truth - 1.0).abs() < 0.01, "{mean} for {truth}");
    }
}
