//! Joins what the check reported for each compile.

use std::collections::BTreeMap;

use perfsect_model::{
    debuglocs::{
        Fixed, Lines, Loss, Origin, Rigour, Site, Survey, Tracking, Unchecked, add_missing,
    },
    task::{Checked, Compile},
};

/// One compile that was checked. A source can have several.
pub struct File {
    pub name: String,
    pub compile: Compile,
    pub checked: Checked,
}

/// Every loss is new so far.
pub fn of(files: &[File], unchecked: Vec<Unchecked>) -> Survey {
    let (mut losses, mut origins) = (BTreeMap::new(), BTreeMap::<&Origin, usize>::new());
    for file in files {
        for reported in &file.checked.reported {
            let (site, kind) = (reported.site(&file.name), reported.kind);
            let loss = losses.entry((site.clone(), kind)).or_insert_with(|| {
                let (count, new, reason, unchecked_passes, origins) = Default::default();
                Loss { site, kind, count, new, reason, unchecked_passes, origins }
            });
            loss.count += reported.checks.len() as u64;
            loss.new = loss.count;
            add_missing(&mut loss.unchecked_passes, reported.unchecked_passes.iter().cloned());
            let number = |index: &usize| {
                let next = origins.len();
                Some(*origins.entry(file.checked.origins.get(*index)?).or_insert(next))
            };
            add_missing(&mut loss.origins, reported.origins.iter().filter_map(number));
        }
    }
    let mut origins = Vec::from_iter(origins);
    origins.sort_by_key(|(_, number)| *number);
    Survey {
        tracking: files.iter().map(|file| file.checked.tracking).max().unwrap_or(Tracking::None),
        rigour: files.iter().map(|file| file.checked.rigour).min().unwrap_or(Rigour::Stock),
        checked: files.len(),
        unchecked,
        known: None,
        losses: losses.into_values().collect(),
        fixed: Vec::new(),
        origins: origins.into_iter().map(|(origin, _)| origin.clone()).collect(),
        examples: Vec::new(),
        lines: Lines::default(),
        good_lines: None,
    }
}

/// Takes up to these numbers off the new losses. What is left of them is fixed, unless its file
/// was not checked.
pub fn allow(survey: &mut Survey, mut allowed: BTreeMap<Site, u64>) {
    for loss in &mut survey.losses {
        if let Some(left) = allowed.get_mut(&loss.site) {
            let taken = loss.new.min(*left);
            (loss.new, *left) = (loss.new - taken, *left - taken);
        }
    }
    let is_checked = |site: &Site| survey.unchecked.iter().all(|other| other.file != site.file);
    let fixed = allowed.into_iter().filter(|(site, count)| *count > 0 && is_checked(site));
    survey.fixed = fixed.map(|(site, count)| Fixed { site, count }).collect();
}

/// Leaves as new what `good` lacks. A loss that only moved to another pass is neither new nor fixed.
pub fn allow_as_in(survey: &mut Survey, good: &Survey) {
    let mut allowed = BTreeMap::new();
    for loss in &good.losses {
        *allowed.entry(loss.site.clone()).or_default() += loss.count;
    }
    allow(survey, allowed);
    let any_pass = |site: &Site| Site { pass: String::new(), ..site.clone() };
    let mut gone: BTreeMap<Site, Vec<&mut u64>> = BTreeMap::new();
    for fixed in &mut survey.fixed {
        gone.entry(any_pass(&fixed.site)).or_default().push(&mut fixed.count);
    }
    for loss in &mut survey.losses {
        for left in gone.get_mut(&any_pass(&loss.site)).into_iter().flatten() {
            let moved = loss.new.min(**left);
            (loss.new, **left) = (loss.new - moved, **left - moved);
        }
    }
    survey.fixed.retain(|fixed| fixed.count > 0);
}
