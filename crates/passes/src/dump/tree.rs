//! Chooses which pieces to keep, and gives each its file.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use regex::bytes::Regex;

use super::folder::{DumpFolder, FolderNames, LegendEntry, safe};
use super::history::{FunctionHistory, TextHash};
use super::{
    CUT_SHORT, DumpError, DumpOptions, DumpSummary, Piece, PieceEnd, Sighting, Sink, graph,
};
use crate::symbol;

/// With `--changed`, a piece waits in memory up to this size for the verdict on it.
const HELD: usize = 8 << 20;

pub(super) struct DumpTree<'a> {
    options: &'a DumpOptions,
    pattern: Option<Regex>,
    folder: DumpFolder,
    names: FolderNames,
    /// `None` for a function that was not asked for.
    functions: HashMap<Option<String>, Option<DumpedFunction>>,
    current: Option<Current>,
    held: Vec<u8>,
    sightings: Vec<Sighting>,
    cut_short: Vec<PathBuf>,
}

struct DumpedFunction {
    readable: String,
    directory: String,
    written: usize,
    history: FunctionHistory,
}

struct Current {
    piece: Piece,
    /// The path without its extension.
    stem: String,
    file: Option<LegendEntry>,
    digest: Option<Box<TextHash>>,
    matches: bool,
}

impl Current {
    fn path(&self) -> String {
        format!("{}.{}", self.stem, self.piece.form.extension())
    }

    fn write(&mut self, folder: &mut DumpFolder, text: &[u8]) -> Result<LegendEntry, DumpError> {
        let mut file = match self.file.take() {
            Some(file) => file,
            None => folder.create(self.path())?,
        };
        file.write(text)?;
        Ok(file)
    }
}

impl<'a> DumpTree<'a> {
    pub fn new(options: &'a DumpOptions, pattern: Option<Regex>) -> Self {
        Self {
            options,
            pattern,
            folder: DumpFolder::new(&options.out),
            names: FolderNames::default(),
            functions: HashMap::new(),
            current: None,
            held: Vec::new(),
            sightings: Vec::new(),
            cut_short: Vec::new(),
        }
    }

    pub fn finish(self) -> Result<DumpSummary, DumpError> {
        if self.functions.is_empty() {
            return Err(DumpError::Usage(match self.options.log {
                Some(_) => {
                    "the log holds no dump; make one with `clang -mllvm -print-after-all … 2>LOG`"
                        .into()
                }
                None => "the compile generates no function; choose a file that defines one".into(),
            }));
        }
        let symbols = || self.functions.keys().flatten().map(String::as_str);
        let (legend, files, bytes) = self.folder.finish();
        require_functions(&self.options.functions, symbols())?;
        Ok(DumpSummary {
            out: self.options.out.clone(),
            legend,
            page: None,
            functions: self
                .functions
                .iter()
                .filter(|(symbol, kept)| symbol.is_some() && kept.is_some())
                .count(),
            files,
            bytes,
            sightings: self.pattern.map(|_| self.sightings),
            cut_short: self.cut_short,
        })
    }
}

/// Fails on the first name that stands for none of the symbols.
pub(super) fn require_functions<'s>(
    names: &[String],
    symbols: impl Iterator<Item = &'s str> + Clone,
) -> Result<(), DumpError> {
    const SHOWN: usize = 20;
    let Some(missing) =
        names.iter().find(|name| !symbols.clone().any(|symbol| symbol::is_called(symbol, name)))
    else {
        return Ok(());
    };
    let mut known: Vec<_> = symbols.map(symbol::readable).collect();
    known.sort_by_key(|name| (!name.contains(missing), name.len(), name.clone()));
    known.dedup();
    let more = if known.len() > SHOWN { ", …" } else { "" };
    known.truncate(SHOWN);
    Err(DumpError::Usage(format!(
        "no function is called `{missing}`; give --function one of: {}{more}",
        known.join(", ")
    )))
}

impl Sink for DumpTree<'_> {
    fn begin(&mut self, piece: Piece) {
        let wanted = &self.options.functions;
        let function = self.functions.entry(piece.function.clone()).or_insert_with(|| {
            let (readable, directory) = match &piece.function {
                Some(symbol)
                    if wanted.is_empty()
                        || wanted.iter().any(|name| symbol::is_called(symbol, name)) =>
                {
                    (symbol::readable(symbol), self.names.directory(symbol))
                }
                Some(_) => return None,
                None => ("[module]".to_owned(), FolderNames::MODULE.to_owned()),
            };
            Some(DumpedFunction {
                readable,
                directory,
                written: 0,
                history: FunctionHistory::default(),
            })
        });
        self.held.clear();
        self.current = function.as_ref().map(|function| Current {
            stem: format!("{}/{:05}-{}", function.directory, function.written, safe(&piece.label)),
            piece,
            file: None,
            digest: self.options.changed.then(Box::default),
            matches: false,
        });
    }

    fn part(&mut self, text: &[u8]) -> Result<(), DumpError> {
        let Some(current) = &mut self.current else { return Ok(()) };
        current.matches =
            current.matches || self.pattern.as_ref().is_some_and(|pattern| pattern.is_match(text));
        let Some(digest) = &mut current.digest else {
            current.file = Some(current.write(&mut self.folder, text)?);
            return Ok(());
        };
        digest.add(text);
        self.held.extend(text);
        if self.held.len() > HELD {
            current.file = Some(current.write(&mut self.folder, &self.held)?);
            self.held.clear();
        }
        Ok(())
    }

    fn end(&mut self, ending: PieceEnd) -> Result<(), DumpError> {
        let Some(mut current) = self.current.take() else { return Ok(()) };
        let Some(Some(function)) = self.functions.get_mut(&current.piece.function) else {
            return Ok(());
        };
        // What is missing from a piece is no change to the function.
        let digest = current.digest.take().filter(|_| ending == PieceEnd::Whole);
        if digest.is_some_and(|digest| !function.history.changed(&current.piece, *digest)) {
            return current.file.map_or(Ok(()), LegendEntry::discard);
        }
        function.written += 1;
        let file = current.write(&mut self.folder, &self.held)?;
        let Piece { pass, form, known_change, .. } = &current.piece;
        let after_loop_passes = function.history.follows_loops(*form);
        let doubtful = self.options.changed && after_loop_passes && !known_change;
        let note = match ending {
            PieceEnd::CutShort => CUT_SHORT,
            PieceEnd::Whole if doubtful => "the change may be that of the loop pass before",
            PieceEnd::Whole => "",
        };
        let symbol = current.piece.function.as_deref().unwrap_or_default();
        let about = [&function.readable, symbol, pass, note];
        self.folder.record(file, about)?;

        self.cut_short.extend((ending == PieceEnd::CutShort).then(|| current.path().into()));
        if (current.matches || ending == PieceEnd::Whole)
            && let Some(event) = function.history.sighting(*form, current.matches)
        {
            let (function, pass, file) =
                (function.readable.clone(), pass.clone(), current.path().into());
            self.sightings.push(Sighting { function, event, pass, after_loop_passes, file });
        }
        if self.options.cfg {
            let path = self.options.out.join(current.path());
            let text = fs::read(&path).map_err(DumpError::at(&path))?;
            let mut file = self.folder.create(format!("{}.dot", current.stem))?;
            file.write(graph::dot(&String::from_utf8_lossy(&text), *form).as_bytes())?;
            self.folder.record(file, about)?;
        }
        Ok(())
    }
}
