//! Host contexts. They share one queue, so a context is a name and nothing more: a quiet on one
//! completes the work of all, which OpenSHMEM allows.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::handle::{self, Kind, MAX_SLOTS};

pub const DEFAULT: usize = handle::pack(Kind::Context, 0, 0);

pub struct Contexts {
    /// The handle in each slot, or 0. The default context takes the first.
    live: Box<[AtomicUsize]>,
    vacant: Mutex<Vec<usize>>,
}

impl Contexts {
    pub fn new(limit: usize) -> Contexts {
        let slots = limit.clamp(1, MAX_SLOTS);
        Contexts {
            live: (0..slots).map(|_| AtomicUsize::new(0)).collect(),
            vacant: Mutex::new((1..slots).rev().collect()),
        }
    }

    pub fn create(&self) -> Result<usize> {
        let Some(slot) = self.vacant.lock().pop() else {
            let limit = self.live.len();
            return Err(Error::other(format!(
                "all {limit} contexts are in use; raise ROCSHMEM_MAX_NUM_HOST_CONTEXTS"
            )));
        };
        let context = handle::pack(Kind::Context, handle::next_generation(), slot);
        self.live[slot].store(context, Relaxed);
        Ok(context)
    }

    pub fn destroy(&self, context: usize) -> Result<()> {
        if context == DEFAULT {
            return Err(Error::address("ctx", context, "is the default context, which stays"));
        }
        let mut vacant = self.vacant.lock();
        self.check(context)?;
        self.live[handle::slot(context)].store(0, Relaxed);
        vacant.push(handle::slot(context));
        Ok(())
    }

    #[inline]
    pub fn check(&self, context: usize) -> Result<()> {
        let is_live = |slot: &AtomicUsize| context != 0 && slot.load(Relaxed) == context;
        if context == DEFAULT || self.live.get(handle::slot(context)).is_some_and(is_live) {
            return Ok(());
        }
        Err(Error::address("ctx", context, "is not a live context"))
    }
}
