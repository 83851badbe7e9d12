//! Which PEs map each other's memory.

/// A node is the PEs of one host, or one PE alone if all traffic is to cross the network.
pub struct Nodes {
    /// For each PE, the lowest PE of its node.
    firsts: Box<[usize]>,
    rank: usize,
}

impl Nodes {
    pub fn new(firsts: impl IntoIterator<Item = usize>, rank: usize) -> Nodes {
        Nodes { firsts: firsts.into_iter().collect(), rank }
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn of(&self, pe: usize) -> usize {
        self.firsts[pe]
    }

    pub fn is_near(&self, pe: usize) -> bool {
        self.of(pe) == self.of(self.rank)
    }

    /// This PE is one of them.
    pub fn near(&self) -> impl Iterator<Item = usize> {
        (0..self.firsts.len()).filter(|&pe| self.is_near(pe))
    }

    pub fn first_far(&self) -> Option<usize> {
        (0..self.firsts.len()).find(|&pe| !self.is_near(pe))
    }
}
