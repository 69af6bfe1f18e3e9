//! What the levels see of the farm: run a typed task and await its reply.
//!
//! Dropping the future cancels the task. A task that makes code is run once however many ask for
//! it. After a [`Halt`] every new task fails at once, so the levels unwind with what they know. Only
//! the evidence for what they know is still gathered.

mod part;

use std::{
    cell::RefCell, collections::BTreeMap, future::poll_fn, mem, pin::pin, rc::Rc, time::Duration,
};

use futures::channel::oneshot;
use perfsect_model::{
    Activity, Digest, Event, Forecast, Progress, Side, Sides,
    finding::{BrokenTask, Cost, Halt, NoReply, Warning},
    spec::{Level, Spec},
    task::{Breakage, Completion, Failure, Job, Reply, Role, Task},
    trace::Trace,
};

use self::part::Part;
use super::protocol::{Capacity, Command, Input, Ticket};
use crate::shared::checkpoint::Checkpoint;

/// Progress within one activity is reported no more often than this.
const PROGRESS_EVERY: Duration = Duration::from_millis(100);

/// For how long after a halt evidence may still be gathered.
const TIME_FOR_EVIDENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Lab {
    state: Rc<RefCell<LabState>>,
    /// The benchmark of a suite that this handle works for.
    part: Option<Rc<RefCell<Part>>>,
}

/// Why a task gave no reply.
#[derive(Clone, Debug)]
pub enum Trouble {
    Broken(Breakage),
    Halted,
}

/// A reply, and where and how fast it was made.
#[derive(Clone)]
pub struct Done<T> {
    pub reply: T,
    pub worker: u64,
    /// Zero for a reply that was already known.
    pub seconds: f64,
}

type TaskOutcome = Result<Done<Reply>, Breakage>;

#[derive(Default)]
struct LabState {
    now: Duration,
    budget: Duration,
    capacity: Capacity,
    /// How many benchmarks of a suite share that now.
    sharers: usize,
    searches: u64,
    verdicts: u32,
    /// The numbers that claims hold, each with the seed of its search.
    claims: BTreeMap<u32, Option<u64>>,
    /// What the latest compiles took, each.
    compile_seconds: f64,
    processor: Option<Digest>,
    /// Those that it was given, by what each is about.
    checkpoints: BTreeMap<Digest, Checkpoint>,
    halt: Option<Halt>,
    /// Until when tasks for evidence go on after the halt.
    evidence_deadline: Duration,
    was_interrupted: bool,
    /// Of the tasks that are started now.
    purpose: Purpose,
    finished: bool,
    issued: u64,
    flights: BTreeMap<Ticket, Flight>,
    shared: BTreeMap<Digest, SharedTask>,
    commands: Vec<Command>,
    warnings: Vec<Warning>,
    /// About the present budget.
    budget_warning: Option<Warning>,
    progress: Progress,
    deepest_level: Option<Level>,
    reported: Option<(Duration, Progress)>,
    trace: Trace,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Purpose {
    #[default]
    Search,
    Evidence,
}

struct Flight {
    key: Option<Digest>,
    purpose: Purpose,
    waiters: Vec<oneshot::Sender<TaskOutcome>>,
}

enum SharedTask {
    Running(Ticket),
    Known(TaskOutcome),
}

impl Lab {
    pub fn new(budget: Duration) -> Self {
        Self {
            state: Rc::new(RefCell::new(LabState { budget, ..LabState::default() })),
            part: None,
        }
    }

    pub async fn run<T: Task>(&self, task: T) -> Result<T::Reply, Trouble> {
        Ok(self.run_timed(task).await?.reply)
    }

    pub async fn run_timed<T: Task>(&self, task: T) -> Result<Done<T::Reply>, Trouble> {
        let (sender, receiver) = oneshot::channel();
        let ended = self.turn_ended().map(|(at, _)| at);
        let ticket = self.state.borrow_mut().start(task.into(), sender, ended);
        let mut waiting = Waiting { lab: self, ticket, receiver };
        let outcome = (&mut waiting.receiver).await.map_err(|_| Trouble::Halted)?;
        let Done { reply, worker, seconds } = outcome.map_err(Trouble::Broken)?;
        let Some(reply) = T::reply(reply) else {
            self.state.borrow_mut().stop(Halt::Failed("a worker answered another task".into()));
            return Err(Trouble::Halted);
        };
        Ok(Done { reply, worker, seconds })
    }

    /// The tasks of `work` go on for a while after the budget or the user has stopped the search.
    pub async fn for_evidence<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|context| {
            let outer = mem::replace(&mut self.state.borrow_mut().purpose, Purpose::Evidence);
            let polled = work.as_mut().poll(context);
            self.state.borrow_mut().purpose = outer;
            polled
        })
        .await
    }

    pub fn halt(&self) -> Option<Halt> {
        let own = self.turn_ended().map(|(_, length)| Halt::TurnEnded(length));
        self.state.borrow().halt.clone().or(own)
    }

    /// Why a task gave no reply, with the first line of its output if it broke.
    pub fn why_no_reply(&self, trouble: Trouble) -> NoReply {
        match trouble {
            Trouble::Broken(Breakage { what, log, .. }) => {
                let error = log.lines().next().map(|line| line.trim().to_owned());
                NoReply::Broken(BrokenTask { what, error })
            }
            Trouble::Halted => NoReply::Halted(self.halt().unwrap_or(Halt::Interrupted)),
        }
    }

    /// How many runs of the benchmark to keep going. With no worker yet, one waits for the first.
    pub fn capacity(&self) -> usize {
        let state = self.state.borrow();
        state.capacity.runs.div_ceil(state.sharers.max(1)).max(1)
    }

    pub fn builders(&self) -> usize {
        self.state.borrow().capacity.builders.max(1)
    }

    /// Numbers the investigation's searches from 1.
    pub fn count_search(&self) -> u64 {
        let searches = &mut self.state.borrow_mut().searches;
        *searches += 1;
        *searches
    }

    /// Numbers its comparisons of the ends from 1.
    pub fn count_verdict(&self) -> u32 {
        let verdicts = &mut self.state.borrow_mut().verdicts;
        *verdicts += 1;
        *verdicts
    }

    /// Gives a search that may name something the lowest number, from 1, that no other holds.
    pub fn count_claim(&self, seed: u64) -> u32 {
        let claims = &mut self.state.borrow_mut().claims;
        let number = (1..).find(|number| !claims.contains_key(number)).expect("a free number");
        claims.insert(number, Some(seed));
        number
    }

    /// Frees the number of a search that made one test, and proved what it tested. If that was right
    /// it risked no error, and if not, the answer is wrong whatever follows.
    pub fn refund_claim(&self, seed: u64) {
        self.state.borrow_mut().claims.retain(|_, holder| *holder != Some(seed));
    }

    /// The highest number that is held.
    pub fn claims(&self) -> u32 {
        self.state.borrow().claims.keys().next_back().copied().unwrap_or(0)
    }

    /// Counts the claims of the searches that a checkpoint stands for.
    pub fn skip_claims(&self, up_to: u32) {
        self.state.borrow_mut().claims.extend((1..=up_to).map(|number| (number, None)));
    }

    pub fn record(&self, checkpoint: Checkpoint) {
        let checkpoint = Checkpoint { about: self.own_key(checkpoint.about), ..checkpoint };
        self.state.borrow_mut().commands.push(Command::Checkpoint(Box::new(checkpoint)));
    }

    pub fn recorded(&self, about: Digest) -> Option<Checkpoint> {
        self.state.borrow().checkpoints.get(&self.own_key(about)).cloned()
    }

    /// The one that builds compile for when they ask for their host's, once any has.
    pub fn processor(&self) -> Option<Digest> {
        self.state.borrow().processor
    }

    /// The same, which is `own` if no build has asked before.
    pub fn settle_processor(&self, own: Digest) -> Digest {
        *self.state.borrow_mut().processor.get_or_insert(own)
    }

    /// With what `resume` added.
    pub fn budget(&self) -> Duration {
        self.state.borrow().budget
    }

    pub fn time_left(&self) -> Duration {
        let state = self.state.borrow();
        self.end_of_turn()
            .map_or(state.budget, |end| end.min(state.budget))
            .saturating_sub(state.now)
    }

    pub fn warn(&self, warning: Warning) {
        match &self.part {
            Some(part) => part.borrow_mut().warn(warning),
            None => self.state.borrow_mut().warn(warning),
        }
    }

    /// Warns that the budget will not do. The result repeats that only if it comes true.
    pub fn warn_of_budget(&self, warning: Warning) {
        if self.part.is_some() {
            return;
        }
        let mut state = self.state.borrow_mut();
        state.commands.push(Command::Emit(Event::Warning(warning.clone())));
        state.budget_warning = Some(warning);
    }

    pub fn warnings(&self) -> Vec<Warning> {
        if let Some(part) = &self.part {
            return part.borrow().warnings.clone();
        }
        let state = self.state.borrow();
        let came_true = matches!(state.halt, Some(Halt::OutOfTime(_)));
        state
            .warnings
            .iter()
            .chain(state.budget_warning.iter().filter(|_| came_true))
            .cloned()
            .collect()
    }

    pub fn cost(&self) -> Cost {
        self.state.borrow().progress.cost
    }

    /// Gives access to what the report will plot.
    pub fn trace<T>(&self, access: impl FnOnce(&mut Trace) -> T) -> T {
        match &self.part {
            Some(part) => access(&mut part.borrow_mut().trace),
            None => access(&mut self.state.borrow_mut().trace),
        }
    }

    pub fn level(&self) -> Option<Level> {
        self.state.borrow().progress.level
    }

    /// Of all that it has entered.
    pub fn deepest_level(&self) -> Option<Level> {
        self.state.borrow().deepest_level
    }

    pub fn enter(&self, level: Level) {
        self.state.borrow_mut().progress.level = Some(level);
        let deepest = self.deepest_level().max(Some(level));
        self.state.borrow_mut().deepest_level = deepest;
        self.report(Activity::Building, None);
    }

    pub fn report(&self, activity: Activity, candidates_left: Option<usize>) {
        if self.has_progress() {
            let progress = &mut self.state.borrow_mut().progress;
            (progress.activity, progress.candidates_left) = (activity, candidates_left);
        }
    }

    pub fn compile_seconds(&self) -> f64 {
        self.state.borrow().compile_seconds
    }

    pub fn forecast(&self, forecast: Forecast) {
        if self.has_progress() {
            self.state.borrow_mut().progress.forecast = Some(forecast);
        }
    }

    pub fn confirmed(&self, level: Level, name: &str) {
        self.state.borrow_mut().keep_forecasts(|other, _| other > level);
        self.emit(Event::Confirmed { level, name: name.to_owned() });
    }

    pub fn emit(&self, event: Event) {
        self.state.borrow_mut().commands.push(Command::Emit(event));
    }

    pub fn keep(&self, replay: Spec) {
        self.state.borrow_mut().commands.push(Command::Keep(Box::new(replay)));
    }

    pub fn finish(&self, event: Event) {
        let mut state = self.state.borrow_mut();
        state.commands.push(Command::Emit(event));
        state.finished = true;
    }

    pub fn take(&self, now: Duration, input: Input) {
        let mut state = self.state.borrow_mut();
        state.now = now;
        state.progress.cost.seconds = now.as_secs_f64();
        state.keep_forecasts(|_, seconds| seconds >= now.as_secs_f64());
        if let Input::Budget(budget) = input {
            (state.budget, state.budget_warning) = (budget, None);
        }
        if now >= state.budget {
            let halt = Halt::OutOfTime(state.budget);
            state.stop(halt);
        }
        match input {
            Input::Completed { ticket, worker, completion } => {
                state.complete(ticket, worker, completion);
            }
            Input::Capacity(capacity) => state.capacity = capacity,
            Input::Spent(cost) => state.progress.cost += Cost { seconds: 0.0, ..cost },
            Input::Checkpoints(all) => {
                state.checkpoints.extend(all.into_iter().map(|c| (c.about, c)))
            }
            Input::Budget(_) | Input::Tick => {}
            Input::Fault(why) => state.stop(Halt::Failed(why)),
            Input::Interrupted => state.stop(Halt::Interrupted),
            Input::Warning(warning) => state.warn(warning),
        }
        state.cancel_forbidden();
    }

    pub fn commands(&self) -> Vec<Command> {
        let mut state = self.state.borrow_mut();
        let (now, progress) = (state.now, state.progress.clone());
        let is_news = state.reported.as_ref().is_none_or(|(when, last)| {
            now >= *when + PROGRESS_EVERY
                || (last.level, last.activity) != (progress.level, progress.activity)
        });
        if is_news && !state.finished {
            state.commands.push(Command::Emit(Event::Progress(progress.clone())));
            state.reported = Some((now, progress));
        }
        mem::take(&mut state.commands)
    }
}

impl LabState {
    fn keep_forecasts(&mut self, keep: impl Fn(Level, f64) -> bool) {
        self.progress.forecast.take_if(|Forecast { levels, .. }| {
            levels.retain(|(level, seconds)| keep(*level, *seconds));
            levels.is_empty()
        });
    }

    fn warn(&mut self, warning: Warning) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning.clone());
            self.commands.push(Command::Emit(Event::Warning(warning)));
        }
    }

    fn allows(&self, purpose: Purpose) -> bool {
        self.halt.is_none() || purpose == Purpose::Evidence && self.now < self.evidence_deadline
    }

    /// The ticket to wait for, unless the waiter has its answer already. `ended` is when the turn of
    /// the benchmark that asks ended, if it has.
    fn start(
        &mut self,
        job: Job,
        waiter: oneshot::Sender<TaskOutcome>,
        ended: Option<Duration>,
    ) -> Option<Ticket> {
        let is_in_time =
            |ended| self.purpose == Purpose::Evidence && self.now < ended + TIME_FOR_EVIDENCE;
        let is_allowed = self.allows(self.purpose) && ended.is_none_or(is_in_time);
        let key = (job.needs().role == Role::Build).then(|| Digest::of_value(&job));
        match key.and_then(|key| self.shared.get(&key)) {
            Some(SharedTask::Known(outcome)) => {
                let _ = waiter.send(outcome.clone());
                None
            }
            _ if !is_allowed => None,
            Some(SharedTask::Running(ticket)) => {
                let flight = self.flights.get_mut(ticket)?;
                flight.purpose = flight.purpose.max(self.purpose);
                flight.waiters.push(waiter);
                Some(*ticket)
            }
            None => {
                self.issued += 1;
                let ticket = Ticket(self.issued);
                self.shared.extend(key.map(|key| (key, SharedTask::Running(ticket))));
                let flight = Flight { key, purpose: self.purpose, waiters: vec![waiter] };
                self.flights.insert(ticket, flight);
                self.commands.push(Command::Run(ticket, job));
                Some(ticket)
            }
        }
    }

    fn complete(&mut self, ticket: Ticket, worker: u64, completion: Completion) {
        let Completion { outcome, cost } = completion;
        self.progress.cost += Cost { seconds: 0.0, ..cost };
        if cost.compiles > 0 && cost.runs == 0 {
            let (own, earlier) = (cost.seconds / cost.compiles as f64, self.compile_seconds);
            self.compile_seconds = if earlier > 0.0 { own.midpoint(earlier) } else { own };
        }
        let Some(Flight { key, waiters, .. }) = self.flights.remove(&ticket) else { return };
        let mut outcome = match outcome {
            Ok(reply) => Ok(Done { reply, worker, seconds: cost.seconds }),
            Err(Failure::Broken(breakage)) => Err(breakage),
            Err(Failure::Unfit(why) | Failure::Farm(why)) => return self.stop(Halt::Failed(why)),
        };
        for waiter in waiters {
            let _ = waiter.send(outcome.clone());
            outcome.iter_mut().for_each(|done| done.seconds = 0.0);
        }
        self.shared.extend(key.map(|key| (key, SharedTask::Known(outcome))));
    }

    fn stop(&mut self, halt: Halt) {
        if self.halt.is_none() {
            self.evidence_deadline = self.now + TIME_FOR_EVIDENCE;
        }
        let must_end_now = match halt {
            Halt::OutOfTime(_) | Halt::TurnEnded(_) => false,
            Halt::Interrupted => mem::replace(&mut self.was_interrupted, true),
            Halt::Failed(_) => true,
        };
        if must_end_now {
            self.evidence_deadline = self.now;
        }
        self.halt.get_or_insert(halt);
        self.cancel_forbidden();
    }

    fn cancel_forbidden(&mut self) {
        if self.halt.is_some() {
            let forbidden = self.flights.iter().filter(|(_, flight)| !self.allows(flight.purpose));
            for ticket in Vec::from_iter(forbidden.map(|(ticket, _)| *ticket)) {
                self.cancel(ticket);
            }
        }
    }

    fn cancel(&mut self, ticket: Ticket) {
        self.flights.remove(&ticket).and_then(|flight| self.shared.remove(&flight.key?));
        self.commands.push(Command::Cancel(ticket));
    }
}

/// Cancels a task when the last future that wants it is dropped.
struct Waiting<'a> {
    lab: &'a Lab,
    ticket: Option<Ticket>,
    receiver: oneshot::Receiver<TaskOutcome>,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.receiver.close();
        let state = &mut *self.lab.state.borrow_mut();
        if let Some(ticket) = self.ticket
            && let Some(flight) = state.flights.get(&ticket)
            && flight.waiters.iter().all(oneshot::Sender::is_canceled)
        {
            state.cancel(ticket);
        }
    }
}

/// Awaits something for each side at once. The good side's error comes first.
pub async fn on_both<T, E>(work: impl AsyncFn(Side) -> Result<T, E>) -> Result<Sides<T>, E> {
    let (good, bad) = futures::future::join(work(Side::Good), work(Side::Bad)).await;
    Sides { good, bad }.transpose()
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, future::LocalBoxFuture};
    use perfsect_model::task::Locate;

    use super::*;

    const BUDGET: Duration = Duration::from_secs(100);

    fn locate<'l>(lab: &'l Lab, name: &str) -> LocalBoxFuture<'l, bool> {
        let task = Locate { objects: Vec::new(), names: vec![name.into()] };
        lab.run(task).map(|reply| reply.is_ok()).boxed_local()
    }

    #[test]
    fn a_result_warns_of_the_budget_only_if_that_budget_ran_out() {
        let lab = Lab::new(BUDGET);
        lab.warn_of_budget(Warning::Text("early".into()));
        assert!(lab.warnings().is_empty());
        lab.take(BUDGET, Input::Tick);
        assert_eq!(lab.warnings(), [Warning::Text("early".into())]);

        let resumed = Lab::new(BUDGET);
        resumed.warn_of_budget(Warning::Text("early".into()));
        resumed.take(BUDGET / 2, Input::Budget(BUDGET * 2));
        resumed.take(BUDGET * 2, Input::Tick);
        assert!(resumed.warnings().is_empty());
    }

    #[test]
    fn evidence_outlasts_a_halt_but_not_a_second_one_a_fault_or_its_deadline() {
        for (later, last) in [
            (BUDGET / 2, Input::Interrupted),
            (BUDGET / 2, Input::Fault("full".into())),
            (TIME_FOR_EVIDENCE, Input::Tick),
        ] {
            let lab = Lab::new(BUDGET);
            let mut search = locate(&lab, "search");
            let mut evidence = lab.for_evidence(locate(&lab, "evidence")).boxed_local();
            let poll = |task: &mut LocalBoxFuture<bool>| task.now_or_never();
            assert_eq!([poll(&mut search), poll(&mut evidence)], [None, None]);
            lab.take(Duration::ZERO, Input::Interrupted);
            assert_eq!([poll(&mut search), poll(&mut evidence)], [Some(false), None]);
            assert_eq!(locate(&lab, "later").now_or_never(), Some(false));
            lab.take(later, last);
            assert_eq!(poll(&mut evidence), Some(false));
        }
    }
}
