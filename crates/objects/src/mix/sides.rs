//! Values that exist once for the good side and once for the bad.

use std::ops::{Index, IndexMut};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Origin {
    Good,
    Bad,
}

impl Origin {
    pub const BOTH: [Self; 2] = [Self::Good, Self::Bad];

    pub fn other(self) -> Self {
        match self {
            Self::Good => Self::Bad,
            Self::Bad => Self::Good,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Both<T> {
    pub good: T,
    pub bad: T,
}

impl<T> Both<T> {
    pub fn new(mut make: impl FnMut(Origin) -> T) -> Self {
        Self { good: make(Origin::Good), bad: make(Origin::Bad) }
    }
}

impl<T: PartialEq> Both<T> {
    pub fn agree(&self) -> bool {
        self.good == self.bad
    }
}

impl Both<bool> {
    pub fn all(self) -> bool {
        self.good && self.bad
    }

    pub fn any(self) -> bool {
        self.good || self.bad
    }
}

impl<T> Index<Origin> for Both<T> {
    type Output = T;

    fn index(&self, origin: Origin) -> &T {
        match origin {
            Origin::Good => &self.good,
            Origin::Bad => &self.bad,
        }
    }
}

impl<T> IndexMut<Origin> for Both<T> {
    fn index_mut(&mut self, origin: Origin) -> &mut T {
        match origin {
            Origin::Good => &mut self.good,
            Origin::Bad => &mut self.bad,
        }
    }
}
