//! Shrinks a set that has some property to a part of it that still has.
//!
//! This is QuickXplain (Junker, 2004): about 2k log(n/k) tests for k needed elements among n,
//! wherever they lie. Earlier elements are preferred.

/// This many tests are allowed for each halving of the elements.
const TESTS_PER_HALVING: u32 = 8;

/// `holds` is true of all of `elements` and false of none of them. Where many are needed the tests
/// run out, and those still in doubt are kept. The result then holds but may not be minimal.
pub async fn minimise<T: Clone>(elements: &[T], holds: impl AsyncFn(Vec<T>) -> bool) -> Vec<T> {
    let max_tests = TESTS_PER_HALVING * elements.len().next_power_of_two().ilog2();
    let pick = |indices: &[usize]| {
        let mut indices = indices.to_vec();
        indices.sort_unstable();
        indices.into_iter().map(|index| elements[index].clone()).collect()
    };
    let mut needed: Vec<usize> = Vec::new();
    // Stretches still in doubt. Together with `needed` they always hold.
    let mut doubtful = Vec::new();
    doubtful.push(0..elements.len());
    let (mut tests, mut is_whole) = (0, true);
    while let Some(stretch) = doubtful.pop() {
        if tests == max_tests {
            needed.extend(stretch);
            continue;
        }
        if !std::mem::take(&mut is_whole) {
            let rest: Vec<usize> =
                doubtful.iter().cloned().flatten().chain(needed.iter().copied()).collect();
            tests += u32::from(!rest.is_empty());
            if !rest.is_empty() && holds(pick(&rest)).await {
                continue;
            }
        }
        match stretch.len() {
            0 | 1 => needed.extend(stretch),
            length => {
                let middle = stretch.start + length / 2;
                doubtful.extend([stretch.start..middle, middle..stretch.end]);
            }
        }
    }
    pick(&needed)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures::executor::block_on;

    use super::*;

    /// The result, and the number of tests that it took.
    fn check(count: u32, wanted: &[u32]) -> (Vec<u32>, usize) {
        let tests = Cell::new(0);
        let holds = async |set: Vec<u32>| {
            tests.update(|tests| tests + 1);
            wanted.iter().all(|element| set.contains(element))
        };
        (block_on(minimise(&Vec::from_iter(0..count), holds)), tests.get())
    }

    #[test]
    fn any_number_of_stretches_is_found() {
        for wanted in [&[0][..], &[999], &[3, 4, 5, 700], &[1, 250, 251, 600, 998]] {
            let (found, tests) = check(1000, wanted);
            assert_eq!(found, wanted);
            assert!(tests <= 20 * wanted.len(), "{tests} tests for {wanted:?}");
        }
        assert_eq!(check(1, &[0]), (vec![0], 0));
    }

    #[test]
    fn running_out_of_tests_keeps_what_is_in_doubt() {
        let wanted = Vec::from_iter((7..1000).step_by(50));
        let (found, tests) = check(1000, &wanted);
        assert!(tests == 80 && wanted.iter().all(|one| found.contains(one)) && found.len() < 1000);
    }
}
