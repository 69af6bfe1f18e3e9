//! The metrics of the compile, on a farm that makes its replies up.

mod farm;
mod losses;
mod study;
mod time;
