//! The contract of a compiler family, and the front that callers use.

use std::fs;
use std::path::{Path, PathBuf};

use perfsect_model::pipeline::Pipeline;

use crate::code::Code;
use crate::compile::{Driver, args, read_text};
use crate::gcc::Gcc;
use crate::llvm::{self, Llvm};
use crate::{
    Alteration, Change, Compile, Counter, Edit, Error, ExecutionId, Family, Input, Listing,
    Outcome, Point, Remark, Skip, Support, Ticks, Unit, Workaround, dump, edit, symbol,
};

/// What a compiler family must do to take part.
///
/// 1. A function is named by its symbol, and stands for itself and all that is inlined into it.
/// 2. Observing changes nothing: executions and ticks are those of the plain compile.
/// 3. A switch may be taken and ignored. Only a difference in the code shows that it took hold.
/// 4. What the compiler cannot do is [`Error::Unsupported`], never an empty answer.
pub(crate) trait Adapter {
    fn list(&self, function: &str, skips: &[Skip]) -> Result<Listing, Error>;
    fn skip(&self, skips: &[Skip]) -> Result<Outcome, Error>;
    fn stop_at(&self, point: &Point) -> Result<Outcome, Error>;
    fn resume(&self, ir: &Path, from: &Point) -> Result<Outcome, Error>;
    /// Under `setting`, only its counter is asked for.
    fn counters(&self, function: &str, setting: Option<&Ticks>) -> Result<Vec<Counter>, Error>;
    fn ticks(&self, ticks: &Ticks) -> Result<Outcome, Error>;
    /// The text of `function` before and after an execution.
    fn around(
        &self,
        function: &str,
        id: &ExecutionId,
        setting: Option<&Ticks>,
    ) -> Result<[Code; 2], Error>;
    fn remarks(&self, function: &str) -> Result<Vec<Remark>, Error>;
    fn switches(&self) -> Result<Vec<Vec<String>>, Error>;
    fn workarounds(
        &self,
        function: &str,
        pass: &str,
        skips: &[Skip],
    ) -> Result<Vec<Workaround>, Error>;
    /// Options that every call needs, with no effect on the code of an ordinary compile.
    fn common(&self) -> Vec<String>;
}

/// By the macros that the driver defines, since `cc` can be anything.
pub(crate) fn family(driver: Driver<'_>) -> Result<Family, Error> {
    let said = |extra: Vec<String>| read_text(&driver.run(Input::Bare, &extra)?.stdout);
    let macros = said(args!["-E", "-dM", "-x", "c", "/dev/null"])?;
    if macros.contains("#define __clang__ ") {
        Ok(Family::Clang)
    } else if macros.contains("#define __GNUC__ ") {
        Ok(Family::Gcc)
    } else if said(args!["--version"])?.starts_with("rustc ") {
        Ok(Family::Rust)
    } else {
        Err(Error::Unsupported("the compiler is none of clang, GCC and rustc".into()))
    }
}

/// Tries each feature on a few lines of code. It makes [`Input::Bare`] calls only.
pub fn probe(compile: &dyn Compile, scratch: &Path) -> Result<Support, Error> {
    let driver = Driver { compile, scratch };
    match family(driver)? {
        Family::Gcc => Gcc { driver }.probe(),
        family => llvm::probe(driver, family),
    }
}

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
            Family::Clang | Family::Rust => Box::new(Llvm { driver, support }),
        };
        Self { driver, family: support.family, adapter }
    }

    /// Bitcode or source to start from must lie in the scratch directory, named by its digest.
    pub fn build(&self, alteration: &Alteration) -> Result<Outcome, Error> {
        let with = |flags: &[String]| {
            let extra = [&self.adapter.common(), flags].concat();
            Ok(Outcome::of(self.driver.run(Input::Own, &extra)?)?)
        };
        let built = match alteration {
            Alteration::Skip(skips) if skips.is_empty() => with(&[]),
            Alteration::Skip(skips) => self.adapter.skip(skips),
            Alteration::Ticks(ticks) => self.adapter.ticks(ticks),
            Alteration::Flags(flags) => with(flags),
            Alteration::Edit { function, edit } => self.edited(function, edit),
            Alteration::Preprocess => self.preprocess().map(Outcome::Built),
            Alteration::Source(text) => fs::read(self.driver.scratch.join(text.to_string()))
                .map_err(Error::from)
                .and_then(|text| self.preprocessed(&self.driver.write(self.source_name()?, text)?)),
            Alteration::StopAt(point) => self.adapter.stop_at(point),
            Alteration::Resume { ir, from } => {
                self.adapter.resume(&self.driver.scratch.join(ir.to_string()), from)
            }
        };
        match built {
            Err(Error::Unsupported(reason)) => Ok(Outcome::Unsupported(reason)),
            built => built,
        }
    }

    /// The first line of `--version`.
    pub fn version(&self) -> Result<String, Error> {
        let said = read_text(&self.driver.expect(Input::Bare, &args!["--version"])?.stdout)?;
        Ok(said.lines().next().unwrap_or_default().to_owned())
    }

    /// The executions that remain with `skips` turned off, which shows the passes that take over.
    pub fn list(&self, function: &str, skips: &[Skip]) -> Result<Listing, Error> {
        let listing = self.adapter.list(function, skips)?;
        let own = |unit: &Unit| matches!(unit, Unit::Function(name) if symbol::origin(name) == symbol::origin(function));
        if listing.executions.iter().any(|execution| own(&execution.id.unit)) {
            Ok(listing)
        } else {
            Err(Error::NoSuchFunction(function.to_owned()))
        }
    }

    /// The counters that tick in this compile.
    pub fn counters(&self, function: &str) -> Result<Vec<Counter>, Error> {
        self.adapter.counters(function, None)
    }

    /// What an execution does to its own function, or to `function` if it runs on the module.
    pub fn execution_change(&self, function: &str, id: &ExecutionId) -> Result<Change, Error> {
        let [before, after] = self.adapter.around(subject(function, id), id, None)?;
        Ok(before.change_to(&after))
    }

    /// The execution in which a tick falls, and how the result of that execution differs without
    /// and with the tick. All other ticks follow `setting`.
    pub fn tick_change(
        &self,
        function: &str,
        setting: &Ticks,
        tick: u32,
    ) -> Result<(ExecutionId, Change), Error> {
        let (with, without) = setting.around(tick);
        let counters = self.adapter.counters(function, Some(&with))?;
        let id = counters
            .into_iter()
            .flat_map(|counter| counter.spans)
            .find(|span| span.ticks.contains(&tick))
            .ok_or_else(|| {
                Error::NotFound(format!("tick {tick} of {} on {function}", setting.counter))
            })?
            .id;
        let [_, before] = self.adapter.around(subject(function, &id), &id, Some(&without))?;
        let [_, after] = self.adapter.around(subject(function, &id), &id, Some(&with))?;
        Ok((id, before.change_to(&after)))
    }

    /// What each pass does to the function itself.
    pub fn pipeline(&self, function: &str) -> Result<Pipeline, Error> {
        dump::follow(self.driver, self.family, function)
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

    /// For each behaviour that has a hidden switch, the options that turn it off.
    pub fn switches(&self) -> Result<Vec<Vec<String>>, Error> {
        self.adapter.switches()
    }

    /// A file in the scratch directory, named `.i` or `.ii` after its language.
    pub fn preprocess(&self) -> Result<PathBuf, Error> {
        let name = self.source_name()?;
        let extra = [self.adapter.common(), args!["-E"]].concat();
        let output = self.driver.expect(Input::Own, &extra)?.output;
        let named = output.with_file_name(name);
        fs::rename(output, &named)?;
        Ok(named)
    }

    fn source_name(&self) -> Result<&'static str, Error> {
        if self.family == Family::Rust {
            return Err(Error::Unsupported("Rust has no preprocessed form".into()));
        }
        Ok(if self.driver.is_cpp(&self.adapter.common())? { "source.ii" } else { "source.i" })
    }

    fn preprocessed(&self, source: &Path) -> Result<Outcome, Error> {
        // Macros hide some warnings, which `-Werror` would turn fatal once they are expanded.
        let extra = [self.adapter.common(), args!["-w"]].concat();
        Ok(Outcome::of(self.driver.run(Input::Instead(source), &extra)?)?)
    }

    fn edited(&self, function: &str, edit: &Edit) -> Result<Outcome, Error> {
        let path = self.preprocess()?;
        let name = symbol::identifier(function);
        let edited = edit::apply(edit, &fs::read(&path)?, &name).ok_or_else(|| {
            Error::Unsupported(format!("the source has no single place for this edit of `{name}`"))
        })?;
        fs::write(&path, edited)?;
        self.preprocessed(&path)
    }
}

fn subject<'a>(function: &'a str, id: &'a ExecutionId) -> &'a str {
    match &id.unit {
        Unit::Module => function,
        Unit::Function(own) => own,
    }
}
