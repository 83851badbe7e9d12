//! Blocks that PEs give up one by one, and that return to the heap once all have.

use std::collections::BTreeSet;

use super::Runtime;
use crate::error::{Error, Result};
use crate::team::Meeting;

impl Runtime {
    pub fn release(&self, address: usize) -> Result<()> {
        if address == 0 {
            return Ok(());
        }
        let mut released = self.heap.released.lock();
        self.check_live(address, &released)?;
        released.insert(self.heap.key(address));
        Ok(())
    }

    pub(super) fn check_live(&self, address: usize, released: &BTreeSet<u64>) -> Result<()> {
        match self.heap.allocator.lock().is_live(address) {
            true if !released.contains(&self.heap.key(address)) => Ok(()),
            _ => Err(Error::address("ptr", address, "is not a live block of the symmetric heap")),
        }
    }

    /// Frees those of `own`, the offsets that this PE has given up, that every PE has. Collective.
    /// True if any block was freed.
    pub(super) fn reclaim(&self, turn: &mut Meeting, own: &[u64]) -> Result<bool> {
        let lists = turn.share(own.iter().flat_map(|offset| offset.to_le_bytes()).collect())?;
        let mut votes = vec![0; own.len()];
        for offset in lists.iter().flat_map(|list| list.as_chunks().0) {
            own.binary_search(&u64::from_le_bytes(*offset))
                .iter()
                .for_each(|&index| votes[index] += 1);
        }
        let mut released = self.heap.released.lock();
        let before = released.len();
        for (offset, _) in own.iter().zip(votes).filter(|&(_, votes)| votes == lists.len()) {
            released.remove(offset);
            self.heap.allocator.lock().release(self.heap.region.own_base() + *offset as usize);
        }
        Ok(released.len() != before)
    }
}
