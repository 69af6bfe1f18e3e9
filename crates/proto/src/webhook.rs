//! The signatures of webhooks: GitHub's, GitLab's older token, and those of Standard Webhooks,
//! which GitLab's signing token and perfsect's own notifications use.

use std::{
    str::FromStr,
    time::{Duration, SystemTime},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::hmac::{self, HMAC_SHA256, Key};

pub const ID: &str = "webhook-id";
pub const TIMESTAMP: &str = "webhook-timestamp";
pub const SIGNATURE: &str = "webhook-signature";
const GITHUB_SIGNATURE: &str = "x-hub-signature-256";
const GITLAB_TOKEN: &str = "x-gitlab-token";

/// Marks a secret whose key is the base64 after it.
const ENCODED: &str = "whsec_";

/// Anyone can try signatures at will, so a secret must not be guessable.
const SHORTEST: usize = 16;

/// How far a signed time may be from ours.
const TOLERANCE: Duration = Duration::from_secs(5 * 60);

/// What a sender and a receiver share.
#[derive(Clone)]
pub struct Secret {
    text: String,
    standard: Key,
}

impl FromStr for Secret {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let key = match text.strip_prefix(ENCODED) {
            Some(encoded) => {
                BASE64_STANDARD.decode(encoded).or(Err("expected base64 after whsec_"))?
            }
            None => text.into(),
        };
        if key.len() < SHORTEST || text.contains('\n') {
            return Err(
                "expected one line of at least 16 characters; `openssl rand -hex 32` makes one",
            );
        }
        Ok(Self { text: text.into(), standard: Key::new(HMAC_SHA256, &key) })
    }
}

impl Secret {
    /// The value of the header [`SIGNATURE`].
    pub fn sign(&self, id: &str, timestamp: &str, body: &[u8]) -> String {
        let tag = hmac::sign(&self.standard, &signed(id, timestamp, body));
        format!("v1,{}", BASE64_STANDARD.encode(tag))
    }

    /// Only the strongest proof that a request offers counts. `header` looks one up by its name.
    pub fn verify<'h>(
        &self,
        header: impl Fn(&str) -> Option<&'h str>,
        body: &[u8],
        now: SystemTime,
    ) -> Result<(), &'static str> {
        let plain = Key::new(HMAC_SHA256, self.text.as_bytes());
        let is_right = if let Some(signatures) = header(SIGNATURE) {
            let (id, timestamp) = header(ID).zip(header(TIMESTAMP)).unwrap_or_default();
            let now = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
            if !timestamp.parse().is_ok_and(|sent| now.abs_diff(sent) <= TOLERANCE.as_secs()) {
                return Err("its timestamp is over five minutes from this host's clock");
            }
            let expected = self.sign(id, timestamp, body);
            signatures.split(' ').any(|signature| is_same(&plain, signature, &expected))
        } else if let Some(signature) = header(GITHUB_SIGNATURE) {
            let tag = signature.strip_prefix("sha256=").and_then(|tag| hex::decode(tag).ok());
            tag.is_some_and(|tag| hmac::verify(&plain, body, &tag).is_ok())
        } else if let Some(token) = header(GITLAB_TOKEN) {
            is_same(&plain, token, &self.text)
        } else {
            return Err("it is not signed; give the webhook the recipe's secret");
        };
        is_right.then_some(()).ok_or("its signature does not match the recipe's secret")
    }
}

fn signed(id: &str, timestamp: &str, body: &[u8]) -> Vec<u8> {
    [format!("{id}.{timestamp}.").as_bytes(), body].concat()
}

/// Compares in constant time.
fn is_same(key: &Key, given: &str, expected: &str) -> bool {
    hmac::verify(key, given.as_bytes(), hmac::sign(key, expected.as_bytes()).as_ref()).is_ok()
}

#[cfg(test)]
mod tests {
    use perfsect_testing::{damaged, seeded};
    use proptest::prelude::*;

    use super::*;

    fn check(
        secret: &str,
        headers: &[(&str, &str)],
        body: &str,
        now: u64,
    ) -> Result<(), &'static str> {
        let header = |name: &str| headers.iter().find(|(n, _)| *n == name).map(|(_, value)| *value);
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(now);
        secret.parse::<Secret>()?.verify(header, body.as_bytes(), now)
    }

    /// The example in GitHub's "Validating webhook deliveries".
    #[test]
    fn githubs_example_holds_and_nothing_near_it() {
        let secret = "It's a Secret to Everybody\r\n";
        let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        assert_eq!(check(secret, &[(GITHUB_SIGNATURE, signature)], "Hello, World!", 0), Ok(()));
        assert!(check(secret, &[(GITHUB_SIGNATURE, signature)], "Hello, World?", 0).is_err());
        for cut in [&signature[..69], "sha256=", ""] {
            assert!(check(secret, &[(GITHUB_SIGNATURE, cut)], "Hello, World!", 0).is_err());
        }
        assert!(check(secret, &[], "", 0).unwrap_err().contains("not signed"));
        assert_eq!(check(secret, &[(GITLAB_TOKEN, secret.trim())], "", 0), Ok(()));
        assert!(check(secret, &[(GITLAB_TOKEN, "It's a Secret")], "", 0).is_err());
        assert!(check("short", &[(GITLAB_TOKEN, "short")], "", 0).unwrap_err().contains("16"));
    }

    /// The test vector of the Standard Webhooks libraries.
    #[test]
    fn the_standard_example_holds_for_five_minutes() {
        let (secret, sent) = (format!("{ENCODED}MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"), 1614265330);
        let headers = [
            (ID, "msg_p5jXN8AQM9LWM0D4loKWxJek"),
            (TIMESTAMP, "1614265330"),
            (SIGNATURE, "v1,AAAA v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="),
        ];
        let body = r#"{"test": 2432232314}"#;
        assert_eq!(check(&secret, &headers, body, sent + 300), Ok(()));
        assert!(check(&secret, &headers, body, sent + 301).unwrap_err().contains("timestamp"));
        assert!(check(&secret, &headers, "{}", sent).is_err());
        assert!(check(&secret, &headers[1..], body, sent).is_err());
    }

    const BODY: &str = r#"{"ref": "main"}"#;

    proptest! {
        #![proptest_config(seeded(128))]

        #[test]
        fn a_signature_holds_for_its_own_message_alone(
            secret in "[ -~]{0,9}[0-9a-f]{16}|whsec_[A-Za-z0-9+/]{24}",
            body in damaged(BODY),
            time in damaged("1000"),
        ) {
            let signature = secret.parse::<Secret>().unwrap().sign("id", "1000", BODY.as_bytes());
            let holds = |time, body| {
                check(&secret, &[(ID, "id"), (TIMESTAMP, time), (SIGNATURE, &signature)], body, 1000).is_ok()
            };
            prop_assert_eq!(holds("1000", &body), body == BODY);
            prop_assert_eq!(holds(&time, BODY), time == "1000");
        }
    }
}
