//! Content-addressed blobs, and the sandboxes that trees of them are laid out in.

mod blobs;
mod root;
mod workspace;

pub use blobs::{BlobWriter, Store};
pub use root::Root;
pub use workspace::Workspace;
