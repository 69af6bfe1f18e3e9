//! How much a variant's code resembles that of each end, by its counts of instructions.
//!
//! The counts go in as square roots (Hellinger's distance), so that four conditional moves where
//! there were none weigh more than four more moves among hundreds.

use std::collections::BTreeSet;

use futures::future;
use perfsect_model::{
    Side,
    task::{CountOpcodes, Opcodes},
};

use super::{screener::CodeVariant, subject::PassSubject};

/// In units of the distance between the ends.
#[derive(Clone, Copy)]
pub struct Likeness {
    from_own: f64,
    pub to_other: f64,
}

impl Likeness {
    /// Of a variant of `side`, to that side's end and to `other`: the other end, or a variant of
    /// it. None where instructions cannot be counted, or the ends have the same.
    pub async fn of(
        subject: &PassSubject<'_>,
        side: Side,
        variant: &CodeVariant,
        other: &CodeVariant,
    ) -> Option<Self> {
        let count = async |variant: &CodeVariant| {
            let compile = subject.site.controlled.bad.compile.clone();
            subject.bench.lab.run(CountOpcodes { object: subject.object(variant), compile }).await
        };
        let variants = [&subject.ends[side], &subject.ends[side.other()], variant, other];
        let counts = future::try_join_all(variants.map(count)).await.ok()?;
        let ends = Some(distance(&counts[0], &counts[1])).filter(|ends| *ends > 0.0)?;
        let from = |other: &Opcodes| distance(&counts[2], other) / ends;
        Some(Self { from_own: from(&counts[0]), to_other: from(&counts[3]) })
    }

    /// The cosine of the angle between the change and the way to the other end. None for a variant
    /// that only has its instructions in another order.
    pub fn aim(self) -> Option<f64> {
        let Self { from_own, to_other } = self;
        (from_own > 0.0).then(|| (1.0 + from_own.powi(2) - to_other.powi(2)) / (2.0 * from_own))
    }

    /// Low for a small change that ends near the other.
    pub fn cost(self) -> f64 {
        self.to_other + self.from_own / 3.0
    }
}

fn distance(a: &Opcodes, b: &Opcodes) -> f64 {
    let root = |counts: &Opcodes, name| f64::from(counts.get(name).copied().unwrap_or(0)).sqrt();
    let names: BTreeSet<&String> = a.keys().chain(b.keys()).collect();
    names.into_iter().map(|name| (root(a, name) - root(b, name)).powi(2)).sum::<f64>().sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_kind_of_instruction_outweighs_more_of_a_common_one() {
        let code =
            |moves, selects| Opcodes::from([("mov".into(), moves), ("cmov".into(), selects)]);
        assert!(
            distance(&code(100, 0), &code(100, 4)) > 3.0 * distance(&code(100, 0), &code(110, 0))
        );
    }
}
