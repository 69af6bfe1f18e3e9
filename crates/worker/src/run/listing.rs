//! Reads the names of a tool's benchmarks.

use std::fs;

use anyhow::Result;
use perfsect_model::{
    spec::{RESULTS, Tool},
    task::{Failure, Fault, ListBenchmarks},
};

use super::{probe, results};
use crate::context::Context;

pub fn list_benchmarks(context: &mut Context, task: &ListBenchmarks) -> Result<Vec<String>> {
    let runner = probe::run_once(context, &task.run)?;
    if task.tool != Tool::Hyperfine {
        return Ok(listed(task.tool, &String::from_utf8_lossy(&fs::read(&runner.outputs[0])?)));
    }
    let json = fs::read(runner.root.join(RESULTS)).unwrap_or_default();
    let broken = |what| Failure::broken(Fault::NoResults, what, String::new()).into();
    results::names(task.tool, &json).map_err(broken)
}

fn listed(tool: Tool, output: &str) -> Vec<String> {
    let lines = output.lines().filter(|line| !line.is_empty());
    let names: Vec<&str> = match tool {
        // Before 0.5, criterion cuts the last word short.
        Tool::Criterion | Tool::Libtest => lines
            .filter_map(|line| line.strip_suffix(": benchmark").or(line.strip_suffix(": bench")))
            .collect(),
        Tool::TestSuite => lines
            .skip_while(|line| *line != "-- Available Tests --")
            .filter_map(|line| line.strip_prefix("  "))
            .collect(),
        Tool::GoogleBenchmark | Tool::Hyperfine => lines.collect(),
    };
    names.into_iter().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_benchmarks_are_taken_from_a_listing() {
        let libtest = "a::b: test\na::c: benchmark\n\n1 test, 1 benchmark\n";
        assert_eq!(listed(Tool::Libtest, libtest), ["a::c"]);
        assert_eq!(listed(Tool::Criterion, "Gnuplot not found\nf: g/1: bench\n"), ["f: g/1"]);
        let lit = "  note\n-- Available Tests --\n  test-suite :: A/pi.test\n";
        assert_eq!(listed(Tool::TestSuite, lit), ["test-suite :: A/pi.test"]);
    }
}
