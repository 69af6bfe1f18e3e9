//! Whole investigations, on a farm that makes its replies up.

mod compiler;
mod farm;
mod losses;
mod objects;
mod passes;
mod study;
mod suites;
mod time;
