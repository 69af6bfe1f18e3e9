//! Builds an object whose functions come from two compilations of one source file.
//!
//! 1. [`pairing`] finds the definitions that either side's code may use in place of its own, with
//!    the help of [`statics`] and [`ir`].
//! 2. [`ties`] joins the sections that must all come from one side into classes.
//! 3. [`groups`] describes the classes whose code differs.
//! 4. [`emit`] writes the chosen side of each class, and points the other side's references at it.
//!
//! `docs/internals/mixing.md` gives the rules and the reasons for them.

mod emit;
mod groups;
mod ir;
mod pairing;
mod statics;
mod symbols;
mod ties;

use perfsect_model::task::Grain;
use perfsect_model::{Side, Sides};

use crate::Error;
use crate::graph::SectionGraph;
use crate::rust_hashes;
pub use groups::{MixGroup, MixedFunction};
use pairing::Pairing;
use ties::Ties;

/// One compilation of the source file, made with the `mixing_flags` of its
/// [`Conventions`](perfsect_model::build::Conventions).
#[derive(Debug, Clone, Copy)]
pub struct Compilation<'a> {
    pub object: &'a [u8],
    /// The optimised LLVM IR, from the same command with the `ir_flags` added. Without it, the
    /// directly called statics of an LLVM object stay private.
    pub ir: Option<&'a str>,
}

/// Two compilations of one source file, analysed once to be mixed many times.
pub struct Mixer {
    graphs: Sides<SectionGraph>,
    pairing: Pairing,
    ties: Ties,
    groups: Vec<MixGroup>,
    /// The class that each of `groups` describes.
    classes: Vec<usize>,
}

impl Mixer {
    /// Analyses the two sides. The same inputs give the same groups in the same order.
    pub fn new(sides: Sides<Compilation>, grain: Grain) -> Result<Self, Error> {
        let graph = |side| SectionGraph::new(sides[side].object).map_err(|error| error.on(side));
        let mut graphs = Sides::from_fn(graph).transpose()?;
        if graphs.good.object.header.machine != graphs.bad.object.header.machine {
            return Err(Error::unsupported("the two objects are for different machines"));
        }
        rust_hashes::match_sides(&mut graphs);
        let irs = sides.map(|side| side.ir.map(ir::Module::parse));
        let pairing = Pairing::new(&graphs, &irs, grain);
        let ties = Ties::new(&graphs, &pairing)?;
        let (classes, groups) = groups::differing(&graphs, &pairing, &ties).into_iter().unzip();
        Ok(Self { graphs, pairing, ties, groups, classes })
    }

    /// The groups whose code, with what is private to them, differs between the sides.
    pub fn groups(&self) -> &[MixGroup] {
        &self.groups
    }

    /// One relocatable object that takes the original's place in a link or an archive, with the
    /// groups at these positions from the bad side and all else from the good side.
    ///
    /// It holds no code that lost, and no debug information. An inline function or template stays
    /// weak, so it reaches the program exactly when the original object's copy would.
    pub fn mix(&self, from_bad: &[usize]) -> Result<Vec<u8>, Error> {
        let mut winners = vec![Side::Good; self.ties.class_count];
        for &group in from_bad {
            winners[*self.classes.get(group).ok_or(Error::NoSuchGroup(group))?] = Side::Bad;
        }
        Ok(emit::object(&self.graphs, &self.pairing, &self.ties.live(&winners))?.write())
    }
}
