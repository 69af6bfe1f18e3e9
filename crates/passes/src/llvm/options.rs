//! Reads LLVM's options from the compiler's own help, and picks those that concern a pass.

use std::collections::BTreeSet;

use super::{LlvmPasses, mir, plugin};
use crate::{
    CallInput, Edit, Error, Reach, Skip, Workaround, args,
    compile::read_text,
    workaround::{alike, mentions, related, words},
};

/// Each is tried with two values, and every candidate costs a compile.
const MAX_SETTINGS: usize = 20;
/// Words of options that change no code, or only that of some other architecture.
const UNRELATED: &[&str] = &[
    "aarch64",
    "amdgpu",
    "arm",
    "avr",
    "bpf",
    "hexagon",
    "lanai",
    "loongarch",
    "mips",
    "nvptx",
    "ppc",
    "r600",
    "riscv",
    "systemz",
    "wasm",
    "x86",
    "debug",
    "dump",
    "print",
    "remark",
    "remarks",
    "stats",
    "verify",
    "view",
];
/// The options of `#pragma clang loop` that take `disable`.
const LOOP_HINTS: [&str; 4] = ["vectorize", "interleave", "unroll", "distribute"];

struct LlvmOption<'a> {
    name: &'a str,
    numeric: bool,
}

impl LlvmOption<'_> {
    /// Whether it may change the code for this target. A word in the name of `pass`, such as `x86`,
    /// does not count against it.
    fn is_relevant(&self, pass: Option<&str>) -> bool {
        let is_in_pass = |word: &&str| pass.is_some_and(|pass| words(pass).contains(word));
        words(self.name).iter().all(|word| !UNRELATED.contains(word) || is_in_pass(word))
    }

    /// The option with each value that is worth trying. The help gives no defaults, so those are
    /// both extremes. The first turns a boolean's behaviour off.
    fn extremes(&self) -> impl Iterator<Item = String> {
        let values: &[&str] = match (self.numeric, words(self.name).contains(&"disable")) {
            (true, _) => &["=0", "=1000"],
            (false, true) => &[""],
            (false, false) => &["=false", "=true"],
        };
        values.iter().map(|value| format!("-{}{value}", self.name))
    }
}

/// The boolean and integer options in `--help-hidden`.
fn settings(help: &str) -> Vec<LlvmOption<'_>> {
    let names = help
        .lines()
        .filter_map(|line| line.strip_prefix("  --")?.split("  ").next()?.split(" - ").next());
    names
        .filter(|name| !name.contains(' ') && name.starts_with(char::is_alphanumeric))
        .filter_map(|name| match name.split_once('=') {
            None => Some(LlvmOption { name, numeric: false }),
            Some((name, "<uint>" | "<int>" | "<ulong>" | "<long>" | "<N>")) => {
                Some(LlvmOption { name, numeric: true })
            }
            Some(_) => None,
        })
        .collect()
}

impl LlvmPasses<'_> {
    fn help(&self) -> Result<String, Error> {
        Ok(read_text(&self.start_with(self.llvm(["--help-hidden"]))?.stdout)?)
    }

    /// The `disable-` options for a pass that the compiler accepts although its help omits them.
    fn unlisted(&self, listed: &[LlvmOption<'_>], pass: &str) -> Result<Vec<String>, Error> {
        if !self.support.gate || !self.front_end.compiles_c {
            return Ok(Vec::new());
        }
        let strings = read_text(&self.start_with(args![plugin::hidden_options(self)?])?.stdout)?;
        let is_new = |name: &&str| listed.iter().all(|setting| setting.name != *name);
        let names = Vec::from_iter(strings.lines().filter(is_new).collect::<BTreeSet<_>>());
        let mut accepted = Vec::new();
        for index in related(&names, pass).into_iter().take(MAX_SETTINGS) {
            if self.start_with(self.llvm([format!("-{}", names[index])]))?.status.success() {
                accepted.push(names[index].to_owned());
            }
        }
        Ok(accepted)
    }

    /// The help lists counters even where they do nothing.
    pub(super) fn counter_names(&self) -> Result<Vec<String>, Error> {
        let help = self.help()?;
        let is_header = |line: &str| {
            line.split_whitespace().next().map(|word| word.trim_start_matches('-'))
                == Some("debug-counter")
        };
        let values = help.lines().skip_while(|line| !is_header(line)).skip(1);
        Ok(values
            .map_while(|line| Some(line.strip_prefix("    =")?.split(' ').next()?.to_owned()))
            .collect())
    }

    pub(super) fn switches_off(&self) -> Result<Vec<Vec<String>>, Error> {
        let help = self.help()?;
        let mut switches = settings(&help);
        switches.retain(|setting| !setting.numeric && setting.is_relevant(None));
        let off = switches.iter().filter_map(|switch| switch.extremes().next());
        Ok(off.map(|option| self.llvm([option])).collect())
    }

    pub(super) fn candidates(
        &self,
        function: &str,
        pass: &str,
        skips: &[Skip],
    ) -> Result<Vec<Workaround>, Error> {
        if pass.starts_with(mir::PREFIX) {
            return Ok(vec![Workaround::flags(Reach::Debugging, mir::disabling(skips))]);
        }
        let mut printed: Vec<_> = skips.iter().map(|skip| skip.pattern().0).collect();
        printed.dedup();
        let mut found = Vec::new();
        found.extend(self.pragma_candidates(function, pass));
        if self.front_end.completes_flags {
            found.extend(self.flag_candidates(pass)?);
        }
        // Options also go by the capitals of a title, as `lsr` does.
        let initials = printed.iter().filter(|name| name.contains(' ')).map(|name| {
            name.chars().filter(char::is_ascii_uppercase).collect::<String>().to_lowercase()
        });
        let help = self.help()?;
        let mut settings = settings(&help);
        let unlisted = self.unlisted(&settings, pass)?;
        settings.extend(unlisted.iter().map(|name| LlvmOption { name, numeric: false }));
        settings.retain(|setting| setting.is_relevant(Some(pass)));
        for name in
            [pass.to_owned()].into_iter().chain(initials.filter(|initials| initials.len() >= 3))
        {
            found.extend(self.setting_candidates(&settings, &name));
        }
        if self.support.opt_disable && !printed.is_empty() {
            found.push(Workaround::flags(
                Reach::Debugging,
                self.llvm([format!("-opt-disable={}", printed.join(","))]),
            ));
        }
        Ok(found)
    }

    fn pragma_candidates(&self, function: &str, pass: &str) -> Vec<Workaround> {
        let hints =
            LOOP_HINTS.iter().filter(|hint| pass.starts_with("loop-") && mentions(pass, hint));
        let pragma = |hint| {
            let text = format!("{} {hint}(disable)", self.front_end.loop_pragma?);
            Some(Workaround::edit(function, Edit::LoopPragma(text)))
        };
        hints.filter_map(pragma).collect()
    }

    fn flag_candidates(&self, pass: &str) -> Result<Vec<Workaround>, Error> {
        let completions =
            read_text(&self.driver.run(CallInput::Bare, &args!["--autocomplete=-fno-"])?.stdout)?;
        let flags =
            completions.lines().filter_map(|line| line.split('\t').next()?.strip_prefix("-fno-"));
        // The driver has hundreds of flags on other matters, so at most one word may be foreign.
        let flags: Vec<_> =
            flags.filter(|flag| !flag.contains('=') && foreign_words(flag, pass) <= 1).collect();
        let chosen = related(&flags, pass);
        let flag = |&i: &usize| Workaround::flags(Reach::Pass, args![format!("-fno-{}", flags[i])]);
        Ok(chosen.iter().take(3).map(flag).collect())
    }

    fn setting_candidates(&self, settings: &[LlvmOption<'_>], pass: &str) -> Vec<Workaround> {
        let names: Vec<_> = settings.iter().map(|setting| setting.name).collect();
        let mut found = Vec::new();
        for index in related(&names, pass).into_iter().take(MAX_SETTINGS) {
            let setting = &settings[index];
            let reach = match foreign_words(setting.name, pass) {
                _ if setting.numeric => Reach::Threshold,
                0 => Reach::Pass,
                _ => Reach::Setting,
            };
            let workaround = |option| Workaround::flags(reach, self.llvm([option]));
            found.extend(setting.extremes().map(workaround));
        }
        found
    }
}

/// How many words of an option say something that the name of the pass does not.
fn foreign_words(option: &str, pass: &str) -> usize {
    let known = |word: &&str| {
        ["disable", "enable", "all"].contains(word)
            || word.len() >= 3 && pass.contains(word)
            || words(pass).iter().any(|own| alike(word, own))
    };
    words(option).into_iter().filter(|word| !known(word)).count()
}

#[cfg(test)]
mod tests {
    use perfsect_testing::damaged;
    use proptest::prelude::*;

    use super::*;

    const HELP: &str = "  --disable-lsr     - Disable it
  --unroll-count=<uint> - Use this count
  --regalloc=<value>    - Choose one
    =fast               -   a fast one
";

    #[test]
    fn switches_and_numbers_are_settings() {
        let found = Vec::from_iter(settings(HELP).iter().map(|s| (s.name, s.numeric)));
        assert_eq!(found, [("disable-lsr", false), ("unroll-count", true)]);
    }

    #[test]
    fn a_setting_knows_its_extremes_and_its_target() {
        let switch = |name| LlvmOption { name, numeric: false };
        let first = |name| switch(name).extremes().next().unwrap();
        assert_eq!(
            [first("disable-lsr"), first("enable-pre")],
            ["-disable-lsr", "-enable-pre=false"]
        );
        let cmov = switch("x86-cmov-converter");
        assert!(cmov.is_relevant(Some("x86-cmov-conversion")));
        assert!(!cmov.is_relevant(Some("licm")) && !cmov.is_relevant(None));
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]
        #[test]
        fn a_setting_is_one_word_of_the_help(help in damaged(HELP)) {
            for LlvmOption { name, .. } in settings(&help) {
                prop_assert!(help.contains(name) && !name.is_empty() && !name.contains(' '));
            }
        }
    }
}
