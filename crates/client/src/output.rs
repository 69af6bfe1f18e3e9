//! Where results go: standard output, and the files under `--out`.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use anyhow::{Context, Result};
use serde::Serialize;

use crate::{Ending, Error};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Text,
    Json,
}

pub fn json(result: &impl Serialize) -> String {
    serde_json::to_string_pretty(result).expect("model types serialise") + "\n"
}

pub fn write(file: &Path, text: &str) -> Result<()> {
    fs::write(file, text).with_context(|| format!("cannot write {}", file.display()))
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot print the result")
        }
        _ => Ok(()),
    }
}

/// Ends a command that has only this to say.
pub fn finish(text: &str) -> Result<Ending, Error> {
    print(text).map(|()| Ending::Done).map_err(Error::Failed)
}
