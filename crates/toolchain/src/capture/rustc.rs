//! Reads rustc's commands, and knows the objects that they give by their names.
//!
//! A crate is built in as many codegen units as its build asks for, since that decides what is
//! inlined. Their objects are then joined, so that a crate is one unit on both sides.

use std::fs;

use anyhow::Result;
use object::{Object, ObjectSymbol};
use perfsect_model::{ROOT, option_groups, options::without_double_dash};
use perfsect_objects::Promoted;
use perfsect_store::Root;
use regex::Regex;

/// Where a replay puts all that rustc writes, and then the crate's one object.
const REPLAY_DIRECTORY: &str = "tmp/crate";
pub const REPLAYED_OBJECT: &str = "tmp/crate.o";

/// Options that say what to write, where, and for whom.
const OUTPUTS: [&str; 5] = ["-o", "--emit", "--out-dir", "--json", "--error-format"];

pub struct CrateCommand {
    pub name: String,
    /// How the names of its objects start, up to the first dot.
    pub stem: String,
    pub links: bool,
    /// Arguments that leave its objects for [`join_replayed_crate`].
    pub replay: Vec<String>,
}

impl CrateCommand {
    /// None for a command that only asks rustc something.
    pub fn parse(arguments: &[String]) -> Option<Self> {
        let arguments = without_double_dash(arguments);
        let groups = option_groups(&arguments);
        let values = |option: &'static str| groups.iter().filter_map(move |g| value(g, option));
        values("--print").next().is_none().then_some(())?;
        let mut inputs = groups.iter().map(|group| &group[0]);
        let source = inputs.find(|word| !word.starts_with('-') && word.ends_with(".rs"));
        let named = values("--crate-name").next().map(str::to_owned);
        let named = named.or_else(|| name_in(source?)).or_else(|| Some(stem(source?).into()))?;
        let mut codegen = values("-C").chain(values("--codegen"));
        let suffix = codegen.find_map(|option| option.strip_prefix("extra-filename="));
        let stem = match values("-o").next() {
            Some(output) => stem(output).to_owned(),
            None => format!("{named}{}", suffix.unwrap_or_default()),
        };
        let kinds = values("--crate-type").flat_map(|kinds| kinds.split(','));
        let only_libraries =
            kinds.map(|kind| kind == "rlib" || kind == "lib").reduce(|a, b| a && b);
        let is_output = |group: &[String]| OUTPUTS.iter().any(|name| value(group, name).is_some());
        // `--emit=obj` would change the code: it makes one codegen unit the default.
        let own = ["-Csave-temps", "-Clinker=true"].map(str::to_owned);
        let mut replay =
            Vec::from_iter(groups.iter().copied().filter(|g| !is_output(g)).flatten().cloned());
        replay.extend(own.into_iter().chain([format!("--out-dir={ROOT}/{REPLAY_DIRECTORY}")]));
        let (name, links) = (named.replace('-', "_"), only_libraries != Some(true));
        Some(Self { name, stem, links, replay })
    }
}

/// The value that a group gives an option, in any of its spellings.
fn value<'g>(group: &'g [String], option: &str) -> Option<&'g str> {
    let rest = group[0].strip_prefix(option)?;
    match group.get(1) {
        Some(value) => rest.is_empty().then_some(value),
        None if option.starts_with("--") && !rest.is_empty() => rest.strip_prefix('='),
        None => Some(rest),
    }
}

/// The name that a crate gives itself.
fn name_in(source: &str) -> Option<String> {
    let attribute = Regex::new(r#"(?m)^#!\[crate_name\s*=\s*"(\w+)"\]"#).expect("a valid pattern");
    Some(attribute.captures(&fs::read_to_string(source).ok()?)?[1].to_owned())
}

fn stem(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.split('.').next().unwrap_or(name)
}

/// Whose code one of rustc's objects holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner<'a> {
    /// The crate with this stem, whose own command gave the object.
    Own(&'a str),
    /// The crate with this name, as ThinLTO made it for a program that depends on it.
    Dependency(&'a str),
}

/// From an object's name, which is `STEM.UNIT.rcgu.o` or `STEM.DEPENDENCY.UNIT.rcgu.o.rcgu.o`.
/// None for any other file, and for the glue between a program and its allocator.
pub fn owner<'a>(name: &'a str, bytes: &[u8]) -> Option<Owner<'a>> {
    let name = name.strip_suffix(".rcgu.o")?;
    if name.ends_with(".rcgu.o") {
        let dependency = name.split('.').nth(1)?;
        let numbered = name.split_once("-cgu.").and_then(|(start, _)| start.rsplit('.').nth(1));
        return Some(Owner::Dependency(numbered.or(dependency.split('-').next())?));
    }
    // The units of an incremental build are named by a hash alone, as the glue always is.
    (name.contains("-cgu.") || !is_allocator_glue(bytes)).then(|| Owner::Own(stem(name)))
}

fn is_allocator_glue(bytes: &[u8]) -> bool {
    let marks = ["__rust_no_alloc_shim_is_unstable", "__rust_alloc_error_handler_should_panic"];
    object::File::parse(bytes).is_ok_and(|object| {
        let exported = object.symbols().filter(|s| s.is_global() && !s.is_undefined());
        exported.filter_map(|s| s.name().ok()).any(|name| marks.iter().any(|m| name.contains(m)))
    })
}

/// Makes the object of a crate that has been replayed in this sandbox, if rustc left any code.
pub fn join_replayed_crate(root: &Root) -> Result<()> {
    let files = fs::read_dir(root.join(REPLAY_DIRECTORY)).into_iter().flatten().flatten();
    let mut names = Vec::from_iter(files.filter_map(|file| file.file_name().into_string().ok()));
    names.retain(|name| name.ends_with(".rcgu.o"));
    names.sort();
    let mut objects = Vec::new();
    for name in names {
        let bytes = fs::read(root.join(REPLAY_DIRECTORY).join(&name))?;
        if matches!(owner(&name, &bytes), Some(Owner::Own(_))) {
            objects.push(bytes);
        }
    }
    if let Ok(joined) = perfsect_objects::merge(&objects, Promoted::AmongThese) {
        fs::write(root.join(REPLAYED_OBJECT), joined)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_objects_of_a_crate_are_known_by_their_names() {
        for (name, expected) in [
            ("kernel-1f.kernel.9a-cgu.12.rcgu.o", Some(Owner::Own("kernel-1f"))),
            ("app-2e.10ljyxbkm2q3.1e0g0kk.rcgu.o", Some(Owner::Own("app-2e"))),
            ("app-2e.std-1f.std.9a-cgu.0.rcgu.o.rcgu.o", Some(Owner::Dependency("std"))),
            ("app-2e.kernel-1f.10ljyxbk.1e0g.rcgu.o.rcgu.o", Some(Owner::Dependency("kernel"))),
            ("symbols.o", None),
        ] {
            assert_eq!(owner(name, b""), expected, "{name}");
        }
    }

    #[test]
    fn objects_are_named_after_the_output_the_crate_or_the_source() {
        for (line, name, stem) in [
            ("-O m.rs -o out/bench.exe", "m", "bench"),
            ("src/my-m.rs", "my_m", "my-m"),
            ("--crate-name=k lib.rs -Cextra-filename=-1f", "k", "k-1f"),
            ("--crate-name k lib.rs -C extra-filename=-1f --out-dir d", "k", "k-1f"),
        ] {
            let command = CrateCommand::parse(&shlex::split(line).unwrap()).unwrap();
            assert_eq!((&*command.name, &*command.stem), (name, stem), "{line}");
        }
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]

        #[test]
        fn a_replay_writes_none_of_the_builds_outputs(
            options in prop::collection::vec(
                "--emit[= ]link=OUT|-o ?OUT|--out-dir[= ]OUT|-C opt-level=3|--crate-type lib|(é/)?a\\.rs",
                0..8,
            ),
        ) {
            if let Some(command) = CrateCommand::parse(&shlex::split(&options.join(" ")).unwrap()) {
                prop_assert!(command.replay.iter().all(|word| !word.contains("OUT")));
                prop_assert!(command.replay.iter().any(|word| word.ends_with("a.rs")));
            }
        }
    }
}
