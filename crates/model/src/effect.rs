//! How much worse one thing is than another.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Bad over good, so above 1 is worse.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Effect {
    pub ratio: f64,
    pub low: f64,
    pub high: f64,
}

/// The centre of some samples, which proves nothing. In a result it is the logarithm of bad over
/// good.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Estimate {
    pub value: f64,
    /// The standard error.
    pub error: f64,
}

impl Estimate {
    /// This less an independent estimate.
    pub fn minus(self, other: Self) -> Self {
        Self { value: self.value - other.value, error: self.error.hypot(other.error) }
    }

    /// The best blend with an independent estimate of the same value.
    pub fn pooled(self, other: Self) -> Self {
        if self.error == 0.0 {
            return self;
        }
        let trust = 1.0 / (1.0 + (other.error / self.error).powi(2));
        let value = self.value + trust * (other.value - self.value);
        Self { value, error: self.error * (1.0 - trust).sqrt() }
    }
}
