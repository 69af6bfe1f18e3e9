//! Makes a call of hyperfine run one of its commands, once.

use perfsect_model::{ROOT, shell_line, spec::RESULTS};

/// These say how often to run and where to report, which is decided here.
const REPLACED: &str = "-w --warmup -m --min-runs -M --max-runs -r --runs --export-json";

/// With as many of these as commands, each belongs to one of them.
const PER_COMMAND: [&str; 4] = ["-n --command-name", "-p --prepare", "-C --conclude", "--output"];

const WITH_VALUE: &str = "-s --setup -c --cleanup -D --parameter-step-size -S --shell -u --time-unit \
    --style --sort --input --export-asciidoc --export-csv --export-markdown --export-orgmode";
const PARAMETERS: &str = "-P --parameter-scan -L --parameter-list";
const WITHOUT_VALUE: &str = "-N --show-output";

pub struct Call {
    program: String,
    options: Vec<Vec<String>>,
    commands: Vec<String>,
}

fn is_among(options: &str, word: &str) -> bool {
    options.split_whitespace().any(|option| option == word)
}

impl Call {
    /// None for a command that needs a shell or has an unknown option, which is then left as it is.
    pub fn parse(command: &str) -> Option<Self> {
        let command = command.replace("${PERFSECT_RESULTS}", "-").replace("$PERFSECT_RESULTS", "-");
        // Only between single quotes are these certain to be plain text.
        let mut outside = command.split('\'').step_by(2);
        if outside.any(|text| text.contains(|c| "$`|&;<>()*?[~#\n".contains(c))) {
            return None;
        }
        let mut words = shlex::split(&command)?.into_iter();
        let program = words.next().filter(|word| word.rsplit('/').next() == Some("hyperfine"))?;
        let (mut options, mut commands) = (Vec::new(), Vec::new());
        while let Some(word) = words.next() {
            let (name, joined) = match word.split_once('=').filter(|_| word.starts_with("--")) {
                Some((name, value)) => (name, Some(value.to_owned())),
                None => (&*word, None),
            };
            let values = match name {
                _ if !name.starts_with('-') => {
                    commands.push(word);
                    continue;
                }
                "-i" | "--ignore-failure" => continue,
                "-P" | "--parameter-scan" => 3,
                "-L" | "--parameter-list" => 2,
                _ if is_among(WITHOUT_VALUE, name) => 0,
                _ if [REPLACED, WITH_VALUE]
                    .iter()
                    .chain(&PER_COMMAND)
                    .any(|all| is_among(all, name)) =>
                {
                    1
                }
                _ => return None,
            };
            let values = joined.into_iter().chain(&mut words).take(values);
            let option = Vec::from_iter([name.to_owned()].into_iter().chain(values));
            options.extend((!is_among(REPLACED, name)).then_some(option));
        }
        Some(Self { program, options, commands })
    }

    /// A parameter makes more benchmarks than this.
    pub fn len(&self) -> usize {
        self.commands.len()
    }

    /// What its results will call the commands. None if parameters make more of them.
    pub fn names(&self) -> Option<Vec<String>> {
        let having = |names| self.options.iter().filter(move |option| is_among(names, &option[0]));
        let mut given = having(PER_COMMAND[0]).filter_map(|option| option.get(1));
        let names = self.commands.iter().map(|command| given.next().unwrap_or(command).clone());
        having(PARAMETERS).next().is_none().then(|| names.collect())
    }

    /// The call that runs each command once, or only that one.
    pub fn once(&self, only: Option<usize>) -> String {
        let is_chosen = |place: usize| only.is_none_or(|only| only == place);
        let results = format!("{ROOT}/{RESULTS}");
        // The results still say which command failed.
        let mut words =
            vec![&*self.program, "--runs", "1", "--ignore-failure", "--export-json", &results];
        for (index, option) in self.options.iter().enumerate() {
            let names = PER_COMMAND.iter().find(|names| is_among(names, &option[0]));
            let count = |options: &[Vec<String>]| {
                options.iter().filter(|other| names.is_some_and(|n| is_among(n, &other[0]))).count()
            };
            let is_shared =
                names.is_none() || names != PER_COMMAND.first() && count(&self.options) == 1;
            if is_shared || is_chosen(count(&self.options[..index])) {
                words.extend(option.iter().map(String::as_str));
            }
        }
        let commands = self.commands.iter().enumerate().filter(|(place, _)| is_chosen(*place));
        words.extend(commands.map(|(_, command)| command.as_str()));
        shell_line(&words)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(command: &str) -> Option<String> {
        let line = Call::parse(command)?.once(Some(1));
        Some(line.split_once("results.json ").unwrap().1.to_owned())
    }

    #[test]
    fn one_command_keeps_its_own_options_and_the_shared_ones() {
        let call = "hyperfine -N --runs=9 -w 3 --export-json \"$PERFSECT_RESULTS\" -p sync \
                    -n one './a 1' -n two './a $((1 + 1))'";
        assert_eq!(second(call).unwrap(), "-N -p sync -n two './a $((1 + 1))'");
        assert_eq!(second("hyperfine -n one -p x -p y a b").unwrap(), "-p y b");
        let names = |call| Call::parse(call).unwrap().names();
        assert_eq!(names("hyperfine -n one a 'b 1'").unwrap(), ["one", "b 1"]);
        assert_eq!(names("hyperfine -L n 1,2 'a {n}'"), None);
        for other in
            ["hyperfine --new a b", "hyperfine a \"$B\"", "cd x && hyperfine a b", "./all.sh"]
        {
            assert_eq!(second(other), None, "{other}");
        }
    }
}
