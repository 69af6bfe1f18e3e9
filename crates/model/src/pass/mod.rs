//! The inside of one compile: its passes, its debug counters, and the ways to alter it.
//!
//! Passes are named by [`ExecutionId`], never by their position in a list.

mod alteration;
mod listing;
mod remark;
mod symbol;
mod tick_syntax;
mod ticks;

pub use alteration::{Alteration, Edit, PipelinePoint, Reach, Workaround};
pub use listing::{Execution, ExecutionId, Listing, PassEffect, PassUnit, PipelinePart, Skip};
pub use remark::{Remark, RemarkKind, SourceLine};
use serde::{Deserialize, Serialize};
pub use symbol::origin;
pub use tick_syntax::{Spelling, TickSyntax};
pub use ticks::{Counter, Span, Ticks};

use crate::build::FamilyName;

/// What a toolchain was seen to do. It does not depend on the compile, so it can be cached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Support {
    pub family: FamilyName,
    /// The compiler loads our plugin, which then sees exactly the executions that `-opt-bisect-limit`
    /// lists.
    pub gate: bool,
    /// LLVM's `-opt-bisect=` skips executions by number.
    pub intervals: bool,
    /// LLVM's `-opt-disable=` turns a pass off in the whole file.
    pub opt_disable: bool,
    /// Debug counters count.
    pub counters: bool,
    /// GCC's `-fdisable-` turns off one instance of a pass. It takes the instance's numbered name,
    /// which only a listing gives.
    #[serde(default)]
    pub disables_instances: bool,
    /// The compiler can stop in its middle end, and go on from another release's IR.
    #[serde(default)]
    pub resumes: bool,
    /// LLVM describes a loop by listing its blocks, and numbers the whole function again for each one
    /// that has no name.
    #[serde(default)]
    pub lists_blocks: bool,
}

impl Support {
    /// For a compiler that has not been seen to do anything.
    pub fn none(family: FamilyName) -> Self {
        Self {
            family,
            gate: false,
            intervals: false,
            opt_disable: false,
            counters: false,
            disables_instances: false,
            resumes: false,
            lists_blocks: false,
        }
    }

    pub fn can_skip(&self) -> bool {
        self.disables_instances || self.gate || self.intervals
    }
}
