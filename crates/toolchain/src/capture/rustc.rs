//! Reads the rustc commands that cargo gives.

use perfsect_model::ROOT;

/// Where a replay puts a crate's object.
pub const REPLAYED_OBJECT: &str = "tmp/crate.o";

pub struct CrateCommand {
    pub name: String,
    /// How the names of its outputs start.
    pub stem: String,
    pub links: bool,
    /// Arguments that produce only its object.
    pub replay: Vec<String>,
}

impl CrateCommand {
    /// None for a command that only asks rustc something.
    pub fn parse(arguments: &[String]) -> Option<Self> {
        let values = |option: &'static str| {
            arguments.windows(2).filter(move |pair| pair[0] == option).map(|pair| pair[1].as_str())
        };
        if arguments.iter().any(|word| word.starts_with("--print")) {
            return None;
        }
        let source = arguments.iter().find_map(|word| word.strip_suffix(".rs")?.rsplit('/').next());
        let name = values("--crate-name").next().or(source)?.replace('-', "_");
        let suffix = values("-C").find_map(|option| option.strip_prefix("extra-filename="));
        let only_libraries =
            values("--crate-type").map(|kind| kind.ends_with("rlib") || kind == "lib");
        let mut replay = Vec::new();
        let mut words = arguments.iter();
        while let Some(word) = words.next() {
            if word == "--emit" || word == "-o" {
                words.next();
            } else if !["--emit=", "--json=", "--error-format="].iter().any(|o| word.starts_with(o))
            {
                replay.push(word.clone());
            }
        }
        replay.push(format!("--emit=obj={ROOT}/{REPLAYED_OBJECT}"));
        Some(Self {
            stem: format!("{name}{}", suffix.unwrap_or_default()),
            name,
            links: only_libraries.reduce(|a, b| a && b) != Some(true),
            replay,
        })
    }
}

/// The stem of the crate whose code an object of this name holds.
pub fn crate_of(object: &str) -> Option<&str> {
    object.ends_with("-cgu.0.rcgu.o").then(|| object.split('.').next())?
}

/// Whether an object of this name is a dependency's code, as ThinLTO made it for one program.
pub fn is_from_thin_lto(object: &str) -> bool {
    object.ends_with(".rcgu.o.rcgu.o")
}

/// The crate that an object was generated for, from `STEM.[STEM.]CRATE.HASH-cgu.N.rcgu.o`.
pub fn crate_name(object: &str) -> Option<&str> {
    object.split_once("-cgu.")?.0.rsplit('.').nth(1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_objects_of_a_crate_are_known_by_their_names() {
        let own = "kernel-1f.kernel.9a-cgu.0.rcgu.o";
        assert_eq!((crate_of(own), crate_name(own)), (Some("kernel-1f"), Some("kernel")));
        assert_eq!((crate_of("symbols.o"), crate_name("symbols.o")), (None, None));
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]

        #[test]
        fn a_replay_writes_one_object_however_the_command_is_cut(
            words in prop::collection::vec(
                "--emit|--emit=link|-o|-C|extra-filename=-1|--crate-(name|type)|lib|(é/)?a\\.rs|",
                0..10,
            ),
        ) {
            if let Some(CrateCommand { name, stem, replay, .. }) = CrateCommand::parse(&words) {
                let outputs = replay.iter().filter(|word| word.starts_with("--emit") || *word == "-o");
                prop_assert_eq!(Vec::from_iter(outputs), [&format!("--emit=obj={ROOT}/{REPLAYED_OBJECT}")]);
                prop_assert!(stem.starts_with(&name));
            }
        }
    }
}
