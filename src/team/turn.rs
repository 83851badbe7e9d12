//! One thread's turn on a team: a run of host barriers, with data staged between them.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use parking_lot::MutexGuard;
use rustix::thread::futex;

use super::Team;
use super::call::{Call, Words};
use super::commons::{Desk, Notice};
use crate::bootstrap::State;
use crate::error::Result;
use crate::interrupt;
use crate::platform::abi::NOT_SYMMETRIC;

/// A sleeper wakes this often to see whether a member has left, or it is interrupted.
const NAP: futex::Timespec = futex::Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

pub struct Turn<'a> {
    team: &'a Team,
    /// The barriers that this PE has entered on the team.
    epoch: MutexGuard<'a, u64>,
    /// The same when the turn began.
    first_epoch: u64,
}

impl Team {
    /// Waits for this PE's other threads to finish their collectives on the team.
    #[inline]
    pub fn turn(&self) -> Result<Turn<'_>> {
        loop {
            if let Some(epoch) = self.epoch.try_lock_for(interrupt::INTERVAL) {
                return Ok(Turn { team: self, first_epoch: *epoch, epoch });
            }
            interrupt::check()?;
        }
    }

    #[inline]
    fn desk(&self, rank: usize) -> &Desk {
        self.commons.desk(self.shape.pe(rank), self.seats[rank].slot)
    }

    /// Waits until no member reads this PE's desk any more. All of them have entered its last
    /// barrier, so that takes no longer than their being scheduled.
    pub(super) fn await_readers(&self) -> Result<()> {
        let epoch = *self.epoch.lock() as u32;
        for (rank, seat) in self.seats.iter().enumerate() {
            let has_finished = || {
                let done = self.desk(rank).done.0.load(Acquire);
                let gone = self.job.state(self.shape.pe(rank)) != State::Running;
                Ok((done as u32 == epoch || (done >> 32) as u32 != seat.generation || gone)
                    .then_some(()))
            };
            self.job.wait(has_finished, || Ok(()))?;
        }
        Ok(())
    }
}

impl Turn<'_> {
    /// Returns when every member has entered, and makes their earlier stores visible. After an
    /// error, this member has not entered.
    pub fn barrier(&mut self) -> Result<()> {
        let team = self.team;
        *self.epoch += 1;
        let counter = &team.desk(0).counter.0;
        let target = (*self.epoch as u32).wrapping_mul(team.shape.size as u32);
        let reached = |arrivals: u32| arrivals.wrapping_sub(target) as i32 >= 0;
        // Sequential consistency here and below: either the last to arrive sees the sleeper, or
        // the sleeper sees the last arrival.
        if reached(counter.arrivals.fetch_add(1, SeqCst).wrapping_add(1)) {
            if counter.sleepers.load(SeqCst) != 0 {
                let _ = futex::wake(&counter.arrivals, futex::Flags::empty(), i32::MAX as u32);
            }
            return Ok(());
        }
        let sleep = |_| {
            counter.sleepers.fetch_add(1, SeqCst);
            let seen = counter.arrivals.load(SeqCst);
            if !reached(seen) {
                let _ = futex::wait(&counter.arrivals, futex::Flags::empty(), seen, Some(&NAP));
            }
            counter.sleepers.fetch_sub(1, Relaxed);
        };
        // After the turn's first barrier every member is in the call, and none can leave it undone.
        let may_withdraw = *self.epoch == self.first_epoch + 1;
        let waited = team.job.wait_or_sleep(
            || Ok(reached(counter.arrivals.load(Acquire)).then_some(())),
            || {
                team.job.check_before(State::Finalized, team.shape.pes())?;
                if may_withdraw { interrupt::check() } else { Ok(()) }
            },
            sleep,
        );
        let withdraw = |arrivals: u32| (!reached(arrivals)).then(|| arrivals.wrapping_sub(1));
        if waited.is_ok() || counter.arrivals.fetch_update(SeqCst, SeqCst, withdraw).is_err() {
            return Ok(());
        }
        // The barrier cannot end without this member, so nobody is reading its notice.
        self.notice(team.rank, *self.epoch).epoch.store(0, Relaxed);
        *self.epoch -= 1;
        waited
    }

    fn notice(&self, rank: usize, epoch: u64) -> &Notice {
        &self.team.desk(rank).notices[(epoch % 2) as usize].0
    }

    /// What `rank` entered the last barrier for, unless that was nothing in particular.
    fn stated(&self, rank: usize) -> Option<Words> {
        let notice = self.notice(rank, *self.epoch);
        let posted = notice.epoch.load(Relaxed) == *self.epoch;
        posted.then(|| notice.words.each_ref().map(|word| word.load(Relaxed)))
    }

    /// After the `meet` of an allocation in which this member stated `own` blocks given up: every
    /// member's number, if none is 0.
    pub fn released_by_all(&self, own: usize) -> Option<Vec<usize>> {
        let released = |rank| self.stated(rank).map(|[.., released]| released as usize);
        let counts = (0..self.team.shape.size).map(|rank| released(rank).filter(|&n| n != 0));
        (own != 0).then(|| counts.collect())?
    }

    /// A barrier in which the members compare their calls. True if all gave the same symmetric
    /// buffers.
    pub fn meet(&mut self, call: &Call) -> Result<bool> {
        let (team, epoch) = (self.team, *self.epoch + 1);
        let notice = self.notice(team.rank, epoch);
        for (word, value) in notice.words.iter().zip(call.words()) {
            word.store(value, Relaxed);
        }
        notice.epoch.store(epoch, Relaxed);
        self.barrier()?;
        let mut direct = !call.key.contains(&NOT_SYMMETRIC);
        for rank in (0..team.shape.size).filter(|&rank| rank != team.rank) {
            direct &= call.check(team.shape.pe(rank), self.stated(rank))?;
        }
        Ok(direct)
    }

    /// This PE's staging area for the next barrier.
    pub fn outgoing(&self) -> usize {
        self.stage(self.team.rank, *self.epoch + 1)
    }

    /// What `rank` staged for the last barrier.
    pub fn incoming(&self, rank: usize) -> usize {
        self.stage(rank, *self.epoch)
    }

    fn stage(&self, rank: usize, epoch: u64) -> usize {
        let team = self.team;
        team.commons.stage(team.shape.pe(rank), team.seats[rank].slot, epoch)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let team = self.team;
        let done = u64::from(team.seat().generation) << 32 | u64::from(*self.epoch as u32);
        team.desk(team.rank).done.0.store(done, Release);
    }
}
