//! Stored objects and programs, whatever form their code is in.

use std::io;

use anyhow::Context;
use perfsect_model::{Digest, build::Object, task::Layout};
use perfsect_objects::LinkerFileKind;
use perfsect_store::Store;

/// A file that cannot be looked into counts as identical only to the same bytes.
pub fn describe(store: &Store, blob: Digest) -> io::Result<Object> {
    let code = perfsect_objects::code_identity(&store.get(blob)?).map_or(blob, Digest);
    Ok(Object { blob, code })
}

/// Gives an object its place for a layout. Anything else stays as it is.
pub fn lay_out(bytes: Vec<u8>, name: &str, layout: Layout) -> anyhow::Result<Vec<u8>> {
    if layout == Layout::AS_BUILT
        || perfsect_objects::kind(&bytes) != Some(LinkerFileKind::Relocatable)
    {
        return Ok(bytes);
    }
    perfsect_objects::lay_out(&bytes, name, layout.0)
        .with_context(|| format!("cannot lay out {name}"))
}
