//! `perfsect bisect`: its options and its spec.

mod sides;

use anyhow::{Result, ensure};
use clap::Args;
use perfsect_model::{
    Sides,
    spec::{self, Gauge, Level, Question, Spec, Start},
};
use sides::Subjects;

use crate::{
    arguments::Method,
    exit::{Ending, Error},
    session,
    snapshot::Files,
    specs,
};

#[derive(Args)]
pub struct Bisect {
    /// The compiler that gives the fast program, with optional flags, which win over the
    /// build's; with --repo, a revision
    #[arg(long, value_name = "COMPILER")]
    pub good: Option<String>,
    /// The compiler that gives the slow program, with optional flags; with --repo, a revision
    #[arg(long, value_name = "COMPILER")]
    pub bad: Option<String>,
    /// The good C++ driver, where it cannot be derived from --good
    #[arg(long, value_name = "DRIVER")]
    pub good_cxx: Option<String>,
    /// The bad C++ driver, where it cannot be derived from --bad
    #[arg(long, value_name = "DRIVER")]
    pub bad_cxx: Option<String>,
    /// Installed compilers from good to bad, with commas between, instead of --good and --bad
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub releases: Vec<String>,
    /// Start at a known culprit: object:SOURCE-FILE or function:NAME
    #[arg(long, value_name = "LEVEL:NAME")]
    pub from: Option<Start>,
    /// Print the investigation's id and return; `perfsect report` gives its result
    #[arg(long)]
    pub detach: bool,
    #[arg(skip)]
    pub gauge: Option<Gauge>,
    #[command(flatten)]
    pub method: Method,
}

impl Bisect {
    pub fn between(Sides { good, bad }: Sides<&str>, method: Method) -> Self {
        Self {
            good: Some(good.into()),
            bad: Some(bad.into()),
            good_cxx: None,
            bad_cxx: None,
            releases: Vec::new(),
            from: None,
            detach: false,
            gauge: None,
            method,
        }
    }
}

pub async fn run(options: Bisect) -> Result<Ending, Error> {
    let (common, describe) = (&options.method.common, |files: &mut _| spec(&options, files));
    match options.detach {
        true => session::detach(common, describe).await,
        false => session::investigate(common, describe).await,
    }
}

pub fn spec(options: &Bisect, files: &mut Files) -> Result<Spec> {
    let Subjects { origin, purpose, compilers, history } = sides::read(options, files)?;
    let method = &options.method;
    let build = specs::build(method.build.as_deref(), method.compile_commands.as_deref(), &origin)?;
    let start = match &options.from {
        Some(Start::Object(_)) => Level::Object,
        Some(Start::Function(_)) => Level::Function,
        None if history.is_some() => Level::Commit,
        None => Level::Flag,
    };
    ensure!(
        method.until >= start,
        "--until {} is above where this search starts, the {start} level",
        method.until
    );
    let bisect = spec::Bisect {
        compilers,
        history,
        build,
        run: method.run.as_ref().map(|command| origin.command(command)),
        from: options.from.clone(),
        until: method.until,
        gauge: options.gauge,
    };
    let question = Question::Bisect(Box::new(bisect));
    let spec = specs::spec(question, &method.subject, &method.common, (&origin, &purpose), files)?;
    Ok(Spec { build_on: method.build_on.clone(), ..spec })
}
