//! Adds a side's flags to a command of rustc so that they win.

use perfsect_model::{ROOT, option_groups, options::without_double_dash};

/// rustc refuses a second one of these, or takes the first.
const GIVEN_ONCE: [&str; 4] = ["--edition", "--target", "--sysroot", "--cap-lints"];

pub fn with_flags(arguments: &[String], flags: &[String]) -> Vec<String> {
    let (arguments, flags) = (without_double_dash(arguments), option_groups(flags));
    let given = Vec::from_iter(flags.iter().filter_map(|option| exclusive_name(option)));
    let is_kept = |option: &&[String]| exclusive_name(option).is_none_or(|n| !given.contains(&n));
    let own = option_groups(&arguments).into_iter().filter(is_kept);
    let (paths, others): (Vec<_>, Vec<_>) = flags.iter().partition(|o| o[0].starts_with("-L"));
    let mut words: Vec<String> =
        paths.into_iter().chain(own).chain(others).flatten().cloned().collect();
    // The cache is large, and never of use outside its own build. Its place changes no code.
    if option_groups(&words).iter().any(|option| option.concat().starts_with("-Cincremental=")) {
        words.push(format!("-Cincremental={ROOT}/tmp/incremental"));
    }
    words
}

/// What two options share if a command can have only one of them.
fn exclusive_name(option: &[String]) -> Option<String> {
    let text = option.join("=");
    match text.split('=').collect::<Vec<_>>()[..] {
        ["--extern", name, ..] => Some(format!("--extern={name}")),
        [name, ..] if GIVEN_ONCE.contains(&name) => Some(name.to_owned()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sides_flags_replace_or_precede_what_would_beat_them() {
        let words = |text| shlex::split(text).unwrap();
        let build = words("--edition=2018 -L b --extern k=old --extern j=j -O -- m.rs");
        let side = words("-Ccodegen-units=16 --edition 2021 -La --extern k=new");
        assert_eq!(
            with_flags(&build, &side).join(" "),
            "-La -L b --extern j=j -O m.rs -Ccodegen-units=16 --edition 2021 --extern k=new"
        );
    }
}
