//! The result of an investigation. Its JSON form is a public interface.

use std::ops::Not;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Sides,
    breakdown::PartKind,
    compile_time::{Profile, Study},
    debuglocs::{Example, Survey},
    evidence::{Change, Evidence, Kind, Remedy},
    experiment::Experiment,
    host::Host,
    inputs::Metric,
    level::Level,
    trace::Trace,
};
pub use crate::{
    cost::Cost,
    effect::{Effect, Estimate},
    history::Commit,
};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub schema: u32,
    pub id: String,
    pub verdict: Verdict,
    pub metric: Metric,
    /// None where too little was measured for an interval.
    pub effect: Option<Effect>,
    /// Of a measurement for a watch, which may be too short for an interval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimate: Option<Estimate>,
    pub culprits: Vec<Culprit>,
    /// The share of the slowdown that no culprit explains.
    pub unexplained: f64,
    /// The slowdown is spread thinly over many objects.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub spread: bool,
    /// For a metric of the compile: the ratio by which nearly all files but the culprits are worse.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uniform: Option<f64>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub layout: bool,
    /// Why the answer is not fuller, and what more would cost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped: Option<String>,
    /// It was cut short, and `perfsect resume` carries on from there.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub resumable: bool,
    pub warnings: Vec<String>,
    pub cost: Cost,
    /// The two compilers or commands.
    pub good: String,
    pub bad: String,
    /// The metric's median at each end; for `pass-fail`, the share of runs that failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub typical: Option<Sides<f64>>,
    pub min_effect: f64,
    pub confidence: f64,
    pub seed: u64,
    /// Of a replay: the investigation whose search it rests on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replays: Option<String>,
    /// The comparison of the ends. It is kept for a replay, and never published.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub experiment: Option<Experiment>,
    /// Each worker that measured, once for each way in which it was set up.
    #[serde(default)]
    pub hosts: Vec<Host>,
    /// The answer of `perfsect compile-time`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compile_time: Option<Box<Study>>,
    /// The answer of `perfsect debuglocs`; for that metric, the bad end against the good one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub debuglocs: Option<Box<Survey>>,
    /// The command that asks the same again, at the top of the program's tree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(default, skip_serializing_if = "Trace::is_empty")]
    pub trace: Trace,
}

impl Report {
    /// Whether the bad side is proven worse, with or without a culprit.
    pub fn is_regression(&self) -> bool {
        match self.verdict {
            Verdict::Found => true,
            Verdict::NoChange | Verdict::Improved => false,
            // An interval above 1 is not enough: the effect may yet be too small to count.
            Verdict::Inconclusive => {
                self.unexplained > 0.0 && self.effect.is_some_and(|effect| effect.low > 1.0)
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Found,
    NoChange,
    Improved,
    Inconclusive,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Culprit {
    pub level: Level,
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub symbol: Option<String>,
    /// The part of the whole slowdown that this explains.
    pub share: f64,
    /// Good plus the culprit, against good.
    pub effect: Effect,
    /// Bad, against bad minus the culprit.
    pub removed: Effect,
    /// Both are added up from what was proven of each object, and have no interval: `low` and
    /// `high` only repeat `ratio`.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub estimated: bool,
    /// For a metric of the compile: its own on each side, in the metric's unit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub amounts: Option<Sides<f64>>,
    /// And how much it adds, beyond what its siblings would lead one to expect.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub added: Option<f64>,
    /// At the function level: what it is, if not a function.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<PartKind>,
    /// Of a commit: as in [`Report::uniform`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uniform: Option<f64>,
    /// The lowest and highest ratio that a single layout gave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout_range: Option<[f64; 2]>,
    /// The code is no worse; it only lies less well in memory.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub layout: bool,
    /// The changes that this one is slow only together with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub with: Vec<String>,
    /// The changes that cannot be separated from this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub group: Vec<String>,
    /// Present where only the group is proven, and more than one of its members may be to blame.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub named_by: Option<NamedBy>,
    /// Of a commit or release: the two states that the levels below it compare.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub between: Option<Sides<String>>,
    /// Of a commit.
    #[serde(default, flatten, skip_serializing_if = "Option::is_none")]
    pub commit: Option<Commit>,
    /// Of a range whose culprit is hidden by states that do not build or run: all that are in it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub range: Vec<String>,
    /// Of a flag: the `-O` level or compiler release that sets it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub implied_by: Option<String>,
    /// Of an object: the flags behind it that the bad compiler's release implies.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flags: Vec<Culprit>,
    /// The lowest `-O` level at which the slowdown still shows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lowest_optimisation: Option<String>,
    /// Of a function: the inlined helpers where the extra time goes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inlined: Vec<Hotspot>,
    /// Of a function: the source lines where the extra time goes, named `file:line`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<Hotspot>,
    /// Of a function: what a bug report needs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Evidence>,
    /// Of a pass or a transformation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<Kind>,
    /// Of a pass: its name in every release, and for every instance.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub canonical: Option<String>,
    /// Of a pass: the runs of it that are to blame.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<String>,
    /// Of a pass: the earlier pass or stage whose difference sets it off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trigger: Option<String>,
    /// Of a pass: an option, attribute or pragma to paste. `remedy` says where, and what it wins.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workaround: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remedy: Option<Remedy>,
    /// Of a pass or a transformation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<Change>,
    /// Of a pass that slows the compile: where the compiler spends that time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<Box<Profile>>,
    /// Of a pass that loses debug information.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub example: Option<Box<Example>>,
    /// Of a transformation: the options that suppress it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub switch: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// Why the next level names nothing, or not everything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped: Option<String>,
    /// The comparisons behind `effect` and `removed`, or the one behind both. They are kept for a
    /// replay, and never published.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    pub experiments: Vec<Experiment>,
    pub culprits: Vec<Culprit>,
}

impl Culprit {
    pub fn new(level: Level, name: String, share: f64, effect: Effect, removed: Effect) -> Self {
        Self {
            level,
            name,
            symbol: None,
            share,
            effect,
            removed,
            estimated: false,
            amounts: None,
            added: None,
            part: None,
            uniform: None,
            layout_range: None,
            layout: false,
            with: Vec::new(),
            group: Vec::new(),
            named_by: None,
            between: None,
            commit: None,
            range: Vec::new(),
            implied_by: None,
            flags: Vec::new(),
            lowest_optimisation: None,
            inlined: Vec::new(),
            lines: Vec::new(),
            evidence: None,
            kind: None,
            canonical: None,
            runs: Vec::new(),
            trigger: None,
            workaround: None,
            remedy: None,
            change: None,
            profile: None,
            example: None,
            switch: None,
            notes: Vec::new(),
            stopped: None,
            experiments: Vec::new(),
            culprits: Vec::new(),
        }
    }

    /// Makes it a group that is named after none of its members.
    pub fn leave_unnamed(&mut self, members: Vec<String>) {
        (self.name, self.symbol) = (format!("(group of {})", members.len()), None);
        (self.group, self.named_by) = (members, Some(NamedBy::Nothing));
    }
}

/// Where the name of a group comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum NamedBy {
    /// A profile puts most of the slowdown in the member `name`, and `group` has the others.
    Profile,
    /// `name` only says that it is a group, and `group` has all its members.
    Nothing,
}

/// A place that profiles point at. Unlike a culprit, it is sampled and not proven.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hotspot {
    pub name: String,
    /// Its part of the function's extra time.
    pub share: f64,
}
