//! The builds that people ship, with each kind of compiler. `docs/guide/shipped-builds.md` has the table
//! that these fill. Those that are ignored download compilers or take minutes; `scripts/test --slow` runs them.

mod installing;
mod languages;
mod lto;
mod profiles;
mod releases;
mod systems;

use serde_json::Value;

use crate::project::{Project, chains};

/// The program of `tests/fixtures/blend` runs a fraction of the instructions if `blend` is vectorised.
const COUNTED: &str = "--metric instructions --run ./b --until pass";
const GCC_SCALAR: &str = "--good gcc-12 --bad 'gcc-12 -fno-tree-vectorize'";
/// The vectoriser in a link does not see `-fno-vectorize`, but does see this.
const CLANG_SCALAR: &str = "--good clang-19 --bad 'clang-19 -mno-sse2'";

fn blend() -> Project {
    Project::fixture("blend")
}

fn built_by(project: &Project, compilers: &str, build: &str) -> Value {
    project.bisect(&format!("{COUNTED} {compilers} --build '{build}'"))
}

/// Checks that the only chain of culprits ends in this way, and that no variant took a whole build.
/// Returns its last culprit.
#[track_caller]
fn assert_ends_in<'r>(result: &'r Value, end: &str) -> &'r Value {
    let is_right = matches!(&chains(result)[..], [only] if only.ends_with(end));
    assert!(is_right && !result["warnings"].to_string().contains("whole"), "not {end}: {result:#}");
    let culprits = std::iter::successors(Some(result), |culprit| culprit["culprits"].get(0));
    culprits.last().unwrap()
}

#[track_caller]
fn assert_notes(culprit: &Value, phrase: &str) {
    assert!(culprit["notes"].to_string().contains(phrase), "no `{phrase}` in {culprit:#}");
}
