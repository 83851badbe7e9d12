//! Carves the heap. Every PE makes the same calls and so gets the same offsets.
//!
//! The books are in host memory, so the CPU never touches the heap and a stray put cannot damage
//! them. Each call takes logarithmic time in the number of free ranges.

use std::collections::{BTreeMap, BTreeSet, HashMap};

/// The size and alignment of every block are multiples of this, as upstream's alignment is.
pub const GRANULE: usize = 128;

pub struct Allocator {
    /// Free ranges by address, to merge neighbours, and by length, to find the best fit.
    free: BTreeMap<usize, usize>,
    by_length: BTreeSet<(usize, usize)>,
    live: HashMap<usize, usize>,
}

impl Allocator {
    /// The last granule is held back. Programs probe for exhaustion by asking for the whole heap,
    /// which fails upstream, and the end of every block stays a symmetric address.
    pub fn new(base: usize, bytes: usize) -> Allocator {
        let mut allocator =
            Allocator { free: BTreeMap::new(), by_length: BTreeSet::new(), live: HashMap::new() };
        allocator.add_free(base, (bytes / GRANULE).saturating_sub(1) * GRANULE);
        allocator
    }

    /// `bytes` is not zero, and `alignment` is a power of two.
    pub fn allocate(&mut self, bytes: usize, alignment: usize) -> Option<usize> {
        let bytes = bytes.checked_next_multiple_of(GRANULE)?;
        let place = |&(length, start): &(usize, usize)| {
            let address = start.checked_next_multiple_of(alignment)?;
            (address - start <= length - bytes).then_some((start, length, address))
        };
        // A range that fits at any alignment saves a search through those that may not.
        let roomy = bytes.saturating_add(alignment.saturating_sub(GRANULE));
        let first_fit = |least| self.by_length.range((least, 0)..).find_map(place);
        let (start, length, address) = first_fit(roomy).or_else(|| first_fit(bytes))?;
        self.remove_free(start, length);
        self.add_free(start, address - start);
        self.add_free(address + bytes, start + length - address - bytes);
        self.live.insert(address, bytes);
        Some(address)
    }

    pub fn is_live(&self, address: usize) -> bool {
        self.live.contains_key(&address)
    }

    /// False, with nothing changed, unless `address` starts a live block.
    pub fn release(&mut self, address: usize) -> bool {
        let Some(bytes) = self.live.remove(&address) else {
            return false;
        };
        let (mut start, mut end) = (address, address + bytes);
        if let Some((&before, &length)) = self.free.range(..start).next_back()
            && before + length == start
        {
            self.remove_free(before, length);
            start = before;
        }
        if let Some(&length) = self.free.get(&end) {
            self.remove_free(end, length);
            end += length;
        }
        self.add_free(start, end - start);
        true
    }

    pub fn largest_free(&self) -> usize {
        self.by_length.last().map_or(0, |&(length, _)| length)
    }

    fn add_free(&mut self, start: usize, length: usize) {
        if length != 0 {
            self.free.insert(start, length);
            self.by_length.insert((length, start));
        }
    }

    fn remove_free(&mut self, start: usize, length: usize) {
        self.free.remove(&start);
        self.by_length.remove(&(length, start));
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const GRANULES: usize = 96;
    const BASE: usize = 0x10_0000 + 3 * GRANULE;

    #[derive(Clone, Debug)]
    enum Step {
        Allocate {
            bytes: usize,
            alignment: usize,
        },
        /// The index of a live block.
        Release(usize),
        /// Any address near the heap.
        Stray(usize),
    }

    fn step() -> impl Strategy<Value = Step> {
        let allocate = |(bytes, log): (usize, u32)| Step::Allocate { bytes, alignment: 1 << log };
        prop_oneof![
            3 => (1..20 * GRANULE, 3..13u32).prop_map(allocate),
            2 => any::<usize>().prop_map(Step::Release),
            1 => (0..2 * GRANULES + 4).prop_map(|i| Step::Stray(BASE - GRANULE + i * GRANULE / 2)),
        ]
    }

    /// The model is a plain list of the live blocks.
    fn is_vacant(live: &[(usize, usize)], start: usize, bytes: usize) -> bool {
        let apart =
            |&(other, length): &(usize, usize)| start + bytes <= other || other + length <= start;
        start >= BASE && start + bytes <= BASE + (GRANULES - 1) * GRANULE && live.iter().all(apart)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(37),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn agrees_with_a_list_of_blocks(steps in vec(step(), 1..120)) {
            const SHIFT: usize = 1 << 21;
            let mut allocator = Allocator::new(BASE, GRANULES * GRANULE);
            let mut other_pe = Allocator::new(BASE + SHIFT, GRANULES * GRANULE);
            let mut live: Vec<(usize, usize)> = Vec::new();
            for step in steps {
                let address = match step {
                    Step::Allocate { bytes, alignment } => {
                        let got = allocator.allocate(bytes, alignment);
                        prop_assert_eq!(other_pe.allocate(bytes, alignment), got.map(|a| a + SHIFT));
                        let fits = |start: usize| {
                            start.is_multiple_of(alignment.max(GRANULE)) && is_vacant(&live, start, bytes)
                        };
                        match got {
                            Some(start) => prop_assert!(fits(start)),
                            None => prop_assert!(!(0..GRANULES).any(|i| fits(BASE + i * GRANULE))),
                        }
                        live.extend(got.map(|start| (start, bytes)));
                        continue;
                    }
                    Step::Release(_) if live.is_empty() => continue,
                    Step::Release(index) => live[index % live.len()].0,
                    Step::Stray(address) => address,
                };
                let known = live.iter().any(|block| block.0 == address);
                prop_assert_eq!(allocator.is_live(address), known);
                prop_assert_eq!(allocator.release(address), known);
                other_pe.release(address + SHIFT);
                live.retain(|block| block.0 != address);
            }
            for (address, _) in live {
                prop_assert!(allocator.release(address));
            }
            prop_assert_eq!(allocator.largest_free(), (GRANULES - 1) * GRANULE);
        }
    }

    #[test]
    fn huge_requests_fail_without_overflow() {
        let mut allocator = Allocator::new(BASE, GRANULES * GRANULE);
        assert_eq!(allocator.allocate(usize::MAX, 8), None);
        assert_eq!(allocator.allocate(usize::MAX - 1000, 1 << 20), None);
        assert_eq!(allocator.allocate(8, 1 << 63), None);
    }
}
