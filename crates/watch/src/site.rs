//! Turns what a watch wants to know into investigations on the farm.

use std::{collections::HashMap, time::SystemTime};

use perfsect_client::{
    Connection, Error, delivery, environment::VALUES, history, out_folder,
    progress::ProgressDisplay,
};
use perfsect_model::{
    Digest, Sides,
    finding::{Culprit, Estimate, Report},
    history::{CommitId, short},
    spec::{ComparisonLength, environment::NOT_STORED},
    watch::{CulpritCommit, Investigated, Shift, Track},
};
use perfsect_proto::wire::{self, InvestigationId, SubmitRequest};
use perfsect_report::ci::Outcome;
use perfsect_search::watch::{self, CommitComparison};
use tonic::Code;

use crate::{CommitPair, WatchSettings, WatchedBenchmark, branch::Branch};

/// A point keeps this much of why it could not be measured.
const LONGEST_REASON: usize = 1000;

pub enum RoundError {
    /// The farm has a later revision of the track.
    Outdated,
    Error(Error),
}

impl From<Error> for RoundError {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

pub struct FarmSite<'a, 'c> {
    pub farm: &'a mut Connection<'c>,
    pub branch: &'a Branch,
    pub settings: &'a WatchSettings,
    /// The one whose turn it is.
    pub benchmark: &'a WatchedBenchmark,
    packs: HashMap<Digest, Digest>,
    running: Option<InvestigationId>,
}

impl<'a, 'c> FarmSite<'a, 'c> {
    pub fn new(
        farm: &'a mut Connection<'c>,
        branch: &'a Branch,
        settings: &'a WatchSettings,
    ) -> Self {
        let (benchmark, packs) = (&settings.benchmarks[0], HashMap::new());
        Self { farm, branch, settings, benchmark, packs, running: None }
    }

    pub async fn cancel(&mut self) {
        if let Some(id) = self.running.take() {
            let _ = self.farm.client.cancel(id).await;
        }
    }

    /// The new investigation's id, or what is wrong with its commits.
    async fn start(
        &mut self,
        commits: Sides<&str>,
        compare_only: Option<(ComparisonLength, f64)>,
        key: String,
    ) -> Result<Result<InvestigationId, String>, Error> {
        let mut files = self.farm.session.uploads();
        files.packs = std::mem::take(&mut self.packs);
        let pair = CommitPair { repository: &self.branch.git.top, commits, compare_only };
        let spec = (self.benchmark.spec)(pair, &mut files);
        self.packs = files.packs;
        let spec = match spec {
            Err(error) if error.is::<history::UnreadableCommits>() => {
                return Ok(Err(format!("{error:#}")));
            }
            spec => spec.map_err(Error::Usage)?,
        };
        let request = SubmitRequest { key, ..SubmitRequest::default() };
        Ok(Ok(self.farm.start(&spec, files.blobs, request).await?))
    }

    /// Its report, or why an end does not build or run. A fault of the farm says nothing about them.
    pub async fn result(
        &mut self,
        id: InvestigationId,
        mut display: ProgressDisplay,
    ) -> Result<Result<Report, String>, Error> {
        let followed = self.farm.follow(self.running.insert(id), &mut display).await;
        self.running = None;
        match followed {
            Err(failed @ Error::Failed(_)) => Ok(Err(failed.message())),
            report => Ok(Ok(report?)),
        }
    }
}

impl watch::Site for FarmSite<'_, '_> {
    type Error = RoundError;

    async fn compare(
        &mut self,
        ends: Sides<&str>,
        length: ComparisonLength,
        alpha: f64,
    ) -> Result<CommitComparison, RoundError> {
        let broken =
            |why: String| CommitComparison::Broken(why.chars().take(LONGEST_REASON).collect());
        let report = match self.start(ends, Some((length, 1.0 - alpha)), String::new()).await? {
            Ok(id) => self.result(id, ProgressDisplay::brief()).await?,
            Err(why) => Err(why),
        };
        let report = match report {
            Ok(report) => report,
            Err(why) => return Ok(broken(why)),
        };
        // Where the code is the same, nothing is timed.
        let certain =
            report.ends.effect.map(|effect| Estimate { value: effect.ratio.ln(), error: 0.0 });
        Ok(match report.ends.estimate.or(certain) {
            Some(estimate) => CommitComparison::Measured {
                verdict: report.verdict,
                effect: report.ends.effect,
                estimate,
            },
            None => broken(
                report
                    .findings
                    .stopped
                    .as_ref()
                    .map_or("too little was measured".into(), perfsect_report::reasons::stopped),
            ),
        })
    }

    fn within(&self, commits: &[&str], ends: Sides<&str>) -> Vec<Sides<CommitId>> {
        self.branch.within(commits, ends)
    }

    async fn investigate(
        &mut self,
        shift: &Shift,
    ) -> Result<Result<Investigated, String>, RoundError> {
        let (benchmark, Shift { good, bad, .. }) = (&self.benchmark.name, shift);
        eprintln!("{benchmark}: investigating {}..{}", short(good), short(bad));
        let key = format!("watch {} {benchmark} {} {good} {bad}", self.settings.name, shift.point);
        let mut renewed = None;
        let (id, report) = loop {
            let InvestigationId { id } = match self
                .start(Sides { good, bad }, None, renewed.clone().unwrap_or(key.clone()))
                .await?
            {
                Ok(id) => id,
                Err(why) => {
                    return Ok(Err(format!(
                        "{}..{} is slower, but perfsect {why}",
                        short(good),
                        short(bad)
                    )));
                }
            };
            match self.result(InvestigationId { id: id.clone() }, ProgressDisplay::default()).await
            {
                // An earlier round began it with a value that has changed since, as a CI job's
                // token does.
                Err(Error::Stopped(why))
                    if renewed.is_none() && why.to_string().contains(NOT_STORED) =>
                {
                    renewed = Some(format!("{key} {}", Digest::of_value(&*VALUES)));
                }
                report => break (id, report?),
            }
        };
        let outcome = report.as_ref().map_or_else(|why| Outcome::Failure(why), Outcome::Report);
        if let Some(out) = self.settings.out.as_ref().map(|out| out.join(&id)) {
            let save = async {
                out_folder::prepare(&out)?;
                if let Ok(report) = &report {
                    self.farm.save(report, &out).await?;
                }
                delivery::write(outcome, &out)
            };
            save.await.map_err(Error::Failed)?;
        }
        let culprits = report.iter().flat_map(|report| &report.findings.culprits);
        let commits = culprits
            .filter(|culprit| culprit.commit().is_some_and(|commit| commit.range.is_empty()));
        let describe = |culprit: &Culprit| {
            let subject = culprit.commit()?.commit.as_ref()?.subject.clone();
            let function = culprit.walk().find(|own| own.function().is_some());
            let (benchmark, function) = (benchmark.clone(), function.map(|own| own.name.clone()));
            Some((culprit.name.clone(), CulpritCommit { subject, benchmark, function }))
        };
        let details = commits.clone().filter_map(describe).collect();
        let culprits = commits.map(|commit| commit.name.clone()).collect();
        let verdict = report.ok().map(|report| report.verdict);
        Ok(Ok(Investigated { id, verdict, culprits, details }))
    }

    async fn store(&mut self, track: &mut Track) -> Result<(), RoundError> {
        // Only the last point is ever new or changed, but a new track has its first as well.
        let fresh = track.points.len().saturating_sub(2);
        let older = Vec::from_iter(track.points.drain(..fresh));
        let track_json = perfsect_proto::encode(track);
        track.points.splice(..0, older);
        match self.farm.client.store_track(wire::Track { track_json }).await {
            Ok(_) => track.revision += 1,
            Err(status) if status.code() == Code::Aborted => return Err(RoundError::Outdated),
            Err(status) => return Err(Error::from(status).into()),
        }
        Ok(())
    }

    fn now(&self) -> SystemTime {
        SystemTime::now()
    }
}
