//! `perfsect watch`: its options, its schedule, and the result of each round.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use clap::Args;
use perfsect_client::{
    Ending, Error, Signals, delivery,
    out_folder::{PAGE, RESULT},
    output,
    snapshot::Uploads,
};
use perfsect_model::{
    finding::Verdict,
    watch::{self, Track},
};
use perfsect_report::{
    ci::Outcome,
    dashboard::{self, PageOrigin},
};
use perfsect_watch::{CommitPair, WatchSettings, WatchedBenchmark};

use crate::{
    arguments::{EndOptions, OutputOptions, ScheduleOptions, SearchOptions},
    config::CommandLine,
    specs::bisect::Bisection,
};

#[derive(Args)]
pub struct WatchCommand {
    #[command(flatten)]
    pub schedule: ScheduleOptions,
    /// Accept this commit's slowdown, found or still to come, and measure nothing; may be repeated
    #[arg(long, value_name = "REV")]
    accept: Vec<String>,
    /// Like --since, from a push, whose commit may be gone by now
    #[arg(long, value_name = "HASH", hide = true)]
    pushed_from: Option<String>,
    /// Notify nobody if this round fails
    #[arg(long, hide = true)]
    pub will_retry: bool,
    #[command(flatten)]
    pub search: SearchOptions,
}

pub async fn run(options: WatchCommand, line: &CommandLine) -> Result<Ending, Error> {
    let settings = settings(&options, line).map_err(Error::Usage)?;
    let common = &options.search.common;
    let (ScheduleOptions { every, once, .. }, mut signals) = (&options.schedule, Signals::new()?);
    let (mut has_worked, mut shown) = (false, Vec::new());
    loop {
        let round = async {
            perfsect_watch::run_round(&settings, &common.place.open()?, &mut signals).await
        };
        let ended = match round.await {
            Ok(None) => return Ok(Ending::Interrupted),
            Ok(Some(round)) => {
                has_worked = true;
                let revisions = Vec::from_iter(round.tracks.iter().map(|track| track.revision));
                if std::mem::replace(&mut shown, revisions) != shown {
                    publish(&common.output, &round.tracks).map_err(Error::Failed)?;
                }
                let (verdict, again) = (verdict(&round.tracks), "the next round sends it again");
                round.undelivered.map_or(Ok(verdict), |error| {
                    Err(Error::Undelivered(anyhow!("{error:#}; {again}"), verdict))
                })
            }
            Err(error) => Err(error),
        };
        match ended {
            Ok(_) if !options.accept.is_empty() => return Ok(Ending::Done),
            ended if *once || !has_worked => return ended.map(Ending::Verdict),
            // A farm or a remote that is away now may be back next time.
            Err(error) => eprintln!("warning: {}", error.message()),
            Ok(_) => {}
        }
        tokio::select! {
            () = tokio::time::sleep(*every) => {}
            _ = signals.next() => return Ok(Ending::Done),
        }
    }
}

fn settings(options: &WatchCommand, line: &CommandLine) -> Result<WatchSettings> {
    let WatchCommand { schedule, search: SearchOptions { commits, common, .. }, .. } = options;
    Ok(WatchSettings {
        name: schedule.name()?,
        source: commits
            .source()
            .context("give --repo, a git repository, or --remote, the URL of one")?,
        branch: schedule.branch.clone(),
        paths: commits.path.clone(),
        since: schedule.since.clone(),
        pushed_from: options.pushed_from.clone(),
        accept: options.accept.clone(),
        max_commits: schedule.max_commits as usize,
        quick_check_layouts: schedule.quick_check_layouts as usize,
        out: common.output.out.clone(),
        delivery: common.output.delivery()?,
        benchmarks: line.benchmarks()?.into_iter().map(benchmark).collect(),
    })
}

fn benchmark((name, search): (String, SearchOptions)) -> WatchedBenchmark {
    WatchedBenchmark {
        name,
        metric: search.program.metric(),
        higher_is_better: search.program.is_a_score(),
        min_effect: search.common.min_effect,
        confidence: search.common.confidence,
        spec: Box::new(move |pair: CommitPair, files: &mut Uploads| {
            let mut search = search.clone();
            // A remote has been fetched for this round already.
            (search.commits.remote, search.commits.repo) = (None, Some(pair.repository.into()));
            let (compare_only, confidence) = pair.compare_only.unzip();
            if let Some(confidence) = confidence {
                // With one seed, every commit would be measured in the same few layouts.
                (search.common.confidence, search.common.seed) = (confidence, None);
            }
            Bisection { ends: EndOptions::new(pair.commits), from: None, compare_only, search }
                .spec(files)
        }),
    }
}

fn verdict(tracks: &[Track]) -> Verdict {
    if tracks.iter().flat_map(Track::open_shifts).next().is_some() {
        Verdict::Found
    } else if tracks.iter().any(Track::is_in_doubt) {
        Verdict::Inconclusive
    } else {
        Verdict::NoChange
    }
}

fn publish(output: &OutputOptions, tracks: &[Track]) -> Result<()> {
    let json = output::json(&watch::Watch { schema: 1, tracks: tracks.to_vec() });
    let printed =
        output::print(&if output.json { json.clone() } else { dashboard::terminal(tracks) });
    let save = |out: &Path| {
        output::write(&out.join(RESULT), &json)?;
        output::write(&out.join(PAGE), &dashboard::watch(tracks, PageOrigin::AsFile))?;
        delivery::write(Outcome::Tracks(tracks), out)
    };
    output.out.as_deref().map_or(Ok(()), save).and(printed)
}
