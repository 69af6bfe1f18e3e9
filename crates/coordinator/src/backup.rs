//! A backup is a tar archive: `format`, each blob as `blobs/DIGEST`, and last the journal's records
//! as `journal/DIGEST`. So every byte is checked on import, and one that is cut short has no
//! journal. It does not depend on how sled or the store lay out their files.

use std::{
    io::{self, Read, Write},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use perfsect_model::Digest;
use perfsect_store::Store;
use tar::{Archive, Builder, Header};

use crate::{
    BLOBS,
    journal::{FORMAT, Journal, READABLE_FORMATS},
};

/// A copy of the journal at one moment. No blob is deleted while this value exists.
pub struct Snapshot {
    store: Store,
    digest: Digest,
    size: u64,
    records: Box<dyn Read + Send>,
    _hold: Arc<()>,
}

impl Snapshot {
    pub fn take(journal: &Journal, store: &Store, hold: Arc<()>) -> Result<Self> {
        let mut writer = io::BufWriter::new(store.writer()?);
        journal.dump(&mut writer)?;
        let digest = writer.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?;
        let (size, records) = (store.size(digest)?, Box::new(store.reader(digest)?));
        // The open file stays readable after its removal, and a crash leaves nothing behind.
        store.remove(digest);
        Ok(Self { store: store.clone(), digest, size, records, _hold: hold })
    }

    pub fn export(self, to: impl Write) -> io::Result<()> {
        let mut archive = Builder::new(to);
        let mut add = |name: String, size: u64, data: &mut dyn Read| {
            let mut header = Header::new_gnu();
            header.set_size(size);
            header.set_mode(0o600);
            archive.append_data(&mut header, name, data)
        };
        let format = format!("{FORMAT}\n");
        add("format".into(), format.len() as u64, &mut format.as_bytes())?;
        for (blob, file) in self.store.list()? {
            add(format!("blobs/{blob}"), file.len(), &mut self.store.reader(blob)?)?;
        }
        add(format!("journal/{}", self.digest), self.size, &mut { self.records })?;
        archive.into_inner()?.flush()
    }
}

/// Restores a backup into a state directory that has no journal, and returns how many
/// investigations it has. The journal appears only once all of the backup has been checked.
pub fn import(from: impl Read, state: &Path) -> Result<usize> {
    Journal::check_absent(state)?;
    let mut archive = Archive::new(from);
    let mut members = archive.entries()?;
    let first = members.next().and_then(Result::ok).filter(|m| *m.path_bytes() == *b"format");
    let first = first.context("it is not a backup; give what `perfsect export` wrote, unpacked")?;
    let format: Option<u32> =
        io::read_to_string(first.take(20)).ok().and_then(|text| text.trim().parse().ok());
    let format = format.context("it is damaged or cut short")?;
    ensure!(
        READABLE_FORMATS.contains(&format),
        "it is in format {format}, and this release reads formats up to {FORMAT}; upgrade perfsect"
    );
    let store = Store::open(&state.join(BLOBS))?;
    for member in members {
        let mut member = member.context("it is damaged")?;
        let name = String::from_utf8_lossy(&member.path_bytes()).into_owned();
        let parts = name.split_once('/').map(|(kind, digest)| (kind, digest.parse::<Digest>()));
        let Some((kind @ ("blobs" | "journal"), Ok(digest))) = parts else {
            bail!("it holds {name:?}, which no backup does");
        };
        store.check_room(member.size())?;
        let mut writer = store.writer()?;
        io::copy(&mut member, &mut writer)?;
        writer.finish_as(digest).context("it is damaged or cut short")?;
        store.sync_later([digest]);
        if kind == "journal" {
            let records = store.reader(digest)?;
            store.remove(digest);
            return Journal::restore(state, store, io::BufReader::new(records));
        }
    }
    bail!("it is cut short")
}

#[cfg(test)]
mod tests {
    use perfsect_testing::seeded;
    use proptest::{prelude::*, sample::Index};

    use super::*;
    use crate::farm::simulation::{plain_spec, storage};

    const BLOB: &[u8] = &[7; 700];

    /// A backup of one investigation and one blob, and the dump of its journal.
    fn backup() -> (Vec<u8>, Vec<u8>) {
        let (_directory, journal, store) = storage();
        let (mut archive, mut dump) = (Vec::new(), Vec::new());
        journal.begin(&plain_spec(), None).unwrap();
        store.put(BLOB).unwrap();
        journal.dump(&mut dump).unwrap();
        Snapshot::take(&journal, &store, Arc::default()).unwrap().export(&mut archive).unwrap();
        (archive, dump)
    }

    #[test]
    fn a_damaged_backup_is_restored_whole_or_makes_no_journal() {
        let (whole, _) = backup();
        proptest!(seeded(48), |(at: Index, flipped in prop::option::of(1..=255u8))| {
            let (mut archive, state) = (whole.clone(), tempfile::tempdir().unwrap());
            // Past the end of the journal there are only zeros.
            let at = at.index(whole.iter().rposition(|byte| *byte != 0).unwrap() + 1);
            match flipped {
                Some(bits) => archive[at] ^= bits,
                None => archive.truncate(at),
            }
            match import(&archive[..], state.path()).map_err(|error| error.to_string()) {
                Ok(count) => {
                    let blob = Store::open(&state.path().join(BLOBS))?.get(Digest::of(BLOB))?;
                    prop_assert!(flipped.is_some() && count == 1 && blob == BLOB);
                }
                Err(error) => {
                    let causes = ["damaged", "cut short", "not a backup"];
                    prop_assert!(causes.iter().any(|cause| error.contains(cause)), "{}", error);
                    prop_assert!(Journal::check_absent(state.path()).is_ok());
                }
            }
        });
    }

    #[test]
    fn a_backup_of_an_older_format_is_restored_and_one_of_a_newer_is_refused() {
        let import_as = |format: u32| {
            let ((mut archive, _), state) = (backup(), tempfile::tempdir().unwrap());
            // The first member's text follows its header of 512 bytes.
            archive[512] = b'0' + format as u8;
            import(&archive[..], state.path()).map_err(|error| error.to_string())
        };
        assert_eq!(import_as(1), Ok(1));
        assert!(import_as(FORMAT + 1).unwrap_err().contains("upgrade perfsect"));
    }

    #[test]
    fn a_dump_that_ends_inside_a_record_is_refused() {
        let ((_, dump), (state, _, store)) = (backup(), storage());
        let error = Journal::restore(state.path(), store, &dump[..dump.len() - 1]).unwrap_err();
        assert_eq!(error.to_string(), "its journal is cut short");
    }
}
