//! Good and bad, and a value for each.

use std::{
    fmt,
    ops::{Index, IndexMut},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Side {
    Good,
    Bad,
}

impl Side {
    pub const BOTH: [Side; 2] = [Side::Good, Side::Bad];

    pub fn other(self) -> Self {
        match self {
            Self::Good => Self::Bad,
            Self::Bad => Self::Good,
        }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// One value for each side. In a pair of variants, `good` is the baseline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "SidesOf{T}")]
pub struct Sides<T> {
    pub good: T,
    pub bad: T,
}

impl<T> Sides<T> {
    pub fn from_fn(mut value: impl FnMut(Side) -> T) -> Self {
        Self { good: value(Side::Good), bad: value(Side::Bad) }
    }

    pub fn map<U>(self, mut change: impl FnMut(T) -> U) -> Sides<U> {
        Sides { good: change(self.good), bad: change(self.bad) }
    }

    pub fn as_ref(&self) -> Sides<&T> {
        Sides { good: &self.good, bad: &self.bad }
    }
}

impl<T: PartialEq> Sides<T> {
    pub fn differ(&self) -> bool {
        self.good != self.bad
    }
}

impl Sides<bool> {
    pub fn both(self) -> bool {
        self.good && self.bad
    }

    pub fn either(self) -> bool {
        self.good || self.bad
    }
}

impl<T, E> Sides<Result<T, E>> {
    /// Both values, or the good side's error first.
    pub fn transpose(self) -> Result<Sides<T>, E> {
        Ok(Sides { good: self.good?, bad: self.bad? })
    }
}

impl<T> Index<Side> for Sides<T> {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        match side {
            Side::Good => &self.good,
            Side::Bad => &self.bad,
        }
    }
}

impl<T> IndexMut<Side> for Sides<T> {
    fn index_mut(&mut self, side: Side) -> &mut T {
        match side {
            Side::Good => &mut self.good,
            Side::Bad => &mut self.bad,
        }
    }
}
