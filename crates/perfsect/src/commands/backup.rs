//! `perfsect export` and `perfsect import`.

use std::{
    fs::File,
    io::{self, BufReader, IsTerminal, Read, Write},
    os::unix::fs::MetadataExt,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use perfsect_client::{
    Ending, Error, Signals, output,
    state::{self, Claim},
};
use perfsect_proto::wire::Empty;
use tempfile::NamedTempFile;

use crate::arguments::FarmOptions;

#[derive(clap::Args)]
pub struct ExportCommand {
    /// The archive to write, or - for standard output
    file: PathBuf,
    #[command(flatten)]
    place: FarmOptions,
}

#[derive(clap::Args)]
pub struct ImportCommand {
    /// What `perfsect export` wrote, or - for standard input
    file: PathBuf,
    /// A directory with no journal yet [default: $XDG_STATE_HOME/perfsect]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
}

pub async fn export(ExportCommand { file, place }: ExportCommand) -> Result<Ending, Error> {
    let unwritable = |error: io::Error| anyhow!("cannot write {}: {error}", file.display());
    let draft = draft(&file).map_err(Error::Usage)?;
    let mut to: Box<dyn Write> = match &draft {
        Some(draft) => Box::new(draft.as_file()),
        None => Box::new(io::stdout()),
    };
    let (session, mut signals) = (place.open()?, Signals::new()?);
    let copy = session.with_farm(async |farm| {
        let mut chunks = farm.client.export(Empty {}).await?.into_inner();
        while let Some(chunk) = chunks.message().await? {
            to.write_all(&chunk.data).map_err(|error| Error::Failed(unwritable(error)))?;
        }
        to.flush().map_err(|error| Error::Failed(unwritable(error)))
    });
    tokio::select! {
        copied = copy => copied?,
        _ = signals.next() => return Ok(Ending::Interrupted),
    }
    drop(to);
    if let Some(draft) = draft {
        let kept = draft.as_file().sync_all().and_then(|()| Ok(draft.persist(&file)?));
        let kept =
            kept.and_then(|_| File::open(path::absolute(&file)?.with_file_name(""))?.sync_all());
        kept.map_err(|error| Error::Failed(unwritable(error)))?;
    }
    Ok(Ending::Done)
}

/// An earlier backup of the same name is replaced only by a whole one. None for standard output.
fn draft(file: &Path) -> Result<Option<NamedTempFile>> {
    if file == "-" {
        ensure!(!io::stdout().is_terminal(), "a backup is not text; send it to a file or a pipe");
        return Ok(None);
    }
    let shown = file.display();
    ensure!(!file.exists() || file.is_file(), "{shown} is not a file; name one, or give -");
    let beside = path::absolute(file)?.with_file_name("");
    NamedTempFile::new_in(beside).map(Some).with_context(|| format!("cannot write {shown}"))
}

pub fn import(ImportCommand { file, state }: ImportCommand) -> Result<Ending, Error> {
    let import = || {
        let from: Box<dyn Read> = match file == Path::new("-") {
            true => Box::new(io::stdin()),
            false => Box::new(File::open(&file)?),
        };
        let state = state::directory(state.as_deref())?;
        ensure!(
            state.metadata()?.uid() == rustix::process::geteuid().as_raw(),
            "{} belongs to another user, who could not read what this writes; run it as that user",
            state.display()
        );
        let _claim = Claim::new(&state, "")?
            .map_err(|_| anyhow!("a farm uses {}; give a new --state", state.display()))?;
        let count = perfsect_coordinator::import(BufReader::new(from), &state)?;
        anyhow::Ok(format!("Imported {count} investigations into {}.\n", state.display()))
    };
    let imported = import().with_context(|| format!("cannot import {}", file.display()));
    output::finish(&imported.map_err(Error::Usage)?)
}
