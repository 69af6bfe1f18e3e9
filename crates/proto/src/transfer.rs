//! Moves blobs between stores in chunks, so that memory does not grow with their size.

use std::io::{self, Read, Write};

use perfsect_model::Digest;
use perfsect_store::Store;
use tokio::{sync::mpsc, task::JoinHandle};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

use crate::{Client, wire::Chunk, wire::Digests};

const CHUNK_BYTES: u64 = 1 << 20;

/// Uploads those of the blobs that the coordinator lacks.
pub async fn upload(
    client: &mut Client,
    store: &Store,
    digests: impl IntoIterator<Item = Digest>,
) -> Result<(), Status> {
    let offered = Digests::from_iter(digests);
    if offered.digests.is_empty() {
        return Ok(());
    }
    let missing = client.missing(offered).await?.into_inner().parse()?;
    if !missing.is_empty() {
        let (chunks, reading) = send(store.clone(), missing);
        client.upload(chunks).await?;
        reading.await.map_err(io::Error::other)??;
    }
    Ok(())
}

/// Downloads those of the blobs that the store lacks.
pub async fn download(
    client: &mut Client,
    store: &Store,
    digests: impl IntoIterator<Item = Digest>,
) -> Result<(), Status> {
    let wanted: Digests = digests.into_iter().filter(|digest| !store.contains(*digest)).collect();
    if wanted.digests.is_empty() {
        return Ok(());
    }
    receive(store, client.download(wanted).await?.into_inner()).await
}

/// The chunks of these blobs. The stream ends early if one cannot be read; the handle says why.
pub fn send(
    store: Store,
    digests: Vec<Digest>,
) -> (ReceiverStream<Chunk>, JoinHandle<io::Result<()>>) {
    let (sender, receiver) = mpsc::channel(4);
    let reading = tokio::task::spawn_blocking(move || {
        for digest in digests {
            let mut reader = store.reader(digest)?;
            let mut whole = false;
            while !whole {
                let mut data = Vec::new();
                whole =
                    reader.by_ref().take(CHUNK_BYTES).read_to_end(&mut data)? as u64 != CHUNK_BYTES;
                let digest = if whole { digest.0.to_vec() } else { Vec::new() };
                sender.blocking_send(Chunk { data, digest }).map_err(io::Error::other)?;
            }
        }
        Ok(())
    });
    (ReceiverStream::new(receiver), reading)
}

/// Stores each blob of a stream that matches its digest.
pub async fn receive(store: &Store, mut chunks: Streaming<Chunk>) -> Result<(), Status> {
    let mut partial = None;
    while let Some(chunk) = chunks.message().await? {
        let mut writer = partial.take().map_or_else(|| store.writer(), Ok)?;
        writer.write_all(&chunk.data)?;
        if chunk.digest.is_empty() {
            partial = Some(writer);
        } else {
            writer.finish_as(crate::digest(&chunk.digest)?)?;
        }
    }
    Ok(())
}
