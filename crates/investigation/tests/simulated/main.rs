//! Whole investigations, on a farm that makes its replies up.

mod farm;
mod losses;
mod objects;
mod study;
mod time;
