//! Draws how often each method is right against what it costs.

use crate::tally::Tally;

const COLOURS: [&str; 5] = ["#0072b2", "#009e73", "#d55e00", "#cc79a7", "#e69f00"];

/// A marker's radius for each slowdown. No change is not drawn.
const MARKERS: [(f64, &str); 3] = [(7.0, "20%"), (5.0, "5%"), (3.0, "2% slower")];

/// The range of runs, and a panel's size and the first one's corner in pixels.
const RUNS: (f64, f64) = (50.0, 5000.0);
const WIDTH: f64 = 370.0;
const HEIGHT: f64 = 260.0;
const CORNER: (f64, f64) = (70.0, 40.0);

pub struct Panel {
    pub name: &'static str,
    pub rows: Vec<(&'static str, [Tally; 4])>,
}

pub fn svg(panels: &[Panel]) -> String {
    let mut shapes = vec![
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 900 410" font-family="sans-serif" font-size="13">"#.into(),
        r#"<rect width="900" height="410" fill="white"/>"#.into(),
        r#"<text transform="translate(18 170) rotate(-90)" text-anchor="middle">trials that name the right culprit</text>"#.into(),
    ];
    for (index, panel) in panels.iter().enumerate() {
        draw(panel, CORNER.0 + index as f64 * (WIDTH + 60.0), &mut shapes);
    }
    let mut x = CORNER.0;
    for ((label, _), colour) in panels[0].rows.iter().zip(COLOURS) {
        shapes.extend([circle(x, 366.0, 5.0, colour), text(x + 10.0, 370.0, "start", label)]);
        x += 36.0 + 6.5 * label.len() as f64;
    }
    for (index, (radius, label)) in MARKERS.into_iter().enumerate() {
        let x = CORNER.0 + 65.0 * index as f64;
        shapes.extend([circle(x, 391.0, radius, "#777"), text(x + 10.0, 395.0, "start", label)]);
    }
    shapes.join("\n") + "\n</svg>\n"
}

fn draw(panel: &Panel, left: f64, shapes: &mut Vec<String>) {
    let (top, bottom, middle) = (CORNER.1, CORNER.1 + HEIGHT, left + WIDTH / 2.0);
    let x = |runs: f64| left + WIDTH * (runs / RUNS.0).ln() / (RUNS.1 / RUNS.0).ln();
    let y = |percent: f64| bottom - HEIGHT * percent / 100.0;
    shapes.push(text(middle, top - 18.0, "middle", panel.name));
    shapes.push(text(middle, bottom + 40.0, "middle", "mean runs"));
    for runs in [50.0, 100.0, 200.0, 500.0, 1000.0, 2000.0, 5000.0] {
        shapes.push(line(&[(x(runs), top), (x(runs), bottom)], "#e4e4e4"));
        shapes.push(text(x(runs), bottom + 22.0, "middle", &runs.to_string()));
    }
    for percent in [0.0, 25.0, 50.0, 75.0, 100.0] {
        shapes.push(line(&[(left, y(percent)), (left + WIDTH, y(percent))], "#e4e4e4"));
        shapes.push(text(left - 6.0, y(percent) + 4.0, "end", &format!("{percent}%")));
    }
    for ((_, cells), colour) in panel.rows.iter().zip(COLOURS) {
        let point = |tally: &Tally| (x(tally.runs()), y(tally.percent_right()));
        let points: Vec<_> = cells[..MARKERS.len()].iter().map(point).collect();
        shapes.push(line(&points, colour));
        shapes.extend(points.iter().zip(MARKERS).map(|(p, (r, _))| circle(p.0, p.1, r, colour)));
    }
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    format!(r#"<text x="{x:.0}" y="{y:.0}" text-anchor="{anchor}">{words}</text>"#)
}

fn circle(x: f64, y: f64, radius: f64, colour: &str) -> String {
    format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="{radius}" fill="{colour}" stroke="white"/>"#)
}

fn line(points: &[(f64, f64)], colour: &str) -> String {
    let points = Vec::from_iter(points.iter().map(|(x, y)| format!("{x:.1},{y:.1}"))).join(" ");
    format!(r#"<polyline points="{points}" fill="none" stroke="{colour}"/>"#)
}
