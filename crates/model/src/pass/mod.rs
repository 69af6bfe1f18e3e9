//! The inside of one compile: its passes, its debug counters, and the ways to alter it.
//!
//! Passes are named by [`ExecutionId`], never by their position in a list.

mod alteration;
mod listing;
mod remark;
mod symbol;
mod ticks;

pub use alteration::{Alteration, Edit, Point, Reach, Workaround};
pub use listing::{Effect, Execution, ExecutionId, Listing, Skip, Stage, Unit};
pub use remark::{Remark, RemarkKind, SourceLine};
use serde::{Deserialize, Serialize};
pub use symbol::origin;
pub use ticks::{Counter, Span, Ticks};

use crate::build::Family;

/// What a toolchain was seen to do. It does not depend on the compile, so it can be cached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Support {
    pub family: Family,
    /// Clang loads our plugin, which then sees exactly the executions that `-opt-bisect-limit`
    /// lists.
    pub gate: bool,
    /// LLVM's `-opt-bisect=` skips executions by number.
    pub intervals: bool,
    /// LLVM's `-opt-disable=` turns a pass off in the whole file.
    pub opt_disable: bool,
    /// Debug counters count.
    pub counters: bool,
}

impl Support {
    pub fn can_skip(&self) -> bool {
        self.family == Family::Gcc || self.gate || self.intervals
    }
}
