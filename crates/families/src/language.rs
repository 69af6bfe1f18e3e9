//! Source languages: the names of their drivers, and the extensions of their files.

use std::path::Path;

/// All families that compile a language share its description, since a build that asks for `gcc`
/// may be given clang.
#[derive(Debug)]
pub struct Language {
    /// As a driver's `-x` takes it.
    pub name: &'static str,
    /// The names of its drivers, without a target or a version. The first is the usual one.
    pub drivers: &'static [&'static str],
    /// The variable that tells a build which driver to run.
    pub variable: &'static str,
    /// The same for the tools that a build compiles for its own use.
    pub host_variables: &'static [&'static str],
    /// Build tools that compile only this language.
    pub build_tools: &'static [&'static str],
    /// Options of its drivers alone whose value may be joined to them or be the next word.
    pub value_options: &'static [&'static str],
    /// The extensions of each kind of file, with spaces between them.
    pub files: &'static [(FileKind, &'static str)],
    /// The text before a variable's name where a source reads that variable as it is compiled.
    pub variable_lookups: &'static [&'static str],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// Written by a person, and compiled on its own.
    Source,
    /// Read by the compile of another file.
    Included,
    /// Often included too, but makefiles and other data have the same extensions.
    MaybeIncluded,
    Assembly,
    /// Written by a compiler and compiled further, as preprocessed source and LLVM's IR are.
    Intermediate,
}

pub static C: Language = Language {
    name: "c",
    drivers: &["cc", "gcc", "clang"],
    variable: "CC",
    host_variables: &["CC_FOR_BUILD", "HOSTCC"],
    build_tools: &[],
    value_options: &[],
    files: &[
        (FileKind::Source, "c m"),
        (FileKind::Included, "h"),
        (FileKind::MaybeIncluded, "inc def"),
        (FileKind::Assembly, "s S sx"),
        (FileKind::Intermediate, "i ll bc"),
    ],
    variable_lookups: &[],
};

pub static CXX: Language = Language {
    name: "c++",
    drivers: &["c++", "g++", "clang++"],
    variable: "CXX",
    host_variables: &["CXX_FOR_BUILD", "HOSTCXX"],
    build_tools: &[],
    value_options: &[],
    files: &[
        (FileKind::Source, "cc cp cpp CPP cxx c++ C mm cppm ccm cxxm c++m"),
        (FileKind::Included, "hh hpp hxx h++ H tcc ipp inl"),
        (FileKind::Intermediate, "ii iim pcm"),
    ],
    variable_lookups: &[],
};

pub static FORTRAN: Language = Language {
    name: "f95",
    drivers: &["gfortran", "f95", "f77", "flang", "flang-new"],
    variable: "FC",
    host_variables: &[],
    build_tools: &["fpm"],
    value_options: &["-J", "-module-dir"],
    files: &[(FileKind::Source, "f for ftn f90 f95 f03 f08 F FOR FTN F90 F95 F03 F08")],
    variable_lookups: &[],
};

/// Any driver that is called as `cc` is compiles these too, and any build may link with their drivers.
pub static C_AND_CXX: [&Language; 2] = [&C, &CXX];

impl Language {
    /// Or else the usual one.
    pub fn driver_starting_with(&self, start: &str) -> &'static str {
        self.drivers.iter().find(|name| name.starts_with(start)).unwrap_or(&self.drivers[0])
    }
}

impl PartialEq for Language {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Language {
    pub fn is_c_or_cxx(&self) -> bool {
        C_AND_CXX.contains(&self)
    }
}

/// What a file is among these languages, by its extension.
pub(crate) fn classify(
    path: &Path,
    mut languages: impl Iterator<Item = &'static Language>,
) -> Option<(&'static Language, FileKind)> {
    let extension = path.extension()?.to_str()?;
    languages.find_map(|language| {
        let mut files = language.files.iter();
        let (kind, _) = files.find(|(_, list)| list.split(' ').any(|known| known == extension))?;
        Some((language, *kind))
    })
}
