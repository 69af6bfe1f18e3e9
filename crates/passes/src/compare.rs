//! Lines up the listings and the remarks of two compilers of one family.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use similar::{Algorithm, DiffTag};

use crate::{
    Execution, ExecutionId, Listing, PassEffect, PassUnit, PipelinePart, PipelinePoint, Remark,
};

/// The longest common sequence of executions, as pairs of indices. Loop passes are left out: their
/// number follows the number of loops, and would drown the rest.
fn aligned(a: &[Execution], b: &[Execution]) -> Vec<(usize, usize)> {
    fn keys(executions: &[Execution]) -> (Vec<usize>, Vec<(&str, &PassUnit)>) {
        let kept = executions.iter().enumerate().filter(|(_, execution)| !execution.on_loop);
        kept.map(|(i, execution)| (i, (&*execution.canonical, &execution.id.unit))).unzip()
    }
    let ((a_index, a_keys), (b_index, b_keys)) = (keys(a), keys(b));
    similar::capture_diff_slices(Algorithm::Myers, &a_keys, &b_keys)
        .iter()
        .filter(|op| op.tag() == DiffTag::Equal)
        .flat_map(|op| op.old_range().zip(op.new_range()))
        .map(|(i, j)| (a_index[i], b_index[j]))
        .collect()
}

/// Adds the loop passes between two aligned executions, where both compilers have the same loops
/// there.
fn with_loops(a: &[Execution], b: &[Execution], outer: Vec<(usize, usize)>) -> Vec<(usize, usize)> {
    let shared = |own: &[Execution], gap: Range<usize>, other: &[Execution]| -> Vec<usize> {
        let is_shared =
            |execution: &Execution| other.iter().any(|twin| twin.canonical == execution.canonical);
        gap.filter(|&i| own[i].on_loop && is_shared(&own[i])).collect()
    };
    let (mut all, mut next) = (Vec::new(), (0, 0));
    for (i, j) in outer {
        let (left, right) =
            (shared(a, next.0..i, &b[next.1..j]), shared(b, next.1..j, &a[next.0..i]));
        if left.iter().map(|&i| &a[i].canonical).eq(right.iter().map(|&j| &b[j].canonical)) {
            all.extend(left.into_iter().zip(right));
        }
        all.push((i, j));
        next = (i + 1, j + 1);
    }
    all
}

/// A place where the older compiler can hand its IR to the newer one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Crossing {
    /// For [`Alteration::StopAt`](crate::Alteration::StopAt) in the older compiler.
    pub stop: PipelinePoint,
    /// For [`Alteration::Resume`](crate::Alteration::Resume) in the newer one.
    pub resume: PipelinePoint,
    /// The executions that the older compiler does here and not at the previous crossing.
    pub older: Vec<Execution>,
    /// The executions of the newer compiler that they replace.
    pub newer: Vec<Execution>,
}

/// The crossings before each execution that both have, from [`Point::Start`] to [`Point::End`].
/// Where two neighbours behave differently, the executions of the second are the cause. Idle
/// executions count too, since they need not be idle on the other compiler's IR.
pub fn crossings(older: &Listing, newer: &Listing) -> Vec<Crossing> {
    let middle = |listing: &Listing| -> Vec<Execution> {
        let kept =
            |execution: &&Execution| execution.stage == PipelinePart::Middle && execution.optional;
        listing.executions.iter().filter(kept).cloned().collect()
    };
    let (old, new) = (middle(older), middle(newer));
    let mut found = vec![Crossing {
        stop: PipelinePoint::Start,
        resume: PipelinePoint::Start,
        older: vec![],
        newer: vec![],
    }];
    let (mut old_done, mut new_done) = (0, 0);
    for (i, j) in with_loops(&old, &new, aligned(&old, &new)) {
        found.push(Crossing {
            stop: PipelinePoint::Before(old[i].id.clone()),
            resume: PipelinePoint::Before(new[j].id.clone()),
            older: old[old_done..i].to_vec(),
            newer: new[new_done..j].to_vec(),
        });
        (old_done, new_done) = (i, j);
    }
    found.push(Crossing {
        stop: PipelinePoint::End,
        resume: PipelinePoint::End,
        older: old[old_done..].to_vec(),
        newer: new[new_done..].to_vec(),
    });
    found
}

/// A place where two compilers stop producing the same operations for a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fork {
    /// The listed function, or one that is inlined into it.
    pub function: String,
    /// The executions that changed it since the two last agreed. With none on either side, the front
    /// ends differ.
    pub good: Vec<ExecutionId>,
    pub bad: Vec<ExecutionId>,
    /// They never agree on this function again.
    pub lasting: bool,
}

/// Every place where good and bad part, in order. A fork is a difference, not proof of a cause.
pub fn forks(good: &Listing, bad: &Listing) -> Vec<Fork> {
    struct Agreement {
        /// Where in each listing the two last agreed.
        agreed: (usize, usize),
        open: Option<usize>,
    }
    fn subject<'a>(listing: &'a Listing, execution: &'a Execution) -> &'a str {
        match &execution.id.unit {
            PassUnit::Module => &listing.function,
            PassUnit::Function(function) => function,
        }
    }
    let mut found: Vec<Fork> = Vec::new();
    let mut states = HashMap::new();
    for (i, j) in aligned(&good.executions, &bad.executions) {
        let (Some(a), Some(b)) = (good.executions[i].shape, bad.executions[j].shape) else {
            continue;
        };
        let function = subject(good, &good.executions[i]);
        let state = states.entry(function).or_insert(Agreement { agreed: (0, 0), open: None });
        let changing = |listing: &Listing, executions: &[Execution]| {
            let kept = |execution: &&Execution| {
                matches!(execution.effect, PassEffect::Changed | PassEffect::Claimed)
                    && subject(listing, execution) == function
            };
            executions.iter().filter(kept).map(|execution| execution.id.clone()).collect()
        };
        if a == b {
            state.agreed = (i + 1, j + 1);
            if let Some(healed) = state.open.take() {
                found[healed].lasting = false;
            }
        } else if state.open.is_none() {
            state.open = Some(found.len());
            found.push(Fork {
                function: function.to_owned(),
                good: changing(good, &good.executions[state.agreed.0..=i]),
                bad: changing(bad, &bad.executions[state.agreed.1..=j]),
                lasting: true,
            });
        }
    }
    found
}

/// The remarks that only one side makes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RemarkDiff {
    pub only_good: Vec<Remark>,
    pub only_bad: Vec<Remark>,
}

impl RemarkDiff {
    /// Numbers in messages (costs, temporaries, node ids) and directories are ignored, since they
    /// differ between any two releases.
    pub fn between(good: &[Remark], bad: &[Remark]) -> Self {
        let key = |remark: &Remark| {
            let at = remark
                .at
                .as_ref()
                .map(|at| (at.file.rsplit('/').next().map(str::to_owned), at.line));
            let words = remark.message.replace(|c: char| c.is_ascii_digit() || c == '-', "");
            (at, remark.kind, remark.pass.clone(), words)
        };
        let only = |these: &[Remark], those: &[Remark]| {
            let mut seen: HashSet<_> = those.iter().map(key).collect();
            these.iter().filter(|remark| seen.insert(key(remark))).cloned().collect()
        };
        Self { only_good: only(good, bad), only_bad: only(bad, good) }
    }
}
