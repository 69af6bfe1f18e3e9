//! Where a farm listens. Whoever can reach it can run commands, so that is only ever a Unix socket
//! in a directory that others cannot enter.

use std::{
    fmt,
    fs::{self, DirBuilder, File},
    io,
    os::{
        fd::AsRawFd,
        unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt},
    },
    path::{Path, PathBuf},
    str::FromStr,
};

use hyper_util::rt::TokioIo;
use serde::Deserialize;
use tokio::net::{UnixListener, UnixStream};
use tonic::transport::{Channel, Endpoint};

use crate::{HEARTBEAT, MAX_MESSAGE_BYTES, SILENCE, wire::farm_client::FarmClient};

pub type Client = FarmClient<Channel>;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(PathBuf);

impl Address {
    pub fn unix(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    fn directory(&self) -> &Path {
        self.0.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."))
    }

    /// A socket's path may have only 107 bytes, so reach it through its open directory.
    fn short_path(&self) -> io::Result<(File, PathBuf)> {
        let directory = File::open(self.directory())?;
        let through = Path::new("/proc/self/fd").join(directory.as_raw_fd().to_string());
        Ok((directory, through.join(self.0.file_name().unwrap_or_default())))
    }

    async fn stream(&self) -> io::Result<UnixStream> {
        let (_directory, path) = self.short_path()?;
        UnixStream::connect(path).await
    }

    pub async fn connect(&self) -> io::Result<Client> {
        if fs::metadata(self.directory())?.mode() & 0o002 != 0 {
            return Err(io::Error::other(format!(
                "any user could have made a socket in {}; put it in a private directory",
                self.directory().display()
            )));
        }
        // One stream for one channel: a coordinator that restarts has lost our leases and watches,
        // so reconnecting silently would help nobody.
        let mut stream = Some(self.stream().await?);
        let connector = tower::service_fn(move |_| {
            let stream = stream.take().map(TokioIo::new);
            async move { stream.ok_or(io::Error::other("the coordinator has gone")) }
        });
        let channel = Endpoint::from_static("http://localhost")
            .http2_keep_alive_interval(HEARTBEAT)
            .keep_alive_timeout(SILENCE)
            .connect_with_connector(connector)
            .await
            .map_err(io::Error::other)?;
        Ok(FarmClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES))
    }

    /// Makes the directory if need be, and replaces a socket that nobody listens on.
    pub async fn listen(&self) -> io::Result<UnixListener> {
        let directory = self.directory();
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        if fs::metadata(directory)?.mode() & 0o007 != 0 {
            return Err(io::Error::other(format!(
                "other users can enter {}, and whoever reaches the socket can run commands; put it \
                 in a new directory, or one with mode 700 (750 to admit a group)",
                directory.display()
            )));
        }
        if self.stream().await.is_ok() {
            return Err(io::Error::other("another coordinator is listening there"));
        }
        if self.0.symlink_metadata().is_ok_and(|old| old.file_type().is_socket()) {
            fs::remove_file(&self.0)?;
        }
        let (_directory, path) = self.short_path()?;
        UnixListener::bind(path)
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.strip_prefix("unix:").filter(|path| !path.is_empty()) {
            Some(path) => Ok(Self(path.into())),
            None => {
                Err("expected unix:PATH. TCP needs TLS, which this release lacks; forward the \
                         socket with `ssh -L` to reach another host"
                    .to_owned())
            }
        }
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "unix:{}", self.0.display())
    }
}
