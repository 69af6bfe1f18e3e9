//! The user that a worker which is root runs its tasks as.
//!
//! Commands become that user for good. The worker's own code also works in their directories, where
//! a symlink could lead it anywhere. So each task's thread has only that user's rights to files,
//! except inside the [`Store`](perfsect_store::Store), whose blobs are checked against their names.

use std::{ffi::CString, fs, io, path::Path};

use anyhow::{Context, Result, bail, ensure};
use nix::unistd;
use perfsect_store::{Acting, User};
use rustix::{process::Gid, thread::set_thread_groups};
use serde::{Deserialize, Serialize};

const DEFAULT: &str = "nobody";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskUser {
    pub(crate) name: String,
    pub(crate) ids: User,
    groups: Vec<u32>,
}

impl TaskUser {
    /// `asked` is a name, or `UID:GID` for an account that no database lists. None means that tasks
    /// run as this process does.
    pub fn choose(asked: Option<&str>) -> Result<Option<Self>> {
        let own = unistd::geteuid();
        let Some(name) = asked.or(own.is_root().then_some(DEFAULT)) else { return Ok(None) };
        let user = Self::find(name)?;
        if user.ids.uid == own.as_raw() {
            return Ok(None);
        }
        ensure!(own.is_root(), "only root can run tasks as {name}; leave --task-user out");
        user.with(|| ()).with_context(|| {
            format!("cannot become {name}; give another --task-user, which may be root")
        })?;
        Ok(Some(user))
    }

    fn find(name: &str) -> Result<Self> {
        // To the kernel, the highest number means "no change".
        let number = |text: &str| text.parse().ok().filter(|id| *id != u32::MAX);
        if let Some((uid, gid)) = name.split_once(':').and_then(|(u, g)| number(u).zip(number(g))) {
            return Ok(Self { name: name.into(), ids: User { uid, gid }, groups: Vec::new() });
        }
        let account = match number(name) {
            Some(uid) => unistd::User::from_uid(uid.into()),
            None => unistd::User::from_name(name),
        };
        let Ok(Some(account)) = account else {
            bail!("there is no user {name}; give --task-user a user's name, or UID:GID");
        };
        let groups = unistd::getgrouplist(&CString::new(account.name.as_str())?, account.gid)?;
        Ok(Self {
            name: account.name,
            ids: User { uid: account.uid.as_raw(), gid: account.gid.as_raw() },
            groups: groups.into_iter().map(unistd::Gid::as_raw).collect(),
        })
    }

    /// Gives the calling thread this user's rights to files for a while, and its groups for good.
    pub(crate) fn act(&self) -> io::Result<Acting> {
        set_thread_groups(&Vec::from_iter(self.groups.iter().copied().map(Gid::from_raw)))?;
        self.ids.act()
    }

    /// Does something with this user's rights to files.
    pub(crate) fn with<T: Send>(&self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        let act = || self.act().map(|_acting| work());
        std::thread::scope(|scope| scope.spawn(act).join().expect("it does not panic"))
    }

    /// Fails if tasks could read one of the `secrets`, or change the worker's `state`.
    pub(crate) fn check_kept_out(
        &self,
        secrets: &[impl AsRef<Path> + Sync],
        state: &Path,
    ) -> Result<()> {
        let name = &self.name;
        self.with(|| {
            // Opening a pipe could block, and what the worker has read from one is gone.
            for secret in secrets.iter().map(AsRef::as_ref).filter(|secret| secret.is_file()) {
                ensure!(
                    fs::File::open(secret).is_err(),
                    "tasks run as {name}, who can read {}; give it to root, with mode 600",
                    secret.display()
                );
            }
            let inner =
                fs::read_dir(state).into_iter().flatten().flatten().map(|entry| entry.path());
            for directory in inner.chain([state.to_owned()]) {
                ensure!(
                    tempfile::tempfile_in(&directory).is_err(),
                    "tasks run as {name}, who can write to {}; give --state a directory of \
                     root's, with mode 700",
                    directory.display()
                );
            }
            Ok(())
        })?
    }
}
