//! Asks a compiler which optimisation options are in force, including those that an `-O` level or
//! its release implies.

use perfsect_model::{build::Family, task::Options};

use crate::command_line::Language;

/// Clang's driver tells its back end about these, and has a flag for each.
const CLANG_SWITCHES: [(&str, &str); 3] = [
    ("-vectorize-loops", "vectorize"),
    ("-vectorize-slp", "slp-vectorize"),
    ("-funroll-loops", "unroll-loops"),
];

/// What to add to a compile's bare options so that it prints them. rustc cannot.
pub fn options_query(family: Family, language: Option<Language>) -> Option<Vec<&'static str>> {
    let query: &[&str] = match family {
        Family::Gcc => &["-Q", "--help=optimizers", "--help=params", "-fsyntax-only"],
        Family::Clang => &["-###", "-c"],
        Family::Rust => return None,
    };
    // The options are for the compile's language, and may warn of an empty file.
    let language = if language == Some(Language::Cxx) { "-xc++" } else { "-xc" };
    Some([query, &["-w", language, "/dev/null"]].concat())
}

pub fn parse_options(family: Family, output: &str) -> Options {
    match family {
        Family::Gcc => output.lines().filter_map(gcc_option).collect(),
        Family::Clang => {
            let passes = |switch: &str| output.contains(&format!("\"{switch}\""));
            // Older releases leave unrolling unsaid, and the back end then goes by the level.
            let unrolls = !passes("-fno-unroll-loops") && ["-O2", "-O3"].into_iter().any(passes);
            let option = |(switch, name): (&str, &str)| {
                switch_option(name, passes(switch) || (name == "unroll-loops" && unrolls))
            };
            CLANG_SWITCHES.into_iter().map(option).collect()
        }
        Family::Rust => Options::new(),
    }
}

fn switch_option(name: &str, enabled: bool) -> (String, String) {
    (format!("-f{name}"), format!("-f{}{name}", if enabled { "" } else { "no-" }))
}

fn gcc_option(line: &str) -> Option<(String, String)> {
    let [option, value] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    match (option.rsplit_once('='), value) {
        (None, "[enabled]" | "[disabled]") => {
            let name = option.strip_prefix("-f").filter(|name| !name.starts_with("no-"))?;
            Some(switch_option(name, value == "[enabled]"))
        }
        (Some((name, _)), _) if value.starts_with(|c: char| c.is_ascii_alphanumeric()) => {
            Some((format!("{name}="), format!("{name}={value}")))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;

    use super::*;

    fn flags(compiler: &str, family: Family, level: &str) -> Vec<String> {
        let query = options_query(family, None).unwrap();
        let output = Command::new(compiler).arg(level).args(query).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        parse_options(family, &text).into_values().collect()
    }

    #[test]
    fn levels_and_releases_imply_options() {
        for (compiler, family, level, flag) in [
            ("gcc-11", Family::Gcc, "-O2", "-fno-tree-slp-vectorize"),
            ("gcc-12", Family::Gcc, "-O2", "-ftree-slp-vectorize"),
            ("gcc-12", Family::Gcc, "-O3", "-fvect-cost-model=dynamic"),
            ("gcc-12", Family::Gcc, "-O3", "--param=max-inline-insns-auto=30"),
            ("clang-16", Family::Clang, "-O1", "-fno-slp-vectorize"),
            ("clang-16", Family::Clang, "-O2", "-fslp-vectorize"),
            ("clang-22", Family::Clang, "-O2", "-funroll-loops"),
        ] {
            assert!(flags(compiler, family, level).contains(&flag.to_owned()), "{compiler} {flag}");
        }
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]

        #[test]
        fn a_row_of_gccs_gives_the_flag_that_sets_it_so(name in "[a-m][a-z-]{0,9}", gap in "[ \t]{1,3}", end in "\r?\n") {
            for (option, value, flag) in [
                ("-fN", "[enabled]", Some("-fN")),
                ("-fN", "[disabled]", Some("-fno-N")),
                ("-fN", "[enab", None),
                ("-fN", "[available in C++]", None),
                ("-fN=[a|b]", "b", Some("-fN=b")),
                ("-fN=[a|b]", "[default]", None),
                ("--param=N=<0,9>", "3", Some("--param=N=3")),
                ("--param=N=", "", None),
            ] {
                let row = format!("  {option}{gap}{value}{end}").replace('N', &name);
                let found = parse_options(Family::Gcc, &row).into_values().next();
                prop_assert_eq!(found, flag.map(|flag| flag.replace('N', &name)));
            }
        }
    }
}
