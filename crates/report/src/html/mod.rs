//! What all pages share: the shell with its style sheet and script, safe text, and charts.
//!
//! A page's policy allows only the style sheets and scripts that the shell embeds, by their hashes.
//! So `style` and `on…` attributes have no effect; use the classes of `style.css`.

pub mod chart;
mod text;

use base64::{Engine, engine::general_purpose::STANDARD};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use perfsect_model::{finding::Verdict, host::Steadiness};
use ring::digest::{SHA256, digest};
pub use text::{code, prose, text};

use crate::printable;

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = include_str!("page.js");

/// What one kind of page adds to the shell.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    pub style: Option<&'static str>,
    /// A module. It may fetch from the page's own origin, and the page's forms may go there.
    pub script: Option<&'static str>,
}

/// A whole document that needs no other file.
pub fn page(title: &str, body: Markup) -> String {
    page_with(title, body, Extras::default())
}

pub fn page_with(title: &str, body: Markup, extras: Extras) -> String {
    let styles = Vec::from_iter([STYLE].into_iter().chain(extras.style));
    let scripts = Vec::from_iter([SCRIPT].into_iter().chain(extras.script));
    let own = if extras.script.is_some() { "'self'" } else { "'none'" };
    let policy = format!(
        "default-src 'none'; base-uri 'none'; img-src data:; connect-src {own}; \
         form-action {own}; style-src {}; script-src {}",
        hashes(&styles),
        hashes(&scripts)
    );
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="referrer" content="no-referrer";
                title { (printable(title)) }
                // Without an icon, a browser asks the server for one.
                link rel="icon" href="data:,";
                @for style in styles { style { (PreEscaped(style)) } }
            }
            body {
                (body)
                @for script in scripts { script type="module" { (PreEscaped(script)) } }
            }
        }
    };
    document.into_string()
}

fn hashes(sources: &[&str]) -> String {
    let hash =
        |source: &&str| format!("'sha256-{}'", STANDARD.encode(digest(&SHA256, source.as_bytes())));
    sources.iter().map(hash).collect::<Vec<_>>().join(" ")
}

/// What a colour means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Accent,
    Good,
    Bad,
    Warning,
}

impl Tone {
    /// It sets the CSS variable `--tone`, which badges, cards, bars and charts take their colour from.
    pub fn class(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Accent => "accent",
            Self::Good => "good",
            Self::Bad => "bad",
            Self::Warning => "warning",
        }
    }
}

impl From<Verdict> for Tone {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Found => Self::Bad,
            Verdict::NoChange | Verdict::Improved => Self::Good,
            Verdict::Inconclusive => Self::Warning,
        }
    }
}

pub fn badge(tone: Tone, label: &str) -> Markup {
    html! { span.badge.(tone.class()) { (text(label)) } }
}

/// A part of a whole. It is only an ornament, so give the figure beside it.
pub fn bar(tone: Tone, fraction: f64) -> Markup {
    let width = format!("{:.1}%", 100.0 * if fraction > 0.0 { fraction.min(1.0) } else { 0.0 });
    html! { svg.bar.(tone.class()) aria-hidden="true" { rect width=(width) height="100%" {} } }
}

/// A host's cells under the headings `#Noise` and `#Bias`.
pub fn steadiness(steadiness: Option<Steadiness>) -> Markup {
    html! { @for fraction in [steadiness.map(|s| s.noise), steadiness.map(|s| s.bias)] {
        td.figure { (fraction.map_or("–".into(), |fraction| format!("{:.2}%", 100.0 * fraction))) }
    } }
}

/// `rows` are `tr` elements. A heading that starts with `#` is over figures, whose cells have the
/// class `figure`. A table that is wider than the page scrolls by itself.
pub fn table(headings: &[&str], rows: Markup) -> Markup {
    table_with(headings, |heading| html! { (heading) }, rows)
}

/// The same, where a click on a heading sorts by that column: by its cells' `data-value` if they have
/// one, and otherwise by their text.
pub fn sortable_table(headings: &[&str], rows: Markup) -> Markup {
    table_with(headings, |heading| html! { button.sort type="button" { (heading) } }, rows)
}

fn table_with(headings: &[&str], label: impl Fn(&str) -> Markup, rows: Markup) -> Markup {
    html! {
        .scrolls tabindex="0" { table {
            thead { tr { @for heading in headings {
                th.figure[heading.starts_with('#')] scope="col" { (label(heading.trim_start_matches('#'))) }
            } } }
            tbody { (rows) }
        } }
    }
}
