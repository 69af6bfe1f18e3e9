//! Whose rights a thread has to files. On Linux, root can set that for each thread.

use std::{io, marker::PhantomData};

use nix::unistd::{setfsgid, setfsuid};
use serde::{Deserialize, Serialize};

/// No user or group has this number, so setting it only tells the present one.
const INVALID: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
}

/// Gives a thread its former rights back when it is dropped.
#[must_use]
pub struct Acting {
    former: Option<User>,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl User {
    /// The one whose rights the calling thread has.
    pub fn acting() -> Self {
        Self { uid: INVALID, gid: INVALID }.swap()
    }

    /// Makes the calling thread open and create files as this user.
    pub fn act(self) -> io::Result<Acting> {
        let former = Some(self.swap()).filter(|former| *former != self);
        let acting = Acting { former, _stays_on_its_thread: PhantomData };
        // Those calls report no errors.
        if Self::acting() == self {
            Ok(acting)
        } else {
            Err(io::ErrorKind::PermissionDenied.into())
        }
    }

    fn swap(self) -> Self {
        Self { gid: setfsgid(self.gid.into()).as_raw(), uid: setfsuid(self.uid.into()).as_raw() }
    }
}

impl Drop for Acting {
    fn drop(&mut self) {
        self.former.map(User::swap);
    }
}
