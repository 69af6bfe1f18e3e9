//! Reads rustc's commands, and knows the objects that they give by their names.
//!
//! A crate is built in as many codegen units as its build asks for, since that decides what is
//! inlined. Their objects are then joined, so that a crate is one unit on both sides.

use std::{ffi::OsString, fs, path::Path};

use object::{Object, ObjectSymbol};
use perfsect_model::{ROOT, option_groups, options::without_double_dash};
use perfsect_objects::LinkSlot;
use regex::Regex;

use super::{LANGUAGES, OUTPUTS, RUST, Rustc};
use crate::{
    command_line::{self, Argument, CrateCommand, InputFile, prefixed},
    family::{CrateOwner, Crates},
};

/// None for a command that only asks rustc something.
pub fn command(arguments: &[String]) -> Option<CrateCommand> {
    let arguments = without_double_dash(arguments);
    let groups = option_groups(&arguments);
    let values = |option: &'static str| groups.iter().filter_map(move |g| value(g, option));
    values("--print").next().is_none().then_some(())?;
    let (mut source, mut output, mut replay) = (None, None, Vec::new());
    for argument in command_line::parse(&arguments, &LANGUAGES) {
        match argument {
            Argument::Output(path) => output = output.or(Some(path)),
            Argument::Option(group) if prefixed(OUTPUTS, &group[0]) => {}
            Argument::Option(group) => replay.extend_from_slice(group),
            Argument::Input(InputFile { path, class, .. }) => {
                source = source.or(class.filter(|(own, _)| **own == RUST).map(|_| path));
                replay.push(path.to_owned());
            }
        }
    }
    let named = values("--crate-name").next().map(str::to_owned);
    let named = named.or_else(|| name_in(source?)).or_else(|| Some(stem(source?).into()))?;
    let mut codegen = values("-C").chain(values("--codegen"));
    let suffix = codegen.find_map(|option| option.strip_prefix("extra-filename="));
    let stem = match output {
        Some(output) => stem(output).to_owned(),
        None => format!("{named}{}", suffix.unwrap_or_default()),
    };
    let kinds = values("--crate-type").flat_map(|kinds| kinds.split(','));
    let only_libraries = kinds.map(|kind| kind == "rlib" || kind == "lib").reduce(|a, b| a && b);
    // `--emit=obj` would change the code: it makes one codegen unit the default.
    let directory = format!("--out-dir={ROOT}/{}", CrateCommand::REPLAY_DIRECTORY);
    replay.extend(["-Csave-temps".into(), "-Clinker=true".into(), directory]);
    let (name, links) = (named.replace('-', "_"), only_libraries != Some(true));
    Some(CrateCommand { name, stem, links, replay })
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

const OBJECT: &str = ".rcgu.o";

impl Crates for Rustc {
    fn is_object(&self, name: &str) -> bool {
        name.ends_with(OBJECT)
    }

    /// An object is called `STEM.UNIT.rcgu.o`, or `STEM.DEPENDENCY.UNIT.rcgu.o.rcgu.o`. The glue
    /// between a program and its allocator belongs to no crate.
    fn owner<'a>(&self, name: &'a str, bytes: &[u8]) -> Option<CrateOwner<'a>> {
        let name = name.strip_suffix(OBJECT)?;
        if name.ends_with(OBJECT) {
            let stem = name.split('.').nth(1)?;
            let numbered = name.split_once("-cgu.").and_then(|(start, _)| start.rsplit('.').nth(1));
            return Some(CrateOwner::Dependency {
                name: numbered.or(stem.split('-').next())?,
                stem,
            });
        }
        // The units of an incremental build are named by a hash alone, as the glue always is.
        (name.contains("-cgu.") || !is_allocator_glue(bytes)).then(|| CrateOwner::Own(stem(name)))
    }

    /// `--emit=obj` makes one unit the default.
    fn split_output(&self, options: &[String], directory: &Path) -> Vec<OsString> {
        let has_number = options.iter().any(|option| option.contains("codegen-units="));
        let usual = (!has_number).then_some("-Ccodegen-units=16");
        usual
            .into_iter()
            .chain(["--emit=obj", "--out-dir"])
            .map(OsString::from)
            .chain([directory.into()])
            .collect()
    }

    fn match_names(&self, slots: &mut [LinkSlot]) -> Result<(), perfsect_objects::Error> {
        perfsect_objects::match_rust_names(slots)
    }
}

fn is_allocator_glue(bytes: &[u8]) -> bool {
    let marks = ["__rust_no_alloc_shim_is_unstable", "__rust_alloc_error_handler_should_panic"];
    object::File::parse(bytes).is_ok_and(|object| {
        let exported = object.symbols().filter(|s| s.is_global() && !s.is_undefined());
        exported.filter_map(|s| s.name().ok()).any(|name| marks.iter().any(|m| name.contains(m)))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_objects_of_a_crate_are_known_by_their_names() {
        let dependency = |name, stem| Some(CrateOwner::Dependency { name, stem });
        for (name, expected) in [
            ("kernel-1f.kernel.9a-cgu.12.rcgu.o", Some(CrateOwner::Own("kernel-1f"))),
            ("app-2e.10ljyxbkm2q3.1e0g0kk.rcgu.o", Some(CrateOwner::Own("app-2e"))),
            ("app-2e.std-1f.std.9a-cgu.0.rcgu.o.rcgu.o", dependency("std", "std-1f")),
            ("app-2e.kernel-1f.10ljyxbk.1e0g.rcgu.o.rcgu.o", dependency("kernel", "kernel-1f")),
            ("symbols.o", None),
        ] {
            assert_eq!(Rustc.owner(name, b""), expected, "{name}");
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
            let command = command(&shlex::split(line).unwrap()).unwrap();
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
            if let Some(command) = command(&shlex::split(&options.join(" ")).unwrap()) {
                prop_assert!(command.replay.iter().all(|word| !word.contains("OUT")));
                prop_assert!(command.replay.iter().any(|word| word.ends_with("a.rs")));
            }
        }
    }
}
