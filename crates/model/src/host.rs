//! The conditions under which a host measures, and what `perfsect doctor` finds out about it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::pass::Support;

/// One worker's conditions. What its kernel does not tell is None.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Host {
    /// The host's own name. Several workers may share it.
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub worker: String,
    pub cpu_model: String,
    pub kernel: String,
    /// One logical CPU for each core that it uses, as in `2-7,10`.
    pub cpus: String,
    /// How many NUMA nodes those lie on.
    pub numa_nodes: usize,
    /// With commas between, where its CPUs differ.
    pub governor: Option<String>,
    pub turbo: Option<bool>,
    /// Whether any of its cores has a second thread online.
    pub smt: bool,
    /// Whether the kernel keeps other programs off all of its cores and their siblings.
    pub isolated: bool,
    pub aslr: Option<bool>,
    pub virtual_machine: bool,
    /// The CPUs' worth of time that its control group allows.
    pub cpu_quota: Option<f64>,
    pub tuned: bool,
    /// From its latest timing of a program against itself.
    #[serde(flatten)]
    pub steadiness: Option<Steadiness>,
    /// Why it should not measure, as a clause.
    #[serde(rename = "unwell", skip_serializing_if = "Option::is_none")]
    pub why_unsteady: Option<String>,
}

/// How a program compares with itself. Both are fractions of a run's time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Steadiness {
    /// The robust standard deviation of the difference between the runs of a pair.
    pub noise: f64,
    /// How much longer the second run of a pair takes than the first.
    pub bias: f64,
}

impl Host {
    /// Whether the two differ in no more than how steady they were.
    pub fn is_set_up_like(&self, other: &Self) -> bool {
        // Most calls end here, without a copy.
        self == other
            || *self
                == Self {
                    steadiness: self.steadiness,
                    why_unsteady: self.why_unsteady.clone(),
                    ..other.clone()
                }
    }
}

/// The result of `perfsect doctor`. Its JSON form is a public interface.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diagnosis {
    pub schema: u32,
    pub host: Host,
    pub checks: Vec<Check>,
    /// How many pairs the noise is from, and how long one of their runs took.
    pub pairs: usize,
    pub run_seconds: f64,
    pub confidence: f64,
    /// From the largest effect down.
    pub resolution: Vec<Resolution>,
    pub compilers: Vec<CompilerSupport>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub finding: String,
    /// None where all is well.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
}

/// What one comparison costs on one core.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Resolution {
    pub effect: f64,
    /// To prove a slowdown of this size.
    pub find: Effort,
    /// To prove that equal programs differ by less.
    pub rule_out: Effort,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Effort {
    pub pairs: u64,
    pub seconds: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CompilerSupport {
    pub command: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Whether the pass level works with it.
    pub pass_control: bool,
    #[serde(flatten)]
    pub support: Option<Support>,
    /// Why it could not be tried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}
