//! This machine: its cores, who else is using them, and how fit it is for timing.

mod checks;
mod checkup;
mod conditions;
mod cpus;
mod examination;
mod locks;
mod monitor;
mod system;
mod topology;
mod tuning;

pub use checkup::{Tolerance, spin};
pub use conditions::{conditions, control_groups, isolated, memory_bytes};
pub use cpus::{Cpus, pin};
pub use examination::{Examination, examine};
pub use locks::{CoreLocks, Held};
pub use monitor::{Checkups, Monitor};
#[cfg(test)]
pub use system::Fake;
pub use system::System;
pub use topology::Topology;
pub use tuning::Tuning;
