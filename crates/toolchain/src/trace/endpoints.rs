//! The system calls that name something other than a file which any process of the host can use.

use std::{
    net::{IpAddr, SocketAddr},
    path::PathBuf,
};

use libc::{c_int, c_long};
use serde::{Deserialize, Serialize};

use super::Tracee;

pub const CALLS: [c_long; 6] = [
    libc::SYS_bind,
    libc::SYS_connect,
    libc::SYS_shmget,
    libc::SYS_semget,
    libc::SYS_msgget,
    libc::SYS_mq_open,
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Endpoint {
    /// One that the process chose itself, and bound.
    Port(u16),
    /// What it connected to.
    Peer(SocketAddr),
    /// A Unix socket that it bound.
    OwnSocket(PathBuf),
    /// One that it connected to, or tried to.
    PeerSocket(PathBuf),
    /// A System V key, a message queue or an abstract socket.
    KernelName,
}

/// What a call asks for, if it is one of [`CALLS`] and names anything.
pub fn named(tracee: Tracee, number: c_long, arguments: &[u64; 6]) -> Option<Endpoint> {
    match number {
        libc::SYS_bind | libc::SYS_connect => {
            let mut bytes = [0; size_of::<libc::sockaddr_storage>()];
            let bytes = bytes.get_mut(..arguments[2] as u32 as usize)?;
            tracee.read(arguments[1], bytes)?;
            socket(tracee, bytes, number == libc::SYS_bind)
        }
        libc::SYS_shmget | libc::SYS_semget | libc::SYS_msgget => {
            (arguments[0] as libc::key_t != libc::IPC_PRIVATE).then_some(Endpoint::KernelName)
        }
        libc::SYS_mq_open => Some(Endpoint::KernelName),
        _ => None,
    }
}

/// `address` is a `sockaddr`.
fn socket(tracee: Tracee, address: &[u8], binds: bool) -> Option<Endpoint> {
    let (family, rest) = address.split_first_chunk()?;
    let host = match c_int::from(u16::from_ne_bytes(*family)) {
        libc::AF_INET => IpAddr::from(*rest.get(2..)?.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*rest.get(6..)?.first_chunk::<16>()?).to_canonical(),
        libc::AF_UNIX if *rest.first()? == 0 => return Some(Endpoint::KernelName),
        libc::AF_UNIX => {
            let name = String::from_utf8_lossy(rest.split(|byte| *byte == 0).next()?);
            let path = std::fs::read_link(format!("/proc/{}/cwd", tracee.id())).ok()?.join(&*name);
            let path = PathBuf::from(&*path.to_string_lossy());
            return Some(if binds {
                Endpoint::OwnSocket(path)
            } else {
                Endpoint::PeerSocket(path)
            });
        }
        _ => return None,
    };
    match u16::from_be_bytes(*rest.first_chunk()?) {
        0 => None,
        port if binds => Some(Endpoint::Port(port)),
        port => Some(Endpoint::Peer(SocketAddr::new(host, port))),
    }
}
