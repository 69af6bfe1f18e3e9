//! Tells each receiver once of each investigation and gap, however often another receiver fails.

use perfsect_client::{
    delivery::{Delivery, Notification, Sender},
    progress::ProgressDisplay,
};
use perfsect_model::watch::{Topic, Track};
use perfsect_proto::wire::InvestigationId;
use perfsect_report::{ci::Outcome, dashboard};
use perfsect_search::watch::Site as _;

use crate::site::{FarmSite, RoundError};

pub struct Notifier<'a> {
    delivery: &'a Delivery,
    /// The receivers that have failed in this round. Trying them again would hold up every commit.
    away: Vec<(String, anyhow::Error)>,
}

impl<'a> Notifier<'a> {
    pub fn new(delivery: &'a Delivery) -> Self {
        Self { delivery, away: Vec::new() }
    }

    pub async fn deliver(
        &mut self,
        site: &mut FarmSite<'_, '_>,
        track: &mut Track,
    ) -> Result<(), RoundError> {
        let mut has_changed = false;
        for notice in &mut track.notices {
            let is_due = |name: &str| {
                !notice
                    .told
                    .iter()
                    .chain(self.away.iter().map(|(name, _)| name))
                    .any(|other| other == name)
            };
            if !self.delivery.receivers().any(|name| is_due(name)) {
                continue;
            }
            let result = match &notice.about {
                Topic::Investigation(id) => {
                    site.result(InvestigationId { id: id.clone() }, ProgressDisplay::brief())
                        .await?
                }
                Topic::Gap(gap) => Err(dashboard::gap(gap)),
                Topic::Failure(why) => Err(why.clone()),
            };
            let outcome = result.as_ref().map_or_else(|why| Outcome::Failure(why), Outcome::Report);
            let source = Sender { watch: Some(&track.watch), benchmark: Some(&track.benchmark) };
            for (name, sent) in
                self.delivery.send(Notification::new(outcome, source, &notice.about), is_due).await
            {
                has_changed |= sent.is_ok();
                match sent {
                    Ok(()) => notice.told.push(name),
                    Err(error) => self.away.push((name, error)),
                }
            }
        }
        let all_have = |told: &[String]| self.delivery.receivers().all(|name| told.contains(name));
        has_changed |= track.notices.extract_if(.., |notice| all_have(&notice.told)).count() > 0;
        if has_changed { site.store(track).await } else { Ok(()) }
    }

    pub fn failure(self) -> Option<anyhow::Error> {
        self.away.into_iter().next().map(|(_, error)| error.context("a result was not delivered"))
    }
}
