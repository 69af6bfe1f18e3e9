//! A program with a history of its own, for the tests of watches, pushes and CI.

use crate::project::Project;

/// As hard on every format as a subject can be.
pub const SUBJECT: &str = "<img src=x> `a` ``b` @all #1 ]]> &amp; [l](http://x.invalid) \u{1b}[2J";

/// It prints the cost in the file that its argument names: `a` or `b`.
const MAIN: &str = r#"#include <stdio.h>
int a(void), b(void);
int main(int n, char **word) { printf("cost %d\n", n > 1 && *word[1] == 'b' ? b() : a()); }"#;

/// Options that suit it.
pub const OPTIONS: &str = r#"build = "$CC *.c -o bench"
run = "./bench"
metric = 'output:cost (\d+)'
until = "commit"
seed = 1
"#;

/// Its first commit is tagged `start`, and both costs are 1,000.
pub fn program(options: &str) -> Project {
    let project =
        Project::new(&[("main.c", MAIN), ("perfsect.toml", &format!("{OPTIONS}{options}"))]);
    project.shell("git init -q -b main");
    commit(&project, "Start", [1000, 1000]);
    project.shell("git tag start");
    project
}

/// A function that returns its cost, and adds as many bytes to the program.
pub fn costing(function: &str, cost: u32) -> String {
    format!("char {function}_bytes[{cost}] = {{1}}; int {function}(void) {{ return {cost}; }}")
}

/// Returns the commit's hash.
pub fn commit(project: &Project, subject: &str, [a, b]: [u32; 2]) -> String {
    for (name, cost) in [("a", a), ("b", b)] {
        project.write(&format!("{name}.c"), &costing(name, cost));
    }
    save(project, subject)
}

pub fn save(project: &Project, subject: &str) -> String {
    project.write("../subject", subject);
    let git = "git -c user.name=tests -c user.email=tests@example.invalid";
    let commit =
        format!("git add -A && {git} commit -q --allow-empty -F ../subject && git rev-parse HEAD");
    project.shell(&commit).trim().to_owned()
}
