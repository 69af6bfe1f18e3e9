//! Findings in the forms that people read. It knows nothing of the farm.

mod bug_report;
mod figures;
mod pass;
mod terminal;

pub use bug_report::{Case, cases};
pub use terminal::{printable, terminal};
