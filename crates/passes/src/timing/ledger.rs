//! Collects charges of time under the compiler's names, and makes a [`Breakdown`] under the user's.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use perfsect_model::breakdown::{Breakdown, Part, PartKind};

use crate::symbol;

pub(super) const PARSING: &str = "parsing";
pub(super) const INSTANTIATION: &str = "template instantiation";
pub(super) const BETWEEN_PASSES: &str = "(between passes)";
/// Starting the compiler, writing the object, and for GCC the assembler.
const OUTSIDE: &str = "(start-up and output)";

/// A charge is listed under its own part if it is this much of the whole compile, or of that part
/// where the part itself is. That keeps a file of ten thousand functions to a few hundred entries.
const LISTED: f64 = 0.002;

/// How a user knows the things that a compiler names.
pub trait UserNames {
    fn function(&self, symbol: &str) -> String;

    /// None for a file that is not the user's.
    fn file(&self, path: &str) -> Option<String>;
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ChargedPart {
    File,
    Symbol(String),
    /// A function as a front end prints it: qualified, and without parameters.
    Declaration(String),
    Header(String),
    Template(String),
}

pub struct Ledger<'n> {
    names: &'n dyn UserNames,
    source: String,
    /// By subject and canonical pass.
    charges: BTreeMap<ChargedPart, BTreeMap<String, f64>>,
    passes: BTreeMap<String, String>,
    /// The charges include any time that the compiler waited for a core.
    pub(super) is_wall_time: bool,
    named: Option<String>,
    /// What the time that nothing is charged with is called.
    pub outside: &'static str,
}

impl<'n> Ledger<'n> {
    pub fn new(names: &'n dyn UserNames, source: &str) -> Self {
        let source = names.file(source).unwrap_or_else(|| system_name(source));
        let (charges, passes) = Default::default();
        Self { names, source, charges, passes, is_wall_time: false, named: None, outside: OUTSIDE }
    }

    /// Lists the parts that answer to this name however small they are. Lumped on one side only,
    /// they would seem to have grown from nothing.
    pub fn listing(self, named: Option<String>) -> Self {
        Self { named, ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.charges.is_empty()
    }

    pub(super) fn charge(
        &mut self,
        subject: ChargedPart,
        [canonical, printed]: [&str; 2],
        seconds: f64,
    ) {
        // GCC numbers the instances of a pass, and then only the canonical name covers them all.
        let known = self.passes.entry(canonical.to_owned()).or_insert_with(|| printed.to_owned());
        if known != printed {
            canonical.clone_into(known);
        }
        *self.charges.entry(subject).or_default().entry(canonical.to_owned()).or_default() +=
            seconds;
    }

    /// The header at this path, or the file itself.
    pub(super) fn file(&self, path: &str) -> ChargedPart {
        match self.names.file(path).unwrap_or_else(|| system_name(path)) {
            name if name == self.source => ChargedPart::File,
            name => ChargedPart::Header(name),
        }
    }

    pub(super) fn source(&self) -> &str {
        &self.source
    }

    /// `cpu` and `wall` are what the whole compile took.
    pub fn close(mut self, cpu: Duration, wall: Duration) -> Breakdown {
        let cpu = cpu.as_secs_f64();
        let scale = if self.is_wall_time { (cpu / wall.as_secs_f64()).min(1.0) } else { 1.0 };
        let charged: f64 = self.charges.values().flat_map(BTreeMap::values).sum();
        self.charge(ChargedPart::File, [self.outside; 2], (cpu / scale - charged).max(0.0));

        let symbols = self.charges.keys().filter_map(|subject| match subject {
            ChargedPart::Symbol(symbol) => Some(symbol),
            _ => None,
        });
        // An overloaded name could mean several, and so means none.
        let mut declared: HashMap<String, Option<&String>> = HashMap::new();
        for symbol in symbols {
            let known = declared.entry(symbol::readable(symbol)).or_insert(Some(symbol));
            known.take_if(|known| symbol::origin(known) != symbol::origin(symbol));
        }
        let mut parts = Parts::default();
        for (subject, amounts) in &self.charges {
            let function = |symbol: &String| {
                (PartKind::Function, self.names.function(symbol), Some(symbol.clone()))
            };
            let (kind, name, symbol) = match subject {
                ChargedPart::Symbol(symbol) => function(symbol),
                ChargedPart::Declaration(name) if let Some(Some(symbol)) = declared.get(name) => {
                    function(symbol)
                }
                ChargedPart::File | ChargedPart::Declaration(_) => {
                    (PartKind::File, String::new(), None)
                }
                ChargedPart::Header(name) => (PartKind::Header, name.clone(), None),
                ChargedPart::Template(name) => (PartKind::Template, name.clone(), None),
            };
            let part = parts.of(kind, name);
            // The shortest is the original's, and not a clone's.
            part.symbol =
                [part.symbol.take(), symbol].into_iter().flatten().min_by_key(String::len);
            for (pass, seconds) in amounts {
                *part.amounts.entry(pass.clone()).or_default() += seconds * scale;
            }
        }
        Breakdown { passes: self.passes, parts: parts.listed(cpu, self.named.as_deref()) }
    }
}

#[derive(Default)]
struct Parts(BTreeMap<(PartKind, String), Part>);

impl Parts {
    fn of(&mut self, kind: PartKind, name: String) -> &mut Part {
        let part = Part { kind, name: name.clone(), symbol: None, amounts: BTreeMap::new() };
        self.0.entry((kind, name)).or_insert(part)
    }

    fn listed(self, whole: f64, named: Option<&str>) -> Vec<Part> {
        let mut listed = Self::default();
        for part in self.0.into_values() {
            let (total, is_named) = (part.total(), named.is_some_and(|name| part.answers_to(name)));
            for (pass, seconds) in part.amounts.into_iter().filter(|(_, seconds)| *seconds >= 1e-6)
            {
                let is_listed = is_named
                    || seconds >= LISTED * whole
                    || total >= 10.0 * LISTED * whole && seconds >= LISTED * total;
                let into = match is_listed {
                    true => listed.of(part.kind, part.name.clone()),
                    false => listed.of(PartKind::Rest, String::new()),
                };
                into.symbol = part.symbol.clone().filter(|_| is_listed);
                *into.amounts.entry(pass).or_default() += seconds;
            }
        }
        listed.0.into_values().collect()
    }
}

/// A system header as it is included, so that it has one name in every release.
fn system_name(path: &str) -> String {
    let Some((_, rest)) = path.rsplit_once("/include/") else { return path.to_owned() };
    let mut parts: Vec<&str> = rest.split('/').collect();
    if let Some(at) = parts.iter().position(|part| *part == "c++") {
        parts.drain(..(at + 2).min(parts.len() - 1));
    }
    parts.retain(|part| !part.contains("-linux-"));
    format!("<{}>", parts.join("/"))
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub struct Plain;

    impl UserNames for Plain {
        fn function(&self, symbol: &str) -> String {
            symbol::origin(symbol).to_owned()
        }

        fn file(&self, path: &str) -> Option<String> {
            (!path.starts_with('/')).then(|| path.to_owned())
        }
    }

    /// Each charge as `name pass milliseconds`, in a compile of one second.
    pub fn rows(ledger: Ledger) -> Vec<String> {
        let second = Duration::from_secs(1);
        let parts = ledger.close(second, second).parts;
        let row = |part: &Part, (pass, seconds): (&String, &f64)| {
            format!("{} {pass} {:.0}", part.name, seconds * 1e3)
        };
        parts.iter().flat_map(|part| part.amounts.iter().map(|one| row(part, one))).collect()
    }

    /// Whether every amount is a time, and they cover the whole compile.
    pub fn is_sound(ledger: Ledger) -> bool {
        let second = Duration::from_secs(1);
        let total: f64 = ledger.close(second, second).parts.iter().map(Part::total).sum();
        total.is_finite() && total > 0.999
    }

    #[test]
    fn clones_count_for_their_original_and_small_parts_are_lumped() {
        let mut ledger = Ledger::new(&Plain, "a.c");
        for symbol in ["f", "f.isra.0"] {
            ledger.charge(ChargedPart::Symbol(symbol.into()), ["gvn"; 2], 0.2);
        }
        (0..1000)
            .for_each(|n| ledger.charge(ChargedPart::Symbol(format!("g{n}")), ["gvn"; 2], 1e-4));
        assert_eq!(rows(ledger), ["f gvn 400", " (start-up and output) 500", " gvn 100"]);
    }

    #[test]
    fn a_named_part_is_listed_however_small() {
        let mut ledger = Ledger::new(&Plain, "a.c").listing(Some("f".into()));
        for symbol in ["f", "g"] {
            ledger.charge(ChargedPart::Symbol(symbol.into()), ["gvn"; 2], 0.001);
        }
        assert_eq!(rows(ledger), ["f gvn 1", " (start-up and output) 998", " gvn 1"]);
    }

    #[test]
    fn a_system_header_has_one_name_in_every_release() {
        for path in [
            "/usr/include/c++/11/bits/regex.h",
            "/usr/bin/../lib/gcc/x86_64-linux-gnu/12/../../../../include/c++/12/bits/regex.h",
            "/usr/include/x86_64-linux-gnu/c++/12/bits/regex.h",
            "/usr/include/x86_64-linux-gnu/bits/regex.h",
        ] {
            assert_eq!(system_name(path), "<bits/regex.h>");
        }
    }
}
