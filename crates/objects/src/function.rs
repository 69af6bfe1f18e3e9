//! The identity of one function within an object.

use crate::Error;
use crate::fingerprint::{Fingerprints, Padding};
use crate::graph::{Graph, Reference, Role};
use crate::names::{has_suffix, stem, unnumbered};

/// Identifies a function's code, to tell whether a compiler switch changed it.
///
/// It covers the function, its clones and cold parts, the clones that these call, and their
/// constants and jump tables. Other functions and variables count by name only. The result is
/// `None` if the object has neither the function nor a clone of it.
///
/// Without `-ffunction-sections` it covers everything that shares the function's section.
pub fn function_identity(object: &[u8], symbol: &str) -> Result<Option<[u8; 32]>, Error> {
    let graph = Graph::new(object)?;
    let mut parts = Vec::new();
    for section in graph.nodes().filter(|&section| graph.roles[section] == Role::Code) {
        let names = graph.symbols_in(section).map(|symbol| &*symbol.name);
        let own = names.filter(|name| stem(name) == stem(symbol.as_bytes()));
        parts.extend(own.map(|name| (has_suffix(name), unnumbered(name), section)));
    }
    parts.sort_unstable();
    let roots: Vec<_> = parts.into_iter().map(|(_, _, section)| section).collect();
    let boundary = Box::new(|reference: Reference| named_target(&graph, reference));
    let prints = Fingerprints::new(&graph, Padding::Counts, boundary);
    Ok((!roots.is_empty()).then(|| prints.walk(&roots, |_| true).digest))
}

/// The variable or whole function that a reference names.
fn named_target(graph: &Graph, reference: Reference) -> Option<usize> {
    let section = graph.target(reference)?;
    let offset = graph.target_offset(reference);
    match graph.roles[section] {
        Role::Code => (graph.definitions_at(section, offset).iter().copied())
            .find(|&function| !has_suffix(&graph.symbol(function).name)),
        Role::Variable => (graph.definition_around(section, offset))
            .or_else(|| graph.definitions[section].first().copied()),
        Role::Constant | Role::Pool | Role::Metadata => None,
    }
}
