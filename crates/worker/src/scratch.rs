//! A worker's directories under `TMPDIR`. Each belongs to a launcher, which removes it even when
//! the worker is killed.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, chown},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::{
    helper,
    launcher::{Confinement, Launcher},
    task_user::TaskUser,
};

/// A new directory that only its owner can enter.
pub fn directory() -> Result<TempDir> {
    let private = Permissions::from_mode(0o700);
    let directory = tempfile::Builder::new().prefix("perfsect-").permissions(private).tempdir();
    directory.context("cannot make a scratch directory; check TMPDIR")
}

/// Makes the tasks' user, if there is one, the owner of a directory.
pub fn give(directory: &Path, user: Option<&TaskUser>) -> Result<()> {
    let Some(TaskUser { name, ids, .. }) = user else { return Ok(()) };
    chown(directory, Some(ids.uid), Some(ids.gid))
        .with_context(|| format!("cannot give {} to {name}; check TMPDIR", directory.display()))
}

/// What all of a worker's tasks share. They can read it, and write only to the workshops.
pub struct SharedScratch {
    pub directory: PathBuf,
    pub workshops: PathBuf,
    /// This program, where a task can run it.
    pub program: String,
    /// Runs commands as the worker's own user.
    pub launcher: Launcher,
}

impl SharedScratch {
    pub fn new(user: Option<&TaskUser>) -> Result<Self> {
        let made = directory()?;
        let launcher = Launcher::start(made.path(), &Confinement::default())?;
        let directory = made.keep();
        let (workshops, mut program) = (directory.join("w"), helper::own_program());
        fs::create_dir(&workshops)?;
        give(&workshops, user)?;
        if let Some(user) = user {
            // What the worker lays out here is for another user to read.
            rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
            let copy = directory.join("perfsect");
            fs::copy(program, &copy).context("cannot copy perfsect for its tasks; check TMPDIR")?;
            fs::set_permissions(&copy, Permissions::from_mode(0o755))?;
            chown(&directory, None, Some(user.ids.gid))?;
            fs::set_permissions(&directory, Permissions::from_mode(0o750))?;
            user.with(|| fs::metadata(&copy))?.with_context(|| {
                format!("tasks run as {}, who cannot enter TMPDIR; set it to /tmp", user.name)
            })?;
            program = copy.display().to_string();
        }
        Ok(Self { directory, workshops, program, launcher })
    }
}
