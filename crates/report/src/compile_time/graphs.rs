//! The compiler's profile as folded stacks, flame graphs and a call graph.

use std::fmt::Write;

use perfsect_model::{
    compile_time::{CompilerProfile, Stack, Time},
    finding::{Culprit, Report},
};

use super::{Colouring, flame, share, time};
use crate::printable;

/// The call graph leaves out functions and calls with less of the time than this.
const DRAWN: f64 = 0.02;

/// Each profile of a report that has samples, with its folder under `--out`.
pub fn profiles(report: &Report) -> Vec<(String, &CompilerProfile)> {
    let mut profiles = Vec::from_iter(report.study().and_then(|study| study.profile.as_ref()));
    let culprits = report.parts().flat_map(|part| &part.findings.culprits).flat_map(Culprit::walk);
    profiles.extend(culprits.filter_map(|culprit| culprit.pass()?.profile.as_ref()));
    profiles.retain(|profile| profile.samples > 0);
    let folder = |number| if number == 1 { "profile".into() } else { format!("profile-{number}") };
    (1..).map(folder).zip(profiles).collect()
}

/// The files for each profile of a report, by their path under `--out`.
pub fn profile_files(report: &Report) -> Vec<(String, String)> {
    let mut files = Vec::new();
    for (folder, profile) in profiles(report) {
        let mut add = |name: &str, text| files.push((format!("{folder}/{name}"), text));
        add("flame.svg", flame::file(profile, Colouring::Own));
        add("stacks.folded", folded(profile));
        add("calls.dot", call_graph(profile));
        if profile.time.good.is_some() {
            add("flame-difference.svg", flame::file(profile, Colouring::Difference));
        }
    }
    files
}

/// A line for each stack, with its microseconds.
fn folded(profile: &CompilerProfile) -> String {
    let frame = |at: &usize| one_line(&profile.functions[*at].name).replace(';', ",");
    let line = |Stack { functions, time }: &Stack| {
        let frames: Vec<String> = functions.iter().map(frame).collect();
        format!("{} {:.0}\n", frames.join(";"), time.seconds * 1e6)
    };
    profile.stacks.iter().filter(|stack| stack.time.seconds > 0.0).map(line).collect()
}

/// In Graphviz's language. The costly call is red.
fn call_graph(profile: &CompilerProfile) -> String {
    let is_drawn =
        |time: Time| time.seconds.max(time.good.unwrap_or(0.0)) >= DRAWN * profile.time.seconds;
    let mut graph = String::from("digraph calls {\n  node [shape=box, style=filled];\n");
    for (index, function) in profile.functions.iter().enumerate().filter(|(_, f)| is_drawn(f.total))
    {
        let name = one_line(&function.name)
            .replace('\\', r"\\")
            .replace('"', "\\\"")
            .replace('&', "&amp;");
        let (total, own) = (time(function.total), share(profile, function.own));
        let heat = 0.7 * function.own.seconds / profile.time.seconds;
        let look = format!(r#"label="{name}\n{total}, own {own}", fillcolor="0.05 {heat:.2} 1""#);
        let _ = writeln!(graph, "  f{index} [{look}];");
    }
    for (index, call) in profile.calls.iter().enumerate().filter(|(_, call)| is_drawn(call.time)) {
        let (label, width) =
            (share(profile, call.time), 1.0 + 4.0 * call.time.seconds / profile.time.seconds);
        let colour = if profile.costly_call == Some(index) { "red" } else { "black" };
        let look = format!(r#"label=" {label}", penwidth={width:.1}, color={colour}"#);
        let _ = writeln!(graph, "  f{} -> f{} [{look}];", call.caller, call.callee);
    }
    graph + "}\n"
}

fn one_line(name: &str) -> String {
    printable(name).replace(['\n', '\t'], " ")
}

#[cfg(test)]
mod tests {
    use perfsect_model::compile_time::{CompilerFunction, Sampler};

    use super::*;

    #[test]
    fn a_functions_name_stays_text() {
        let time = Time { seconds: 1.0, good: Some(0.5) };
        let name = "<script>\"];x;\n".to_owned();
        let profile = CompilerProfile {
            pass: name.clone(),
            size: None,
            sampler: Sampler::Perf,
            samples: 1,
            starts_at_pass: true,
            functions: vec![CompilerFunction {
                name,
                binary: String::new(),
                own: time,
                total: time,
            }],
            calls: Vec::new(),
            stacks: vec![Stack { functions: vec![0], time }],
            costly_call: None,
            time,
        };
        let stacks = folded(&profile);
        assert_eq!(stacks, "<script>\"],x,  1000000\n");
        let svg = flame::file(&profile, Colouring::Difference);
        assert!(svg.contains("&lt;script&gt;") && !svg.contains("<script"));
        assert!(call_graph(&profile).contains(r#"label="<script>\"];x; \n"#));
    }
}
