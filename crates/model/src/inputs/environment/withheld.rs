//! What is stored in place of a value, and how the value is put back.
//!
//! Within a variable's text, a [`Withheld`] lies between two NULs. No real value has one, so none
//! is mistaken for it, and no program can be started with one that was not put back.

use std::{
    collections::BTreeMap,
    fmt,
    ops::Range,
    sync::{Arc, Mutex, MutexGuard},
};

use serde::{Deserialize, Serialize};

use crate::{ROOT, TREE};

const FENCE: char = '\0';

/// Half of a digest, so that it is not taken for the name of a blob.
const TAG_DIGITS: usize = 32;

/// Known to one state directory alone, so that a guess cannot be checked against a backup.
pub struct Key(pub [u8; 32]);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Withheld {
    /// The embedded farm has it in memory, from its client.
    InMemory {
        /// A keyed digest, so that a build with another value has another cache key.
        tag: String,
        /// The bytes of the value that lie between its paths to the user's tree.
        parts: Vec<Range<usize>>,
    },
    /// No worker of a pool gets it, so its value decides nothing.
    FromPool,
    /// It is not UTF-8, so no build can be given it.
    NotText,
    /// It stands for no text, and comes first in a variable that a command must not go without.
    Needed,
}

impl Withheld {
    /// Stored text that a command must not go without.
    pub fn needed(stored: &str) -> String {
        format!("{}{stored}", Self::Needed)
    }

    /// The first in a variable's stored text.
    pub fn within(stored: &str) -> Option<Self> {
        serde_json::from_str(stored.split(FENCE).nth(1)?).ok()
    }
}

/// Its stored text.
impl fmt::Display for Withheld {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{FENCE}{}{FENCE}", serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

/// Withheld values by their tags. Clones share them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Values(Arc<Mutex<BTreeMap<String, String>>>);

impl Values {
    /// Keeps a value, and returns what stands for `relocated`, in which its paths lead to the copy
    /// of the tree. The tag is of the value as the shell has it, since `resume` knows of no tree.
    pub fn withhold(&self, key: &Key, name: &str, value: &str, relocated: &str) -> Withheld {
        let hash = blake3::keyed_hash(&key.0, format!("{name}={value}").as_bytes());
        let tag = hash.to_hex()[..TAG_DIGITS].to_owned();
        self.lock().insert(tag.clone(), value.to_owned());
        let mut end = 0;
        let mut place = |part: &str| {
            let start = end + value[end..].find(part).expect("relocating only replaces paths");
            end = start + part.len();
            start..end
        };
        let parts = match value == relocated {
            // Its length is nobody's business either.
            true => Vec::new(),
            false => relocated.split(&tree()).map(&mut place).collect(),
        };
        Withheld::InMemory { tag, parts }
    }

    pub fn add(&self, more: &Self) {
        let more = more.lock().clone();
        self.lock().extend(more);
    }

    /// A variable's stored text with its values put back. None if one of them is not here.
    pub fn reveal(&self, stored: &str) -> Option<String> {
        let piece = |(index, text): (usize, &str)| match index % 2 {
            0 => Some(text.to_owned()),
            _ => self.value_of(serde_json::from_str(text).ok()?),
        };
        stored.split(FENCE).enumerate().map(piece).collect()
    }

    fn value_of(&self, withheld: Withheld) -> Option<String> {
        let Withheld::InMemory { tag, parts } = withheld else {
            return (withheld == Withheld::Needed).then(String::new);
        };
        let value = self.lock().get(&tag)?.clone();
        let parts: Vec<&str> =
            parts.into_iter().map(|part| value.get(part)).collect::<Option<_>>()?;
        Some(if parts.is_empty() { value } else { parts.join(&tree()) })
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        self.0.lock().expect("no panic under this lock")
    }
}

fn tree() -> String {
    format!("{ROOT}/{TREE}")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const KEY: Key = Key([1; 32]);

    #[test]
    fn what_is_stored_depends_on_the_value_and_the_key_and_shows_neither() {
        let stored = |key, value| Values::default().withhold(key, "A", value, value).to_string();
        assert_eq!(stored(&KEY, "hunter2"), stored(&KEY, "hunter2"));
        assert_ne!(stored(&KEY, "hunter2"), stored(&KEY, "hunter3"));
        assert_ne!(stored(&KEY, "hunter2"), stored(&Key([2; 32]), "hunter2"));
        assert!(!stored(&KEY, "hunter2").contains("hunter"));
        assert_eq!(Values::default().reveal(&stored(&KEY, "hunter2")), None);
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]

        #[test]
        fn a_later_client_that_knows_no_tree_can_give_the_relocated_value(
            parts in prop::collection::vec("[/tré ]{0,3}", 1..4),
        ) {
            let (value, relocated) = (parts.join("/t/r"), parts.join(&tree()));
            let stored = Values::default().withhold(&KEY, "A", &value, &relocated);
            let later = Values::default();
            later.withhold(&KEY, "A", &value, &value);
            prop_assert_eq!(later.reveal(&format!("<{stored}>")), Some(format!("<{relocated}>")));
        }
    }
}
