//! Controls and observes one compile. Knows nothing of the farm, timing or statistics.
//!
//! 1. The caller supplies a [`Compile`], which runs "this compile with these extra arguments",
//!    and a scratch directory. [`Process`] is the plain implementation.
//! 2. [`probe`] finds out what the compiler can do, by effect and never by version.
//! 3. A [`Compiler`] answers each [`Question`] and carries out each [`Alteration`]. All of them
//!    and their results are serde values that name passes by [`Run`], never by list position.
//! 4. [`crossings`], [`forks`] and [`RemarkDiff`] compare the answers of two compilers, and touch
//!    no file.
//!
//! A compiler that crashes or ignores a switch is an [`Outcome`]. [`Error`] means that a question
//! has no answer. Nothing here checks that an altered compile gives a correct program.
//!
//! [`dump`] is the whole of `perfsect dump`.

mod alteration;
mod code;
mod compare;
mod compile;
mod compiler;
pub mod dump;
mod edit;
mod error;
mod gcc;
mod listing;
mod llvm;
mod process;
mod remark;
mod symbol;
mod ticks;
mod workaround;

pub use alteration::{Alteration, Outcome, Point};
pub use code::{Change, SourceLine};
pub use compare::{Crossing, Fork, crossings, forks};
pub use compile::{Call, Compile, Input};
pub use compiler::{Answer, Compiler, Family, Preprocessed, Question, Support, probe};
pub use edit::Edit;
pub use error::Error;
pub use listing::{Effect, Listing, Run, Skip, Stage, Step, Unit};
pub use process::Process;
pub use remark::{Remark, RemarkDiff, RemarkKind};
pub use ticks::{Counter, Span, Ticks};
pub use workaround::{Reach, Workaround};

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
