//! Which releases of perfsect may talk to each other.

use semver::{Version, VersionReq};
use tonic::Status;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What a worker must have in common with its coordinator, because cached results depend on it.
pub fn with_revision() -> String {
    format!("{VERSION}+{}", perfsect_model::task::REVISION)
}

/// Each call names its caller's release here. Other gRPC tools send none, and are taken on trust.
pub const HEADER: &str = "perfsect-release";

/// A caller may be older than its coordinator, within one series. It may not be newer, because the
/// coordinator would silently ignore the options that it does not know.
pub fn check_caller(release: &str) -> Result<(), Status> {
    if release == VERSION || serves(VERSION, release) {
        return Ok(());
    }
    Err(Status::failed_precondition(format!(
        "this farm runs perfsect {VERSION}, which cannot serve release {release:.40}; install the \
         same release on both"
    )))
}

fn serves(coordinator: &str, caller: &str) -> bool {
    let series = Version::parse(caller).and_then(|caller| VersionReq::parse(&format!("^{caller}")));
    series.is_ok_and(|series| Version::parse(coordinator).is_ok_and(|ours| series.matches(&ours)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_may_be_older_within_a_series_and_never_newer() {
        assert!(serves("1.4.2", "1.0.0") && serves("0.3.2", "0.3.1"));
        for (coordinator, caller) in
            [("1.4.2", "1.5.0"), ("2.0.0", "1.9.0"), ("0.3.0", "0.2.9"), ("1.0.0", "*")]
        {
            assert!(!serves(coordinator, caller), "{coordinator} {caller}");
        }
    }
}
