//! Precompiled headers. One is valid only for the flags, the paths and the file dates that it was
//! made with, so a replay reads the header's text instead.

use std::{collections::HashMap, io};

use perfsect_model::{Digest, Entry, Tree};
use perfsect_store::Store;

use crate::Recipe;

/// By the contents of the precompiled file.
#[derive(Default)]
pub struct Precompiled(HashMap<Digest, PrecompiledHeader>);

struct PrecompiledHeader {
    /// Absolute, in its stored form.
    path: String,
    inputs: Tree,
}

impl Precompiled {
    pub fn add(
        &mut self,
        store: &Store,
        path: String,
        mut recipe: Recipe,
        product: Digest,
    ) -> io::Result<()> {
        self.remove_from(store, &mut recipe)?;
        self.0.insert(product, PrecompiledHeader { path, inputs: store.get_value(recipe.inputs)? });
        Ok(())
    }

    /// Makes a compile read what its precompiled headers were made from.
    pub fn remove_from(&self, store: &Store, recipe: &mut Recipe) -> io::Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let mut inputs: Tree = store.get_value(recipe.inputs)?;
        let header = |entry: &Entry| self.0.get(&entry.digest()?);
        let used: Vec<_> = inputs.extract_if(.., |_, entry| header(entry).is_some()).collect();
        for (path, header) in used.iter().filter_map(|(path, entry)| Some((path, header(entry)?))) {
            inputs.extend(header.inputs.clone());
            include_instead(&mut recipe.arguments, &header.path);
            // `#include "x.h"` finds x.h.gch in a directory that need not have x.h.
            if let Some((stands_for, _)) = path.rsplit_once(".gch").or(path.rsplit_once(".pch")) {
                let forward = store.put(format!("#include \"{}\"\n", header.path).as_bytes())?;
                inputs.entry(stands_for.to_owned()).or_insert(Entry::File(forward));
            }
        }
        recipe.inputs = store.put_value(&inputs)?;
        Ok(())
    }
}

/// Replaces clang's `-include-pch FILE`, whose words may each follow an `-Xclang`.
fn include_instead(arguments: &mut Vec<String>, header: &str) {
    let Some(option) = arguments.iter().position(|word| word == "-include-pch") else { return };
    let forwarded = usize::from(option > 0 && arguments[option - 1] == "-Xclang");
    let file = option + 1 + forwarded;
    if file >= arguments.len() {
        return;
    }
    let name = |path: &str| path.rsplit('/').next().map(str::to_owned);
    // Clang skips an `-include` of the header that it has precompiled.
    if arguments.iter().any(|word| name(word) == name(header)) {
        arguments.drain(option - forwarded..=file);
    } else {
        (arguments[option], arguments[file]) = ("-include".to_owned(), header.to_owned());
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_header_is_included_once() {
        for (line, expected) in [
            ("-include-pch all.pch a.c", "-include /t/all.h a.c"),
            ("-Xclang -include-pch -Xclang p a.c", "-Xclang -include -Xclang /t/all.h a.c"),
            ("-Xclang -include-pch -Xclang p -include all.h a.c", "-include all.h a.c"),
            ("-include all.h a.c", "-include all.h a.c"),
        ] {
            let mut arguments = shlex::split(line).unwrap();
            include_instead(&mut arguments, "/t/all.h");
            assert_eq!(arguments.join(" "), expected);
        }
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]

        #[test]
        fn only_the_option_and_its_file_are_touched(
            before in prop::collection::vec("-Xclang|-O2|all\\.h", 0..3),
            after in prop::collection::vec("-Xclang|p|all\\.h", 0..3),
        ) {
            let mut arguments = [&["cc".into()][..], &before, &["-include-pch".into()], &after].concat();
            let length = arguments.len();
            include_instead(&mut arguments, "/t/all.h");
            prop_assert!(arguments[0] == "cc" && [0, 2, 4].contains(&(length - arguments.len())));
        }
    }
}
