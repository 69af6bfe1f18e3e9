//! Builds: how one is observed and captured, and how its steps replay.
//!
//! All that depends on the compiler is asked of its [`Family`](perfsect_families::Family).

mod aliases;
pub mod capture;
mod code;
pub mod environment;
mod fingerprint;
pub mod link_time;
pub mod observe;
mod processor;
pub mod products;
mod recipe;
pub mod trace;

pub use aliases::Aliases;
pub use code::{describe, lay_out};
pub use fingerprint::{FileHashes, Fingerprint, Surroundings};
pub use recipe::{Recipe, Slot};
