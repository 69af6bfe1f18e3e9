//! Notices a benchmark that runs some other copy of what the build made. Every variant would then
//! time the same, and the verdict would be a false `no-change`.

use perfsect_model::{
    Side, Sides,
    build::{Input, Link},
    shown,
    task::{Breakage, Fault},
};

use crate::{
    Stop, advice,
    ends::{End, Tried},
    lab::{Lab, Trouble},
};

pub fn check(
    lab: &Lab,
    ends: &Sides<End>,
    tried: &Tried,
    names: &Sides<String>,
) -> Result<(), Stop> {
    for side in Side::BOTH {
        let (links, opened) = (&ends[side].build.links, tried.code_opened(side));
        let is_used = |link: &&Link| link.paths.iter().any(|path| opened.contains(path));
        let used: Vec<&Link> = links.iter().filter(is_used).collect();
        for (path, decoy) in &tried.decoys[side] {
            let Some(link) = links.iter().position(|link| link.paths.contains(path)) else {
                continue;
            };
            let what = format!("uses {decoy}, not the {} that the build made", shown(path));
            if used.is_empty() || used.iter().any(|user| user.inputs.contains(&Input::Link(link))) {
                let what = format!("the benchmark {what}");
                let breakage =
                    Breakage { fault: Fault::Decoy, side: None, what, log: String::new() };
                return Err(advice::explain(&names[side], Trouble::Broken(breakage)));
            }
            // It may be a plugin, or only a tool of the host's with the same name.
            lab.warn(format!("The benchmark {what}."));
        }
    }
    Ok(())
}
