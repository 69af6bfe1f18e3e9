//! Tells the files that a compiler or linker has made from sources.

use std::{fs::File, io::Read, path::Path};

use memchr::memmem;
use object::{Object, ObjectSymbol, SymbolKind};
use perfsect_families::language::FileKind;
use perfsect_objects::LinkerFileKind;

/// Made by libtool, or by a compiler in a form of its own.
const EXTENSIONS: [&str; 6] = ["lo", "la", "gch", "pch", "pcm", "gcm"];

/// Text that a compiler may write, and how it starts when one did.
const TEXT: [(&str, &[&str]); 4] = [
    ("s", &["\t.file\t\""]),
    ("ll", &["; ModuleID = "]),
    ("i", &["# 0 \"", "# 1 \""]),
    ("ii", &["# 0 \"", "# 1 \""]),
];

fn head(path: &Path) -> Vec<u8> {
    let mut head = Vec::new();
    // Opening a pipe would wait for its writer. What cannot be read holds nothing that we know.
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(256).read_to_end(&mut head));
    }
    head
}

pub fn kind(path: &Path) -> Option<LinkerFileKind> {
    perfsect_objects::kind(&head(path))
}

/// An object, an archive, a program or a library.
pub fn is_machine_code(path: &Path) -> bool {
    kind(path).is_some()
}

/// Whether a build would make this file, if it has a rule for it.
pub fn is_product(path: &Path) -> bool {
    let (head, extension) = (head(path), path.extension().unwrap_or_default());
    let holds = |mark: &&str| memmem::find(&head, mark.as_bytes()).is_some();
    perfsect_objects::kind(&head).is_some()
        || EXTENSIONS.iter().any(|known| extension == *known) && path.is_file()
        || TEXT.iter().any(|(known, marks)| extension == *known && marks.iter().any(holds))
}

/// Whether a compile could start from this file, as a person wrote it.
pub fn is_source(path: &str) -> bool {
    matches!(perfsect_families::classify(path), Some((_, FileKind::Source)))
}

/// The last parts of the paths of the sources that an object, program or library was compiled from.
pub fn source_names(code: &[u8]) -> Vec<String> {
    let Ok(file) = object::File::parse(code) else { return Vec::new() };
    let sources = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::File);
    sources.filter_map(|symbol| Some(symbol.name().ok()?.rsplit('/').next()?.to_owned())).collect()
}
