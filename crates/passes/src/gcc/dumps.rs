//! Runs GCC with all its dumps on, and cuts them into the text of each function after each pass.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;

use super::GccPasses;
use crate::{
    CallInput, Error, SourceLine, args,
    code::{Code, OperationHash},
    compile::{each_line, read_text},
    symbol,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PassKind {
    Tree,
    Ipa,
    Rtl,
}

/// The dump of one instance of a pass.
pub(crate) struct PassDump {
    /// As `-fdump-passes` prints it and `-fdisable-` takes it.
    pub pass: String,
    pub kind: PassKind,
    path: PathBuf,
}

/// What dumps show besides the code.
#[derive(Clone, Copy)]
pub(crate) enum DumpDetail {
    None,
    Blocks,
    Lines,
}

/// The files go with it, since those of a large source take gigabytes.
pub(crate) struct Dumps {
    /// In the order of the pipeline.
    pub passes: Vec<PassDump>,
    directory: PathBuf,
}

/// The name and state on each line of `-fdump-passes`.
pub(super) fn pass_states(report: &str) -> impl Iterator<Item = (&str, bool)> {
    report.lines().filter_map(|line| {
        let (name, state) = line.split_once(":  ")?;
        (state.starts_with("ON") || state.starts_with("OFF"))
            .then(|| (name.trim(), state.starts_with("ON")))
    })
}

impl Drop for Dumps {
    fn drop(&mut self) {
        // What stays goes with the scratch directory.
        let _ = fs::remove_dir_all(&self.directory);
    }
}

impl Dumps {
    pub fn make(gcc: &GccPasses, detail: DumpDetail, extra: &[String]) -> Result<Self, Error> {
        let suffix = match detail {
            DumpDetail::None => "",
            DumpDetail::Blocks => "-blocks",
            DumpDetail::Lines => "-lineno",
        };
        let (driver, directory) = (gcc.driver, gcc.driver.directory()?);
        let all = ["tree", "ipa", "rtl"].map(|kind| format!("-fdump-{kind}-all{suffix}"));
        let mut options = all.to_vec();
        options.extend(args!["-fdump-ipa-clones", "-fdump-noaddr", "-fdump-passes"]);
        let stderr =
            driver.expect(CallInput::Dumped(&directory), &[&options, extra].concat())?.stderr;
        let mut report = read_text(&stderr)?;
        if pass_states(&report).next().is_none() {
            // A link does not list its passes.
            report = gcc.says_of_small_function("-fdump-passes")?;
        }
        let known: Vec<_> = pass_states(&report).map(|(name, _)| name).collect();
        let mut passes = Vec::new();
        for entry in fs::read_dir(&directory)? {
            passes.extend(PassDump::of(entry?.path(), &known));
        }
        passes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(Self { passes, directory })
    }

    pub(super) fn scope(&self, function: &str) -> io::Result<BTreeSet<String>> {
        scope(&self.directory, function)
    }
}

/// The origins of a function and of all that is cloned or inlined into it, by `-fdump-ipa-clones`.
pub(super) fn scope(directory: &Path, function: &str) -> io::Result<BTreeSet<String>> {
    let mut edges = Vec::new();
    let clones = directory.join("d.000i.ipa-clones");
    if clones.exists() {
        each_line(&clones, |line| {
            if let ["Callgraph clone", from, _, _, _, _, into, ..] =
                line.split(';').collect::<Vec<_>>()[..]
            {
                edges.push((symbol::origin(from).to_owned(), symbol::origin(into).to_owned()));
            }
        })?;
    }
    Ok(symbol::contributors(symbol::origin(function), &edges))
}

impl PassDump {
    /// From a name like `d.112t.fre3`. Some such files belong to no pass.
    fn of(path: PathBuf, known: &[&str]) -> Option<Self> {
        let (number, name) = path.file_name()?.to_str()?.strip_prefix("d.")?.split_once('.')?;
        let (kind, prefix) = match number.trim_start_matches(|c: char| c.is_ascii_digit()) {
            "t" => (PassKind::Tree, "tree-"),
            "i" => (PassKind::Ipa, "ipa-"),
            "r" => (PassKind::Rtl, "rtl-"),
            _ => return None,
        };
        // Files take the last word of a name like `rtl-rtl pre`.
        let is_it = |pass: &&&str| {
            pass.strip_prefix(prefix).and_then(|rest| rest.rsplit(' ').next()) == Some(name)
        };
        Some(Self { pass: (*known.iter().find(is_it)?).to_owned(), kind, path })
    }

    /// Visits the symbol and the whole section of each function, the pass's own notes included.
    pub fn sections(&self, mut visit: impl FnMut(&str, &str)) -> io::Result<()> {
        let (mut symbol, mut text) = (None::<String>, String::new());
        each_line(&self.path, |line| {
            if let Some(next) = heading(line) {
                if let Some(done) = symbol.replace(next.to_owned()) {
                    visit(&done, &text);
                }
                text.clear();
            } else if symbol.is_some() {
                text.extend([line, "\n"]);
            }
        })?;
        if let Some(last) = symbol {
            visit(&last, &text);
        }
        Ok(())
    }

    /// The function as the pass left it: the last listing in its section.
    pub fn body<'a>(&self, section: &'a str) -> Option<&'a str> {
        if self.kind == PassKind::Rtl {
            // The first instruction is the one whose predecessor is 0.
            static FIRST: LazyLock<Regex> =
                LazyLock::new(|| Regex::new(r"(?m)^\([a-z_]+\S* \d+ 0 ").unwrap());
            return Some(section[FIRST.find_iter(section).last()?.start()..].trim_end());
        }
        static OPEN: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\n(?:\[[^\n]*\] )?\{\n").unwrap());
        let open = OPEN.find_iter(section).last()?.start();
        let start = section[..open].rfind('\n').map_or(0, |newline| newline + 1);
        Some(&section[start..open + section[open..].find("\n}")? + 2])
    }
}

/// The symbol in `;; Function name (symbol, funcdef_no=…)`.
fn heading(line: &str) -> Option<&str> {
    let (names, _) = line.strip_prefix(";; Function ")?.split_once(", funcdef_no=")?;
    Some(names.rsplit_once(" (")?.1.trim_start_matches('*'))
}

/// The family of an instance: `tree-fre` for `tree-fre3`.
pub(crate) fn canonical(pass: &str) -> String {
    pass.trim_end_matches(|c: char| c.is_ascii_digit()).replace("-rtl ", "-")
}

/// The lines of a body that are code, without the liveness notes and comments that come and go.
pub(crate) fn statements(body: &str) -> impl Iterator<Item = &str> {
    const NOISE: [&str; 6] =
        [";;", "(nil)", "(expr_list:REG_DEAD", "(expr_list:REG_UNUSED", "# DEBUG", "***dbgcnt"];
    body.lines().filter(|line| {
        !line.is_empty() && !NOISE.iter().any(|noise| line.trim_start().starts_with(noise))
    })
}

/// Whether a line is the comment by which `-blocks` replaces a label.
pub(crate) fn starts_block(line: &str) -> bool {
    line.strip_prefix(";;").is_some_and(|rest| rest.trim_start().starts_with("basic block "))
}

pub(super) fn shape(body: &str, kind: PassKind) -> u64 {
    // For RTL, the codes of its expressions; for GIMPLE, operators and keywords.
    static RTL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\([a-z_]+").unwrap());
    static GIMPLE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r" [-+*/%&|^<>=!]+ |[A-Z_]+_EXPR|PHI|\bif |\bswitch |\breturn\b| \.[A-Z_]+ ")
            .unwrap()
    });
    let operations = if kind == PassKind::Rtl { &RTL } else { &GIMPLE };
    let mut shape = OperationHash::default();
    // Declarations also have a `*`, and releases differ in the clobbers that they keep.
    let is_code = |line: &&str| {
        kind == PassKind::Rtl
            || !line.contains("CLOBBER") && (line.contains(['=', '(']) || line.contains("return"))
    };
    for line in statements(body).skip(1).filter(is_code) {
        let found = operations.find_iter(line).map(|operation| operation.as_str());
        found
            .filter(|operation| !["(note", "(nil", "(expr_list"].contains(operation))
            .for_each(|operation| shape.add(operation));
    }
    shape.0
}

pub(super) fn located(body: &str) -> Code {
    static LOCATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\[([^\[\]]+?):(\d+):\d+[^\]]*\] | "([^"]+)":(\d+):\d+"#).unwrap()
    });
    let mut lines: Vec<(String, Option<SourceLine>)> = Vec::new();
    let mut instruction = 0;
    for line in statements(body) {
        if line.starts_with('(') {
            instruction = lines.len();
        }
        let found = LOCATION.captures(line);
        let source = found.as_ref().and_then(|found| {
            let (_, [file, line]) = found.extract();
            SourceLine::new(file, line)
        });
        // RTL gives the location on the last line of an instruction.
        if found.is_some_and(|found| found.get(3).is_some()) {
            lines[instruction..].iter_mut().for_each(|(_, earlier)| earlier.clone_from(&source));
        }
        lines.push((LOCATION.replace_all(line, "").into_owned(), source));
    }
    Code(lines)
}

#[cfg(test)]
mod tests {
    use perfsect_testing::{damaged, file};
    use proptest::prelude::*;

    use super::*;

    const DUMP: &str = r#";; Function f (f, funcdef_no=0, decl_uid=1)

int f (int a)
[k.c:1:14] {
  [k.c:2:12] _2 = a_1(D) * 3;
}

(note 1 0 4 NOTE_INSN_DELETED)
(insn 4 1 0 2 (set (reg:SI 0 ax)
        (const_int 3)) "k.c":2:12 -1
     (nil))
"#;

    #[test]
    fn a_file_name_may_have_spaces() {
        let code = located("f ()\n{\n  [my k.c:3:5] x = a[i];\n}");
        assert!(format!("{code:?}").contains("\"my k.c\""), "{code:?}");
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]
        #[test]
        fn headings_give_the_symbol(name in r"[a-z:<>(), ]{1,20}", symbol in r"[a-zA-Z_][\w.]{0,20}") {
            let line = format!(";; Function {name} ({symbol}, funcdef_no=1, decl_uid=2) (executed once)");
            prop_assert_eq!(heading(&line), Some(&*symbol));
        }

        #[test]
        fn the_body_is_the_last_listing(notes in r"([a-z =;]{0,9}\n|f \(\)\n\{\n  old;\n\}\n){0,5}", code in r"(  [a-z{}]{1,5};\n){1,4}") {
            let dump = PassDump { pass: String::new(), kind: PassKind::Tree, path: PathBuf::new() };
            let body = format!("f ()\n{{\n{code}}}");
            let section = format!("{notes}{body}\n\n");
            prop_assert_eq!(dump.body(&section), Some(&*body));
        }

        #[test]
        fn a_damaged_dump_has_a_whole_body_or_none(text in damaged(DUMP)) {
            let file = file(&text);
            for kind in [PassKind::Tree, PassKind::Rtl] {
                let dump = PassDump { pass: String::new(), kind, path: file.path().to_owned() };
                dump.sections(|_, section| {
                    let Some(body) = dump.body(section) else { return };
                    assert!(if kind == PassKind::Rtl { body.starts_with('(') } else { body.ends_with("\n}") });
                    assert_eq!(located(body).0.len(), statements(body).count());
                    shape(body, kind);
                }).unwrap();
            }
        }
    }
}
