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
    command_line::{Stage, bare_options},
    driver::{self, Call},
    response_file,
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
}

impl Recipe {
    pub fn compile_command(&self, compiler: &Compiler, root: &Root) -> io::Result<Vec<String>> {
        self.command(compiler, &self.arguments, Stage::Compile, root)
    }

    pub fn link_command(&self, compiler: &Compiler, root: &Root) -> io::Result<Vec<String>> {
        self.command(compiler, &self.arguments, Stage::Link, root)
    }

    /// The compile with its options but without its input and output.
    pub fn bare_command(&self, compiler: &Compiler, root: &Root) -> io::Result<Vec<String>> {
        self.command(compiler, &bare_options(&self.arguments), Stage::Compile, root)
    }

    fn command(
        &self,
        compiler: &Compiler,
        arguments: &[String],
        stage: Stage,
        root: &Root,
    ) -> io::Result<Vec<String>> {
        let path = self.environment.get("PATH").map_or("", String::as_str);
        let call = driver::call(&local(compiler, root), &self.driver, arguments, stage, path);
        command_line(call, root)
    }
}

pub fn local(compiler: &Compiler, root: &Root) -> Compiler {
    compiler.map_words(|word| root.to_local(word))
}

/// The words to execute, through a response file if they are many.
pub fn command_line(call: Call, root: &Root) -> io::Result<Vec<String>> {
    let mut arguments: Vec<String> = call.arguments.iter().map(|w| root.to_local(w)).collect();
    if arguments.iter().map(|word| word.len() + 1).sum::<usize>() > LONGEST_COMMAND_LINE {
        let file = root.join(format!("tmp/arguments-{}", std::process::id()));
        fs::write(&file, response_file::join(&arguments))?;
        arguments = vec![format!("@{}", file.display())];
    }
    Ok([call.program, arguments].concat())
}
