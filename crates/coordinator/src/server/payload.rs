//! The body of a push webhook.

use perfsect_model::history::CommitId;
use serde::Deserialize;
use tonic::Status;

/// GitHub and GitLab call these the same.
#[derive(Deserialize)]
struct Payload {
    #[serde(rename = "ref")]
    reference: String,
    before: String,
    after: String,
}

/// What a push did to a branch.
#[derive(Debug, PartialEq)]
pub enum BranchChange {
    Elsewhere,
    Deleted,
    Moved {
        /// None for a new branch.
        before: Option<CommitId>,
    },
}

impl BranchChange {
    pub fn read(body: &[u8], branch: &str) -> Result<Self, Status> {
        let Payload { reference, before, after } =
            serde_json::from_slice(body).map_err(|error| {
                Status::invalid_argument(format!(
                    "this is no push ({error}); set the content type to application/json"
                ))
            })?;
        if reference.strip_prefix("refs/heads/") != Some(branch) {
            return Ok(Self::Elsewhere);
        }
        let before = commit(before)?;
        Ok(commit(after)?.map_or(Self::Deleted, |_| Self::Moved { before }))
    }
}

/// None for the zeros that stand for no commit.
fn commit(hash: String) -> Result<Option<CommitId>, Status> {
    match [40, 64].contains(&hash.len()) && hash.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        true => Ok(hash.bytes().any(|byte| byte != b'0').then_some(hash)),
        false => Err(Status::invalid_argument("`before` and `after` must be commits' full hashes")),
    }
}

#[cfg(test)]
mod tests {
    use perfsect_testing::{damaged, seeded};
    use proptest::prelude::*;

    use super::*;

    fn push(before: &str, after: &str) -> String {
        let [before, after] = [before, after].map(|digit| digit.repeat(40));
        format!(
            r#"{{"after": "{after}", "ref": "refs/heads/main", "commits": [], "before": "{before}"}}"#
        )
    }

    #[test]
    fn zeros_stand_for_no_commit() {
        let read = |before, after, branch| {
            BranchChange::read(push(before, after).as_bytes(), branch).unwrap()
        };
        assert_eq!(read("a", "b", "main"), BranchChange::Moved { before: Some("a".repeat(40)) });
        assert_eq!(read("0", "b", "main"), BranchChange::Moved { before: None });
        assert_eq!(
            [read("a", "0", "main"), read("a", "b", "mai")],
            [BranchChange::Deleted, BranchChange::Elsewhere]
        );
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn only_a_whole_hash_gets_out_of_a_damaged_push(body in damaged(&push("a", "b"))) {
            match BranchChange::read(body.as_bytes(), "main") {
                Ok(BranchChange::Moved { before: Some(hash) }) => {
                    prop_assert!(hash.len() == 40 && hash.chars().all(|c| c.is_ascii_hexdigit()));
                }
                Ok(other) => prop_assert!(other == BranchChange::Elsewhere && !body.contains("\"refs/heads/main\"")),
                Err(refusal) => prop_assert_eq!(refusal.code(), tonic::Code::InvalidArgument),
            }
        }
    }
}
