//! How much of a build's machine code, and of its hot code, has no source line.

use perfsect_model::{
    Activity,
    build::{Build, Form},
    debuglocs::{Lines, Unlined},
    spec::{Compiler, Spec},
    task::{CountLines, Program, SampleLines, Setup},
};

use crate::farm::lab::Lab;

/// The compiler for a build whose line tables tell the truth. By default an instruction without a
/// location borrows the line of the one before it, which misleads a profile no less.
pub fn marking(compiler: &Compiler) -> Compiler {
    compiler.with(&["-mllvm", "-use-unknown-locations=Enable"])
}

/// `build` is by a [`marking`] compiler. What cannot be measured is a warning.
pub async fn of(lab: &Lab, spec: &Spec, build: &Build, run: Option<&str>) -> Lines {
    let units = build.units.iter().filter(|unit| unit.form == Form::Compiled);
    let mut objects: Vec<_> = units.map(|unit| unit.object.blob).collect();
    objects.sort();
    let code = lab.run(CountLines { objects }).await;
    if matches!(code, Ok(None)) {
        lab.warn(
            "The share of code without a line is unknown, because the objects are not ELF, or \
             their line tables are not complete before the link. For RISC-V, add -mno-relax."
                .into(),
        );
    }
    let hot = match run {
        Some(command) => hot(lab, spec, build, command).await,
        None => None,
    };
    Lines { code: code.ok().flatten().filter(|code| code.total > 0), hot }
}

async fn hot(lab: &Lab, spec: &Spec, build: &Build, command: &str) -> Option<Unlined> {
    lab.report(Activity::Profiling, None);
    let timeout = spec.benchmark.timeout.unwrap_or(spec.budget);
    let setup = Setup::new(&spec.benchmark, timeout);
    let (products, sized) = Default::default();
    let program = Program { tree: build.tree, products, command: command.into(), sized };
    let why = match lab.run(SampleLines { setup, program }).await {
        Ok(Some(hot)) if hot.total > 0 => return Some(hot),
        Ok(Some(_)) => {
            "no sample fell in a program of the build that has a line table; give --run \
                        a longer benchmark, unstripped and without an emulator"
                .into()
        }
        Ok(None) => {
            "this host forbids sampling; set kernel.perf_event_paranoid to 2 or less".into()
        }
        Err(trouble) => super::why(lab, trouble),
    };
    lab.warn(format!("The share of hot code without a line is unknown: {why}."));
    None
}
