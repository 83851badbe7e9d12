//! A set of numbers that finds a number's neighbours in a few steps, however many it holds.

const BITS: usize = u64::BITS as usize;
const PAGE_WORDS: usize = 64;

/// An endless row of words, zero at first. Only the pages that have been written take memory.
#[derive(Default)]
struct Words(Vec<Option<Box<[u64; PAGE_WORDS]>>>);

impl Words {
    fn get(&self, index: usize) -> u64 {
        let page = self.0.get(index / PAGE_WORDS).and_then(Option::as_ref);
        page.map_or(0, |page| page[index % PAGE_WORDS])
    }

    #[inline]
    fn get_mut(&mut self, index: usize) -> &mut u64 {
        #[cold]
        fn blank() -> Box<[u64; PAGE_WORDS]> {
            Box::new([0; PAGE_WORDS])
        }
        let page = index / PAGE_WORDS;
        if page >= self.0.len() {
            self.lengthen(page + 1);
        }
        &mut self.0[page].get_or_insert_with(blank)[index % PAGE_WORDS]
    }

    #[cold]
    fn lengthen(&mut self, pages: usize) {
        self.0.resize(pages, None);
    }
}

pub struct BitSet {
    /// The first level has a bit for each number, and each other a bit for each word of the level
    /// below that is not zero. The last has one word.
    levels: Vec<Words>,
}

impl BitSet {
    /// For the numbers up to `largest`.
    pub fn new(largest: usize) -> BitSet {
        BitSet { levels: (0..=largest.max(1).ilog(BITS)).map(|_| Words::default()).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.levels.last().is_none_or(|top| top.get(0) == 0)
    }

    pub fn contains(&self, number: usize) -> bool {
        self.levels[0].get(number / BITS) & 1 << (number % BITS) != 0
    }

    pub fn insert(&mut self, mut number: usize) {
        for level in &mut self.levels {
            let word = level.get_mut(number / BITS);
            if std::mem::replace(word, *word | 1 << (number % BITS)) != 0 {
                break;
            }
            number /= BITS;
        }
    }

    pub fn remove(&mut self, mut number: usize) {
        for level in &mut self.levels {
            let word = level.get_mut(number / BITS);
            *word &= !(1 << (number % BITS));
            if *word != 0 {
                break;
            }
            number /= BITS;
        }
    }

    pub fn after(&self, number: usize) -> Option<usize> {
        self.nearest(number, |bit| !1 << bit, u64::trailing_zeros)
    }

    pub fn before(&self, number: usize) -> Option<usize> {
        self.nearest(number, |bit| !(!0 << bit), u64::ilog2)
    }

    /// Offers `accept` each number, from the lowest, until it takes one.
    pub fn find<T>(&self, accept: impl Fn(usize) -> Option<T>) -> Option<T> {
        if self.is_empty() {
            return None;
        }
        let mut number = self.descend(self.levels.len(), 0, u64::trailing_zeros);
        loop {
            match accept(number) {
                None => number = self.after(number)?,
                found => return found,
            }
        }
    }

    /// `beyond` masks the bits on one side of a bit, and `closest` picks from those of a word.
    fn nearest(
        &self,
        mut number: usize,
        beyond: impl Fn(usize) -> u64,
        closest: impl Fn(u64) -> u32,
    ) -> Option<usize> {
        for (height, level) in self.levels.iter().enumerate() {
            let index = number / BITS;
            let word = level.get(index) & beyond(number % BITS);
            if word != 0 {
                return Some(self.descend(height, index * BITS + closest(word) as usize, closest));
            }
            number = index;
        }
        None
    }

    /// From a set bit of the level `height` down to a number.
    fn descend(&self, height: usize, bit: usize, pick: impl Fn(u64) -> u32) -> usize {
        let below = self.levels[..height].iter().rev();
        below.fold(bit, |index, level| index * BITS + pick(level.get(index)) as usize)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const LARGEST: usize = 1 << 24;

    /// Few enough to repeat, and on both sides of each level's word boundaries.
    fn number() -> impl Strategy<Value = usize> {
        (0..=8u32, 0..4usize).prop_map(|(log, less)| (1usize << (3 * log)).saturating_sub(less))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(37),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn agrees_with_a_tree(steps in vec((number(), number()), 1..80)) {
            let (mut set, mut model) = (BitSet::new(LARGEST), BTreeSet::new());
            for (flipped, probe) in steps {
                if model.insert(flipped) {
                    set.insert(flipped);
                } else {
                    model.remove(&flipped);
                    set.remove(flipped);
                }
                prop_assert_eq!(set.is_empty(), model.is_empty());
                prop_assert_eq!(set.contains(probe), model.contains(&probe));
                prop_assert_eq!(set.before(probe), model.range(..probe).next_back().copied());
                let next = model.range(probe + 1..).next().copied();
                prop_assert_eq!(set.after(probe), next);
                prop_assert_eq!(set.find(|number| (number > probe).then_some(number)), next);
            }
        }
    }
}
