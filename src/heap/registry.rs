//! The table of locally registered buffers. No transfer needs it, but programs rely on its
//! answers, and the network can use such a buffer without a copy.

use std::collections::BTreeMap;

use crate::error::{Error, Result};

/// Disjoint half-open ranges: each start, with its end.
#[derive(Default)]
pub struct Registry(BTreeMap<usize, usize>);

impl Registry {
    pub fn insert(&mut self, start: usize, length: usize) -> Result<()> {
        if start == 0 {
            return Err(Error::null("addr"));
        }
        let Some(end) = start.checked_add(length).filter(|_| length != 0) else {
            return Err(Error::argument(
                "length",
                length,
                "is zero or runs past the end of memory",
            ));
        };
        if self.0.range(..end).next_back().is_some_and(|(_, &other_end)| other_end > start) {
            return Err(Error::address(
                "addr",
                start,
                "starts a range that overlaps a registered one",
            ));
        }
        self.0.insert(start, end);
        Ok(())
    }

    /// Removes the whole range that holds `address`, and returns its start.
    pub fn remove(&mut self, address: usize) -> Result<usize> {
        match self.0.range(..=address).next_back() {
            Some((&start, &end)) if address < end => {
                self.0.remove(&start);
                Ok(start)
            }
            _ => Err(Error::address("addr", address, "is in no registered range")),
        }
    }

    /// Returns the starts of the ranges that it had.
    pub fn clear(&mut self) -> Vec<usize> {
        std::mem::take(&mut self.0).into_keys().collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(37),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        /// The model notes, for each byte, the start of the range that holds it.
        #[test]
        fn agrees_with_a_map_of_bytes(steps in vec((0..20u8, 0..48usize, 0..12usize), 1..150)) {
            let mut registry = Registry::default();
            let mut owner = [None; 64];
            for (action, address, length) in steps {
                if action == 0 {
                    registry.clear();
                    owner.fill(None);
                } else if action < 12 {
                    let range = &mut owner[address..address + length];
                    let allowed = address != 0 && length != 0 && range.iter().all(Option::is_none);
                    prop_assert_eq!(registry.insert(address, length).is_ok(), allowed);
                    if allowed {
                        range.fill(Some(address));
                    }
                } else {
                    let holder = owner[address];
                    prop_assert_eq!(registry.remove(address).ok(), holder);
                    owner.iter_mut().filter(|byte| **byte == holder).for_each(|byte| *byte = None);
                }
            }
        }
    }

    #[test]
    fn refuses_a_range_that_wraps() {
        assert!(Registry::default().insert(usize::MAX - 3, 8).is_err());
    }
}
