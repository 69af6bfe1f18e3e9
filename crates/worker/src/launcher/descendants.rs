//! Counts and kills whatever the launcher's command has started. As a subreaper, the launcher is
//! the ancestor of it all.

use std::{collections::HashMap, fs, mem, path::Path, time::Duration};

use rustix::process::{self, Pid, Signal, WaitOptions};

use super::{Excess, TaskLimits};

/// Who is whose child.
enum ProcessTree {
    /// The kernel lists each thread's children.
    Listed,
    /// It was built without those lists, so all processes were read.
    Scanned(HashMap<u32, Vec<u32>>),
}

impl ProcessTree {
    fn new() -> Self {
        if Path::new("/proc/thread-self/children").exists() { Self::Listed } else { Self::scan() }
    }

    fn scan() -> Self {
        let mut children: HashMap<u32, Vec<u32>> = HashMap::new();
        for pid in numbered("/proc") {
            let stat = text(format!("/proc/{pid}/stat"));
            let after_name = stat.rsplit_once(')').unwrap_or_default().1;
            if let Some(Ok(parent)) = after_name.split_whitespace().nth(1).map(str::parse) {
                children.entry(parent).or_default().push(pid);
            }
        }
        Self::Scanned(children)
    }

    fn children(&self, pid: u32) -> Vec<u32> {
        match self {
            Self::Scanned(children) => children.get(&pid).cloned().unwrap_or_default(),
            Self::Listed => {
                let threads = numbered(&format!("/proc/{pid}/task"));
                let lists =
                    threads.map(|thread| text(format!("/proc/{pid}/task/{thread}/children")));
                lists.collect::<String>().split_whitespace().flat_map(str::parse).collect()
            }
        }
    }
}

pub struct Descendant {
    pub pid: u32,
    pub children: Vec<u32>,
    /// Of all its threads so far.
    pub cpu: Duration,
    pub threads: usize,
    /// The threads that are running or wait for a core.
    pub runnable: Vec<u32>,
}

/// All that a launcher's command has running now.
pub fn descendants(launcher: u32) -> Vec<Descendant> {
    let tree = ProcessTree::new();
    let (mut pending, mut found) = (tree.children(launcher), Vec::new());
    while let Some(pid) = pending.pop() {
        let mut runnable = Vec::from_iter(numbered(&format!("/proc/{pid}/task")));
        let (threads, children) = (runnable.len(), tree.children(pid));
        runnable.retain(|thread| {
            let stat = text(format!("/proc/{pid}/task/{thread}/stat"));
            stat.rsplit_once(") ").is_some_and(|(_, state)| state.starts_with('R'))
        });
        pending.extend(&children);
        found.push(Descendant { pid, children, cpu: cpu_time(pid), threads, runnable });
    }
    found
}

/// `/proc` has it only in hundredths of a second. Zero for a process that has just ended.
fn cpu_time(pid: u32) -> Duration {
    // SAFETY: a `timespec` is plain integers, and each call gets a valid place for its result.
    let time = unsafe {
        let (mut clock, mut time) = (0, mem::zeroed::<libc::timespec>());
        if libc::clock_getcpuclockid(pid as i32, &mut clock) == 0 {
            libc::clock_gettime(clock, &mut time);
        }
        time
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

pub fn excess(limits: &TaskLimits) -> Option<Excess> {
    let tree = ProcessTree::new();
    let (mut pending, mut resident) = (tree.children(std::process::id()), Vec::new());
    let (mut threads, size) =
        (0, |status: &str| sum(status, &["RssAnon", "RssShmem"]).unwrap_or(0));
    while let Some(pid) = pending.pop() {
        let status = text(format!("/proc/{pid}/status"));
        threads += sum(&status, &["Threads"]).unwrap_or(0);
        if threads > limits.processes {
            return Some(Excess::Processes(limits.processes));
        }
        resident.push((pid, size(&status)));
        pending.extend(tree.children(pid));
    }
    // A page that forked processes share is resident in each. Sharing it out is slow, so that is
    // done only when it matters.
    let own_share = |(pid, _): &(u32, u64)| {
        // It is asked afresh, since it may have ended by now.
        sum(&text(format!("/proc/{pid}/smaps_rollup")), &["Pss_Anon", "Pss_Shmem"])
            .unwrap_or_else(|| size(&text(format!("/proc/{pid}/status"))))
    };
    let is_over = |kibibytes: u64| kibibytes << 10 > limits.memory;
    (is_over(resident.iter().map(|(_, size)| size).sum())
        && is_over(resident.iter().map(own_share).sum()))
    .then_some(Excess::Memory(limits.memory))
}

/// Processes become our children as their parents die, one generation a round. Only a child's
/// number is sure not to have passed to another process.
pub fn kill_all() {
    while let Ok(reaped) = process::wait(WaitOptions::NOHANG) {
        if reaped.is_none() {
            let children = ProcessTree::new().children(std::process::id()).into_iter();
            let children = children.filter_map(|pid| Pid::from_raw(pid as i32));
            let killed =
                children.filter(|child| process::kill_process(*child, Signal::KILL).is_ok());
            // A child that changed its user cannot be killed, and waiting for it would hang.
            if killed.count() == 0 {
                return;
            }
            let _ = process::wait(WaitOptions::empty());
        }
    }
}

/// Empty for a process that has just ended.
fn text(path: String) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn numbered(directory: &str) -> impl Iterator<Item = u32> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Of the lines like `Name: 12 kB` with these names, if there are any.
fn sum(text: &str, names: &[&str]) -> Option<u64> {
    let fields = text.lines().filter_map(|line| line.split_once(':'));
    let values = fields.filter(|(name, _)| names.contains(name));
    let values = values.filter_map(|(_, value)| value.split_whitespace().next()?.parse().ok());
    values.reduce(|total: u64, value| total + value)
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_child_is_found_with_and_without_the_kernels_lists() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        for tree in [ProcessTree::new(), ProcessTree::scan()] {
            assert!(tree.children(std::process::id()).contains(&child.id()));
            assert_eq!(tree.children(child.id()), [0; 0]);
        }
        child.wait().unwrap();
    }
}
