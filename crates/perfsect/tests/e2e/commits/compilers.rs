//! How the compiler of each commit is checked out, built and kept.

use super::{MAKE, bisect, find_commits, hash, history};
use crate::project::assert_found;

#[test]
fn builds_that_cannot_be_trusted_on_top_of_another_start_from_nothing() {
    // No rule says what `frozen` is made from.
    let project = history(
        r#"printf 'frozen:\n\tcp real frozen\n' > Makefile; echo 0 > real; save good; plain 2
           echo 300 > real; save slow; plain 2; save bad
           printf 'frozen:\n\techo 900 > frozen\n' > Makefile; save rules; plain 1"#,
    );
    let make = |first| {
        let log = project.beside("builds");
        format!("--make-compiler '{first} && cp frozen extra && ../make {log:?}'")
    };
    for (first, ends, culprit) in [
        ("make", "--good good --bad bad", "slow"),
        ("make", "--good bad", "rules"),
        ("mkdir build && cp real frozen", "--good good --bad bad", "slow"),
    ] {
        let result = find_commits(&project, &format!("{} {ends}", make(first)));
        assert_found(&result, &[&hash(&project, culprit)]);
    }
}

#[test]
fn a_source_that_misses_a_header_is_compiled_again_though_another_read_it() {
    let project = history(
        r#"printf 'all: a.o b.i\na.o: cost.h\nb.i:\n\tcc -E -P b.c -o $@\n' > Makefile
           echo '#include "cost.h"' > a.c; printf '#include "cost.h"\nCOST\n' > b.c
           echo '#define COST 0' > cost.h; save good; plain 2
           echo '#define COST 300' > cost.h; save slow; plain 2"#,
    );
    let make = format!("make && cp b.i extra && ../make {:?}", project.beside("builds"));
    let result = find_commits(&project, &format!("--good good --make-compiler '{make}'"));
    assert_found(&result, &[&hash(&project, "slow")]);
}

#[test]
fn a_compiler_is_built_again_when_a_file_that_its_script_reads_has_changed() {
    let project = history("echo 300 > extra");
    let (more, script) = (project.beside("more"), project.beside("outer"));
    let text = format!(
        "#!/bin/sh\nmkdir -p part; cp {more:?} part/extra; exec {:?} /dev/null",
        project.beside("make")
    );
    project.write("../outer", &text);
    for cost in [0, 100] {
        project.write("../more", &cost.to_string());
        let result = bisect(&project, &format!("--until commit --make-compiler {script:?}"));
        assert_eq!(result["typical"]["good"], f64::from(1000 + cost));
    }
}

#[test]
fn files_in_the_users_checkout_do_not_stand_in_for_a_commits() {
    let project = history("echo 300 > extra; save slow");
    let script = MAKE.replace("touch built", "cd \"$(dirname \"$0\")\"; touch built");
    project.write("../repo/my build.sh", &script);
    project.write("../repo/out/extra", "300");
    let make = r#"mkdir -p out; cp extra out/extra; cp out/extra extra; "./my build.sh" log;"#;
    let options = format!("--make-compiler '{make}'");
    assert_found(&find_commits(&project, &options), &[&hash(&project, "slow")]);
    assert!(!project.beside("repo/built").exists());
    // An edited script is another recipe, whose compilers are not in the cache.
    project.write("../repo/my build.sh", &script.replace("touch built", "echo 0 > extra"));
    assert_eq!(find_commits(&project, &options)["verdict"], "no-change");
}

#[test]
fn nested_submodules_are_checked_out_at_each_commit() {
    let project = history(
        "git init -q ../inner; (cd ../inner; echo 0 > extra; save i0)
         git init -q ../part; (cd ../part; echo 0 > extra; git submodule -q add ../inner inner; save p0)
         plain 2; git submodule -q add ../part part; git submodule -q update --init --recursive; plain 3
         (cd part/inner; echo 300 > extra; save i1; cd ..; save p1); save slow; plain 3",
    );
    assert_found(&find_commits(&project, ""), &[&hash(&project, "slow")]);
}
