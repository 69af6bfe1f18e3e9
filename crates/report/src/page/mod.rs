//! `report.html`: one file with the answer, and all the evidence that fits.

use maud::html;
use perfsect_model::{Digest, finding::Report};

use crate::{
    html::{page, prose},
    words,
};

/// The page of a report. It does without the blobs that `read_blob` does not have.
pub fn html(report: &Report, _read_blob: &dyn Fn(Digest) -> Option<Vec<u8>>) -> String {
    let headline = words::headline(report);
    let body = html! { main { h1 { (prose(&headline)) } pre { (crate::terminal(report)) } } };
    page(&headline, body)
}
