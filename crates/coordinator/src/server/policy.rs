//! Who may call what, and with how large a message. Whatever is not listed is closed to all but
//! submitters, except that readers may fetch pages. So a new route is never open by mistake.

use axum::http::Method;
use perfsect_proto::limits::{
    MESSAGE_BYTES, REQUEST_BYTES, SPEC_BYTES, TRACK_BYTES, TRANSFER_BYTES,
};

use crate::credentials::TokenRole::{self, Read, Submit, Work};

pub const FARM: &str = "/perfsect.v1.Farm/";
pub const HEALTH_PAGE: &str = "/healthz";

/// A webhook has no token. Its handler checks its signature.
pub const HOOKS: &str = "/hooks/";

const READERS: &[TokenRole] = &[Read, Submit];
const EVERY_ROLE: &[TokenRole] = &[Read, Submit, Work];

/// The methods of the farm's service, who may call each, and its largest message.
pub const METHODS: [(&str, &[TokenRole], usize); 11] = [
    ("Submit", &[Submit], SPEC_BYTES),
    ("Watch", READERS, REQUEST_BYTES),
    ("Status", READERS, REQUEST_BYTES),
    ("Recall", READERS, REQUEST_BYTES),
    ("Attach", READERS, REQUEST_BYTES),
    ("Tracks", READERS, REQUEST_BYTES),
    ("StoreTrack", &[Submit], TRACK_BYTES),
    ("Work", &[Work], MESSAGE_BYTES),
    ("Missing", EVERY_ROLE, TRANSFER_BYTES),
    ("Upload", &[Submit, Work], TRANSFER_BYTES),
    ("Download", EVERY_ROLE, TRANSFER_BYTES),
];

/// The roles that may make a request. None if it needs no token.
pub fn roles(method: &Method, path: &str) -> Option<&'static [TokenRole]> {
    if let Some(name) = path.strip_prefix(FARM) {
        let listed = METHODS.iter().find(|(listed, ..)| *listed == name);
        Some(listed.map_or(&[Submit], |(_, roles, _)| roles))
    } else if path == HEALTH_PAGE
        || path.starts_with("/grpc.health.v1.Health/")
        || path.starts_with(HOOKS) && *method == Method::POST
    {
        None
    } else if path.starts_with("/grpc.reflection.") {
        Some(EVERY_ROLE)
    } else if is_page(method, path) {
        Some(READERS)
    } else {
        Some(&[Submit])
    }
}

/// Whether a request only fetches a page, and changes nothing.
pub fn is_page(method: &Method, path: &str) -> bool {
    matches!(*method, Method::GET | Method::HEAD) && !path.starts_with(FARM)
}
