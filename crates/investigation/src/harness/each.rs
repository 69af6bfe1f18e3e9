//! Puts a match of `--each` in the place of `{}`.

use perfsect_model::{shell_line, spec::Benchmark};

use super::Found;

const PLACE: &str = "{}";

pub fn of_path(all: &Found, path: &str) -> Found {
    let filled = |command: &Option<String>| command.as_deref().map(|command| fill(command, path));
    let Benchmark { prepare, check, .. } = &all.benchmark;
    let benchmark =
        Benchmark { prepare: filled(prepare), check: filled(check), ..all.benchmark.clone() };
    let run = filled(&all.run).filter(|_| !benchmark.metric.is_of_the_compile());
    let subject = run.is_none().then(|| path.into());
    Found { name: path.into(), subject, ..Found::new(run, benchmark) }
}

/// The path stays one word, inside any quotes. It is never taken for an option or looked up in `PATH`.
fn fill(command: &str, path: &str) -> String {
    // The quote that is open, if any, in the command itself and in each `$(` around this place.
    let (mut quotes, mut filled, mut rest) = (vec![None], String::new(), command);
    while let Some(character) = rest.chars().next() {
        let (depth, mut length) = (quotes.len(), character.len_utf8());
        let quote = quotes.last_mut().expect("the command's own stays");
        if let Some(after) = rest.strip_prefix(PLACE) {
            let before = filled.trim_end_matches(['\'', '"']);
            let starts_command =
                before.trim_end().chars().last().is_none_or(|c| "&|;(".contains(c));
            let is_misread = starts_command && !path.contains('/')
                || path.starts_with('-') && before.ends_with(char::is_whitespace);
            let word = shell_line(&[format!("{}{path}", if is_misread { "./" } else { "" })]);
            match quote.filter(|_| word.starts_with('\'')) {
                Some(open) => filled += &format!("{open}{word}{open}"),
                None => filled += &word,
            }
            rest = after;
            continue;
        }
        match (*quote, character) {
            (Some(open), _) if open == character => *quote = None,
            (Some('\''), _) => {}
            (_, '\\') => length += rest[1..].chars().next().map_or(0, char::len_utf8),
            (_, '$') if rest.starts_with("$(") => quotes.push(None),
            (None, ')') if depth > 1 => _ = quotes.pop(),
            (None, '\'' | '"') => *quote = Some(character),
            _ => {}
        }
        filled += &rest[..length];
        rest = &rest[length..];
    }
    filled
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_path_is_never_an_option_or_a_command_of_the_system() {
        assert_eq!(fill("{} 10 {}", "sort"), "./sort 10 sort");
        assert_eq!(fill("cd . && '{}'", "sort"), "cd . && './sort'");
        assert_eq!(fill("lua {} --log=out/{}", "-x.lua"), "lua ./-x.lua --log=out/-x.lua");
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(128))]

        #[test]
        fn a_shell_gives_the_path_back_as_one_word(
            path in "a[aé '\"$`;*\\\\(){}]{0,5}",
            place in prop::sample::select(&["{}", "'{}'", "\"{}\"", r#""$(printf %s {})""#, r#""$(printf %s "{}")""#]),
        ) {
            let command = fill(&format!("printf '<%s>' {place}"), &path);
            let output = std::process::Command::new("sh").args(["-c", &command]).output().unwrap();
            prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("<{path}>"));
        }
    }
}
