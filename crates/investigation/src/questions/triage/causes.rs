//! Divides what one benchmark's search found into causes, in a form that can be tried on others.

use std::collections::{BTreeMap, BTreeSet};

use perfsect_model::{
    Digest, Side, Sides,
    evidence::Kind,
    finding::Culprit,
    spec::Level,
    suite::{JoinedBy, SlowedBenchmark},
};

use crate::{farm::linking::PortableVariant, levels::SuiteLevels};

/// A cause that some search has found.
pub struct KnownCause {
    pub mark: Mark,
    /// The two releases that it lies between, if it is inside such a step.
    pub releases: Option<Sides<String>>,
    /// The position of the case whose search found it.
    pub first: usize,
    /// From the top of that search, with shares of that case.
    pub culprits: Vec<Culprit>,
    /// The ways to try it on another case, the most telling first.
    pub tests: Vec<Test>,
    /// Options for the bad compiler that undo it in any file.
    pub workaround: Option<Vec<String>>,
    /// By the positions of their cases, with shares of those.
    pub slowed: BTreeMap<usize, SlowedBenchmark>,
    /// The cases that its options did nothing for.
    pub unaffected: BTreeSet<usize>,
    /// A longer search of its first case has taken its place. It keeps only the cases that have not joined
    /// what that found.
    pub is_superseded: bool,
}

/// Equal for two culprits that are taken for one cause, unless a trial has told them apart.
#[derive(Clone, PartialEq)]
pub enum Mark {
    Commit(Sides<String>),
    Flag(String),
    /// An object's identity, with the function if one is known.
    Code(Digest, Option<String>),
    Pass(String, Option<Kind>),
}

impl Mark {
    /// The stage at which two compilers part may be either kind of culprit.
    pub fn agrees_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Pass(own, kind), Self::Pass(name, other)) => {
                own == name && (kind == other || [kind, other].contains(&&Some(Kind::Stage)))
            }
            _ => self == other,
        }
    }

    pub fn joins_by(&self) -> JoinedBy {
        match self {
            Self::Commit(_) => JoinedBy::SameCommit,
            Self::Flag(_) => JoinedBy::SameFlag,
            Self::Code(_, None) => JoinedBy::SameObject,
            Self::Code(_, Some(_)) => JoinedBy::SameCode,
            Self::Pass(..) => JoinedBy::SamePass,
        }
    }
}

pub enum Test {
    /// Two states of a history.
    Commit(Sides<String>),
    /// The variants that proved it. For a pass, those that proved its function must agree.
    Code {
        proof: Sides<PortableVariant>,
        control: Option<Sides<PortableVariant>>,
        function: Option<String>,
        joins_by: JoinedBy,
    },
    /// Options that make the bad compiler fast, or the good one slow. They must do little to the other.
    Flags { side: Side, flags: Vec<String>, joins_by: JoinedBy },
}

impl KnownCause {
    pub fn of_commit(first: usize, states: Sides<String>, culprit: Culprit) -> Self {
        let tests = vec![Test::Commit(states.clone())];
        let workaround = workaround(&chains(std::slice::from_ref(&culprit))[0]);
        Self { tests, workaround, ..Self::new(Mark::Commit(states), first, vec![culprit]) }
    }

    fn new(mark: Mark, first: usize, culprits: Vec<Culprit>) -> Self {
        let (releases, tests, workaround, slowed, unaffected, is_superseded) = Default::default();
        Self {
            mark,
            releases,
            first,
            culprits,
            tests,
            workaround,
            slowed,
            unaffected,
            is_superseded,
        }
    }

    /// The causes among the culprits of one case's search.
    pub fn among<'a>(
        ends: &impl SuiteLevels<'a>,
        case: usize,
        culprits: &[Culprit],
        until: Level,
    ) -> Vec<Self> {
        let mut causes: Vec<Self> = Vec::new();
        for chain in chains(culprits) {
            let own = mark(ends, &chain);
            if causes.iter().all(|cause| cause.mark != own) {
                let culprits = pruned(culprits, &[], &|chain| mark(ends, chain) == own);
                let (tests, workaround) = (tests(ends, &chain, until), workaround(&chain));
                causes.push(Self { tests, workaround, ..Self::new(own, case, culprits) });
            }
        }
        causes
    }

    /// What its culprits say of the case that they were found in.
    pub fn in_first_case(&self, name: &str, proven_by: JoinedBy) -> SlowedBenchmark {
        let chains = chains(&self.culprits);
        let share = match self.mark {
            Mark::Commit(_) => self.culprits[0].share,
            _ => chains.iter().map(|chain| deepest(chain).share).sum(),
        };
        let top =
            if matches!(self.mark, Mark::Commit(_)) { chains[0][0] } else { deepest(&chains[0]) };
        SlowedBenchmark {
            name: name.into(),
            proven_by,
            effect: top.proof.intervals().map(|proven| proven.effect),
            share,
            function: at(&chains[0], Level::Function).map(|function| function.name.clone()),
        }
    }

    /// False for one that only profiles point at.
    pub fn is_proven(&self) -> bool {
        self.culprit().proof.intervals().is_some()
    }

    /// How far its search got.
    pub fn depth(&self) -> Level {
        let culprits = self.culprits.iter().flat_map(Culprit::walk);
        culprits.map(Culprit::level).max().expect("it has a culprit")
    }

    /// The culprit that it goes by.
    pub fn culprit(&self) -> &Culprit {
        match self.mark {
            Mark::Commit(_) => &self.culprits[0],
            _ => deepest(&chains(&self.culprits)[0]),
        }
    }
}

/// Each path from a top culprit down to a function and its first pass, or as far as there is one.
fn chains(culprits: &[Culprit]) -> Vec<Vec<&Culprit>> {
    let below = |culprit| {
        let below = match Culprit::level(culprit) {
            Level::Function => vec![Vec::from_iter(culprit.culprits.first())],
            Level::Pass => Vec::new(),
            _ => chains(&culprit.culprits),
        };
        let below = if below.is_empty() { vec![Vec::new()] } else { below };
        below.into_iter().map(move |rest| [vec![culprit], rest].concat())
    };
    culprits.iter().flat_map(below).collect()
}

fn deepest<'c>(chain: &[&'c Culprit]) -> &'c Culprit {
    chain.last().expect("no chain is empty")
}

fn at<'c>(chain: &[&'c Culprit], level: Level) -> Option<&'c Culprit> {
    chain.iter().copied().find(|culprit| culprit.level() == level)
}

/// The culprits that lie on wanted chains. `above` leads to them.
fn pruned(
    culprits: &[Culprit],
    above: &[&Culprit],
    is_wanted: &impl Fn(&[&Culprit]) -> bool,
) -> Vec<Culprit> {
    let keep = |culprit: &Culprit| {
        let own = chains(std::slice::from_ref(culprit));
        own.iter().any(|rest| is_wanted(&[above, rest].concat())).then_some(())?;
        let mut kept = culprit.clone();
        if culprit.level() < Level::Function {
            kept.culprits = pruned(&culprit.culprits, &[above, &[culprit]].concat(), is_wanted);
        }
        Some(kept)
    };
    culprits.iter().filter_map(keep).collect()
}

fn mark<'a>(ends: &impl SuiteLevels<'a>, chain: &[&Culprit]) -> Mark {
    // A stage such as the front end is too wide to say that two benchmarks have it in common.
    let pass = deepest(chain).pass().and_then(|pass| Some((pass.canonical.clone()?, pass.kind)));
    let function = at(chain, Level::Function).map(|function| function.name.clone());
    match (pass, at(chain, Level::Flag)) {
        (Some((canonical, kind)), _) => Mark::Pass(canonical, kind),
        (None, Some(flag)) => Mark::Flag(flag.name.clone()),
        (None, None) => Mark::Code(
            ends.identity(at(chain, Level::Object).map_or("", |own| &own.name)),
            function,
        ),
    }
}

fn workaround(chain: &[&Culprit]) -> Option<Vec<String>> {
    let pass = deepest(chain).pass()?;
    let proven = pass.workaround.as_ref().map(|workaround| &workaround.flags);
    let switch = Some(&pass.turned_off_by).filter(|_| pass.kind == Some(Kind::Harmful));
    proven.into_iter().chain(switch).find(|flags| !flags.is_empty()).cloned()
}

fn tests<'a>(ends: &impl SuiteLevels<'a>, chain: &[&Culprit], until: Level) -> Vec<Test> {
    let (last, function) = (deepest(chain), at(chain, Level::Function));
    let joins_by = match last.level() {
        // A whole object or flag may hold many causes, and would keep the others from being searched.
        level if level < until.min(Level::Function) => return Vec::new(),
        Level::Flag => JoinedBy::SameFlag,
        Level::Object => JoinedBy::SameObject,
        _ => JoinedBy::SameCode,
    };
    let export = |culprit: &Culprit| ends.export(culprit.experiments.first()?);
    let mut tests = Vec::from_iter(export(last).map(|proof| Test::Code {
        proof,
        control: function.filter(|_| last.level() == Level::Pass).and_then(export),
        function: function.filter(|own| own.group.is_empty()).map(|own| own.name.clone()),
        joins_by,
    }));
    let workaround = workaround(chain);
    if let Some(flags) = workaround.clone() {
        tests.push(Test::Flags { side: Side::Bad, flags, joins_by: JoinedBy::SameWorkaround });
    }
    if let Some(pass) = last.pass().filter(|pass| !pass.turned_off_by.is_empty())
        && workaround.as_ref() != Some(&pass.turned_off_by)
    {
        let side = if pass.kind == Some(Kind::Missed) { Side::Good } else { Side::Bad };
        tests.push(Test::Flags {
            side,
            flags: pass.turned_off_by.clone(),
            joins_by: JoinedBy::SamePass,
        });
    }
    tests
}
