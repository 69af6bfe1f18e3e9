//! What an investigation records of the hosts that measure for it, and tells its user of them.

use std::collections::BTreeMap;

use perfsect_model::{finding::Warning, host::Host};

use super::{Farm, running::Happening};
use crate::{
    journal::News,
    scheduler::{LeaseId, WorkerId},
};

/// For each worker, every configuration under which it measured, with the worst noise seen in it.
#[derive(Default)]
pub struct Hosts(BTreeMap<String, Vec<Host>>);

impl Hosts {
    pub fn record(&mut self, host: Host) {
        let known = self.0.entry(host.worker.clone()).or_default();
        known.retain(|known| !known.is_set_up_like(&host));
        known.push(host);
    }

    pub fn list(&self) -> Vec<Host> {
        self.0.values().flatten().cloned().collect()
    }

    /// The entry to journal before a result from this host. None if its conditions are on record.
    pub fn news(&self, host: &Host) -> Option<News> {
        let trouble = |host: &Host| (host.why_unsteady.is_some(), host.steadiness.map(|s| s.noise));
        let mut known = self.0.get(&host.worker).into_iter().flatten();
        let is_known =
            known.any(|known| known.is_set_up_like(host) && trouble(known) >= trouble(host));
        (!is_known).then(|| News::Host(Box::new(host.clone())))
    }
}

impl Farm {
    pub(super) fn note_conditions(&mut self, worker: WorkerId, host: Host) {
        let has_changed = self.scheduler.set_quarantined(worker, host.why_unsteady.is_some());
        self.conditions.insert(worker, host);
        if has_changed {
            let owners = Vec::from_iter(self.running.keys().copied());
            owners.into_iter().for_each(|owner| self.tell_capacity(owner));
        }
    }

    /// Tells a user why nothing happens.
    pub(super) fn warn_of_delay(&mut self, worker: WorkerId, lease: LeaseId) {
        let (Some(offer), Some(owner)) =
            (self.scheduler.offer(worker), self.scheduler.owner(worker, lease))
        else {
            return;
        };
        let warning = Warning::WaitedForCores { worker: offer.name.clone() };
        self.happenings.push_back((owner, Happening::News(News::Warning(warning))));
    }
}

#[cfg(test)]
mod tests {
    use perfsect_model::host::Steadiness;

    use super::*;

    #[test]
    fn each_set_up_is_recorded_once_at_its_noisiest() {
        let mut hosts = Hosts::default();
        let measure = |(turbo, noise)| {
            let steadiness = Some(Steadiness { noise, bias: 0.0 });
            let news = hosts.news(&Host { turbo: Some(turbo), steadiness, ..Host::default() });
            let Some(News::Host(host)) = news else { return false };
            hosts.record(*host);
            true
        };
        let runs = [(true, 0.02), (true, 0.02), (true, 0.01), (true, 0.05), (false, 0.01)];
        assert_eq!(runs.map(measure), [true, false, false, true, true]);
        let listed =
            hosts.list().into_iter().map(|h| (h.turbo.unwrap(), h.steadiness.unwrap().noise));
        assert_eq!(listed.collect::<Vec<_>>(), [(true, 0.05), (false, 0.01)]);
    }
}
