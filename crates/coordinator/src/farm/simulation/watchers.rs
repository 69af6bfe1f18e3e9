//! When an embedded farm takes an investigation's client for gone.

use tokio::sync::mpsc;

use super::*;
use crate::{FarmKind, farm::Farm};

/// After Ctrl-C a client drops its watch, and watches again for the evidence. Interrupting its
/// investigation in between would lose that evidence.
#[test]
fn an_investigation_is_interrupted_only_after_some_time_without_a_watcher() {
    let (_directory, journal, store) = storage();
    let id = journal.begin(&plain_spec(), None).unwrap();
    let mut farm =
        Farm::new(journal.clone(), store, FarmKind::Embedded, Default::default()).unwrap();
    let (watcher, events) = mpsc::unbounded_channel();
    farm.handle(Duration::ZERO, Message::Watch(id.clone(), watcher, oneshot::channel().0)).unwrap();
    let mut state_at = |seconds| {
        farm.handle(Duration::from_secs(seconds), Message::Tick).unwrap();
        journal.summary(&id).unwrap().unwrap().state
    };
    assert_eq!(state_at(60), State::Running);
    drop(events);
    // A slow disk has held up this tick, and the watcher may have left just before it.
    assert_eq!(state_at(70), State::Running);
    assert_eq!(state_at(71), State::Running);
    assert_eq!(state_at(73), State::Stopped);
}
