//! Decides whether one side's callers may call the other side's copy of a static function.
//!
//! A compiler that sees every call of a function may change its parameters, or specialise it for
//! the arguments it gets. Neither shows in the object, so this weighs the evidence that there is.

use std::collections::{BTreeSet, HashMap};

use object::elf;
use perfsect_model::Sides;
use perfsect_model::task::Grain;

use super::ir::{Module, Signature};
use crate::graph::{SectionGraph, SectionRole};
use crate::names::{stem, unnumbered, unpromoted};

/// How the functions of one object are used within it.
pub(super) struct Uses<'a> {
    /// By symbol: something other than a direct call refers to the function.
    pub is_address_taken: Vec<bool>,
    /// For a function's stem, the direct calls of it and of its clones, as callee and caller.
    calls: HashMap<&'a [u8], BTreeSet<CallSite<'a>>>,
    is_from_gcc: bool,
}

type CallSite<'a> = (&'a [u8], &'a [u8]);

impl<'a> Uses<'a> {
    pub fn new(graph: &'a SectionGraph) -> Self {
        let mut uses = Self {
            is_address_taken: vec![false; graph.object.symbols.len()],
            calls: HashMap::new(),
            is_from_gcc: is_from_gcc(graph),
        };
        // A section that is ordered after a function describes it, and never calls it.
        let users = graph.nodes().filter(|&user| !graph.section(user).has(elf::SHF_LINK_ORDER));
        for reference in users.flat_map(|user| graph.references(user)) {
            let Some(target) =
                graph.target(reference).filter(|&t| graph.roles[t] == SectionRole::Code)
            else {
                continue;
            };
            for &callee in graph.definitions_at(target, graph.target_offset(reference)) {
                if !graph.is_branch(reference) {
                    uses.is_address_taken[callee] = true;
                    continue;
                }
                let caller = graph.definition_around(reference.from, reference.relocation.offset);
                let caller = caller.map_or(&[][..], |caller| stem(&graph.symbol(caller).name));
                let callee = unpromoted(&graph.symbol(callee).name);
                if caller != stem(callee) {
                    uses.calls
                        .entry(stem(callee))
                        .or_default()
                        .insert((unnumbered(callee), caller));
                }
            }
        }
        uses
    }
}

fn is_from_gcc(graph: &SectionGraph) -> bool {
    let comments = graph.object.sections.iter().filter(|section| section.is_in(".comment"));
    let mut producers =
        comments.flat_map(|c| c.data.split(|&byte| byte == 0)).filter(|p| !p.is_empty()).peekable();
    producers.peek().is_some() && producers.all(|producer| producer.starts_with(b"GCC:"))
}

pub(super) struct StaticEvidence<'a> {
    pub graphs: &'a Sides<SectionGraph>,
    pub uses: &'a Sides<Uses<'a>>,
    pub irs: &'a Sides<Option<Module<'a>>>,
    pub grain: Grain,
}

impl StaticEvidence<'_> {
    /// Whether two functions of one name, which the linker would not match, are interchangeable.
    pub fn allows_switching(&self, functions: Sides<usize>) -> bool {
        let symbols = Sides::from_fn(|side| self.graphs[side].symbol(functions[side]));
        let signatures =
            Sides::from_fn(|side| self.irs[side].as_ref()?.signature(&symbols[side].name));
        let is_address_taken =
            Sides::from_fn(|side| self.uses[side].is_address_taken[functions[side]]);

        // A pointer can reach any caller, so the function keeps the standard convention. But code
        // that is optimised for size also loads addresses just to make its direct calls shorter.
        let is_standard =
            Sides::from_fn(|side| signatures[side].is_none_or(Signature::has_c_convention));
        if is_address_taken.both() && is_standard.both() {
            return true;
        }
        if self.grain == Grain::Coarse {
            return false;
        }
        let signatures_match = signatures.good.zip(signatures.bad).map(|(a, b)| a.matches(b));
        let is_local = Sides::from_fn(|side| symbols[side].is_local());
        if !is_local.either() {
            // ThinLTO promoted it on both sides, for callers in modules that are out of sight.
            return signatures_match.unwrap_or(true);
        }
        let calls = Sides::from_fn(|side| self.uses[side].calls.get(stem(&symbols[side].name)));
        // GCC renames a function whose parameters it changes.
        let is_from_gcc = Sides::from_fn(|side| self.uses[side].is_from_gcc);
        is_local.both()
            && !is_address_taken.differ()
            && !calls.differ()
            && signatures_match.unwrap_or(is_from_gcc.both())
    }
}
