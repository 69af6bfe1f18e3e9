//! The contract of a compiler family, and the front that callers use.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::code::Code;
use crate::compile::{Driver, args, read_text};
use crate::gcc::Gcc;
use crate::llvm::{self, Llvm};
use crate::{
    Alteration, Change, Compile, Counter, Edit, Error, Input, Listing, Outcome, Point, Remark, Run,
    Skip, Ticks, Unit, Workaround, symbol,
};

/// What a compiler family must do to take part.
///
/// 1. A function is named by its symbol, and stands for itself and all that is inlined into it.
/// 2. Observing changes nothing: runs and ticks are those of the plain compile.
/// 3. A switch is reported as built only if there is a sign that it took hold.
/// 4. What the compiler cannot do is [`Error::Unsupported`], never an empty answer.
pub(crate) trait Adapter {
    fn list(&self, function: &str, skips: &[Skip]) -> Result<Listing, Error>;
    fn skip(&self, skips: &[Skip]) -> Result<Outcome, Error>;
    fn stop_at(&self, point: &Point) -> Result<Outcome, Error>;
    fn resume(&self, ir: &Path, from: &Point) -> Result<Outcome, Error>;
    /// Under `setting`, only its counter is asked for.
    fn counters(&self, function: &str, setting: Option<&Ticks>) -> Result<Vec<Counter>, Error>;
    fn ticks(&self, ticks: &Ticks) -> Result<Outcome, Error>;
    /// The text of `function` before and after a run.
    fn around(
        &self,
        function: &str,
        run: &Run,
        setting: Option<&Ticks>,
    ) -> Result<[Code; 2], Error>;
    fn remarks(&self, function: &str) -> Result<Vec<Remark>, Error>;
    fn workarounds(
        &self,
        function: &str,
        pass: &str,
        skips: &[Skip],
    ) -> Result<Vec<Workaround>, Error>;
    /// Options that every call needs, with no effect on the code of an ordinary compile.
    fn common(&self) -> Vec<String>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Family {
    Clang,
    Rustc,
    Gcc,
}

impl Family {
    /// By the macros that the driver defines, since `cc` can be anything.
    pub(crate) fn of(driver: Driver<'_>) -> Result<Self, Error> {
        let said = |extra: Vec<String>| read_text(&driver.run(Input::Bare, &extra)?.stdout);
        let macros = said(args!["-E", "-dM", "-x", "c", "/dev/null"])?;
        if macros.contains("#define __clang__ ") {
            Ok(Self::Clang)
        } else if macros.contains("#define __GNUC__ ") {
            Ok(Self::Gcc)
        } else if said(args!["--version"])?.starts_with("rustc ") {
            Ok(Self::Rustc)
        } else {
            Err(Error::Unsupported("the compiler is none of clang, GCC and rustc".into()))
        }
    }
}

/// What a toolchain was seen to do. It does not depend on the compile, so it can be cached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Support {
    pub family: Family,
    /// Clang loads our plugin, which then sees exactly the runs that `-opt-bisect-limit` lists.
    pub gate: bool,
    /// LLVM's `-opt-bisect=` skips runs by number.
    pub intervals: bool,
    /// LLVM's `-opt-disable=` turns a pass off in the whole file.
    pub opt_disable: bool,
    /// Debug counters count.
    pub counters: bool,
}

impl Support {
    pub fn can_skip(&self) -> bool {
        self.family == Family::Gcc || self.gate || self.intervals
    }
}

/// Tries each feature on a few lines of code. It makes [`Input::Bare`] calls only.
pub fn probe(compile: &dyn Compile, scratch: &Path) -> Result<Support, Error> {
    let driver = Driver { compile, scratch };
    match Family::of(driver)? {
        Family::Gcc => Gcc { driver }.probe(),
        family => llvm::probe(driver, family),
    }
}

/// The methods of [`Compiler`] as values, for tasks.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Question {
    List { function: String, skips: Vec<Skip> },
    Counters { function: String },
    RunChange { function: String, run: Run },
    TickChange { function: String, setting: Ticks, tick: u32 },
    Remarks { function: String },
    Workarounds { function: String, canonical: String, skips: Vec<Skip> },
    Preprocess,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Answer {
    Listing(Listing),
    Counters(Vec<Counter>),
    RunChange(Change),
    TickChange(Run, Change),
    Remarks(Vec<Remark>),
    Workarounds(Vec<Workaround>),
    Preprocessed(Preprocessed),
}

/// A file in the scratch directory, named `.i` or `.ii` after its language.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Preprocessed(pub PathBuf);

/// One compile under control. Every `function` is a symbol. Files pile up in the scratch directory
/// until the caller removes it.
pub struct Compiler<'a> {
    driver: Driver<'a>,
    family: Family,
    adapter: Box<dyn Adapter + 'a>,
}

impl<'a> Compiler<'a> {
    pub fn new(compile: &'a dyn Compile, scratch: &'a Path, support: Support) -> Self {
        let driver = Driver { compile, scratch };
        let adapter: Box<dyn Adapter> = match support.family {
            Family::Gcc => Box::new(Gcc { driver }),
            Family::Clang | Family::Rustc => Box::new(Llvm { driver, support }),
        };
        Self { driver, family: support.family, adapter }
    }

    pub fn build(&self, alteration: &Alteration) -> Result<Outcome, Error> {
        let plain = || self.driver.run(Input::Own, &self.adapter.common());
        let built = match alteration {
            Alteration::Skip(skips) if skips.is_empty() => Ok(Outcome::of(plain()?)?),
            Alteration::Skip(skips) => self.adapter.skip(skips),
            Alteration::Ticks(ticks) => self.adapter.ticks(ticks),
            Alteration::Flags(flags) => {
                let finished =
                    self.driver.run(Input::Own, &[&self.adapter.common(), &flags[..]].concat())?;
                Ok(Outcome::of(finished)?.unless_same_as(plain)?)
            }
            Alteration::Edit { function, edit } => self.edited(function, edit),
            Alteration::StopAt(point) => self.adapter.stop_at(point),
            Alteration::Resume { ir, from } => {
                self.adapter.resume(&self.driver.scratch.join(ir), from)
            }
        };
        match built {
            Err(Error::Unsupported(reason)) => Ok(Outcome::Unsupported(reason)),
            built => built,
        }
    }

    pub fn answer(&self, question: &Question) -> Result<Answer, Error> {
        Ok(match question {
            Question::List { function, skips } => Answer::Listing(self.list(function, skips)?),
            Question::Counters { function } => Answer::Counters(self.counters(function)?),
            Question::RunChange { function, run } => {
                Answer::RunChange(self.run_change(function, run)?)
            }
            Question::TickChange { function, setting, tick } => {
                let (run, change) = self.tick_change(function, setting, *tick)?;
                Answer::TickChange(run, change)
            }
            Question::Remarks { function } => Answer::Remarks(self.remarks(function)?),
            Question::Workarounds { function, canonical, skips } => {
                Answer::Workarounds(self.workarounds(function, canonical, skips)?)
            }
            Question::Preprocess => Answer::Preprocessed(self.preprocess()?),
        })
    }

    /// The runs that remain with `skips` turned off, which shows the passes that take over.
    pub fn list(&self, function: &str, skips: &[Skip]) -> Result<Listing, Error> {
        let listing = self.adapter.list(function, skips)?;
        let own = |unit: &Unit| matches!(unit, Unit::Function(name) if symbol::origin(name) == symbol::origin(function));
        if listing.steps.iter().any(|step| own(&step.run.unit)) {
            Ok(listing)
        } else {
            Err(Error::NoSuchFunction(function.to_owned()))
        }
    }

    /// The counters that tick in this compile.
    pub fn counters(&self, function: &str) -> Result<Vec<Counter>, Error> {
        self.adapter.counters(function, None)
    }

    /// What a run does to its own function, or to `function` if it runs on the module.
    pub fn run_change(&self, function: &str, run: &Run) -> Result<Change, Error> {
        let [before, after] = self.adapter.around(subject(function, run), run, None)?;
        Ok(before.change_to(&after))
    }

    /// The run in which a tick falls, and how the result of that run differs without and with the
    /// tick. All other ticks follow `setting`.
    pub fn tick_change(
        &self,
        function: &str,
        setting: &Ticks,
        tick: u32,
    ) -> Result<(Run, Change), Error> {
        let (with, without) = setting.around(tick);
        let counters = self.adapter.counters(function, Some(&with))?;
        let run = counters
            .into_iter()
            .flat_map(|counter| counter.spans)
            .find(|span| span.ticks.contains(&tick))
            .ok_or_else(|| {
                Error::NotFound(format!("tick {tick} of {} on {function}", setting.counter))
            })?
            .run;
        let [_, before] = self.adapter.around(subject(function, &run), &run, Some(&without))?;
        let [_, after] = self.adapter.around(subject(function, &run), &run, Some(&with))?;
        Ok((run, before.change_to(&after)))
    }

    /// Sorted by source line, without repeats.
    pub fn remarks(&self, function: &str) -> Result<Vec<Remark>, Error> {
        let mut remarks = self.adapter.remarks(function)?;
        remarks.sort();
        remarks.dedup();
        Ok(remarks)
    }

    /// Ways for a user to stop or tune a pass, narrowest first. `skips` are the switches that the
    /// search found, such as [`Listing::skips`]; they may be empty.
    pub fn workarounds(
        &self,
        function: &str,
        canonical: &str,
        skips: &[Skip],
    ) -> Result<Vec<Workaround>, Error> {
        let mut found = self.adapter.workarounds(function, canonical, skips)?;
        found.sort_by_key(|workaround| workaround.reach);
        Ok(found)
    }

    pub fn preprocess(&self) -> Result<Preprocessed, Error> {
        if self.family == Family::Rustc {
            return Err(Error::Unsupported("Rust has no preprocessed form".into()));
        }
        let expand =
            |extra| self.driver.expect(Input::Own, &[self.adapter.common(), extra].concat());
        let is_cpp =
            read_text(&expand(args!["-E", "-dM"])?.output)?.contains("#define __cplusplus ");
        let output = expand(args!["-E"])?.output;
        let named = output.with_file_name(if is_cpp { "source.ii" } else { "source.i" });
        fs::rename(output, &named)?;
        Ok(Preprocessed(named))
    }

    fn edited(&self, function: &str, edit: &Edit) -> Result<Outcome, Error> {
        let Preprocessed(path) = self.preprocess()?;
        let name = symbol::identifier(function);
        let edited = edit.apply(&fs::read(&path)?, &name).ok_or_else(|| {
            Error::Unsupported(format!("the source has no single place for this edit of `{name}`"))
        })?;
        // Macros hide some warnings, which `-Werror` would turn fatal once they are expanded.
        let extra = [self.adapter.common(), args!["-w"]].concat();
        let compile = || self.driver.run(Input::Instead(&path), &extra);
        let plain = compile()?;
        fs::write(&path, edited)?;
        Ok(Outcome::of(compile()?)?.unless_same_as(|| Ok(plain))?)
    }
}

fn subject<'a>(function: &'a str, run: &'a Run) -> &'a str {
    match &run.unit {
        Unit::Module => function,
        Unit::Function(own) => own,
    }
}
