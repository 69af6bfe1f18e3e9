//! rustc's own passes, which optimise MIR before LLVM starts. Each is on or off for the whole crate.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::PathBuf,
};

use perfsect_model::pass::{Execution, ExecutionId, PassEffect, PassUnit, PipelinePart, Skip};

use super::{LlvmPasses, names};
use crate::{Code, Error, args, compile::read_text, symbol};

/// Sets the names of these passes apart from LLVM's.
pub(super) const PREFIX: &str = "mir-";
/// Of the functions that LLVM inlines, at most so many are dumped. Each takes some hundred files.
const MAX_DUMPED: usize = 30;

/// The option that turns off the MIR passes among these, if there are any.
pub(super) fn disabling(skips: &[Skip]) -> Vec<String> {
    let passes = skips.iter().filter_map(|skip| skip.pattern().0.strip_prefix(PREFIX));
    let passes = Vec::from_iter(BTreeSet::from_iter(passes.map(|pass| format!("-{pass}"))));
    Vec::from_iter(
        (!passes.is_empty()).then(|| format!("-Zmir-enable-passes={}", passes.join(","))),
    )
}

/// The names on a function's path. A closure has the path of its parent.
fn path_of(function: &str) -> Vec<String> {
    let path = symbol::without_arguments(&symbol::readable(function));
    let names = path.split("::").filter(|part| !part.is_empty() && !part.starts_with('{'));
    names.map(str::to_owned).collect()
}

/// The MIR of one function before and after one pass.
struct Dump {
    /// Its path without the crate, as in `iter-{impl#0}-next`.
    function: String,
    /// Such as `3-2-005`: the phase, and then the number of the pass within it.
    place: String,
    pass: String,
    files: [PathBuf; 2],
}

impl Dump {
    /// From a name like `CRATE.FUNCTION.3-2-005.Inline.after.mir`.
    fn of(after: PathBuf) -> Option<Self> {
        let start = after.file_name()?.to_str()?.strip_suffix(".after.mir")?;
        let mut parts = start.rsplit('.');
        let (pass, place) = (parts.next()?.to_owned(), parts.next()?.to_owned());
        let function = parts.next()?.to_owned();
        let before = after.with_file_name(format!("{start}.before.mir"));
        before.exists().then_some(Self { function, place, pass, files: [before, after] })
    }

    fn phase(&self) -> &str {
        self.place.rsplit_once('-').map_or("", |(phase, _)| phase)
    }

    /// The first line names the dump.
    fn texts(&self) -> Result<[Code; 2], Error> {
        let code =
            |text: String| Code(text.lines().skip(1).map(|line| (line.into(), None)).collect());
        Ok([code(read_text(&self.files[0])?), code(read_text(&self.files[1])?)])
    }

    fn is_change(&self) -> Result<bool, Error> {
        let [before, after] = self.texts()?;
        Ok(before.0 != after.0)
    }
}

impl LlvmPasses<'_> {
    /// Those of the optimising phase, on the functions of `scope` that this crate defines.
    pub(super) fn mir_executions(
        &self,
        function: &str,
        scope: &BTreeSet<String>,
        skips: &[Skip],
    ) -> Result<Vec<Execution>, Error> {
        let others = scope.iter().map(String::as_str).filter(|other| *other != function);
        let functions = [function].into_iter().chain(others).take(MAX_DUMPED);
        let (mut changes, mut order) = (BTreeMap::new(), Vec::new());
        for dump in self.dump_mir(functions, skips)? {
            let is_change = dump.is_change()?;
            order.extend((!changes.contains_key(&dump.pass)).then(|| dump.pass.clone()));
            *changes.entry(dump.pass).or_insert(false) |= is_change;
        }
        let execution = |pass: String| Execution {
            canonical: format!(
                "{PREFIX}{}",
                names::canonical(pass.split('-').next().unwrap_or(&pass))
            ),
            stage: PipelinePart::Middle,
            optional: true,
            on_loop: false,
            effect: if changes[&pass] { PassEffect::Changed } else { PassEffect::Unchanged },
            shape: None,
            id: ExecutionId {
                pass: format!("{PREFIX}{pass}"),
                unit: PassUnit::Module,
                occurrence: 1,
                before_link: None,
            },
        };
        Ok(order.into_iter().map(execution).collect())
    }

    pub(super) fn around_mir(&self, function: &str, pass: &str) -> Result<[Code; 2], Error> {
        let mut changes = Vec::new();
        for dump in self.dump_mir([function], &[])? {
            if dump.pass == pass && dump.is_change()? {
                changes.push(dump);
            }
        }
        // The methods of several types may share a name, and a dump's name leaves out the type.
        let functions =
            |dumps: &[Dump]| BTreeSet::from_iter(dumps.iter().map(|dump| &dump.function)).len();
        if functions(&changes) > 1 {
            let owner = path_of(function).into_iter().rev().nth(1).unwrap_or_default();
            changes.retain(|dump| {
                let text = read_text(&dump.files[1]).unwrap_or_default();
                text.lines().any(|line| line.starts_with("fn ") && line.contains(&owner))
            });
        }
        match functions(&changes) {
            1 => changes[0].texts(),
            _ => Err(Error::NotFound(format!("a change of {function} by {pass}"))),
        }
    }

    /// In the order of the pipeline. The earlier phases only lower the code, and cannot be left out.
    fn dump_mir<'f>(
        &self,
        functions: impl IntoIterator<Item = &'f str>,
        skips: &[Skip],
    ) -> Result<Vec<Dump>, Error> {
        let wanted = functions.into_iter().filter_map(|function| path_of(function).pop());
        let wanted = Vec::from_iter(BTreeSet::from_iter(wanted));
        let directory = self.driver.directory()?;
        let options = args![
            format!("-Zdump-mir={}", wanted.join("|")),
            format!("-Zdump-mir-dir={}", directory.display()),
        ];
        self.observe(&[&options, &disabling(skips)])?;
        let files = fs::read_dir(directory)?.flatten();
        let mut dumps = Vec::from_iter(files.filter_map(|file| Dump::of(file.path())));
        // rustc also dumps each function whose path only contains such a name.
        dumps.retain(|dump| {
            let own = dump.function.rsplit('-').find(|part| !part.starts_with('{'));
            wanted.iter().any(|name| Some(&**name) == own)
        });
        dumps.sort_by(|a, b| (&a.place, &a.files).cmp(&(&b.place, &b.files)));
        let last =
            dumps.iter().find(|dump| dump.pass == "PreCodegen").map(|d| d.phase().to_owned());
        dumps.retain(|dump| Some(dump.phase()) == last.as_deref());
        Ok(dumps)
    }
}
