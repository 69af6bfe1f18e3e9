//! A farm on a loopback port: certificates, tokens, pages and logs.

use std::fs;

use serde_json::Value;

use crate::{
    farm::{bisect, held_client, project},
    processes::{Background, eventually},
    project::{Project, assert_found},
};

const KEYS: &str = "../coordinator/credentials";

struct Secured {
    project: Project,
    coordinator: Background,
    https: String,
    http: String,
}

impl Secured {
    fn start() -> Self {
        let project = project();
        assert_eq!(project.perfsect("setup --state ../coordinator --host farm.test").status, 0);
        let mut command = project.command(
            "coordinator --state ../coordinator --log-format json \
             --listen https://127.0.0.1:0 --listen http://127.0.0.1:0",
        );
        command.env("RUST_LOG", "debug");
        let coordinator = Background::spawn(&project, "coordinator", command);
        coordinator.wait_to_hear("listening on http:");
        let log = coordinator.log();
        let mut addresses = log.split("listening on ").skip(1).map(|rest| rest.split('"').next());
        let [https, http] = [(); 2].map(|()| addresses.next().flatten().unwrap().to_owned());
        Self { project, coordinator, https, http }
    }

    /// The options that reach it with one of its first tokens.
    fn with(&self, role: &str) -> String {
        format!("--farm {} --ca {KEYS}/ca.pem --token-file {KEYS}/{role}.token", self.https)
    }

    fn token(&self, role: &str) -> String {
        self.project.shell(&format!("cat {KEYS}/{role}.token")).trim().to_owned()
    }

    /// The body, and then the status.
    fn curl(&self, options: &str, path: &str) -> String {
        self.project.shell(&format!(
            "curl -sS --noproxy '*' -w '%{{http_code}}' --cacert {KEYS}/ca.pem {options} {}{path}",
            self.https
        ))
    }
}

#[test]
fn an_investigation_over_tls_lets_no_token_out() {
    let farm = Secured::start();
    let (project, tokens) = (&farm.project, ["submit", "work"].map(|role| farm.token(role)));
    let with_token = |token: &str, arguments: &str| {
        let mut command = project.command(&format!("{arguments} --farm {}", farm.https));
        command.env("PERFSECT_TOKEN", token).env("PERFSECT_CA", format!("{KEYS}/ca.pem"));
        command.env("COPY", token).env("RUST_LOG", "trace");
        command
    };
    let mut command = with_token(&tokens[1], "worker --state ../worker");
    command.env_remove("COPY");
    let worker = Background::spawn(project, "worker", command);
    project.write("notes", &format!("mine is {}", tokens[0]));
    project.shell(&format!("cp -r {KEYS} keys; mkdir -m 777 ../seen"));
    let show = format!("(env; find .) >> {}/all", project.beside("seen").display());
    let options = format!("--build '{show}; $CC *.c -o bench' --prepare '{show}' --out ../out");
    let client = Background::spawn(project, "client", with_token(&tokens[0], &bisect(&options)));
    let result = client.finish().json(0);
    assert_found(&result, &["hot.c"]);
    assert!(result["warnings"].to_string().contains("holds a farm's token"), "{result:#}");
    let seen = project.shell("cat ../seen/all");
    assert!(seen.contains("PATH=") && seen.contains("./keys/ca.pem") && !seen.contains(".key"));
    let environment = fs::read(format!("/proc/{}/environ", worker.id())).unwrap();
    assert!(!String::from_utf8_lossy(&environment).contains(&tokens[1]));

    // This prints a token that no option holds.
    let (start, end) = tokens[1].split_at(20);
    let printing = format!("{} --build 'echo {start}\"\"{end}; false'", farm.with("submit"));
    project.perfsect(&bisect(&printing)).fails(1, &["pfst_****"]);
    let pasted = format!("{} --env A={}", farm.with("submit"), tokens[0]);
    project.perfsect(&bisect(&pasted)).fails(2, &["holds a farm's token"]);

    // Not the scratch space, where the task that printed it has its own output.
    let search = format!("grep -rlF --exclude-dir=tmp -e {} -e {} .. | sort", tokens[0], tokens[1]);
    assert_eq!(
        Vec::from_iter(project.shell(&search).lines()),
        [
            "../coordinator/credentials/submit.token",
            "../coordinator/credentials/work.token",
            "../tree/keys/submit.token",
            "../tree/keys/work.token",
            "../tree/notes",
        ]
    );
    farm.coordinator.signal("TERM");
    let log = farm.coordinator.finish().stderr;
    let lines =
        Vec::from_iter(log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let is_submission = |line: &Value| line["path"] == "/perfsect.v1.Farm/Submit";
    assert!(lines.iter().any(|line| is_submission(line) && line["token"] == "submit"));
}

#[test]
fn a_revoked_token_throws_out_its_worker_and_its_client() {
    let farm = Secured::start();
    let project = &farm.project;
    let token =
        |arguments: &str| project.perfsect(&format!("token {arguments} --credentials {KEYS}"));
    let worker =
        Background::start(project, "worker", &format!("worker --state ../w {}", farm.with("work")));
    let client = held_client(project, &farm.with("submit"));
    for (name, holder) in [("work", worker), ("submit", client)] {
        assert_eq!(token(&format!("revoke {name}")).status, 0);
        holder.finish().fails(1, &["refused", "revoked"]);
    }
    token("revoke work").fails(2, &["no token called work"]);
    token("add read --role work").fails(2, &["already"]);
    token("add 'a b' --role work").fails(2, &["letters"]);

    // As an editor on another system would save it.
    project.write(
        &format!("{KEYS}/new.token"),
        &format!("\u{feff}{}\r\n", token("add ci --role submit").stdout.trim()),
    );
    assert_eq!(project.perfsect(&format!("cancel 1 {}", farm.with("new"))).status, 0);
    let listed = token("list --json").json(0);
    assert!(listed[0]["name"] == "read" && listed[1]["name"] == "ci" && listed[2].is_null());
}

#[test]
fn each_mistake_in_getting_in_says_what_to_do() {
    let farm = Secured::start();
    let Secured { project, https, http, .. } = &farm;
    assert_eq!(project.perfsect("setup --state ../other").status, 0);
    let (read, token) = (farm.with("read"), farm.token("read"));
    for (options, status, phrase) in [
        (format!("--farm {http}"), 2, "needs a token"),
        (format!("--farm {https} --token-file {KEYS}/read.token"), 1, "give --ca"),
        (format!("{read} --ca ../other/credentials/ca.pem"), 1, "this farm's `perfsect setup`"),
        (format!("{read} --ca main.c"), 2, "no certificate"),
        (format!("{read} --token-file main.c"), 2, "expected a token"),
        (format!("{read} --token-file {token}"), 2, "the name of a file"),
        (format!("{read} --token-file ../other/credentials/read.token"), 1, "not the farm's"),
        (format!("{read} --farm {}", http.replace("http:", "https:")), 1, "listens there with"),
        (format!("{read} --farm {}", https.replace("https:", "http:")), 1, "https://"),
        (farm.with("work"), 1, "has the role work, and this needs read or submit"),
    ] {
        let run = project.perfsect(&format!("status {options}"));
        run.fails(status, &[phrase]);
        assert!(!run.stderr.contains(&token));
    }
    project.perfsect(&format!("status --json {read} --farm {http}")).json(0);
    project.perfsect(&bisect(&format!("{read} --gate"))).fails(128, &["has the role read"]);
    project.perfsect(&format!("worker --state ../w {read}")).fails(1, &["this needs work"]);

    project
        .perfsect(&format!("replay 1 {read} --origin {http}"))
        .fails(2, &["--origin-token-file"]);

    project.perfsect("coordinator --listen http://0.0.0.0:0").fails(2, &["only for loopback"]);
    project.perfsect("coordinator --listen http://127.0.0.1:0").fails(1, &["`perfsect setup`"]);
    project.perfsect("setup --host https://farm.test:1").fails(2, &["no scheme or port"]);
}

#[test]
fn pages_lie_behind_the_same_tokens() {
    let farm = Secured::start();
    let bearer = |role| format!("-H 'authorization: Bearer {}'", farm.token(role));
    let browser = format!("-u any:{}", farm.token("submit"));
    eventually("the coordinator to be ready", || farm.curl("", "/healthz") == "serving\n200");
    for (options, path, status) in [
        (String::new(), "/metrics", "401"),
        (String::new(), "/nothing", "401"),
        (bearer("work"), "/metrics", "403"),
        (format!("--http1.1 {}", bearer("read")), "/metrics", "200"),
        (format!("--http2 {}", bearer("read")), "/metrics", "200"),
        (bearer("read"), "/nothing", "404"),
        (format!("-X POST {}", bearer("read")), "/nothing", "403"),
        (browser.clone(), "/metrics", "200"),
        (format!("-X POST {browser}"), "/nothing", "401"),
        (browser, "/perfsect.v1.Farm/Cancel", "401"),
    ] {
        let reply = farm.curl(&options, path);
        assert!(reply.ends_with(status), "{options} {path}: {reply}");
    }

    let project = &farm.project;
    let arguments = format!("worker --state ../w --role build {}", farm.with("work"));
    let _worker = Background::start(project, "worker", &arguments);
    let _client = Background::start(project, "client", &bisect(&farm.with("submit")));
    let expected = [
        "perfsect_workers 1",
        "perfsect_investigations_running 1",
        "perfsect_investigations_unserved 1",
        "perfsect_tasks_waiting 1",
        r#"perfsect_refusals_total{reason="role"} 2"#,
        r#"perfsect_leases_ended_total{outcome="done"} "#,
    ];
    eventually("the metrics to show what is going on", || {
        let page = farm.curl(&bearer("read"), "/metrics");
        expected.iter().all(|line| page.contains(line))
    });
}
