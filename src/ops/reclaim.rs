//! Blocks that PEs give up one by one, and that return to the heap once all have.

use std::collections::BTreeSet;

use super::Runtime;
use crate::error::{Error, Result};
use crate::team::{STAGE_BYTES, Turn};

const OFFSETS_IN_A_ROUND: usize = STAGE_BYTES / size_of::<u64>();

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
    /// `counts` has the length of each PE's list. True if any block was freed.
    pub(super) fn reclaim(&self, turn: &mut Turn, own: &[u64], counts: &[usize]) -> Result<bool> {
        let mut votes = vec![0; own.len()];
        for done in (0..counts.iter().copied().max().unwrap_or(0)).step_by(OFFSETS_IN_A_ROUND) {
            let in_round = |count: usize| count.saturating_sub(done).min(OFFSETS_IN_A_ROUND);
            let sent = &own[done.min(own.len())..][..in_round(own.len())];
            // SAFETY: a round's offsets fit a staging area, which is ours until the barrier.
            unsafe { sent.as_ptr().copy_to(turn.outgoing(STAGE_BYTES) as *mut u64, sent.len()) };
            turn.barrier()?;
            for (pe, &count) in counts.iter().enumerate() {
                // SAFETY: as above, and the owner leaves it alone until the next barrier but one.
                let theirs = unsafe {
                    std::slice::from_raw_parts(
                        turn.incoming(pe, STAGE_BYTES) as *const u64,
                        in_round(count),
                    )
                };
                let shared = theirs.iter().filter_map(|offset| own.binary_search(offset).ok());
                shared.for_each(|index| votes[index] += 1);
            }
        }
        let mut released = self.heap.released.lock();
        let before = released.len();
        for (offset, _) in own.iter().zip(votes).filter(|&(_, votes)| votes == counts.len()) {
            released.remove(offset);
            self.heap.allocator.lock().release(self.heap.region.own_base() + *offset as usize);
        }
        Ok(released.len() != before)
    }
}
