//! What becomes of a journal that cannot be followed to its end. The rest is set aside, its user is
//! told, and the investigation goes on below the levels that it had proven.

use std::time::Duration;

use anyhow::Result;
use perfsect_investigation::Checkpoint;
use perfsect_model::finding::{Cost, Warning};

use crate::journal::{self, Journal, JournalEntry, News};

/// Why an entry cannot be followed.
pub enum JournalMismatch {
    /// It is the result of a task that this release does not ask for.
    OtherTask,
    Unreadable(anyhow::Error),
}

/// The first `followed` entries were usable, and the last of those has the time `at`.
pub fn salvage(
    journal: &Journal,
    id: &str,
    (followed, at): (u64, Duration),
    mismatch: JournalMismatch,
) -> Result<()> {
    let damage = match mismatch {
        JournalMismatch::Unreadable(error) if journal::is_transient(&error) => return Err(error),
        JournalMismatch::Unreadable(error) => Some(format!("{error:#}")),
        JournalMismatch::OtherTask => None,
    };
    // A level looks for its checkpoint only as it begins. So if there are checkpoints after the
    // mismatch, the investigation starts from the beginning to use them. It also does if no result
    // is usable, since the first entries would only tie it to a model of CPU.
    let (all, rest) =
        (SalvagedEntries::of(journal, id, 0)?, SalvagedEntries::of(journal, id, followed)?);
    let (from, at, remains) = match rest.checkpoints.is_empty() && rest.results < all.results {
        true => (followed, at, rest),
        false => (0, Duration::ZERO, all),
    };
    let SalvagedEntries { results, cost, checkpoints, budget, conditions } = remains;
    let warning =
        Warning::JournalSetAside { damage, results, keeps_levels: !checkpoints.is_empty() };
    tracing::warn!(id, "{}", perfsect_report::reasons::warning(&warning));
    let mut news = Vec::from_iter(budget.map(News::Budget));
    if !checkpoints.is_empty() {
        // What was proven stays in the report, so the runs go on where those were made.
        news.extend(conditions.into_iter().chain([News::Resumed(checkpoints)]));
    }
    news.extend([News::Spent(cost), News::Warning(warning)]);
    journal.set_aside(id, from, at, news)
}

/// What still counts of the entries that are set aside.
#[derive(Default)]
struct SalvagedEntries {
    results: usize,
    cost: Cost,
    checkpoints: Vec<Checkpoint>,
    budget: Option<Duration>,
    conditions: Vec<News>,
}

impl SalvagedEntries {
    fn of(journal: &Journal, id: &str, from: u64) -> Result<Self> {
        let mut remains = Self::default();
        for entry in journal.entries(id)?.skip(from as usize) {
            match entry {
                Ok(JournalEntry { news, .. }) => remains.add(news),
                Err(error) if journal::is_transient(&error) => return Err(error),
                Err(_) => remains.results += 1,
            }
        }
        Ok(remains)
    }

    fn add(&mut self, news: News) {
        match news {
            News::Completed { cost, .. } => {
                self.results += 1;
                self.cost += cost;
            }
            News::Spent(cost) => self.cost += cost,
            News::Checkpoint(checkpoint) => self.checkpoints.push(*checkpoint),
            News::Resumed(checkpoints) => self.checkpoints.extend(checkpoints),
            News::Budget(budget) => self.budget = Some(budget),
            News::CpuModel(_) | News::Host(_) => self.conditions.push(news),
            News::Capacity(_) | News::Warning(_) | News::SetAside(_) | News::Replay(_) => {}
        }
    }
}
