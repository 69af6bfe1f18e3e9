//! A worker: takes leases from a coordinator and runs each task on the cores that it was given.
//! It never knows what is being searched for.

mod build;
mod connection;
mod context;
mod history;
mod host;
mod internal;
mod launcher;
mod run;

pub use connection::{Options, Stop, serve};
pub use internal::{INTERNAL, run_internal};
