//! The pushes that wait for one recipe. The coordinator takes them in and keeps them; whoever
//! started it knows what the recipe does.

use std::sync::Arc;

use anyhow::Result;
use perfsect_proto::webhook::Secret;
use tokio::{sync::Notify, task::spawn_blocking};

use crate::journal::{Journal, Push};

/// What a webhook must show to start a recipe.
#[derive(Clone)]
pub struct Hook {
    pub name: String,
    pub secret: Secret,
    pub branch: String,
}

/// It writes to the journal without the farm's thread, because a webhook's sender waits only ten
/// seconds.
#[derive(Clone)]
pub struct RecipePushes {
    pub(crate) hook: Hook,
    journal: Journal,
    arrived: Arc<Notify>,
}

impl RecipePushes {
    pub(crate) fn new(hook: Hook, journal: Journal) -> Self {
        Self { hook, journal, arrived: Arc::default() }
    }

    /// Waits until more than `count` pushes are pending, and returns them oldest first.
    pub async fn more_than(&self, count: usize) -> Result<Vec<Push>> {
        loop {
            let (journal, name) = (self.journal.clone(), self.hook.name.clone());
            match spawn_blocking(move || journal.pending_pushes(&name)).await?? {
                few if few.len() <= count => self.arrived.notified().await,
                pushes => return Ok(pushes),
            }
        }
    }

    pub async fn finish(&self, pushes: Vec<Push>) -> Result<()> {
        let journal = self.journal.clone();
        spawn_blocking(move || pushes.iter().try_for_each(|push| journal.finish_push(push))).await?
    }

    /// False if it was delivered before.
    pub(crate) async fn add(&self, push: Push) -> Result<bool> {
        let Self { journal, arrived, .. } = self.clone();
        spawn_blocking(move || journal.add_push(&push).inspect(|_| arrived.notify_one())).await?
    }
}
