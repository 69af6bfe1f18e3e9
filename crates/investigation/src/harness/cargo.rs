//! The benchmarks of criterion and libtest, in the programs that `cargo bench --no-run` has made.

use std::collections::BTreeMap;

use perfsect_model::{
    ROOT, TREE,
    build::CargoBench,
    shell_line,
    spec::{Tool, for_regex},
};

use super::{Found, Listed, Lister, joined};
use crate::farm::Stop;

/// From 0.4 on, criterion then stops after a tenth of a second, whatever times the source sets.
const QUICK: &str = "--quick --significance-level 0.9 --discard-baseline";

/// Before that, it takes only whole seconds.
const SHORT: &str = "--warm-up-time 1 --measurement-time 1 --sample-size 10";

/// criterion lists no more of a name than this, and then three dots.
const LONGEST_TITLE: usize = 100;

pub async fn find(lister: &Lister<'_>, all: &Found, tool: Tool) -> Result<Listed, Stop> {
    let benches = lister.end.build.origins.benches.iter().filter(|bench| bench.harness == tool);
    // Two packages of a workspace may each have a program of one name.
    let name = |bench: &CargoBench| match benches
        .clone()
        .filter(|own| own.name == bench.name)
        .count()
    {
        1 => bench.name.clone(),
        _ => joined(bench.directory.trim_start_matches(TREE).trim_start_matches('/'), &bench.name),
    };
    let programs = match &all.run {
        Some(run) => vec![(String::new(), run.clone())],
        None => benches.clone().map(|bench| (name(bench), command(bench))).collect(),
    };
    let (mut found, mut failed, mut uses) = (Vec::new(), Vec::new(), BTreeMap::new());
    for (program, start) in &programs {
        let list = async |options| {
            lister.list(tool, &format!("{start} --bench --list {options}"), None).await
        };
        let quick = if tool == Tool::Criterion { list(QUICK).await.ok() } else { None };
        let (length, names) = match quick {
            Some(names) => (QUICK, names),
            None => match list("").await {
                Ok(names) => (SHORT, names),
                Err(Stop::Halted) => return Err(Stop::Halted),
                Err(why) => {
                    failed.push((program.clone(), why));
                    continue;
                }
            },
        };
        for name in names {
            let options = match tool {
                Tool::Criterion => {
                    let filter = shell_line(&[filter(&name)]);
                    format!("{length} --nresamples 1001 --noplot --color never {filter}")
                }
                _ => shell_line(&["--exact", &name]),
            };
            let one = all.selecting(&name, format!("{start} --bench {options}"));
            *uses.entry(one.name.clone()).or_insert(0) += 1;
            found.push((&**program, one));
        }
    }
    let told_apart = |(program, one): (&str, Found)| match uses[&one.name] {
        1 => one,
        _ => Found { name: joined(program, &one.name), ..one },
    };
    Ok(Listed { found: found.into_iter().map(told_apart).collect(), failed })
}

fn filter(title: &str) -> String {
    match title.strip_suffix("...").filter(|_| title.len() >= LONGEST_TITLE) {
        Some(start) => format!("^{}", for_regex(start)),
        None => format!("^{}$", for_regex(title)),
    }
}

/// As cargo would start it.
fn command(CargoBench { path, directory, .. }: &CargoBench) -> String {
    let program = shell_line(&[format!("{ROOT}/{path}")]);
    let package = shell_line(&[format!("{ROOT}/{directory}")]);
    let enter = if directory == TREE { String::new() } else { format!("cd {package} && ") };
    format!("{enter}CARGO_MANIFEST_DIR={package} {program}")
}
