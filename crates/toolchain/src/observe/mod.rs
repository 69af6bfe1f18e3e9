//! What the tracer does with the paths that a build or a benchmark uses.
//!
//! Three rules rest on this: all code that the benchmark runs has a known origin, a cache key holds
//! all that was read, and nothing of the user's is written.

pub mod build;
pub mod compilers;
pub mod dependencies;
mod guard;
pub mod run;
mod view;

pub(crate) use view::MOST_SYMLINKS;
pub use view::View;
