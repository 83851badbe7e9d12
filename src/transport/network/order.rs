//! Keeps one PE's puts and atomics to another in order, though they go two ways.
//!
//! A record takes effect when the peer's engine applies its frame. A transfer takes effect in the
//! link, which may be sooner. So, of two operations:
//!
//! | Earlier | Later | What keeps the order |
//! |---|---|---|
//! | Record | Record | The peer applies them in turn, unless their calls overlapped |
//! | Transfer | Either | The link |
//! | Record | Transfer | The transfer starts only once the record's frame is confirmed |
//!
//! The last would cost a round trip for each of a stream of puts with signals. It is avoided in two
//! ways. Such a put takes effect with its signal, which is a record and passes nothing. So its data
//! may pass an atomic, unless they share a byte or a fence lies between them. And otherwise the
//! first few transfers behind a record become records themselves.

use std::collections::VecDeque;
use std::ops::Range;

use super::stamp::Stamp;

/// So much is copied through frames in about the time of the round trip that it saves.
const MOST_DETOURED: usize = 64 << 10;

/// Bounds the search among the atomics.
const MOST_ATOMICS: usize = 4096;

const WIDEST_ATOMIC: u64 = 8;

/// The records that a peer has yet to apply. Frames are named by how many are confirmed with them.
#[derive(Default)]
pub struct Order {
    confirmed: u64,
    /// No transfer starts until this frame is confirmed.
    barrier: u64,
    /// The frame and the place of each later atomic, and a range around them all.
    atomics: VecDeque<(u64, u64)>,
    hull: Range<u64>,
    /// As in the stamps of those atomics.
    fences: u64,
    /// The tickets below this overlapped with every record of the latest group.
    group_until: u64,
    /// The bytes of transfers that have gone as records since the last true record or transfer.
    detoured: usize,
}

impl Order {
    /// Notes a put that goes in `frame`. True if it joins the group of records before it, which the
    /// peer may then apply all at once.
    #[inline]
    pub fn add_put(&mut self, frame: u64, stamp: &Stamp) -> bool {
        self.hold_until(frame);
        self.joins(stamp)
    }

    /// The same for an atomic at `place`.
    #[inline]
    pub fn add_atomic(&mut self, frame: u64, place: u64, stamp: &Stamp) -> bool {
        if self.atomics.len() == MOST_ATOMICS {
            return self.add_put(frame, stamp);
        }
        self.pass_fences(stamp.fences);
        let end = place + WIDEST_ATOMIC;
        self.hull = match self.atomics.is_empty() {
            true => place..end,
            false => self.hull.start.min(place)..self.hull.end.max(end),
        };
        match self.atomics.back_mut() {
            Some(last) if last.1 == place => last.0 = frame,
            _ => self.atomics.push_back((frame, place)),
        }
        self.joins(stamp)
    }

    #[inline]
    fn joins(&mut self, stamp: &Stamp) -> bool {
        let joins = stamp.overlaps_until != 0 && stamp.ticket < self.group_until;
        self.group_until = stamp.overlaps_until.min(if joins { self.group_until } else { !0 });
        joins
    }

    #[inline]
    fn pass_fences(&mut self, fences: u64) {
        if std::mem::replace(&mut self.fences, fences) != fences
            && let Some(&(frame, _)) = self.atomics.back()
        {
            self.hold_until(frame);
        }
    }

    /// Nothing so far is in a later frame.
    #[inline]
    fn hold_until(&mut self, frame: u64) {
        self.barrier = frame;
        self.atomics.clear();
    }

    pub fn confirm(&mut self, frames: u64) {
        self.confirmed = frames;
        self.atomics.drain(..self.atomics.partition_point(|atomic| atomic.0 <= frames));
    }

    /// Whether a transfer on these places can start now.
    pub fn admits(&mut self, places: Range<u64>, stamp: &Stamp) -> bool {
        self.pass_fences(stamp.fences);
        let meets = |start: u64, end: u64| start < places.end && places.start < end;
        let shares_a_byte = || {
            meets(self.hull.start, self.hull.end)
                && self.atomics.iter().any(|&(_, place)| meets(place, place + WIDEST_ATOMIC))
        };
        self.barrier <= self.confirmed
            && (self.atomics.is_empty() || stamp.is_announced && !shares_a_byte())
    }

    /// Whether a transfer that is not admitted should go as records, and not wait. Those hold back
    /// the next in turn, so a stream of transfers has to wait once to get back to the link.
    pub fn prefers_detour(&self, bytes: usize) -> bool {
        self.detoured + bytes <= MOST_DETOURED
    }

    pub fn add_detour(&mut self, bytes: usize) {
        self.detoured += bytes;
    }

    #[inline]
    pub fn end_detour(&mut self) {
        self.detoured = 0;
    }
}
