//! The launcher process: one order in, one command run, one reply out.

use std::{
    fs::{self, File},
    io::{self, BufReader, Seek, Stdin, Write},
    mem,
    os::{
        fd::AsFd,
        unix::fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{FallocateFlags, fallocate},
    io::Errno,
    process::{self, Pid, Resource, Rlimit, Signal},
};

use super::{
    Confinement, Excess, FinishedCommand, Launch, Order, REMEMBERED, TaskLimits, Termination,
    descendants,
    spawn::{self, Image, Spawned, Spawner},
};
use crate::task_user::TaskUser;

/// Output goes to files, because a pipe would wake us on the core being measured. This is how
/// often their size is checked.
const OUTPUT_CHECK_EVERY: Duration = Duration::from_millis(100);

/// Counting processes takes time from the core too. So after a count it waits this many times as
/// long as that took, up to a limit.
const COUNT_PAUSE: (u32, Duration) = (500, Duration::from_secs(2));

/// Set aside for a log, so that a tool which fills the disk can still say so.
const LOG_RESERVE_BYTES: u64 = 256 << 10;

/// A cluster signals a job's processes one by one. When a command has died of SIGTERM, the launcher
/// waits this long for the same signal before it reports the command as broken.
const OWN_TERMINATION: Duration = Duration::from_millis(500);

type Ready = (io::Result<Image>, Launch);

pub fn serve(directory: &Path, confinement: &Confinement) -> Result<()> {
    let served = take_orders(confinement);
    descendants::kill_all();
    remove_tree(directory)?;
    served
}

/// Also removes what a command has made read-only, as Go does with its modules.
pub fn remove_tree(directory: &Path) -> io::Result<()> {
    // Root needs no more than this, which follows no symlink however the tree changes meanwhile.
    match fs::remove_dir_all(directory) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
        removed => return removed,
    }
    fs::set_permissions(directory, fs::Permissions::from_mode(0o700))?;
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        match entry.file_type()?.is_dir() {
            true => remove_tree(&entry.path())?,
            false => fs::remove_file(entry.path())?,
        }
    }
    fs::remove_dir(directory)
}

fn take_orders(confinement: &Confinement) -> Result<()> {
    prepare_inheritance(confinement)?;
    // The launcher stays root, so that no command can kill it, but opens files as they would.
    let _acting = confinement.user.as_ref().map(TaskUser::act).transpose()?;
    let mut server = LauncherServer {
        limits: confinement.limits,
        orders: BufReader::new(io::stdin()),
        spawner: Spawner::new(confinement.user.as_ref().map(|user| user.ids))?,
        cpus: Vec::new(),
        null: File::open("/dev/null")?,
        outputs: [None, None],
    };
    // Standard output itself would hold bytes back until the end of a line.
    let mut replies = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut known: [Option<Ready>; REMEMBERED] = Default::default();
    while let Some(order) = Order::read(&mut server.orders)? {
        let ready = |launch| (Image::new(&launch), launch);
        let (image, launch) = match order {
            Order::Abort => continue,
            Order::Repeat(slot) => known[usize::from(slot)].as_ref().context("an empty slot")?,
            Order::Launch(launch, Some(slot)) => known[usize::from(slot)].insert(ready(launch)),
            Order::Launch(launch, None) => &ready(launch),
        };
        let finished = match image {
            Ok(image) => {
                server.run(launch, image).map_err(|error| confinement.explain(launch, &error))
            }
            Err(error) => Err(error.to_string()),
        };
        descendants::kill_all();
        if replies
            .write_all(&finished.unwrap_or_else(FinishedCommand::not_started).encode()?)
            .is_err()
        {
            break;
        }
    }
    Ok(())
}

/// Sets what every command gets from this process.
fn prepare_inheritance(Confinement { user, limits, neighbours }: &Confinement) -> Result<()> {
    // Whoever started the worker may have passed it a secret in a descriptor.
    let open = fs::read_dir("/proc/self/fd")?.flatten();
    let open: Vec<i32> =
        open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2) {
        // SAFETY: this only sets a flag, and fails for the one that the listing itself used.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    process::set_child_subreaper(Some(process::getpid()))?;
    // Broken variants crash by design; their core dumps would only cost time and disk.
    let max = process::getrlimit(Resource::Core).maximum;
    process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: max })?;
    if !spawn::is_exempt_from_oom() {
        spawn::prefer_for_oom();
    }
    if user.is_some() {
        rustix::thread::set_no_new_privs(true)?;
        // A fork bomb is faster than our counting. This limit covers all that the user runs, so it
        // must lie above what well-behaved commands can reach together.
        const SLACK: u64 = 1024;
        let all = limits.processes.saturating_mul(neighbours + 1).saturating_add(SLACK);
        let max = Some(process::getrlimit(Resource::Nproc).maximum.map_or(all, |m| m.min(all)));
        process::setrlimit(Resource::Nproc, Rlimit { current: max, maximum: max })?;
    }
    Ok(())
}

struct LauncherServer {
    limits: TaskLimits,
    orders: BufReader<Stdin>,
    spawner: Spawner,
    /// The CPUs that it is pinned to.
    cpus: Vec<u32>,
    null: File,
    /// The last command's standard output and error, for the next one to use again.
    outputs: [Option<OutputFile>; 2],
}

struct OutputFile {
    path: PathBuf,
    file: File,
    inode: u64,
}

impl OutputFile {
    /// An empty file at this path.
    fn renew(last: Option<Self>, path: &Path) -> io::Result<Self> {
        let present = fs::symlink_metadata(path).ok();
        if let Some(mut last) = last
            && last.path.as_os_str() == path.as_os_str()
            && present.as_ref().is_some_and(|file| file.ino() == last.inode && file.len() == 0)
        {
            last.file.rewind()?;
            return Ok(last);
        }
        // ext4 writes a file to disk at once if it was ever truncated, and that is noise.
        if present.is_some_and(|file| file.is_file() || file.is_symlink()) {
            fs::remove_file(path)?;
        }
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        Ok(Self { path: path.to_owned(), inode: file.metadata()?.ino(), file })
    }
}

impl LauncherServer {
    fn run(&mut self, launch: &Launch, image: &Image) -> io::Result<FinishedCommand> {
        if self.cpus != launch.cpus {
            crate::host::pin(&launch.cpus)?;
            self.cpus.clone_from(&launch.cpus);
        }
        let [stdout, stderr] = mem::take(&mut self.outputs);
        let stdout = OutputFile::renew(stdout, &launch.stdout)?;
        let is_apart = launch.stderr.as_os_str() != launch.stdout.as_os_str();
        let stderr = is_apart.then(|| OutputFile::renew(stderr, &launch.stderr)).transpose()?;
        if !is_apart {
            let _ = fallocate(&stdout.file, FallocateFlags::KEEP_SIZE, 0, LOG_RESERVE_BYTES);
        }
        let stdin = launch.stdin.as_ref().map(File::open).transpose()?;
        let files = [&stdout.file, &stderr.as_ref().unwrap_or(&stdout).file];
        let streams = [stdin.as_ref().unwrap_or(&self.null), files[0], files[1]].map(File::as_fd);
        let sizes = || io::Result::Ok([files[0].metadata()?.len(), files[1].metadata()?.len()]);

        let child = self.spawner.spawn(image, streams)?;
        let cut_short = self.wait(&child, launch.timeout, sizes);
        let wall = child.started.elapsed();
        // The leader is not yet reaped, so neither number can be anyone else's.
        let _ = process::kill_process_group(child.pid, Signal::KILL);
        if !matches!(cut_short, Ok(None)) {
            let _ = process::kill_process(child.pid, Signal::KILL);
        }
        let ((end, usage), sizes) = (reap(child.pid)?, sizes()?);
        self.outputs = [Some(stdout), stderr];
        if [Termination::Signalled(libc::SIGTERM), Termination::Exited(128 + libc::SIGTERM)]
            .contains(&end)
        {
            std::thread::sleep(OWN_TERMINATION);
        }
        let time = |t: libc::timeval| Duration::new(t.tv_sec as u64, t.tv_usec as u32 * 1000);
        Ok(FinishedCommand {
            end: cut_short?.or(self.output_excess(sizes)).unwrap_or(end),
            wall,
            cpu: time(usage.ru_utime) + time(usage.ru_stime),
            peak_bytes: usage.ru_maxrss as u64 * 1024,
            is_silent: sizes[0] == 0,
        })
    }

    /// Waits for the command. Returns None if it ended by itself, or else why it must be stopped.
    fn wait(
        &self,
        child: &Spawned,
        timeout: Duration,
        sizes: impl Fn() -> io::Result<[u64; 2]>,
    ) -> io::Result<Option<Termination>> {
        let (allowed, late) = match timeout <= self.limits.time {
            true => (timeout, Termination::TimedOut(timeout)),
            false => (self.limits.time, Termination::Exceeded(Excess::Time(self.limits.time))),
        };
        let mut next_count = OUTPUT_CHECK_EVERY;
        while let Some(left) = allowed.checked_sub(child.started.elapsed()) {
            // Whatever comes during a run is an abort, or the worker's death.
            if !self.orders.buffer().is_empty() {
                return Ok(Some(Termination::Aborted));
            }
            let (endings, orders) = (&self.spawner.endings, self.orders.get_ref());
            let mut waits =
                [PollFd::new(endings, PollFlags::IN), PollFd::new(orders, PollFlags::IN)];
            match poll(&mut waits, Timespec::try_from(left.min(OUTPUT_CHECK_EVERY)).ok().as_ref()) {
                Ok(_) if !waits[0].revents().is_empty() && self.spawner.has_ended(child)? => {
                    return Ok(None);
                }
                Ok(_) if !waits[1].revents().is_empty() => return Ok(Some(Termination::Aborted)),
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
            if let Some(output_excess) = self.output_excess(sizes()?) {
                return Ok(Some(output_excess));
            }
            let now = child.started.elapsed();
            if now >= next_count {
                if let Some(excess) = descendants::excess(&self.limits) {
                    return Ok(Some(Termination::Exceeded(excess)));
                }
                let took = child.started.elapsed() - now;
                next_count = now + (took * COUNT_PAUSE.0).min(COUNT_PAUSE.1);
            }
        }
        Ok(Some(late))
    }

    fn output_excess(&self, [stdout, stderr]: [u64; 2]) -> Option<Termination> {
        let max = self.limits.output;
        (stdout.max(stderr) > max).then_some(Termination::Exceeded(Excess::Output(max)))
    }
}

fn reap(pid: Pid) -> io::Result<(Termination, libc::rusage)> {
    let mut status = 0;
    // SAFETY: `rusage` is plain integers, and both pointers are valid for the call.
    let (reaped, usage) = unsafe {
        let mut usage = mem::zeroed();
        (libc::wait4(pid.as_raw_pid(), &mut status, 0, &mut usage), usage)
    };
    match reaped {
        ..0 => Err(io::Error::last_os_error()),
        _ if libc::WIFSIGNALED(status) => {
            Ok((Termination::Signalled(libc::WTERMSIG(status)), usage))
        }
        _ => Ok((Termination::Exited(libc::WEXITSTATUS(status)), usage)),
    }
}
