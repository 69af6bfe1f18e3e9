//! What a run uses outside its sandbox that another run could use at the same time.
//!
//! Without namespaces nothing can give a run a `/tmp` or a port of its own, and what it shares may
//! be meant for a program outside. So such runs take turns.

use std::{
    fs,
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
};

use perfsect_model::task::Sharing;
use perfsect_toolchain::trace::{Accesses, Endpoint};

/// Writing to these tells no other run anything.
const PRIVATE: [&str; 11] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
    "/dev/fd",
    "/dev/stdout",
    "/dev/stderr",
];

/// The C library asks these about users and hosts, and logs to them.
const SERVICES: [&str; 5] =
    ["/var/run/nscd", "/run/nscd", "/run/systemd", "/var/lib/sss", "/dev/log"];
const DNS: u16 = 53;

/// The kernel's numbers for file systems that no other host can have mounted.
const LOCAL_FILE_SYSTEMS: [(&str, u32); 11] = [
    ("tmpfs", 0x0102_1994),
    ("ramfs", 0x8584_58f6),
    ("hugetlbfs", 0x9584_58f6),
    ("overlay", 0x794c_7630),
    ("ext4", 0xef53),
    ("xfs", 0x5846_5342),
    ("btrfs", 0x9123_683e),
    ("f2fs", 0xf2f5_2010),
    ("zfs", 0x2fc1_2fc1),
    ("proc", 0x9fa0),
    ("sysfs", 0x6265_6572),
];

/// `own` is the directory that holds the run's sandbox and its output.
pub fn of(accesses: &Accesses, own: &Path) -> Sharing {
    let own = resolved(own);
    let files = accesses.written.iter().map(|path| of_file(path, &own));
    let endpoints = accesses.endpoints.iter().map(|endpoint| of_endpoint(endpoint, &own));
    files.chain(endpoints).max().unwrap_or_default()
}

fn of_endpoint(endpoint: &Endpoint, own: &Path) -> Sharing {
    match endpoint {
        Endpoint::Port(_) | Endpoint::KernelName => Sharing::Host,
        Endpoint::Peer(peer) if peer.port() == DNS => Sharing::Nothing,
        Endpoint::Peer(peer) if peer.ip().is_loopback() || peer.ip().is_unspecified() => {
            Sharing::Host
        }
        Endpoint::Peer(_) => Sharing::Pool,
        Endpoint::PeerSocket(path) if SERVICES.iter().any(|service| path.starts_with(service)) => {
            Sharing::Nothing
        }
        Endpoint::OwnSocket(path) | Endpoint::PeerSocket(path) => of_file(path, own),
    }
}

fn of_file(path: &Path, own: &Path) -> Sharing {
    let is_of_a_process = |path: &Path| path.starts_with("/proc") && !path.starts_with("/proc/sys");
    let is_private = |path: &Path| {
        path.starts_with(own)
            || is_of_a_process(path)
            || PRIVATE.iter().any(|p| path.starts_with(p))
    };
    // Links such as /dev/stdout lead elsewhere for us than for the run.
    let real =
        if is_private(path) && !path.starts_with(own) { path.into() } else { resolved(path) };
    // `mkdir -p` tries to make each directory on its way.
    if is_private(&real) || own.starts_with(&real) {
        return Sharing::Nothing;
    }
    let is_device = fs::metadata(&real).is_ok_and(|file| file.file_type().is_char_device());
    let kind = real.ancestors().find_map(|path| rustix::fs::statfs(path).ok()).map(|fs| fs.f_type);
    let is_local =
        LOCAL_FILE_SYSTEMS.iter().any(|(_, local)| kind.map(|k| k as u32) == Some(*local));
    if is_device || is_local { Sharing::Host } else { Sharing::Pool }
}

/// Through every symlink, though the file may be gone by now.
fn resolved(path: &Path) -> PathBuf {
    let through = |existing: &Path| {
        Some(fs::canonicalize(existing).ok()?.join(path.strip_prefix(existing).ok()?))
    };
    let real = path.ancestors().find_map(through).unwrap_or_else(|| path.into());
    // What is still a symlink dangles.
    fs::read_link(&real).map_or(real.clone(), |target| real.with_file_name(target))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_server_is_shared_by_all_who_reach_it_unless_it_only_resolves_names() {
        let peers = ["192.0.2.1:53", "[::1]:5432", "192.0.2.1:5432"];
        let of =
            |peer: &str| of_endpoint(&Endpoint::Peer(peer.parse().unwrap()), Path::new("/own"));
        assert_eq!(peers.map(of), [Sharing::Nothing, Sharing::Host, Sharing::Pool]);
    }

    #[test]
    fn a_file_is_shared_if_it_lies_outside_however_it_is_reached() {
        let top = tempfile::tempdir().unwrap();
        let own = top.path().join("own");
        fs::create_dir(&own).unwrap();
        symlink(top.path(), own.join("data")).unwrap();
        symlink(top.path().join("gone"), own.join("dangling")).unwrap();
        symlink("/dev/null", own.join("null")).unwrap();
        let is_shared = |path: &str| of_file(&own.join(path), &own) != Sharing::Nothing;
        for path in ["out", "..", "new/out", "null", "/dev/null", "/dev/stderr", "/proc/self/comm"]
        {
            assert!(!is_shared(path), "{path}");
        }
        for path in ["../out", "data/out", "data/new/out", "dangling", "/dev/shm/out"] {
            assert!(is_shared(path), "{path}");
        }
    }
}
