//! The directory with a farm's certificate and tokens. It is flat, so that it can be one secret of
//! a cluster.

mod certificates;
mod tokens;

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io::Write,
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
pub use tokens::{Grant, TokenRole};

const PRIVATE: u32 = 0o600;
const PUBLIC: u32 = 0o644;

#[derive(Clone)]
pub struct Credentials(PathBuf);

impl Credentials {
    pub fn new(directory: PathBuf) -> Self {
        Self(directory)
    }

    /// Where a state directory has its own.
    pub fn of_state(state: &Path) -> Self {
        Self(state.join("credentials"))
    }

    pub fn directory(&self) -> &Path {
        &self.0
    }

    /// Makes a certificate for these hosts. The first time, it also makes an authority, and a token
    /// for each role in a file named after it. Returns whether this was the first time.
    pub fn set_up(&self, hosts: &[String]) -> Result<bool> {
        let request = certificates::request(hosts)?;
        let _lock = self.make()?;
        self.issue_certificate(request)?;
        self.issue_first_tokens()
    }

    /// Makes the directory if need be, and locks it.
    fn make(&self) -> Result<File> {
        if !self.0.exists() {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.0);
            made.with_context(|| format!("cannot make {}", self.0.display()))?;
            give_to_owner_of(self.0.parent().unwrap_or(&self.0), &self.0);
        }
        self.lock()
    }

    /// Two changes at once would otherwise lose one, which may be a revocation.
    fn lock(&self) -> Result<File> {
        let directory = File::open(&self.0).with_context(|| self.missing(&self.0))?;
        directory.lock()?;
        Ok(directory)
    }

    fn missing(&self, path: &Path) -> String {
        format!(
            "cannot read {}, which `perfsect setup` makes; check --state or --credentials",
            path.display()
        )
    }

    /// A coordinator reads either all of the old file or all of the new one.
    fn write(&self, name: &str, text: &str, mode: u32) -> Result<()> {
        let path = self.0.join(name);
        let write = || -> std::io::Result<()> {
            let mut draft = tempfile::NamedTempFile::new_in(&self.0)?;
            draft.write_all(text.as_bytes())?;
            draft.as_file().set_permissions(Permissions::from_mode(mode))?;
            give_to_owner_of(&self.0, draft.path());
            draft.as_file().sync_all()?;
            draft.persist(&path)?;
            File::open(&self.0)?.sync_all()
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

/// What root makes in a service's directory must stay readable for that service.
fn give_to_owner_of(directory: &Path, path: &Path) {
    if let Ok(directory) = fs::metadata(directory) {
        // Nobody but root may do this, or needs to.
        let _ = chown(path, Some(directory.uid()), Some(directory.gid()));
    }
}
