//! How a level asks the farm for work: builds, links and timed runs.

pub mod advice;
pub mod ends;
pub mod lab;
pub mod linking;
pub mod making;
pub mod origins;
pub mod timing;
pub mod trace;
