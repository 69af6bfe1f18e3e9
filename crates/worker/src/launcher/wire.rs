//! What passes between a worker and its launcher.
//!
//! A run leaves the processor's caches cold, and then even a line of JSON costs tens of
//! microseconds. So a command that is repeated, and one that succeeds, need none.

use std::{
    io::{self, BufRead, Read},
    time::Duration,
};

use super::{End, Finished, Launch};

/// How many commands a launcher can repeat: the two variants of a pair.
pub const REMEMBERED: usize = 2;

pub enum Order<L> {
    /// Run this, and if there is a slot, remember it there.
    Launch(L, Option<u8>),
    Repeat(u8),
    Abort,
}

const NO_SLOT: u8 = u8::MAX;

impl Order<&Launch> {
    pub fn encode(&self) -> io::Result<Vec<u8>> {
        Ok(match *self {
            Self::Launch(launch, slot) => {
                [&[b'L', slot.unwrap_or(NO_SLOT)], &serde_json::to_vec(launch)?[..], b"\n"].concat()
            }
            Self::Repeat(slot) => vec![b'R', slot],
            Self::Abort => vec![b'A', NO_SLOT],
        })
    }
}

impl Order<Launch> {
    /// None once the worker has gone.
    pub fn read(from: &mut impl BufRead) -> io::Result<Option<Self>> {
        let mut head = [0; 2];
        match from.read_exact(&mut head) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            read => read?,
        }
        Ok(Some(match head {
            [b'L', slot] => {
                let mut json = Vec::new();
                from.read_until(b'\n', &mut json)?;
                Self::Launch(serde_json::from_slice(&json)?, (slot != NO_SLOT).then_some(slot))
            }
            [b'R', slot] => Self::Repeat(slot),
            _ => Self::Abort,
        }))
    }
}

/// Five numbers. The last is the length of the JSON of its end, which follows unless it succeeded.
impl Finished {
    pub(super) fn encode(&self) -> io::Result<Vec<u8>> {
        let end =
            if self.end == End::SUCCESS { Vec::new() } else { serde_json::to_vec(&self.end)? };
        let [wall, cpu] = [self.wall, self.cpu].map(|time| time.as_nanos() as u64);
        let numbers = [wall, cpu, self.peak_bytes, self.is_silent.into(), end.len() as u64];
        Ok([numbers.map(u64::to_ne_bytes).as_flattened(), &end].concat())
    }

    pub(super) fn read(from: &mut impl Read) -> io::Result<Self> {
        let mut numbers = [[0; 8]; 5];
        from.read_exact(numbers.as_flattened_mut())?;
        let [wall, cpu, peak_bytes, is_silent, length] = numbers.map(u64::from_ne_bytes);
        let end =
            if length == 0 { End::SUCCESS } else { serde_json::from_reader(from.take(length))? };
        let [wall, cpu] = [wall, cpu].map(Duration::from_nanos);
        Ok(Self { end, wall, cpu, peak_bytes, is_silent: is_silent != 0 })
    }
}
