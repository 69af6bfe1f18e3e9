//! Matches the translation units of one build with those of another.

use std::collections::{HashMap, VecDeque};

use perfsect_model::build::Unit;

/// By source and output. A parallel build finishes its compiles in any order, and a seed must mean
/// the same for each.
pub fn in_order(units: &[Unit]) -> Vec<&Unit> {
    let mut units = Vec::from_iter(units);
    units.sort_by_key(|unit| (&unit.name, &unit.output));
    units
}

/// For each of `units`, the position among `others` of the same compile in another build. That has
/// the same source and output or, failing that, the same source and is next in order.
pub fn twins(units: &[&Unit], others: &[&Unit]) -> Vec<Option<usize>> {
    let mut free: HashMap<&str, VecDeque<usize>> = HashMap::new();
    for (position, other) in others.iter().enumerate() {
        free.entry(&other.name).or_default().push_back(position);
    }
    // Outputs go first, so that no unit takes the very twin of a later one.
    let by_output = |unit: &&Unit| {
        let namesakes = free.get_mut(&*unit.name)?;
        namesakes.remove(namesakes.iter().position(|at| others[*at].output == unit.output)?)
    };
    let mut twins = Vec::from_iter(units.iter().map(by_output));
    for (unit, twin) in units.iter().zip(&mut twins).filter(|(_, twin)| twin.is_none()) {
        *twin = free.get_mut(&*unit.name).and_then(VecDeque::pop_front);
    }
    twins
}

/// Tells the sources that `--from object:NAME` means: the one with that very path, or else all
/// whose paths end in it.
pub fn meant_by<'s>(name: &str, mut all: impl Iterator<Item = &'s str>) -> impl Fn(&str) -> bool {
    let is_whole_path = all.any(|source| source == name);
    let end = format!("/{name}");
    move |source| if is_whole_path { source == name } else { source.ends_with(&end) }
}

#[cfg(test)]
mod tests {
    use perfsect_model::{
        Digest,
        build::{Form, Object},
    };

    use super::*;

    /// Each word is a unit, as `source:output`.
    fn check(units: &str, others: &str, expected: &[Option<usize>]) {
        let unit = |word: &str| Unit {
            name: word[..1].into(),
            output: word[2..].into(),
            object: Object { blob: Digest::of(b""), code: Digest::of(b"") },
            form: Form::Compiled,
            recipe: None,
            optimisation: None,
            generated: Default::default(),
        };
        let [units, others] = [units, others].map(|text| Vec::from_iter(text.split(' ').map(unit)));
        assert_eq!(twins(&Vec::from_iter(&units), &Vec::from_iter(&others)), expected);
    }

    #[test]
    fn a_source_that_is_compiled_twice_is_matched_by_output_and_then_by_order() {
        check("a:pic a:static", "a:static", &[None, Some(0)]);
        check("a:x a:y b:z", "b:w a:y a:v", &[Some(2), Some(1), Some(0)]);
        check("a:x a:x", "a:x a:x", &[Some(0), Some(1)]);
    }
}
