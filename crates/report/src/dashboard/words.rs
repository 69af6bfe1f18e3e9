//! The sentences about a watch that all its forms share.

use perfsect_model::{
    history::short,
    watch::{CulpritCommit, Gap, Reading, Shape, Shift, Standing, Track},
};

use crate::{
    figures,
    text::{name, printable, quotable},
};

/// The result for a terminal.
pub fn terminal(tracks: &[Track]) -> String {
    let mut lines = vec![headline(tracks), String::new()];
    for track in tracks {
        lines.push(progress(track));
        lines.extend(concerns(track).map(|concern| format!("    {concern}")));
    }
    printable(&lines.join("\n")) + "\n"
}

/// A line about a track's latest commit.
pub fn progress(track: &Track) -> String {
    format!("{}: {}", track.benchmark, latest(track))
}

pub fn headline(tracks: &[Track]) -> String {
    let watch = tracks.first().map_or("", |track| &track.watch);
    match tracks.iter().flat_map(Track::open_shifts).count() {
        0 if tracks.iter().any(Track::is_in_doubt) => {
            format!("`{watch}` has no proven slowdown, but not all is known.")
        }
        0 => format!("`{watch}` has no open slowdown."),
        1 => format!("`{watch}` has an open slowdown."),
        count => format!("`{watch}` has {count} open slowdowns."),
    }
}

pub fn latest(track: &Track) -> String {
    let Some(last) = track.points.last() else { return String::new() };
    let commit = short(&last.commit);
    match &last.reading {
        Reading::Broken(why) => {
            format!("`{commit}` could not be measured: {}", name(why.lines().next().unwrap_or(why)))
        }
        _ if last.number == 0 => format!("No commit has come since `{commit}`."),
        Reading::Unsettled(seen) => format!(
            "`{commit}` seems to have moved to {:.3}× the first commit, but that is not proven; raise --budget.",
            seen.value.exp()
        ),
        Reading::QuickCheck(seen) | Reading::Examined(seen) => {
            format!("`{commit}` is at about {:.3}× the first commit.", seen.value.exp())
        }
    }
}

/// Its open slowdowns, and then its gaps.
pub fn concerns(track: &Track) -> impl Iterator<Item = String> {
    track.open_shifts().map(shift).chain(track.open_gaps().map(gap))
}

pub fn gap(gap: &Gap) -> String {
    let (before, after) = (short(&gap.before), short(&gap.after));
    format!(
        "A slowdown from `{before}` to `{after}` would be missed, since they cannot be compared: {}. \
         Bisect them with --check if only the output differs, and close this with `--accept {after}`.",
        name(gap.why.lines().next().unwrap_or_default())
    )
}

/// Of a slowdown.
fn shift(shift: &Shift) -> String {
    let (good, bad, effect) =
        (short(&shift.good), short(&shift.bad), figures::effect(shift.effect));
    let id = shift.investigation.as_ref().map(|done| format!(" See investigation `{}`.", done.id));
    format!("{effect} from `{good}` to `{bad}`. {}{}", cause(shift), id.unwrap_or_default())
}

pub fn cause(shift: &Shift) -> String {
    let describe = |commit: &String| {
        let details = shift.investigation.as_ref().and_then(|done| done.details.get(commit));
        let details = details.map(|CulpritCommit { subject, benchmark, function }| {
            let function =
                function.as_ref().map(|own| format!(", in `{}` for `{benchmark}`", quotable(own)));
            format!(" (`{}`){}", quotable(subject), function.unwrap_or_default())
        });
        format!("`{}`{}", short(commit), details.unwrap_or_default())
    };
    let culprits = Vec::from_iter(shift.culprits().iter().map(describe));
    match (&culprits[..], &shift.shape) {
        ([only], _) => format!("The culprit is {only}."),
        ([_, ..], _) => format!("The culprits are {}.", culprits.join("; ")),
        ([], Shape::Step(at)) => {
            format!("It looks like a step near `{}`; no commit is proven.", short(at))
        }
        ([], Shape::Creep(from)) => {
            format!("It looks like creep since `{}`; no commit is proven.", short(from))
        }
    }
}

pub fn standing(standing: Standing) -> &'static str {
    match standing {
        Standing::New => "new",
        Standing::Open => "open",
        Standing::Accepted => "accepted",
        Standing::Recovered => "won back",
        Standing::Improvement => "improvement",
    }
}
