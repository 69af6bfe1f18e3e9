//! One module for each kind of question that a spec can ask.

pub mod bisect;
pub mod command;
pub mod compare;
pub mod replay;
