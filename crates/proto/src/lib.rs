//! The wire types of `proto/farm.proto`, the sockets that carry them, and the transfer of blobs.

mod address;
mod dialer;
pub mod limits;
pub mod release;
mod socket;
mod token;
pub mod transfer;
pub mod webhook;

pub use address::{Address, Tcp};
pub use dialer::{Client, Dialer};
use perfsect_model::Digest;
pub use release::VERSION;
use serde::{Serialize, de::DeserializeOwned};
pub use socket::Socket;
pub use token::Token;
use tonic::{Code, Status};

pub mod wire {
    tonic::include_proto!("perfsect.v1");

    /// For gRPC reflection.
    pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("farm");
}

/// Each end of a connection pings the other after a quarter of this, and gives it up after all of
/// it. That is what ends the leases of a worker that is cut off.
pub const SILENCE: std::time::Duration = std::time::Duration::from_secs(40);

/// For TLS at both ends. rustls deprecates ring for its lack of post-quantum key exchange, but it is
/// much the smaller build, and perfsect must build on small boards too.
#[allow(deprecated)]
pub fn cryptography() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// Whether the coordinator said no, as opposed to being lost. Asking again at once will not help.
pub fn is_refusal(status: &Status) -> bool {
    use Code::*;
    // A status has a source only if it comes from the transport, not from the coordinator.
    std::error::Error::source(status).is_none()
        && matches!(
            status.code(),
            Unauthenticated
                | PermissionDenied
                | FailedPrecondition
                | ResourceExhausted
                | OutOfRange
                | Unimplemented
        )
}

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
        if self.digests.len() > limits::DIGESTS {
            let max = limits::DIGESTS;
            return Err(Status::out_of_range(format!("a call may name {max} digests; split it")));
        }
        self.digests.iter().map(|bytes| digest(bytes)).collect()
    }
}

impl FromIterator<Digest> for wire::Digests {
    fn from_iter<I: IntoIterator<Item = Digest>>(digests: I) -> Self {
        Self { digests: digests.into_iter().map(|digest| digest.0.to_vec()).collect() }
    }
}
