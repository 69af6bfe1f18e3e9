//! One investigation's tasks, and which workers may run them.

use std::collections::{BTreeMap, HashMap};

use perfsect_investigation::Ticket;
use perfsect_model::task::{Cores, Needs, Role, Sharing};

use super::{LeaseId, LossCounts, Offer, Placement, WorkerId};

#[derive(Default)]
pub(super) struct OwnerTasks {
    pub placement: Placement,
    pub cpu_model: Option<String>,
    /// How many measuring tasks a worker has taken on.
    pub runs: u64,
    /// Whether it has workers to measure on that are not quarantined.
    pub avoids_quarantined: bool,
    /// The cores of each run and what runs share, once its first runs have shown that.
    pub run_needs: Option<(usize, Sharing)>,
    /// The most cores that any of its workers could give a run.
    pub widest: usize,
    /// No queue is empty.
    pub waiting: Vec<TaskQueue>,
    pub leased: HashMap<Ticket, LeaseId>,
    pub unfit: HashMap<(WorkerId, TaskClass), String>,
}

pub(super) struct TaskQueue {
    pub class: TaskClass,
    /// The oldest goes first.
    pub tasks: BTreeMap<Ticket, LossCounts>,
    /// Whether idle workers have yet to be asked about it.
    pub is_new: bool,
}

/// Tasks that the same workers can run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct TaskClass {
    pub needs: Needs,
    /// The task, if the class has only that one.
    pub only: Option<Ticket>,
}

impl TaskClass {
    /// The class of the tasks that need no particular toolchain.
    pub fn plain(role: Role, cores: Cores) -> Self {
        Self {
            needs: Needs {
                role,
                cores,
                toolchain: None,
                sharing: Sharing::Nothing,
                downloads: false,
            },
            only: None,
        }
    }

    /// The class that a worker is taken to refuse once it has refused this task. A capture's
    /// toolchain is not known yet, so refusing one capture says nothing of others. Nor does a
    /// download that failed.
    pub fn refused_with(self, ticket: Ticket) -> Self {
        let is_capture = self.needs.cores == Cores::Half && self.needs.toolchain.is_none();
        Self { only: (is_capture || self.needs.downloads).then_some(ticket), ..self }
    }

    /// Lowest goes first. A task for a whole worker would otherwise never find one free.
    pub fn rank(&self) -> impl Ord + use<> {
        (self.needs.cores != Cores::All, self.needs.role != Role::Measure)
    }
}

impl OwnerTasks {
    pub fn queue(&mut self, class: &TaskClass) -> &mut BTreeMap<Ticket, LossCounts> {
        let place = self.waiting.iter().position(|queue| queue.class == *class);
        let place = place.unwrap_or_else(|| {
            self.waiting.push(TaskQueue {
                class: class.clone(),
                tasks: BTreeMap::new(),
                is_new: true,
            });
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

    pub fn fits(&self, class: &TaskClass, id: WorkerId, offer: &Offer) -> bool {
        let (label, model) = self.ties(class.needs.role);
        offer.roles.contains(&class.needs.role)
            && !(offer.is_quarantined
                && self.avoids_quarantined
                && class.needs.role == Role::Measure)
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

    pub fn describe(&self, class: &TaskClass) -> String {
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
