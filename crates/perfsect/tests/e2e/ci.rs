//! Results for CI: detached investigations, Markdown, JUnit, commands, and the jobs that we ship.

use std::{path::Path, process::Command};

use crate::{
    farm::{bisect, bisect_size, project},
    history::{SUBJECT, program, save},
    processes::{eventually, leftovers},
    project::{Project, Run, assert_found, workspace},
};

/// Its last commit makes it larger.
fn grown() -> (Project, String) {
    let project = program("");
    project.shell("sed -i '/^metric/s/=.*/= \"size\"/' perfsect.toml");
    save(&project, "Measure size");
    project.write("data.c", "char data[9999] = {1};");
    let larger = save(&project, SUBJECT);
    (project, larger)
}

/// A script as a CI system runs it, with perfsect on the PATH.
pub fn job(project: &Project, script: &str, variables: &[(&str, &str)]) -> Run {
    let perfsect = project.command("");
    let folder = Path::new(perfsect.get_program()).parent().unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(&project.tree).envs(variables.iter().copied());
    shell.envs(perfsect.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
    shell.output().unwrap().into()
}

#[test]
fn a_detached_investigation_goes_on_alone_and_its_farm_then_leaves() {
    let project = project();
    project.shell("touch ../hold");
    let started = project.perfsect(&bisect_size("--detach")).json(0);
    eventually("the benchmark to begin", || project.beside("begun").exists());
    // Longer than an embedded farm keeps an investigation that nobody watches.
    project.shell("sleep 2.5; rm ../hold");
    eventually("the farm to leave", || leftovers(&project).is_empty());
    let id = started["id"].as_str().unwrap();
    assert_found(&project.perfsect(&format!("report {id} --json")).json(0), &["hot.c"]);
    project.perfsect(&bisect("--detach --gate")).fails(128, &["perfsect report"]);
}

#[test]
fn a_subject_stays_text_in_markdown_and_junit_and_a_command_is_tried_again() {
    let (project, larger) = grown();
    let command = r#"'test -e ../tried || { touch ../tried; exit 1; }; cat > ../sent; cp "$PERFSECT_MARKDOWN" ../$PERFSECT_VERDICT.md'"#;
    let options =
        format!("bisect --repo . --good HEAD^ --bad HEAD --out ../out --notify-command {command}");
    let run = project.perfsect(&options);
    assert!(
        run.status == 0 && run.stderr.contains("trying again") && !run.stdout.contains('\u{1b}'),
        "{run}"
    );
    assert_eq!(project.shell("jq -r .result.culprits[0].name ../sent").trim(), larger);

    let html = project
        .shell("cmp ../found.md ../out/result.md && cmark-gfm --unsafe -e autolink ../found.md");
    let subject =
        "&lt;img src=x&gt; `a` ``b` @all #1 ]]&gt; &amp;amp; [l](http://x.invalid) \\u{1b}[2J";
    assert!(html.contains(&format!("{subject}</code>")), "{html}");
    let outside_code: String =
        html.split("<code").map(|part| part.rsplit("</code>").next().unwrap()).collect();
    assert!(!["@", "#", "<img", "<a "].iter().any(|live| outside_code.contains(live)), "{html}");
    let junit = |path| project.shell(&format!("xmllint --xpath 'string({path})' ../out/junit.xml"));
    assert!(junit("//failure").contains("<img src=x> `a` ``b` @all #1 ]]> &amp;"));

    project
        .perfsect("report 1 --notify-command no-such-command")
        .fails(1, &["not delivered", "127"]);
    project
        .perfsect("report 1 --gate --notify-command no-such-command")
        .fails(1, &["not delivered"]);
    project.perfsect(&format!("{options} --build false")).fails(1, &["the build"]);
    assert!(junit("//error").contains("the build") && project.beside("failed.md").exists());
    assert!(
        !project.beside("out/result.json").exists(),
        "an older result would be taken for this one"
    );
}

#[test]
fn the_files_that_may_hold_secrets_stay_behind() {
    let project = project();
    project.write("perfsect.toml", "notify-secret-file = 'secret' # private words");
    project.write("secret", "these are private words");
    assert_eq!(
        project.perfsect("compare --metric pass-fail --min-effect 50% 'test -e hot.c' true").status,
        0
    );
    assert_eq!(
        project.shell(
            "grep -rl -e 'private words' -e 'int hot.void. {' ../state/perfsect/blobs | wc -l"
        ),
        "1\n"
    );
}

#[test]
fn the_github_action_fails_on_a_culprit_and_writes_its_summary() {
    let (project, larger) = grown();
    let (action, home) =
        (workspace().display().to_string(), project.beside("").display().to_string());
    let step = |good, arguments| {
        let variables = [
            ("GITHUB_ACTION_PATH", &*action),
            ("GITHUB_EVENT_NAME", "push"),
            ("RUNNER_TEMP", &home),
            ("GITHUB_OUTPUT", "../outputs"),
            ("GITHUB_STEP_SUMMARY", "../summary"),
            ("PERFSECT_GOOD", good),
            ("PERFSECT_BAD", "HEAD"),
            ("PERFSECT_ARGUMENTS", arguments),
        ];
        let run = job(
            &project,
            "rm -f ../outputs ../summary; \"$GITHUB_ACTION_PATH/deploy/github/bisect\"",
            &variables,
        );
        (run.status, project.shell("head -n 1 ../outputs"))
    };
    assert_eq!(step("", ""), (1, "verdict=found\n".into()));
    assert!(project.shell("cat ../summary").contains(&larger));
    assert_eq!(
        step("start", "--run=./bench b\r\n\n--min-effect=900%\n"),
        (0, "verdict=no-change\n".into())
    );
    assert_eq!(step(&"0".repeat(40), "--build=false"), (125, "verdict=failed\n".into()));
}

#[test]
fn the_gitlab_job_fails_on_a_culprit_and_leaves_its_report() {
    let (project, _) = grown();
    let read = "import sys, yaml; print(*yaml.safe_load(sys.stdin)['perfsect']['script'])";
    let file = workspace().join("deploy/gitlab/perfsect.yml");
    let script = project.shell(&format!("/usr/bin/python3 -c \"{read}\" < '{}'", file.display()));
    assert_eq!(job(&project, &script, &[("CI_COMMIT_BEFORE_SHA", &"0".repeat(40))]).status, 1);
    assert_eq!(
        project.shell("xmllint --xpath 'count(//failure)' perfsect-report/junit.xml").trim(),
        "1"
    );
    project.shell("sed -i '/^build/s/=.*/= \"false\"/' perfsect.toml");
    assert_eq!(job(&project, &script, &[("CI_MERGE_REQUEST_DIFF_BASE_SHA", "start")]).status, 2);
}
