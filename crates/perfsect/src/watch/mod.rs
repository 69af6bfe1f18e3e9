//! `perfsect watch`: its options, its schedule, and the result of each round.

mod branch;
mod notices;
mod round;
mod site;

use std::{path::Path, time::Duration};

use anyhow::{Result, anyhow};
use clap::{Args, value_parser};
use perfsect_model::{
    finding::Verdict,
    watch::{self, Track},
};
use perfsect_report::{
    ci::Outcome,
    dashboard::{self, Served},
};

use crate::{
    arguments::{Method, values},
    delivery,
    exit::{Ending, Error},
    out_folder::{PAGE, RESULT},
    output,
    signals::Signals,
};

#[derive(Args)]
pub struct Watch {
    #[command(flatten)]
    pub schedule: Schedule,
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
    pub method: Method,
    /// Each with its name, and the options that perfsect.toml adds for it.
    #[arg(skip)]
    pub benchmarks: Vec<(String, Method)>,
}

/// What all benchmarks of a watch share.
#[derive(Args)]
pub struct Schedule {
    /// The branch to follow, along its first parents
    #[arg(long, value_name = "BRANCH", default_value = "main")]
    pub branch: String,
    /// What the farm knows this watch by [default: the branch's name]
    #[arg(long, value_parser = values::name)]
    name: Option<String>,
    /// Where a new watch or benchmark starts [default: the parent of the branch's tip]
    #[arg(long, value_name = "REV")]
    since: Option<String>,
    /// How often to look for new commits
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = values::duration)]
    every: Duration,
    /// Look once and end, as cron and CI need
    #[arg(long)]
    once: bool,
    /// Of more new commits than this, measure evenly spaced ones; a bisection tries the others
    #[arg(long, value_name = "N", default_value = "10", value_parser = value_parser!(u32).range(1..))]
    most_commits: u32,
    /// How many layouts the first look at a commit takes
    #[arg(long, value_name = "N", default_value = "10", value_parser = value_parser!(u32).range(6..))]
    glance: u32,
}

impl Schedule {
    pub fn name(&self) -> Result<String> {
        let name = self.name.clone().unwrap_or_else(|| self.branch.replace('/', "-"));
        watch::check_name(&name)
            .map_err(|_| anyhow!("give --name, since the branch's own will not do"))?;
        Ok(name)
    }
}

pub async fn run(options: Watch) -> Result<Ending, Error> {
    let (Schedule { every, once, .. }, mut signals) = (&options.schedule, Signals::new()?);
    let (mut has_worked, mut shown) = (false, Vec::new());
    loop {
        let ended = match round::run(&options, &mut signals).await {
            Ok(None) => return Ok(Ending::Interrupted),
            Ok(Some(round)) => {
                has_worked = true;
                let revisions = Vec::from_iter(round.tracks.iter().map(|track| track.revision));
                if std::mem::replace(&mut shown, revisions) != shown {
                    publish(&options, &round.tracks).map_err(Error::Failed)?;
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

fn verdict(tracks: &[Track]) -> Verdict {
    if tracks.iter().flat_map(Track::open_shifts).next().is_some() {
        Verdict::Found
    } else if tracks.iter().any(Track::is_in_doubt) {
        Verdict::Inconclusive
    } else {
        Verdict::NoChange
    }
}

fn publish(options: &Watch, tracks: &[Track]) -> Result<()> {
    let output = &options.method.common.output;
    let json = output::json(&watch::Watch { schema: 1, tracks: tracks.to_vec() });
    let printed =
        output::print(&if output.json { json.clone() } else { dashboard::terminal(tracks) });
    let save = |out: &Path| {
        output::write(&out.join(RESULT), &json)?;
        output::write(&out.join(PAGE), &dashboard::watch(tracks, Served::AsFile))?;
        delivery::write(Outcome::Tracks(tracks), out)
    };
    output.out.as_deref().map_or(Ok(()), save).and(printed)
}
