//! Reads a finished dump back, for its page.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use perfsect_model::pipeline::{Dump, Pipeline};
use perfsect_model::shell_line;

use super::folder::{self, LegendRow};
use super::pipeline::{LARGEST, Recorder, WORK};
use super::{CUT_SHORT, DumpError, DumpOptions, DumpSummary, Piece, PieceForm};

const MAX_FUNCTIONS: usize = 30;

/// Adds `report.html` to the dump that `summary` describes.
pub fn add_page(
    options: &DumpOptions,
    summary: &mut DumpSummary,
    render: impl FnOnce(&Dump) -> String,
) -> Result<(), DumpError> {
    let mut folders: BTreeMap<String, Vec<LegendRow>> = BTreeMap::new();
    for row in folder::rows(&summary.legend)? {
        let row = row?;
        folders.entry(row.directory().to_owned()).or_default().push(row);
    }
    let bytes = |rows: &[LegendRow]| rows.iter().map(|row| row.bytes).sum::<u64>();
    let sightings = summary.sightings.as_deref().unwrap_or_default();
    let is_sighted = |directory: &str| {
        sightings.iter().take(MAX_FUNCTIONS).any(|sighting| sighting.file.starts_with(directory))
    };
    let mut chosen = Vec::from_iter(folders);
    chosen.sort_by_cached_key(|(directory, rows)| Reverse((is_sighted(directory), bytes(rows))));
    chosen.truncate(MAX_FUNCTIONS);

    // The smallest go first, and leave to the larger what they do not need of their share.
    let (mut work, mut pipelines) = (WORK, Vec::new());
    for (left, (_, rows)) in chosen.iter().enumerate().rev() {
        let share = work / (left + 1);
        let (pipeline, unused) = read(&summary.out, rows, share)?;
        work -= share - unused;
        pipelines.push((rows[0].function.clone(), pipeline));
    }
    pipelines.reverse();
    let dump = Dump {
        source: match &options.log {
            Some(log) => log.display().to_string(),
            None => shell_line(&compile(options)),
        },
        command: command(options),
        pipelines,
        functions: summary.functions,
        files: summary.files,
        sightings: sightings.iter().map(|sighting| sighting.sentence(Path::new(""))).collect(),
    };
    summary.page = Some(folder::add_page(&summary.out, &render(&dump))?);
    Ok(())
}

/// A function's pipeline, and how much of `work` is left.
fn read(out: &Path, rows: &[LegendRow], work: usize) -> Result<(Pipeline, usize), DumpError> {
    let mut recorder = Recorder::new(work);
    for row in rows {
        let Some((stem, form)) = PieceForm::of_file(&row.file) else { continue };
        if row.bytes > LARGEST as u64 || row.note == CUT_SHORT {
            recorder.pass_over();
            continue;
        }
        let path = out.join(&row.file);
        let dump = fs::read(&path).map_err(DumpError::at(&path))?;
        let form = if dump.starts_with(b"; ModuleID") { PieceForm::Module } else { form };
        let name = stem.rsplit('/').next().and_then(|name| name.split_once('-'));
        let (pass, label) = (row.pass.clone(), name.unwrap_or_default().1.to_owned());
        let piece = Piece { function: None, pass, label, form, known_change: false };
        recorder.add(&piece, dump, Some(&row.file));
    }
    let unused = recorder.work_left;
    Ok((recorder.finish().abridged(), unused))
}

fn compile(options: &DumpOptions) -> Vec<String> {
    options.command.iter().map(|word| word.display().to_string()).collect()
}

fn command(options: &DumpOptions) -> String {
    let mut words = vec!["perfsect".to_owned(), "dump".to_owned()];
    let switches =
        [("--changed", options.changed), ("--modules", options.modules), ("--cfg", options.cfg)];
    words.extend(switches.iter().filter(|(_, is_on)| *is_on).map(|(name, _)| (*name).to_owned()));
    words.extend(options.functions.iter().map(|name| format!("--function={name}")));
    words.extend(options.find.iter().map(|pattern| format!("--find={pattern}")));
    match &options.log {
        Some(log) => words.push(format!("--log={}", log.display())),
        None => words.extend(["--".to_owned()].into_iter().chain(compile(options))),
    }
    shell_line(&words)
}
