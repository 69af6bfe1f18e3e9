//! Content-addressed blobs, and the sandboxes that trees of them are laid out in.

mod blobs;
mod root;
mod user;
mod workspace;

pub use blobs::{BlobWriter, Store};
pub use root::Root;
pub use user::{Acting, User};
pub use workspace::Workspace;
