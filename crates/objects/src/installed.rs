//! Tells that a program is a link's product after `strip`, `objcopy` or an installer has been at it.
//!
//! Those drop what is never loaded, and may change where the loader looks for libraries. Any other
//! change makes it another program.

use std::ops::Range;

use object::{Object, ObjectSection, SectionFlags, elf};
use serde::{Deserialize, Serialize};

use crate::{Error, hash::Fields};

/// What such tools add or write anew, and no program reads.
const REWRITTEN: [&str; 7] = [
    ".symtab",
    ".strtab",
    ".shstrtab",
    ".comment",
    ".gnu_debuglink",
    ".gnu_debugaltlink",
    ".gnu_debugdata",
];
const DT_RPATH: u64 = 15;
const DT_RUNPATH: u64 = 29;

/// The directories that a file names for its libraries.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LibraryPath {
    Absent,
    Rpath(String),
    Runpath(String),
}

/// Equal for two files if one may be the other, installed. None for a file without sections.
pub fn installation_key(file: &[u8]) -> Option<[u8; 32]> {
    let (object, mut fields) = (object::File::parse(file).ok()?, Fields::default());
    let mut loaded = object.sections().filter(is_loaded).peekable();
    loaded.peek()?;
    for section in loaded {
        let name = section.name().ok()?;
        fields.bytes(name.as_bytes()).number(section.address()).number(section.size());
        if ![".dynamic", ".dynstr"].contains(&name) {
            fields.bytes(section.data().ok()?);
        }
    }
    fields.number(object.entry());
    Some(fields.finish())
}

/// The library path of `installed`, if that and what stripping removes are all that set it apart from
/// `linked`. The two have the same [`installation_key`].
pub fn installed_from(installed: &[u8], linked: &[u8]) -> Option<LibraryPath> {
    let (ours, theirs) = (object::File::parse(installed).ok()?, object::File::parse(linked).ok()?);
    for section in ours.sections().filter(|section| !is_loaded(section)) {
        let name = section.name().ok()?;
        let is_kept =
            || theirs.section_by_name(name).is_some_and(|own| own.data() == section.data());
        let is_debug = name.starts_with(".debug") || name.starts_with(".zdebug");
        (REWRITTEN.contains(&name) || is_debug || is_kept()).then_some(())?;
    }
    // A payload may be appended, and found by its distance from the end.
    let ends = ours.sections().filter_map(|section| section.file_range());
    let end = ends.map(|(start, size)| start + size).max()?;
    let table = (ours.sections().count() as u64 + 2)
        * size_of::<elf::SectionHeader64<object::Endianness>>() as u64;
    (installed.len() as u64 <= end + table).then_some(())?;

    let (Some(ours), Some(theirs)) = (Dynamic::of(installed), Dynamic::of(linked)) else {
        return Some(LibraryPath::Absent);
    };
    let path = theirs.path_range(linked).unwrap_or(theirs.strings.start..theirs.strings.start);
    let other_strings = |file: &[u8], own: &Dynamic| {
        let at = |offset: usize| own.strings.start + (offset - theirs.strings.start);
        Some(
            [
                file.get(own.strings.start..at(path.start))?,
                file.get(at(path.end)..own.strings.end)?,
            ]
            .concat(),
        )
    };
    let is_same = ours.others().eq(theirs.others())
        && other_strings(installed, &ours)? == other_strings(linked, &theirs)?;
    is_same.then(|| library_path(installed))
}

pub fn library_path(file: &[u8]) -> LibraryPath {
    let found = Dynamic::of(file).and_then(|dynamic| {
        let text = String::from_utf8_lossy(&file[dynamic.path_range(file)?]).into_owned();
        Some((dynamic.path_entry()?[0], text))
    });
    match found {
        Some((DT_RPATH, text)) => LibraryPath::Rpath(text),
        Some((_, text)) => LibraryPath::Runpath(text),
        None => LibraryPath::Absent,
    }
}

/// Changes it in place, as CMake and Meson do. They leave room for that when they link.
pub fn set_library_path(file: &mut [u8], path: &LibraryPath) -> Result<(), Error> {
    let no_room = || Error::unsupported("the program has no room for its installed library path");
    let (tag, text) = match path {
        LibraryPath::Absent => (None, ""),
        LibraryPath::Rpath(text) => (Some(DT_RPATH), &**text),
        LibraryPath::Runpath(text) => (Some(DT_RUNPATH), &**text),
    };
    let found = Dynamic::of(file).and_then(|own| Some((own.path_range(file)?, own)));
    let Some((range, dynamic)) = found else { return tag.map_or(Ok(()), |_| Err(no_room())) };
    if tag.is_some() {
        let (start, rest) = file[range].split_at_mut_checked(text.len()).ok_or_else(no_room)?;
        start.copy_from_slice(text.as_bytes());
        rest.fill(0);
    }
    let changed =
        |entry: &[u64; 2]| if is_path(entry) { Some([tag?, entry[1]]) } else { Some(*entry) };
    let words = dynamic.entries.iter().filter_map(changed).flatten().chain(std::iter::repeat(0));
    for (place, word) in file[dynamic.table].chunks_exact_mut(dynamic.width).zip(words) {
        place.copy_from_slice(&word.to_le_bytes()[..dynamic.width]);
        if !dynamic.is_little_endian {
            place.reverse();
        }
    }
    Ok(())
}

fn is_loaded(section: &object::Section) -> bool {
    matches!(section.flags(), SectionFlags::Elf { sh_flags, .. } if sh_flags.0 & elf::SHF_ALLOC.0 != 0)
}

fn is_path([tag, _]: &[u64; 2]) -> bool {
    [DT_RPATH, DT_RUNPATH].contains(tag)
}

/// A file's dynamic section, with places in the file.
struct Dynamic {
    table: Range<usize>,
    strings: Range<usize>,
    /// Each tag with its value, up to the one that ends the table.
    entries: Vec<[u64; 2]>,
    width: usize,
    is_little_endian: bool,
}

impl Dynamic {
    fn of(file: &[u8]) -> Option<Self> {
        let object = object::File::parse(file).ok()?;
        let range = |name| {
            let (start, size) = object.section_by_name(name)?.file_range()?;
            let range = start as usize..start.checked_add(size)? as usize;
            file.get(range.clone()).map(|_| range)
        };
        let (table, strings) = (range(".dynamic")?, range(".dynstr")?);
        let (width, is_little_endian) =
            (if object.is_64() { 8 } else { 4 }, object.is_little_endian());
        let word = |bytes: &[u8]| {
            let add = |word: u64, byte: &u8| word << 8 | u64::from(*byte);
            if is_little_endian {
                bytes.iter().rev().fold(0, add)
            } else {
                bytes.iter().fold(0, add)
            }
        };
        let entries = file[table.clone()].chunks_exact(2 * width);
        let entries = entries.map(|entry| [word(&entry[..width]), word(&entry[width..])]);
        let entries = entries.take_while(|[tag, _]| *tag != 0).collect();
        Some(Self { table, strings, entries, width, is_little_endian })
    }

    fn path_entry(&self) -> Option<[u64; 2]> {
        self.entries.iter().copied().find(is_path)
    }

    fn others(&self) -> impl Iterator<Item = &[u64; 2]> {
        self.entries.iter().filter(|entry| !is_path(entry))
    }

    fn path_range(&self, file: &[u8]) -> Option<Range<usize>> {
        let start = self.strings.start.checked_add(self.path_entry()?[1] as usize)?;
        Some(start..start + file.get(start..self.strings.end)?.iter().position(|byte| *byte == 0)?)
    }
}
