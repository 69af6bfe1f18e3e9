//! Learns which changes can be built apart, and draws splits that are likely to work.
//!
//! A cluster is a set of changes that no working split has yet separated. All start as one. While
//! nothing breaks, every split cuts every cluster, so they soon become single changes. Clusters
//! that a broken split cut are cut more rarely and more thinly, and one that keeps breaking when
//! nothing else is cut is sealed.

use crate::Subset;
use crate::random::Random;

const MAX_STRIKES: u32 = 7;

/// Every cut of a cluster up to this size is tried before it is sealed.
const SMALL: usize = 5;

pub(crate) struct Cluster {
    /// In ascending order.
    pub(crate) changes: Vec<usize>,
    /// Each halves the chance of being cut.
    strikes: u32,
    /// Splits aimed at this cluster alone, and those of them that broke since one last worked.
    aims: usize,
    refusals: usize,
}

impl Cluster {
    fn new(changes: Vec<usize>, strikes: u32, aims: usize) -> Self {
        Self { changes, strikes, aims, refusals: 0 }
    }

    /// Whether it is one change, or has refused every cut worth trying. A cut is tried more than
    /// once, since the rest of the split may be what broke.
    pub(crate) fn is_sealed(&self) -> bool {
        self.refusals
            >= match self.changes.len() {
                1 => 0,
                size @ ..=SMALL => (1 << size).max(10),
                size => (4 * size + 8).min(64),
            }
    }

    pub(crate) fn is_cut_by(&self, half: &Subset) -> bool {
        let first = half.contains(self.changes[0]);
        self.changes[1..].iter().any(|&change| half.contains(change) != first)
    }

    /// A random part. A thin one is less likely to separate two changes that need each other.
    fn random_part(&self, random: &mut Random) -> Vec<usize> {
        let thinnest = self.strikes.min(self.changes.len().ilog2() - 1) as usize;
        let fraction = 0.5f64.powi(1 + random.below(thinnest + 1) as i32);
        self.changes.iter().copied().filter(|_| random.chance(fraction)).collect()
    }

    /// The next part to try: each in turn if there are few, or else single changes and random
    /// parts by turns.
    fn next_part(&mut self, random: &mut Random) -> Vec<usize> {
        let size = self.changes.len();
        self.aims += 1;
        if size <= SMALL {
            let mask = 1 + self.aims % ((1 << (size - 1)) - 1);
            return (0..size).filter(|i| mask >> i & 1 == 1).map(|i| self.changes[i]).collect();
        }
        let part = self.random_part(random);
        if self.aims % 2 == 1 && (1..size).contains(&part.len()) {
            part
        } else {
            vec![self.changes[self.aims / 2 % size]]
        }
    }

    /// Puts `part` of the cluster in `half`, or else all but `part`, as a coin says.
    fn place(&self, part: Vec<usize>, random: &mut Random, half: &mut Vec<usize>) {
        if random.chance(0.5) {
            half.extend(part);
        } else {
            half.extend(self.changes.iter().filter(|change| part.binary_search(change).is_err()));
        }
    }
}

/// The changes still searched among.
pub(crate) struct Clusters(Vec<Cluster>);

impl Clusters {
    pub(crate) fn new(changes: usize) -> Self {
        let all = Cluster::new((0..changes).collect(), 0, 0);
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

    /// A random half of the changes.
    pub(crate) fn draw(&self, random: &mut Random) -> Subset {
        let mut half = Vec::new();
        for cluster in &self.0 {
            let cut = !cluster.is_sealed() && random.below(1 << cluster.strikes) == 0;
            let part = if cut { cluster.random_part(random) } else { Vec::new() };
            cluster.place(part, random, &mut half);
        }
        half.into_iter().collect()
    }

    /// A random half that cuts one cluster and no other.
    pub(crate) fn draw_aimed(&mut self, random: &mut Random, aim: usize) -> Subset {
        let mut half = Vec::new();
        for (index, cluster) in self.0.iter_mut().enumerate() {
            let part = if index == aim { cluster.next_part(random) } else { Vec::new() };
            cluster.place(part, random, &mut half);
        }
        half.into_iter().collect()
    }

    /// Both `half` and its complement worked.
    pub(crate) fn worked(&mut self, half: &Subset) {
        let mut parts = Vec::new();
        for cluster in self.0.iter_mut().filter(|cluster| cluster.is_cut_by(half)) {
            let (inside, outside) = cluster.changes.iter().partition(|&&c| half.contains(c));
            let strikes = cluster.strikes.saturating_sub(1);
            *cluster = Cluster::new(inside, strikes, cluster.aims);
            parts.push(Cluster::new(outside, strikes, cluster.aims));
        }
        self.0.append(&mut parts);
    }

    /// `half` or its complement broke. `aim` is the size that the cluster it was aimed at had then.
    pub(crate) fn broke(&mut self, half: &Subset, aim: Option<usize>) {
        for cluster in self.0.iter_mut().filter(|cluster| cluster.is_cut_by(half)) {
            cluster.strikes = (cluster.strikes + 1).min(MAX_STRIKES);
            cluster.refusals += usize::from(aim == Some(cluster.changes.len()));
        }
    }
}
