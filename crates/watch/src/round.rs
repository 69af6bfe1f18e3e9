//! One look at the branch: its new commits, for each benchmark in turn.

use std::fs::{self, File};

use anyhow::{Context, Result, anyhow, ensure};
use perfsect_client::{Connection, Error, Session, Signals};
use perfsect_model::{
    history::short,
    watch::{Anchor, Track},
};
use perfsect_proto::wire::WatchName;
use perfsect_report::printable;
use perfsect_search::watch::{self, Lookout, Policy, Site as _};

use crate::{
    WatchSettings, WatchedBenchmark,
    branch::{Branch, TitledCommit},
    notices::Notifier,
    site::{FarmSite, RoundError},
};

const POINTS_TO_FALL_BACK_ON: usize = 100;

pub struct Round {
    pub tracks: Vec<Track>,
    /// Why a result could not be delivered. The next round tries again.
    pub undelivered: Option<anyhow::Error>,
}

/// Keeps other rounds of this watch off this host, and has a store that is removed with it.
struct RoundLock {
    session: Session,
    _lock: File,
}

impl RoundLock {
    fn take(Session { state, pool, .. }: &Session, name: &str) -> Result<Self, Error> {
        let blobs = state.join("watches").join(name).join("blobs");
        let take = || {
            let session = Session::with_blobs_in(state, &blobs, pool.clone())?;
            let lock = File::create(blobs.with_file_name("lock"))?;
            lock.try_lock()
                .map_err(|_| anyhow!("another round of `{name}` is under way here; let it end"))?;
            Ok(Self { session, _lock: lock })
        };
        take().map_err(Error::Refused)
    }
}

impl Drop for RoundLock {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(self.session.store.directory());
    }
}

/// None if it was interrupted.
pub async fn run_round(
    settings: &WatchSettings,
    session: &Session,
    signals: &mut Signals,
) -> Result<Option<Round>, Error> {
    let lock =
        settings.accept.is_empty().then(|| RoundLock::take(session, &settings.name)).transpose()?;
    // An embedded farm shares the client's store. For a pool, nothing would ever clear that.
    let own = lock.as_ref().filter(|_| session.pool.is_some());
    let session = own.map_or(session, |lock| &lock.session);
    let git = settings.source.open(&[&settings.branch], &session.state);
    let branch = git.and_then(|git| Branch::new(git, &settings.branch)).map_err(Error::Usage)?;
    session
        .with_farm(async |farm| {
            let mut site = FarmSite::new(farm, &branch, settings);
            loop {
                let followed = tokio::select! {
                    followed = follow(&mut site) => followed,
                    _ = signals.next() => {
                        site.cancel().await;
                        return Ok(None);
                    }
                };
                match followed {
                    Ok(round) => return Ok(Some(round)),
                    // Somebody has accepted a slowdown, or another round is under way.
                    Err(RoundError::Outdated) => {}
                    Err(RoundError::Error(error)) => return Err(error),
                }
            }
        })
        .await
}

async fn follow(site: &mut FarmSite<'_, '_>) -> Result<Round, RoundError> {
    let (settings, branch) = (site.settings, site.branch);
    let mut stored = read_tracks(site.farm, &settings.name).await?;
    let (mut tracks, mut new_commits) = (Vec::new(), Vec::new());
    for benchmark in &settings.benchmarks {
        let known = stored.extract_if(.., |track| track.benchmark == benchmark.name).next();
        let mut track = track_for(settings, branch, known, benchmark).map_err(Error::Usage)?;
        new_commits.push(
            commits_to_measure(settings, branch, &mut track).map_err(Error::Usage)?.into_iter(),
        );
        tracks.push(track);
    }
    if !settings.accept.is_empty() {
        return accept(settings, branch, site, tracks).await;
    }
    // With --benchmark, the others still have their share of the allowed error.
    let suite = (tracks.len() + stored.len()) as f64;
    let (mut notifier, mut is_busy) = (Notifier::new(&settings.delivery), true);
    // The benchmarks take turns, so that each commit is built while the last is still in the cache.
    while std::mem::take(&mut is_busy) {
        for (index, benchmark) in settings.benchmarks.iter().enumerate() {
            let known =
                Vec::from_iter(stored.iter().chain(&tracks).flat_map(|track| track.shifts.clone()));
            site.benchmark = benchmark;
            let mut lookout = Lookout {
                site,
                policy: policy(settings, benchmark, suite),
                track: &mut tracks[index],
            };
            if let Some((commit, subject)) = new_commits[index].next() {
                is_busy = true;
                lookout.observe(commit, subject).await?;
                eprintln!("{}", printable(&perfsect_report::dashboard::progress(lookout.track)));
            }
            lookout.settle(&known).await?;
            notifier.deliver(site, &mut tracks[index]).await?;
        }
    }
    Ok(Round { tracks, undelivered: notifier.failure() })
}

async fn accept(
    settings: &WatchSettings,
    branch: &Branch,
    site: &mut FarmSite<'_, '_>,
    mut tracks: Vec<Track>,
) -> Result<Round, RoundError> {
    let commits = settings.accept.iter().map(|revision| branch.resolve("--accept", revision));
    for commit in commits.collect::<Result<Vec<_>>>().map_err(Error::Usage)? {
        let closed: usize =
            tracks.iter_mut().map(|track| watch::accept(track, commit.clone())).sum();
        eprintln!("Accepted {}. Open slowdowns that this closes: {closed}.", short(&commit));
    }
    for track in &mut tracks {
        site.store(track).await?;
    }
    Ok(Round { tracks, undelivered: None })
}

async fn read_tracks(farm: &mut Connection<'_>, name: &str) -> Result<Vec<Track>, Error> {
    let mut sent = farm.client.tracks(WatchName { name: name.into() }).await?.into_inner();
    let mut tracks = Vec::new();
    while let Some(track) = sent.message().await? {
        tracks.push(perfsect_proto::decode(&track.track_json)?);
    }
    Ok(tracks)
}

/// The track that the farm has, or a new one.
fn track_for(
    settings: &WatchSettings,
    branch: &Branch,
    known: Option<Track>,
    WatchedBenchmark { name: benchmark, metric, higher_is_better, .. }: &WatchedBenchmark,
) -> Result<Track> {
    let name = &settings.name;
    if let Some(track) = known {
        ensure!(
            track.metric == *metric,
            "`{benchmark}` of the watch `{name}` has the metric {}; for {metric}, give another --name \
             or rename the benchmark",
            track.metric
        );
        ensure!(
            track.higher_is_better == *higher_is_better,
            "`{benchmark}` of the watch `{name}` began with the other setting of --higher-is-better; give \
             another --name"
        );
        return Ok(track);
    }
    let pushed_from = settings.pushed_from.as_ref().and_then(|hash| branch.git.commit(hash));
    let first = match &settings.since {
        Some(since) => branch.resolve("--since", since)?,
        None => pushed_from.unwrap_or_else(|| branch.latest_start()),
    };
    let track = Track::new(name.into(), benchmark.into(), metric.clone(), branch.titled(first)?);
    Ok(Track { higher_is_better: *higher_is_better, ..track })
}

/// History can be rewritten, and a track whose anchor is gone then goes back to a commit that is
/// not.
fn commits_to_measure(
    settings: &WatchSettings,
    branch: &Branch,
    track: &mut Track,
) -> Result<Vec<TitledCommit>> {
    let last = track.points.last().context("the farm has lost the track's points")?;
    if branch.git.commit(&track.anchor.commit).is_none() {
        let mut measured = track.points.iter().rev().take(POINTS_TO_FALL_BACK_ON);
        let kept = measured.find_map(|point| {
            Some((point.reading.estimate()?.value, branch.git.commit(&point.commit)?))
        });
        let (level, commit) = kept.with_context(|| {
            format!(
                "this repository lacks the commits of the watch `{}`; if it is another project, give \
                 --name, and if it is a shallow clone, fetch all of its history",
                track.watch
            )
        })?;
        track.anchor = Anchor { commit, level, since: last.number + 1 };
    }
    let from = branch.git.commit(&last.commit).unwrap_or_else(|| track.anchor.commit.clone());
    let mut new_commits = branch.new_commits(&from, &settings.paths, settings.max_commits)?;
    new_commits.retain(|(commit, _)| *commit != track.anchor.commit);
    Ok(new_commits)
}

fn policy(settings: &WatchSettings, benchmark: &WatchedBenchmark, suite: f64) -> Policy {
    Policy {
        min_effect: benchmark.metric.min_effect(benchmark.min_effect),
        alpha: (1.0 - benchmark.confidence) / suite,
        quick_check_layouts: settings.quick_check_layouts,
    }
}
