//! This machine: its cores, who else is using them, and how fit it is for timing.

mod checks;
mod checkup;
mod conditions;
mod cpus;
mod locks;
mod system;
mod topology;
mod tuning;

pub use checks::{Examination, examine};
pub use checkup::{Checkups, Monitor, Tolerance, spin};
pub use conditions::{conditions, memory_bytes};
pub use cpus::{Cpus, pin};
pub use locks::{CoreLocks, Held};
pub use system::System;
pub use topology::Topology;
pub use tuning::Tuning;
