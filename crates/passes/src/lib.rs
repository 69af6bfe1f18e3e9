//! Controls and observes one compile. Knows nothing of the farm, timing or statistics.
//!
//! 1. The caller supplies a [`Compile`], which runs "this compile with these extra arguments",
//!    and a scratch directory. [`Process`] is the plain implementation.
//! 2. [`probe`] finds out what the compiler can do, by effect and never by version.
//! 3. A [`Compiler`] answers questions about the compile, and carries out each [`Alteration`].
//! 4. [`crossings`], [`forks`] and [`RemarkDiff`] compare the answers of two compilers, and touch
//!    no file.
//!
//! A compiler that crashes or ignores a switch is an [`Outcome`]. [`Error`] means that a question
//! has no answer. Nothing here checks that an altered compile gives a correct program.
//!
//! [`dump`] is the whole of `perfsect dump`, and [`timing`] divides the time of a compile.
//! [`debuglocs`] runs LLVM's check for lost debug information.

mod code;
mod compare;
mod compile;
mod compiler;
pub mod debuglocs;
pub mod dump;
mod edit;
mod error;
mod gcc;
mod llvm;
mod outcome;
mod process;
mod spelling;
mod symbol;
pub mod timing;
mod tokens;
mod workaround;

pub use code::Change;
pub use compare::{Crossing, Fork, RemarkDiff, crossings, forks};
pub use compile::{Call, Compile, Input};
pub use compiler::{Compiler, probe};
pub use error::Error;
pub use llvm::GATE;
pub use outcome::Outcome;
use perfsect_model::{build::Family, pass::*};
pub use process::Process;
pub use spelling::Spelling;
pub use symbol::without_arguments;
