//! The passes that change a function, beside the diff of the chosen one.

use maud::{Markup, html};
use perfsect_model::pipeline::{Flow, Pipeline, Stage, View};

use super::{
    graph::{self, DrawnBlock},
    listing::{CodeListing, Highlighting},
    picker::{Tab, TabsAt, picker},
    room,
};
use crate::text::counted;

/// What the picker and a listing put around a stage, apart from the names of files.
const FRAME: usize = 420;

pub struct PipelineView<'a> {
    pub id: &'a str,
    pub pipeline: &'a Pipeline,
    pub marked: &'a dyn Fn(&Stage) -> bool,
    /// The stage to start at, if not the first.
    pub chosen: Option<usize>,
    /// The file that has it all, for stages without one of their own.
    pub whole: &'a str,
}

impl PipelineView<'_> {
    /// Up to half of the room goes to the list, a fifth to graphs, and the rest to text.
    pub fn within(&self, room: usize) -> Markup {
        let stages = &self.pipeline.stages;
        let (mut choices, mut used) = (Vec::new(), 0);
        for (index, stage) in stages.iter().enumerate() {
            let choice = Tab { label: self.label(index, stage), panel: heading(stage) };
            let file = room::name(self.file(stage)).0.len();
            let size = choice.label.0.len() + choice.panel.0.len() + FRAME + file;
            if used + size > room / 2 {
                break;
            }
            used += size;
            choices.push(choice);
        }
        let listed = &stages[..choices.len()];
        let chosen = self.chosen.filter(|chosen| *chosen < listed.len());
        let (graphs, drawn) = graphs(listed, chosen, room / 5);
        let for_text = room - used - drawn;
        let wants = |stage: &Stage| CodeListing::wants(&stage.text);
        let for_chosen = chosen.map_or(0, |chosen| wants(&listed[chosen]).min(for_text / 4));
        let share = room::fair_share(listed.iter().map(wants), for_text - for_chosen);
        for (index, (stage, choice)) in listed.iter().zip(&mut choices).enumerate() {
            let syntax = if matches!(stage.view, View::Diff { .. }) {
                Highlighting::Diff
            } else {
                Highlighting::Plain
            };
            let listing = CodeListing {
                text: &stage.text,
                syntax,
                lines: stage.lines,
                file: self.file(stage),
            };
            let room = wants(stage).min(share + if chosen == Some(index) { for_chosen } else { 0 });
            choice.panel = html! { (choice.panel) (listing.within(room)) (graphs[index]) };
        }
        html! {
            @if stages.is_empty() { p.note { "The compiler printed no dump of it." } }
            @if !choices.is_empty() {
                (picker(self.id, "Passes", TabsAt::Beside, &choices, chosen.unwrap_or(0)))
            }
            (room::left_out(stages.len() - listed.len(), "stage", self.whole))
            @if self.pipeline.uncompared > 0 {
                p.note.cut {
                    "Too many or too large to compare: " (counted(self.pipeline.uncompared as u64, "dump"))
                    ". " code { "perfsect dump" } " writes them all."
                }
            }
        }
    }

    fn file<'s>(&'s self, stage: &'s Stage) -> &'s str {
        stage.file.as_deref().unwrap_or(self.whole)
    }

    fn label(&self, index: usize, stage: &Stage) -> Markup {
        html! {
            small { (index) }
            span.key.bad[(self.marked)(stage)].unmarked[!(self.marked)(stage)] { (room::plain(&stage.pass)) }
            @match stage.view {
                View::Whole => small { "whole" },
                View::Loop => small { "loop" },
                View::Diff { added, removed } => small { ins { "+" (added) } " " del { "−" (removed) } },
            }
        }
    }
}

fn heading(stage: &Stage) -> Markup {
    html! {
        p.stage {
            strong { (room::plain(&stage.pass)) } " "
            span.note {
                @match stage.view {
                    View::Whole => "The whole function, in this form for the first time.",
                    View::Loop => "This compiler prints only the loop. The next diff has the change.",
                    View::Diff { added: 0, removed: 0 } => "Only numbers in names differ, which may still be a change.",
                    View::Diff { .. } => {}
                }
                @if stage.includes_earlier { " It includes the work of earlier passes that have no diff." }
            }
        }
    }
}

/// What each stage shows of its graph, and the room that those take. The chosen stage's is drawn
/// first.
fn graphs(stages: &[Stage], chosen: Option<usize>, room: usize) -> (Vec<Markup>, usize) {
    let (mut graphs, mut used) = (vec![html! {}; stages.len()], 0);
    let rest = (0..stages.len()).filter(|index| Some(*index) != chosen);
    let mut is_full = false;
    for index in chosen.into_iter().chain(rest) {
        let (blocks, drawing) = match &stages[index].flow {
            None => continue,
            Some(Flow::Large(blocks)) => (*blocks, None),
            Some(Flow::Blocks(blocks)) if is_full => (blocks.len(), None),
            Some(Flow::Blocks(blocks)) => {
                let nodes = Vec::from_iter(blocks.iter().map(|block| DrawnBlock {
                    name: block.name.clone(),
                    detail: counted(block.lines as u64, "line"),
                    successors: block.successors.clone(),
                    ..DrawnBlock::default()
                }));
                (blocks.len(), graph::draw(&nodes))
            }
        };
        // The rest of the room is for saying what is not drawn.
        is_full |= drawing.as_ref().is_some_and(|svg| used + svg.0.len() > room * 3 / 4);
        let blocks = counted(blocks as u64, "block");
        let markup = match drawing.filter(|_| !is_full) {
            Some(svg) => html! { details { summary { "New control flow: " (blocks) } (svg) } },
            None => {
                html! { p.note { "New control flow: " (blocks) ", which " code { "perfsect dump --cfg" } " draws." } }
            }
        };
        if used + markup.0.len() <= room {
            used += markup.0.len();
            graphs[index] = markup;
        }
    }
    (graphs, used)
}
