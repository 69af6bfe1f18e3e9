//! Sets a host up for steady timing, and puts it back.
//!
//! The old values are on disk before anything changes, in a file that the worker keeps locked. One
//! that is not locked was left by a crash, and the next worker undoes it.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::{Cpus, System, Topology, system::CPU};

/// A setting of the kernel's. A record names these, not paths, so it can lead to no other file.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Knob {
    Governor(u32),
    /// Intel's driver has this, and the others have `Boost`.
    NoTurbo,
    Boost,
    /// The NMI watchdog interrupts every core, and takes a hardware counter.
    Watchdog,
    /// The CPUs that serve this interrupt.
    Interrupt(u32),
}

impl Knob {
    fn path(self) -> String {
        match self {
            Self::Governor(cpu) => format!("{CPU}/cpu{cpu}/cpufreq/scaling_governor"),
            Self::NoTurbo => format!("{CPU}/intel_pstate/no_turbo"),
            Self::Boost => format!("{CPU}/cpufreq/boost"),
            Self::Watchdog => "proc/sys/kernel/nmi_watchdog".into(),
            Self::Interrupt(number) => format!("proc/irq/{number}/smp_affinity_list"),
        }
    }

    pub fn get(self, system: &System) -> Option<String> {
        system.read(self.path())
    }

    fn set(self, system: &System, value: &str) -> io::Result<()> {
        let mut file = File::options().write(true).truncate(true).open(system.path(self.path()))?;
        file.write_all(format!("{value}\n").as_bytes())
    }
}

#[derive(Serialize, Deserialize)]
struct TuningRecord {
    /// Hosts may share a state directory, and a reboot undoes everything.
    host: String,
    boot: Option<String>,
    changes: Vec<KnobChange>,
}

#[derive(Serialize, Deserialize)]
struct KnobChange {
    knob: Knob,
    from: String,
    to: String,
}

/// The settings are put back when this is dropped.
pub struct Tuning {
    system: System,
    record: TuningRecord,
    file: NamedTempFile,
}

impl Tuning {
    /// Changes all that it can, or on an error nothing. `spare` are the CPUs for everything else.
    pub fn apply(
        system: &System,
        topology: &Topology,
        spare: &Cpus,
        records: &Path,
    ) -> Result<Self> {
        let record = TuningRecord::here(system, changes(system, topology, spare));
        let file = record.keep_in(records);
        let file =
            file.with_context(|| format!("cannot keep a record in {}", records.display()))?;
        let tuning = Self { system: system.clone(), record, file };
        let mut count = 0;
        for KnobChange { knob, to, .. } in &tuning.record.changes {
            match knob.set(system, to) {
                Ok(()) => count += 1,
                // The kernel places many interrupts itself.
                Err(_) if matches!(knob, Knob::Interrupt(_)) => {}
                Err(error) => Err(error).context(format!(
                    "--tune needs root and a writable /sys, and cannot set {} to {to}",
                    system.path(knob.path()).display()
                ))?,
            }
        }
        tracing::info!("tuned the host; settings changed: {count}");
        Ok(tuning)
    }

    /// Undoes what workers that were killed have left.
    pub fn recover(system: &System, records: &Path) {
        let here = TuningRecord::here(system, Vec::new());
        for path in fs::read_dir(records).into_iter().flatten().flatten().map(|f| f.path()) {
            let Some((_lock, record)) = abandoned(&path) else { continue };
            if record.host != here.host {
                continue;
            }
            if record.boot != here.boot || record.undo(system) {
                tracing::info!("the tuning of a worker that was killed is undone");
                let _ = fs::remove_file(path);
            }
        }
    }
}

impl Drop for Tuning {
    fn drop(&mut self) {
        let is_undone = self.record.undo(&self.system);
        self.file.disable_cleanup(!is_undone);
    }
}

impl TuningRecord {
    fn here(system: &System, changes: Vec<KnobChange>) -> Self {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        Self { host, boot: system.read("proc/sys/kernel/random/boot_id"), changes }
    }

    fn keep_in(&self, records: &Path) -> io::Result<NamedTempFile> {
        fs::create_dir_all(records)?;
        let mut file = tempfile::Builder::new().prefix("").suffix(".json").tempfile_in(records)?;
        file.as_file().lock()?;
        file.write_all(&serde_json::to_vec(self)?)?;
        Ok(file)
    }

    /// Whether it all went back. What someone else has set since is left as they want it.
    fn undo(&self, system: &System) -> bool {
        let mut is_whole = true;
        for KnobChange { knob, from, to } in self.changes.iter().rev() {
            if knob.get(system).as_ref() == Some(to)
                && let Err(error) = knob.set(system, from)
            {
                let path = system.path(knob.path());
                tracing::warn!("cannot set {} back to {from}: {error}", path.display());
                is_whole = false;
            }
        }
        is_whole
    }
}

fn abandoned(path: &Path) -> Option<(File, TuningRecord)> {
    // NFS locks only a file that is open for writing.
    let file = File::options().read(true).write(true).open(path).ok()?;
    file.try_lock().ok()?;
    let record = serde_json::from_reader(io::BufReader::new(&file)).ok()?;
    Some((file, record))
}

fn changes(system: &System, topology: &Topology, spare: &Cpus) -> Vec<KnobChange> {
    let threads = topology.threads();
    let governors = threads.iter().map(|cpu| (Knob::Governor(*cpu), "performance"));
    let fixed = governors.chain([(Knob::NoTurbo, "1"), (Knob::Boost, "0"), (Knob::Watchdog, "0")]);
    let elsewhere = |number| {
        let knob = Knob::Interrupt(number);
        let others = topology.apart(&knob.get(system)?.parse().ok()?);
        Some((knob, [&others, spare].into_iter().find(|cpus| !cpus.is_empty())?.to_string()))
    };
    let interrupts = system.numbered("proc/irq", "").into_iter().filter_map(elsewhere);
    let wanted = fixed.map(|(knob, to)| (knob, to.to_owned())).chain(interrupts);
    let change =
        |(knob, to): (Knob, String)| Some(KnobChange { knob, from: knob.get(system)?, to });
    wanted.filter_map(change).filter(|change| change.from != change.to).collect()
}

#[cfg(test)]
mod tests {
    use super::{super::system::Fake, *};

    const WATCHED: [Knob; 6] = [
        Knob::Governor(0),
        Knob::Governor(3),
        Knob::Governor(7),
        Knob::NoTurbo,
        Knob::Interrupt(9),
        Knob::Interrupt(24),
    ];
    const PLAIN: &str = "powersave powersave powersave 0 0-7 3";
    const TUNED: &str = "powersave performance performance 1 0-2,4-6 0";

    fn server() -> Fake {
        let server = Fake::server();
        server.write(&Knob::Interrupt(9).path(), "0-7");
        server.write(&Knob::Interrupt(24).path(), "3");
        server
    }

    fn tune(server: &Fake) -> Result<Tuning> {
        let spare = "0".parse().unwrap();
        Tuning::apply(&server.system, &server.topology("3"), &spare, &server.system.path("records"))
    }

    fn state(server: &Fake) -> String {
        WATCHED.map(|knob| knob.get(&server.system).unwrap()).join(" ")
    }

    /// How many records are left afterwards.
    fn recover(server: &Fake) -> usize {
        Tuning::recover(&server.system, &server.system.path("records"));
        fs::read_dir(server.system.path("records")).unwrap().count()
    }

    fn crash(tuning: Tuning) {
        tuning.file.as_file().unlock().unwrap();
        std::mem::forget(tuning);
    }

    #[test]
    fn it_is_undone_at_the_end_except_for_what_someone_else_has_set() {
        let server = server();
        let tuning = tune(&server).unwrap();
        assert_eq!((recover(&server), state(&server)), (1, TUNED.into()));
        server.write(&Knob::Governor(3).path(), "ondemand");
        drop(tuning);
        assert_eq!(state(&server), "powersave ondemand powersave 0 0-7 3");
        assert_eq!(recover(&server), 0);
    }

    #[test]
    fn a_crash_is_undone_unless_the_host_has_rebooted() {
        let server = server();
        crash(tune(&server).unwrap());
        assert_eq!((recover(&server), state(&server)), (0, PLAIN.into()));
        crash(tune(&server).unwrap());
        server.write("proc/sys/kernel/random/boot_id", "second");
        assert_eq!((recover(&server), state(&server)), (0, TUNED.into()));
    }

    #[test]
    fn a_record_that_is_cut_short_changes_nothing() {
        let server = server();
        let tuning = tune(&server).unwrap();
        let (path, record) = (tuning.file.path().to_owned(), fs::read(&tuning.file).unwrap());
        crash(tuning);
        for length in 0..record.len() {
            fs::write(&path, &record[..length]).unwrap();
            assert_eq!((recover(&server), state(&server)), (1, TUNED.into()));
        }
    }

    #[test]
    fn a_setting_that_is_refused_undoes_the_others() {
        let server = server();
        // Even root can only read this file.
        std::os::unix::fs::symlink("/proc/version", server.system.path(Knob::Watchdog.path()))
            .unwrap();
        let error = tune(&server).err().unwrap().to_string();
        assert!(error.contains("needs root") && error.contains("nmi_watchdog"), "{error}");
        assert_eq!(state(&server), PLAIN);
    }
}
