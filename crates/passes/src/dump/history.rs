//! What is remembered of a function between its dumps: enough to tell a change, and where a
//! pattern comes and goes.

use std::collections::HashSet;

use xxhash_rust::xxh3::Xxh3;

use super::{Piece, PieceForm, SightingKind};

/// Hashes of a piece and of each of its blocks. The numbers of metadata and attribute groups are
/// left out, since they shift when some other function changes.
#[derive(Default)]
pub(super) struct TextHash {
    whole: Xxh3,
    block: Option<Xxh3>,
    blocks: Vec<u64>,
}

impl TextHash {
    pub fn add(&mut self, text: &[u8]) {
        let mut kept = Vec::new();
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            let mut in_number = false;
            kept.clear();
            kept.extend(line.iter().filter(|&&byte| {
                let dropped = in_number && byte.is_ascii_digit();
                in_number = dropped || byte == b'!' || byte == b'#';
                !dropped
            }));
            self.whole.update(&kept);
            if line.starts_with(b"  ") {
                self.block.get_or_insert_default().update(&kept);
            } else {
                self.end_block();
            }
        }
    }

    fn end_block(&mut self) {
        self.blocks.extend(self.block.take().map(|block| block.digest()));
    }
}

#[derive(Default)]
pub(super) struct FunctionHistory {
    whole: Option<u64>,
    blocks: HashSet<u64>,
    /// Loop passes have been dumped, or seen to change something, since the last whole dump.
    loops: bool,
    matches: Option<bool>,
    appeared: bool,
    disappeared: bool,
}

impl FunctionHistory {
    /// Whether the piece differs from what was last seen of the function.
    pub fn changed(&mut self, piece: &Piece, mut digest: TextHash) -> bool {
        digest.end_block();
        if piece.form == PieceForm::Loop {
            let known = self.blocks.len();
            self.blocks.extend(digest.blocks);
            return piece.known_change || self.blocks.len() > known;
        }
        self.blocks = digest.blocks.into_iter().collect();
        let whole = Some(digest.whole.digest());
        std::mem::replace(&mut self.whole, whole) != whole
    }

    /// Notes a piece that is kept. True if what is new in it may be the work of a loop pass.
    pub fn follows_loops(&mut self, form: PieceForm) -> bool {
        std::mem::replace(&mut self.loops, form == PieceForm::Loop) && form != PieceForm::Loop
    }

    /// The first appearance and the first disappearance are events.
    pub fn sighting(&mut self, form: PieceForm, matches: bool) -> Option<SightingKind> {
        // A pattern that is not in one loop may be elsewhere in the function.
        if form == PieceForm::Loop && !matches {
            return None;
        }
        let (event, reported) = match (self.matches.replace(matches), matches) {
            (None, true) => (SightingKind::Present, &mut self.appeared),
            (Some(false), true) => (SightingKind::Appears, &mut self.appeared),
            (Some(true), false) => (SightingKind::Disappears, &mut self.disappeared),
            _ => return None,
        };
        (!std::mem::replace(reported, true)).then_some(event)
    }
}
