//! The releases, nightlies and merges between two builds of rustc.

use std::{collections::HashMap, ops::RangeInclusive};

use perfsect_model::{Sides, history::short};
use serde::Deserialize;

use super::{
    CI, DISTRIBUTION, ci_archive,
    manifest::{self, Manifest},
};
use crate::{
    Error, Name,
    http::Server,
    name::{Channel, Day, Version},
};

const GITHUB: Server = Server { variable: "PERFSECT_GITHUB_API", usual: "https://api.github.com" };

/// A release has been in beta for six weeks, and left the main branch on the Friday before that began.
/// The exact day varies, so the nightlies of both ends are taken with this margin.
const DAYS_SINCE_BRANCHING: u64 = 48;
const MARGIN: u64 = 3;
/// Each of these takes a request.
const MAX_DAYS: u64 = 400;
const MAX_RELEASES: u32 = 200;
/// Of a hundred commits each. GitHub allows sixty requests an hour without a token.
const MAX_PAGES: usize = 40;

pub fn list(ends: Sides<&Name>) -> Result<Vec<Name>, Error> {
    match (ends.good, ends.bad) {
        (Name::Rustup(Channel::Release(good)), Name::Rustup(Channel::Release(bad))) => {
            in_order(Sides { good, bad }, releases)
        }
        (Name::Rustup(Channel::Nightly(good)), Name::Rustup(Channel::Nightly(bad))) => {
            in_order(Sides { good: *good, bad: *bad }, nightlies)
        }
        (Name::RustcCi(good), Name::RustcCi(bad)) => merges(Sides { good, bad }),
        _ => Ok(Vec::new()),
    }
}

pub fn between(ends: Sides<&Channel>) -> Result<Vec<Name>, Error> {
    match (ends.good, ends.bad) {
        // A point release has only backports.
        (Channel::Release(good), Channel::Release(bad)) if good.0.get(..2) != bad.0.get(..2) => {
            let branched = |version: &Version| {
                let first = Channel::Release(Version(vec![version.0[0], version.0[1], 0]));
                Ok::<_, Error>(Day(Manifest::of(&first)?
                    .day()?
                    .0
                    .saturating_sub(DAYS_SINCE_BRANCHING)))
            };
            let days = Sides { good, bad }.map(branched).transpose()?;
            let minors = good.0[1].min(bad.0[1]) + 1..=good.0[1].max(bad.0[1]);
            in_order(days, |low, high| {
                let near = nightlies(Day(low.0.saturating_sub(MARGIN)), Day(high.0 + MARGIN))?;
                leading_to(&minors, near)
            })
        }
        (Channel::Nightly(good), Channel::Nightly(bad)) => {
            let commit =
                |day| Ok::<_, Error>(Manifest::of(&Channel::Nightly(day))?.commit()?.to_owned());
            in_order(Sides { good: *good, bad: *bad }, |low, high| {
                merges(Sides { good: &commit(low)?, bad: &commit(high)? })
            })
        }
        _ => Ok(Vec::new()),
    }
}

/// Leaves out the nightlies at either end that are numbered as other releases. A change among those is
/// in both releases or in neither.
fn leading_to(minors: &RangeInclusive<u32>, nightlies: Vec<Name>) -> Result<Vec<Name>, Error> {
    let is_other = |name: &Name| match name {
        Name::Rustup(channel) => {
            let version = Manifest::of(channel)?.version()?;
            Ok(!version.0.get(1).is_some_and(|minor| minors.contains(minor)))
        }
        _ => Ok::<_, Error>(false),
    };
    let mut kept = &nightlies[..];
    while let [first, rest @ ..] = kept
        && is_other(first)?
    {
        kept = rest;
    }
    while let [rest @ .., last] = kept
        && is_other(last)?
    {
        kept = rest;
    }
    Ok(kept.to_vec())
}

/// `ascending` lists from the lower end to the higher. The good one may be either.
fn in_order<T: Ord + Copy>(
    Sides { good, bad }: Sides<T>,
    ascending: impl Fn(T, T) -> Result<Vec<Name>, Error>,
) -> Result<Vec<Name>, Error> {
    let mut names = ascending(good.min(bad), good.max(bad))?;
    if good > bad {
        names.reverse();
    }
    Ok(names)
}

fn exists(channel: &Channel) -> Result<bool, Error> {
    DISTRIBUTION.has(&format!("{}.sha256", manifest::path(channel)))
}

fn releases(low: &Version, high: &Version) -> Result<Vec<Name>, Error> {
    let mut found = Vec::new();
    for minor in low.0[1]..=high.0[1].min(low.0[1].saturating_add(MAX_RELEASES)) {
        for version in (0..10).map(|patch| Version(vec![low.0[0], minor, patch])) {
            if version.is_within(Sides { good: low, bad: high }) {
                let channel = Channel::Release(version);
                if !exists(&channel)? {
                    break;
                }
                found.push(Name::Rustup(channel));
            }
        }
    }
    Ok(found)
}

fn nightlies(low: Day, high: Day) -> Result<Vec<Name>, Error> {
    if high.0 - low.0 > MAX_DAYS {
        return Err(Error::BadName(format!(
            "over {MAX_DAYS} nightlies lie between {low} and {high}; give a range of releases"
        )));
    }
    let mut found = Vec::new();
    for channel in (low.0..=high.0).map(|day| Channel::Nightly(Day(day))) {
        found.extend(exists(&channel)?.then_some(Name::Rustup(channel)));
    }
    Ok(found)
}

#[derive(Deserialize)]
struct Commit {
    sha: String,
    #[serde(default)]
    parents: Vec<Commit>,
}

/// The first parents from the older commit to the newer, which are what CI has built.
fn merges(Sides { good: older, bad: newer }: Sides<&str>) -> Result<Vec<Name>, Error> {
    let range = format!("{}..{}", short(older), short(newer));
    if !CI.has(&ci_archive(older, "rustc"))? {
        return Err(Error::Missing(format!(
            "the CI builds of rust-lang/rust {range} have expired, as they do after 167 days, or the first \
             is not a merge; to search those commits, give --repo and --make-compiler"
        )));
    }
    let (mut line, mut first_parents) = (vec![newer.to_owned()], HashMap::new());
    for page in 1..=MAX_PAGES {
        let path = format!("repos/rust-lang/rust/commits?sha={newer}&per_page=100&page={page}");
        let commits: Vec<Commit> =
            serde_json::from_str(GITHUB.text(&path)?.as_deref().unwrap_or("[]")).map_err(
                |error| Error::Damaged(format!("cannot read GitHub's list of commits: {error}")),
            )?;
        if commits.is_empty() {
            break;
        }
        first_parents
            .extend(commits.into_iter().map(|own| (own.sha, own.parents.into_iter().next())));
        while line[line.len() - 1] != older {
            let Some(Some(parent)) = first_parents.remove(&line[line.len() - 1]) else { break };
            line.push(parent.sha);
        }
        if line[line.len() - 1] == older {
            return Ok(line.into_iter().rev().map(Name::RustcCi).collect());
        }
    }
    Err(Error::Missing(format!(
        "no line of up to {MAX_PAGES}00 commits of rust-lang/rust leads through {range}; give the \
         older merge first, or give nightlies"
    )))
}
