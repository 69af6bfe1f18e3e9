//! Makes a tree that is already configured and built compile again, with the side's compiler.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use perfsect_model::{Entry, Tree};
use perfsect_store::Root;
use regex::{Captures, Regex};

use super::COMPILERS;

/// Whether a build would make this file, if it has a rule for it. Such files are dated before all
/// sources. Deleting them instead would lose prebuilt libraries.
pub fn is_build_product(path: &Path) -> io::Result<bool> {
    if path.extension().is_some_and(|e| ["lo", "la", "gch", "pch"].iter().any(|known| e == *known))
    {
        return Ok(true);
    }
    let mut head = Vec::new();
    File::open(path)?.take(64).read_to_end(&mut head)?;
    Ok(perfsect_objects::kind(&head).is_some())
}

/// CMake writes its compilers' absolute paths into the files that it generates, and from then on
/// ignores `CC` and PATH.
pub fn redirect_configured_compilers(root: &Root, tree: &Tree) -> io::Result<()> {
    let setting = Regex::new(r"(?m)^CMAKE_(C|CXX)_COMPILER:\w+=(.+)$").expect("a valid pattern");
    for directory in tree.keys().filter_map(|path| path.strip_suffix("CMakeCache.txt")) {
        let Ok(cache) = fs::read_to_string(root.join(directory).join("CMakeCache.txt")) else {
            continue;
        };
        let generated =
            tree.range(directory.to_owned()..).take_while(|(path, _)| path.starts_with(directory));
        let generated: Vec<_> =
            generated.filter(|(path, entry)| names_compilers(path, entry)).collect();
        for found in setting.captures_iter(&cache) {
            let shim = root.join(COMPILERS).join(if &found[1] == "C" { "cc" } else { "c++" });
            // The cache may hold only the name that the user gave, and the rules its whole path.
            let directories = if found[2].contains('/') { "" } else { r#"(?:/[^\s"=]+)?/"# };
            let word = format!(r#"(^|[\s"=;]){directories}{}($|[\s";])"#, regex::escape(&found[2]));
            let word = Regex::new(&word).map_err(io::Error::other)?;
            for (path, _) in &generated {
                let path = root.join(path);
                let Ok(text) = fs::read_to_string(&path) else { continue };
                let redirect =
                    |around: &Captures| format!("{}{}{}", &around[1], shim.display(), &around[2]);
                let modified = fs::metadata(&path)?.modified()?;
                fs::write(&path, &*word.replace_all(&text, redirect))?;
                File::open(&path)?.set_modified(modified)?;
            }
        }
    }
    Ok(())
}

fn names_compilers(path: &str, entry: &Entry) -> bool {
    let endings = ["CMakeCache.txt", "Compiler.cmake", ".ninja", "/build.make", "/link.txt"];
    matches!(entry, Entry::File(_)) && endings.iter().any(|ending| path.ends_with(ending))
}
