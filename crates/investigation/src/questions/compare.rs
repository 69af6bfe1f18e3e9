//! Is the second command slower than the first?

use perfsect_model::{Digest, Side, Sides, spec::Spec, task::Program};
use perfsect_search::Layouts;

use crate::{
    farm::{
        Stop,
        ends::{self, Outputs},
        lab::Lab,
        timing::{Comparing, Runnable, Stake, Timing},
    },
    shared::answer::Answered,
};

pub async fn run(lab: &Lab, spec: &Spec, commands: &Sides<String>) -> Result<Answered, Stop> {
    let names = commands.as_ref().map(|text| format!("`{}`", perfsect_model::relative(text)));
    let program = |side: Side, sized| Program {
        tree: spec.source.tree,
        products: Default::default(),
        command: commands[side].clone(),
        sized,
        compiler: None,
    };
    let programs = Sides::from_fn(|side| program(side, Vec::new()));
    let tried = ends::try_out(lab, spec, &names, programs, Outputs::MayDiffer).await?;

    let timing = Timing::new(lab, spec, &tried, 1.0);
    let build = async |side, _| {
        // Even a command against itself is timed: that is how users test their machine.
        let code = Digest::of_value(&side);
        Ok(Runnable { program: program(side, tried.code_opened(side)), code, build_seconds: 0.0 })
    };
    let comparing = Comparing::of_ends(timing.settings(Layouts::Free, Stake::Verdict), &names);
    let mut comparing = comparing.finish(&timing, &build).await;
    comparing.narrow(&timing, &build).await;
    Ok(comparing.judge(&timing, &names)?.without_search())
}
