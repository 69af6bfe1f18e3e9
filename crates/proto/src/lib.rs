//! The wire types of `proto/farm.proto`, the sockets that carry them, and the transfer of blobs.

mod socket;
pub mod transfer;

use perfsect_model::Digest;
use serde::{Serialize, de::DeserializeOwned};
pub use socket::{Address, Client};
use tonic::Status;

pub mod wire {
    tonic::include_proto!("perfsect.v1");
}

/// The largest message. The description of a build with 100,000 units takes about 50 MB.
pub const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// Each end of a connection pings the other this often, and gives it up after so long a silence.
/// That is what ends the leases of a worker that is cut off.
pub const HEARTBEAT: std::time::Duration = std::time::Duration::from_secs(10);
pub const SILENCE: std::time::Duration = std::time::Duration::from_secs(30);

/// Workers must run this release, because cached results depend on it.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn encode(document: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(document).expect("model types serialise")
}

pub fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T, Status> {
    serde_json::from_slice(json).map_err(|error| {
        Status::invalid_argument(format!(
            "cannot read a message ({error}); use the same release of perfsect on both ends"
        ))
    })
}

pub fn digest(bytes: &[u8]) -> Result<Digest, Status> {
    bytes.try_into().map(Digest).map_err(|_| Status::invalid_argument("a digest is 32 bytes"))
}

impl wire::Digests {
    pub fn parse(&self) -> Result<Vec<Digest>, Status> {
        self.digests.iter().map(|bytes| digest(bytes)).collect()
    }
}

impl FromIterator<Digest> for wire::Digests {
    fn from_iter<I: IntoIterator<Item = Digest>>(digests: I) -> Self {
        Self { digests: digests.into_iter().map(|digest| digest.0.to_vec()).collect() }
    }
}
