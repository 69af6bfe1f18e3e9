//! Feeds a search: builds and times what it asks for, as many requests at once as the pool takes.

use std::{collections::BTreeMap, ops::Bound};

use futures::{
    StreamExt,
    future::{self, AbortHandle, OptionFuture},
    stream::FuturesUnordered,
};
use perfsect_model::{
    Activity, Digest, Side, Sides,
    task::{Breakage, Layout, Measured},
};
use perfsect_search::{Block, Broken, Outcome, Phase, Request, Search, Subset};

use super::{Measurable, Timing, warn_of_chance};
use crate::farm::{
    lab::Trouble,
    trace::{MAX_SEARCHES, Moments},
};

/// Stands in for a worker where two variants are the same, so that their lack of noise says
/// nothing about any real one.
const NO_WORKER: u64 = u64::MAX;

/// What was seen on the way, beyond what the search keeps.
#[derive(Default)]
pub struct Seen {
    pub values: Vec<Sides<f64>>,
    pub blocks: usize,
    /// The latest.
    pub breakage: Option<Breakage>,
    /// Runs that failed, and passed when they were repeated.
    pub failures: Vec<Breakage>,
    /// As messages refer to the two sides, if they are the ends.
    pub names: Option<Sides<String>>,
}

impl Seen {
    /// Takes the pairs that another search timed of the same two variants, and their failures.
    pub fn add_timed(&mut self, other: Self) {
        self.values.extend(other.values);
        self.blocks += other.blocks;
        self.failures.extend(other.failures.into_iter().filter(|failure| failure.side.is_some()));
    }
}

impl Timing<'_> {
    /// Runs a search until it is finished, the lab halts, or `enough` holds. In the last case it
    /// can be driven again.
    pub async fn drive<S: Search, V: Measurable>(
        &self,
        search: &mut S,
        seen: &mut Seen,
        build: &impl AsyncFn(&Subset, Layout) -> Result<V, Trouble>,
        enough: impl Fn(&S, &Seen) -> bool,
    ) {
        let (level, mut moments) = (self.lab.level(), Moments::default());
        self.feed(search, (seen, &mut moments), build, enough).await;
        if let Some(narrowing) = level.and_then(|level| moments.finish(level)) {
            self.lab.trace(|trace| {
                trace.searches.push(narrowing);
                trace.searches.truncate(MAX_SEARCHES);
            });
        }
    }

    async fn feed<S: Search, V: Measurable>(
        &self,
        search: &mut S,
        (seen, moments): (&mut Seen, &mut Moments),
        build: &impl AsyncFn(&Subset, Layout) -> Result<V, Trouble>,
        enough: impl Fn(&S, &Seen) -> bool,
    ) {
        let mut running = FuturesUnordered::new();
        let mut wanted = BTreeMap::new();
        self.check_budget(search);
        while !search.is_finished() {
            moments.note(seen.values.len() as u64, self.show(search));
            self.forecast(seen.values.len(), search);
            while wanted.len() < self.lab.capacity()
                && !enough(search, seen)
                && let Some(request) = search.request()
            {
                let (handle, registration) = AbortHandle::new_pair();
                wanted.insert(request.id, handle);
                let timed = async move { (request.id, self.time(&request, build).await) };
                running.push(future::Abortable::new(timed, registration));
            }
            let Some(ended) = running.next().await else { return };
            let Ok((id, timed)) = ended else { continue };
            let outcome = match timed {
                Ok((block, Measured { pairs, failures, .. })) => {
                    if V::TAKES_WHOLE_RUNS && block.worker != NO_WORKER {
                        self.learn_cost(&block, search);
                    }
                    for failure in &failures {
                        let end = seen.names.as_ref().zip(failure.side);
                        warn_of_chance(self.lab, end.map(|(names, side)| &*names[side]), failure);
                    }
                    seen.failures.extend(failures);
                    seen.values.extend(pairs);
                    seen.blocks += 1;
                    Outcome::Timed(block)
                }
                Err((_, Trouble::Halted)) => return,
                Err((which, Trouble::Broken(breakage))) => {
                    let side = if which == Broken::Candidate { Side::Bad } else { Side::Good };
                    seen.breakage = Some(Breakage { side: Some(side), ..breakage });
                    Outcome::Broken(which)
                }
            };
            search.record(id, outcome);
            let doubtful = match search.withdraws_requests() {
                true => (Bound::Unbounded, Bound::Unbounded),
                false => (Bound::Included(id), Bound::Included(id)),
            };
            let unwanted = wanted.extract_if(doubtful, |id, _| !search.wants(*id));
            unwanted.for_each(|(_, task)| task.abort());
        }
        moments.end_at(seen.values.len() as u64);
        self.experience.update(|max| max.max(seen.blocks));
    }

    async fn time<V: Measurable>(
        &self,
        request: &Request,
        build: &impl AsyncFn(&Subset, Layout) -> Result<V, Trouble>,
    ) -> Result<(Block, Measured), (Broken, Trouble)> {
        let layout = Layout(request.layout);
        let (good, bad, between) = future::join3(
            build(&request.baseline, layout),
            build(&request.candidate, layout),
            OptionFuture::from(request.between.as_ref().map(|between| build(between, layout))),
        )
        .await;
        let (good, bad) = match (good, bad) {
            (Ok(good), Ok(bad)) => (good, bad),
            (Err(trouble), Ok(_)) => return Err((Broken::Baseline, trouble)),
            (Ok(_), Err(trouble)) | (_, Err(trouble @ Trouble::Halted)) => {
                return Err((Broken::Candidate, trouble));
            }
            (Err(trouble), Err(_)) => return Err((Broken::Both, trouble)),
        };
        let between = between.transpose().map_err(|trouble| (Broken::Both, trouble))?;
        let pair = Sides { good, bad };
        let all = [&pair.good, &pair.bad].into_iter().chain(&between);
        let build_seconds = all.map(V::build_seconds).sum();
        if pair.good.identity() == pair.bad.identity() {
            let log_ratios = vec![0.0; request.pairs as usize];
            let between = between.map_or(Vec::new(), |_| log_ratios.clone());
            let block =
                Block { worker: NO_WORKER, log_ratios, between, build_seconds, run_seconds: 0.0 };
            return Ok((block, Measured::default()));
        }
        let is_twin =
            |side: &Side| between.as_ref().map(V::identity) == Some(pair[*side].identity());
        let twin = Side::BOTH.into_iter().find(is_twin);
        let id = format!("{:?}", request.id);
        let coin = Digest::of_value(&(self.spec.seed, self.search.get(), id, layout)).seed();
        let between = between.filter(|_| twin.is_none());
        let measured = V::measure(pair, between, self, request, coin).await;
        let done = measured.map_err(|trouble| match &trouble {
            Trouble::Broken(Breakage { side: Some(Side::Good), .. }) => (Broken::Baseline, trouble),
            Trouble::Broken(Breakage { side: Some(Side::Bad), .. }) => (Broken::Candidate, trouble),
            _ => (Broken::Both, trouble),
        })?;
        let Measured { pairs, between, .. } = &done.reply;
        let log_ratios = pairs.iter().map(|pair| self.log_ratio(pair)).collect();
        let between = twin.map_or(between.clone(), |side| pairs.iter().map(|p| p[side]).collect());
        let between = pairs.iter().zip(between).map(|(pair, bad)| Sides { bad, ..*pair });
        let between = between.map(|pair| self.log_ratio(&pair)).collect();
        let (worker, run_seconds) = (done.worker, done.seconds);
        Ok((Block { worker, log_ratios, between, build_seconds, run_seconds }, done.reply))
    }

    /// Reports the progress, and returns how many candidates are left.
    fn show(&self, search: &impl Search) -> usize {
        let progress = search.progress();
        self.pairs_needed.set(progress.pairs_needed);
        match progress.phase {
            Phase::Comparing => self.lab.report(Activity::Comparing, None),
            Phase::Narrowing => {
                self.lab.report(Activity::Narrowing, Some(progress.candidates_left))
            }
            Phase::Confirming => {
                self.lab.report(Activity::Confirming, Some(progress.candidates_left.max(1)));
            }
        }
        progress.candidates_left.max(1)
    }
}
