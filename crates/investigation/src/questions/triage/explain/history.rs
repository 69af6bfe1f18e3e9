//! Searches a benchmark whose ends are commits or releases.

use perfsect_model::{
    finding::{Culprit, Stopped},
    history::History,
    spec::Level,
};

use super::Explaining;
use crate::{
    farm::{ends, timing::Slowdown},
    history::{CommitLevel, Step},
    levels::SuiteLevels,
    questions::triage::{
        case::{Case, CaseSides},
        causes::{KnownCause, Mark},
    },
};

impl<'a, L: SuiteLevels<'a>> Explaining<'a, L> {
    /// A commit is one cause. A release holds many, so each benchmark that it slows becomes a new case.
    pub(super) async fn search_history(
        &mut self,
        index: usize,
        history: &'a History,
        slowdown: Slowdown,
    ) -> (Option<Stopped>, Vec<KnownCause>) {
        let bisect = &self.cases[index].member.asked;
        let (findings, steps) =
            CommitLevel { ends: &self.cases[index].ends, bisect, history }.locate(slowdown).await;
        let mut causes = Vec::new();
        for (step, mut culprit) in steps.into_iter().zip(findings.culprits) {
            let mark = Mark::Commit(step.states.clone());
            if matches!(history, History::Git(_))
                && self.causes.iter().all(|cause| cause.mark != mark || cause.first == index)
            {
                CommitLevel { ends: &self.cases[index].ends, bisect, history }
                    .descend(&step, &mut culprit)
                    .await;
            }
            self.look_inside(index, step.clone(), culprit.clone()).await;
            causes.push(KnownCause::of_commit(index, step.states, culprit));
        }
        (findings.stopped, causes)
    }

    /// Adds the case of a benchmark between two releases, unless it is there or cannot be measured.
    pub(super) async fn look_inside(&mut self, benchmark: usize, step: Step, culprit: Culprit) {
        let Case { member, ends, .. } = &self.cases[benchmark];
        let (member, Some(history @ History::Releases(_))) = (*member, self.history) else {
            return;
        };
        let is_there = |case: &Case<'a, L>| {
            case.member.name == member.name && case.releases() == Some(&step.states)
        };
        if member.asked.until == Level::Commit || self.cases.iter().any(is_there) {
            return;
        }
        let open = async {
            let (settings, between) =
                CommitLevel { ends, bisect: &member.asked, history }.sides(&step).await?;
            let between = &*self.store.bisections.alloc(between);
            let builds = ends::build_both(&member.lab, between, &settings).await?;
            L::open(
                &member.lab,
                &member.spec,
                between,
                builds,
                settings.map(|setting| setting.name),
            )
            .await
        };
        if let Ok(mut inside) = Box::pin(open).await {
            inside.learn_noise(&self.cases[benchmark].compared);
            let sides = CaseSides::Releases { benchmark, step, culprit: Box::new(culprit) };
            self.cases.push(Case::new(member, inside, sides, 1.0 - member.spec.confidence));
        }
    }
}
