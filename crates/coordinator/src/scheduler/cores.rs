//! One worker's cores by NUMA node, and which of them a lease gets.
//!
//! Builds fill the worker from its first core and runs from its last, so the two share a node and
//! its cache only when they must. The first CPU also takes most interrupts. Cores that only
//! build count as a node of their own, which builds fill first.

use std::collections::{BTreeMap, BTreeSet};

use perfsect_model::task::Role;

pub struct FreeCores(Vec<NumaNode>);

#[derive(Default)]
struct NumaNode {
    measures: bool,
    all: BTreeSet<u32>,
    free: BTreeSet<u32>,
}

impl FreeCores {
    /// `nodes` has the node of each core. One that it leaves out is on node 0.
    pub fn new(cores: &[u32], nodes: &[u32], building: &[u32]) -> Self {
        let mut by_number: BTreeMap<(bool, u32), NumaNode> = BTreeMap::new();
        for (place, core) in cores.iter().enumerate() {
            let (measures, number) = (!building.contains(core), nodes.get(place).copied());
            let node = by_number.entry((measures, number.unwrap_or(0))).or_default();
            node.measures = measures;
            node.all.insert(*core);
            node.free.insert(*core);
        }
        Self(by_number.into_values().collect())
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|node| node.free.len()).sum()
    }

    /// How many runs of this width fit at once.
    pub fn runs(&self, width: usize) -> usize {
        let sizes = self.0.iter().filter(|node| node.measures).map(|node| node.all.len());
        match self.has_node_for(width) {
            true => sizes.map(|size| size / width.max(1)).sum(),
            false => sizes.sum::<usize>() / width.max(1),
        }
    }

    /// None until enough are free. A run waits for one node, unless it is wider than any.
    pub fn take(&mut self, role: Role, count: usize) -> Option<Vec<u32>> {
        let on_one_node = role == Role::Measure && self.has_node_for(count);
        let has_room = |place: &usize| self.0[*place].free.len() >= count;
        let mut order: Vec<usize> = (0..self.0.len()).collect();
        if role == Role::Measure {
            order.retain(|place| self.0[*place].measures);
            order.reverse();
        }
        let free: usize = order.iter().map(|place| self.0[*place].free.len()).sum();
        match order.iter().copied().find(has_room) {
            Some(place) => order = vec![place],
            None if on_one_node || free < count => return None,
            None => {}
        }
        let mut taken = Vec::new();
        for place in order {
            let free = &mut self.0[place].free;
            let next = || if role == Role::Measure { free.pop_last() } else { free.pop_first() };
            taken.extend(std::iter::from_fn(next).take(count - taken.len()));
        }
        Some(taken)
    }

    pub fn give_back(&mut self, cores: &[u32]) {
        for NumaNode { all, free, .. } in &mut self.0 {
            free.extend(cores.iter().filter(|core| all.contains(core)));
        }
    }

    fn has_node_for(&self, count: usize) -> bool {
        self.0.iter().any(|node| node.measures && node.all.len() >= count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two nodes of three cores, numbered in turn as some boards do.
    fn interleaved() -> FreeCores {
        FreeCores::new(&[0, 1, 2, 3, 4, 5], &[0, 1, 0, 1, 0, 1], &[])
    }

    #[test]
    fn a_run_waits_for_one_node_and_a_build_does_not() {
        let mut cores = interleaved();
        assert_eq!(cores.runs(2), 2);
        assert_eq!(cores.take(Role::Measure, 2), Some(vec![5, 3]));
        assert_eq!(cores.take(Role::Measure, 2), Some(vec![4, 2]));
        assert_eq!(cores.take(Role::Measure, 2), None);
        assert_eq!(cores.take(Role::Build, 2), Some(vec![0, 1]));
        cores.give_back(&[4, 2]);
        assert_eq!(cores.take(Role::Build, 3), None);
        assert_eq!(cores.take(Role::Measure, 2), Some(vec![4, 2]));
    }

    #[test]
    fn builds_and_runs_start_on_different_nodes() {
        let mut cores = interleaved();
        let mut three = |role| [(); 3].map(|()| cores.take(role, 1).unwrap()[0]);
        assert_eq!([three(Role::Build), three(Role::Measure)], [[0, 2, 4], [5, 3, 1]]);
    }

    #[test]
    fn efficiency_cores_build_first_and_never_measure() {
        let mut cores = FreeCores::new(&[0, 1, 2, 3], &[], &[2, 3]);
        assert_eq!(cores.runs(1), 2);
        assert_eq!(cores.take(Role::Build, 1), Some(vec![2]));
        let runs = [(); 3].map(|()| cores.take(Role::Measure, 1));
        assert_eq!(runs, [Some(vec![1]), Some(vec![0]), None]);
    }

    #[test]
    fn a_run_that_is_wider_than_a_node_spans_them() {
        let mut cores = interleaved();
        assert_eq!(cores.runs(4), 1);
        assert_eq!(cores.take(Role::Measure, 4), Some(vec![5, 3, 1, 4]));
    }
}
