//! The list of families, and the questions that concern all of them.

use std::{cmp::Reverse, path::Path, sync::LazyLock};

use perfsect_model::build::FamilyName;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{
    clang,
    family::Family,
    fortran, gcc,
    language::{self, C, FileKind, Language},
    opt, rustc,
};

/// A compiler belongs to the first that recognises it, so a family goes before any that it resembles.
pub(crate) static FAMILIES: &[&dyn Family] =
    &[&rustc::Rustc, &fortran::Flang, &fortran::GFORTRAN, &clang::Clang, &gcc::GCC, &opt::Opt];

/// How a build treats a compiler that no family recognises. Most imitate GCC's command line.
pub(crate) static UNRECOGNISED: &dyn Family = &gcc::GCC;

/// None if this release has no such family.
pub fn named(name: FamilyName) -> Option<&'static dyn Family> {
    FAMILIES.iter().copied().find(|family| family.stored_name() == name)
}

/// Tells a compiler's family from its `--version`. A wrapper may answer that itself, so if no family
/// recognises it, `ask` is to run the compiler with other arguments and give what it prints.
pub(crate) fn detect<E>(
    version: &str,
    ask: impl FnOnce(&[&str]) -> Result<String, E>,
) -> Result<Option<&'static dyn Family>, E> {
    let by = |said: &str| FAMILIES.iter().copied().find(|family| family.recognises(said));
    match by(version) {
        None => Ok(by(&ask(&["-E", "-dM", "-x", "c", "/dev/null"])?)),
        known => Ok(known),
    }
}

/// Those of all families, each once.
pub fn languages() -> impl Iterator<Item = &'static Language> {
    static ALL: LazyLock<Vec<&Language>> = LazyLock::new(|| {
        let mut all = Vec::new();
        for language in FAMILIES.iter().flat_map(|family| family.languages()) {
            all.extend((!all.contains(language)).then_some(*language));
        }
        all
    });
    ALL.iter().copied()
}

/// What a file is to any family, by its extension.
pub fn classify(path: impl AsRef<Path>) -> Option<(&'static Language, FileKind)> {
    language::classify(path.as_ref(), languages())
}

/// The language whose compiler most likely builds these files with this command, and the next one if
/// it could be another. C stands for C++ too, and could always be the one.
pub fn likely_compilers<'f>(
    files: impl Iterator<Item = &'f str>,
    build: &str,
) -> (&'static Language, Option<&'static Language>) {
    let sources = files.filter_map(classify).filter(|(_, kind)| *kind == FileKind::Source);
    let sources = Vec::from_iter(sources.map(|(own, _)| if own.is_c_or_cxx() { &C } else { own }));
    let evidence = |language: &Language| {
        let mut words = build.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c));
        let is_its_own =
            |word| language.build_tools.contains(&word) || language.drivers.contains(&word);
        let is_named = *language != C && words.any(is_its_own);
        (is_named, sources.iter().filter(|source| **source == language).count())
    };
    let others = languages().filter(|other| !other.is_c_or_cxx() && evidence(other) > (false, 0));
    let mut ranked = Vec::from_iter([&C].into_iter().chain(others));
    ranked.sort_by_key(|language| Reverse(evidence(language)));
    (ranked[0], ranked.get(1).copied())
}

impl Serialize for dyn Family {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.name().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for &'static dyn Family {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = FamilyName::deserialize(deserializer)?;
        named(name).ok_or_else(|| de::Error::custom(format!("no family is called `{name}`")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_that_earlier_releases_stored_still_name_their_families() {
        let read = |json: &str| serde_json::from_str::<&dyn Family>(json);
        for json in [r#""gcc""#, r#""clang""#, r#""rust""#] {
            assert_eq!(serde_json::to_string(read(json).unwrap()).unwrap(), json);
        }
        assert!(read(r#""tcc""#).unwrap_err().to_string().contains("no family is called `tcc`"));
    }

    #[test]
    fn no_two_families_share_a_name_and_no_two_languages_a_driver_or_an_extension() {
        let extensions =
            languages().flat_map(|one| one.files).flat_map(|(_, list)| list.split(' '));
        for mut names in [
            Vec::from_iter(FAMILIES.iter().map(|family| family.name())),
            languages().flat_map(|language| language.drivers).copied().collect(),
            extensions.collect(),
        ] {
            names.sort_unstable();
            assert!(names.windows(2).all(|pair| pair[0] != pair[1]), "{names:?}");
        }
    }

    #[test]
    fn the_sources_and_the_build_command_suggest_a_compiler() {
        for (files, build, expected) in [
            ("", "make", "c"),
            ("a.cpp b.h", "make", "c"),
            ("a.c b.cc c.rs d.rs", "make", "c rust"),
            ("a.c b.rs c.rs", "make", "rust c"),
            ("a.c b.c", "cd x && cargo build", "rust c"),
        ] {
            let (first, second) = likely_compilers(files.split(' '), build);
            let names = Vec::from_iter([first].into_iter().chain(second).map(|one| one.name));
            assert_eq!(names.join(" "), expected, "{files}: {build}");
        }
    }
}
