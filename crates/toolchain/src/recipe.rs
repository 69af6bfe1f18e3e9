//! All that is needed to run one compile or link again, anywhere.

use std::{fs, io};

use perfsect_families::{
    DriverCommand, Family,
    command_line::{CrateCommand, DriverPhase},
};
use perfsect_model::{
    Digest, Tree,
    spec::{Compiler, Driver, Environment},
};
use perfsect_objects::LibraryPath;
use perfsect_store::Root;
use serde::{Deserialize, Serialize};

use crate::link_time::LinkTimeCompile;

/// Linux allows 128 KiB for one argument, and GCC passes all of its own on in one variable.
const LONGEST_COMMAND_LINE: usize = 60_000;

/// Text is in its stored form, and paths are from the sandbox's root.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recipe {
    pub driver: Driver,
    /// Of the side's compiler, also where the driver is the host's.
    pub family: &'static dyn Family,
    /// As the build gave them: without the side's flags, and with response files expanded.
    pub arguments: Vec<String>,
    pub directory: String,
    pub environment: Environment,
    /// The [`Tree`] of what it read inside the sandbox.
    pub inputs: Digest,
    pub output: String,
    /// What else it wrote.
    pub byproducts: Tree,
    /// The inputs of a link that a variant may replace. A compile has none.
    pub slots: Vec<Slot>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link_time: Option<LinkTimeCompile>,
    /// What the build changed a link's product to have, when it installed that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub library_path: Option<LibraryPath>,
    /// The file that the build's own step compiled, where this recipe starts from an earlier one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step_source: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Slot {
    pub path: String,
    /// Its name, if `path` is an archive.
    pub member: Option<String>,
    pub blob: Digest,
    /// The slot whose replacement holds this one's code too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part_of: Option<usize>,
    /// If it is a module of ThinLTO, the number that its exported statics are to get.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub promotion_number: Option<u64>,
}

impl Slot {
    pub fn new(path: String, member: Option<String>, blob: Digest) -> Self {
        Self { path, member, blob, part_of: None, promotion_number: None }
    }

    /// As a linker knows it: a member's own name, or the last part of the path.
    pub fn name(&self) -> &str {
        self.member.as_deref().or(self.path.rsplit('/').next()).unwrap_or_default()
    }
}

impl Recipe {
    /// The compile as it would be typed in this sandbox, however long that is.
    pub fn compile_call(&self, compiler: &Compiler, root: &Root) -> DriverCommand {
        self.call(compiler, DriverPhase::Compile, root)
    }

    pub fn link_call(&self, compiler: &Compiler, root: &Root) -> DriverCommand {
        self.call(compiler, DriverPhase::Link, root)
    }

    pub fn compile_command(&self, compiler: &Compiler, root: &Root) -> io::Result<Vec<String>> {
        command_line(self.compile_call(compiler, root), root)
    }

    pub fn link_command(&self, compiler: &Compiler, root: &Root) -> io::Result<Vec<String>> {
        command_line(self.link_call(compiler, root), root)
    }

    /// The words to execute for other arguments to the same compiler.
    pub fn command(
        &self,
        program: Vec<String>,
        arguments: Vec<String>,
        root: &Root,
    ) -> io::Result<Vec<String>> {
        let response_files = self.family.response_files_of(&self.driver);
        command_line(DriverCommand { program, arguments, response_files }, root)
    }

    /// The compile that prints the options in force for this one. None if its compiler cannot.
    pub fn for_options(self) -> Option<Self> {
        let arguments = self.family.options_arguments(&self.driver, &self.arguments)?;
        Some(Self { arguments, ..self })
    }

    /// After the replay of a crate, joins its objects into its one output, if it gave any code.
    pub fn join_replayed_crate(&self, root: &Root) -> io::Result<()> {
        let Some(crates) = self.family.crates().filter(|_| self.driver == Driver::Main) else {
            return Ok(());
        };
        let joined = crates.join(&root.join(CrateCommand::REPLAY_DIRECTORY))?;
        joined.map_or(Ok(()), |joined| fs::write(root.join(&self.output), joined))
    }

    fn call(&self, compiler: &Compiler, phase: DriverPhase, root: &Root) -> DriverCommand {
        let path = root.to_local(self.environment.get("PATH").map_or("", String::as_str));
        let compiler = compiler.map_words(|word| root.to_local(word));
        let mut call = self.family.command(&compiler, &self.driver, &self.arguments, phase, &path);
        call.arguments.iter_mut().for_each(|word| *word = root.to_local(word));
        call
    }
}

/// The words to execute, through a response file if they are many.
pub fn command_line(call: DriverCommand, root: &Root) -> io::Result<Vec<String>> {
    let mut arguments: Vec<String> = call.arguments.iter().map(|w| root.to_local(w)).collect();
    if arguments.iter().map(|word| word.len() + 1).sum::<usize>() > LONGEST_COMMAND_LINE
        && let Some(text) = call.response_files.join(&arguments)
    {
        let file = root.join(format!("tmp/arguments-{}", std::process::id()));
        fs::write(&file, text)?;
        arguments = vec![format!("@{}", file.display())];
    }
    Ok([call.program, arguments].concat())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use perfsect_model::build::FamilyName;

    use super::*;

    #[test]
    fn levels_and_releases_imply_options_for_any_language_under_werror() {
        let directory = tempfile::tempdir().unwrap();
        let root = Root::create(directory.path(), "b").unwrap();
        let cxx = "-std=c++17 -fno-rtti -c -- x.cc";
        for (program, family, own, flag) in [
            ("g++-12", "gcc", cxx, "-ftree-loop-vectorize"),
            ("gcc-12", "gcc", "-pedantic -c x.c", "-ftree-loop-vectorize"),
            ("clang++-19", "clang", cxx, "-fvectorize"),
            ("gcc-11", "gcc", "-O2 -c x.c", "-fno-tree-slp-vectorize"),
            ("gcc-12", "gcc", "-O2 -c x.c", "-ftree-slp-vectorize"),
            ("gcc-12", "gcc", "-c x.c", "-fvect-cost-model=dynamic"),
            ("gcc-12", "gcc", "-c x.c", "--param=max-inline-insns-auto=30"),
            ("clang-16", "clang", "-O1 -c x.c", "-fno-slp-vectorize"),
            ("clang-16", "clang", "-O2 -c x.c", "-fslp-vectorize"),
            ("clang-22", "clang", "-O2 -c x.c", "-funroll-loops"),
        ] {
            let family = perfsect_families::named(FamilyName::new(family)).unwrap();
            let line = format!("-O3 -Werror -Wp,-MD,x.d -Wp,-MT,x {own}");
            let recipe = Recipe {
                driver: Driver::Main,
                family,
                arguments: shlex::split(&line).unwrap(),
                directory: String::new(),
                environment: Environment::new(),
                inputs: Digest::of(b""),
                output: String::new(),
                byproducts: Tree::new(),
                slots: Vec::new(),
                link_time: None,
                library_path: None,
                step_source: None,
            };
            let compiler = Compiler::new(vec![program.into()], Vec::new());
            let call = recipe.for_options().unwrap().compile_call(&compiler, &root);
            let said = Command::new(program).args(call.arguments).output().unwrap();
            let text = String::from_utf8([said.stdout, said.stderr].concat()).unwrap();
            assert!(said.status.success() && !text.contains("error:"), "{program}: {text}");
            assert!(
                family.parse_options(&text).values().any(|known| known == flag),
                "{program} {flag}"
            );
        }
    }
}
