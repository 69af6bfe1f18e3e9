//! All that is needed to run one compile or link again, anywhere.

use std::{fs, io};

use perfsect_model::{
    Digest, Tree,
    build::Family,
    spec::{Compiler, Driver, Environment},
};
use perfsect_store::Root;
use serde::{Deserialize, Serialize};

use crate::{
    command_line::{Stage, bare_options, language_of},
    driver::{self, Call},
    options::options_query,
    response_file::Syntax,
};

/// Linux allows 128 KiB for one argument, and GCC passes all of its own on in one variable.
const LONGEST_COMMAND_LINE: usize = 60_000;

/// Text is in its stored form, and paths are from the sandbox's root.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recipe {
    pub driver: Driver,
    /// Of the compiler that it was captured with.
    pub family: Family,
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
}

impl Recipe {
    /// The compile as it would be typed in this sandbox, however long that is.
    pub fn compile_call(&self, compiler: &Compiler, root: &Root) -> Call {
        self.call(compiler, &self.arguments, Stage::Compile, root)
    }

    pub fn link_call(&self, compiler: &Compiler, root: &Root) -> Call {
        self.call(compiler, &self.arguments, Stage::Link, root)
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
        command_line(Call { program, arguments, syntax: Syntax::of(&self.driver) }, root)
    }

    /// The call that prints the options in force for the compile. None if its compiler has none.
    pub fn options_call(&self, compiler: &Compiler, root: &Root) -> Option<Call> {
        let language = language_of(&self.arguments, self.driver == Driver::Cxx);
        let query = options_query(self.family, language)?.into_iter().map(str::to_owned);
        let arguments = Vec::from_iter(bare_options(&self.arguments).into_iter().chain(query));
        Some(self.call(compiler, &arguments, Stage::Compile, root))
    }

    fn call(&self, compiler: &Compiler, arguments: &[String], stage: Stage, root: &Root) -> Call {
        let path = root.to_local(self.environment.get("PATH").map_or("", String::as_str));
        let mut call = driver::call(&local(compiler, root), &self.driver, arguments, stage, &path);
        call.arguments.iter_mut().for_each(|word| *word = root.to_local(word));
        call
    }
}

pub fn local(compiler: &Compiler, root: &Root) -> Compiler {
    compiler.map_words(|word| root.to_local(word))
}

/// The words to execute, through a response file if they are many.
pub fn command_line(call: Call, root: &Root) -> io::Result<Vec<String>> {
    let mut arguments: Vec<String> = call.arguments.iter().map(|w| root.to_local(w)).collect();
    if arguments.iter().map(|word| word.len() + 1).sum::<usize>() > LONGEST_COMMAND_LINE
        && let Some(text) = call.syntax.join(&arguments)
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

    use super::*;
    use crate::parse_options;

    #[test]
    fn implied_options_are_listed_for_any_language_under_werror() {
        let directory = tempfile::tempdir().unwrap();
        let root = Root::create(directory.path(), "b").unwrap();
        let cxx = "-std=c++17 -fno-rtti -c -- x.cc";
        for (program, family, own, flag) in [
            ("g++-12", Family::Gcc, cxx, "-ftree-loop-vectorize"),
            ("gcc-12", Family::Gcc, "-pedantic -c x.c", "-ftree-loop-vectorize"),
            ("clang++-19", Family::Clang, cxx, "-fvectorize"),
        ] {
            let line = format!("-O3 -Werror -Wp,-MD,x.d -Wp,-MT,x {own}");
            let recipe = Recipe {
                driver: Driver::C,
                family,
                arguments: shlex::split(&line).unwrap(),
                directory: String::new(),
                environment: Environment::new(),
                inputs: Digest::of(b""),
                output: String::new(),
                byproducts: Tree::new(),
                slots: Vec::new(),
            };
            let compiler = Compiler { program: vec![program.into()], cxx: None, flags: Vec::new() };
            let call = recipe.options_call(&compiler, &root).unwrap();
            let said = Command::new(program).args(call.arguments).output().unwrap();
            let text = String::from_utf8([said.stdout, said.stderr].concat()).unwrap();
            assert!(said.status.success() && !text.contains("error:"), "{program}: {text}");
            assert!(parse_options(family, &text).values().any(|known| known == flag), "{program}");
        }
    }
}
