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
        (0..changes).collect()
    }

    pub fn contains(&self, change: usize) -> bool {
        self.words.get(change / 64).is_some_and(|word| word >> (change % 64) & 1 == 1)
    }

    /// The changes in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.words.len() * 64).filter(|&change| self.contains(change))
    }

    pub fn len(&self) -> usize {
        self.words.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    pub(crate) fn with(&self, other: &Self) -> Self {
        self.iter().chain(other.iter()).collect()
    }

    pub(crate) fn without(&self, other: &Self) -> Self {
        self.iter().filter(|&change| !other.contains(change)).collect()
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
