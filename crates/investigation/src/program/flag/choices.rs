//! The options on which two sides differ, and the flags of a compiler that has some of them.

use perfsect_model::{option_groups, relative, task::Options};
use perfsect_search::Subset;

/// One option, as each side spells it. A side that does not give it has no words.
#[derive(Clone, Debug, PartialEq)]
pub struct FlagChoice {
    key: String,
    pub good: Vec<String>,
    pub bad: Vec<String>,
}

impl FlagChoice {
    pub fn name(&self) -> String {
        relative(&match self.bad.is_empty() {
            true => format!("without {}", self.good.join(" ")),
            false => self.bad.join(" "),
        })
    }

    pub fn is_level(&self) -> bool {
        self.key == LEVEL
    }
}

const LEVEL: &str = "-O";

/// What the spellings of one option have in common: `-fno-x`, `-fx` and `-fx=3` are one choice.
fn key(option: &[String]) -> String {
    let text = option.join(" ").replacen("-C ", "-C", 1).replacen("--param=", "--param ", 1);
    if text.starts_with(LEVEL) || text.starts_with("-Copt-level") {
        return LEVEL.into();
    }
    if text.starts_with("-Cllvm-args") || text.starts_with("-W") {
        return text;
    }
    let name = text.split('=').next().unwrap_or_default();
    name.replacen("-fno-", "-f", 1).replacen("-mno-", "-m", 1).replacen("-U", "-D", 1)
}

/// The last `-O` option among some flags.
pub fn level(flags: &[String]) -> Option<String> {
    let last = option_groups(flags).into_iter().rfind(|option| key(option) == LEVEL);
    last.map(|option| option.concat())
}

/// The differences between the flags that the user gave.
pub fn given(good: &[String], bad: &[String]) -> Vec<FlagChoice> {
    let words = |flags, wanted: &str| -> Vec<String> {
        option_groups(flags).into_iter().filter(|o| key(o) == wanted).flatten().cloned().collect()
    };
    let mut choices: Vec<FlagChoice> = Vec::new();
    for key in option_groups(bad).into_iter().chain(option_groups(good)).map(key) {
        let choice = FlagChoice { good: words(good, &key), bad: words(bad, &key), key };
        if choice.good != choice.bad && !choices.contains(&choice) {
            choices.push(choice);
        }
    }
    choices
}

/// The bad side's flags, with each choice outside the subset put back as the good side has it.
/// Order is kept, because clang's last word wins even between `-O2` and `-fno-vectorize`.
pub fn apply_given(bad: &[String], choices: &[FlagChoice], subset: &Subset) -> Vec<String> {
    let mut reverted: Vec<(&FlagChoice, bool)> =
        reverted(choices, subset).map(|c| (c, false)).collect();
    let mut flags = Vec::new();
    for option in option_groups(bad) {
        match reverted.iter_mut().find(|(choice, _)| choice.key == key(option)) {
            None => flags.extend_from_slice(option),
            Some((_, true)) => {}
            Some((choice, placed)) => {
                flags.extend_from_slice(&choice.good);
                *placed = true;
            }
        }
    }
    flags.extend(reverted.iter().filter(|(_, placed)| !placed).flat_map(|(c, _)| c.good.clone()));
    flags
}

/// The differences between the options that two compilers say are in force.
pub fn implied(good: &Options, bad: &Options) -> Vec<FlagChoice> {
    let choice = |(key, flag): (&String, &String)| {
        // A switch that the old release lacks was as good as off.
        let off = || (key == flag).then(|| key.replacen("-f", "-fno-", 1));
        let before = good.get(key).cloned().or_else(off).filter(|before| before != flag)?;
        Some(FlagChoice { key: key.clone(), good: vec![before], bad: vec![flag.clone()] })
    };
    bad.iter().filter_map(choice).collect()
}

/// What to add to the bad side's flags to undo the implied choices outside the subset.
pub fn undo_implied(choices: &[FlagChoice], subset: &Subset) -> Vec<String> {
    reverted(choices, subset).flat_map(|choice| choice.good.clone()).collect()
}

fn reverted<'c>(
    choices: &'c [FlagChoice],
    subset: &Subset,
) -> impl Iterator<Item = &'c FlagChoice> {
    choices.iter().enumerate().filter(|(index, _)| !subset.contains(*index)).map(|(_, c)| c)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn words(text: &str) -> Vec<String> {
        text.split_whitespace().map(str::to_owned).collect()
    }

    #[test]
    fn spellings_of_one_option_are_one_choice() {
        let good = words("-O2 -g -fno-plt -DN=1 -mllvm -a=1 -march=x86-64-v2");
        let bad = words("-g -fplt -O3 -D M -DN=2 -mllvm -a=1 -mllvm -b");
        let choices = given(&good, &bad);
        let names: Vec<String> = choices.iter().map(FlagChoice::name).collect();
        assert_eq!(
            names,
            ["-fplt", "-O3", "-D M", "-DN=2", "-mllvm -b", "without -march=x86-64-v2"]
        );
        assert_eq!(apply_given(&bad, &choices, &Subset::all(6)), bad);
        let only_level = apply_given(&bad, &choices, &[1].into_iter().collect());
        assert_eq!(only_level.join(" "), "-g -fno-plt -O3 -DN=1 -mllvm -a=1 -march=x86-64-v2");
    }

    #[test]
    fn a_switch_that_only_the_new_release_has_can_be_turned_off() {
        let options = |pairs: &[(&str, &str)]| -> Options {
            pairs.iter().map(|(key, flag)| (key.to_string(), flag.to_string())).collect()
        };
        let good = options(&[("-fa", "-fno-a"), ("-fb", "-fb")]);
        let bad = options(&[("-fa", "-fa"), ("-fb", "-fb"), ("-fc", "-fc"), ("-fd", "-fno-d")]);
        assert_eq!(undo_implied(&implied(&good, &bad), &Subset::none()), ["-fno-a", "-fno-c"]);
    }

    fn flags() -> impl Strategy<Value = Vec<String>> {
        let option = "-O[02s]|-f(no-)?[ab](=1)?|-[DU] ?N|-mllvm -[ab]=[12]|--param[= ]p=[12]|\
            -C ?opt-level=[13]|-Wl,[ab]|-|=|é";
        prop::collection::vec(option, 0..6).prop_map(|options| words(&options.join(" ")))
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]

        #[test]
        fn a_subset_of_the_choices_differs_from_the_good_side_by_just_those(
            good in flags(),
            bad in flags(),
            mask: u16,
        ) {
            let choices = given(&good, &bad);
            prop_assert_eq!(&apply_given(&bad, &choices, &Subset::all(choices.len())), &bad);
            let subset: Subset = (0..choices.len()).filter(|bit| mask >> bit & 1 == 1).collect();
            let left = given(&good, &apply_given(&bad, &choices, &subset));
            prop_assert_eq!(left.len(), subset.len());
            prop_assert!(subset.iter().all(|index| left.contains(&choices[index])));
        }
    }
}
