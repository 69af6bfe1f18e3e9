//! A worker: takes leases from a coordinator and runs each task on the cores that it was given.
//! It never knows what is being searched for.

mod build;
mod cache;
mod connection;
mod context;
mod environment;
mod history;
mod host;
mod internal;
mod launcher;
mod oom;
mod policy;
mod room;
mod run;
mod scratch;
mod task_user;

pub use connection::{Options, Stop, serve};
pub use host::{Checkups, Cpus, Examination, Tolerance, examine};
pub use internal::{INTERNAL, run_internal};
pub use launcher::Limits;
pub use policy::Policy;
pub use task_user::TaskUser;
