//! Opaque handles. They are never dereferenced, so a stale or made-up one is an error and no worse.

use std::sync::atomic::{AtomicU32, Ordering};

/// The most slots that a handle can tell apart.
pub const MAX_SLOTS: usize = 1 << 16;

/// The top bits of a handle, which no address has.
#[derive(Clone, Copy)]
pub enum Kind {
    Team = 0x7ea3,
    Context = 0x7c0e,
}

/// Generation 0 is for the predefined handles, which stay valid from one init to the next.
pub const fn pack(kind: Kind, generation: u32, slot: usize) -> usize {
    (kind as usize) << 48 | (generation as usize) << 16 | slot
}

pub const fn slot(handle: usize) -> usize {
    handle % MAX_SLOTS
}

/// Counted for the whole process, so that a handle from before a finalize stays stale.
pub fn next_generation() -> u32 {
    static LAST: AtomicU32 = AtomicU32::new(0);
    LAST.fetch_add(1, Ordering::Relaxed).wrapping_add(1).max(1)
}
