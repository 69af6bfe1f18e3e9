//! Lost source locations: the command, its file of known losses, and the metric.

use std::fs;

use serde_json::{Value, json};

use crate::{
    plugins,
    project::{Project, assert_found, workspace},
};

/// LICM hoists the product out of the loop, and drops its location on purpose.
const SCALE: &str = "void scale(unsigned *a, unsigned n, unsigned x, unsigned y) {
  for (unsigned i = 0; i < n; i++) {
    unsigned step = a[i] ^ i;
    a[i] = step + x * y;
  }
}
";
const PLAIN: &str = "unsigned plain(unsigned x, unsigned y) { return x / y; }\n";
const AUDIT: &str = "debuglocs --build '$CC -O0 -Werror -c *.c'";

fn project() -> Project {
    Project::new(&[("scale.c", SCALE), ("plain.c", PLAIN)])
}

/// A line for each loss, sorted.
fn listed(result: &Value, count: &str) -> Vec<String> {
    let lines = |loss: &Value| {
        let detail = loss.get("instruction").or(loss.get("variable")).unwrap();
        let words = [&loss["file"], &loss["function"], &loss["pass"], detail];
        vec![
            words.map(|word| word.as_str().unwrap()).join(" ");
            loss[count].as_u64().unwrap() as usize
        ]
    };
    let losses = result["debuglocs"]["losses"].as_array().unwrap();
    let mut lines: Vec<String> = losses.iter().flat_map(lines).collect();
    lines.sort();
    lines
}

#[test]
fn debuglocs_agrees_with_the_check_run_directly_and_shows_the_pass_that_did_it() {
    for (compiler, target) in [
        ("clang-16", "x86_64-linux-gnu"),
        ("clang-19", "wasm32"),
        ("clang-22", "aarch64-linux-gnu"),
    ] {
        let project = project();
        let direct = project.shell(&format!(
            r#"{compiler} --target={target} -O2 -g -c scale.c -o /dev/null -Xclang -fverify-debuginfo-preserve \
                -Xclang -fverify-debuginfo-preserve-export=../direct.json
            jq -r '. as $at | .bugs | flatten[] | [$at.file, .["fn-name"], $at.pass, .instr // .name] | join(" ")' \
                ../direct.json | LC_ALL=C sort"#
        ));
        let options = format!("--cc {compiler} --target {target} --examples 9 --json --out ../out");
        let result = project.perfsect(&format!("{AUDIT} {options}")).json(0);
        assert_eq!(listed(&result, "count"), Vec::from_iter(direct.lines()), "{compiler}");
        let survey = &result["debuglocs"];
        assert_eq!(
            json!([result["verdict"], survey["checked"], survey["tracking"]]),
            json!(["found", 2, "none"])
        );

        let examples = survey["examples"].as_array().unwrap();
        let number = examples.iter().position(|example| example["instruction"] == "mul");
        let number = number.unwrap_or_else(|| panic!("{result:#}"));
        assert!(
            examples[number]["caused_by"] == "LICMPass" && examples[number]["pass"] != "LICMPass"
        );
        let folder = project.beside(&format!("out/evidence/{}-LICMPass-scale", number + 1));
        let product = |name: &str| {
            let module = fs::read_to_string(folder.join(name)).unwrap();
            module.lines().find(|line| line.contains(" = mul ")).unwrap().contains("!dbg")
        };
        assert_eq!([product("before.ll"), product("after.ll")], [true, false]);
        assert!(
            fs::read_to_string(project.beside("out/losses.txt"))
                .unwrap()
                .contains("scale (scale.c)")
        );
    }
}

#[test]
fn debuglocs_gate_fails_only_on_new_losses_wherever_lines_move() {
    let project = project();
    project.write(
        "perfsect.toml",
        "cc = 'clang-19'\nknown = 'known.toml'\ngate = true\nexamples = 0\n",
    );
    project.perfsect(AUDIT).fails(128, &["known.toml", "--update-known"]);
    let first =
        project.perfsect(&format!("{AUDIT} --update-known --reason Hoisted. --json")).json(0);
    let known = fs::read_to_string(project.tree.join("known.toml")).unwrap();
    assert!(known.contains(r#"{ file = "scale.c", function = "scale""#), "{known}");

    project.write("scale.c", &format!("/* Moved\n   down. */\n\n{SCALE}"));
    project.write("known.toml", &format!("\u{feff}{}", known.replace('\n', "\r\n")));
    let moved = project.perfsect(&format!("{AUDIT} --json")).json(0);
    assert_eq!(
        json!([moved["verdict"], moved["debuglocs"]["losses"][0]["reason"]]),
        json!(["no-change", "Hoisted."])
    );

    project.write("plain.c", &SCALE.replace("scale", "again"));
    let again = listed(&first, "count")
        .into_iter()
        .map(|loss| loss.replace("scale.c scale", "plain.c again"));
    let grown = project.perfsect(&format!("{AUDIT} --json")).json(1);
    assert_eq!(listed(&grown, "new"), Vec::from_iter(again));

    project.write("plain.c", PLAIN);
    project.write("scale.c", "int scale;\n");
    let fixed = project.perfsect(AUDIT);
    assert!(fixed.status == 0 && fixed.stdout.starts_with("Improved."), "{fixed}");
    assert!(fixed.stdout.contains("the location of `mul` in scale (scale.c)"), "{fixed}");
    assert_eq!(project.perfsect(&format!("{AUDIT} --update-known")).status, 0);
    assert!(!fs::read_to_string(project.tree.join("known.toml")).unwrap().contains("scale"));
}

const ROW: &str = "namespace geo {
struct Guard { Guard(); ~Guard(); };
void may_throw(unsigned);
template <class Step> __attribute__((noinline)) void each(unsigned n, unsigned x, Step step) {
  for (unsigned i = 0; i < n; i++) step(i + x * x);
}
inline void scale(unsigned *a, unsigned n, unsigned x) {
  for (unsigned i = 0; i < n; i++) a[i] = (a[i] ^ i) + x;
}
}
";
const GEO: &str = "#include \"row.h\"
namespace geo {
void apply(unsigned n, unsigned x) {
  // More to come.
  each(n, x, [](unsigned i) { may_throw(i); });
}
int guarded(unsigned *a, unsigned n, unsigned x) {
  try { Guard guard; scale(a, n, x); for (unsigned i = 0; i < n; i++) may_throw(i + FACTOR); }
  catch (int code) { return code; }
  return 0;
}
}
";

#[test]
fn debuglocs_keeps_its_names_in_cpp_and_passes_over_assembly() {
    let project = Project::new(&[("row.h", ROW), ("geo.cpp", GEO), ("a.s", ""), ("b.S", "")]);
    project.write("build", "$CXX $1 -c geo.cpp && $CC $1 -c a.s b.S");
    let build = "--build 'sh build -Werror'";
    let audit = format!("debuglocs {build} --cc 'clang-19 -DFACTOR=x' --known known.toml --json");
    let first = project.perfsect(&format!("{audit} --update-known --examples 0")).json(0);
    let losses = listed(&first, "count");
    assert!(losses.iter().any(|loss| loss.starts_with("geo.cpp geo::each ")), "{losses:#?}");
    // This renumbers the lambda that is in the template's arguments.
    project.write("geo.cpp", &GEO.replace("// More to come.", "[] { may_throw(0); }();\n"));
    assert_eq!(project.perfsect(&format!("{audit} --gate")).json(0)["verdict"], "no-change");

    let sides = "--good 'clang-19 -DFACTOR=x' --bad 'clang-19 -DFACTOR=x*n'";
    let from = "--build 'sh build' --from function:guarded --until pass";
    let result = project.bisect(&format!("--metric debuglocs {sides} {from}"));
    assert_found(&result, &["geo.cpp > geo::guarded > LICMPass"]);
    assert!(result["warnings"].to_string().contains("skips inline functions"), "{result:#}");
}

/// The stock check overlooks a tenth of the losses of this file, and not always the same ones.
#[test]
fn debuglocs_finds_what_reused_addresses_hide() {
    let project = Project::new(&[]);
    project.shell(&format!(
        "cp '{}'/*.h '{0}'/luac.c .",
        workspace().join("target/lua/src").display()
    ));
    let audit = |options: &str| {
        let command = "debuglocs --cc clang-19 --build '$CC -c luac.c' --examples 0 --json";
        project.perfsect(&format!("{command} {options}")).json(0)
    };
    let (stock, thorough) = (audit(""), audit("--known known.toml --update-known"));
    assert_eq!([&stock, &thorough].map(|run| &run["debuglocs"]["rigour"]), ["stock", "thorough"]);
    let (stock, thorough) = (listed(&stock, "count"), listed(&thorough, "count"));
    assert!(stock.len() < thorough.len() && stock.iter().all(|loss| thorough.contains(loss)));
}

#[test]
fn debuglocs_never_calls_a_silent_check_clean() {
    let project = project();
    let silent = ["reports nothing", "clang 16 or later"];
    for compiler in ["clang-14", "'clang-19 -mllvm -debugify-func-limit=0'"] {
        project.perfsect(&format!("{AUDIT} --gate --cc {compiler}")).fails(125, &silent);
    }
    project.perfsect(&format!("{AUDIT} --cc gcc")).fails(1, &["no check", "clang 16 or later"]);
    let bisect = "bisect --metric debuglocs --build '$CC -c *.c' --good clang-19 --bad clang-14";
    project.perfsect(bisect).fails(1, &["the bad compiler (clang-14)", silent[0]]);

    // One file escapes the check, and what is known about it must not pass for fixed.
    project
        .write("../cc", "#!/bin/sh\ncase $* in *scale.c*) g=$G;; esac\nexec clang-19 \"$@\" $g\n");
    let audit = format!("{AUDIT} --cc ../cc --known known.toml --examples 0 --gate --json");
    project.perfsect(&format!("{audit} --update-known")).json(0);
    let known = fs::read_to_string(project.tree.join("known.toml")).unwrap();
    let run = project.command(&format!("{audit} --update-known")).env("G", "-g0").output().unwrap();
    let result = crate::project::Run::from(run).json(125);
    let unchecked = json!([{"file": "scale.c", "why": "the compile makes no debug information"}]);
    assert_eq!(result["debuglocs"]["unchecked"], unchecked);
    assert_eq!(fs::read_to_string(project.tree.join("known.toml")).unwrap(), known);
}

/// Stands in for a clang with COVERAGE_AND_ORIGIN, of a release that records stacks on request. It
/// rewrites the export as such a build would write it, with no report about the canary's `marked`.
const TRACKING_CLANG: &str = r#"#!/bin/sh
for word; do
  shift
  case $word in
    -enable-origin-stacktraces) traced=1 word=-debugify-level=location+variables ;;
    -fverify-debuginfo-preserve-export=*) export=${word#*=} ;;
  esac
  set -- "$@" "$word"
done
clang-19 "$@" || exit
[ -n "$export" ] || exit 0
sed -i -E 's/\{"action[^{}]*"fn-name":"marked"[^{}]*\}//' "$export"
stack=' #0 0x00007f01 llvm::DbgLocOrigin::DbgLocOrigin(bool) /l/DebugLoc.cpp:22:9\\n #1 0x'$$' widen(llvm::Loop*) /l/Widen.cpp:7:3\\n'
[ -z "$traced" ] || sed -i "s|\"DILocation\"|&,\"origin\":\"$stack\"|g" "$export"
"#;

#[test]
fn debuglocs_shows_the_stacks_of_a_compiler_that_tracks_origins() {
    let project = Project::new(&[("a.c", SCALE), ("b.c", SCALE), ("../cc", TRACKING_CLANG)]);
    let run = project.perfsect(&format!("{AUDIT} --cc ../cc --examples 0 --out ../out"));
    let shown = "made by the compiler at:\n            widen(llvm::Loop*) /l/Widen.cpp:7:3\n";
    assert!(run.stdout.contains(shown) && run.stdout.contains("deliberate are left out"), "{run}");
    let result: Value =
        serde_json::from_slice(&fs::read(project.beside("out/result.json")).unwrap()).unwrap();
    assert_eq!(result["debuglocs"]["tracking"], "coverage-and-origin");
    assert_eq!(result["debuglocs"]["origins"].as_array().unwrap().len(), 1);
}

/// Nearly all of its time goes to the divisions. A sample may land just after one.
const MAIN: &str = "#include <stdio.h>
void scale(unsigned *, unsigned, unsigned, unsigned);
__attribute__((noinline)) unsigned churn(unsigned x, unsigned y, unsigned z) {
  for (int i = 0; i < 2000000; i++)
    x = ~x / y / z / y / z;
  return x;
}
int main(int count, char **words) { printf(\"%u\\n\", churn(count, count + 2, count + 4)); }
";

#[test]
fn debuglocs_plugin_commit_fails_the_gate_and_is_named_by_bisect() {
    let project = Project::new(&[("scale.c", SCALE), ("main.c", MAIN)]);
    plugins::provide(&project);
    // The commit before the culprit drops other locations for a while, and the one after it drops
    // more in a loop pass.
    project.shell(&format!(
        r#"git init -q ../repo && cd ../repo
        echo 'clang++-19 -shared -x c what.c -x none {} -o "$PERFSECT_PREFIX/plugin.so" \
            -Wl,--defsym=llvmGetPassPluginInfo=losing' > build
        commit() {{
            echo "const char dropped_in_functions[] = \"$2\", dropped_in_loops[] = \"$3\"; /* $1 */" > what.c
            git add . && git -c user.name=test -c user.email=test@example.invalid commit -qm "$1"
            git tag "$1" && mkdir ../"$1" && PERFSECT_PREFIX=../"$1" sh build
        }}
        commit good ret; commit passing xor; commit calm; commit culprit udiv; commit later udiv
        commit loops udiv store; commit bad udiv store"#,
        project.beside("plugins.o").display(),
    ));
    let build = "--build '$CC -fno-unroll-loops *.c -o b'";
    let audit = |tag| {
        format!(
            "debuglocs {build} --known known.toml --cc 'clang-19 -fpass-plugin=../{tag}/plugin.so'"
        )
    };
    assert_eq!(
        project.perfsect(&format!("{} --update-known --examples 0", audit("good"))).status,
        0
    );
    project.perfsect(&format!("{} --gate --json", audit("calm"))).json(0);
    let gated = project.perfsect(&format!("{} --gate --json", audit("culprit"))).json(1);
    assert_eq!(listed(&gated, "new"), ["main.c churn TidyPass udiv"; 4]);

    let history = "--repo ../repo --good good --bad bad --make-compiler 'sh build' \
        --cc 'clang-19 -fpass-plugin=$PERFSECT_PREFIX/plugin.so'";
    let result =
        project.bisect(&format!("--metric debuglocs {history} {build} --run ./b --until pass"));
    let hash = |tag| project.shell(&format!("git -C ../repo rev-parse {tag}")).trim().to_owned();
    let mut chains = [
        format!("{} > main.c > churn > TidyPass", hash("culprit")),
        format!("{} > scale.c > scale > TidyLoopPass", hash("loops")),
        format!("{} > scale.c > scale > LoopVectorizePass", hash("loops")),
    ];
    chains.sort();
    assert_found(&result, &chains.each_ref().map(String::as_str));
    let passes =
        result["culprits"][1]["culprits"][0]["culprits"][0]["culprits"].as_array().unwrap();
    for pass in passes {
        let is_doubted = pass["notes"].to_string().contains("may only copy");
        assert_eq!(is_doubted, pass["name"] == "LoopVectorizePass", "{pass:#}");
    }
    let share = |lines: &str, part: &str| {
        let unlined = &result["debuglocs"][lines][part];
        unlined["without_line"].as_f64().unwrap() / unlined["total"].as_f64().unwrap()
    };
    assert!(share("lines", "code") > share("good_lines", "code"), "{result:#}");
    assert!(share("lines", "hot") > share("good_lines", "hot") + 0.3, "{result:#}");
}
