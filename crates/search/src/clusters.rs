//! Learns which changes can be built apart, and draws splits that are likely to work.
//!
//! A cluster is a set of changes that no working split has yet separated. All start as one. While
//! nothing breaks, every split cuts every cluster, so they soon become single changes. Clusters
//! that a broken split cut are cut more rarely and more thinly, and one that keeps breaking when
//! nothing else is cut is sealed.

use crate::Subset;
use crate::random::Random;

const MOST_STRIKES: u32 = 7;

pub(crate) struct Cluster {
    pub(crate) changes: Vec<usize>,
    /// Each halves the chance of being cut.
    strikes: u32,
    /// Broken splits that were aimed at this cluster alone.
    refusals: usize,
}

impl Cluster {
    /// Whether it is one change, or has refused often enough for each cut of a small cluster to
    /// have had several tries.
    pub(crate) fn is_sealed(&self) -> bool {
        self.refusals >= (8 * (self.changes.len() - 1)).min(40)
    }

    fn is_cut_by(&self, half: &Subset) -> bool {
        let first = half.contains(self.changes[0]);
        self.changes[1..].iter().any(|&change| half.contains(change) != first)
    }

    /// Puts a random part of the cluster in `half`. A thin part is less likely to part two
    /// changes that need each other.
    fn cut(&self, random: &mut Random, insist: bool, half: &mut Vec<usize>) {
        let size = self.changes.len();
        let thinnest = self.strikes.min(size.ilog2() - 1) as usize;
        let fraction = 0.5f64.powi(1 + random.below(thinnest + 1) as i32);
        let fraction = if random.chance(0.5) { fraction } else { 1.0 - fraction };
        let start = half.len();
        loop {
            half.extend(self.changes.iter().filter(|_| random.chance(fraction)));
            if !insist || (1..size).contains(&(half.len() - start)) {
                return;
            }
            half.truncate(start);
        }
    }
}

/// The changes still searched among.
pub(crate) struct Clusters(Vec<Cluster>);

impl Clusters {
    pub(crate) fn new(changes: usize) -> Self {
        let all = Cluster { changes: (0..changes).collect(), strikes: 0, refusals: 0 };
        Self(if changes == 0 { Vec::new() } else { vec![all] })
    }

    pub(crate) fn list(&self) -> &[Cluster] {
        &self.0
    }

    pub(crate) fn changes(&self) -> Subset {
        self.0.iter().flat_map(|cluster| cluster.changes.iter().copied()).collect()
    }

    /// Takes whole clusters out of the search.
    pub(crate) fn remove(&mut self, changes: &Subset) {
        self.0.retain(|cluster| !changes.contains(cluster.changes[0]));
    }

    /// Whether a cluster will only be split by aiming at it.
    pub(crate) fn is_stubborn(&self, index: usize) -> bool {
        self.0[index].strikes > 0 && !self.0[index].is_sealed()
    }

    /// A random half of the changes. With an `aim`, that cluster is cut and no other.
    pub(crate) fn draw(&self, random: &mut Random, aim: Option<usize>) -> Subset {
        let mut half = Vec::new();
        for (index, cluster) in self.0.iter().enumerate() {
            let cut = match aim {
                Some(aim) => aim == index,
                None => !cluster.is_sealed() && random.below(1 << cluster.strikes) == 0,
            };
            if cut {
                cluster.cut(random, aim.is_some(), &mut half);
            } else if random.chance(0.5) {
                half.extend(&cluster.changes);
            }
        }
        half.into_iter().collect()
    }

    /// Both `half` and its complement worked.
    pub(crate) fn worked(&mut self, half: &Subset) {
        let mut parts = Vec::new();
        for cluster in self.0.iter_mut().filter(|cluster| cluster.is_cut_by(half)) {
            let (inside, outside) = cluster.changes.iter().partition(|&&c| half.contains(c));
            let strikes = cluster.strikes.saturating_sub(1);
            *cluster = Cluster { changes: inside, strikes, refusals: 0 };
            parts.push(Cluster { changes: outside, strikes, refusals: 0 });
        }
        self.0.append(&mut parts);
    }

    /// `half` or its complement broke.
    pub(crate) fn broke(&mut self, half: &Subset, aimed: bool) {
        for cluster in self.0.iter_mut().filter(|cluster| cluster.is_cut_by(half)) {
            cluster.strikes = (cluster.strikes + 1).min(MOST_STRIKES);
            cluster.refusals += usize::from(aimed);
        }
    }
}
