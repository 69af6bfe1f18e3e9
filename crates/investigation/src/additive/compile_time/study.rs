//! `perfsect compile-time`: divides one compile, enlarges its input, and profiles the worst pass.

use std::time::Duration;

use futures::future;
use perfsect_model::{
    Activity, Side, Sides,
    breakdown::Breakdown,
    compile_time::{Enlargement, Growth, Inquiry, PartShare, PassShare, Study},
    finding::{Report, Verdict},
    spec::{Level, Spec},
    task::{Adopt, Breakage, Compile, CompilePair, DivideCompiles, Enlarge, Fault},
};

use super::{
    growth::{self, FEWEST_SIZES, Point},
    is_real_pass, profile,
};
use crate::{
    Stop,
    farm::{
        advice,
        lab::{Lab, Trouble, on_both},
    },
    shared::findings::listed,
};

/// Without `--timeout`, no size is tried that would take longer than this.
const LONGEST_COMPILE: Duration = Duration::from_secs(60);

/// A size is measured this often if one look takes less than this many seconds.
const REPEATS: (u64, f64) = (3, 5.0);

/// A pass is profiled at the first size where it has this share of the time, and takes this long.
const DOMINANT: (f64, f64) = (0.6, 1.0);

/// Of a pass's parts, those with less of it than this are not listed.
const LISTED_PART: f64 = 0.01;

/// A pass that takes this long at the largest size must have a fit, or the verdict is open.
const NOTABLE_SECONDS: f64 = 0.05;

type Compiles = Sides<Option<Compile>>;

struct Studio<'a> {
    lab: &'a Lab,
    spec: &'a Spec,
    inquiry: &'a Inquiry,
}

pub async fn run(
    lab: &Lab,
    spec: &Spec,
    inquiry: &Inquiry,
    report: &mut Report,
) -> Result<(), Stop> {
    let studio = Studio { lab, spec, inquiry };
    lab.enter(Level::Pass);
    let own = studio.adopt().await.map_err(failure)?;
    // A generator's compile may name a source that does not exist.
    let mut base = None;
    if inquiry.generator.is_none() {
        base = Some(studio.measure(1, &own, spec.benchmark.timeout).await.map_err(failure)?);
    }
    let Enlarged { points, compiles, by, stopped } = studio.enlarge(&own).await;
    let Some(shown) = base.as_ref().or(points.last()) else {
        return Err(
            stopped.map_or(Stop::Halted, |(_, trouble)| trouble.map_or(Stop::Halted, failure))
        );
    };
    let mut study = shares(shown, inquiry);
    study.growth =
        by.filter(|_| !points.is_empty()).map(|by| growth::of(&points, by, inquiry.good.is_some()));
    // Smaller sizes can look linear where the next one, against all forecasts, does not end.
    let has_exploded =
        matches!(stopped, Some((_, Some(Trouble::Broken(Breakage { fault: Fault::Timeout, .. })))));
    let mut curves = study.growth.iter().flat_map(|growth| &growth.passes);
    let unfitted = curves.find(|curve| {
        curve.series.fit.is_none()
            && curve.series.seconds.last().is_some_and(|s| *s >= NOTABLE_SECONDS)
    });
    let unfitted = unfitted.map(|curve| {
        format!(
            "{} takes measurable time at too few sizes to fit; give larger --sizes.",
            curve.name
        )
    });
    let is_settled = points.len() >= FEWEST_SIZES && !has_exploded && unfitted.is_none();
    report.stopped =
        stopped.map(|(size, trouble)| studio.why_no_more(size, trouble, points.len())).or(unfitted);
    report.verdict = match &study.growth {
        Some(growth) if growth.passes.iter().any(|curve| curve.superlinear) => Verdict::Found,
        _ if is_settled => Verdict::NoChange,
        _ => Verdict::Inconclusive,
    };

    match studio.focus(&study) {
        Err(why) => lab.warn(why),
        Ok((pass, canonical)) => {
            let sized =
                points.iter().zip(&compiles).map(|(point, at)| (point, at, Some(point.size)));
            let inputs: Vec<_> = base.iter().map(|base| (base, &own, None)).chain(sized).collect();
            let seconds =
                |point: &Point| point.by_pass(Side::Bad).get(&*canonical).copied().unwrap_or(0.0);
            let dominates = |point: &Point| {
                seconds(point) >= DOMINANT.1.max(DOMINANT.0 * point.total(Side::Bad))
            };
            let dearest = inputs.iter().max_by(|a, b| seconds(a.0).total_cmp(&seconds(b.0)));
            let chosen = inputs.iter().find(|(point, ..)| dominates(point)).or(dearest);
            let (point, compiles, size) = chosen.expect("one was shown");
            let request = profile::Request {
                compiles: compiles.as_ref().map(Option::as_ref),
                seconds: Sides::from_fn(|side| point.total(side)),
                pass: &pass,
                sampler: inquiry.sampler,
            };
            study.profile = profile::take(lab, request).await.map_err(|why| lab.warn(why)).ok();
            study.profile.iter_mut().for_each(|profile| profile.size = *size);
        }
    }
    report.compile_time = Some(Box::new(study));
    Ok(())
}

/// The sizes that were measured.
#[derive(Default)]
struct Enlarged {
    points: Vec<Point>,
    compiles: Vec<Compiles>,
    by: Option<Enlargement>,
    /// The size that was not, and what went wrong; nothing, if it would have taken too long.
    stopped: Option<(u32, Option<Trouble>)>,
}

impl Studio<'_> {
    async fn adopt(&self) -> Result<Compiles, Trouble> {
        let Inquiry { compiler, good, arguments, environment, .. } = self.inquiry;
        let compilers = Sides { good: good.as_ref(), bad: Some(compiler) };
        on_both(async |side| {
            let Some(compiler) = compilers[side].cloned() else { return Ok(None) };
            let (arguments, environment) = (arguments.clone(), environment.clone());
            let task = Adopt { tree: self.spec.source.tree, compiler, arguments, environment };
            self.lab.run(task).await.map(Some)
        })
        .await
    }

    async fn measure(
        &self,
        size: u32,
        compiles: &Compiles,
        timeout: Option<Duration>,
    ) -> Result<Point, Trouble> {
        self.lab.report(Activity::Comparing, None);
        let look = |coin| {
            let pair = CompilePair { compiles: compiles.clone(), coin, timeout };
            self.lab.run_timed(DivideCompiles { pair, named: None })
        };
        let first = look(0).await?;
        let more = 1..if first.seconds < REPEATS.1 { REPEATS.0 } else { 1 };
        let more = future::try_join_all(more.map(look)).await?;
        Ok(Point { size, looks: [first].into_iter().chain(more).map(|done| done.reply).collect() })
    }

    fn longest_compile(&self) -> Duration {
        self.spec.benchmark.timeout.unwrap_or(LONGEST_COMPILE)
    }

    async fn enlarge(&self, own: &Compiles) -> Enlarged {
        let mut enlarged = Enlarged::default();
        for &size in &self.inquiry.sizes {
            // The profile must still fit into the budget.
            let timeout = self.longest_compile().min(self.lab.time_left() / 4);
            if forecast(&enlarged.points, size) > timeout.as_secs_f64() {
                return Enlarged { stopped: Some((size, None)), ..enlarged };
            }
            let made = async {
                self.lab.report(Activity::Building, None);
                let inputs = on_both(async |side| {
                    let Some(compile) = own[side].clone() else { return Ok(None) };
                    let generator = self.inquiry.generator.clone();
                    self.lab.run(Enlarge { compile, size, generator, timeout }).await.map(Some)
                })
                .await?;
                let by = inputs.bad.as_ref().map(|input| input.by);
                let compiles = inputs.map(|input| input.map(|input| input.compile));
                Ok((self.measure(size, &compiles, Some(timeout)).await?, compiles, by))
            };
            match made.await {
                Ok((point, compiles, by)) => {
                    enlarged.points.push(point);
                    enlarged.compiles.push(compiles);
                    enlarged.by = by;
                }
                Err(trouble) => {
                    return Enlarged { stopped: Some((size, Some(trouble))), ..enlarged };
                }
            }
        }
        enlarged
    }

    fn why_no_more(&self, size: u32, trouble: Option<Trouble>, measured: usize) -> String {
        let what = match measured < FEWEST_SIZES {
            true => format!(
                "Growth takes {FEWEST_SIZES} sizes to fit, and size {size} was not measured"
            ),
            false => format!("The sizes from {size} on were left out"),
        };
        match trouble {
            None | Some(Trouble::Broken(Breakage { fault: Fault::Timeout, .. })) => format!(
                "{what}, as a compile would take too long. Raise --timeout (now {}) and --budget, \
                 or give smaller --sizes.",
                humantime::format_duration(self.longest_compile())
            ),
            Some(Trouble::Broken(Breakage { what: why, log, .. })) => {
                let line = log.lines().next().map(|line| format!(" ({})", line.trim()));
                let advice = match self.inquiry.generator {
                    Some(_) => "",
                    None => " Give --generator, a command that prints an input of each size.",
                };
                format!("{what}: {why}{}.{advice}", line.unwrap_or_default())
            }
            Some(Trouble::Halted) => {
                format!(
                    "{what}. {}.",
                    self.lab.halt().map(|halt| halt.to_string()).unwrap_or_default()
                )
            }
        }
    }

    /// The printed and the canonical name of the pass to profile.
    fn focus(&self, study: &Study) -> Result<(String, String), String> {
        let curves = study.growth.iter().flat_map(|growth: &Growth| &growth.passes);
        let flagged = curves.clone().filter(|curve| curve.superlinear);
        let mut passes = (flagged.map(|curve| (&curve.name, &curve.canonical)))
            .chain(study.passes.iter().map(|pass| (&pass.name, &pass.canonical)))
            .chain(curves.map(|curve| (&curve.name, &curve.canonical)));
        let is_wanted = |(name, canonical): &(&String, &String)| match &self.inquiry.pass {
            Some(wanted) => [name, canonical].iter().any(|own| own.eq_ignore_ascii_case(wanted)),
            None => is_real_pass(canonical),
        };
        passes
            .find(is_wanted)
            .map(|(name, canonical)| (name.clone(), canonical.clone()))
            .ok_or_else(|| {
                let names: Vec<&String> = study.passes.iter().map(|pass| &pass.name).collect();
                let wanted = self.inquiry.pass.as_ref().map(|name| format!(" called `{name}`"));
                let (wanted, names) = (wanted.unwrap_or_default(), listed(&names));
                format!(
                    "No pass{wanted} took any time, so none was profiled. The time went to {names}."
                )
            })
    }
}

/// How many seconds a size will take, if the time goes on growing as it last did.
fn forecast(points: &[Point], size: u32) -> f64 {
    let at = |point: &Point| {
        (f64::from(point.size), point.total(Side::Bad).max(point.total(Side::Good)))
    };
    match points {
        [.., before, last] => {
            let (before, last) = (at(before), at(last));
            let exponent = (last.1 / before.1).ln() / (last.0 / before.0).ln();
            last.1 * (f64::from(size) / last.0).powf(exponent)
        }
        _ => 0.0,
    }
}

fn shares(point: &Point, inquiry: &Inquiry) -> Study {
    let quickest = |side: Side| -> &Breakdown {
        let all = point.looks.iter().map(|look| &look[side]);
        all.min_by(|a, b| a.total().total_cmp(&b.total())).expect("a point has a look")
    };
    let (bad, good) = (quickest(Side::Bad), inquiry.good.as_ref().map(|_| quickest(Side::Good)));
    let (total, good_passes) = (bad.total(), good.map(Breakdown::by_pass));
    let pass = |(canonical, seconds): (&str, f64)| {
        let parts = bad.parts.iter().filter_map(|part| {
            let own = *part.amounts.get(canonical).filter(|own| **own >= LISTED_PART * seconds)?;
            Some(PartShare {
                kind: part.kind,
                name: part.name.clone(),
                seconds: own,
                share: own / total,
            })
        });
        let mut parts: Vec<PartShare> = parts.collect();
        parts.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        PassShare {
            name: bad.printed(canonical).to_owned(),
            canonical: canonical.to_owned(),
            seconds,
            good: good_passes.as_ref().map(|good| good.get(canonical).copied().unwrap_or(0.0)),
            share: seconds / total,
            parts,
        }
    };
    let mut passes: Vec<PassShare> = bad.by_pass().into_iter().map(pass).collect();
    passes.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    let size = inquiry.generator.as_ref().map(|_| point.size);
    Study { seconds: total, good: good.map(Breakdown::total), size, passes, ..Study::default() }
}

fn failure(trouble: Trouble) -> Stop {
    let Trouble::Broken(Breakage { fault, side, what, log }) = trouble else { return Stop::Halted };
    let log = advice::quoted(&log);
    let who = if side == Some(Side::Good) { "with --good, " } else { "" };
    let next_step = match fault {
        Fault::Timeout => "Raise --timeout.",
        Fault::Prepare => "It runs at the top of a copy of --dir, with the size in $PERFSECT_SIZE.",
        _ => "The command must compile one source with clang, GCC or opt, at the top of --dir.",
    };
    Stop::Failed(format!("{who}{what}{log}\n{next_step}"))
}
