//! One investigation's tasks, and which workers may run them.

use std::collections::{BTreeMap, HashMap};

use perfsect_investigation::Ticket;
use perfsect_model::task::{Cores, Needs, Role, Sharing};

use super::{LeaseId, Offer, Placement, Setbacks, WorkerId};

#[derive(Default)]
pub(super) struct Owner {
    pub placement: Placement,
    pub cpu_model: Option<String>,
    /// How many measuring tasks a worker has taken on.
    pub runs: u64,
    /// Whether it has workers to measure on that are not resting.
    pub shuns_resting: bool,
    /// The cores of each run and what runs share, once its first runs have shown that.
    pub run_needs: Option<(usize, Sharing)>,
    /// The most cores that any of its workers could give a run.
    pub widest: usize,
    /// No queue is empty.
    pub waiting: Vec<Queue>,
    pub leased: HashMap<Ticket, LeaseId>,
    pub unfit: HashMap<(WorkerId, Class), String>,
}

pub(super) struct Queue {
    pub class: Class,
    /// The oldest goes first.
    pub tasks: BTreeMap<Ticket, Setbacks>,
    /// Whether idle workers have yet to be asked about it.
    pub is_new: bool,
}

/// Tasks that the same workers can run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Class {
    pub needs: Needs,
    /// Of a class that is one task alone.
    pub only: Option<Ticket>,
}

impl Class {
    /// Of the tasks that need no particular toolchain.
    pub fn plain(role: Role, cores: Cores) -> Self {
        Self {
            needs: Needs { role, cores, toolchain: None, sharing: Sharing::Nothing },
            only: None,
        }
    }

    /// What a worker cannot run, if it cannot run this task. A capture's toolchain is not known yet,
    /// so that says nothing of other captures.
    pub fn refused_with(self, ticket: Ticket) -> Self {
        let is_capture = self.needs.cores == Cores::Half && self.needs.toolchain.is_none();
        Self { only: is_capture.then_some(ticket), ..self }
    }

    /// Lowest goes first. A task for a whole worker would otherwise never find one free.
    pub fn rank(&self) -> impl Ord + use<> {
        (self.needs.cores != Cores::All, self.needs.role != Role::Measure)
    }
}

impl Owner {
    pub fn queue(&mut self, class: &Class) -> &mut BTreeMap<Ticket, Setbacks> {
        let place = self.waiting.iter().position(|queue| queue.class == *class);
        let place = place.unwrap_or_else(|| {
            self.waiting.push(Queue { class: class.clone(), tasks: BTreeMap::new(), is_new: true });
            self.waiting.len() - 1
        });
        &mut self.waiting[place].tasks
    }

    /// The label and the CPU model that a role is tied to.
    fn ties(&self, role: Role) -> (Option<&String>, Option<&String>) {
        match role {
            Role::Build => (self.placement.build_on.as_ref(), None),
            Role::Measure => (self.placement.run_on.as_ref(), self.cpu_model.as_ref()),
        }
    }

    pub fn fits(&self, class: &Class, id: WorkerId, offer: &Offer) -> bool {
        let (label, model) = self.ties(class.needs.role);
        offer.roles.contains(&class.needs.role)
            && !(offer.is_resting && self.shuns_resting && class.needs.role == Role::Measure)
            && label.is_none_or(|label| offer.labels.contains(label))
            && model.is_none_or(|model| offer.cpu_model == *model)
            && self.least_width(&class.needs) <= offer.width(class.needs.role)
            && (self.unfit.is_empty() || !self.unfit.contains_key(&(id, class.clone())))
    }

    /// A run that is to show how many cores it can use goes where it has the most.
    fn least_width(&self, needs: &Needs) -> usize {
        match (needs.role, needs.cores) {
            (_, Cores::Exactly(count)) => count,
            (Role::Measure, Cores::All) => self.widest.max(1),
            (_, Cores::Half | Cores::All) => 1,
        }
    }

    pub fn describe(&self, class: &Class) -> String {
        let (label, model) = self.ties(class.needs.role);
        let job = if class.needs.role == Role::Build { "builds" } else { "measures" };
        let cores = match class.needs.cores {
            Cores::Exactly(count @ 2..) => Some(format!("has {count} cores (--cores)")),
            _ => None,
        };
        let label = label.map(|label| format!("has the label `{label}`"));
        let model = model.map(|model| format!("has the CPU of the earlier runs ({model})"));
        let wishes: Vec<String> =
            [Some(job.to_owned()), cores, label, model].into_iter().flatten().collect();
        format!("a worker that {}", wishes.join(" and "))
    }
}

pub fn cores_for(needs: &Needs, offer: &Offer) -> usize {
    match needs.cores {
        Cores::Exactly(count) => count,
        Cores::Half => (offer.width(needs.role) / 2).max(1),
        Cores::All => offer.width(needs.role).max(1),
    }
}
