//! Builds each section's ends, finds its benchmarks, and runs each for the first time.

use std::collections::BTreeSet;

use futures::future;
use perfsect_model::{
    Activity, Event, Side, Sides, TREE,
    finding::Warning,
    spec::{Bisect, Metric, Spec},
    suite::{BenchmarkVerdict, MAX_BENCHMARKS, Section, Triage},
    task::Fault,
};
use regex::Regex;
use typed_arena::Arena;

use super::{FOR_VERDICTS, case::Case};
use crate::{
    farm::{
        Stop, advice,
        ends::End,
        lab::{Lab, Trouble, on_both},
    },
    harness::{self, Found},
    history,
    levels::SuiteLevels,
    questions::command,
};

/// Holds what the levels of the benchmarks borrow.
#[derive(Default)]
pub struct Store {
    members: Arena<Member>,
    pub bisections: Arena<Bisect>,
}

/// One benchmark of the suite.
pub struct Member {
    pub name: String,
    pub lab: Lab,
    /// Its levels do not read the question.
    pub spec: Spec,
    /// With the compilers as the user gave them, and without the history.
    pub asked: Bisect,
    /// With the compilers of the ends.
    between: Bisect,
    builds: Sides<End>,
    names: Sides<String>,
    /// The command that bisects it alone.
    pub command: Option<String>,
}

/// A benchmark, or a whole section, that cannot be measured.
pub struct Unmeasured {
    pub name: String,
    pub metric: Metric,
    /// By a halt, or else because it is broken.
    pub why: Stop,
}

pub struct Roster<'a> {
    pub lab: &'a Lab,
    pub spec: &'a Spec,
    pub store: &'a Store,
    members: Vec<&'a Member>,
    pub unmeasured: Vec<Unmeasured>,
    /// Whether a build failed in part, so that some benchmarks may not even be known.
    pub may_lack_some: bool,
}

impl<'a> Roster<'a> {
    pub async fn new(
        lab: &'a Lab,
        spec: &'a Spec,
        triage: &Triage,
        store: &'a Store,
    ) -> Result<Self, Stop> {
        let only = Regex::new(triage.only.as_deref().unwrap_or_default());
        let only = only.map_err(|error| Stop::Failed(format!("--only: {error}")))?;
        let of_section = |section| members(lab, spec, triage, section, &only);
        let sections = future::join_all(triage.sections.iter().map(of_section)).await;
        let hides_some = |one: &Warning| matches!(one, Warning::BuiltInPart { .. });
        let may_lack_some = lab.warnings().iter().any(hides_some);
        let (members, unmeasured) = Default::default();
        let mut roster = Self { lab, spec, store, members, unmeasured, may_lack_some };
        let mut names = BTreeSet::new();
        for (section, found) in triage.sections.iter().zip(sections) {
            let name = section.name.as_deref().unwrap_or_default();
            match found {
                // A tool may list one name twice, and then runs both for it.
                Ok((found, unlisted)) => {
                    let found = found.into_iter().filter(|one| names.insert(one.name.clone()));
                    roster.members.extend(found.map(|one| &*store.members.alloc(one)));
                    for (name, why) in unlisted {
                        roster.leave_out(&name, &section.benchmark.metric, why);
                    }
                }
                Err(why) if triage.sections.len() == 1 => return Err(why),
                Err(why) => roster.leave_out(name, &section.benchmark.metric, why),
            }
        }
        if roster.members.is_empty() && roster.unmeasured.is_empty() {
            return Err(Stop::Failed(format!("--only {only} matches no benchmark's name")));
        }
        Ok(roster)
    }

    /// Those that run on both sides. It is an error if none does.
    pub async fn open<L: SuiteLevels<'a>>(&mut self) -> Result<Vec<Case<'a, L>>, Stop> {
        let alpha = FOR_VERDICTS * (1.0 - self.spec.confidence) / self.members.len() as f64;
        let open = async |member: &'a Member| {
            member.check_built()?;
            let Member { lab, spec, between, builds, names, .. } = member;
            let ends = L::open(lab, spec, between, builds.clone(), names.clone()).await?;
            let is_same_code = ends.runs_same_code().await;
            Ok(Case::of_benchmark(member, ends, alpha, is_same_code))
        };
        let opened = self.lab.share_out(Activity::Checking, self.members.clone(), open).await;
        let mut cases = Vec::new();
        for (member, opened) in self.members.clone().into_iter().zip(opened) {
            match opened {
                Ok(case) => cases.push(case),
                Err(why) => self.leave_out(&member.name, &member.spec.benchmark.metric, why),
            }
        }
        match self.unmeasured.first().filter(|_| cases.is_empty()) {
            Some(Unmeasured { name, why: Stop::Failed(why), .. }) if self.lab.halt().is_none() => {
                Err(Stop::Failed(format!(
                    "no benchmark can be measured. The first is {name}: {why}"
                )))
            }
            Some(_) => Err(Stop::Halted),
            None => Ok(cases),
        }
    }

    fn leave_out(&mut self, name: &str, metric: &Metric, why: Stop) {
        if matches!(why, Stop::Failed(_)) {
            let verdict = BenchmarkVerdict::Broken;
            self.lab.emit(Event::Judged { benchmark: name.into(), verdict, effect: None });
        }
        self.unmeasured.push(Unmeasured { name: name.into(), metric: metric.clone(), why });
    }
}

impl Member {
    /// A program that one side did not build would only be said to be missing.
    fn check_built(&self) -> Result<(), Stop> {
        let words =
            self.between.run.iter().chain(&self.between.subject).flat_map(|run| run.split(' '));
        for path in words.map(|word| format!("{TREE}/{}", word.trim_start_matches("./"))) {
            let is_linked =
                |end: &End| end.build.links.iter().any(|link| link.paths.contains(&path));
            let is_linked = self.builds.as_ref().map(is_linked);
            if let Some(side) =
                Side::BOTH.into_iter().find(|side| is_linked.differ() && !is_linked[*side])
            {
                let (end, path) = (&self.names[side], perfsect_model::shown(&path));
                return Err(Stop::Failed(format!("with {end}, the build does not make {path}")));
            }
        }
        Ok(())
    }
}

/// With the programs that could not list theirs.
async fn members(
    lab: &Lab,
    suite: &Spec,
    triage: &Triage,
    section: &Section,
    only: &Regex,
) -> Result<(Vec<Member>, Vec<(String, Stop)>), Stop> {
    let all = Found::new(section.run.clone(), section.benchmark.clone());
    let own_name = section.name.as_deref().unwrap_or_default();
    let is_one = section.each.is_none() && all.benchmark.metric.selection().is_none();
    if is_one && section.name.is_some() && !only.is_match(own_name) {
        return Ok(Default::default());
    }
    let whole = triage.bisect(section);
    let spec = suite.bisecting(section, Bisect { history: None, ..whole.clone() }, None);
    let (settings, mut between) = history::outset(lab, &spec, &whole).await?;
    let build = async |side: Side| {
        let (setting, explain) =
            (&settings[side], |trouble| advice::explain(&settings[side].name, trouble));
        let failure = match End::build(lab, &between, setting).await {
            Ok((end, _)) => return Ok((end, None)),
            Err(Trouble::Broken(breakage)) if breakage.fault == Fault::Build => breakage,
            Err(trouble) => return Err(explain(trouble)),
        };
        let what =
            format!("with {}, {}{}", setting.name, failure.what, advice::quoted(&failure.log));
        let failure = explain(Trouble::Broken(failure));
        if is_one && triage.sections.len() == 1 {
            return Err(failure);
        }
        let (end, _) = End::build(lab, &going_on(&between), setting).await.map_err(|_| failure)?;
        Ok((end, Some(what)))
    };
    let built = on_both(build).await?;
    let failures =
        Vec::from_iter([&built.good, &built.bad].into_iter().filter_map(|(_, why)| why.clone()));
    let is_good_whole = built.good.1.is_none();
    let builds = built.map(|(end, _)| end);
    if !failures.is_empty() {
        between = going_on(&between);
    }
    failures.into_iter().for_each(|why| lab.warn(Warning::BuiltInPart { why }));

    // What only the bad side has is new, unless the good side failed to build it.
    let trees = [&builds.good, &builds.bad];
    let matches = match &section.each {
        Some(glob) => {
            harness::matching(lab, &all, glob, &trees[..if is_good_whole { 1 } else { 2 }]).await?
        }
        None => vec![all],
    };
    let (mut found, mut unlisted, count) = (Vec::new(), Vec::new(), matches.len());
    for one in matches {
        let name = one.name.clone();
        match harness::of_tool(&lab.part(&name), one, &builds.good, &settings.good.name).await {
            Ok(listed) => {
                found.extend(listed.found);
                unlisted.extend(listed.failed);
            }
            Err(why @ Stop::Failed(_)) if count > 1 => unlisted.push((name, why)),
            Err(why) => return Err(why),
        }
    }
    unlisted.iter_mut().for_each(|(name, _)| *name = harness::joined(own_name, name));
    unlisted.retain(|(name, _)| only.is_match(name));
    for one in &mut found {
        one.name = harness::joined(own_name, &one.name);
        if one.name.is_empty() {
            one.name = one.typed.as_deref().map_or("build".into(), perfsect_model::relative);
        }
    }
    found.retain(|one| only.is_match(&one.name));
    if found.len() > MAX_BENCHMARKS {
        return Err(Stop::Failed(format!(
            "there are {} benchmarks, and the limit is {MAX_BENCHMARKS}; choose some with --only",
            found.len()
        )));
    }
    let mut alone =
        suite.bisecting(section, Bisect { build: between.build.clone(), ..whole.clone() }, None);
    let member = |Found { name, run, typed, benchmark, subject }| {
        let between = Bisect { run, subject, ..between.clone() };
        let asked =
            Bisect { compilers: whole.compilers.clone(), until: whole.until, ..between.clone() };
        let mut spec = suite.bisecting(section, asked.clone(), Some(benchmark));
        let command =
            between.subject.is_none().then(|| command::of_benchmark(&mut alone, &spec, typed));
        spec.confidence = 1.0 - (1.0 - FOR_VERDICTS) * (1.0 - suite.confidence);
        let (lab, names) = (lab.part(&name), settings.as_ref().map(|setting| setting.name.clone()));
        Member {
            name,
            lab,
            spec,
            asked,
            between,
            builds: builds.clone(),
            names,
            command: command.flatten(),
        }
    };
    Ok((found.into_iter().map(member).collect(), unlisted))
}

/// With a build that makes what it can. GNU make goes on by itself, and other tools need an option.
fn going_on(bisect: &Bisect) -> Bisect {
    let mut bisect = bisect.clone();
    bisect.build.command = format!("export GNUMAKEFLAGS=-k; ({}\n) || true", bisect.build.command);
    bisect
}
