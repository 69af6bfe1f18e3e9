//! Link-time optimisation with lld. The link is captured once with the native code of each module,
//! and replayed as an ordinary link of those objects.

use std::{collections::HashMap, fs};

use anyhow::Result;
use object::{Object, ObjectSymbol, SymbolKind};
use perfsect_model::{Digest, Tree};
use perfsect_store::{Root, Store};
use regex::bytes::{Captures, Regex};
use serde::{Deserialize, Serialize};

pub const KEEP_NATIVE_OBJECTS: &str = "-Wl,--save-temps";

#[derive(Serialize, Deserialize)]
pub struct Native {
    pub path: String,
    /// The last part of its source's path.
    pub file_name: String,
    pub blob: Digest,
}

pub fn uses_lld<'a>(arguments: impl DoubleEndedIterator<Item = &'a String>) -> bool {
    let chooses = |word: &&String| word.starts_with("-fuse-ld=") || word.starts_with("--ld-path=");
    arguments.rev().find(chooses).is_some_and(|word| word.contains("lld"))
}

/// Takes the native objects from what a link wrote, and removes its other temporary files.
pub fn take_natives(root: &Root, store: &Store, written: &mut Tree) -> Result<Vec<Native>> {
    let temporary = |path: &str| {
        path.ends_with(".bc") || path.ends_with(".resolution.txt") || path.contains(".lto.")
    };
    let mut natives = Vec::new();
    for (path, entry) in
        written.extract_if(.., |path, entry| temporary(path) && entry.digest().is_some())
    {
        let Some(blob) = entry.digest().filter(|_| fs::remove_file(root.join(&path)).is_ok())
        else {
            continue;
        };
        if let Ok(object) = object::File::parse(&*store.get(blob)?) {
            let file = object.symbols().find(|symbol| symbol.kind() == SymbolKind::File);
            let file_name =
                file.and_then(|symbol| symbol.name().ok()).unwrap_or_default().to_owned();
            natives.push(Native { path, file_name, blob });
        }
    }
    Ok(natives)
}

/// ThinLTO exports a static function as `name.llvm.HASH`, by a hash of its module's contents, so
/// the two sides would never agree on it. This puts a hash of the module's name there instead.
pub fn rename_promoted_symbols(modules: &mut [(String, Vec<u8>)]) -> Result<()> {
    let mut renamed = HashMap::new();
    for (name, bytes) in modules.iter() {
        let stable = format!("{:08}", Digest::of(name.as_bytes()).seed() % 100_000_000);
        for symbol in object::File::parse(&bytes[..])?.symbols().filter(|s| !s.is_undefined()) {
            if let Some((_, hash)) =
                symbol.name()?.rsplit_once(".llvm.").filter(|_| symbol.is_global())
            {
                renamed.insert(hash.as_bytes().to_vec(), stable.clone());
            }
        }
    }
    let promoted = Regex::new(r"\.llvm\.([0-9]{8,20})\x00").expect("a valid pattern");
    for (_, bytes) in modules {
        // The length stays, so that every offset into the string table does too.
        let rename = |found: &Captures| match renamed.get(&found[1]) {
            Some(stable) => {
                format!(".llvm.{stable:\0<width$}\0", width = found[1].len()).into_bytes()
            }
            None => found[0].to_vec(),
        };
        *bytes = promoted.replace_all(bytes, rename).into_owned();
    }
    Ok(())
}
