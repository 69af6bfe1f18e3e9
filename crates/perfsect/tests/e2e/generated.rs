//! Schemas, completions and man pages, each tried with a program that reads them.

use std::process::Command;

use serde_json::{Value, json};

use crate::project::{Project, Run};

fn validate(project: &Project, schema: &Value, document: &Value) -> Run {
    project.write("../schema.json", &schema.to_string());
    project.write("../document.json", &document.to_string());
    let mut python = Command::new("/usr/bin/python3");
    python.args(["-m", "jsonschema", "-i", "../document.json", "../schema.json"]);
    python.current_dir(&project.tree).output().unwrap().into()
}

#[track_caller]
pub fn assert_valid(project: &Project, kind: &str, document: &Value) {
    let run = validate(project, &project.perfsect(&format!("schema {kind}")).json(0), document);
    assert_eq!(run.status, 0, "{run}");
}

#[test]
fn a_real_result_fits_its_schema_and_a_wrong_one_does_not() {
    let project = crate::farm::project();
    let mut result = project.perfsect(&crate::farm::bisect("--until function")).json(0);
    assert_valid(&project, "result", &result);
    result["culprits"][0]["culprits"][0]["level"] = "line".into();
    validate(&project, &project.perfsect("schema result").json(0), &result).fails(1, &["line"]);
}

#[test]
fn the_schema_of_the_options_file_agrees_with_its_reader() {
    let project = Project::new(&[]);
    let schema = project.perfsect("schema config").json(0);
    for (text, is_valid) in [
        (
            "min_effect = '2%'\ncores = 2\nlink = 'x'\ndata = ['a']\n[env]\nA = 1\n[benchmarks.a]\nrun = 'x'",
            true,
        ),
        ("known = 'k.toml'\nbranch = 'main'\ngate = false\nnotify-command = 'x'", true),
        ("rnu = 'x'", false),
        ("json = 'yes'", false),
        ("run = ['a']", false),
        ("accept = 'HEAD'", false),
        ("[benchmarks.a]\nfarm = 'unix:x'", false),
    ] {
        project.write("perfsect.toml", text);
        let is_read = !project.perfsect("bisect").stderr.contains("perfsect.toml");
        let document = json!(text.parse::<toml::Table>().unwrap());
        assert_eq!(
            [is_read, validate(&project, &schema, &document).status == 0],
            [is_valid; 2],
            "{text}"
        );
    }
}

#[test]
fn completions_complete_and_man_pages_format() {
    let project = Project::new(&[]);
    for shell in ["bash", "zsh"] {
        project.write(shell, &project.perfsect(&format!("completions {shell}")).stdout);
    }
    let complete = |word: &str, line: &str| {
        let words = format!("COMP_WORDS=({line} {word}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))");
        project.shell(&format!(
            "bash -c '. ./bash; {words}; _perfsect perfsect {word} x; echo ${{COMPREPLY[*]}}'"
        ))
    };
    assert_eq!(complete("e", "perfsect"), "export\n");
    assert_eq!(complete("--mo", "perfsect watch"), "--most-commits\n");
    project.shell("zsh -n ./zsh && grep -q -- --min-effect zsh");

    assert_eq!(project.perfsect("man --out man").status, 0);
    let formatted =
        project.shell("groff -man -Tutf8 -P-cbou -ww man/perfsect-bisect.1 2> complaints");
    assert!(formatted.contains("--make-compiler"), "{formatted}");
    assert_eq!(project.shell("cat complaints; ls man | grep -c 'token-revoke\\|embedded'"), "1\n");
    assert!(project.perfsect("man").stdout.contains("bisect"));
}
