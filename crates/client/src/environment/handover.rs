//! How an embedded farm gets the values that its clients withhold from their specs. They go from
//! memory to memory, by a socket that no pool has and that the coordinator knows nothing of.

use std::{io, path::Path};

use perfsect_proto::Socket;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
};

use super::VALUES;

pub fn socket(state: &Path) -> Socket {
    Socket::new(state.join("socket/values.sock"))
}

pub fn encoded() -> Vec<u8> {
    perfsect_proto::encode(&*VALUES)
}

pub fn take_in(encoded: &[u8]) -> io::Result<()> {
    VALUES.add(&serde_json::from_slice(encoded)?);
    Ok(())
}

/// Returns once the farm has this process's values.
pub async fn send(state: &Path) -> io::Result<()> {
    let mut stream = socket(state).connect().await?;
    stream.write_all(&encoded()).await?;
    stream.shutdown().await?;
    stream.read_u8().await.map(drop)
}

pub async fn receive(listener: UnixListener) {
    let take = async |mut stream: UnixStream| {
        let mut encoded = Vec::new();
        stream.read_to_end(&mut encoded).await?;
        take_in(&encoded)?;
        stream.write_u8(0).await
    };
    // Whatever goes wrong, it is the client that reports it.
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(take(stream));
    }
}
