//! Flame graphs, for a page and as files. Callers are above what they call.

use std::collections::BTreeMap;

use maud::{Markup, html};
use perfsect_model::compile_time::{CompilerProfile, Time};

use super::{share, time};
use crate::text::{for_xml, name};

/// In pixels.
const ROW: usize = 19;
const FILE_WIDTH: usize = 1200;
/// A frame with less of the time is too narrow to see.
const NARROWEST: f64 = 0.001;
/// Only frames with this much of the time are stops for the tab key.
const FOCUSABLE: f64 = 0.1;

#[derive(Clone, Copy)]
pub enum Colouring {
    Own,
    /// Against the good compiler.
    Difference,
}

impl Colouring {
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Own => "The deeper the colour, the more of a frame's time is its own.",
            Self::Difference => "Orange takes longer than with the good compiler, and blue less.",
        }
    }
}

#[derive(Default)]
struct FlameFrame {
    /// None for the whole profile.
    function: Option<usize>,
    depth: usize,
    /// Where it starts, in seconds.
    start: f64,
    total: Time,
    own: f64,
    /// By function.
    callees: BTreeMap<usize, usize>,
}

/// The graph within so many bytes, and how many frames it leaves out.
pub fn embedded(profile: &CompilerProfile, colouring: Colouring, room: usize) -> (Markup, usize) {
    let (frames, height, hidden) = draw(profile, colouring, room);
    (html! { svg width="100%" height=(height) { (frames) } }, hidden)
}

/// A document of its own.
pub fn file(profile: &CompilerProfile, colouring: Colouring) -> String {
    let (frames, height, _) = draw(profile, colouring, usize::MAX);
    let what = if profile.starts_at_pass { &profile.pass } else { "The whole compile" };
    let svg = html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(FILE_WIDTH) height=(height + 2 * ROW)
            font-family="sans-serif" font-size="12" {
            rect width="100%" height="100%" fill="#fff" {}
            text x="4" y=(ROW) { (shown(what)) ": " (time(profile.time)) ". " (colouring.meaning()) }
            svg y=(2 * ROW) { (frames) }
        }
    };
    svg.into_string() + "\n"
}

fn shown(text: &str) -> String {
    for_xml(&name(text))
}

/// The widest frames that fit, their height, and how many others there are.
fn draw(profile: &CompilerProfile, colouring: Colouring, room: usize) -> (Markup, usize, usize) {
    let mut frames = frames(profile);
    let whole = frames[0].total.seconds;
    frames.retain(|frame| frame.total.seconds > 0.0);
    // The sort is stable, so a caller stays before a callee of the same width.
    frames.sort_by(|a, b| b.total.seconds.total_cmp(&a.total.seconds));
    let (mut all, mut rows, mut count) = (String::new(), 0, 0);
    for frame in frames.iter().take_while(|frame| frame.total.seconds >= NARROWEST * whole) {
        let markup = frame.markup(profile, colouring, whole).0;
        if all.len() + markup.len() > room {
            break;
        }
        all += &markup;
        (rows, count) = (rows.max(frame.depth + 1), count + 1);
    }
    (maud::PreEscaped(all), rows * ROW, frames.len() - count)
}

/// Each frame comes after its caller, and the first is the whole profile.
fn frames(profile: &CompilerProfile) -> Vec<FlameFrame> {
    let mut frames = vec![FlameFrame::default()];
    for stack in &profile.stacks {
        let mut path = vec![0];
        for &function in &stack.functions {
            let (caller, new) = (path[path.len() - 1], frames.len());
            let callee = *frames[caller].callees.entry(function).or_insert(new);
            if callee == new {
                frames.push(FlameFrame {
                    function: Some(function),
                    depth: path.len(),
                    ..FlameFrame::default()
                });
            }
            path.push(callee);
        }
        frames[path[path.len() - 1]].own += stack.time.seconds;
        for index in path {
            let total = &mut frames[index].total;
            total.seconds += stack.time.seconds;
            total.good = stack.time.good.map(|good| good + total.good.unwrap_or(0.0));
        }
    }
    for index in 0..frames.len() {
        let mut start = frames[index].start;
        for callee in std::mem::take(&mut frames[index].callees).into_values() {
            frames[callee].start = start;
            start += frames[callee].total.seconds;
        }
    }
    frames
}

impl FlameFrame {
    /// An `svg` of its own clips its label.
    fn markup(&self, profile: &CompilerProfile, colouring: Colouring, whole: f64) -> Markup {
        let function = self.function.and_then(|index| profile.functions.get(index));
        let label = shown(function.map_or("all", |function| &function.name));
        let (from, width) = (100.0 * self.start / whole, 100.0 * self.total.seconds / whole);
        let strength = match colouring {
            Colouring::Own => self.own / self.total.seconds,
            Colouring::Difference => {
                let good = self.total.good.unwrap_or(0.0);
                (self.total.seconds - good) / self.total.seconds.max(good)
            }
        };
        // Light enough for dark text in either colour scheme.
        let hue = if strength < 0.0 { 210 } else { 26 };
        let fill = format!("hsl({hue},88%,{:.0}%)", 90.0 - 26.0 * strength.abs());
        html! {
            svg x=(format!("{from:.2}%")) y=(self.depth * ROW) width=(format!("{width:.2}%"))
                height=(ROW - 1) data-extent=(format!("{from:.3} {:.3}", from + width))
                tabindex=[(width >= 100.0 * FOCUSABLE).then_some(0)] {
                title { (label) ": " (time(self.total)) ", " (share(profile, self.total)) }
                rect x="1" width="100%" height="100%" fill=(fill) {}
                text x="5" y="13" { (label) }
            }
        }
    }
}
