//! What a coordinator accepts. docs/reference/security.md states the same figures.

use std::time::Duration;

/// A task's description or result. That of a build with 100,000 units takes about 50 MB.
pub const MESSAGE_BYTES: usize = 256 << 20;

/// A spec holds a whole compile_commands.json, or the graph of half a million commits.
pub const SPEC_BYTES: usize = 128 << 20;

/// A chunk of a blob, or a list of digests.
pub const TRANSFER_BYTES: usize = 4 << 20;

/// GitHub sends no larger webhook, and GitLab by default none either.
pub const WEBHOOK_BYTES: usize = 25 << 20;

/// Of all webhooks that are arriving and have not been verified yet.
pub const UNVERIFIED_BYTES: usize = 128 << 20;

/// A track of a watch, without its older points.
pub const TRACK_BYTES: usize = 4 << 20;

/// Any other request.
pub const REQUEST_BYTES: usize = 64 << 10;

/// As large as a whole tree may be.
pub const BLOB_BYTES: u64 = 20 << 30;

/// Digests in one call.
pub const DIGESTS: usize = 100_000;

/// Investigations that run at once.
pub const RUNNING: usize = 256;

/// What a worker says about itself.
pub const HELLO_BYTES: usize = 16 << 10;

/// Calls with one token that reads or submits, after a burst of [`CALLS_AT_ONCE`].
pub const CALLS_A_SECOND: u32 = 50;
pub const CALLS_AT_ONCE: u32 = 500;

/// Calls that are open on one connection. A worker has up to one for each core, and one more.
pub const STREAMS: u32 = 1024;

/// Open connections over TCP.
pub const CONNECTIONS: usize = 10_000;

/// Connections from one address that have shown no valid token yet, and how long each may take.
pub const UNAUTHENTICATED: usize = 1024;
pub const TIME_TO_SHOW_TOKEN: Duration = Duration::from_secs(20);
