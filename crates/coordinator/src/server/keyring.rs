//! The tokens that are valid now. It follows the list on disk, so a change needs no restart.

use std::{
    collections::HashMap,
    fs,
    os::unix::fs::MetadataExt,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use perfsect_model::Digest;
use tokio::sync::watch;

use crate::credentials::{Credentials, Grant};

/// A revoked token's connections are closed within this time.
const LOOK_EVERY: Duration = Duration::from_millis(500);

/// By the token's hash. None while the list cannot be read: nobody is admitted then, because the
/// change that broke it may have been a revocation.
pub type Grants = Option<Arc<HashMap<Digest, Grant>>>;

/// Changes whenever the file or its owner does.
type FileVersion = Option<(u64, u64, i64, i64)>;

pub struct Keyring {
    credentials: Credentials,
    stamp: Mutex<FileVersion>,
    grants: watch::Sender<Grants>,
}

impl Keyring {
    pub fn open(credentials: Credentials) -> Result<Self> {
        let stamp = Mutex::new(stamp(&credentials));
        let grants = watch::Sender::new(index(credentials.grants()?));
        Ok(Self { credentials, stamp, grants })
    }

    pub fn current(&self) -> Grants {
        let mut known = self.stamp.lock().expect("no panic under this lock");
        let stamp = stamp(&self.credentials);
        let has_changed = std::mem::replace(&mut *known, stamp) != stamp;
        // A failure may pass by itself, such as a lack of file descriptors.
        if has_changed || self.grants.borrow().is_none() {
            match self.credentials.grants() {
                Ok(grants) => {
                    tracing::info!(tokens = grants.len(), "read the list of tokens");
                    self.grants.send_replace(index(grants));
                }
                Err(error) if has_changed => {
                    tracing::error!("no token is admitted until this is fixed: {error:#}");
                    self.grants.send_replace(None);
                }
                Err(_) => {}
            }
        }
        self.grants.borrow().clone()
    }

    pub fn changes(&self) -> watch::Receiver<Grants> {
        self.grants.subscribe()
    }

    /// Notices changes even while no call comes. Never ends.
    pub async fn follow(&self) {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            self.current();
        }
    }
}

fn stamp(credentials: &Credentials) -> FileVersion {
    let file = fs::metadata(credentials.list_path()).ok()?;
    Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

fn index(grants: Vec<Grant>) -> Grants {
    Some(Arc::new(grants.into_iter().map(|grant| (grant.hash, grant)).collect()))
}
