//! Which of the parts of a whole grew by more than the others would lead one to expect. The same
//! rule picks files in a build, functions in a file and passes in a function.

use perfsect_model::Sides;

/// A noisy part is worth naming if it has this much of its whole's slowdown.
const SMALLEST_SHARE: f64 = 0.1;

/// The most parts of one whole that are named.
pub const MAX_NAMED: usize = 10;

/// Parts are uniformly worse if at least this many of them are worse.
const NEARLY_ALL: f64 = 0.75;

#[derive(Clone, Debug)]
pub struct GrownPart {
    pub index: usize,
    /// What it must add to be a culprit.
    pub threshold: f64,
    /// How much the other parts grew, as a fraction.
    usual: f64,
    /// Their amount on the good side. A rate that was seen in little work says nothing about more:
    /// tiny files only show how long the compiler takes to start.
    evidence: f64,
    /// The amount of the parts that are gone, if this one is new. It may be one of them renamed.
    inherited: f64,
}

impl GrownPart {
    /// One that has no siblings.
    pub fn plain(threshold: f64) -> Self {
        Self { index: 0, threshold, usual: 0.0, evidence: 0.0, inherited: 0.0 }
    }

    /// What it adds beyond the usual.
    pub fn added(&self, amounts: Sides<f64>) -> f64 {
        amounts.bad - amounts.good - self.allowance(amounts)
    }

    fn allowance(&self, amounts: Sides<f64>) -> f64 {
        self.usual * amounts.good.min(self.evidence) + self.inherited
    }
}

/// The suspects among parts that together add about `added`, by what each adds, most first.
pub fn among(amounts: &[Sides<f64>], added: f64, is_exact: bool) -> Vec<GrownPart> {
    let least = if is_exact { 0.0 } else { SMALLEST_SHARE * added };
    let grown = (0..amounts.len()).filter(|i| amounts[*i].bad - amounts[*i].good > least.max(0.0));
    let (ratios, all): (_, f64) = (Ratios::of(amounts), amounts.iter().map(|a| a.good).sum());
    let gone: f64 = amounts.iter().filter(|a| a.bad == 0.0).map(|a| a.good).sum();
    let suspect = |index: usize| {
        let mut suspect = GrownPart { index, ..GrownPart::plain(least) };
        if !is_exact {
            let usual = ratios.median_without(amounts[index]);
            suspect.usual = usual.map_or(0.0, |ratio| (ratio - 1.0).max(0.0));
            suspect.evidence = all - amounts[index].good;
            if amounts[index].good == 0.0 {
                suspect.inherited = gone;
            }
            // Parts differ by nature, so only one that grew twice as much as usual stands out.
            suspect.threshold = least.max(suspect.allowance(amounts[index]));
        }
        (suspect.added(amounts[index]) > suspect.threshold).then_some(suspect)
    };
    let mut suspects: Vec<GrownPart> = grown.filter_map(suspect).collect();
    suspects.sort_by(|a, b| b.added(amounts[b.index]).total_cmp(&a.added(amounts[a.index])));
    suspects.truncate(MAX_NAMED);
    suspects
}

/// The ratio by which these parts are worse, if there are several and nearly all are.
pub fn uniform(amounts: &[Sides<f64>]) -> Option<f64> {
    let worse = amounts.iter().filter(|amounts| amounts.bad > amounts.good).count();
    Ratios::of(amounts)
        .median()
        .filter(|_| worse >= 2 && worse as f64 >= NEARLY_ALL * amounts.len() as f64)
}

/// The ratios of the parts that both sides have, ascending. Each weighs its amount on the good side,
/// and stands here with the weight of all up to it.
struct Ratios(Vec<(f64, f64)>);

impl Ratios {
    fn of(amounts: &[Sides<f64>]) -> Self {
        let mut ratios = Vec::from_iter(amounts.iter().filter_map(|a| Some((ratio(*a)?, a.good))));
        ratios.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut sum = 0.0;
        for (_, weight) in &mut ratios {
            sum += *weight;
            *weight = sum;
        }
        Self(ratios)
    }

    fn median(&self) -> Option<f64> {
        self.reaching(self.0.last()?.1 / 2.0)
    }

    /// The median of all but `part`, which is one of those that these were made of.
    fn median_without(&self, part: Sides<f64>) -> Option<f64> {
        let Some(own) = ratio(part) else { return self.median() };
        let [_, .., (_, total)] = self.0[..] else { return None };
        let half = (total - part.good) / 2.0;
        self.reaching(half).filter(|lower| *lower < own).or(self.reaching(half + part.good))
    }

    fn reaching(&self, weight: f64) -> Option<f64> {
        Some(self.0.get(self.0.partition_point(|(_, sum)| *sum < weight))?.0)
    }
}

fn ratio(Sides { good, bad }: Sides<f64>) -> Option<f64> {
    (good > 0.0 && bad > 0.0).then_some(bad / good)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(amounts: &[(f64, f64)], is_exact: bool, expected: &[usize]) {
        let amounts: Vec<_> = amounts.iter().map(|&(good, bad)| Sides { good, bad }).collect();
        let added = amounts.iter().map(|amounts| amounts.bad - amounts.good).sum();
        let found: Vec<_> = among(&amounts, added, is_exact).iter().map(|s| s.index).collect();
        assert_eq!(found, expected, "{amounts:?}");
    }

    #[test]
    fn a_uniform_slowdown_has_no_suspect_however_large_a_file_is() {
        check(&[(5.0, 6.5), (2.0, 2.4), (1.0, 1.15), (3.0, 3.6)], false, &[]);
    }

    #[test]
    fn suspects_are_ranked_by_what_they_add_and_not_by_ratio() {
        let mut amounts = vec![(2.0, 2.4); 10];
        amounts.extend([(0.01, 0.1), (0.5, 3.0), (4.0, 12.0)]);
        check(&amounts, false, &[12, 11]);
    }

    #[test]
    fn a_slow_start_does_not_excuse_a_large_file() {
        check(&[(0.01, 0.03), (0.01, 0.03), (0.5, 1.0)], false, &[2]);
        check(&[(1.0, 1.1)], false, &[0]);
    }

    #[test]
    fn a_renamed_part_is_not_new_and_one_that_stood_still_is_not_worse() {
        check(&[(1.0, 0.0), (0.0, 1.0), (1.0, 1.0), (0.1, 0.6)], false, &[3]);
        check(&[(1.0, 0.5), (1.0, 0.5), (1.0, 1.0), (0.1, 2.0)], false, &[3]);
    }

    #[test]
    fn whatever_grew_is_suspected_where_there_is_no_noise() {
        check(&[(100.0, 101.0), (0.0, 50.0), (9.0, 0.0), (3.0, 3.0)], true, &[1, 0]);
    }

    #[test]
    fn the_median_without_a_part_is_that_of_the_others() {
        let part = |n: u32| Sides { good: f64::from(n % 3), bad: f64::from(n / 3 % 3) };
        for (count, code) in (1..=4).flat_map(|count| (0..9u32.pow(count)).map(move |c| (count, c)))
        {
            let parts = Vec::from_iter((0..count).map(|place| part(code / 9u32.pow(place))));
            let others = Ratios::of(&parts[1..]).median();
            assert_eq!(Ratios::of(&parts).median_without(parts[0]), others, "{parts:?}");
        }
    }
}
