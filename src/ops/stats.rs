//! Counts of host calls, kept under `ROCSHMEM_STATS=1`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

macro_rules! events {
    ($($event:ident),*) => {
        #[derive(Clone, Copy)]
        pub enum Event { $($event),* }
        const NAMES: &[&str] = &[$(stringify!($event)),*];
    };
}

events!(
    Puts, Gets, Atomics, Signals, Waits, Fences, Quiets, Barriers, Broadcasts, Alltoalls,
    Reductions
);

pub struct Stats {
    enabled: bool,
    counts: [AtomicU64; NAMES.len()],
}

impl Stats {
    pub fn new(enabled: bool) -> Stats {
        Stats { enabled, counts: Default::default() }
    }

    #[inline]
    pub fn count(&self, event: Event) {
        if self.enabled {
            self.counts[event as usize].fetch_add(1, Relaxed);
        }
    }

    pub fn reset(&self) {
        self.counts.iter().for_each(|count| count.store(0, Relaxed));
    }

    /// Has upstream's headings, which scripts look for. Device code counts nothing.
    pub fn report(&self, pe: usize) -> String {
        let line = |(name, count): (&&str, &AtomicU64)| format!("{name} {}\n", count.load(Relaxed));
        let lines: String = NAMES.iter().zip(&self.counts).map(line).collect();
        format!("PE {pe}\nDEVICE STATS\nHOST STATS\n{lines}")
    }
}
