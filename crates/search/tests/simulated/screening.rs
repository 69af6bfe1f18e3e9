//! Screening many variants against a known gap.

use perfsect_model::finding::Estimate;
use perfsect_search::{Care, Goal, Layouts, Noise, Screened, Screening, Subset};
use perfsect_testing::noise::normal;

use crate::{assert_mostly, farm, farm::Farm, mean, over_seeds};

const VARIANTS: usize = 30;
const CURE: usize = 7;

/// It knows the gap only roughly, and nothing of the noise.
fn screening(farm: &Farm, gap: f64) -> Screening<usize> {
    Screening::new(
        farm.settings,
        perfsect_search::Coverage::OneQuarter,
        Estimate { value: gap, error: gap },
        &[],
    )
}

/// Variant 0 is the baseline. `effect` gives each variant's, in gaps. Returns the runs.
fn screen(
    farm: &Farm,
    screening: &Screening<usize>,
    goal: Goal,
    effect: impl Fn(usize) -> Option<f64>,
) -> u64 {
    let pairs = Vec::from_iter((0..VARIANTS).map(|variant| [0, variant]));
    let (gap, variants) = (screening.gap(), pairs.concat());
    let program = |subset: &Subset, _| Some(gap * effect(variants[subset.iter().next()?])?);
    farm.drive(&mut screening.search(pairs, goal), &program, &format!("{goal:?}")).runs
}

/// The variants that are said to move half of the gap, and the runs that this took.
fn movers(farm: &Farm, gap: f64, care: Care) -> (Vec<usize>, u64) {
    let screening = screening(farm, gap);
    let effect = |variant| match variant {
        0 => Some(0.0),
        CURE => Some(1.0),
        _ => Some(-0.2 * normal((farm.settings.seed, variant)).abs()),
    };
    let runs = screen(farm, &screening, Goal::Exceeds(0.5, care), effect);
    let moves = |variant: &usize| screening.exceeds([0, *variant], 0.5).unwrap();
    ((0..VARIANTS).filter(moves).collect(), runs)
}

#[test]
fn a_large_gap_takes_a_few_pairs_for_each_variant() {
    let results = over_seeds(200, |farm| movers(&farm, 0.5, Care::Quick));
    assert_mostly(98, &results, |(movers, _)| movers.contains(&CURE));
    let false_alarms =
        mean(&results, |(movers, _)| movers.iter().filter(|v| **v != CURE).count() as f64);
    assert!(false_alarms < 0.01 * VARIANTS as f64, "{false_alarms}");
    let runs = mean(&results, |(_, runs)| *runs as f64) / VARIANTS as f64;
    assert!(runs < 6.0, "{runs}");
}

#[test]
fn more_care_buys_fewer_errors_where_layouts_differ_as_much_as_the_gap() {
    let [quick, thorough] = [Care::Quick, Care::Thorough]
        .map(|care| over_seeds(200, |farm| movers(&Farm { bias: 0.12, ..farm }, 0.17, care)));
    let errors = |results: &[(Vec<usize>, u64)]| mean(results, |r| f64::from(r.0 != [CURE]));
    assert!(errors(&thorough) < errors(&quick) / 2.0, "{} {}", errors(&thorough), errors(&quick));
    assert_mostly(97, &thorough, |(movers, _)| movers.contains(&CURE));
}

#[test]
fn broken_and_far_slower_variants_cost_the_others_nothing() {
    let results = over_seeds(50, |farm| {
        let screening = screening(&farm, 0.3);
        let effect = |variant| (variant != 1).then_some(if variant % 2 == 1 { -12.0 } else { 0.0 });
        let runs = screen(&farm, &screening, Goal::Exceeds(0.5, Care::Quick), effect);
        assert_eq!(screening.seen([0, 1]), Screened::Broken);
        assert_eq!(screening.exceeds([0, 3], 0.5), Some(false));
        runs as f64
    });
    assert!(mean(&results, |runs| *runs) < 6.0 * VARIANTS as f64, "{results:?}");
}

#[test]
fn samples_serve_later_questions_and_correct_the_gap() {
    let farm = farm(1);
    let screening = screening(&farm, 0.4);
    let effect = |variant| Some(if variant == CURE { 1.5 } else { 0.0 });
    assert!(screen(&farm, &screening, Goal::Size, effect) > 0);
    assert_eq!(screen(&farm, &screening, Goal::Exceeds(0.5, Care::Quick), effect), 0);
    screening.calibrate([0, CURE]);
    assert!((screening.gap() - 0.6).abs() < 0.05, "{}", screening.gap());
}

#[test]
fn an_exact_metric_takes_one_pair_and_equal_code_none() {
    let mut farm = Farm { bias: 0.0, ..farm(1) };
    farm.settings.noise = Noise::Exact;
    let screening = screening(&farm, 0.01);
    let runs = screen(&farm, &screening, Goal::Size, |variant| Some(variant as f64 / 20.5));
    assert_eq!(runs, 2 * (VARIANTS as u64 - 1));
    assert!((0..VARIANTS).all(|v| screening.exceeds([0, v], 0.5) == Some(v > 10)));
}

#[test]
fn a_variant_that_fails_now_and_then_is_told_from_those_that_never_do() {
    let results = over_seeds(50, |mut farm| {
        (farm.bias, farm.settings.noise, farm.settings.layouts) =
            (0.0, Noise::PassFail, Layouts::AsBuilt);
        let (rate, gap) = (0.3, 0.3 * 2f64.ln());
        let screening = screening(&farm, gap);
        let effect = |variant| Some(if variant == CURE { rate / gap } else { 0.0 });
        screen(&farm, &screening, Goal::Exceeds(0.5, Care::Thorough), effect);
        Vec::from_iter((0..VARIANTS).filter(|v| screening.exceeds([0, *v], 0.5).unwrap()))
    });
    assert_mostly(95, &results, |movers| *movers == [CURE]);
}
