//! Decides whether a command needs a shell. One that does not is run without, because a shell's
//! start-up would be timed too.

use std::path::Path;

use crate::context::shell;

/// Lets a command with several parts say which of them `--runner` is for.
pub const RUNNER_VARIABLE: &str = "PERFSECT_RUNNER";

pub fn words(
    command: &str,
    runner: &[String],
    path: Option<&String>,
    directory: &Path,
) -> Vec<String> {
    // What is not a program is a builtin or an assignment, or deserves the shell's own message.
    let is_program = |name: &String| {
        name.contains('/') && !name.contains('=') || which::which_in(name, path, directory).is_ok()
    };
    match shlex::split(command)
        .filter(|words| is_plain(command) && words.first().is_some_and(is_program))
    {
        Some(words) => [runner, &words].concat(),
        None if runner.is_empty() || command.contains(RUNNER_VARIABLE) => shell(command.to_owned()),
        None => {
            let runner = shlex::try_join(runner.iter().map(String::as_str)).unwrap_or_default();
            shell(format!("{runner} {command}"))
        }
    }
}

/// Whether a shell would do no more than split it and remove quotes.
fn is_plain(command: &str) -> bool {
    let mut quote = None;
    let mut characters = command.trim_end_matches('\n').chars();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (Some('\''), _) => {}
            // shlex makes an empty word of a continued line.
            (_, '\\') if matches!(characters.next(), Some('\n') | None) => return false,
            (_, '\\') => {}
            (_, '$' | '`') => return false,
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(character),
            (None, _) if "|&;<>()*?[{~#\n".contains(character) => return false,
            (None, _) => {}
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn check(command: &str, runner: &[&str], expected: &[&str]) {
        let runner: Vec<String> = runner.iter().map(|word| word.to_string()).collect();
        assert_eq!(words(command, &runner, Some(&"/usr/bin".into()), Path::new("/")), expected);
    }

    #[test]
    fn only_shell_syntax_gets_a_shell() {
        check("./bench -n=3 'a|$b' \"c d\"", &[], &["./bench", "-n=3", "a|$b", "c d"]);
        check("env x", &["qemu"], &["qemu", "env", "x"]);
        for command in ["./a > b", "./a \"$X\"", "X=/y ./a", "exit 3", "./a *.txt", "./a\n./b"] {
            check(command, &[], &["/bin/sh", "-c", command]);
        }
        check("./a < in", &["qemu"], &["/bin/sh", "-c", "qemu ./a < in"]);
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]

        #[test]
        fn a_command_that_runs_without_a_shell_gets_the_words_that_a_shell_would_give(
            arguments in r#"([aé=!}\] \t\r]|\\[aé $'"\\]|\\\n|'[a"$\\ ]*'|"([a' *]|\\[a"$\\\n])*"|[$*#~\\'"]){0,6}"#,
        ) {
            let command = format!("/usr/bin/printf '<%s>' {arguments}");
            let output = |words: Vec<String>| {
                std::process::Command::new(&words[0]).args(&words[1..]).output().unwrap().stdout
            };
            let direct = words(&command, &[], None, Path::new("/"));
            if direct != shell(command.clone()) {
                prop_assert_eq!(output(direct), output(shell(command)));
            }
        }
    }
}
