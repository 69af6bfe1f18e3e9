//! Canonical names: those of `opt -passes=` and of the code generator's options, in lower case.

use std::collections::BTreeMap;
use std::io;

use super::log::Banner;
use super::{FrontEnd, words};
use crate::compile::{CompileDriver, each_line};
use crate::{CallInput, args};

/// Classes that LLVM's pass registry does not spell word by word. Clang before 22 prints only the
/// class; a test compares the result with the pairs that a newer one prints.
const IRREGULAR: &[(&str, &str)] = &[
    ("aggressive-inst-combine", "aggressive-instcombine"),
    ("always-inliner", "always-inline"),
    ("annotation2-metadata", "annotation2metadata"),
    ("argument-promotion", "argpromotion"),
    ("assignment-tracking", "declare-to-assign"),
    ("call-site-splitting", "callsite-splitting"),
    ("constant-merge", "constmerge"),
    ("control-height-reduction", "chr"),
    ("correlated-value-propagation", "correlated-propagation"),
    ("dead-argument-elimination", "deadargelim"),
    ("eliminate-available-externally", "elim-avail-extern"),
    ("float2-int", "float2int"),
    ("force-function-attrs", "forceattrs"),
    ("global-dce", "globaldce"),
    ("global-opt", "globalopt"),
    ("ind-var-simplify", "indvars"),
    ("infer-function-attrs", "inferattrs"),
    ("inliner", "inline"),
    ("inst-combine", "instcombine"),
    ("inst-simplify", "instsimplify"),
    ("lib-calls-shrink-wrap", "libcalls-shrinkwrap"),
    ("loop-full-unroll", "loop-unroll-full"),
    ("loop-idiom-recognize", "loop-idiom"),
    ("loop-inst-simplify", "loop-instsimplify"),
    ("loop-load-elimination", "loop-load-elim"),
    ("loop-simplify-cfg", "loop-simplifycfg"),
    ("lower-expect-intrinsic", "lower-expect"),
    ("mem-cpy-opt", "memcpyopt"),
    ("mem-prof-remove-info", "memprof-remove-attributes"),
    ("merged-load-store-motion", "mldst-motion"),
    ("open-mp-opt", "openmp-opt"),
    ("open-mp-opt-cgscc", "openmp-opt-cgscc"),
    ("post-order-function-attrs", "function-attrs"),
    ("promote", "mem2reg"),
    ("recompute-globals-aa", "recompute-globalsaa"),
    ("reverse-post-order-function-attrs", "rpo-function-attrs"),
    ("simplify-cfg", "simplifycfg"),
    ("tail-call-elim", "tailcallelim"),
    ("warn-missed-transformations", "transform-warning"),
];

/// A pass's name in every release, from whatever LLVM prints: a class, a title, or a name that is
/// canonical already.
pub fn canonical(printed: &str) -> String {
    let name = printed.split('<').next().unwrap_or_default();
    let name: Vec<char> = name.strip_suffix("Pass").unwrap_or(name).chars().collect();
    let is_class = name.iter().all(char::is_ascii_alphanumeric);
    let mut spelt = String::new();
    for (i, &c) in name.iter().enumerate() {
        let starts_word = is_class
            && c.is_ascii_uppercase()
            && i > 0
            && (!name[i - 1].is_ascii_uppercase()
                || name.get(i + 1).is_some_and(char::is_ascii_lowercase));
        if (starts_word || !c.is_ascii_alphanumeric()) && !spelt.ends_with('-') {
            spelt.push('-');
        }
        spelt.extend(c.is_ascii_alphanumeric().then(|| c.to_ascii_lowercase()));
    }
    let spelt = spelt.trim_matches('-');
    IRREGULAR.iter().find(|(class, _)| *class == spelt).map_or(spelt, |(_, name)| name).to_owned()
}

/// From a title and, in the code generator, the option that goes with it.
pub(crate) fn of_banner(title: &str, argument: Option<&str>) -> String {
    match (title.split_once(' '), argument) {
        // Where all targets share one class, the option is that of whichever registered first.
        (Some((target, _)), _) if title.ends_with("Instruction Selection") => {
            format!("{}-isel", target.to_lowercase())
        }
        (_, Some(argument)) => canonical(&argument.to_lowercase()),
        (_, None) => canonical(title),
    }
}

/// A loop makes the code generator run its loop passes. No pointers, whose syntax has changed.
const ANY_FUNCTION: &str = "define i32 @f(i32 %n) {\ne:\n br label %l\nl:\n %i = phi i32 [1, %e], [%j, %l]\n \
    %j = mul i32 %i, 3\n %c = icmp ult i32 %j, %n\n br i1 %c, label %l, label %x\nx:\n ret i32 %j\n}\n";

/// The option for each title of a code generator pass, as the compiler's banners give it.
#[derive(Default)]
pub struct CodegenNames(BTreeMap<String, String>);

impl CodegenNames {
    /// The pipeline depends on the target and the options but not on the input, so a tiny one will
    /// do. The table stays empty for a driver that takes no IR.
    pub fn ask(driver: CompileDriver<'_>, front_end: &FrontEnd) -> io::Result<Self> {
        let Some(without_middle_end) = front_end.without_middle_end else {
            return Ok(Self::default());
        };
        let ir = driver.write("names.ll", ANY_FUNCTION)?;
        let options = [
            front_end.controlled(),
            args!["-w"],
            words(without_middle_end),
            front_end.pass_on(["-print-after-all"]),
        ];
        let mut found = BTreeMap::new();
        each_line(&driver.run(CallInput::Instead(&ir), &options.concat())?.stderr, |line| {
            if let Some(Banner { pass, argument: Some(argument), .. }) = Banner::parse(line) {
                found.insert(pass.to_owned(), argument.to_owned());
            }
        })?;
        Ok(Self(found))
    }

    pub fn all(&self) -> impl Iterator<Item = &str> {
        self.0.values().map(String::as_str)
    }

    pub fn get(&self, title: &str) -> Option<&str> {
        self.0.get(title).map(String::as_str)
    }

    pub fn canonical(&self, printed: &str) -> String {
        of_banner(printed, self.get(printed))
    }
}
