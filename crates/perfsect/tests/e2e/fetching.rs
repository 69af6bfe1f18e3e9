//! Compilers that are fetched by name, from a server on loopback that is laid out as Rust's are.
//!
//! Its toolchains hold a script for `rustc` that runs GCC, with a slowdown from some commit on.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::PathBuf,
    sync::{Arc, Mutex},
    thread,
};

use serde_json::{Value, json};

use crate::project::{Project, Run, SIZE, assert_found};

/// Each release with the day on which it was published, and its commit.
const RELEASES: [(&str, &str, u32); 3] =
    [("1.90.0", "2025-09-18", 0), ("1.91.0", "2025-10-30", 1), ("1.92.0", "2025-12-11", 9)];
const NIGHTLIES: [(&str, u32); 4] =
    [("2025-09-12", 1), ("2025-09-30", 2), ("2025-10-01", 6), ("2025-10-24", 9)];
const FIRST_SLOW: u32 = 4;
/// CI has no build of this merge.
const UNBUILT: u32 = 5;
/// The server fails for this one, if it is absent.
const UNREACHABLE: u32 = 7;

fn hash(commit: u32) -> String {
    commit.to_string().repeat(40)
}

struct Mirror {
    project: Project,
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Mirror {
    fn start() -> Self {
        let source = "int main(void) {\n#ifdef SLOW\n__asm__(\".skip 900, 0x90\");\n#endif\n}\n";
        let project = Project::new(&[("b.c", source)]);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let mirror = Self { project, url, requests: Arc::default() };
        let (top, requests) = (mirror.path(""), mirror.requests.clone());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
                let [method, path, _] = head[0].split(' ').collect::<Vec<_>>()[..] else {
                    continue;
                };
                requests.lock().unwrap().push(path.to_owned());
                let body = fs::read(top.join(path[1..].split('?').next().unwrap()));
                let absent = if path.contains(&hash(UNREACHABLE)) { 503 } else { 404 };
                let (status, body) = body.map_or((absent, Vec::new()), |body| (200, body));
                let head = format!(
                    "HTTP/1.1 {status} -\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                    body.len()
                );
                let _ = stream.write_all(
                    &[head.as_bytes(), if method == "GET" { &body } else { &[] }].concat(),
                );
            }
        });
        for (version, day, commit) in RELEASES {
            mirror.publish(&format!("channel-rust-{version}.toml"), (version, day, commit));
        }
        mirror.publish("channel-rust-1.92.toml", RELEASES[2]);
        mirror
    }

    fn path(&self, path: &str) -> PathBuf {
        self.project.beside("server").join(path)
    }

    /// Makes a commit's archive under the name of each component, and returns its SHA-256.
    fn build(&self, commit: u32, directory: &str, version: &str) -> String {
        let flag = if commit >= FIRST_SLOW { "-DSLOW" } else { "" };
        let script = format!("#!/bin/sh\nexec gcc {flag} \"$@\" # {commit}\n");
        self.project.write("../stage/top/rustc/bin/rustc", &script);
        let end = format!("{version}-{}.tar.xz", host());
        let said = self.project.shell(&format!(
            "mkdir -p ../server/{directory} && cd ../server/{directory} && \
             tar -c -I 'xz -0' -f rustc-{end} -C '{}' top && \
             cp rustc-{end} cargo-{end} && cp rustc-{end} rust-std-{end} && sha256sum rustc-{end}",
            self.project.beside("stage").display()
        ));
        said[..64].to_owned()
    }

    fn publish(&self, manifest: &str, (version, day, commit): (&str, &str, u32)) {
        let sha256 = self.build(commit, &format!("dist/{day}"), version);
        let package = |name| {
            format!(
                "[pkg.{name}]\nversion = \"{version} (0 {day})\"\ngit_commit_hash = \"{}\"\n\
                 [pkg.{name}.target.{host}]\nxz_hash = \"{sha256}\"\n\
                 xz_url = \"https://origin.invalid/dist/{day}/{name}-{version}-{host}.tar.xz\"\n",
                hash(commit),
                host = host()
            )
        };
        let packages = ["rustc", "rust-std", "cargo"].map(package).concat();
        fs::write(self.path("dist").join(manifest), format!("date = \"{day}\"\n{packages}"))
            .unwrap();
        self.project
            .shell(&format!("cd ../server/dist && sha256sum {manifest} > {manifest}.sha256"));
    }

    fn add_nightlies(&self) {
        for (day, commit) in NIGHTLIES {
            self.publish(
                &format!("{day}/channel-rust-nightly.toml"),
                ("1.92.0-nightly", day, commit),
            );
        }
        // It is fast again, but after the release has branched.
        self.publish("2025-10-26/channel-rust-nightly.toml", ("1.93.0-nightly", "2025-10-26", 0));
    }

    fn bisect(&self, ends: &str) -> Run {
        let options = format!("{SIZE} --json --until commit --build '$CC b.c -o b'");
        let mut command = self.project.command(&format!("bisect {options} {ends}"));
        for name in ["RUSTUP_DIST_SERVER", "PERFSECT_RUSTC_CI_SERVER", "PERFSECT_GITHUB_API"] {
            command.env(name, &self.url);
        }
        command.output().unwrap().into()
    }
}

fn host() -> String {
    format!("{}-unknown-linux-gnu", std::env::consts::ARCH)
}

fn notes(result: &Value) -> String {
    result["culprits"][0]["notes"].to_string()
}

#[test]
fn a_range_narrows_to_a_nightly_and_to_a_merge_for_as_long_as_ci_keeps_its_builds() {
    let mirror = Mirror::start();
    mirror.add_nightlies();
    let expired = mirror.bisect("--releases rustup:1.90..1.92").json(0);
    assert_found(&expired, &["rustup:nightly-2025-10-01"]);
    assert!(notes(&expired).contains("have expired"), "{expired:#}");

    for commit in (2..=6).filter(|commit| *commit != UNBUILT) {
        mirror.build(commit, &format!("rustc-builds/{}", hash(commit)), "nightly");
    }
    // The second parent of a merge is a pull request's own commit.
    let merge =
        |commit| json!({"sha": hash(commit), "parents": [{"sha": hash(commit - 1)}, {"sha": "f"}]});
    let commits = Value::from_iter((1..=6).rev().map(merge));
    mirror.project.write("../server/repos/rust-lang/rust/commits", &commits.to_string());
    let result = mirror.bisect("--releases rustup:1.90..1.92").json(0);
    assert_found(&result, &[&format!("rustc-ci:{}", hash(FIRST_SLOW))]);
    assert!(notes(&result).contains("came with rustup:1.92.0"), "{result:#}");
}

#[test]
fn the_search_goes_around_a_build_that_no_worker_can_download() {
    let mirror = Mirror::start();
    let commits = [1, 2, UNREACHABLE, 4];
    for commit in commits.into_iter().filter(|commit| *commit != UNREACHABLE) {
        mirror.build(commit, &format!("rustc-builds/{}", hash(commit)), "nightly");
    }
    let names = commits.map(|commit| format!("rustc-ci:{}", hash(commit)));
    let result = mirror.bisect(&format!("--releases {}", names.join(","))).json(0);
    assert_found(&result, &[&format!("{}..{}", names[1], names[3])]);
}

#[test]
fn a_compiler_is_fetched_once_checked_and_named_by_its_full_version() {
    let mirror = Mirror::start();
    let ends = "--good rustup:1.90.0 --bad 'rustup:1.92 -g0' --until object";
    let result = mirror.bisect(ends).json(0);
    assert_eq!(result["bad"], "rustup:1.92.0 -g0", "{result:#}");
    assert!(result["command"].as_str().unwrap().contains("--good rustup:1.90.0 "), "{result:#}");
    mirror.requests.lock().unwrap().clear();
    mirror.bisect(ends).json(0);
    assert_eq!(*mirror.requests.lock().unwrap(), [""; 0]);

    fs::write(mirror.path(&format!("dist/2025-10-30/cargo-1.91.0-{}.tar.xz", host())), "other")
        .unwrap();
    mirror
        .bisect("--good rustup:1.91.0 --bad gcc --until object")
        .fails(2, &["SHA-256", "published"]);
    mirror
        .bisect("--good rustup:1.2.3 --bad gcc --until object")
        .fails(2, &["there is no rustup:1.2.3"]);
    mirror.bisect("--good gcc --bad conda:icc=1").fails(2, &["--bad", "as in conda:clang=20"]);
}
