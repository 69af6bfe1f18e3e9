//! Draws a small directed graph. The `layout` crate places it; the markup is ours.

use std::{collections::BTreeSet, panic::catch_unwind};

use layout::{
    core::{
        base::Orientation,
        format::{ClipHandle, RenderBackend},
        geometry::{Point, Position},
        style::StyleAttr,
    },
    std_shapes::shapes::{Arrow, Element, ShapeKind},
    topo::layout::VisualGraph,
};
use maud::{Markup, html};
use perfsect_model::pipeline::Flow;

use crate::text::{clip, printable};

/// The layout puts a hidden node in each row that an edge crosses, and its time grows with about
/// the cube of those.
const MAX_CROSSINGS: usize = 4 * Flow::MAX_BLOCKS;
const LONGEST_LABEL: usize = 32;

/// In pixels.
const CHARACTER: f64 = 7.0;
const HEIGHT: f64 = 38.0;
const GAP: (f64, f64) = (34.0, 34.0);
const MARGIN: f64 = 24.0;
const ARROWHEAD: f64 = 7.0;

#[derive(Default)]
pub struct DrawnBlock {
    pub name: String,
    /// A second line.
    pub detail: String,
    /// A class that colours it.
    pub heat: Option<&'static str>,
    /// The id of an element that it links to.
    pub target: Option<String>,
    /// By index.
    pub successors: Vec<usize>,
}

/// None for a graph that is empty or too large, or that the layout gives up on.
pub fn draw(nodes: &[DrawnBlock]) -> Option<Markup> {
    let edges = (0..).zip(nodes).flat_map(|(from, node)| {
        node.successors
            .iter()
            .filter(|to| **to < nodes.len())
            .map(move |&to| (to <= from, from, to))
    });
    let (loops, edges): (BTreeSet<_>, BTreeSet<_>) = edges.partition(|(_, from, to)| from == to);
    if nodes.is_empty()
        || nodes.len() > Flow::MAX_BLOCKS
        || crossings(nodes.len(), &edges) > MAX_CROSSINGS
    {
        return None;
    }
    let labels = Vec::from_iter(
        nodes
            .iter()
            .map(|node| [&node.name, &node.detail].map(|l| printable(&clip(l, LONGEST_LABEL)))),
    );
    let width = |lines: &[String; 2]| {
        let [name, detail] = lines.each_ref().map(|line| line.chars().count());
        16.0 + CHARACTER * name.max(detail) as f64
    };
    let widths = Vec::from_iter(labels.iter().map(width));
    // The crate asserts its way out of what it cannot place, and a page must still be written.
    let (centres, Curves(mut curves)) = catch_unwind(|| place(&widths, &edges)).ok()?;
    curves.extend(loops.iter().map(|&(_, node, _)| EdgeCurve::around(centres[node], widths[node])));

    let corners = centres.iter().zip(&widths).flat_map(|(centre, width)| {
        [-0.5, 0.5].map(|half| Point::new(centre.x + half * width, centre.y + half * HEIGHT))
    });
    let bends = curves.iter().flat_map(|curve| &curve.path).flat_map(|(a, b)| [*a, *b]);
    let points = Vec::from_iter(corners.chain(bends));
    let extent = |of: fn(&Point) -> f64| {
        let low = points.iter().map(of).fold(f64::MAX, f64::min) - MARGIN;
        (low.round(), (points.iter().map(of).fold(f64::MIN, f64::max) + MARGIN - low).round())
    };
    let ((left, wide), (top, high)) = (extent(|point| point.x), extent(|point| point.y));
    let boxes = nodes.iter().zip(&labels).zip(centres.iter().zip(&widths));
    Some(html! {
        .scrolls.graph tabindex="0" {
            svg width=(wide) height=(high) viewBox=(format!("{left} {top} {wide} {high}")) {
                @for curve in &curves { (curve.markup()) }
                @for ((node, [name, detail]), (centre, width)) in boxes {
                    @let (x, y) = (centre.x.round(), centre.y.round());
                    a href=[node.target.as_ref().map(|id| format!("#{id}"))] class=[node.heat] {
                        rect x=(x - width / 2.0) y=(y - HEIGHT / 2.0) width=(width) height=(HEIGHT) rx="5" {}
                        text x=(x) y=(y - 3.0) { (name) }
                        text.detail x=(x) y=(y + 12.0) { (detail) }
                    }
                }
            }
        }
    })
}

/// About how many rows the edges span together, if the nodes lie in their order.
fn crossings(nodes: usize, edges: &BTreeSet<(bool, usize, usize)>) -> usize {
    let mut downwards = Vec::from_iter(edges.iter().map(|&(_, a, b)| (a.min(b), a.max(b))));
    downwards.sort_unstable();
    let mut rows = vec![0; nodes];
    for &(upper, lower) in &downwards {
        rows[lower] = rows[lower].max(rows[upper] + 1);
    }
    downwards.iter().map(|&(upper, lower)| rows[lower] - rows[upper]).sum()
}

fn place(widths: &[f64], edges: &BTreeSet<(bool, usize, usize)>) -> (Vec<Point>, Curves) {
    let mut graph = VisualGraph::new(Orientation::TopToBottom);
    let add = |width: &f64| {
        let (shape, size) = (ShapeKind::new_box(""), Point::new(*width, HEIGHT));
        let mut element =
            Element::create(shape, StyleAttr::simple(), Orientation::LeftToRight, size);
        element.pos = Position::new(Point::zero(), size, Point::zero(), Point::new(GAP.0, GAP.1));
        graph.add_node(element)
    };
    let handles = Vec::from_iter(widths.iter().map(add));
    // The crate looks for cycles along every path. With its checks off, and edges that all lead down
    // and come from the top first, it has none to follow.
    graph.dag.set_validate(false);
    let mut downwards =
        Vec::from_iter(edges.iter().map(|&(back, a, b)| (a.min(b), a.max(b), back)));
    downwards.sort_unstable();
    for (upper, lower, goes_back) in downwards {
        let arrow = if goes_back { Arrow::default().reverse() } else { Arrow::default() };
        graph.add_edge(arrow, handles[upper], handles[lower]);
    }
    let mut curves = Curves(Vec::new());
    graph.do_it(false, false, false, &mut curves);
    (handles.iter().map(|handle| graph.pos(*handle).center()).collect(), curves)
}

struct EdgeCurve {
    /// Its start with a control point, and then a control point with each further point.
    path: Vec<(Point, Point)>,
    /// Whether the edge runs from the end of the path to its start.
    goes_back: bool,
}

impl EdgeCurve {
    /// From a node to itself, which the layout draws as a knot.
    fn around(centre: Point, width: f64) -> Self {
        let at = |out: f64, down: f64| Point::new(centre.x + width / 2.0 + out, centre.y + down);
        let path = vec![(at(0.0, -9.0), at(24.0, -18.0)), (at(24.0, 18.0), at(0.0, 9.0))];
        Self { path, goes_back: true }
    }

    fn markup(&self) -> Markup {
        let [(start, out), (into, next), rest @ ..] = &self.path[..] else { return html! {} };
        let at = |point: &Point| format!("{:.0} {:.0}", point.x, point.y);
        let mut line = format!("M{}C{} {} {}", at(start), at(out), at(into), at(next));
        line.extend(rest.iter().map(|(into, next)| format!("S{} {}", at(into), at(next))));
        let (from, tip) = match rest.last() {
            _ if self.goes_back => (*out, *start),
            Some(last) => *last,
            None => (*into, *next),
        };
        let angle = (from.y - tip.y).atan2(from.x - tip.x);
        let barb = |turn: f64| {
            let (sine, cosine) = (angle + turn).sin_cos();
            at(&Point::new(tip.x + ARROWHEAD * cosine, tip.y + ARROWHEAD * sine))
        };
        line += &format!("M{}L{} {}", barb(0.5), at(&tip), barb(-0.5));
        html! { path.back[self.goes_back] d=(line) {} }
    }
}

/// Keeps the edges that the layout draws, and nothing else.
struct Curves(Vec<EdgeCurve>);

impl RenderBackend for Curves {
    fn draw_arrow(
        &mut self,
        path: &[(Point, Point)],
        _dashed: bool,
        (goes_back, _): (bool, bool),
        _: &StyleAttr,
        _: Option<String>,
        _: &str,
    ) {
        self.0.push(EdgeCurve { path: path.to_vec(), goes_back });
    }

    fn draw_rect(
        &mut self,
        _: Point,
        _: Point,
        _: &StyleAttr,
        _: Option<String>,
        _: Option<ClipHandle>,
    ) {
    }

    fn draw_line(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}

    fn draw_circle(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}

    fn draw_text(&mut self, _: Point, _: &str, _: &StyleAttr) {}

    fn create_clip(&mut self, _: Point, _: Point, _: usize) -> ClipHandle {
        0
    }
}

#[cfg(test)]
mod tests {
    use perfsect_model::Digest;

    use super::*;

    fn graph(count: usize, successors: impl Fn(usize) -> Vec<usize>) -> Option<Markup> {
        let node = |index| DrawnBlock { successors: successors(index), ..DrawnBlock::default() };
        draw(&Vec::from_iter((0..count).map(node)))
    }

    #[test]
    fn odd_graphs_are_drawn_with_every_edge() {
        let max = Flow::MAX_BLOCKS;
        let drawn = |svg: Option<Markup>| {
            let svg = svg.unwrap().0;
            assert!(!svg.contains("NaN"), "{svg}");
            svg.matches("<path").count()
        };
        assert_eq!(drawn(graph(1, |_| vec![0, 0, 7])), 1);
        assert_eq!(drawn(graph(5, |_| vec![])), 0);
        assert_eq!(drawn(graph(6, |_| (0..6).collect())), 36);
        assert_eq!(drawn(graph(max, |at| if at == 0 { (1..max).collect() } else { vec![0] })), 78);
        // A hundred million paths lead through this ladder.
        assert_eq!(drawn(graph(max, |at| vec![at + 1, at + 2])), 77);
        assert_eq!(graph(2, |at| vec![1 - at]).unwrap().0.matches("back").count(), 1);
        for seed in 0..3 {
            let far = |at| Digest::of_value(&(seed, at)).seed() as usize % 16;
            assert!(drawn(graph(16, |at| vec![(at + 1) % 16, far(at)])) > 16);
        }
    }

    #[test]
    fn a_large_graph_is_refused() {
        assert!(graph(Flow::MAX_BLOCKS + 1, |_| vec![]).is_none());
        assert!(graph(Flow::MAX_BLOCKS, |at| vec![at + 1, 0]).is_none());
        assert!(graph(10, |_| (0..10).collect()).is_none());
    }
}
