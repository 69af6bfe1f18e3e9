//! One look at the branch: its new commits, for each benchmark in turn.

use std::fs::{self, File};

use anyhow::{Context, Result, anyhow, ensure};
use perfsect_model::{
    history::short,
    watch::{Anchor, Track},
};
use perfsect_proto::wire::WatchName;
use perfsect_report::printable;
use perfsect_search::watch::{self, Lookout, Policy, Site as _};

use super::{
    Watch,
    branch::{Branch, Titled},
    notices::Courier,
    site::{Setback, Site},
};
use crate::{
    arguments::Method,
    connection::{Connection, Local, with_farm},
    delivery::Delivery,
    exit::Error,
    history,
    signals::Signals,
};

const POINTS_TO_FALL_BACK_ON: usize = 100;

pub struct Round {
    pub tracks: Vec<Track>,
    /// Why a result could not be delivered. The next round tries again.
    pub undelivered: Option<anyhow::Error>,
}

/// What one round has to itself on this host, and clears when it ends.
struct Desk {
    local: Local,
    _lock: File,
}

impl Desk {
    fn take(Local { state, .. }: &Local, name: &str) -> Result<Self, Error> {
        let blobs = state.join("watches").join(name).join("blobs");
        let take = || {
            let local = Local::with_blobs_in(state, &blobs)?;
            let lock = File::create(blobs.with_file_name("lock"))?;
            lock.try_lock()
                .map_err(|_| anyhow!("another round of `{name}` is under way here; let it end"))?;
            Ok(Self { local, _lock: lock })
        };
        take().map_err(Error::Refused)
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(self.local.store.directory());
    }
}

/// None if it was interrupted.
pub async fn run(options: &Watch, signals: &mut Signals) -> Result<Option<Round>, Error> {
    let Watch { schedule, method, .. } = options;
    let local = &Local::open(&method.common.place)?;
    let name = schedule.name().map_err(Error::Usage)?;
    let desk = options.accept.is_empty().then(|| Desk::take(local, &name)).transpose()?;
    // An embedded farm shares the client's store. For a pool, nothing would ever clear that.
    let own = desk.as_ref().filter(|_| method.common.place.farm.is_some());
    let local = own.map_or(local, |desk| &desk.local);
    let git = history::open(&method.commits, &[&schedule.branch], &local.state);
    let branch = git.and_then(|git| Branch::new(git, &schedule.branch)).map_err(Error::Usage)?;
    with_farm(&method.common.place, local, async |farm| {
        let mut site = Site::new(farm, local, &branch, (&name, options));
        loop {
            let followed = tokio::select! {
                followed = follow(options, &name, &branch, &mut site) => followed,
                _ = signals.next() => {
                    site.cancel().await;
                    return Ok(None);
                }
            };
            match followed {
                Ok(round) => return Ok(Some(round)),
                // Somebody has accepted a slowdown, or another round is under way.
                Err(Setback::Outdated) => {}
                Err(Setback::Error(error)) => return Err(error),
            }
        }
    })
    .await
}

async fn follow(
    options: &Watch,
    name: &str,
    branch: &Branch,
    site: &mut Site<'_, '_>,
) -> Result<Round, Setback> {
    let mut stored = read_tracks(site.farm, name).await?;
    let (mut tracks, mut news) = (Vec::new(), Vec::new());
    for (benchmark, method) in &options.benchmarks {
        let known = stored.extract_if(.., |track| track.benchmark == *benchmark).next();
        let mut track =
            take_up(options, branch, known, [name, benchmark], method).map_err(Error::Usage)?;
        news.push(
            commits_to_measure(options, branch, &mut track).map_err(Error::Usage)?.into_iter(),
        );
        tracks.push(track);
    }
    if !options.accept.is_empty() {
        return accept(options, branch, site, tracks).await;
    }
    // With --benchmark, the others still have their share of the allowed error.
    let suite = (tracks.len() + stored.len()) as f64;
    let (mut courier, mut is_busy) =
        (Courier::new(Delivery::new(&options.method.common.output)?), true);
    // The benchmarks take turns, so that each commit is built while the last is still in the cache.
    while std::mem::take(&mut is_busy) {
        for (index, (_, method)) in options.benchmarks.iter().enumerate() {
            let known =
                Vec::from_iter(stored.iter().chain(&tracks).flat_map(|track| track.shifts.clone()));
            site.turn_to(index);
            let mut lookout =
                Lookout { site, policy: policy(options, method, suite), track: &mut tracks[index] };
            if let Some((commit, subject)) = news[index].next() {
                is_busy = true;
                lookout.observe(commit, subject).await?;
                eprintln!("{}", printable(&perfsect_report::dashboard::progress(lookout.track)));
            }
            lookout.settle(&known).await?;
            courier.deliver(site, &mut tracks[index]).await?;
        }
    }
    Ok(Round { tracks, undelivered: courier.failure() })
}

async fn accept(
    options: &Watch,
    branch: &Branch,
    site: &mut Site<'_, '_>,
    mut tracks: Vec<Track>,
) -> Result<Round, Setback> {
    let commits = options.accept.iter().map(|revision| branch.resolve("--accept", revision));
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
fn take_up(
    options: &Watch,
    branch: &Branch,
    known: Option<Track>,
    [name, benchmark]: [&str; 2],
    method: &Method,
) -> Result<Track> {
    let metric = method.subject.metric();
    if let Some(track) = known {
        ensure!(
            track.metric == metric,
            "`{benchmark}` of the watch `{name}` has the metric {}; for {metric}, give another --name \
             or rename the benchmark",
            track.metric
        );
        ensure!(
            track.higher_is_better == method.subject.is_a_score(),
            "`{benchmark}` of the watch `{name}` began with the other setting of --higher-is-better; give \
             another --name"
        );
        return Ok(track);
    }
    let pushed_from = options.pushed_from.as_ref().and_then(|hash| branch.git.commit(hash));
    let first = match &options.schedule.since {
        Some(since) => branch.resolve("--since", since)?,
        None => pushed_from.unwrap_or_else(|| branch.latest_start()),
    };
    let track = Track::new(name.into(), benchmark.into(), metric, branch.titled(first)?);
    Ok(Track { higher_is_better: method.subject.is_a_score(), ..track })
}

/// History can be rewritten, and a track whose anchor is gone then goes back to a commit that is not.
fn commits_to_measure(options: &Watch, branch: &Branch, track: &mut Track) -> Result<Vec<Titled>> {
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
    let mut news =
        branch.news(&from, &options.method.commits.path, options.schedule.most_commits as usize)?;
    news.retain(|(commit, _)| *commit != track.anchor.commit);
    Ok(news)
}

fn policy(options: &Watch, method: &Method, suite: f64) -> Policy {
    Policy {
        min_effect: method.subject.metric().min_effect(method.common.min_effect),
        alpha: (1.0 - method.common.confidence) / suite,
        glance: options.schedule.glance as usize,
    }
}
