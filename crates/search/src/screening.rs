//! Screens many pairs of variants against a known gap. It steers a search and proves nothing.
//!
//! Each pair needs only a rough answer, such as whether it differs by half of the gap. That takes
//! a few samples, because all pairs together show how loud the noise is. Each pair has a posterior
//! over a grid of effects, and keeps its samples for any later question about it.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    f64::consts::LN_2,
    sync::LazyLock,
};

use perfsect_model::finding::Estimate;
use perfsect_stats::centre;

use crate::comparison::is_broken;
use crate::planner::{Planner, SampleUnit};
use crate::scales::{PerScale, Scales, dot};
use crate::turns::median_deviation;
use crate::{
    Block, Layouts, Noise, Outcome, Phase, Progress, Request, RequestId, Search, Settings, Subset,
};

/// Effects are told apart to this part of the gap.
const RESOLUTION: f64 = 0.05;

/// A size is taken from at most this many samples, however rough it still is.
const SAMPLES_OF_SIZE: usize = 8;
const SAMPLES_OF_GAP: usize = 12;

/// A gap with a larger standard error than this part of itself is measured again.
const SHARP_GAP: f64 = 0.1;

/// The standard error of such a gap is taken to be this part of it, since ratios also drift.
const DRIFT: f64 = 0.2;

/// The noise counts as known once so many samples have shown it.
const SAMPLES_OF_NOISE: usize = 8;

/// A layout seed's last two bits choose a quarter of a cache line, which is most of a layout's luck.
/// Every four samples of a pair take them in this order, so that no lucky one comes twice.
const QUARTERS: [u64; 4] = [0, 2, 1, 3];

/// Where the median deviation is this part of the gap, the slowdown may show in only some quarters.
/// All four together then count as one sample.
const UNEVEN: f64 = 0.3;

/// In gaps, each with its distance from the next. They are densest around half a gap, where the
/// thresholds are, and reach fifty gaps either way.
static EFFECTS: LazyLock<Vec<(f64, f64)>> = LazyLock::new(|| {
    let angles = (-73..=73).map(|index| f64::from(index) / 15.0);
    angles
        .map(|angle| (0.5 + 15.0 * RESOLUTION * angle.sinh(), RESOLUTION * angle.cosh()))
        .collect()
});

/// In how many quarters of a cache line a block times its variants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coverage {
    OneQuarter,
    /// With a log ratio for each. Such a block outvotes a stall or an unlucky layout by itself.
    AllQuarters,
}

impl Coverage {
    fn quarters(self) -> usize {
        if self == Self::AllQuarters { QUARTERS.len() } else { 1 }
    }
}

/// What to find out about a pair.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// Whether its second variant is worse than its first by more than this part of the gap.
    Exceeds(f64, Care),
    /// By what part of the gap it is worse.
    Size,
    /// The same for the pair that the gap lies between, unless the gap and the noise are known.
    Gap,
}

impl Goal {
    fn care(self) -> Care {
        if let Self::Exceeds(_, care) = self { care } else { Care::Thorough }
    }
}

/// How much a wrong answer matters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Care {
    /// For one of many pairs, few of which are expected to differ.
    Quick,
    Thorough,
    /// For an answer that no later proof checks.
    Decisive,
}

struct Demands {
    /// The chance of a wrong answer that is accepted.
    risk: f64,
    /// An effect within this part of the gap of the threshold may be put on either side of it. That
    /// is what makes every question end.
    indifference: f64,
    /// One stall or one unlucky layout can spoil a sample, however quiet all others have been. Until
    /// the noise is known, it takes one more.
    min_samples: usize,
}

impl Care {
    fn demands(self) -> Demands {
        match self {
            Self::Quick => Demands { risk: 0.05, indifference: 0.25, min_samples: 1 },
            Self::Thorough => Demands { risk: 0.005, indifference: 0.25, min_samples: 2 },
            Self::Decisive => Demands { risk: 0.005, indifference: 0.1, min_samples: 3 },
        }
    }
}

/// What the samples of a pair show so far.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Screened {
    Untimed,
    Broken,
    /// In gaps.
    Timed {
        effect: Estimate,
        samples: usize,
    },
}

/// All that is known about pairs of variants, which are named by `V`. Equal names mean equal code.
/// Any number of its searches may go on at once.
pub struct Screening<V>(RefCell<State<V>>);

struct State<V> {
    planner: Planner,
    scales: Scales,
    /// The log ratio that [`EFFECTS`] are multiples of: the gap as it was first given.
    unit: f64,
    gap: f64,
    is_gap_sharp: bool,
    coverage: Coverage,
    /// How many values make one sample for the posteriors.
    batch: usize,
    /// How many samples `scales` has learnt from.
    learnt: usize,
    pairs: BTreeMap<[V; 2], Samples>,
}

#[derive(Default)]
struct Samples {
    values: Vec<f64>,
    /// The probability of each of [`EFFECTS`]. Empty before the first sample.
    posterior: Vec<f64>,
    breaks: usize,
    /// How many were asked for, and the first layout of the latest four.
    requests: usize,
    layout: u64,
}

impl<V: Copy + Ord> Screening<V> {
    /// `gap` is a positive log ratio. `deviations` are samples of the noise, each in one quarter and
    /// with its worker.
    pub fn new(
        settings: Settings,
        coverage: Coverage,
        gap: Estimate,
        deviations: &[(u64, f64)],
    ) -> Self {
        let (is_gap_sharp, gap) = (gap.error <= SHARP_GAP * gap.value, gap.value);
        let mut scales = Scales::new(settings.noise, RESOLUTION * gap, gap).with_rare_failures();
        let deviations = if settings.noise == Noise::Continuous { deviations } else { &[] };
        let is_uneven =
            settings.layouts == Layouts::Varied && median_deviation(deviations) > UNEVEN * gap;
        let batch = if is_uneven { QUARTERS.len() / coverage.quarters() } else { 1 };
        for (worker, deviation) in deviations {
            let deviation = deviation / ((batch * coverage.quarters()) as f64).sqrt();
            scales.learn(*worker, &scales.densities(deviation, 0.0, 0.0));
        }
        let (planner, learnt) = (Planner::new(settings, 0), deviations.len());
        let pairs = BTreeMap::new();
        Self(RefCell::new(State {
            planner,
            scales,
            unit: gap,
            gap,
            is_gap_sharp,
            coverage,
            batch,
            learnt,
            pairs,
        }))
    }

    pub fn gap(&self) -> f64 {
        self.0.borrow().gap
    }

    /// Corrects the gap by the samples of the pair that it lies between.
    pub fn calibrate(&self, ends: [V; 2]) {
        if let Screened::Timed { effect, .. } = self.seen(ends) {
            let factor = effect.pooled(Estimate { value: 1.0, error: DRIFT }).value;
            self.0.borrow_mut().gap *= factor.clamp(0.5, 2.0);
        }
    }

    /// Times these pairs until the goal is reached for each. In its requests, the two variants of
    /// the nth pair are the subsets that hold just `2n` and just `2n + 1`.
    pub fn search(&self, pairs: Vec<[V; 2]>, goal: Goal) -> ScreeningSearch<'_, V> {
        let open = (0..pairs.len()).filter(|index| !self.is_reached(pairs[*index], goal)).collect();
        ScreeningSearch { screening: self, pairs, goal, open, outstanding: HashMap::new() }
    }

    pub fn seen(&self, pair: [V; 2]) -> Screened {
        let state = self.0.borrow();
        let Some(samples) = state.pairs.get(&pair) else {
            let effect = Estimate { value: 0.0, error: 0.0 };
            let is_same = pair[0] == pair[1];
            return if is_same {
                Screened::Timed { effect, samples: 0 }
            } else {
                Screened::Untimed
            };
        };
        match centre(state.planner.settings.noise, &samples.values) {
            _ if is_broken(samples.breaks, samples.values.len()) => Screened::Broken,
            None => Screened::Untimed,
            Some(_) if samples.values.len() < state.batch => Screened::Untimed,
            Some(value) => {
                let effect = Estimate { value: value / state.gap, error: state.error(samples) };
                Screened::Timed { effect, samples: samples.values.len() }
            }
        }
    }

    /// The likelier answer to [`Goal::Exceeds`]. None if the pair is broken or untimed.
    pub fn exceeds(&self, pair: [V; 2], threshold: f64) -> Option<bool> {
        let Screened::Timed { effect, .. } = self.seen(pair) else { return None };
        let state = self.0.borrow();
        Some(match state.is_exact(pair) {
            true => effect.value > threshold,
            false => state.chance_above(pair, threshold) > 0.5,
        })
    }

    fn is_reached(&self, pair: [V; 2], goal: Goal) -> bool {
        let state = self.0.borrow();
        match (self.seen(pair), goal) {
            (_, Goal::Gap) if state.is_gap_sharp && state.knows_noise() => true,
            (Screened::Untimed, _) => false,
            (Screened::Broken, _) => true,
            _ if state.is_exact(pair) => true,
            (Screened::Timed { samples, .. }, _) if samples % state.batch != 0 => false,
            (Screened::Timed { samples, .. }, Goal::Exceeds(threshold, care)) => {
                let Demands { risk, indifference, .. } = care.demands();
                let doubt = match state.chance_above(pair, threshold) > 0.5 {
                    true => 1.0 - state.chance_above(pair, threshold - indifference),
                    false => state.chance_above(pair, threshold + indifference),
                };
                doubt < risk && samples >= state.min_samples(care)
            }
            (Screened::Timed { samples, .. }, Goal::Gap) => {
                samples * state.coverage.quarters() >= SAMPLES_OF_GAP
            }
            (Screened::Timed { effect, samples }, Goal::Size) => {
                let is_sharp = effect.error < SHARP_GAP;
                is_sharp && samples >= state.min_samples(goal.care())
                    || samples * state.coverage.quarters() >= SAMPLES_OF_SIZE
            }
        }
    }
}

impl<V: Copy + Ord> State<V> {
    fn is_exact(&self, pair: [V; 2]) -> bool {
        self.planner.settings.noise == Noise::Exact || pair[0] == pair[1]
    }

    fn knows_noise(&self) -> bool {
        self.learnt >= SAMPLES_OF_NOISE
    }

    fn min_samples(&self, care: Care) -> usize {
        let is_trusted = self.knows_noise() && self.planner.settings.noise == Noise::Continuous;
        let samples = care.demands().min_samples + usize::from(!is_trusted);
        match self.coverage {
            // A batch outvotes a stall by itself.
            Coverage::OneQuarter => self.batch.max(samples),
            Coverage::AllQuarters => samples.div_ceil(2),
        }
    }

    /// Each effect in gaps, with its probability.
    fn beliefs(&self, samples: &Samples) -> impl Iterator<Item = (f64, f64)> {
        let effects = EFFECTS.iter().map(|(effect, _)| effect * self.unit / self.gap);
        effects.zip(samples.posterior.iter().copied())
    }

    fn chance_above(&self, pair: [V; 2], part: f64) -> f64 {
        let above = self.beliefs(&self.pairs[&pair]).filter(|(effect, _)| *effect > part);
        above.map(|(_, chance)| chance).sum()
    }

    /// In gaps: half the width of the middle two thirds of the posterior, whose tails are too heavy
    /// for a variance.
    fn error(&self, samples: &Samples) -> f64 {
        let quantile = |mut rest: f64| {
            let passed = self.beliefs(samples).find(|(_, chance)| {
                rest -= chance;
                rest <= 0.0
            });
            passed.map_or(0.0, |(effect, _)| effect)
        };
        (quantile(5.0 / 6.0) - quantile(1.0 / 6.0)) / 2.0
    }

    fn add(&mut self, pair: [V; 2], block: &Block) {
        let (noise, samples) = (self.planner.settings.noise, self.pairs.entry(pair).or_default());
        let mut values = self.planner.accept(block);
        if SampleUnit::of(&self.planner.settings) == SampleUnit::Block {
            values = Vec::from_iter(centre(noise, &values));
        }
        // A block with no number in it would otherwise be asked for again and again.
        samples.breaks += usize::from(values.is_empty());
        for value in values {
            samples.values.push(value);
            let count = samples.values.len();
            if noise != Noise::Exact && count % self.batch == 0 {
                let value = centre(noise, &samples.values[count - self.batch..]).unwrap_or(value);
                self.learnt += usize::from(count > self.batch);
                samples.weigh(value, block.worker, (noise, self.unit), &mut self.scales);
            }
        }
    }
}

impl Samples {
    /// Updates the posterior with a sample, and then learns the noise from it.
    fn weigh(&mut self, value: f64, worker: u64, (noise, unit): (Noise, f64), scales: &mut Scales) {
        let is_first = self.posterior.is_empty();
        if is_first {
            // No variant fails more often than always.
            let limit = if noise == Noise::PassFail { LN_2 / unit + RESOLUTION } else { f64::MAX };
            self.posterior = EFFECTS.iter().map(|(at, _)| f64::from(at.abs() <= limit)).collect();
        }
        let value = value.clamp(unit * EFFECTS[0].0, unit * EFFECTS[EFFECTS.len() - 1].0);
        let (expected, mut by_scale) = (scales.expected(worker), PerScale::default());
        for (chance, (effect, spacing)) in self.posterior.iter_mut().zip(&*EFFECTS) {
            let densities = scales.densities(value, effect * unit, spacing * unit);
            by_scale.iter_mut().zip(densities).for_each(|(sum, own)| *sum += *chance * own);
            *chance *= dot(&expected, &densities);
        }
        let total = dot(&expected, &by_scale);
        self.posterior.iter_mut().for_each(|chance| *chance /= total);
        // One sample cannot tell effect from noise, and would only show how wide the prior is.
        if !is_first {
            scales.learn(worker, &by_scale);
        }
    }
}

/// Works towards a goal for some pairs of a [`Screening`], which then has the answers.
pub struct ScreeningSearch<'s, V> {
    screening: &'s Screening<V>,
    pairs: Vec<[V; 2]>,
    goal: Goal,
    /// The pairs that have not reached it.
    open: BTreeSet<usize>,
    /// The pair that each request is for.
    outstanding: HashMap<RequestId, usize>,
}

impl<V: Copy + Ord> Search for ScreeningSearch<'_, V> {
    /// For the pair with the fewest samples. So those of each pair are spread over time, and a
    /// spell of noise does not fall on one pair alone.
    fn request(&mut self) -> Option<Request> {
        let load = |index: usize| {
            let (pair, state) = (self.pairs[index], self.screening.0.borrow());
            let taken = state.pairs.get(&pair).map_or(0, |samples| samples.values.len());
            let waiting = self.outstanding.values().filter(|at| self.pairs[**at] == pair).count();
            // The next sample may be the last, and what is then on its way is wasted.
            let at_first =
                if state.is_exact(pair) { 1 } else { state.min_samples(self.goal.care()) };
            let allowed = match state.batch {
                1 => at_first.saturating_sub(taken).max(1 + taken / 4),
                batch => batch - taken % batch,
            };
            (waiting < allowed).then_some((taken + waiting, index))
        };
        let (samples, index) = self.open.iter().copied().filter_map(load).min()?;
        let [baseline, candidate] = [0, 1].map(|side| Subset::from_iter([2 * index + side]));
        let State { planner, pairs, batch, coverage, .. } = &mut *self.screening.0.borrow_mut();
        let mut request =
            planner.request(baseline, candidate, SampleUnit::of(&planner.settings), samples);
        if (planner.settings.layouts, *coverage) == (Layouts::Varied, Coverage::OneQuarter)
            && request.layout != 0
        {
            let Samples { requests, layout, .. } = pairs.entry(self.pairs[index]).or_default();
            // A request that was cancelled must not put the batches out of step.
            *requests = if *batch > 1 { samples } else { *requests };
            if *requests % QUARTERS.len() == 0 {
                *layout = request.layout.max(4);
            }
            request.layout = *layout ^ QUARTERS[*requests % QUARTERS.len()];
            *requests += 1;
        }
        self.outstanding.insert(request.id, index);
        Some(request)
    }

    fn record(&mut self, id: RequestId, outcome: Outcome) {
        let Some(index) = self.outstanding.remove(&id) else { return };
        let Self { screening, pairs, goal, open, outstanding } = self;
        let pair = pairs[index];
        match outcome {
            Outcome::Timed(block) => screening.0.borrow_mut().add(pair, &block),
            Outcome::Broken(_) => {
                screening.0.borrow_mut().pairs.entry(pair).or_default().breaks += 1
            }
        }
        open.retain(|index| pairs[*index] != pair || !screening.is_reached(pair, *goal));
        outstanding.retain(|_, index| open.contains(index));
    }

    fn wants(&self, id: RequestId) -> bool {
        self.outstanding.contains_key(&id)
    }

    fn is_finished(&self) -> bool {
        self.open.is_empty()
    }

    fn progress(&self) -> Progress {
        let phase = if self.pairs.len() > 1 { Phase::Narrowing } else { Phase::Comparing };
        Progress { candidates_left: self.open.len(), phase, pairs_needed: None }
    }
}
