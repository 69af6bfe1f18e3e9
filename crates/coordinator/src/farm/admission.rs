//! The requests that a farm has no room for just now.

use std::sync::Arc;

use perfsect_model::status::State;
use perfsect_proto::limits;
use tonic::Status;

use super::{Farm, Message};

impl Farm {
    /// Answers a message that must be refused, and gives any other back.
    pub(super) fn admit(&self, message: Message) -> Option<Message> {
        let refusal = match &message {
            // Only one that is new or stopped begins to run.
            Message::Submit(submission, _) => match self.journal.begun(submission.key) {
                Ok(Some(earlier)) if earlier.state != State::Stopped => Ok(()),
                _ => self.room_to_run(),
            },
            Message::Resume(name, ..) => match self.journal.summary(name) {
                Ok(Some(earlier)) if earlier.state == State::Stopped => self.room_to_run(),
                _ => Ok(()),
            },
            Message::Collect(..) | Message::Export(_) if self.is_exporting() => Err(
                Status::failed_precondition("an export is under way; try again when it has ended"),
            ),
            _ => Ok(()),
        };
        match (message, refusal) {
            (Message::Submit(_, answer) | Message::Resume(_, _, answer), Err(refusal)) => {
                _ = answer.send(Err(refusal));
            }
            (Message::Collect(_, answer), Err(refusal)) => _ = answer.send(Err(refusal)),
            (Message::Export(answer), Err(refusal)) => _ = answer.send(Err(refusal)),
            (message, _) => return Some(message),
        }
        None
    }

    pub(super) fn is_exporting(&self) -> bool {
        Arc::strong_count(&self.exporting) > 1
    }

    fn room_to_run(&self) -> Result<(), Status> {
        if self.running.len() + self.dormant.len() >= limits::RUNNING {
            return Err(Status::resource_exhausted(format!(
                "{} investigations are running, the limit; wait for one to end, or cancel one",
                limits::RUNNING
            )));
        }
        self.store.check_room(0).map_err(|full| Status::resource_exhausted(full.to_string()))
    }
}
