//! Which variables may be stored and shown, and what stands for the others.
//!
//! No name tells that a value is a secret, so every value is taken for one unless something shows
//! that it is not. Such a value is *withheld*: specs, tasks and recipes hold a [`Withheld`] in its
//! place, and the value itself is only ever in memory, among some process's [`Values`].

mod public;
mod withheld;

pub use public::{describes_session, is_distinct, is_public, is_public_setting, is_read_by_tools};
pub use withheld::{Key, Values, Withheld};

/// Leaves only the names of the variables that describe a session, for a key of the cache.
pub fn forget_session(environment: &mut super::Environment) {
    for (_, value) in environment.iter_mut().filter(|(name, _)| describes_session(name)) {
        // No real value reads so, so this is never the key of a build that used one.
        *value = "\0".into();
    }
}

/// Whether a variable's directory stays where it is, even inside the user's tree. The tree may hold
/// the home directory, with caches and toolchains that are better not copied.
pub fn names_a_home(name: &str) -> bool {
    name.ends_with("HOME")
}

/// In each message about a withheld value that an investigation needs and no longer has.
pub const NOT_STORED: &str = "may be a secret, so it was not stored";
