//! What the object, flag and function levels make of each kind of slowdown.

mod flags;
mod functions;
mod layout;
mod objects;
mod rust;

use serde_json::Value;

use crate::project::{COST, Project};

/// With SLOW, `EXTRA(n)` is n, and `OTHER(x)` is x by other instructions. `GROW(n)` is n bytes of code.
pub const PLANT: &str = "#ifdef SLOW
#define EXTRA(n) n
#define OTHER(x) ({ volatile int same = (x); same; })
#else
#define EXTRA(n) 0
#define OTHER(x) (x)
#endif
#define APART __attribute__((noinline))
#define QUOTE(x) #x
#define GROW(n) __asm__ volatile(\".skip \" QUOTE(n) \",0x90\")
";

/// A program of files `f0.c`, `f1.c`… with one function each, whose code all differs between the
/// sides. Each adds `EXTRA` of its entry to `v[i]`, and `total` turns those into the cost.
fn planted(extras: &[u32], total: &str) -> Project {
    let project = Project::new(&[("plant.h", PLANT)]);
    let (mut declarations, mut calls) = (String::new(), String::new());
    for (i, extra) in extras.iter().enumerate() {
        let source = format!(
            "#include \"plant.h\"\nint f{i}(int x) {{ return OTHER(x) + EXTRA({extra}); }}\n"
        );
        project.write(&format!("f{i}.c"), &source);
        declarations += &format!("int f{i}(int);\n");
        calls += &format!("sum += v[{i}] = f{i}(0);\n");
    }
    let body = format!(
        "int v[{}], sum = 0;\n{calls}printf(\"cost %d\\n\", 1000 + ({total}));",
        extras.len()
    );
    project.write(
        "main.c",
        &format!("#include <stdio.h>\n{declarations}int main(void) {{ {body} }}\n"),
    );
    project
}

fn bisect(project: &Project, options: &str) -> Value {
    project.bisect(&format!("{COST} --build '$CC -O2 *.c -o bench' --run ./bench {options}"))
}

/// Size is exact, so this takes one link a variant.
fn bisect_size(project: &Project, options: &str) -> Value {
    project.bisect(&format!("--metric size --build '$CC -O2 -shared *.c -o k.so' {options}"))
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}
