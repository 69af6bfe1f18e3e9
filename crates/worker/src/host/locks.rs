//! Keeps all the workers of a machine off a core that one of them measures on, whatever their
//! farm, state or user.
//!
//! A lock is an `flock` on the core's directory in `/sys`. Anyone can open that, nothing is left
//! behind, and it ends with its process. A run holds its cores alone, and builds share theirs.
//!
//! Each core has a second lock, its turn, which is needed to take the first. Whoever waits keeps
//! the turn, or a busy worker would take its core back each time before they had noticed.
//!
//! Runs that share a file or a port also take turns on the host as a whole, by the same two locks
//! further up in `/sys`.

use std::{
    collections::{BTreeMap, HashMap, hash_map::Entry},
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use perfsect_model::task::Role;

use super::{System, Topology, system::CPU};

/// Seldom enough not to disturb the run that is being waited for.
const RETRY_EVERY: Duration = Duration::from_millis(10);

/// A build waits this long for its own cores before it takes others, where it may have to share.
/// That is longer than a noise check, or a block of short runs.
const BUILD_PATIENCE: Duration = Duration::from_millis(800);

pub struct CoreLocks {
    /// Ascending by `directory`, which is the same order for every worker.
    cores: Vec<Lockable>,
    /// The host's turn, and its lock.
    host: [PathBuf; 2],
}

struct Lockable {
    cpu: u32,
    node: u32,
    measures: bool,
    directory: PathBuf,
}

/// Cores that are held until this is dropped.
pub struct Held {
    pub cpus: Vec<u32>,
    locks: Vec<File>,
}

const TURN: &str = "topology";

impl CoreLocks {
    /// Where `/sys` has no directory for a core, one is made in `private`, for this worker alone.
    pub fn new(system: &System, topology: &Topology, private: &Path) -> io::Result<Self> {
        let (mut cores, measuring) = (Vec::new(), topology.measuring());
        for core in &topology.cores {
            let name = format!("cpu{}", core.threads.first().unwrap_or(&core.cpu));
            let mut directory = system.path(CPU).join(&name);
            if !File::open(directory.join(TURN)).is_ok_and(|turn| is_lockable(&turn)) {
                directory = private.join(name);
                fs::create_dir_all(directory.join(TURN))?;
            }
            let measures = measuring.contains(&core.cpu);
            cores.push(Lockable { cpu: core.cpu, node: core.node, measures, directory });
        }
        cores.sort_by(|a, b| a.directory.cmp(&b.directory));
        let mut lock = system.path(CPU);
        if !File::open(&lock).is_ok_and(|lock| is_lockable(&lock)) {
            lock = private.join("host/cpu");
            fs::create_dir_all(&lock)?;
        }
        Ok(Self { cores, host: [lock.join(".."), lock] })
    }

    /// Adds the host to cores that are held, so that no other run which shares anything starts on
    /// it. In the other order, two workers could deadlock. `waited` is as for [`Self::take`].
    pub fn take_host(
        &self,
        held: &mut Held,
        mut waited: impl FnMut(Duration) -> Result<()>,
    ) -> Result<()> {
        let began = Instant::now();
        let mut take = |path| loop {
            match try_lock(path, File::try_lock)? {
                Some(lock) => return anyhow::Ok(lock),
                None => waited(began.elapsed()).map(|()| thread::sleep(RETRY_EVERY))?,
            }
        };
        let _turn = take(&self.host[0])?;
        held.locks.push(take(&self.host[1])?);
        Ok(())
    }

    /// Takes the cores of these CPUs, or as many others. While there are too few it calls `waited`
    /// with the time so far, and gives up with its error.
    pub fn take(
        &self,
        role: Role,
        preferred: &[u32],
        mut waited: impl FnMut(Duration) -> Result<()>,
    ) -> Result<Held> {
        let (began, mut turns) = (Instant::now(), HashMap::new());
        loop {
            let mut choices = self.choices(role, preferred);
            if role == Role::Build && began.elapsed() < BUILD_PATIENCE {
                choices[0].truncate(preferred.len());
            }
            for choice in &choices {
                if let Some(held) = self.try_among(choice, role, preferred.len(), &mut turns)? {
                    return Ok(held);
                }
            }
            // Two tasks that each kept some of the turns that both need would deadlock. So a task
            // that needs several cores keeps its turns only in ascending order.
            if preferred.len() > 1 {
                let wanted = choices.iter().flatten().copied();
                let gap = wanted.filter(|place| !turns.contains_key(place)).min();
                turns.retain(|place, _| gap.is_none_or(|gap| *place < gap));
            }
            waited(began.elapsed())?;
            thread::sleep(RETRY_EVERY);
        }
    }

    /// The sets of cores that will do, best first and each from its best core on. A run stays on
    /// one node if its lease did.
    fn choices(&self, role: Role, preferred: &[u32]) -> Vec<Vec<usize>> {
        let is_preferred = |place: &usize| preferred.contains(&self.cores[*place].cpu);
        let mut places: Vec<usize> = (0..self.cores.len()).collect();
        places.retain(|place| role == Role::Build || self.cores[*place].measures);
        places.sort_by_key(|place| {
            let cpu = i64::from(self.cores[*place].cpu);
            (!is_preferred(place), if role == Role::Measure { -cpu } else { cpu })
        });
        let mut by_node: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
        places
            .iter()
            .for_each(|place| by_node.entry(self.cores[*place].node).or_default().push(*place));
        let mut nodes: Vec<Vec<usize>> = by_node.into_values().collect();
        let leased_nodes = nodes.iter().filter(|node| is_preferred(&node[0])).count();
        if role == Role::Build || leased_nodes > 1 {
            return vec![places];
        }
        nodes.retain(|node| node.len() >= preferred.len());
        nodes.sort_by_key(|node| !is_preferred(&node[0]));
        nodes
    }

    /// Locks `count` of these cores, or none. The turns that it gets stay in `turns` either way.
    fn try_among(
        &self,
        places: &[usize],
        role: Role,
        count: usize,
        turns: &mut HashMap<usize, File>,
    ) -> io::Result<Option<Held>> {
        let (mut cpus, mut locks) = (Vec::new(), Vec::new());
        for &place in places {
            let Lockable { cpu, directory, .. } = &self.cores[place];
            if let Entry::Vacant(vacant) = turns.entry(place) {
                let Some(turn) = try_lock(&directory.join(TURN), File::try_lock)? else { continue };
                vacant.insert(turn);
            }
            let how = if role == Role::Measure { File::try_lock } else { File::try_lock_shared };
            let Some(lock) = try_lock(directory, how)? else { continue };
            cpus.push(*cpu);
            locks.push(lock);
            if cpus.len() == count {
                return Ok(Some(Held { cpus, locks }));
            }
        }
        Ok(None)
    }
}

fn is_lockable(file: &File) -> bool {
    !matches!(file.try_lock_shared(), Err(TryLockError::Error(_)))
}

fn try_lock(path: &Path, how: fn(&File) -> Result<(), TryLockError>) -> io::Result<Option<File>> {
    let file = File::open(path)?;
    match how(&file) {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use anyhow::{anyhow, ensure};

    use super::{super::system::Fake, *};

    fn worker(fake: &Fake, cpus: &str) -> CoreLocks {
        CoreLocks::new(&fake.system, &fake.topology(cpus), &fake.system.path("private")).unwrap()
    }

    /// It tries for a moment, as a lock lingers while another test's child is being started.
    fn take(locks: &CoreLocks, role: Role, preferred: &[u32]) -> Option<Held> {
        let moment = if role == Role::Build { 2 * BUILD_PATIENCE } else { 20 * RETRY_EVERY };
        locks.take(role, preferred, |t| (t < moment).then_some(()).ok_or(anyhow!("busy"))).ok()
    }

    #[test]
    fn a_run_has_its_core_and_the_sibling_alone_and_builds_share() {
        let server = Fake::server();
        let (ours, theirs) = (worker(&server, "0-1"), worker(&server, "4-5"));
        let run = take(&ours, Role::Measure, &[1]).unwrap();
        let build = take(&theirs, Role::Build, &[5]).unwrap();
        assert_eq!([&run.cpus, &build.cpus], [&[1], &[4]]);
        assert_eq!(take(&ours, Role::Build, &[0]).unwrap().cpus, [0]);
        assert!(take(&ours, Role::Measure, &[0]).is_none());
        drop(run);
        assert_eq!(take(&theirs, Role::Measure, &[4]).unwrap().cpus, [5]);
    }

    #[test]
    fn a_wide_run_moves_to_another_node_as_a_whole() {
        let server = Fake::server();
        let (ours, theirs) = (worker(&server, "0-3"), worker(&server, "3"));
        let _run = take(&theirs, Role::Measure, &[3]).unwrap();
        assert_eq!(take(&ours, Role::Measure, &[3, 2]).unwrap().cpus, [1, 0]);
        assert_eq!(take(&ours, Role::Measure, &[3, 2, 1]).unwrap().cpus, [2, 1, 0]);
    }

    #[test]
    fn one_who_waits_goes_before_one_who_comes_back() {
        let server = Fake::server();
        let (busy, patient) = (worker(&server, "0"), worker(&server, "0"));
        let held = take(&busy, Role::Measure, &[0]).unwrap();
        let ((waits, waiting), (go_on, paused)) = (mpsc::channel(), mpsc::channel::<()>());
        let waiter = thread::spawn(move || {
            patient.take(Role::Measure, &[0], |_| {
                let _ = (waits.send(()), paused.recv());
                Ok(())
            })
        });
        waiting.recv().unwrap();
        drop(held);
        assert!(take(&busy, Role::Measure, &[0]).is_none());
        drop(go_on);
        assert_eq!(waiter.join().unwrap().unwrap().cpus, [0]);
    }

    #[test]
    fn wide_and_narrow_runs_all_get_through_and_never_overlap() {
        let server = Fake::server();
        let in_use = std::sync::Mutex::new(Vec::new());
        let work = |cpus: &str, preferred: &[u32]| {
            let locks = worker(&server, cpus);
            for _ in 0..10 {
                let patience = |t| {
                    ensure!(t < Duration::from_secs(60), "a deadlock");
                    Ok(())
                };
                let held = locks.take(Role::Measure, preferred, patience).unwrap();
                for cpu in &held.cpus {
                    let mut in_use = in_use.lock().unwrap();
                    assert!(!in_use.contains(cpu));
                    in_use.push(*cpu);
                }
                thread::sleep(Duration::from_millis(2));
                in_use.lock().unwrap().retain(|cpu| !held.cpus.contains(cpu));
            }
        };
        thread::scope(|scope| {
            let wide = ("0-3", &[0, 1, 2, 3][..]);
            for (cpus, preferred) in [wide, wide, ("1-3", &[2, 3]), ("0-1", &[1]), ("3", &[3])] {
                scope.spawn(move || work(cpus, preferred));
            }
        });
    }

    #[test]
    fn a_run_never_moves_to_an_efficiency_core() {
        let hybrid = Fake::server();
        hybrid.write("sys/devices/cpu_atom/cpus", "1");
        let (ours, theirs) = (worker(&hybrid, "0-1"), worker(&hybrid, "0"));
        let _run = take(&theirs, Role::Measure, &[0]).unwrap();
        assert!(take(&ours, Role::Measure, &[0]).is_none());
        assert_eq!(take(&ours, Role::Build, &[0]).unwrap().cpus, [1]);
    }

    #[test]
    fn workers_with_different_cores_take_turns_on_the_host() {
        let server = Fake::server();
        let (ours, theirs) = (worker(&server, "0"), worker(&server, "1"));
        let mut first = take(&theirs, Role::Measure, &[1]).unwrap();
        let mut second = take(&ours, Role::Measure, &[0]).unwrap();
        theirs.take_host(&mut first, |_| Ok(())).unwrap();
        assert!(ours.take_host(&mut second, |_| Err(anyhow!("busy"))).is_err());
        drop(first);
        ours.take_host(&mut second, |_| Ok(())).unwrap();
    }

    #[test]
    fn without_sys_a_worker_still_keeps_off_its_own_runs() {
        let bare = Fake::empty();
        let locks = worker(&bare, "0");
        let _run = take(&locks, Role::Measure, &[0]).unwrap();
        assert!(take(&locks, Role::Build, &[0]).is_none());
    }
}
