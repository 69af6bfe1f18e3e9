//! What perfsect knows of each family of compilers, behind the trait [`Family`].
//!
//! To add a family, write one module that implements the trait, and list it in `registry`. No other
//! code names a family. Code that runs compilers asks the trait, and the levels read the plain data
//! that it supplies: a build's [`Conventions`](perfsect_model::build::Conventions) and a compile's
//! [`Support`](perfsect_model::pass::Support).
//!
//! A family that is built on LLVM or GCC takes its pass control from `perfsect_passes`, and one
//! whose driver is called as `cc` is takes the defaults of the trait for its command lines.

mod clang;
pub mod command_line;
mod dump;
mod family;
mod fortran;
mod gcc;
mod identity;
pub mod language;
mod link_time;
mod opt;
mod process;
mod registry;
mod rustc;

pub use dump::dump;
pub use family::{CrateOwner, Crates, DriverCommand, Family};
pub use identity::{DriverName, Identity};
pub use link_time::LinkOptimiser;
pub use process::CompileProcess;
pub use registry::{classify, languages, likely_compilers, named};
pub use rustc::cargo::is_cargo;
