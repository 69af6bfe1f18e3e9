//! Searches one line of states, building each that is needed once, and likely ones ahead of need.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashMap},
    rc::Rc,
};

use futures::{
    FutureExt, StreamExt,
    channel::mpsc,
    future::{self, AbortHandle, Abortable},
    stream::FuturesUnordered,
};
use perfsect_model::{Sides, experiment::Experiment, task::Layout};
use perfsect_search::{
    Build, HistoryConclusion, HistorySearch, Interval, Outcome, Progress, Request, RequestId,
    Search, Subset,
};

use super::{
    heights::Heights,
    states::{StateName, States},
};
use crate::{
    farm::{
        ends::End,
        lab::{Trouble, on_both},
        timing::{Compared, Seen, Stake},
        trace::MAX_SEARCHES,
    },
    levels::Levels,
};

/// A build that was started early goes on while it is among this many likely ones for each builder.
const STILL_LIKELY: usize = 4;

pub struct Builder<'a, L: Levels> {
    states: &'a States<'a>,
    ends: &'a L,
    built: RefCell<HashMap<StateName<'a>, Rc<L::Built>>>,
    /// How many builds requests are waiting for.
    awaited: Cell<usize>,
}

impl<'a, L: Levels> Builder<'a, L> {
    pub fn new(states: &'a States<'a>, ends: &'a L) -> Self {
        Self { states, ends, built: RefCell::default(), awaited: Cell::new(0) }
    }

    /// Whether the end of a line shows a good part of a slowdown that its start lacks.
    pub async fn compare(&self, line: &[StateName<'a>], expected: Interval) -> Compared {
        let ends = Sides { good: line[0], bad: line[line.len() - 1] };
        let build = async |side, layout| self.variant(ends[side], layout).await;
        let stake = if line.len() == 2 { Stake::Claim } else { Stake::Steering };
        self.ends.timing().compare(self.ends.layouts(), &build, expected, stake).await
    }

    /// The comparison of two states that have been built.
    pub async fn experiment(&self, span: Sides<StateName<'a>>) -> Option<Experiment> {
        let built = on_both(async |side| self.build(span[side]).await).await.ok()?;
        self.ends.experiment(built.as_ref().map(|(built, _)| &**built))
    }

    pub async fn search(&self, line: &[StateName<'a>], whole: Interval) -> HistoryConclusion {
        let timing = self.ends.timing();
        let weight = |neighbours: &[StateName<'a>]| {
            self.states
                .weight(self.states.change(Sides { good: neighbours[0], bad: neighbours[1] }))
        };
        let prior: Vec<f64> = line.windows(2).map(weight).collect();
        let search = HistorySearch::with_prior(
            timing.settings(self.ends.layouts(), Stake::Claim),
            &prior,
            whole,
        );
        let (changed, changes) = mpsc::unbounded();
        let search = RefCell::new(search);
        let heights = Heights::default();
        let mut shared = SharedSearch { search: &search, states: self.states, changed, heights };
        let build = async |subset: &Subset, layout| self.variant(line[subset.len()], layout).await;
        let mut seen = Seen::default();
        let driven = timing.drive(&mut shared, &mut seen, &build, |_, _| false);
        // The first is polled first, so it has taken over a build before the second drops it.
        future::select(Box::pin(driven), Box::pin(self.build_ahead(line, &search, changes))).await;
        timing.lab.trace(|trace| {
            trace.lines.push(shared.heights.line(line, whole.estimate));
            trace.lines.truncate(MAX_SEARCHES);
        });
        search.into_inner().conclusion()
    }

    /// Never ends. Keeps all idle builders but one, which is left for measuring, on likely builds.
    async fn build_ahead(
        &self,
        line: &[StateName<'a>],
        search: &RefCell<HistorySearch>,
        mut changes: mpsc::UnboundedReceiver<()>,
    ) {
        let mut running = FuturesUnordered::new();
        let mut started: BTreeMap<usize, AbortHandle> = BTreeMap::new();
        loop {
            let builders = self.states.lab.builders();
            let likely = search.borrow().likely_builds(STILL_LIKELY * builders);
            started
                .extract_if(.., |position, _| !likely.contains(position))
                .for_each(|(_, build)| build.abort());
            let spare = builders.saturating_sub(1 + self.awaited.get() + started.len());
            let fresh: Vec<usize> =
                likely.into_iter().filter(|p| !started.contains_key(p)).take(spare).collect();
            for position in fresh.into_iter().filter(|_| self.states.lab.halt().is_none()) {
                let (handle, registration) = AbortHandle::new_pair();
                started.insert(position, handle);
                running.push(Abortable::new(
                    self.build(line[position]).map(move |b| (position, b)),
                    registration,
                ));
            }
            futures::select_biased! {
                ended = running.select_next_some() => if let Ok((position, built)) = ended {
                    started.remove(&position);
                    search.borrow_mut().record_build(position, match built {
                        Ok((_, 0.0)) => Build::Cached,
                        Ok((_, seconds)) => Build::Done { seconds },
                        Err(_) => Build::Broken,
                    });
                },
                () = changes.select_next_some() => {}
            }
        }
    }

    async fn build(&self, state: StateName<'a>) -> Result<(Rc<L::Built>, f64), Trouble> {
        if let Some(built) = self.built.borrow().get(state) {
            return Ok((built.clone(), 0.0));
        }
        let States { lab, bisect, .. } = self.states;
        let (setting, making) = self.states.setting(state).await?;
        let (end, building) = End::build(lab, bisect, &setting).await?;
        let built = Rc::new(self.ends.adopt(end).await?);
        self.built.borrow_mut().insert(state, built.clone());
        Ok((built, making + building))
    }

    async fn variant(&self, state: StateName<'a>, layout: Layout) -> Result<L::Variant, Trouble> {
        let awaiting = Awaiting::new(&self.awaited);
        let (built, seconds) = self.build(state).await?;
        drop(awaiting);
        self.ends.variant_of(&built, layout, seconds).await
    }
}

/// Counts a build for as long as it is awaited, however that ends.
struct Awaiting<'a>(&'a Cell<usize>);

impl<'a> Awaiting<'a> {
    fn new(count: &'a Cell<usize>) -> Self {
        count.update(|count| count + 1);
        Self(count)
    }
}

impl Drop for Awaiting<'_> {
    fn drop(&mut self) {
        self.0.update(|count| count - 1);
    }
}

/// The search as its driver sees it, while early builds report to it too.
struct SharedSearch<'s> {
    search: &'s RefCell<HistorySearch>,
    states: &'s States<'s>,
    changed: mpsc::UnboundedSender<()>,
    heights: Heights,
}

impl Search for SharedSearch<'_> {
    fn request(&mut self) -> Option<Request> {
        let mut search = self.search.borrow_mut();
        search.set_capacity(self.states.lab.builders());
        search.request().inspect(|request| self.heights.ask(request))
    }

    fn record(&mut self, id: RequestId, outcome: Outcome) {
        self.heights.record(id, &outcome);
        self.search.borrow_mut().record(id, outcome);
        let _ = self.changed.unbounded_send(());
    }

    fn wants(&self, id: RequestId) -> bool {
        self.search.borrow().wants(id)
    }

    fn is_finished(&self) -> bool {
        self.search.borrow().is_finished()
    }

    fn progress(&self) -> Progress {
        self.search.borrow().progress()
    }
}
