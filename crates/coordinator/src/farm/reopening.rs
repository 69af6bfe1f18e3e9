//! Carries on after a restart. Long journals take seconds to read, so the farm serves between them.

use std::time::{Duration, Instant};

use anyhow::Result;
use perfsect_model::{Event, status::State};

use super::{Farm, Message, RETURN_PATIENCE, unreadable};
use crate::journal::is_transient;

/// No further journal is begun after this long, until the next tick.
const TIME_SLICE: Duration = Duration::from_millis(500);

impl Farm {
    pub(super) fn wake_some(&mut self) -> Result<()> {
        let began = Instant::now();
        while began.elapsed() < TIME_SLICE
            && let Some(id) = self.dormant.pop_front()
        {
            self.wake(&id)?;
        }
        Ok(())
    }

    /// The investigation that a request is about goes first.
    pub(super) fn wake_for(&mut self, message: &Message) -> Result<()> {
        let summary = match message {
            _ if self.dormant.is_empty() => return Ok(()),
            Message::Watch(name, ..) | Message::Cancel(name, _) | Message::Resume(name, ..) => {
                self.journal.summary(name)
            }
            Message::Submit(submission, _) => self.journal.begun(submission.key),
            _ => return Ok(()),
        };
        // If its record cannot be read, the request itself will say so.
        let place = |id: String| self.dormant.iter().position(|dormant| *dormant == id);
        let place = summary.ok().flatten().and_then(|summary| place(summary.id));
        place.and_then(|place| self.dormant.remove(place)).map_or(Ok(()), |id| self.wake(&id))
    }

    fn wake(&mut self, id: &str) -> Result<()> {
        self.awaits_workers_until = self.now + RETURN_PATIENCE;
        let error = match self.open(id) {
            Ok(owner) => {
                // Its client attached before the restart, so there is no first client to wait for.
                self.running
                    .get_mut(&owner)
                    .into_iter()
                    .for_each(|one| one.has_been_watched = true);
                return Ok(());
            }
            Err(error) => error,
        };
        let state = if is_transient(&error) { State::Stopped } else { State::Failed };
        let ending = Event::Failed(unreadable(error).message().into());
        self.journal.set_state(id, state, Some(&ending))
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;
    use crate::{
        FarmKind,
        farm::simulation::{plain_spec, storage},
    };

    #[test]
    fn a_dormant_investigation_wakes_for_a_request_or_else_at_a_tick() {
        let (_directory, journal, store) = storage();
        let mut farm =
            Farm::new(journal.clone(), store, FarmKind::Pool, Default::default()).unwrap();
        farm.dormant = [(); 2].map(|()| journal.begin(&plain_spec(), None).unwrap()).into();
        farm.handle(Duration::ZERO, Message::Cancel("2".into(), oneshot::channel().0)).unwrap();
        assert_eq!(journal.summary("2").unwrap().unwrap().state, State::Stopped);
        assert_eq!((farm.dormant.len(), farm.running.len()), (1, 0));
        farm.handle(Duration::ZERO, Message::Tick).unwrap();
        assert_eq!((farm.dormant.len(), farm.running.len()), (0, 1));
    }
}
