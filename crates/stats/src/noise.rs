//! The kinds of noise, which decide how samples are summed up and tested.

/// How a metric varies from run to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Noise {
    /// One pair tells the truth, as for code size.
    Exact,
    /// Log ratios lie symmetrically about the truth, as random order within a pair makes them.
    Continuous,
    /// A run is worth 1 if it passes and 2 if it fails. The truth is the mean log ratio: ln 2
    /// times the difference in failure rates.
    PassFail,
}
