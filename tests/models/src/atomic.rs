//! Loom's atomics, with a way to sleep on them.
//!
//! Loom runs all threads on one of the system's, and switches only at its own operations. So the
//! cells here need no lock, which would order what the code under test has left unordered.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, SeqCst};

use loom::sync::atomic;
use loom::thread::{self, Thread};

#[derive(Default)]
struct Sleepers(RefCell<Vec<Thread>>);

impl Sleepers {
    fn join(&self) {
        self.0.borrow_mut().push(thread::current());
        thread::park();
    }

    fn wake(&self) {
        self.0.take().iter().for_each(Thread::unpark);
    }
}

/// A word that is also a futex.
#[derive(Default)]
pub struct AtomicU32 {
    word: atomic::AtomicU32,
    newest: Cell<u32>,
    sleepers: Sleepers,
}

impl AtomicU32 {
    /// Loom lets a sequentially consistent load see an old value, which an update never does. But an
    /// update after a fence releases, so it is only the last resort.
    pub fn load(&self, order: Ordering) -> u32 {
        match self.word.load(order) {
            old if order == SeqCst && old != self.newest.get() => self.word.fetch_add(0, Acquire),
            value => value,
        }
    }

    pub fn fetch_add(&self, value: u32, order: Ordering) -> u32 {
        let old = self.word.fetch_add(value, order);
        self.newest.set(old.wrapping_add(value));
        old
    }

    pub fn fetch_sub(&self, value: u32, order: Ordering) -> u32 {
        self.fetch_add(value.wrapping_neg(), order)
    }

    pub fn fetch_update(
        &self,
        set: Ordering,
        fetch: Ordering,
        change: impl Fn(u32) -> Option<u32>,
    ) -> Result<u32, u32> {
        let old = self.word.fetch_update(set, fetch, &change)?;
        Ok(self.newest.replace(change(old).expect("it has just been stored")))
    }

    /// It has no time limit, so a lost wake-up is a deadlock.
    pub fn wait(&self, seen: u32) {
        // This access and the one in `wake` show loom that the two race.
        self.word.load(Relaxed);
        if self.newest.get() == seen {
            self.sleepers.join();
        }
    }

    pub fn wake(&self) {
        self.word.fetch_add(0, Relaxed);
        self.sleepers.wake();
    }
}

/// A word that is polled. Loom cannot bound two threads that spin, so they sleep instead.
#[derive(Default)]
pub struct AtomicU64(atomic::AtomicU64, Sleepers);

impl AtomicU64 {
    /// Gives the newest value. An older one would only cost another poll.
    pub fn load(&self, order: Ordering) -> u64 {
        self.0.fetch_add(0, order)
    }

    /// Loom does not order a plain store after the updates that `load` makes.
    pub fn store(&self, value: u64, order: Ordering) {
        self.0.swap(value, order);
        self.1.wake();
    }

    pub fn fetch_add(&self, value: u64, order: Ordering) -> u64 {
        let old = self.0.fetch_add(value, order);
        self.1.wake();
        old
    }

    /// For a thread whose last operation was a `load` of this word.
    pub fn await_change(&self) {
        self.1.join();
    }

    /// Returns the value that was `ready`, and acquires nothing.
    pub fn spin(&self, ready: impl Fn(u64) -> bool) -> u64 {
        loop {
            match self.load(Relaxed) {
                value if ready(value) => return value,
                _ => self.await_change(),
            }
        }
    }
}
