//! A PE's part in the measurements.

use std::time::{Duration, Instant};

use super::data::{compare, word, words};
use super::messages::Reply;
use crate::api::{Compare, Signal, Stream, Symmetric, World};
use crate::error::Result;

/// The trials' rounds start at 1.
const ROUND: u64 = 0;

pub struct Timing<'w> {
    rank: usize,
    stream: &'w Stream<'w>,
    source: Symmetric<'w, u64>,
    dest: Symmetric<'w, u64>,
    /// By peer: the count of its signals, and of those that this PE has waited for.
    signals: Symmetric<'w, u64>,
    trips: Vec<u64>,
}

impl<'w> Timing<'w> {
    /// Collective.
    pub fn new(world: &'w World, stream: &'w Stream<'w>, length: usize) -> Result<Timing<'w>> {
        let (rank, source, dest) = (world.rank(), world.alloc(length)?, world.alloc(length)?);
        source.write(&words(rank, ROUND, length))?;
        world.quiet()?;
        let (signals, trips) = (world.alloc(world.size())?, vec![0; world.size()]);
        Ok(Timing { rank, stream, source, dest, signals, trips })
    }

    /// Both PEs call it. One more trip goes first, to bring them together.
    pub fn round_trips(&mut self, peer: usize, count: u64) -> Result<Reply> {
        self.bounce(peer, 1)?;
        let start = Instant::now();
        self.bounce(peer, count)?;
        Ok(Reply::Time(start.elapsed().div_f64(count as f64)))
    }

    fn bounce(&mut self, peer: usize, count: u64) -> Result<()> {
        let (theirs, ours) = (self.signals.at(peer)?, self.signals.at(self.rank)?);
        for _ in 0..count {
            self.trips[peer] += 1;
            let send = || self.stream.signal(ours, Signal::Set(self.trips[peer]), peer);
            let wait = || self.stream.wait_until(theirs, Compare::Ge, self.trips[peer]);
            if self.rank < peer {
                send().and_then(|()| wait())
            } else {
                wait().and_then(|()| send())
            }?;
        }
        self.stream.synchronize()
    }

    /// The best of at least two batches, since the first wakes the link.
    pub fn puts(&self, to: usize, budget: Duration) -> Result<Reply> {
        const LARGEST_BATCH: u32 = 16;
        let batch = |count: u32| -> Result<Duration> {
            let start = Instant::now();
            (0..count).try_for_each(|_| self.stream.put(&self.dest, &self.source, to))?;
            self.stream.synchronize().map(|()| start.elapsed() / count)
        };
        let start = Instant::now();
        let mut best = batch(1)?;
        loop {
            let fitting = budget.saturating_sub(start.elapsed()).div_duration_f64(best) as u32;
            best = best.min(batch(fitting.clamp(1, LARGEST_BATCH))?);
            if fitting <= LARGEST_BATCH {
                return Ok(Reply::Time(best));
            }
        }
    }

    pub fn verify_puts(&self, from: usize) -> Result<Reply> {
        Ok(compare("words", &self.dest.read()?, |index| word(from, ROUND, index)))
    }
}
