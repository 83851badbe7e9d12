//! The free ranges in the order of their lengths, and then of their starts.

use std::collections::BTreeSet;

use super::BitSet;

/// Only ranges up to this length can be very many, so they have a set for each length.
const SHORT: usize = u64::BITS as usize;

pub struct ByLength {
    /// The starts of the ranges of length `i + 1`. Bit `i` of `occupied` says that there are some.
    short: Vec<BitSet>,
    occupied: u64,
    long: BTreeSet<(usize, usize)>,
}

impl ByLength {
    /// For ranges that start below `end`.
    pub fn new(end: usize) -> ByLength {
        let short = (0..SHORT).map(|_| BitSet::new(end)).collect();
        ByLength { short, occupied: 0, long: BTreeSet::new() }
    }

    pub fn insert(&mut self, length: usize, start: usize) {
        if let Some(starts) = self.short.get_mut(length - 1) {
            starts.insert(start);
            self.occupied |= 1 << (length - 1);
        } else {
            self.long.insert((length, start));
        }
    }

    pub fn remove(&mut self, length: usize, start: usize) {
        if let Some(starts) = self.short.get_mut(length - 1) {
            starts.remove(start);
            self.occupied &= !(u64::from(starts.is_empty()) << (length - 1));
        } else {
            self.long.remove(&(length, start));
        }
    }

    /// Offers `accept` each `(length, start)` from the length `least` on, until it takes one.
    pub fn find<T>(&self, least: usize, accept: impl Fn((usize, usize)) -> Option<T>) -> Option<T> {
        let mut lengths = if least <= SHORT { self.occupied & u64::MAX << (least - 1) } else { 0 };
        while lengths != 0 {
            let index = lengths.trailing_zeros() as usize;
            let found = self.short[index].find(|start| accept((index + 1, start)));
            if found.is_some() {
                return found;
            }
            lengths &= lengths - 1;
        }
        self.long.range((least, 0)..).copied().find_map(accept)
    }

    pub fn longest(&self) -> usize {
        let short = SHORT - self.occupied.leading_zeros() as usize;
        self.long.last().map_or(short, |&(length, _)| length)
    }
}
