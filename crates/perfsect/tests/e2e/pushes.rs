//! Webhooks that start a recipe, and results that go back out.

use std::time::SystemTime;

use serde_json::json;

use crate::{
    farm::{FARM, worker},
    history::{OPTIONS, commit, program, save},
    processes::{Background, eventually},
    project::Project,
    receiver::Receiver,
};

const SECRET: &str = "a secret of some length";

/// A coordinator that listens on loopback too, and the URL of that.
pub fn coordinator(project: &Project, more: &str) -> (Background, String) {
    assert_eq!(project.perfsect("setup --state ../coordinator").status, 0);
    let listen = format!("--listen {FARM} --listen http://127.0.0.1:0");
    let arguments = format!("coordinator {listen} --state ../coordinator {more}");
    let coordinator = Background::start(project, "coordinator", &arguments);
    coordinator.wait_to_hear("listening on http");
    let log = coordinator.log();
    let url = log.split_whitespace().find(|word| word.starts_with("http://")).unwrap().to_owned();
    (coordinator, url)
}

/// An HMAC by other code than perfsect's, through this command.
fn signed(project: &Project, secret: &str, text: &str, encode: &str) -> String {
    project.write("../signed", text);
    let command = format!("openssl dgst -sha256 -binary -hmac '{secret}' < ../signed | {encode}");
    project.shell(&command).trim().to_owned()
}

fn post(project: &Project, url: &str, headers: &[String], body: &str) -> String {
    project.write("../body", body);
    let headers: String = headers.iter().map(|header| format!(" -H '{header}'")).collect();
    project.shell(&format!(
        "curl -s --noproxy '*' -w '%{{http_code}}' --data-binary @../body{headers} {url}"
    ))
}

#[test]
fn a_signed_push_ends_with_its_culprit_delivered_and_nothing_else_starts_anything() {
    let (project, receiver) = (program(""), Receiver::start(&[503]));
    let before = save(&project, "Before the push");
    save(&project, "Innocent");
    let slow = commit(&project, "Slow", [1300, 1000]);
    let after = save(&project, "Innocent too");
    let notify = format!("notify-url = '{}'\nnotify-secret-file = 'bench.secret'", receiver.url);
    let recipe = format!("{OPTIONS}remote = '../tree'\nglance = 6\nmost-commits = 1\n{notify}");
    project.write("../recipes/bench.toml", &recipe);
    let start = format!("coordinator --listen {FARM} --state ../coordinator --recipes ../recipes");
    project.perfsect(&start).fails(2, &["the recipe `bench`", "bench.secret"]);
    project.write("../recipes/bench.secret", &format!("\u{feff}{SECRET}\r\n"));
    let (first, url) = coordinator(&project, "--recipes ../recipes");
    let hook = format!("{url}/hooks/bench");

    let push = |branch: &str, before: &str, after: &str| {
        let elsewhere = json!({"clone_url": "/nowhere"});
        json!({"ref": branch, "before": before, "after": after, "repository": elsewhere})
            .to_string()
    };
    let github = |secret: &str, event: &str, body: &str| {
        let signature = signed(&project, secret, body, "od -An -tx1 | tr -d ' \\n'");
        let headers = [
            format!("X-GitHub-Event: {event}"),
            format!("X-Hub-Signature-256: sha256={signature}"),
        ];
        post(&project, &hook, &headers, body)
    };
    let gitlab = |proof: &[String], body: &str| {
        post(&project, &hook, &[&["X-Gitlab-Event: Push Hook".to_owned()], proof].concat(), body)
    };
    let standard = |time: u64, body: &str| {
        let signature = signed(&project, SECRET, &format!("id.{time}.{body}"), "base64");
        let signature = format!("webhook-signature: v1,{signature}");
        gitlab(&["webhook-id: id".into(), format!("webhook-timestamp: {time}"), signature], body)
    };
    let (body, now) = (
        push("refs/heads/main", &before, &after),
        SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs(),
    );
    for (answer, expected) in [
        (
            github("another secret altogether", "push", &body),
            "does not match the recipe's secret\n403",
        ),
        (gitlab(&["X-Gitlab-Token: another".into()], &body), "403"),
        (gitlab(&[], &body), "403"),
        (standard(now, &push("refs/heads/other", &before, &after)), "branch\n200"),
        (standard(now - 3600, &body), "this host's clock\n403"),
        (post(&project, &format!("{url}/hooks/other"), &[], &body), "404"),
        (gitlab(&["Content-Length: 30000000".into()], &body), "25 MiB\n413"),
        (github(SECRET, "ping", "{}"), "not a push\n200"),
        (github(SECRET, "push", "payload=%7B%7D"), "application/json\n400"),
        (github(SECRET, "push", &push("refs/tags/main", &before, &after)), "branch\n200"),
        (
            github(SECRET, "push", &push("refs/heads/main", &before, &"0".repeat(40))),
            "deleted\n200",
        ),
        (github(SECRET, "push", &push("refs/heads/main", "--option", &after)), "hashes\n400"),
    ] {
        assert!(answer.ends_with(expected), "{answer}");
    }
    assert!(!project.beside("coordinator/recipes/clones").exists());

    // With no worker yet, the push is still waiting when its coordinator is killed.
    assert_eq!(github(SECRET, "push", &body), "accepted\n202");
    let status = || project.perfsect(&format!("status --json --farm {FARM}")).json(0);
    eventually("its round to begin", || status()["investigations"][0]["is_gauge"] == true);
    first.signal("KILL");
    first.finish();
    let (second, url) = coordinator(&project, "--recipes ../recipes");
    let _worker = worker(&project, "worker", "");
    second.wait_to_hear("its pushes are dealt with");
    let posts = receiver.posts();
    assert!(posts.len() == 2 && posts[0].body == posts[1].body, "{}", second.log());
    let (message, header) = (posts[1].json(), |name: &str| posts[1].headers[name].clone());
    assert_eq!([&message["watch"], &message["verdict"]], ["bench", "found"]);
    assert_eq!(message["result"]["culprits"][0]["name"], slow);
    let text =
        format!("{}.{}.{}", header("webhook-id"), header("webhook-timestamp"), posts[1].body);
    assert_eq!(
        header("webhook-signature"),
        format!("v1,{}", signed(&project, SECRET, &text, "base64"))
    );

    let hook = format!("{url}/hooks/bench");
    let token = ["X-Gitlab-Event: Push Hook".to_owned(), format!("X-Gitlab-Token: {SECRET}")];
    assert!(post(&project, &hook, &token, &body).ends_with("delivered before\n200"));
    // Other words for the same push start a round, which finds nothing new.
    assert_eq!(post(&project, &hook, &token, &format!("{body} ")), "accepted\n202");
    eventually("the second round", || second.log().matches("dealt with").count() == 2);
    let investigations = status()["investigations"].as_array().unwrap().clone();
    assert_eq!(investigations.iter().filter(|one| one["is_gauge"] != true).count(), 1);
    assert!(!project.beside("coordinator/recipes/watches/bench/blobs").exists());
    assert_eq!(receiver.posts().len(), 2);
    assert!(!second.log().contains(SECRET) && !second.log().contains("private-path"));
}
