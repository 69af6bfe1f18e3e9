//! What a client or a worker shows to a farm on a network, and what it trusts there.

use std::{
    env,
    ffi::OsString,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use anyhow::{Context, Result, anyhow, ensure};
use perfsect_client::{Error, text_file};
use perfsect_proto::{Address, Dialer, Token};

const VARIABLE: &str = "PERFSECT_TOKEN";

static FROM_ENVIRONMENT: OnceLock<OsString> = OnceLock::new();

#[derive(clap::Args, Clone)]
pub struct KeyOptions {
    /// A file with the token for an https:// or http:// farm [default: the value of PERFSECT_TOKEN]
    #[arg(long, value_name = "FILE", env = "PERFSECT_TOKEN_FILE", hide_env_values = true)]
    pub token_file: Option<PathBuf>,
    /// The ca.pem of the farm's `perfsect setup` [default: the system's authorities]
    #[arg(long, value_name = "FILE", env = "PERFSECT_CA")]
    pub ca: Option<PathBuf>,
}

impl KeyOptions {
    pub fn dialer(&self, address: &Address) -> Result<Dialer, Error> {
        let token = match address {
            Address::Unix(_) => None,
            Address::Tcp(_) => self.token().map_err(Error::Usage)?,
        };
        Dialer::new(address.clone(), token.as_ref(), self.ca.as_deref())
            .map_err(|error| Error::Usage(error.into()))
    }

    fn token(&self) -> Result<Option<Token>> {
        if let Some(file) = &self.token_file {
            return read(file).map(Some);
        }
        // A CI system gives a secret that it withholds as an empty value.
        let text = FROM_ENVIRONMENT.get().filter(|text| !text.is_empty());
        let token = text.map(|text| text.to_string_lossy().parse());
        token.transpose().map_err(|why| anyhow!("in {VARIABLE}: {why}"))
    }
}

fn read(file: &Path) -> Result<Token> {
    ensure!(
        !Token::is_in(file.as_os_str().as_bytes()),
        "--token-file takes the name of a file; put the token itself in one, or in {VARIABLE}"
    );
    text_file::parse(file).with_context(|| format!("cannot use --token-file {}", file.display()))
}

/// Keeps the token from all that this process starts, and from readers of its /proc/PID/environ.
///
/// # Safety
///
/// No other thread may be running.
pub unsafe fn take_from_environment() {
    let Some(token) = env::var_os(VARIABLE) else { return };
    // SAFETY: the value is as long as the copy just made, lies in the writable memory where the
    // kernel put it, and has no other reader.
    unsafe {
        libc::getenv(c"PERFSECT_TOKEN".as_ptr()).write_bytes(b'*', token.len());
        env::remove_var(VARIABLE);
    }
    FROM_ENVIRONMENT.get_or_init(|| token);
}
