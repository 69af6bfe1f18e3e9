//! A farm's Unix socket. Whoever reaches it may do anything, with no token, so it must lie in a
//! directory that others cannot enter.

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::{
        fd::AsRawFd,
        unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt},
    },
    path::{Path, PathBuf},
};

use tokio::net::{UnixListener, UnixStream};

#[derive(Clone, Debug)]
pub struct Socket(PathBuf);

impl Socket {
    pub fn new(path: PathBuf) -> Self {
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

    pub async fn connect(&self) -> io::Result<UnixStream> {
        if fs::metadata(self.directory())?.mode() & 0o002 != 0 {
            return Err(io::Error::other(format!(
                "any user could have made a socket in {}; put it in a private directory",
                self.directory().display()
            )));
        }
        self.stream().await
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
