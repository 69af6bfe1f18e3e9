//! Fortran: GCC's front end, and LLVM's flang.

use perfsect_model::{build::Conventions, pass::Support};
use perfsect_passes::{
    CompileDriver, Error, PassControl, SmallFunction,
    llvm::{FrontEnd, IrText, LlvmPasses},
};

use crate::{
    Family, LinkOptimiser,
    command_line::{self, ALLOW_UNUSED, DriverPhase},
    gcc::GccFrontEnd,
    language::{FORTRAN, Language},
    link_time::LlvmInLink,
};

static LANGUAGES: [&Language; 1] = [&FORTRAN];

static SMALL_FUNCTION: SmallFunction = SmallFunction {
    file: "small.f90",
    text: "integer function total(a, n)\n  integer :: n, a(n), i\n  total = 0\n  do i = 1, n\n    \
           total = total + a(i) * 3\n  end do\nend\n",
    options: &["-O2", "-c"],
};

pub static GFORTRAN: GccFrontEnd = GccFrontEnd {
    name: "gfortran",
    marks: &["GNU Fortran"],
    languages: &LANGUAGES,
    small_function: &SMALL_FUNCTION,
    compiler_proper: "f951",
};

pub struct Flang;

static FRONT_END: FrontEnd = FrontEnd {
    to_llvm: &["-mllvm", ""],
    common: &[],
    unnamed_values: &[],
    named_values: &[],
    no_input: &["-S", "-o", "/dev/null", "-x", "f95", "/dev/null"],
    small_function: &SMALL_FUNCTION,
    inlining_remarks: &["-Rpass=inline"],
    line_tables: "-gline-tables-only",
    no_debug_info: "-g0",
    ir_text: IrText::InsteadOfObject(&["-S", "-emit-llvm"]),
    without_middle_end: None,
    record_file: Some(&["-fsave-optimization-record", "-foptimization-record-file="]),
    plugin_option: "-fpass-plugin=",
    compiles_c: false,
    has_mir: false,
    completes_flags: false,
    loop_pragma: None,
};

impl Family for Flang {
    fn name(&self) -> &'static str {
        "flang"
    }

    fn recognises(&self, said: &str) -> bool {
        said.contains("flang version") || said.contains("flang-new version")
    }

    fn languages(&self) -> &'static [&'static Language] {
        &LANGUAGES
    }

    /// It refuses the warning options that it does not know.
    fn with_flags(
        &self,
        arguments: &[String],
        flags: &[String],
        phase: DriverPhase,
        language: Option<&Language>,
    ) -> Vec<String> {
        let mut words = command_line::with_flags(arguments, flags, phase, language);
        words.retain(|word| word != ALLOW_UNUSED);
        words
    }

    /// It cannot give each function a section, so those of a file move together.
    fn conventions(&self) -> Conventions {
        Conventions {
            mixing_flags: Vec::new(),
            can_disable_inlining: false,
            ..Conventions::default()
        }
    }

    fn link_optimiser(&self) -> Option<&dyn LinkOptimiser> {
        Some(&LlvmInLink)
    }

    fn pass_control<'a>(
        &self,
        driver: CompileDriver<'a>,
        support: Support,
    ) -> Result<Box<dyn PassControl + 'a>, Error> {
        Ok(Box::new(LlvmPasses { driver, support, front_end: &FRONT_END }))
    }

    fn compiler_proper(&self) -> Option<&'static str> {
        Some("-fc1")
    }
}
