//! Collects the dumps that GCC writes beside a compile's output.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// The files whose names GCC derives from one auxiliary name.
pub struct AuxiliaryFiles {
    directory: PathBuf,
    start: String,
    /// How the names end of those that were there before the compile.
    old: BTreeSet<String>,
}

impl AuxiliaryFiles {
    pub fn before(compile_directory: &Path, name: &str) -> io::Result<Self> {
        let (directory, stem) = name.split_at(name.rfind('/').map_or(0, |at| at + 1));
        let directory = compile_directory.join(directory);
        fs::create_dir_all(&directory)?;
        let files = Self { directory, start: format!("{stem}."), old: BTreeSet::new() };
        Ok(Self { old: files.endings()?, ..files })
    }

    fn endings(&self) -> io::Result<BTreeSet<String>> {
        let names = fs::read_dir(&self.directory)?.flatten().map(|entry| entry.file_name());
        let ending = |name: OsString| Some(name.to_str()?.strip_prefix(&self.start)?.to_owned());
        Ok(names.filter_map(ending).collect())
    }

    pub fn move_new_ones(self, dumps: &Path) -> io::Result<()> {
        for ending in self.endings()?.difference(&self.old) {
            let from = self.directory.join(format!("{}{ending}", self.start));
            let to = dumps.join(format!("d.{ending}"));
            // The two directories may be on different file systems.
            fs::rename(&from, &to).or_else(|_| fs::copy(&from, &to).and(fs::remove_file(&from)))?;
        }
        Ok(())
    }
}
