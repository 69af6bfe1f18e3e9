//! Judges what investigations of simulated compilers name, and adds up what that cost.

use perfsect_model::{
    finding::{Cost, Report},
    pass::PipelinePart,
};

use super::{Fault, Pipeline, World};

#[derive(Debug, Default)]
pub struct Tally {
    /// The cause is named, with every pass that covers for it.
    pub causes: u64,
    /// Only the trigger, one of the passes that cover for each other, or the stage that holds them.
    pub partly: u64,
    /// The seeds at which an innocent pass or stage is named.
    pub wrong: Vec<u64>,
    pub none: u64,
    /// Of the pass level and its workaround.
    pub cost: Cost,
}

impl Tally {
    pub fn add(&mut self, seed: u64, budget: std::time::Duration) {
        let mut world = World::new(Fault::of(seed), seed);
        let named = named(&world.bisect_within(budget));
        self.cost += world.cost.unwrap_or_default();
        let Pipeline { passes, causes, trigger, .. } = &world.pipeline;
        let is_guilty = |name: &String| {
            causes.iter().chain(trigger).any(|pass| {
                passes[*pass].name == *name
                    || passes[*pass].stage == PipelinePart::Back && name == "code generation"
            })
        };
        if named.is_empty() {
            self.none += 1;
        } else if !named.iter().all(is_guilty) {
            self.wrong.push(seed);
        } else if causes.iter().all(|pass| named.contains(&passes[*pass].name)) {
            self.causes += 1;
        } else {
            self.partly += 1;
        }
    }

    pub fn trials(&self) -> u64 {
        self.causes + self.partly + self.wrong.len() as u64 + self.none
    }
}

/// Every pass that the report blames, alone, in a group or as a partner.
fn named(report: &Report) -> Vec<String> {
    let functions = report.findings.culprits.iter().flat_map(|object| &object.culprits);
    let passes = functions.flat_map(|function| &function.culprits);
    passes.flat_map(|pass| [&pass.name].into_iter().chain(&pass.group)).cloned().collect()
}
