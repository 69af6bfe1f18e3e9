//! Compilers and builds: their command lines, how a build is captured, and how its steps replay.
//!
//! A compiler family takes part by answering in [`driver`] how it is called, and in [`options`]
//! which options are in force.

mod aliases;
pub mod capture;
mod code;
mod command_line;
mod driver;
pub mod environment;
mod fingerprint;
pub mod observe;
mod options;
mod processor;
pub mod products;
mod recipe;
mod response_file;
pub mod trace;

pub use aliases::Aliases;
pub use code::{describe, lay_out};
pub use driver::{Identity, family_of, release_of};
pub use fingerprint::{FileHashes, Fingerprint, Surroundings};
pub use options::parse_options;
pub use recipe::{Recipe, Slot};
