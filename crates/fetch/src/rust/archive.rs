//! Rust's installers. Each is a tar file, with the files to install under `NAME/COMPONENT/`.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::{Component, PathBuf},
};

use lzma_rust2::XzReader;
use perfsect_model::{Entry, TREE, Tree};
use perfsect_store::Store;
use tar::EntryType;

/// A component has under 1 GB.
const LARGEST: u64 = 8 << 30;
const INSTALLED: [&str; 3] = ["bin", "lib", "libexec"];

pub fn unpack(archive: File, store: &Store, tree: &mut Tree) -> io::Result<()> {
    let mut archive = tar::Archive::new(XzReader::new(BufReader::new(archive), true).take(LARGEST));
    for member in archive.entries()? {
        let mut member = member?;
        let path: PathBuf = member.path()?.components().skip(2).collect();
        if !path.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(io::Error::other(format!("{} leads out of it", path.display())));
        }
        if !INSTALLED.iter().any(|top| path.starts_with(top)) {
            continue;
        }
        let entry = match member.header().entry_type() {
            EntryType::Regular => {
                let mut writer = store.writer()?;
                io::copy(&mut member, &mut writer)?;
                let is_executable = member.header().mode()? & 0o100 != 0;
                (if is_executable { Entry::Executable } else { Entry::File })(writer.finish()?)
            }
            EntryType::Symlink => {
                Entry::Symlink(member.link_name()?.unwrap_or_default().display().to_string())
            }
            _ => continue,
        };
        tree.insert(format!("{TREE}/{}", path.display()), entry);
    }
    // The checksum follows the end of the tar file.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop)
}
