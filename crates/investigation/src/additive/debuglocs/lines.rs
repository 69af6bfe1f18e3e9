//! How much of a build's machine code, and of its hot code, has no source line.

use perfsect_model::{
    Activity,
    build::{Build, Form},
    debuglocs::{Lines, Unlined},
    finding::Warning,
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
        lab.warn(Warning::NoLineTables);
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
    let compiler =
        spec.question.clone().compilers().pop().and_then(|compiler| compiler.installed());
    let program = Program { tree: build.tree, products, command: command.into(), sized, compiler };
    lab.warn(match lab.run(SampleLines { setup, program }).await {
        Ok(Some(hot)) if hot.total > 0 => return Some(hot),
        Ok(Some(_)) => Warning::NoHotSamples,
        Ok(None) => Warning::SamplingForbidden,
        Err(trouble) => Warning::HotCodeNotSampled(lab.why_no_reply(trouble)),
    });
    None
}
