//! The function and pass levels: the parts of a file, and the passes that work on each.

use std::collections::BTreeSet;

use futures::future;
use perfsect_model::{
    Activity, Side, Sides,
    breakdown::{Breakdown, Part, PartKind},
    finding::Culprit,
    spec::{Level, Start},
    task::Function,
};
use perfsect_search::Interval;

use super::{
    CompileMetric, Ends, MUCH, Pair, Whole,
    files::{SURVEYS, fresh_coin, gathered},
    proof::{self, Proof},
    suspects::{self, Suspect},
};
use crate::{
    findings,
    lab::{Done, Trouble},
};

const OTHER_FAMILY: &str = "The compilers are of different families, so they share no pass.";

/// One pair of each of the files.
type Look = Vec<Sides<Breakdown>>;

/// Some of a breakdown. None stands for all.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Selection {
    part: Option<(PartKind, String)>,
    pass: Option<String>,
}

impl Selection {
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
}

/// A few looks, which only nominate.
struct Survey(Vec<Look>);

impl Survey {
    fn amounts(&self, selection: &Selection) -> Sides<f64> {
        findings::medians(self.0.iter().map(|look| selection.amounts(look)))
    }

    fn all<'s>(&'s self, within: &'s Selection) -> impl Iterator<Item = &'s Part> {
        // The bad side's names are the ones to report.
        let sides = [Side::Bad, Side::Good].into_iter();
        sides.flat_map(move |side| self.0.iter().flat_map(move |look| within.parts(look, side)))
    }

    fn parts(&self) -> BTreeSet<Selection> {
        let select =
            |part: &Part| Selection { part: Some((part.kind, part.name.clone())), pass: None };
        self.all(&Selection::default()).map(select).collect()
    }

    fn passes(&self, within: &Selection) -> BTreeSet<Selection> {
        let passes = self.all(within).flat_map(|part| part.amounts.keys());
        passes.map(|pass| Selection { pass: Some(pass.clone()), ..within.clone() }).collect()
    }

    fn suspects(&self, among: BTreeSet<Selection>, is_exact: bool) -> Vec<(Selection, Suspect)> {
        let among = Vec::from_iter(among);
        let amounts: Vec<Sides<f64>> = among.iter().map(|one| self.amounts(one)).collect();
        let added: f64 = amounts.iter().map(|amounts| amounts.bad - amounts.good).sum();
        let found = (is_exact || added > 0.0).then(|| suspects::among(&amounts, added, is_exact));
        found.into_iter().flatten().map(|suspect| (among[suspect.index].clone(), suspect)).collect()
    }

    fn symbol(&self, selection: &Selection) -> Option<String> {
        self.all(selection).find_map(|part| part.symbol.clone())
    }

    fn printed(&self, canonical: &str) -> String {
        let mut breakdowns = self.0.iter().flatten().map(|file| &file.bad);
        breakdowns.find_map(|b| b.passes.get(canonical)).map_or(canonical, String::as_str).into()
    }
}

/// The inside of some files, which count as one.
pub struct Within<'e, M> {
    ends: &'e Ends<'e, M>,
    whole: Whole,
    files: Vec<Pair<'e>>,
}

impl<'e, M: CompileMetric> Within<'e, M> {
    pub fn new(ends: &'e Ends<'e, M>, whole: Whole, files: Vec<Pair<'e>>) -> Self {
        Self { ends, whole, files }
    }

    /// Adds the parts behind a file's slowdown, each with its passes. A pass whose work belongs to
    /// no one part comes right below the file.
    pub async fn parts(&self, file: &mut Culprit) {
        self.ends.timing.lab.enter(Level::Function);
        match self.find_parts().await {
            Ok(culprits) => file.culprits = culprits,
            Err(trouble) => return file.stopped = Some(self.ends.timing.why_no_reply(trouble)),
        }
        findings::fit(&mut file.culprits, file.share);
        findings::rank(&mut file.culprits);
        if self.ends.bisect.from.is_none() {
            file.stopped = why_short(file, "functions");
        }
        let parts = file.culprits.iter_mut().filter(|part| part.level == Level::Function);
        for part in parts.filter(|_| self.ends.reaches(Level::Pass)) {
            findings::fit(&mut part.culprits, part.share);
            part.stopped = match self.ends.shares_passes() {
                true => why_short(part, "passes"),
                false => Some(OTHER_FAMILY.into()),
            };
        }
    }

    /// The passes behind a slowdown of which these files are a sample, and which is `share` of the
    /// whole.
    pub async fn passes_everywhere(&self, share: f64) -> Vec<Culprit> {
        self.ends.timing.lab.enter(Level::Pass);
        let found = async {
            let survey = self.survey().await?;
            let everything = Selection::default();
            let Sides { good, bad } = survey.amounts(&everything);
            let factor = share * self.whole.added() / (bad - good);
            let proven = self.prove(self.suspect_passes(&survey, &everything)).await?;
            let scaled = |(selection, proof): (Selection, Proof)| {
                let Interval { estimate, low, high } = proof.added;
                let [estimate, low, high] = [estimate, low, high].map(|added| added * factor);
                let (added, amounts) = (Interval { estimate, low, high }, proof.amounts);
                let amounts = amounts.map(|amount| amount * factor);
                self.culprit(&survey, &selection, &Proof { added, amounts })
            };
            Ok::<_, Trouble>(proven.into_iter().filter(|_| bad > good).map(scaled).collect())
        };
        let mut passes: Vec<Culprit> = found.await.unwrap_or_default();
        findings::fit(&mut passes, share);
        passes
    }

    async fn find_parts(&self) -> Result<Vec<Culprit>, Trouble> {
        let survey = self.survey().await?;
        let mut parts = survey.suspects(survey.parts(), M::IS_EXACT);
        let mut wholes: Vec<Selection> = parts.iter().map(|(part, _)| part.clone()).collect();
        parts.retain(|(part, _)| part.is_named());
        if let Some(Start::Function(name)) = &self.ends.bisect.from {
            parts.retain(|(part, _)| {
                let (symbol, own) = (survey.symbol(part), part.part.clone().map(|(_, own)| own));
                let [symbol, own] = [symbol, own].map(Option::unwrap_or_default);
                Function { symbol, name: own, is_unchanged: false }.answers_to(name)
            });
            wholes = parts.iter().map(|(part, _)| part.clone()).collect();
        } else if parts.is_empty() {
            wholes = vec![Selection::default()];
        }
        // The same pairs prove both levels.
        parts.extend(wholes.iter().flat_map(|whole| self.suspect_passes(&survey, whole)));
        let proven = self.prove(parts).await?;
        let describe = |(one, proof): &(Selection, Proof)| self.culprit(&survey, one, proof);
        let tops = proven.iter().filter(|(one, _)| one.pass.is_none() || !one.is_named());
        let with_passes = |top: &(Selection, Proof)| {
            let is_below = |(one, _): &&(Selection, Proof)| {
                top.0.pass.is_none() && one.pass.is_some() && one.part == top.0.part
            };
            let mut culprit = describe(top);
            culprit.culprits = proven.iter().filter(is_below).map(describe).collect();
            findings::rank(&mut culprit.culprits);
            culprit
        };
        Ok(tops.map(with_passes).collect())
    }

    fn suspect_passes(&self, survey: &Survey, within: &Selection) -> Vec<(Selection, Suspect)> {
        match self.ends.reaches(Level::Pass) && self.ends.shares_passes() {
            true => survey.suspects(survey.passes(within), M::IS_EXACT),
            false => Vec::new(),
        }
    }

    async fn look(&self, coin: u64) -> Result<Done<Look>, Trouble> {
        let lab = self.ends.timing.lab;
        let one =
            |(index, pair): (usize, &Pair<'e>)| M::breakdowns(lab, *pair, fresh_coin(coin, index));
        future::try_join_all(self.files.iter().enumerate().map(one)).await.map(gathered)
    }

    async fn survey(&self) -> Result<Survey, Trouble> {
        let timing = &self.ends.timing;
        timing.lab.report(Activity::Profiling, None);
        let coin = |round: u64| fresh_coin(timing.spec.seed, ("inside", round));
        let first = self.look(coin(0)).await?;
        let is_enough = M::IS_EXACT || first.seconds * SURVEYS.0 as f64 > SURVEYS.1;
        let more = (1..if is_enough { 1 } else { SURVEYS.0 }).map(|round| self.look(coin(round)));
        let mut looks = gathered(future::try_join_all(more).await?).reply;
        looks.push(first.reply);
        Ok(Survey(looks))
    }

    async fn prove(
        &self,
        suspects: Vec<(Selection, Suspect)>,
    ) -> Result<Vec<(Selection, Proof)>, Trouble> {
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

    fn culprit(&self, survey: &Survey, selection: &Selection, proof: &Proof) -> Culprit {
        let culprit = match (&selection.pass, &selection.part) {
            (Some(pass), _) => Culprit {
                canonical: Some(pass.clone()),
                ..self.whole.culprit(Level::Pass, survey.printed(pass), proof)
            },
            (None, part) => {
                let (kind, name) = part.clone().expect("a suspect is a part or a pass");
                Culprit {
                    part: (kind != PartKind::Function).then_some(kind),
                    symbol: survey.symbol(selection),
                    ..self.whole.culprit(Level::Function, name, proof)
                }
            }
        };
        self.ends.timing.lab.confirmed(culprit.level, &culprit.name);
        culprit
    }
}

/// Why the culprits below this one explain too little of it. `things` is their plural.
fn why_short(culprit: &Culprit, things: &str) -> Option<String> {
    let explained: f64 = culprit.culprits.iter().map(|below| below.share).sum();
    let what = if culprit.culprits.is_empty() { "It" } else { "The rest" };
    (explained < (1.0 - MUCH) * culprit.share)
        .then(|| format!("{what} is spread over many {things}."))
}
