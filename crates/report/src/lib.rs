//! Findings in the forms that people read. It knows nothing of the farm.

mod bug_report;
mod diagnosis;
mod figures;
mod pass;
mod status;
mod terminal;

pub use bug_report::{Case, cases};
pub use diagnosis::diagnosis;
pub use status::{progress, status};
pub use terminal::{printable, terminal};
