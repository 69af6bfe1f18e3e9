//! Content-addressed blobs, and the sandboxes that trees of them are laid out in.

mod blobs;
mod room;
mod root;
mod user;
mod workspace;

pub use blobs::{BlobReference, BlobWriter, Hold, JOURNAL, Store};
pub use room::{check_room, free_bytes};
pub use root::{Root, padded_directory};
pub use user::{Acting, User};
pub use workspace::Workspace;

/// How many bytes a state or a cache may take, unless its user says otherwise.
pub const USUAL_LIMIT: u64 = 10 << 30;
