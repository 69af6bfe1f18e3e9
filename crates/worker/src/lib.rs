//! A worker: takes leases from a coordinator and runs each task on the cores that it was given.
//! It never knows what is being searched for.

mod build;
mod connection;
mod context;
mod disk_space;
mod environment;
mod examination;
mod helper;
mod history;
mod host;
mod internal;
mod launcher;
mod noise_check;
mod oom;
mod options;
mod perform;
mod run;
mod scratch;
mod secrets;
mod setup;
mod stage;
mod task_user;

pub use connection::{StopRequest, serve};
pub use examination::{Examination, examine};
pub use helper::INTERNAL;
pub use host::Cpus;
pub use internal::run_internal;
pub use launcher::TaskLimits;
pub use noise_check::{NoiseChecks, Tolerance};
pub use options::{HostPolicy, WorkerOptions};
pub use task_user::TaskUser;
