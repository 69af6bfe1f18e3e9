//! What the tracer does with the paths that a build or a benchmark uses.
//!
//! Three rules rest on this: all code that the benchmark runs has a known origin, a cache key holds
//! all that was read, and nothing of the user's is written. The observer of a captured build
//! is part of [`crate::capture`].

pub mod compilers;
pub mod dependencies;
pub(crate) mod guard;
pub mod run;
mod view;

pub use view::SandboxView;
pub(crate) use view::{MAX_SYMLINKS, Resolved};
