//! The output folder: safe names, the legend, and the rule that only our own files are replaced.
//!
//! Files are created exclusively. The legend records each with its size and time, and a later dump
//! removes only those that still match it. Nothing is touched before the first file is due.

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use super::DumpError;

const LEGEND: &str = "legend.tsv";
const PAGE: &str = "report.html";
const HEADER: &str = "file\tfunction\tsymbol\tpass\tnote\tperfsect-stamp";
/// Leaves room for a hash and an extension within the usual limit of 255 bytes.
const MAX_NAME: usize = 100;

/// One harmless path component, which neither hides nor looks like an option.
pub(super) fn safe(name: &str) -> String {
    let keep = |(i, c): (usize, char)| {
        if c.is_ascii_alphanumeric() || i > 0 && "-.".contains(c) { c } else { '_' }
    };
    name.chars().take(MAX_NAME).enumerate().map(keep).collect()
}

/// Gives each symbol its own directory, even where the file system ignores case.
#[derive(Default)]
pub(super) struct FolderNames(HashSet<String>);

impl FolderNames {
    /// No symbol gets a name with `@`.
    pub const MODULE: &str = "@module";

    pub fn directory(&mut self, symbol: &str) -> String {
        let plain = safe(symbol);
        let is_ours = [LEGEND, PAGE].iter().any(|own| plain.eq_ignore_ascii_case(own));
        let usable = plain == symbol && !plain.is_empty() && !is_ours;
        if usable && self.0.insert(plain.to_lowercase()) {
            return plain;
        }
        format!("{plain}+{:016x}", xxh3_64(symbol.as_bytes()))
    }
}

/// A file being written.
pub(super) struct LegendEntry {
    file: File,
    name: String,
    path: PathBuf,
}

impl LegendEntry {
    pub fn write(&mut self, text: &[u8]) -> Result<(), DumpError> {
        self.file.write_all(text).map_err(DumpError::at(&self.path))
    }

    pub fn discard(self) -> Result<(), DumpError> {
        fs::remove_file(&self.path).map_err(DumpError::at(&self.path))
    }
}

pub(super) struct DumpFolder {
    root: PathBuf,
    legend_path: PathBuf,
    legend: Option<BufWriter<File>>,
    directories: HashSet<String>,
    files: usize,
    bytes: u64,
}

impl DumpFolder {
    pub fn new(root: &Path) -> Self {
        let (root, legend_path) = (root.to_owned(), root.join(LEGEND));
        Self { root, legend_path, legend: None, directories: HashSet::new(), files: 0, bytes: 0 }
    }

    /// `name` is `directory/file`.
    pub fn create(&mut self, name: String) -> Result<LegendEntry, DumpError> {
        self.legend()?;
        let directory = name.split('/').next().unwrap_or_default();
        if !self.directories.contains(directory) {
            let path = self.root.join(directory);
            if !is_directory(&path) {
                fs::create_dir(&path).map_err(DumpError::at(&path))?;
            }
            self.directories.insert(directory.to_owned());
        }
        let path = self.root.join(&name);
        let file = File::create_new(&path).map_err(DumpError::at(&path))?;
        Ok(LegendEntry { file, name, path })
    }

    /// `about` holds the legend's columns from `function` to `note`.
    pub fn record(&mut self, entry: LegendEntry, about: [&str; 4]) -> Result<(), DumpError> {
        let metadata = entry.file.metadata().map_err(DumpError::at(&entry.path))?;
        self.files += 1;
        self.bytes += metadata.len();
        let about = about.map(|cell| cell.replace(char::is_control, " ")).join("\t");
        // Flushed, so that the next dump can replace one that was interrupted.
        let legend = self.legend()?;
        writeln!(legend, "{}\t{about}\t{}", entry.name, stamp(&metadata))
            .and_then(|()| legend.flush())
            .map_err(DumpError::at(&self.legend_path))
    }

    /// The legend's path, and the number and size of the files in it.
    pub fn finish(self) -> (PathBuf, usize, u64) {
        (self.legend_path, self.files, self.bytes)
    }

    fn legend(&mut self) -> Result<&mut BufWriter<File>, DumpError> {
        let legend = match self.legend.take() {
            Some(legend) => legend,
            None => {
                fs::create_dir_all(&self.root).map_err(DumpError::at(&self.root))?;
                self.remove_earlier_dump()?;
                let mut legend = BufWriter::new(
                    File::create_new(&self.legend_path)
                        .map_err(DumpError::at(&self.legend_path))?,
                );
                writeln!(legend, "{HEADER}").map_err(DumpError::at(&self.legend_path))?;
                legend
            }
        };
        Ok(self.legend.insert(legend))
    }

    /// All or nothing: an edited file would otherwise end up among dumps of another compile.
    fn remove_earlier_dump(&self) -> Result<(), DumpError> {
        if fs::symlink_metadata(&self.legend_path).is_err() {
            return Ok(());
        }
        self.each_listed(|path, untouched| {
            if untouched { Ok(()) } else { Err(DumpError::InTheWay(path.to_owned())) }
        })?;
        self.each_listed(|path, _| {
            fs::remove_file(path).map_err(DumpError::at(path))?;
            // Fails, as it should, while anything else is in there.
            let _ = path.parent().map(fs::remove_dir);
            Ok(())
        })?;
        fs::remove_file(&self.legend_path).map_err(DumpError::at(&self.legend_path))
    }

    /// Visits the files of the legend that still exist, and says whether each is as it was written.
    fn each_listed(
        &self,
        visit: impl Fn(&Path, bool) -> Result<(), DumpError>,
    ) -> Result<(), DumpError> {
        let foreign = || DumpError::InTheWay(self.legend_path.clone());
        let mut rows =
            BufReader::new(File::open(&self.legend_path).map_err(|_| foreign())?).lines();
        if rows.next().and_then(io::Result::ok).as_deref() != Some(HEADER) {
            return Err(foreign());
        }
        for row in rows {
            let row = row.map_err(|_| foreign())?;
            let name = Path::new(row.split('\t').next().unwrap_or_default());
            let is_in_place = match name.components().collect::<Vec<_>>()[..] {
                [Component::Normal(page)] if page == PAGE => true,
                [Component::Normal(directory), Component::Normal(_)] => {
                    is_directory(&self.root.join(directory))
                }
                _ => return Err(foreign()),
            };
            let path = self.root.join(name);
            if let Ok(metadata) = fs::symlink_metadata(&path) {
                let ours = is_in_place && row.rsplit('\t').next() == Some(&stamp(&metadata));
                visit(&path, ours)?;
            }
        }
        Ok(())
    }
}

/// What the legend says of one file.
pub(super) struct LegendRow {
    pub file: String,
    pub function: String,
    pub pass: String,
    pub note: String,
    pub bytes: u64,
}

impl LegendRow {
    fn parse(line: &str) -> Option<Self> {
        let [file, function, _, pass, note, stamp] = line.split('\t').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let bytes = stamp.split('@').next()?.parse().ok()?;
        let [file, function, pass, note] = [file, function, pass, note].map(String::from);
        Some(Self { file, function, pass, note, bytes })
    }

    pub fn directory(&self) -> &str {
        self.file.split('/').next().unwrap_or_default()
    }
}

pub(super) fn rows(
    legend: &Path,
) -> Result<impl Iterator<Item = Result<LegendRow, DumpError>>, DumpError> {
    let lines = BufReader::new(File::open(legend).map_err(DumpError::at(legend))?).lines().skip(1);
    Ok(lines.map(|line| {
        let row = LegendRow::parse(&line.map_err(DumpError::at(legend))?);
        row.ok_or_else(|| DumpError::InTheWay(legend.to_owned()))
    }))
}

/// Writes the page into a finished dump and lists it, so that the next dump replaces it.
pub(super) fn add_page(root: &Path, text: &str) -> Result<PathBuf, DumpError> {
    let (path, legend) = (root.join(PAGE), root.join(LEGEND));
    let mut file = File::create_new(&path).map_err(DumpError::at(&path))?;
    file.write_all(text.as_bytes()).map_err(DumpError::at(&path))?;
    let stamp = stamp(&file.metadata().map_err(DumpError::at(&path))?);
    let list = |mut legend: File| writeln!(legend, "{PAGE}\t\t\t\t\t{stamp}");
    File::options().append(true).open(&legend).and_then(list).map_err(DumpError::at(&legend))?;
    Ok(path)
}

/// A link to a directory is not one.
fn is_directory(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|metadata| metadata.is_dir())
}

fn stamp(metadata: &Metadata) -> String {
    format!("{}@{}.{:09}", metadata.len(), metadata.mtime(), metadata.mtime_nsec())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]
        #[test]
        fn directories_are_safe_and_distinct(symbols in prop::collection::hash_set(r"[aA./\\\x00é -]{0,3}|x{300}[ab]|legend\.tsv|report\.html|@module", 1..30)) {
            let mut names = FolderNames::default();
            let mut seen = HashSet::from([LEGEND.to_owned(), PAGE.to_owned(), FolderNames::MODULE.to_owned()]);
            for symbol in symbols {
                let name = names.directory(&symbol);
                prop_assert!(name.len() < 128 && !name.starts_with(['.', '-']) && !name.contains(['/', '\\', '\0', ' ']));
                prop_assert!(seen.insert(name.to_lowercase()), "{name}");
            }
        }
    }
}
