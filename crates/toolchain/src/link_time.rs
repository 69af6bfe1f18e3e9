//! The machine code that a link generates with `-flto`.
//!
//! The build's link is made to leave that code as objects. They become the units: one for each module
//! of ThinLTO, and one for all else. Variants link them as ordinary objects, and the compile of such a
//! unit is the original link, run only for its optimiser.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use object::{Object, ObjectSymbol, SymbolKind};
use perfsect_model::{Digest, pass::origin};
use perfsect_objects::{IntermediateCode, Promoted};
use regex::bytes::{Captures, Regex};
use serde::{Deserialize, Serialize};

use crate::products::source_names;

/// Starts the names of the objects that a link is asked to leave.
pub const NATIVE_PREFIX: &str = "perfsect-lto";

/// What makes a compile's recipe stand for code that a link generates. The rest of that recipe is the
/// compile of one of its sources, on which the compiler's options are tried.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkTimeCompile {
    /// The link's recipe, with the intermediate code in its slots.
    pub link: Digest,
    /// The slot of the unit's module, for ThinLTO.
    pub module: Option<usize>,
}

/// Whether a file that a link wrote is such an object, by its path. GCC also leaves one with the debug
/// information of each source.
pub fn is_native(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.starts_with(NATIVE_PREFIX)
        || name.starts_with("cc")
            && [".ltrans.o", ".lto.o", ".debug.temp.o"].iter().any(|end| name.ends_with(end))
}

/// One object for each slot among `modules` that gave one, and for None one with all the other code.
/// `natives` are by their paths.
pub fn sort_natives(
    natives: BTreeMap<String, Vec<u8>>,
    modules: &BTreeMap<usize, IntermediateCode>,
) -> Result<BTreeMap<Option<usize>, Vec<u8>>> {
    let mut namesakes: HashMap<&str, Vec<usize>> = HashMap::new();
    for (slot, code) in modules {
        let name = code.thin_source.as_deref().and_then(|source| source.rsplit('/').next());
        name.into_iter().for_each(|name| namesakes.entry(name).or_default().push(*slot));
    }
    // GCC's names start with random letters, and go on with the number of the partition.
    let mut natives = Vec::from_iter(natives.into_iter().filter(|(_, bytes)| !bytes.is_empty()));
    natives.sort_by_cached_key(|(path, bytes)| {
        let end = path.rsplit('/').next().and_then(|name| name.split_once('.'));
        (end.map(|(_, end)| (end.contains("debug"), end.len(), end.to_owned())), Digest::of(bytes))
    });
    let mut parts: BTreeMap<Option<usize>, Vec<Vec<u8>>> = BTreeMap::new();
    for (_, native) in natives {
        let symbols = defined_symbols(&native)?;
        let shared = |slot: &usize| {
            let own = &modules[slot].functions;
            let count = symbols.iter().filter(|symbol| own.contains(origin(symbol))).count();
            (count, !parts.contains_key(&Some(*slot)))
        };
        let candidates = source_names(&native).into_iter().find_map(|name| namesakes.get(&*name));
        let module = candidates.and_then(|slots| slots.iter().copied().max_by_key(shared));
        // ThinLTO always gives an object for the modules that are merged, though there may be none.
        if module.is_some() || !symbols.is_empty() {
            parts.entry(module).or_default().push(native);
        }
    }
    let joined = |(module, parts): (_, Vec<_>)| {
        Ok((module, perfsect_objects::merge(&parts, Promoted::ToOthers)?))
    };
    parts.into_iter().map(joined).collect()
}

fn defined_symbols(object: &[u8]) -> Result<Vec<String>> {
    let object = object::File::parse(object)?;
    let defined = object.symbols().filter(|s| !s.is_undefined() && s.kind() != SymbolKind::File);
    Ok(defined.filter_map(|symbol| symbol.name().ok().map(str::to_owned)).collect())
}

/// ThinLTO exports a static function as `name.llvm.HASH`, by a hash of its module's contents, so no two
/// variants would agree on it. This number stands there instead. It is short, to fit in place of
/// the hash both in a symbol and in bitcode.
pub fn promotion_number(module: &str) -> u64 {
    Digest::of(module.as_bytes()).seed() & 0x1_ffff_000f_ffff
}

/// Gives the objects of a link the names that [`promotion_number`] leads to.
pub fn rename_promoted_symbols(modules: &mut [(String, Vec<u8>)]) -> Result<()> {
    let mut renamed = HashMap::new();
    for (name, bytes) in modules.iter() {
        for symbol in object::File::parse(&bytes[..])?.symbols().filter(|s| !s.is_undefined()) {
            if let Some((_, hash)) =
                symbol.name()?.rsplit_once(".llvm.").filter(|_| symbol.is_global())
            {
                renamed.insert(hash.as_bytes().to_vec(), promotion_number(name).to_string());
            }
        }
    }
    let promoted = Regex::new(r"\.llvm\.([0-9]{15,20})\x00").expect("a valid pattern");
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
