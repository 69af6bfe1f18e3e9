//! The directory of `--state`, and a coordinator's claim to it.

use std::{
    env,
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

const LOCK: &str = "lock";

/// The state directory of a client or a coordinator.
pub fn directory(given: Option<&Path>) -> Result<PathBuf> {
    make(given, "XDG_STATE_HOME", ".local/state")
}

/// The state directory of a worker, which is only a cache.
pub fn cache(given: Option<&Path>) -> Result<PathBuf> {
    make(given, "XDG_CACHE_HOME", ".cache")
}

/// Makes the directory if need be. It will hold the user's sources, so a new one is private.
fn make(given: Option<&Path>, variable: &str, in_home: &str) -> Result<PathBuf> {
    let base = env::var_os(variable).map(PathBuf::from).filter(|base| base.is_absolute());
    let base = base.or_else(|| Some(env::home_dir()?.join(in_home)));
    let path = given.map(Path::to_owned).or(base.map(|base| base.join("perfsect")));
    let path = path.context("there is no home directory; give --state")?;
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&path);
    made.and_then(|()| path.canonicalize())
        .with_context(|| format!("cannot keep state in {}; choose another --state", path.display()))
}

/// A coordinator's hold on its state directory, which ends with its process at the latest.
pub struct Claim {
    _lock: File,
}

impl Claim {
    /// The claim, or else the address of the coordinator that has it.
    pub fn new(state: &Path, address: &str) -> io::Result<Result<Self, String>> {
        let path = state.join(LOCK);
        let mut lock = File::options().create(true).append(true).open(&path)?;
        if lock.try_lock().is_err() {
            return Ok(Err(fs::read_to_string(path)?));
        }
        lock.set_len(0)?;
        lock.write_all(address.as_bytes())?;
        Ok(Ok(Self { _lock: lock }))
    }

    pub fn is_held(state: &Path) -> bool {
        File::open(state.join(LOCK)).is_ok_and(|lock| lock.try_lock_shared().is_err())
    }
}
