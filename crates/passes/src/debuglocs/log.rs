//! The check's verdicts on stderr, between the lines of `-fdebug-pass-manager`.

use std::io;
use std::path::Path;

use crate::compile::each_line;
use crate::llvm::log::PassTarget;

#[derive(Default)]
pub(super) struct Log {
    pub checks: Vec<LoggedCheck>,
    pub lacks_debug_information: bool,
    /// The passes that started since the last check, each with what it ran on.
    started: Vec<(String, String)>,
}

/// One time that the check ran.
pub(super) struct LoggedCheck {
    pub pass: String,
    pub failed: bool,
    /// None for the whole module.
    pub function: Option<String>,
    /// The passes whose changes it sees as well, each with the functions that it ran on.
    unchecked: Vec<(String, Vec<String>)>,
}

impl LoggedCheck {
    pub fn unchecked_on(&self, symbol: Option<&str>) -> Vec<String> {
        let concerns = |functions: &[String]| {
            symbol.is_none_or(|symbol| functions.iter().any(|function| function == symbol))
        };
        let concerning = self.unchecked.iter().filter(|(_, functions)| concerns(functions));
        concerning.map(|(pass, _)| pass.clone()).collect()
    }
}

pub(super) fn read(path: &Path) -> io::Result<Log> {
    let mut log = Log::default();
    each_line(path, |line| log.line(line))?;
    Ok(log)
}

/// The pass, and whether it failed.
pub(super) fn verdict(line: &str) -> Option<(&str, bool)> {
    match line.rsplit_once(": ").filter(|_| !line.starts_with(' '))? {
        (pass, "PASS") => Some((pass, false)),
        (pass, "FAIL") => Some((pass, true)),
        _ => None,
    }
}

impl Log {
    fn line(&mut self, line: &str) {
        if let Some((pass, target)) = started(line) {
            self.started.push((pass.to_owned(), target.to_owned()));
        } else if let Some((pass, failed)) = verdict(line) {
            self.close(pass, failed);
        } else if line.ends_with(": Skipping module without debug info") {
            self.lacks_debug_information = true;
        }
    }

    fn close(&mut self, pass: &str, failed: bool) {
        // A pass that holds others started before their checks, and runs on the module.
        let own = self.started.pop_if(|(name, _)| name == pass);
        let function = own.and_then(|(_, target)| match PassTarget::parse(&target) {
            PassTarget::Function(function) => Some(function.to_owned()),
            _ => None,
        });
        // The check remembers only what it looked at last, and sees all else afresh before a pass.
        let remembered = self.checks.last().map(|last| last.function.as_deref());
        let mut unchecked = Vec::new();
        for (pass, target) in self.started.drain(..).filter(|_| failed) {
            let mut functions = match PassTarget::parse(&target) {
                PassTarget::Cycle(members) => members,
                PassTarget::Loop(named) => Vec::from_iter(named.or(remembered.flatten())),
                PassTarget::LargeCycle => Vec::from_iter(remembered.flatten()),
                PassTarget::Module | PassTarget::Function(_) => continue,
            };
            functions.retain(|name| remembered.is_some_and(|r| r.is_none_or(|only| only == *name)));
            if !functions.is_empty() {
                unchecked.push((pass, functions.into_iter().map(String::from).collect()));
            }
        }
        self.checks.push(LoggedCheck { pass: pass.to_owned(), failed, function, unchecked });
    }
}

/// From `Running pass: GVNPass on f (12 instructions)`.
fn started(line: &str) -> Option<(&str, &str)> {
    let (pass, target) = line.trim_start().strip_prefix("Running pass: ")?.split_once(" on ")?;
    let is_size = |size: &str| size.starts_with(|c: char| c.is_ascii_digit());
    let sized = target.rsplit_once(" (").filter(|(_, size)| is_size(size));
    Some((pass, sized.map_or(target, |(target, _)| target)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use perfsect_testing::{damaged, file};

    const LOG: &str = "Running pass: LCSSAPass on f (9 instructions)
LCSSAPass: PASS
Running pass: LICMPass on <unnamed loop>
Running pass: SROAPass on f (9 instructions)
Running analysis: DominatorTreeAnalysis on f
SROAPass: FAIL
Running pass: InlinerPass on (g, h) (2 nodes)
Running pass: SROAPass on g (1 instruction)
SROAPass: FAIL
Running pass: InlinerPass on (g) (1 node)
ModuleInlinerWrapperPass: FAIL";

    #[test]
    fn a_check_knows_the_passes_that_changed_what_it_remembers() {
        let mut log = Log::default();
        LOG.lines().for_each(|line| log.line(line));
        let seen: Vec<_> = log.checks[1..]
            .iter()
            .map(|check| (check.function.as_deref(), check.unchecked_on(None).join(" ")))
            .collect();
        let expected = [(Some("f"), "LICMPass"), (Some("g"), ""), (None, "InlinerPass")];
        assert_eq!(seen, expected.map(|(function, passes)| (function, passes.to_owned())));
        assert!(log.checks[3].unchecked_on(Some("f")).is_empty());
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]
        #[test]
        fn every_verdict_of_a_damaged_log_is_a_check(text in damaged(LOG)) {
            let log = read(file(&text).path()).unwrap();
            let verdicts = text.lines().filter(|line| started(line).is_none()).filter_map(verdict);
            prop_assert!(log.checks.iter().map(|check| (&*check.pass, check.failed)).eq(verdicts));
        }
    }
}
