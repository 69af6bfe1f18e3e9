//! Findings in the forms that people read. It knows nothing of the farm.

mod figures;
mod terminal;

pub use terminal::{printable, terminal};
