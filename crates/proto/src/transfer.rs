//! Moves blobs between stores in chunks, so that memory does not grow with their size.

use std::{
    collections::HashSet,
    io::{self, Read, Write},
    pin::pin,
    vec,
};

use futures::{Stream, StreamExt, TryStreamExt, future, stream};
use perfsect_model::Digest;
use perfsect_store::{BlobWriter, Store};
use tonic::Status;

use crate::{Client, limits, wire::Chunk, wire::Digests};

/// Small, because a coordinator holds a few for each of a thousand workers.
pub const CHUNK_BYTES: usize = 128 << 10;

/// Others write to the same disk, so its room is checked again after this much.
const RECHECK_BYTES: u64 = 4 << 20;

/// Uploads those of the blobs that the coordinator lacks.
pub async fn upload(
    client: &mut Client,
    store: &Store,
    digests: impl IntoIterator<Item = Digest>,
) -> Result<(), Status> {
    for offered in batches(digests) {
        let missing = client.missing(offered).await?.into_inner().parse()?;
        if missing.is_empty() {
            continue;
        }
        // A request's stream cannot carry an error, so it ends there and the error is kept aside.
        let (failed, failure) = std::sync::mpsc::channel();
        let chunks = send(store.clone(), missing)
            .filter_map(move |chunk| future::ready(chunk.map_err(|e| failed.send(e)).ok()));
        let uploaded = client.upload(chunks).await;
        if let Ok(error) = failure.try_recv() {
            return Err(error.into());
        }
        uploaded?;
    }
    Ok(())
}

/// Downloads those of the blobs that the store lacks.
pub async fn download(
    client: &mut Client,
    store: &Store,
    digests: impl IntoIterator<Item = Digest>,
) -> Result<(), Status> {
    for wanted in batches(digests.into_iter().filter(|digest| !store.renew(*digest))) {
        receive(store, client.download(wanted).await?.into_inner()).await?;
    }
    Ok(())
}

fn batches(digests: impl IntoIterator<Item = Digest>) -> Vec<Digests> {
    // Many files of a tree may be one blob.
    let mut seen = HashSet::new();
    let digests = Vec::from_iter(digests.into_iter().filter(|digest| seen.insert(*digest)));
    digests.chunks(limits::DIGESTS).map(|batch| batch.iter().copied().collect()).collect()
}

/// The chunks of these blobs, up to the first that cannot be read. They are read only as they are
/// asked for, so a slow receiver holds no thread.
pub fn send(store: Store, digests: Vec<Digest>) -> impl Stream<Item = io::Result<Chunk>> + Send {
    let source = ChunkReader { store, waiting: digests.into_iter(), open: None };
    let batches = stream::try_unfold(source, async |mut source: ChunkReader| {
        if source.open.is_none() && source.waiting.len() == 0 {
            return io::Result::Ok(None);
        }
        let read = move || Ok(Some((stream::iter(source.read()?).map(Ok), source)));
        tokio::task::spawn_blocking(read).await?
    });
    batches.try_flatten()
}

struct ChunkReader {
    store: Store,
    waiting: vec::IntoIter<Digest>,
    open: Option<(Digest, Box<dyn Read + Send>)>,
}

impl ChunkReader {
    /// A chunk of a large blob, or several small ones.
    fn read(&mut self) -> io::Result<Vec<Chunk>> {
        let (mut chunks, mut bytes) = (Vec::new(), 0);
        while bytes < CHUNK_BYTES && chunks.len() < 256 {
            let mut chunk = Chunk::default();
            let (digest, mut reader) = match self.open.take() {
                Some(open) => {
                    chunk.data.reserve(CHUNK_BYTES);
                    open
                }
                None => {
                    let Some(digest) = self.waiting.next() else { break };
                    let reader: Box<dyn Read + Send> = Box::new(self.store.reader(digest)?);
                    chunk.size = self.store.size(digest)?;
                    (digest, reader)
                }
            };
            bytes += reader.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk.data)?;
            if chunk.data.len() == CHUNK_BYTES {
                self.open = Some((digest, reader));
            } else {
                chunk.digest = digest.0.to_vec();
            }
            chunks.push(chunk);
        }
        Ok(chunks)
    }
}

/// Stores each blob of a stream that matches its digest.
pub async fn receive(
    store: &Store,
    chunks: impl Stream<Item = Result<Chunk, Status>>,
) -> Result<(), Status> {
    let mut chunks = pin!(chunks);
    let mut partial: Option<(BlobWriter, u64)> = None;
    while let Some(chunk) = chunks.try_next().await? {
        let before = partial.as_ref().map_or(0, |(_, bytes)| *bytes);
        let after = before + chunk.data.len() as u64;
        if after.max(chunk.size) > limits::BLOB_BYTES {
            return Err(Status::out_of_range(format!(
                "a file is larger than {} GiB, the limit; put it on the workers, and name it with \
                 --data",
                limits::BLOB_BYTES >> 30
            )));
        }
        if before == 0 || before / RECHECK_BYTES != after / RECHECK_BYTES {
            store.check_room(chunk.size).map_err(stored)?;
        }
        let writer = partial.take().map(|(writer, _)| writer);
        let mut writer = writer.map_or_else(|| store.writer(), Ok).map_err(stored)?;
        writer.write_all(&chunk.data).map_err(stored)?;
        if chunk.digest.is_empty() {
            partial = Some((writer, after));
        } else {
            writer.finish_as(crate::digest(&chunk.digest)?).map_err(stored)?;
        }
    }
    partial.map_or(Ok(()), |_| Err(Status::data_loss("a blob was cut short; send it again")))
}

fn stored(error: io::Error) -> Status {
    match error.kind() {
        io::ErrorKind::StorageFull => Status::resource_exhausted(error.to_string()),
        io::ErrorKind::InvalidData => Status::data_loss(error.to_string()),
        _ => Status::internal(format!("cannot store a blob: {error}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blob_is_named_once() {
        let [a, b] = [b"a", b"b"].map(|bytes| Digest::of(bytes));
        assert_eq!(batches([a, b, a]), [Digests::from_iter([a, b])]);
    }

    #[tokio::test]
    async fn blobs_of_any_size_arrive_whole_and_corrupt_ones_never() {
        let directory = tempfile::tempdir().unwrap();
        let [from, to] = ["a", "b"].map(|name| Store::open(&directory.path().join(name)).unwrap());
        let sizes = [0, 1, CHUNK_BYTES - 1, CHUNK_BYTES, 2 * CHUNK_BYTES + 1];
        let digests = sizes.map(|size| from.put(&vec![7; size]).unwrap());
        receive(&to, send(from.clone(), digests.into()).err_into()).await.unwrap();
        assert_eq!(digests.map(|digest| to.get(digest).unwrap().len()), sizes);

        let corrupt = from.put(b"code").unwrap();
        let hex = corrupt.to_string();
        std::fs::write(from.directory().join(&hex[..2]).join(&hex[2..]), "cone").unwrap();
        let error = receive(&to, send(from, vec![corrupt]).err_into()).await.unwrap_err();
        assert!(error.message().contains("corrupt") && !to.contains(corrupt));
    }
}
