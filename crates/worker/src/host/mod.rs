//! This machine: its cores, who else is using them, and how fit it is for timing.

mod checks;
mod conditions;
mod cpus;
mod locks;
mod system;
mod topology;
mod tuning;

pub use checks::{Facilities, checks};
pub use conditions::{conditions, control_groups, isolated, memory_bytes};
pub use cpus::{Cpus, pin};
pub use locks::{CoreLocks, Held};
#[cfg(test)]
pub use system::Fake;
pub use system::System;
pub use topology::Topology;
pub use tuning::Tuning;
