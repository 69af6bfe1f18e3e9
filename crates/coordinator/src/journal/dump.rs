//! The whole journal as a stream of bytes, for a backup.

use std::{
    io::{BufRead, Read, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use perfsect_store::{JOURNAL, Store};

use super::{Journal, disk};

/// What a dump starts with.
const DUMP: &[u8] = b"perfsect journal\n";

impl Journal {
    /// Writes each record as its tree's name, its key and its value, each after its length.
    pub fn dump(&self, to: &mut impl Write) -> Result<()> {
        self.write_queued()?;
        to.write_all(DUMP)?;
        for name in self.database.tree_names() {
            for record in &self.database.open_tree(&name)? {
                let (key, value) = record?;
                for part in [&name, &key, &value] {
                    to.write_all(&u32::try_from(part.len())?.to_le_bytes())?;
                    to.write_all(part)?;
                }
            }
        }
        Ok(())
    }

    pub fn check_absent(state: &Path) -> Result<()> {
        ensure!(
            !state.join(JOURNAL).exists(),
            "{} has a journal already, which would be lost; give a new --state",
            state.display()
        );
        Ok(())
    }

    /// Makes a state's journal from a dump, all or nothing. Returns how many investigations it has.
    pub fn restore(state: &Path, store: Store, mut dump: impl BufRead) -> Result<usize> {
        let mut start = [0; DUMP.len()];
        ensure!(dump.read_exact(&mut start).is_ok() && start == DUMP, "its journal is not one");
        let draft = tempfile::Builder::new().prefix("importing").tempdir_in(state)?;
        let name = draft.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
        let journal = Self::open_as(state, &name, store)?;
        while !dump.fill_buf()?.is_empty() {
            let mut part = || read_part(&mut dump).context("its journal is cut short");
            let (tree, key, value) = (part()?, part()?, part()?);
            journal.database.open_tree(tree)?.insert(key, value)?;
        }
        journal.flush()?;
        let count = journal.summaries.len();
        drop(journal);
        std::fs::rename(draft.path(), state.join(JOURNAL))?;
        disk::sync(state)?;
        Ok(count)
    }
}

fn read_part(dump: &mut impl Read) -> Result<Vec<u8>> {
    let (mut length, mut part) = ([0; 4], Vec::new());
    dump.read_exact(&mut length)?;
    let length = u64::from(u32::from_le_bytes(length));
    ensure!(dump.take(length).read_to_end(&mut part)? as u64 == length, "a record lacks its end");
    Ok(part)
}
