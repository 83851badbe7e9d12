//! Which of the things that this PE has started have ended.

use std::collections::VecDeque;
use std::ops::Range;

/// The entries that must close before an operation's local memory is the caller's again.
pub type Receipt = Range<u64>;

/// Entries are numbered as they open, and close in any order.
#[derive(Default)]
pub struct Ledger {
    /// The lowest that is open. All below it have closed.
    oldest: u64,
    closed: VecDeque<bool>,
}

impl Ledger {
    /// The number that the next entry gets.
    pub fn next(&self) -> u64 {
        self.oldest + self.closed.len() as u64
    }

    pub fn open(&mut self) -> u64 {
        self.closed.push_back(false);
        self.next() - 1
    }

    pub fn close(&mut self, entry: u64) {
        self.closed[(entry - self.oldest) as usize] = true;
        while self.closed.front() == Some(&true) {
            self.closed.pop_front();
            self.oldest += 1;
        }
    }

    pub fn has_closed(&self, entries: &Receipt) -> bool {
        (entries.start.max(self.oldest)..entries.end)
            .all(|entry| self.closed[(entry - self.oldest) as usize])
    }
}

#[test]
fn a_receipt_waits_for_its_own_entries_only() {
    let mut ledger = Ledger::default();
    assert_eq!([(); 4].map(|()| ledger.open()), [0, 1, 2, 3]);
    ledger.close(2);
    ledger.close(1);
    assert!(ledger.has_closed(&(1..3)) && ledger.has_closed(&(4..4)));
    assert!(!ledger.has_closed(&(0..3)) && !ledger.has_closed(&(2..4)));
    ledger.close(0);
    assert!(ledger.has_closed(&(0..3)) && !ledger.has_closed(&(0..4)));
    assert_eq!(ledger.open(), 4);
}
