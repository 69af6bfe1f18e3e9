//! A set of changes, by their positions in a level's list.

use std::fmt;

/// The changes that a variant takes from the bad side.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Subset {
    /// The last word is never zero, so equal sets have equal words.
    words: Vec<u64>,
}

impl Subset {
    pub fn none() -> Self {
        Self::default()
    }

    pub fn all(changes: usize) -> Self {
        let mut words = vec![u64::MAX; changes / 64];
        words.extend(Some((1 << (changes % 64)) - 1).filter(|&last| last != 0));
        Self { words }
    }

    pub fn contains(&self, change: usize) -> bool {
        self.words.get(change / 64).is_some_and(|word| word >> (change % 64) & 1 == 1)
    }

    /// The changes in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = usize> + '_ {
        self.words.iter().enumerate().flat_map(|(index, &word)| {
            let nonzero = |bits: u64| (bits != 0).then_some(bits);
            std::iter::successors(nonzero(word), move |bits| nonzero(bits & (bits - 1)))
                .map(move |bits| index * 64 + bits.trailing_zeros() as usize)
        })
    }

    pub fn len(&self) -> usize {
        self.words.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    pub(crate) fn with(&self, other: &Self) -> Self {
        let mut words = self.words.clone();
        words.resize(words.len().max(other.words.len()), 0);
        words.iter_mut().zip(&other.words).for_each(|(word, other)| *word |= other);
        Self { words }
    }

    pub fn without(&self, other: &Self) -> Self {
        let mut words = self.words.clone();
        words.iter_mut().zip(&other.words).for_each(|(word, other)| *word &= !other);
        words.truncate(words.iter().rposition(|&word| word != 0).map_or(0, |last| last + 1));
        Self { words }
    }
}

impl FromIterator<usize> for Subset {
    fn from_iter<I: IntoIterator<Item = usize>>(changes: I) -> Self {
        let mut words = Vec::new();
        for change in changes {
            if words.len() <= change / 64 {
                words.resize(change / 64 + 1, 0);
            }
            words[change / 64] |= 1 << (change % 64);
        }
        Self { words }
    }
}

impl fmt::Debug for Subset {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.iter()).finish()
    }
}
