//! Turns the dumps of one function into the list of what each pass did to it, with bounded work.

use perfsect_model::pipeline::{Pipeline, Stage, View};

use super::history::{FunctionHistory, TextHash};
use super::{DumpError, Piece, PieceEnd, PieceForm, Sink, graph};
use crate::code::Keyed;
use crate::controlled::ControlledCompile;
use crate::gcc::dumps;
use crate::pieces::DumpRequest;

const MAX_STAGES: usize = 600;
/// No dump that is larger is looked at.
pub(super) const LARGEST: usize = 16 << 20;
/// How many bytes of dumps are compared, unless the caller has less to spare.
pub(super) const WORK: usize = 192 << 20;
/// How many bytes of text are kept, of one stage and of all.
const KEPT: (usize, usize) = (1 << 20, 24 << 20);

pub(super) struct Recorder {
    pipeline: Pipeline,
    history: FunctionHistory,
    /// The latest dump that showed the whole function.
    last: Option<(PieceForm, Keyed)>,
    /// The latest dump of any kind, to pass over its repeats quickly.
    latest: Vec<u8>,
    /// Each block's successors at the latest stage.
    edges: Vec<Vec<usize>>,
    /// A change since `last` has had no diff.
    owes_a_diff: bool,
    pub work_left: usize,
    room_left: usize,
}

impl Recorder {
    pub fn new(work: usize) -> Self {
        Self {
            pipeline: Pipeline::default(),
            history: FunctionHistory::default(),
            last: None,
            latest: Vec::new(),
            edges: Vec::new(),
            owes_a_diff: false,
            work_left: work,
            room_left: KEPT.1,
        }
    }

    pub fn add(&mut self, piece: &Piece, dump: Vec<u8>, file: Option<&str>) {
        if dump == self.latest {
            return;
        }
        if dump.len() > self.work_left.min(LARGEST) || self.pipeline.stages.len() == MAX_STAGES {
            return self.pass_over();
        }
        self.work_left -= dump.len();
        self.latest = dump;
        let raw = String::from_utf8_lossy(&self.latest);
        let code = code(&raw, piece.form);
        let mut digest = TextHash::default();
        digest.add(code.as_bytes());
        if !self.history.changed(piece, digest) {
            return;
        }
        let (view, text, flow) = if piece.form == PieceForm::Loop {
            (View::Loop, code, None)
        } else {
            let after = Keyed::new(code);
            let (view, text) = match &self.last {
                Some((form, before)) if *form == piece.form => difference(before, &after),
                _ => (View::Whole, after.text().to_owned()),
            };
            self.last = Some((piece.form, after));
            let blocks = graph::blocks(&raw, piece.form);
            let edges = Vec::from_iter(blocks.iter().map(|block| block.successors.clone()));
            let is_new = std::mem::replace(&mut self.edges, edges) != self.edges;
            (view, text, graph::flow(blocks).filter(|_| is_new || view == View::Whole))
        };
        let owed = std::mem::replace(&mut self.owes_a_diff, view == View::Loop);
        let mut stage = Stage {
            pass: piece.pass.clone(),
            label: piece.label.clone(),
            view,
            lines: text.lines().count(),
            text,
            includes_earlier: owed && matches!(view, View::Diff { .. }),
            flow,
            file: file.map(str::to_owned),
        };
        stage.abridge(self.room_left.min(KEPT.0));
        self.room_left -= stage.text.len();
        self.pipeline.stages.push(stage);
    }

    /// Notes a dump that is not looked at.
    pub fn pass_over(&mut self) {
        self.pipeline.uncompared += 1;
        self.owes_a_diff = true;
    }

    pub fn finish(self) -> Pipeline {
        self.pipeline
    }
}

/// Without what comes and goes with no change to the code: GCC's notes, and LLVM's slot numbers.
fn code(dump: &str, form: PieceForm) -> String {
    let is_code =
        |line: &&str| dumps::statements(line).next().is_some() || dumps::starts_block(line);
    match form {
        PieceForm::Gimple | PieceForm::Rtl => {
            dump.lines().filter(is_code).flat_map(|l| [l, "\n"]).collect()
        }
        PieceForm::Machine => dump.lines().flat_map(|line| [without_slot(line), "\n"]).collect(),
        PieceForm::Ir | PieceForm::Loop | PieceForm::Module => dump.to_owned(),
    }
}

fn without_slot(line: &str) -> &str {
    let is_slot = |start: &str| start.trim_end_matches('B').bytes().all(|b| b.is_ascii_digit());
    line.split_once('\t').filter(|(start, _)| is_slot(start)).map_or(line, |(_, rest)| rest)
}

fn difference(before: &Keyed, after: &Keyed) -> (View, String) {
    let diff = before.diff_to(after);
    let count = |sign| diff.lines().filter(|line| line.starts_with(sign)).count();
    (View::Diff { added: count('+'), removed: count('-') }, diff)
}

/// What each pass does to the function with this symbol.
pub fn follow(compile: &ControlledCompile, symbol: &str) -> Result<Pipeline, DumpError> {
    let symbols = vec![symbol.to_owned()];
    let request =
        DumpRequest { changed: true, modules: false, blocks: true, symbols, is_controlled: true };
    let mut follower = Follower { symbol, current: None, recorder: Recorder::new(WORK) };
    compile.control.dump(&request, &mut follower)?;
    Ok(follower.recorder.finish())
}

/// Records the pieces of one symbol as a compile gives them.
struct Follower<'a> {
    symbol: &'a str,
    current: Option<(Piece, Vec<u8>)>,
    recorder: Recorder,
}

impl Sink for Follower<'_> {
    fn begin(&mut self, piece: Piece) {
        self.current =
            (piece.function.as_deref() == Some(self.symbol)).then(|| (piece, Vec::new()));
    }

    fn part(&mut self, text: &[u8]) -> Result<(), DumpError> {
        if let Some((_, dump)) = self.current.as_mut().filter(|(_, dump)| dump.len() <= LARGEST) {
            dump.extend(text);
        }
        Ok(())
    }

    fn end(&mut self, ending: PieceEnd) -> Result<(), DumpError> {
        match (self.current.take(), ending) {
            (Some((piece, dump)), PieceEnd::Whole) => self.recorder.add(&piece, dump, None),
            (Some(_), PieceEnd::CutShort) => self.recorder.pass_over(),
            (None, _) => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(work: usize, dumps: &[(&str, PieceForm, &str)]) -> Pipeline {
        let mut recorder = Recorder::new(work);
        for &(pass, form, text) in dumps {
            let (pass, label) = (pass.to_owned(), String::new());
            let piece = Piece { function: None, pass, label, form, known_change: false };
            recorder.add(&piece, text.into(), None);
        }
        recorder.finish()
    }

    const DUMPS: [(&str, PieceForm, &str); 6] = [
        ("start", PieceForm::Ir, "f {\n  add !dbg !1\n}\n"),
        ("idle", PieceForm::Ir, "f {\n  add !dbg !2\n}\n"),
        ("licm", PieceForm::Loop, "1:\n  mul\n"),
        ("gvn", PieceForm::Ir, "f {\n  mul\n  ret\n}\n"),
        ("isel", PieceForm::Machine, "bb.0:\n  RET\n"),
        ("slots", PieceForm::Machine, "0B\tbb.0:\n16B\t  RET\n"),
    ];

    #[test]
    fn only_changes_are_listed_and_a_diff_owns_up_to_the_loop_passes_in_it() {
        let stages = record(WORK, &DUMPS).stages;
        let seen = Vec::from_iter(stages.iter().map(|s| (&*s.pass, s.view, s.includes_earlier)));
        let expected = [
            ("start", View::Whole, false),
            ("licm", View::Loop, false),
            ("gvn", View::Diff { added: 2, removed: 1 }, true),
            ("isel", View::Whole, false),
        ];
        assert_eq!(seen, expected);
    }

    #[test]
    fn dumps_beyond_the_work_are_counted() {
        let pipeline = record(DUMPS[0].2.len(), &DUMPS);
        assert_eq!((pipeline.stages.len(), pipeline.uncompared), (1, 5));
    }
}
