//! The file of known losses: reading it, and replacing it whole or not at all.

mod comments;
mod edit;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    fs,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use perfsect_model::debuglocs::{Class, KnownLoss, Survey};
use serde::Deserialize;
use toml::Spanned;

use crate::text_file;

/// About half a million places.
const MAX_BYTES: u64 = 32 << 20;

const HEADER: &str = "\
# Losses of debug information that `perfsect debuglocs --known` accepts.
# `--update-known` adds and removes places, and keeps the reasons and the comments.
";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KnownFile {
    #[serde(default)]
    loss: Vec<Spanned<KnownLoss>>,
}

/// A file that `will_be_written` may be missing so far.
pub fn read(file: &Path, will_be_written: bool) -> Result<Vec<KnownLoss>> {
    if will_be_written {
        draft_beside(&target(file)).context("its directory cannot be written to")?;
    } else if !file.exists() {
        bail!("there is no such file; add --update-known to create it");
    }
    parse(&text_of(file)?)
}

pub fn update(file: &Path, survey: &Survey, reason: &str) -> Result<()> {
    let (mut new, mut fixed) = (BTreeMap::new(), BTreeMap::new());
    for loss in survey.losses.iter().filter(|loss| loss.new > 0) {
        *new.entry(&loss.site).or_default() += loss.new;
    }
    fixed.extend(survey.fixed.iter().map(|fixed| (&fixed.site, fixed.count)));
    if new.is_empty() && fixed.is_empty() && file.exists() {
        return Ok(());
    }
    let text = edit::edited(&text_of(file)?, new, fixed, reason)?;
    // By a rename, so that nothing can leave half of the reasons.
    let target = target(file);
    let mut draft = draft_beside(&target)?;
    draft.write_all(text.as_bytes())?;
    if let Ok(old) = fs::metadata(&target) {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.as_file().sync_all()?;
    draft.persist(target)?;
    Ok(())
}

fn text_of(file: &Path) -> Result<String> {
    if file.exists() { text_file::read(file, MAX_BYTES) } else { Ok(HEADER.into()) }
}

/// What a symlink points at, so that the link stays.
fn target(file: &Path) -> PathBuf {
    file.canonicalize().unwrap_or_else(|_| Path::new(".").join(file))
}

fn draft_beside(file: &Path) -> std::io::Result<tempfile::NamedTempFile> {
    let directory = file.parent().unwrap_or(Path::new("."));
    tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(directory)
}

fn parse(text: &str) -> Result<Vec<KnownLoss>> {
    // A string of several lines must not depend on how the file was saved.
    let text = &text.replace("\r\n", "\n");
    let checked = |entry: Spanned<KnownLoss>| {
        let start = entry.span().start;
        let entry = entry.into_inner();
        check(&entry).map_err(|why| {
            anyhow!("the loss at line {}: {why}", text[..start].matches('\n').count() + 1)
        })?;
        Ok(entry)
    };
    toml::from_str::<KnownFile>(text)?.loss.into_iter().map(checked).collect()
}

fn check(entry: &KnownLoss) -> Result<()> {
    ensure!(!entry.reason.trim().is_empty(), "its `reason` is empty; say why it is accepted");
    ensure!(!entry.pass.is_empty(), "its `pass` is empty");
    ensure!(
        entry.instruction.is_none() || entry.lost == Class::Location,
        "only a lost location has an `instruction`"
    );
    for place in entry.places.iter().flatten() {
        entry.site(place).map_err(anyhow::Error::msg)?;
        ensure!(place.count > 0, "a `count` is 0; remove that place");
    }
    Ok(())
}
