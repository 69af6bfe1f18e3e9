//! Tells the new losses from those that a user has accepted.

use std::collections::BTreeMap;

use perfsect_model::{
    debuglocs::{Known, Site, Survey},
    finding::Warning,
};

use crate::additive::debuglocs::survey;

/// Takes the known losses off the new ones, and warns of entries that no longer apply.
pub fn apply(known: &Known, survey: &mut Survey) -> Vec<Warning> {
    let mut allowed: BTreeMap<Site, u64> = BTreeMap::new();
    let mut reasons: BTreeMap<Site, &String> = BTreeMap::new();
    for entry in &known.entries {
        for place in entry.places.iter().flatten() {
            let Ok(site) = entry.site(place) else { continue };
            *allowed.entry(site.clone()).or_default() += u64::from(place.count);
            reasons.entry(site).or_insert(&entry.reason);
        }
    }
    survey::allow(survey, allowed);
    survey.known = Some(known.name.clone());
    for loss in &mut survey.losses {
        loss.reason = reasons.get(&loss.site).map(|reason| (*reason).clone());
    }
    let mut warnings = Vec::new();
    for entry in known.entries.iter().filter(|entry| entry.places.is_none()) {
        let mut is_used = false;
        for loss in survey.losses.iter_mut().filter(|loss| entry.covers_everywhere(&loss.site)) {
            (loss.new, is_used) = (0, true);
            loss.reason.get_or_insert_with(|| entry.reason.clone());
        }
        if !is_used && survey.unchecked.is_empty() {
            warnings.push(Warning::UnusedKnownLoss {
                pass: entry.pass.clone(),
                lost: entry.lost,
                instruction: entry.instruction.clone(),
                file: known.name.clone(),
            });
        }
    }
    warnings
}

#[cfg(test)]
mod tests {
    use perfsect_model::debuglocs::{
        Class, KnownLoss, KnownPlace, Loss, LossKind, Lost, Unchecked,
    };

    use super::*;

    /// Holds `(file, kind, count)` against `(file, count)`, and gives what is new and what is fixed.
    fn check(
        found: &[(&str, LossKind, u64)],
        places: Option<&[(&str, u32)]>,
    ) -> (u64, Vec<String>) {
        let unchecked = vec![Unchecked { file: "skipped.c".into(), why: String::new() }];
        let mut survey = survey::of(&[], unchecked);
        let (function, pass) = (String::from("f"), String::from("GVNPass"));
        for &(file, kind, count) in found {
            let lost = Lost::Location { instruction: "add".into() };
            let site =
                Site { file: file.into(), function: function.clone(), pass: pass.clone(), lost };
            let (reason, unchecked_passes, origins) = Default::default();
            survey.losses.push(Loss {
                site,
                kind,
                count,
                new: count,
                reason,
                unchecked_passes,
                origins,
            });
        }
        let place = |&(file, count): &(&str, u32)| KnownPlace {
            file: file.into(),
            function: function.clone(),
            variable: None,
            count,
        };
        let places = places.map(|places| places.iter().map(place).collect());
        let (instruction, reason) = (Some("add".into()), "Hoisted.".into());
        let entry = KnownLoss { lost: Class::Location, pass, instruction, reason, places };
        apply(&Known { name: "known.toml".into(), entries: vec![entry] }, &mut survey);
        let fixed = survey.fixed.iter().map(|fixed| format!("{} {}", fixed.count, fixed.site.file));
        (survey.total_new(), fixed.collect())
    }

    #[test]
    fn a_place_accepts_its_count_of_either_kind_and_no_more() {
        let found = [("a.c", LossKind::Dropped, 2), ("a.c", LossKind::NotGenerated, 1)];
        assert_eq!(check(&found, Some(&[("a.c", 3)])), (0, vec![]));
        assert_eq!(check(&found, Some(&[("a.c", 1), ("a.c", 1)])), (1, vec![]));
        assert_eq!(check(&found, Some(&[("a.c", 4)])), (0, vec!["1 a.c".into()]));
        assert_eq!(check(&found, Some(&[("b.c", 3)])), (3, vec!["3 b.c".into()]));
        assert_eq!(check(&found, Some(&[])), (3, vec![]));
        assert_eq!(check(&found, None), (0, vec![]));
    }

    #[test]
    fn nothing_is_fixed_in_a_file_that_was_not_checked() {
        assert_eq!(check(&[], Some(&[("skipped.c", 3)])), (0, vec![]));
    }
}
