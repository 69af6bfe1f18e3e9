//! Decides what to blame, where several passes each close the gap.
//!
//! A difference in one pass often does its harm through a later one. The pass that does something
//! in one compiler only, or stops doing its job, is the cause. The earlier one is its trigger.

use perfsect_model::{
    Side, Sides,
    finding::Stopped,
    pass::{Listing, Stage},
};

use super::{
    crossing::{self, Parting},
    cut::distinct,
    preprocessor,
    search::{Finding, Zone},
    subject::{Proof, Subject},
    sweep::Lead,
};

pub struct Verdict {
    pub blame: Blame,
    /// Another pass without which there is no slowdown either.
    pub partner: Option<Finding>,
    /// Where the compilers part, if that is proven to be at neither of those.
    pub origin: Option<Parting>,
}

pub enum Blame {
    Cut(Box<Finding>),
    /// One pass or one stage for which no cut was proven.
    Stage(Box<Parting>, Proof),
    Preprocessor(Proof),
}

impl Verdict {
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        let blamed = if let Blame::Cut(finding) = &self.blame { Some(&**finding) } else { None };
        blamed.into_iter().chain(&self.partner)
    }

    /// The cut that cures the bad side.
    pub fn cure(&self) -> Option<&Lead> {
        self.findings().map(|finding| &finding.lead).find(|lead| lead.cut.side == Side::Bad)
    }

    /// The canonical names of all that it involves.
    pub fn passes<'v>(&'v self, listings: &'v Sides<Listing>) -> Vec<&'v str> {
        let stage =
            if let Blame::Stage(parting, _) = &self.blame { Some(&**parting) } else { None };
        let cut = self.findings().flat_map(|finding| finding.lead.cut.passes(listings));
        distinct(cut.chain(stage.into_iter().chain(&self.origin).flat_map(Parting::passes)))
    }
}

/// A verdict, or why there is none.
pub async fn reach(subject: &Subject<'_>) -> Result<Verdict, Stopped> {
    if let Some(proof) = preprocessor::blame(subject).await {
        return Ok(Verdict { blame: Blame::Preprocessor(proof), partner: None, origin: None });
    }
    let mut why = Stopped::NoPass;
    if let Some(parting) = crossing::find(subject).await {
        if let Some((finding, partner)) = search_from(subject, &parting).await {
            return Ok(weigh(subject, finding, partner, Some(parting)).await);
        }
        match subject.prove(parting.trials.as_ref()).await {
            Some(proof) if parting.name().is_some() => {
                let blame = Blame::Stage(Box::new(parting), proof);
                return Ok(Verdict { blame, partner: None, origin: None });
            }
            Some(_) => why = Stopped::PassesNotToldApart(parting.to_string()),
            None => {}
        }
    }
    let whole = Zone::whole(subject);
    let finding = match whole.likely().await {
        None => whole.less_likely().await,
        found => found,
    };
    Ok(weigh(subject, finding.ok_or(why)?, None, None).await)
}

/// A finding, and its trigger if that is known already.
async fn search_from(
    subject: &Subject<'_>,
    parting: &Parting,
) -> Option<(Finding, Option<Finding>)> {
    let (at, from) = (Zone::at(subject, parting), Zone::from(subject, parting));
    if let Some(first) = at.likely().await {
        let is_conclusive = first.lead.idle_on_other_side;
        let later = if is_conclusive { None } else { from.one_sided(&first.lead).await };
        return Some(match later {
            Some(later) => (later, Some(first)),
            None => (first, None),
        });
    }
    let mut found = from.likely().await;
    // One pass of the middle end is an answer already, and a whole stage hardly is.
    let is_one_pass = parting.name().is_some() && !parting.passes().is_empty();
    if found.is_none() && !is_one_pass && !parting.back_end {
        found = Zone::whole(subject).likely().await;
    }
    if found.is_none() {
        found = if is_one_pass { at } else { from }.less_likely().await;
    }
    Some((found?, None))
}

async fn weigh(
    subject: &Subject<'_>,
    mut finding: Finding,
    mut partner: Option<Finding>,
    parting: Option<Parting>,
) -> Verdict {
    let Lead { cut, idle_on_other_side, .. } = &finding.lead;
    let is_early =
        cut.executions(&subject.listings).iter().all(|execution| execution.stage == Stage::Middle);
    if partner.is_none() && cut.side == Side::Bad && is_early {
        let is_needed_by_both = !idle_on_other_side;
        partner = Zone::whole(subject).lost_to(&finding.lead).await;
        if let Some(lost) = partner.as_mut().filter(|_| is_needed_by_both) {
            std::mem::swap(&mut finding, lost);
        }
    }
    let mut verdict = Verdict { blame: Blame::Cut(Box::new(finding)), partner, origin: None };
    if let Some(parting) = parting.filter(|parting| parting.name().is_some() && !parting.back_end)
        && parting.passes().iter().all(|pass| !verdict.passes(&subject.listings).contains(pass))
        && subject.prove(parting.trials.as_ref()).await.is_some()
    {
        verdict.origin = Some(parting);
    }
    verdict
}
