//! The list of tokens. It holds only their hashes, so reading it admits nobody.

use std::{fmt, fs, path::PathBuf, str::FromStr, time::SystemTime};

use anyhow::{Context, Result, ensure};
use perfsect_model::Digest;
use perfsect_proto::Token;
use serde::{Deserialize, Serialize};

use super::{Credentials, PRIVATE};

const LIST: &str = "tokens.json";
const LONGEST_NAME: usize = 64;

/// What a token's holder may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TokenRole {
    Read,
    /// Includes reading.
    Submit,
    Work,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub name: String,
    pub role: TokenRole,
    pub added: SystemTime,
    pub(crate) hash: Digest,
}

impl TokenRole {
    const ALL: [Self; 3] = [Self::Read, Self::Submit, Self::Work];
}

impl fmt::Display for TokenRole {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for TokenRole {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        let role = Self::ALL.into_iter().find(|role| role.to_string() == text);
        role.ok_or("expected read, submit or work")
    }
}

impl Credentials {
    pub(crate) fn list_path(&self) -> PathBuf {
        self.0.join(LIST)
    }

    pub fn grants(&self) -> Result<Vec<Grant>> {
        let path = self.list_path();
        let text = fs::read_to_string(&path).with_context(|| self.missing(&path))?;
        serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .with_context(|| format!("{} is not a list of tokens", path.display()))
    }

    /// The token is shown this once. It takes effect only if `deliver` succeeds.
    pub fn add_token(
        &self,
        name: &str,
        role: TokenRole,
        deliver: impl FnOnce(&Token) -> Result<()>,
    ) -> Result<()> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.@".contains(c);
        ensure!(
            (1..=LONGEST_NAME).contains(&name.len()) && name.chars().all(is_plain),
            "a token's name has up to {LONGEST_NAME} letters, digits and characters of -_.@"
        );
        let _lock = self.lock()?;
        let mut grants = self.grants()?;
        ensure!(
            grants.iter().all(|grant| grant.name != name),
            "there is a token called {name} already; revoke it, or choose another name"
        );
        let (token, grant) = new_token(name, role)?;
        deliver(&token)?;
        grants.push(grant);
        self.save(&grants)
    }

    pub fn revoke_token(&self, name: &str) -> Result<()> {
        let _lock = self.lock()?;
        let mut grants = self.grants()?;
        let revoked = grants.extract_if(.., |grant| grant.name == name).count();
        ensure!(revoked > 0, "there is no token called {name}; `perfsect token list` shows them");
        self.save(&grants)
    }

    /// Does nothing if there is a list, so a token that was revoked never comes back.
    pub(super) fn issue_first_tokens(&self) -> Result<bool> {
        if self.list_path().exists() {
            return Ok(false);
        }
        let mut grants = Vec::new();
        for role in TokenRole::ALL {
            let (token, grant) = new_token(&role.to_string(), role)?;
            self.write(&format!("{role}.token"), &format!("{}\n", token.reveal()), PRIVATE)?;
            grants.push(grant);
        }
        self.save(&grants).map(|()| true)
    }

    fn save(&self, grants: &[Grant]) -> Result<()> {
        self.write(LIST, &(serde_json::to_string_pretty(grants)? + "\n"), PRIVATE)
    }
}

fn new_token(name: &str, role: TokenRole) -> Result<(Token, Grant)> {
    let token = Token::generate()?;
    let grant = Grant { name: name.into(), role, added: SystemTime::now(), hash: token.hash() };
    Ok((token, grant))
}
