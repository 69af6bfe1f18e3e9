//! The pass executions that touch one function, and the ways to name some of them.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};

/// What a pass runs on. An execution on a loop or on a call-graph cycle counts for its functions.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum PassUnit {
    Module,
    /// By symbol.
    Function(String),
}

/// Names one execution of a pass.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ExecutionId {
    /// As this compiler prints it: `LICMPass`, `licm`, `tree-fre3`.
    pub pass: String,
    pub unit: PassUnit,
    /// From 1, among the executions of this pass on this unit. A loop pass counts each loop.
    pub occurrence: u32,
    /// With link-time optimisation, the source in whose compile it happens. None in the link.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before_link: Option<String>,
}

impl fmt::Display for ExecutionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = match &self.unit {
            PassUnit::Module => "the module",
            PassUnit::Function(symbol) => symbol,
        };
        write!(f, "execution {} of {} on {unit}", self.occurrence, self.pass)?;
        self.before_link.iter().try_for_each(|source| write!(f, " in the compile of {source}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum PipelinePart {
    /// LLVM's optimisation pipeline; GCC's GIMPLE and IPA passes.
    Middle,
    /// LLVM's code generator, with the IR passes at its start; GCC's RTL passes.
    Back,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum PassEffect {
    Changed,
    /// The pass says so, and some always do. For the code generator's passes that LLVM does not
    /// compare: those on IR, and before LLVM 16 all of them.
    Claimed,
    Unchanged,
    /// The compiler does not say: GCC's IPA passes, and in a huge file LLVM's on other functions.
    Unknown,
}

/// An execution and what is known about it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Execution {
    #[serde(rename = "run")]
    pub id: ExecutionId,
    /// The same in every release of a family, and for every instance: `licm`, `tree-fre`.
    pub canonical: String,
    pub stage: PipelinePart,
    /// Whether the compiler takes a request to skip it. It may still crash without it.
    pub optional: bool,
    pub on_loop: bool,
    pub effect: PassEffect,
    /// A hash of the operations in the unit afterwards that ignores names, order and syntax. For an
    /// execution on the module it describes the listing's function.
    pub shape: Option<u64>,
}

/// Executions to turn off, by the name that the compiler prints.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Skip {
    Everywhere {
        pass: String,
    },
    On {
        pass: String,
        unit: PassUnit,
    },
    #[serde(rename = "Run")]
    Execution(ExecutionId),
}

impl Skip {
    /// The pass, unit and occurrence that an execution must have; `None` matches any.
    pub fn pattern(&self) -> (&str, Option<&PassUnit>, Option<u32>) {
        match self {
            Self::Everywhere { pass } => (pass, None, None),
            Self::On { pass, unit } => (pass, Some(unit), None),
            Self::Execution(id) => (&id.pass, Some(&id.unit), Some(id.occurrence)),
        }
    }

    pub fn covers(&self, id: &ExecutionId) -> bool {
        if let Self::Execution(own) = self {
            return own == id;
        }
        let (pass, unit, _) = self.pattern();
        pass == id.pass && unit.is_none_or(|unit| *unit == id.unit)
    }
}

/// Every execution, in order, on a function, on the functions inlined into it and on the module.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Listing {
    pub function: String,
    /// It and the functions that are inlined into it.
    #[serde(default)]
    pub scope: BTreeSet<String>,
    #[serde(rename = "steps")]
    pub executions: Vec<Execution>,
}

impl Listing {
    /// The canonical names of the passes that may change the function and can be turned off, in
    /// the order of their first change.
    pub fn candidates(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for execution in &self.executions {
            if execution.optional
                && execution.effect != PassEffect::Unchanged
                && !names.contains(&&*execution.canonical)
            {
                names.push(&execution.canonical);
            }
        }
        names
    }

    /// The executions of a pass that can be turned off. Idle ones are included, because they take
    /// over when an earlier one is skipped.
    pub fn executions_of<'a>(&'a self, canonical: &'a str) -> impl Iterator<Item = &'a Execution> {
        self.executions
            .iter()
            .filter(move |execution| execution.optional && execution.canonical == canonical)
    }

    /// What turns a pass off for this function. Empty if this compiler does not run it.
    pub fn skips(&self, canonical: &str) -> Vec<Skip> {
        let mut skips: Vec<_> = self
            .executions_of(canonical)
            .map(|execution| Skip::On {
                pass: execution.id.pass.clone(),
                unit: execution.id.unit.clone(),
            })
            .collect();
        skips.sort();
        skips.dedup();
        skips
    }
}
