//! Picks a workaround. Each candidate is screened cheaply, and the best are then proven on the
//! whole program or build.

use futures::{Stream, StreamExt};

/// How many candidates may fail their proof before the search gives up.
const MAX_PROOFS: usize = 3;

/// The first candidate that `prove` accepts, with its proof.
///
/// `screening` gives each candidate with the part of the slowdown that it seems to win back, or
/// None for one that does not help. One with at least `good_enough` is tried at once. The others
/// wait until all are screened, and are then tried from the best down.
pub async fn first_proven<C, P>(
    mut screening: impl Stream<Item = Option<(f64, C)>> + Unpin,
    good_enough: f64,
    prove: impl AsyncFn(f64, &C) -> Option<P>,
) -> Option<(C, P)> {
    let mut partial = Vec::new();
    for _ in 0..MAX_PROOFS {
        let (part, candidate) = loop {
            match screening.next().await {
                Some(Some(screened)) if screened.0 >= good_enough => break screened,
                Some(other) => partial.extend(other),
                None => {
                    partial.sort_by(|a: &(f64, C), b| a.0.total_cmp(&b.0));
                    break partial.pop()?;
                }
            }
        };
        if let Some(proof) = prove(part, &candidate).await {
            return Some((candidate, proof));
        }
    }
    None
}
