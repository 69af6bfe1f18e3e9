//! The function and pass levels: the parts of a file, and the passes that work on each.

use std::collections::BTreeSet;

use futures::future;
use perfsect_model::{
    Activity, Side, Sides,
    breakdown::{Breakdown, Part, PartKind},
    finding::{Basis, Culprit, Detail, Findings, FunctionDetail, PassDetail, Proof, Stopped},
    spec::Level,
};
use perfsect_search::Interval;

use super::{
    CompileEnds, CompileMetric, FilePair, MAX_NAMED, MAX_SURVEYS, SURVEY_SECONDS, fresh_coin,
    gathered,
    proof::{self, Added, Whole},
    suspects::{self, GrownPart},
};
use crate::{
    farm::lab::{Done, Trouble},
    shared::{findings, rest},
};

/// One pair of each of the files.
type Look = Vec<Sides<Breakdown>>;

/// Some of a breakdown. None stands for all.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct BreakdownSlice {
    part: Option<(PartKind, String)>,
    pass: Option<String>,
}

impl BreakdownSlice {
    fn parts<'l>(&self, look: &'l Look, side: Side) -> impl Iterator<Item = &'l Part> {
        let parts = look.iter().flat_map(move |file| &file[side].parts);
        parts.filter(|part| {
            self.part.as_ref().is_none_or(|(k, n)| *k == part.kind && *n == part.name)
        })
    }

    fn amounts(&self, look: &Look) -> Sides<f64> {
        let of = |part: &Part| match &self.pass {
            Some(pass) => part.amounts.get(pass).copied().unwrap_or_default(),
            None => part.total(),
        };
        Sides::from_fn(|side| self.parts(look, side).map(of).fold(0.0, |sum, more| sum + more))
    }

    /// Whether it is something in the source that a user could look at.
    fn is_named(&self) -> bool {
        !matches!(self.part, None | Some((PartKind::File | PartKind::Rest, _)))
    }

    /// Whether it comes right below its file.
    fn is_top(&self) -> bool {
        self.pass.is_none() || !self.is_named()
    }
}

/// The names of suspects that missed their proof, each with the share that the survey gave it.
type Unproven = Vec<(String, f64)>;

/// A few looks, which only nominate.
struct QuickLooks(Vec<Look>);

impl QuickLooks {
    fn amounts(&self, selection: &BreakdownSlice) -> Sides<f64> {
        findings::medians(self.0.iter().map(|look| selection.amounts(look)))
    }

    fn all<'s>(&'s self, within: &'s BreakdownSlice) -> impl Iterator<Item = &'s Part> {
        // The bad side's names are the ones to report.
        let sides = [Side::Bad, Side::Good].into_iter();
        sides.flat_map(move |side| self.0.iter().flat_map(move |look| within.parts(look, side)))
    }

    fn parts(&self) -> BTreeSet<BreakdownSlice> {
        let select =
            |part: &Part| BreakdownSlice { part: Some((part.kind, part.name.clone())), pass: None };
        self.all(&BreakdownSlice::default()).map(select).collect()
    }

    fn passes(&self, within: &BreakdownSlice) -> BTreeSet<BreakdownSlice> {
        let passes = self.all(within).flat_map(|part| part.amounts.keys());
        passes.map(|pass| BreakdownSlice { pass: Some(pass.clone()), ..within.clone() }).collect()
    }

    fn suspects(
        &self,
        among: BTreeSet<BreakdownSlice>,
        is_exact: bool,
    ) -> Vec<(BreakdownSlice, GrownPart)> {
        let among = Vec::from_iter(among);
        let amounts: Vec<Sides<f64>> = among.iter().map(|one| self.amounts(one)).collect();
        let added: f64 = amounts.iter().map(|amounts| amounts.bad - amounts.good).sum();
        let found = (is_exact || added > 0.0).then(|| suspects::among(&amounts, added, is_exact));
        found.into_iter().flatten().map(|suspect| (among[suspect.index].clone(), suspect)).collect()
    }

    /// The parts that a user means by `name`. Each need only be worse by `min_effect` of itself.
    fn named(&self, name: &str, min_effect: f64) -> Vec<(BreakdownSlice, GrownPart)> {
        let is_meant = |one: &BreakdownSlice| self.all(one).any(|part| part.answers_to(name));
        let meant = self.parts().into_iter().filter(is_meant);
        let mut meant = Vec::from_iter(meant.map(|one| (self.amounts(&one), one)));
        meant.sort_by(|(a, _), (b, _)| (b.bad - b.good).total_cmp(&(a.bad - a.good)));
        meant.truncate(MAX_NAMED);
        meant
            .into_iter()
            .map(|(seen, one)| (one, GrownPart::plain(min_effect * seen.good)))
            .collect()
    }

    fn symbol(&self, selection: &BreakdownSlice) -> Option<String> {
        self.all(selection).find_map(|part| part.symbol.clone())
    }

    /// A pass as the bad compiler prints it, or else the part.
    fn name(&self, selection: &BreakdownSlice) -> String {
        let Some(canonical) = &selection.pass else {
            return selection.part.clone().map(|(_, name)| name).unwrap_or_default();
        };
        let mut breakdowns = self.0.iter().flatten().map(|file| &file.bad);
        breakdowns.find_map(|b| b.passes.get(canonical)).unwrap_or(canonical).clone()
    }
}

/// The inside of some files, which count as one.
pub struct Within<'e, M> {
    ends: &'e CompileEnds<'e, M>,
    whole: Whole,
    files: Vec<FilePair<'e>>,
}

impl<'e, M: CompileMetric> Within<'e, M> {
    pub fn new(ends: &'e CompileEnds<'e, M>, files: Vec<FilePair<'e>>) -> Self {
        Self { ends, whole: ends.whole(), files }
    }

    /// The parts behind a file's `share` of the slowdown, each with its passes. A pass whose work
    /// belongs to no one part comes right below the file.
    pub async fn parts(&self, share: f64) -> Findings {
        self.ends.timing.lab.enter(Level::Function);
        match self.find_parts().await {
            Ok((culprits, unproven)) => settle(Level::Function, share, culprits, unproven),
            Err(trouble) => self.ends.timing.why_no_reply(trouble).into(),
        }
    }

    /// The passes behind a slowdown of which these files are a sample, and which is `share` of the
    /// whole.
    pub async fn passes_everywhere(&self, share: f64) -> Result<Vec<Culprit>, Trouble> {
        self.ends.timing.lab.enter(Level::Pass);
        let survey = self.survey().await?;
        let everything = BreakdownSlice::default();
        let Sides { good, bad } = survey.amounts(&everything);
        let factor = share * self.whole.added() / (bad - good);
        let proven = self.prove(self.suspect_passes(&survey, &everything)).await?;
        let scaled = |(selection, proof): (BreakdownSlice, Added)| {
            let Interval { estimate, low, high } = proof.added;
            let [estimate, low, high] = [estimate, low, high].map(|added| added * factor);
            let (added, amounts) = (Interval { estimate, low, high }, proof.amounts);
            let amounts = amounts.map(|amount| amount * factor);
            let pass = self.culprit(&survey, &selection, &Added { added, amounts });
            let [effect, removed] = pass.proof.ratios();
            Culprit {
                proof: Proof::Estimated { effect, removed, basis: Basis::SampleOfFiles },
                ..pass
            }
        };
        let mut passes = Vec::from_iter(proven.into_iter().filter(|_| bad > good).map(scaled));
        findings::fit(&mut passes, share);
        Ok(passes)
    }

    /// The parts that stand out, or else those that `--from` names.
    pub async fn find_parts(&self) -> Result<(Vec<Culprit>, Unproven), Trouble> {
        let survey = self.survey().await?;
        let mut parts = match self.ends.named() {
            Some(name) => survey.named(name, self.ends.timing.spec.min_effect),
            None => survey.suspects(survey.parts(), M::IS_EXACT),
        };
        let passes_of = |(part, suspect): &(BreakdownSlice, GrownPart)| {
            let mut passes = self.suspect_passes(&survey, part);
            // These come right below the file, so they must add as much as a function must.
            if !part.is_named() {
                passes.retain_mut(|(one, pass)| {
                    pass.threshold = pass.threshold.max(suspect.threshold);
                    pass.added(survey.amounts(one)) > pass.threshold
                });
            }
            passes
        };
        let mut passes = Vec::from_iter(parts.iter().flat_map(passes_of));
        parts.retain(|(part, _)| part.is_named());
        if parts.is_empty() && self.ends.named().is_none() {
            passes = self.suspect_passes(&survey, &BreakdownSlice::default());
        }
        // The same pairs prove both levels.
        parts.extend(passes);
        let mut missed: Vec<BreakdownSlice> = parts.iter().map(|(one, _)| one.clone()).collect();
        let proven = self.prove(parts).await?;
        missed.retain(|one| proven.iter().all(|(other, _)| other != one));
        let unproven = |is_wanted: &dyn Fn(&BreakdownSlice) -> bool| -> Unproven {
            let doubt = |one: &BreakdownSlice| {
                let Sides { good, bad } = survey.amounts(one);
                (survey.name(one), (bad - good) / self.whole.added())
            };
            missed.iter().filter(|one| is_wanted(one)).map(doubt).collect()
        };

        let describe = |(one, proof): &(BreakdownSlice, Added)| self.culprit(&survey, one, proof);
        let with_passes = |top: &(BreakdownSlice, Added)| {
            let mut culprit = describe(top);
            if top.0.pass.is_none() && self.ends.reaches(Level::Pass) {
                let is_below = |one: &BreakdownSlice| one.pass.is_some() && one.part == top.0.part;
                let below = proven.iter().filter(|(one, _)| is_below(one));
                let passes = below.map(describe).collect();
                culprit.set_below(match self.ends.shares_passes() {
                    true => settle(Level::Pass, culprit.share, passes, unproven(&is_below)),
                    false => Stopped::OtherFamily.into(),
                });
            }
            culprit
        };
        let tops = proven.iter().filter(|(one, _)| one.is_top());
        Ok((tops.map(with_passes).collect(), unproven(&BreakdownSlice::is_top)))
    }

    fn suspect_passes(
        &self,
        survey: &QuickLooks,
        within: &BreakdownSlice,
    ) -> Vec<(BreakdownSlice, GrownPart)> {
        match self.ends.reaches(Level::Pass) && self.ends.shares_passes() {
            true => survey.suspects(survey.passes(within), M::IS_EXACT),
            false => Vec::new(),
        }
    }

    async fn look(&self, coin: u64) -> Result<Done<Look>, Trouble> {
        let lab = self.ends.timing.lab;
        let one = |(index, pair): (usize, &FilePair<'e>)| {
            M::breakdowns(lab, *pair, self.ends.named(), fresh_coin(coin, index))
        };
        future::try_join_all(self.files.iter().enumerate().map(one)).await.map(gathered)
    }

    async fn survey(&self) -> Result<QuickLooks, Trouble> {
        let timing = &self.ends.timing;
        timing.lab.report(Activity::Profiling, None);
        let coin = |round: u64| fresh_coin(timing.spec.seed, ("inside", round));
        let first = self.look(coin(0)).await?;
        let is_enough = M::IS_EXACT || first.seconds * MAX_SURVEYS as f64 > SURVEY_SECONDS;
        let more = (1..if is_enough { 1 } else { MAX_SURVEYS }).map(|round| self.look(coin(round)));
        let mut looks = gathered(future::try_join_all(more).await?).reply;
        looks.push(first.reply);
        Ok(QuickLooks(looks))
    }

    async fn prove(
        &self,
        suspects: Vec<(BreakdownSlice, GrownPart)>,
    ) -> Result<Vec<(BreakdownSlice, Added)>, Trouble> {
        let (selections, suspects): (Vec<_>, Vec<_>) = suspects.into_iter().unzip();
        let look = async |coin| {
            let Done { reply, worker, seconds } = self.look(coin).await?;
            let reply = selections.iter().map(|one| one.amounts(&reply)).collect();
            Ok(Done { reply, worker, seconds })
        };
        let proofs = proof::prove(&self.ends.timing, &suspects, look).await?;
        Ok(selections
            .into_iter()
            .zip(proofs)
            .filter_map(|(one, proof)| Some((one, proof?)))
            .collect())
    }

    fn culprit(&self, survey: &QuickLooks, selection: &BreakdownSlice, proof: &Added) -> Culprit {
        let detail: Detail = match (&selection.pass, &selection.part) {
            (Some(pass), _) => {
                PassDetail { canonical: Some(pass.clone()), ..PassDetail::default() }.into()
            }
            (None, part) => {
                let part =
                    part.as_ref().map(|(kind, _)| *kind).filter(|kind| *kind != PartKind::Function);
                FunctionDetail {
                    part,
                    symbol: survey.symbol(selection),
                    ..FunctionDetail::default()
                }
                .into()
            }
        };
        let culprit = self.whole.culprit(detail, survey.name(selection), proof);
        self.ends.timing.lab.confirmed(culprit.level(), &culprit.name);
        culprit
    }
}

/// Fits and ranks the culprits of a level that set out to explain `share` of the slowdown, and says
/// why they explain too little of it, if they do.
fn settle(level: Level, share: f64, mut culprits: Vec<Culprit>, unproven: Unproven) -> Findings {
    findings::fit(&mut culprits, share);
    findings::rank(&mut culprits);
    let stopped = rest::of_sum(level, share, &culprits, unproven).map(Stopped::Rest);
    Findings { stopped, ..culprits.into() }
}
