//! Has LLVM print the code after each pass.

use std::collections::BTreeSet;
use std::fs::File;

use super::{LIST_EXECUTIONS, LlvmPasses, log, split, words};
use crate::control::PassControl;
use crate::pieces::{DumpError, DumpRequest, Sink};
use crate::{CallInput, Error, PassUnit, args};

impl LlvmPasses<'_> {
    pub(super) fn print(
        &self,
        request: &DumpRequest,
        sink: &mut dyn Sink,
    ) -> Result<(), DumpError> {
        let own = match request.is_controlled {
            true => [self.common(), args![self.front_end.no_debug_info]].concat(),
            false => words(self.front_end.common),
        };
        let options = [own, self.llvm(self.printing(request)?)].concat();
        let log = self.driver.expect(CallInput::Own, &options)?.stderr;
        split::split(File::open(&log).map_err(DumpError::at(&log))?, &log, request.modules, sink)
    }

    /// LLVM's options for the dumps that are wanted.
    fn printing(&self, request: &DumpRequest) -> Result<Vec<String>, Error> {
        const WHOLE_FUNCTIONS: &str = "-print-loop-func-scope";
        let mut print = if request.changed {
            // `-print-changed` covers the code generator in part or not at all. The middle end has a
            // `loop-simplify` too, which must not print.
            let names = self.arguments()?;
            let generator = names.all().filter(|&name| name != "loop-simplify");
            let after = generator.map(|name| format!("-print-after={name}"));
            after.chain(args!["-print-changed"]).collect()
        } else {
            args!["-print-after-all"]
        };
        if request.modules {
            print.push("-print-module-scope".into());
        } else if self.start_with(self.llvm([WHOLE_FUNCTIONS]))?.status.success() {
            print.push(WHOLE_FUNCTIONS.into());
        }
        print.extend(request.symbols.iter().map(|symbol| format!("-filter-print-funcs={symbol}")));
        Ok(print)
    }

    pub(super) fn optimised_symbols(&self) -> Result<BTreeSet<String>, Error> {
        let listing = log::gated(&self.observe(&[&self.llvm([LIST_EXECUTIONS])])?.stderr)?;
        let symbols = listing.into_iter().flat_map(|gated| gated.ids).map(|id| match id.unit {
            PassUnit::Function(symbol) => Some(symbol),
            PassUnit::Module => None,
        });
        Ok(symbols.flatten().collect())
    }
}
