//! What one command may use, with all that it starts.
//!
//! The launcher watches and kills. Resource limits of the kernel would bind each process alone,
//! and would make a call fail inside the program, which then looks like its own fault. Control
//! groups need a delegation that most hosts do not give.

use std::{fmt, time::Duration};

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::host::{self, System};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TaskLimits {
    pub time: Duration,
    /// Bytes that no file backs.
    pub memory: u64,
    /// Bytes on each of standard output and error.
    pub output: u64,
    /// Each thread counts as one.
    pub processes: u64,
}

impl Default for TaskLimits {
    fn default() -> Self {
        Self {
            time: Duration::from_secs(24 * 3600),
            memory: host::memory_bytes(&System::from_environment()) / 10 * 9,
            output: 256 << 20,
            processes: 4096,
        }
    }
}

/// A limit that was passed, with its value.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Excess {
    Time(Duration),
    Memory(u64),
    Output(u64),
    Processes(u64),
}

impl fmt::Display for Excess {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (what, option) = match *self {
            Self::Time(time) => {
                (format!("ran for more than {}", humantime::format_duration(time)), "time")
            }
            Self::Memory(bytes) => {
                (format!("used more than {} of memory", ByteSize(bytes)), "memory")
            }
            Self::Output(bytes) => (format!("printed more than {}", ByteSize(bytes)), "output"),
            Self::Processes(count) => {
                (format!("had more than {count} processes and threads"), "processes")
            }
        };
        let variable = option.to_uppercase();
        write!(
            f,
            "{what}, which is the worker's limit (--task-{option} or PERFSECT_TASK_{variable})"
        )
    }
}
