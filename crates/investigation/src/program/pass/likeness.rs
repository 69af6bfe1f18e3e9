//! How much a variant's code resembles that of each end, by its counts of instructions.
//!
//! The counts go in as square roots (Hellinger's distance), so that four conditional moves where
//! there were none weigh more than four more moves among hundreds.

use std::collections::BTreeMap;

use futures::future;
use perfsect_model::{
    Side,
    task::{CountOpcodes, Opcodes},
};

use super::subject::PassSubject;
use crate::{farm::lab::Trouble, program::screener::CodeVariant};

/// A change of code points towards the other side's if the cosine between them is at least this.
const MIN_AIM: f64 = 0.35;

/// The square root of the count of each kind of instruction, or the difference of two of those.
#[derive(Clone)]
pub struct InstructionMix(BTreeMap<String, f64>);

impl From<Opcodes> for InstructionMix {
    fn from(counts: Opcodes) -> Self {
        Self(counts.into_iter().map(|(name, count)| (name, f64::from(count).sqrt())).collect())
    }
}

impl InstructionMix {
    /// None where instructions cannot be counted.
    pub async fn of<const N: usize>(
        subject: &PassSubject<'_>,
        variants: [&CodeVariant; N],
    ) -> Option<[Self; N]> {
        let site = subject.site;
        let count = async |variant: &CodeVariant| {
            let of = |object| {
                let compile = site.controlled.bad.compile.clone();
                subject.bench.lab.run(CountOpcodes { object, only: site.own_symbols(), compile })
            };
            let mut counts = of(subject.object(variant)).await?;
            // The other functions of a file make common instructions weigh less. A search of the function
            // apart must weigh them as a search of the whole file would.
            if let Some(rest) = variant.program.rest {
                for (name, count) in of(rest.object).await? {
                    *counts.entry(name).or_default() += count;
                }
            }
            Ok::<_, Trouble>(Self::from(counts))
        };
        future::try_join_all(variants.map(count)).await.ok()?.try_into().ok()
    }

    pub fn distance(&self, other: &Self) -> f64 {
        let difference = self.minus(other);
        difference.dot(&difference).sqrt()
    }

    fn minus(&self, other: &Self) -> Self {
        let mut difference = self.0.clone();
        for (name, root) in &other.0 {
            *difference.entry(name.clone()).or_default() -= root;
        }
        Self(difference)
    }

    fn dot(&self, other: &Self) -> f64 {
        self.0.iter().filter_map(|(name, own)| Some(own * other.0.get(name)?)).sum()
    }
}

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
        let variants = [&subject.ends[side], &subject.ends[side.other()], variant, other];
        let [own_end, other_end, variant, other] = InstructionMix::of(subject, variants).await?;
        let ends = Some(own_end.distance(&other_end)).filter(|ends| *ends > 0.0)?;
        let from = |mix| variant.distance(mix) / ends;
        Some(Self { from_own: from(&own_end), to_other: from(&other) })
    }

    /// Whether the change points towards the other end. None for a variant that only has its
    /// instructions in another order.
    pub fn is_aimed(self) -> Option<bool> {
        let Self { from_own, to_other } = self;
        let cosine = (1.0 + from_own.powi(2) - to_other.powi(2)) / (2.0 * from_own);
        (from_own > 0.0).then_some(cosine >= MIN_AIM)
    }

    /// Low for a small change that ends near the other.
    pub fn cost(self) -> f64 {
        self.to_other + self.from_own / 3.0
    }
}

/// What disabling a pass does to one side's code. Other variants can be searched for that.
pub struct Footprint {
    side: Side,
    /// That side's end.
    end: InstructionMix,
    change: InstructionMix,
    /// How far the other end lies along that change.
    reach: f64,
}

impl Footprint {
    pub async fn of(subject: &PassSubject<'_>, side: Side, variant: &CodeVariant) -> Option<Self> {
        let variants = [&subject.ends[side], &subject.ends[side.other()], variant];
        let [end, other_end, variant] = InstructionMix::of(subject, variants).await?;
        let change = variant.minus(&end);
        Some(Self { side, reach: other_end.minus(&end).dot(&change), end, change })
    }

    /// The side that a variant resembles in this one respect.
    pub async fn side_of(&self, subject: &PassSubject<'_>, variant: &CodeVariant) -> Option<Side> {
        let [mix] = InstructionMix::of(subject, [variant]).await?;
        let has_moved = mix.minus(&self.end).dot(&self.change) > self.reach / 2.0;
        Some(if has_moved { self.side.other() } else { self.side })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_kind_of_instruction_outweighs_more_of_a_common_one() {
        let code = |moves, selects| {
            InstructionMix::from(Opcodes::from([("mov".into(), moves), ("cmov".into(), selects)]))
        };
        assert!(code(100, 0).distance(&code(100, 4)) > 3.0 * code(100, 0).distance(&code(110, 0)));
    }
}
