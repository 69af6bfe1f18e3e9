//! The benchmarks of criterion and libtest, in the programs that `cargo bench --no-run` has made.

use std::collections::BTreeMap;

use perfsect_model::{
    ROOT, TREE,
    build::CargoBench,
    finding::Warning,
    shell_line,
    spec::{Tool, for_regex},
};

use super::{Found, Lister, joined};
use crate::farm::lab::Trouble;

/// From 0.4 on, criterion then stops after a tenth of a second, whatever times the source sets.
const QUICK: &str = "--quick --significance-level 0.9 --discard-baseline";

/// Before that, it takes only whole seconds.
const SHORT: &str = "--warm-up-time 1 --measurement-time 1 --sample-size 10";

pub async fn find(lister: &Lister<'_>, all: &Found, tool: Tool) -> Result<Vec<Found>, Trouble> {
    let benches = lister.end.build.origins.benches.iter().filter(|bench| bench.harness == tool);
    let programs = match &all.run {
        Some(run) => vec![("", run.clone())],
        None => benches.map(|bench| (&*bench.name, command(bench))).collect(),
    };
    let (mut found, mut uses) = (Vec::new(), BTreeMap::new());
    for (program, start) in &programs {
        let list = async |options| {
            lister.list(tool, &format!("{start} --bench --list {options}"), None).await
        };
        let mut listed =
            if tool == Tool::Criterion { Some((QUICK, list(QUICK).await)) } else { None };
        listed.take_if(|(_, names)| matches!(names, Err(Trouble::Broken(_))));
        let (length, names) = match listed {
            Some(listed) => listed,
            None => (SHORT, list("").await),
        };
        // Any program may stand where criterion's would.
        if programs.len() > 1 && matches!(names, Err(Trouble::Broken(_))) {
            lister.lab.warn(Warning::NotListed((*program).into()));
            continue;
        }
        for name in names? {
            let options = match tool {
                Tool::Criterion => {
                    let filter = shell_line(&[format!("^{}$", for_regex(&name))]);
                    format!("{length} --nresamples 1001 --noplot --color never {filter}")
                }
                _ => shell_line(&["--exact", &name]),
            };
            let one = all.selecting(&name, format!("{start} --bench {options}"));
            *uses.entry(one.name.clone()).or_insert(0) += 1;
            found.push((*program, one));
        }
    }
    let told_apart = |(program, one): (&str, Found)| match uses[&one.name] {
        1 => one,
        _ => Found { name: joined(program, &one.name), ..one },
    };
    Ok(found.into_iter().map(told_apart).collect())
}

/// As cargo would start it.
fn command(CargoBench { path, directory, .. }: &CargoBench) -> String {
    let program = shell_line(&[format!("{ROOT}/{path}")]);
    let package = shell_line(&[format!("{ROOT}/{directory}")]);
    let enter = if directory == TREE { String::new() } else { format!("cd {package} && ") };
    format!("{enter}CARGO_MANIFEST_DIR={package} {program}")
}
