//! Shrinks a set that has some property to a part of it that still has.
//!
//! This is QuickXplain (Junker, 2004): about 2k log(n/k) tests for k needed elements among n,
//! wherever they lie. Earlier elements are preferred.

/// `holds` is true of all of `elements` and false of none of them. After `most_tests` the elements
/// still in doubt are kept, so the result holds but may not be minimal.
pub async fn minimise<T: Clone>(
    elements: &[T],
    most_tests: usize,
    holds: impl AsyncFn(Vec<T>) -> bool,
) -> Vec<T> {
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
        if tests == most_tests {
            needed.extend(stretch);
            continue;
        }
        if !std::mem::take(&mut is_whole) {
            let rest: Vec<usize> =
                doubtful.iter().cloned().flatten().chain(needed.iter().copied()).collect();
            tests += usize::from(!rest.is_empty());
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
    fn check(count: u32, wanted: &[u32], most_tests: usize) -> (Vec<u32>, usize) {
        let tests = Cell::new(0);
        let holds = async |set: Vec<u32>| {
            tests.update(|tests| tests + 1);
            wanted.iter().all(|element| set.contains(element))
        };
        (block_on(minimise(&Vec::from_iter(0..count), most_tests, holds)), tests.get())
    }

    #[test]
    fn any_number_of_stretches_is_found() {
        for wanted in [&[0][..], &[999], &[3, 4, 5, 700], &[1, 250, 251, 600, 998]] {
            let (found, tests) = check(1000, wanted, usize::MAX);
            assert_eq!(found, wanted);
            assert!(tests <= 20 * wanted.len(), "{tests} tests for {wanted:?}");
        }
        assert_eq!(check(1, &[0], usize::MAX), (vec![0], 0));
    }

    #[test]
    fn running_out_of_tests_keeps_what_is_in_doubt() {
        let (found, tests) = check(1000, &[7, 900], 5);
        assert!(tests == 5 && found.contains(&7) && found.contains(&900) && found.len() < 1000);
    }
}
