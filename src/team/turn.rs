//! One thread's turn on a team: a run of host barriers, with data staged between them.
//!
//! A barrier ends when the team's counter has every arrival. It also ends, without the counter, when
//! every member has posted a firm notice: one that it will not withdraw. A small collective then
//! costs one cache line from each member.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use parking_lot::MutexGuard;

use super::Team;
use super::call::{Call, Words};
use super::commons::{Desk, Notice, PAYLOAD_BYTES};
use super::tally::{Epochs, Tally};
use crate::bootstrap::State;
use crate::error::Result;
use crate::interrupt;
use crate::platform::abi::NOT_SYMMETRIC;

/// Added to a notice's epoch.
const FIRM: u64 = 1 << 63;

/// The counter is for when some member has no firm notice, which the others cannot tell from its
/// being late.
const POLLS_BEFORE_COUNTING: u32 = 64;

pub struct Turn<'a> {
    team: &'a Team,
    epochs: MutexGuard<'a, Epochs>,
    /// The barriers entered when the turn began.
    first_epoch: u64,
}

impl Team {
    /// Waits for this PE's other threads to finish their collectives on the team.
    #[inline]
    pub fn turn(&self) -> Result<Turn<'_>> {
        loop {
            if let Some(epochs) = self.epochs.try_lock_for(interrupt::INTERVAL) {
                return Ok(Turn { team: self, first_epoch: epochs.entered, epochs });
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
        let epoch = self.epochs.lock().entered as u32;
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
    #[inline]
    pub fn barrier(&mut self) -> Result<()> {
        self.pass(false)
    }

    /// `firm` says that this member has posted a firm notice.
    #[inline(always)]
    fn pass(&mut self, firm: bool) -> Result<()> {
        let (team, size) = (self.team, self.team.shape.size);
        self.epochs.entered += 1;
        let epoch = self.epochs.entered;
        let tally = Tally::new(&team.desk(0).counter.0, size, *self.epochs);
        // Reading a line can take it from another processor, so no notice is read more than it
        // must be, and this member's own not at all.
        let seen = Cell::new(0);
        let all_firm = || {
            let is_firm = |rank| self.notice(rank, epoch).epoch.load(Acquire) == epoch | FIRM;
            while firm && seen.get() < size && (seen.get() == team.rank || is_firm(seen.get())) {
                seen.set(seen.get() + 1);
            }
            seen.get() == size
        };
        let mut patience = if firm { POLLS_BEFORE_COUNTING } else { 0 };
        // After the turn's first barrier every member is in the call, and none can leave it undone.
        let may_withdraw = epoch == self.first_epoch + 1;
        let waited = team.job.wait_or_sleep(
            || {
                if all_firm() {
                    tally.leave_early();
                    return Ok(Some(()));
                }
                patience = patience.saturating_sub(1);
                Ok((patience == 0 && tally.arrive()).then_some(()))
            },
            || {
                tally.arrive();
                team.job.check_before(State::Finalized, team.shape.pes())?;
                if may_withdraw { interrupt::check() } else { Ok(()) }
            },
            |_| tally.sleep_unless(all_firm),
        );
        let withdrawn = waited.is_err() && tally.withdraw();
        *self.epochs = tally.epochs();
        if !withdrawn {
            return Ok(());
        }
        // The barrier cannot end without this member, so nobody is reading its notice.
        self.notice(team.rank, epoch).epoch.store(0, Relaxed);
        waited
    }

    #[inline]
    fn notice(&self, rank: usize, epoch: u64) -> &Notice {
        &self.team.desk(rank).notices[(epoch % 2) as usize].0
    }

    /// What `rank` entered the last barrier for, unless that was nothing in particular.
    fn stated(&self, rank: usize) -> Option<Words> {
        let notice = self.notice(rank, self.epochs.entered);
        let posted = notice.epoch.load(Relaxed) & !FIRM == self.epochs.entered;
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
        let (team, epoch) = (self.team, self.epochs.entered + 1);
        let notice = self.notice(team.rank, epoch);
        for (word, value) in notice.words.iter().zip(call.words()) {
            word.store(value, Relaxed);
        }
        let firm = !interrupt::is_possible();
        notice.epoch.store(if firm { epoch | FIRM } else { epoch }, Release);
        self.pass(firm)?;
        let mut direct = !call.key.contains(&NOT_SYMMETRIC);
        for rank in (0..team.shape.size).filter(|&rank| rank != team.rank) {
            direct &= call.check(team.shape.pe(rank), self.stated(rank))?;
        }
        Ok(direct)
    }

    /// Where this PE stages `bytes` for the next barrier.
    #[inline]
    pub fn outgoing(&self, bytes: usize) -> usize {
        self.stage(self.team.rank, self.epochs.entered + 1, bytes)
    }

    /// Where `rank` staged `bytes` for the last barrier.
    #[inline]
    pub fn incoming(&self, rank: usize, bytes: usize) -> usize {
        self.stage(rank, self.epochs.entered, bytes)
    }

    #[inline]
    fn stage(&self, rank: usize, epoch: u64, bytes: usize) -> usize {
        let team = self.team;
        if bytes <= PAYLOAD_BYTES {
            return self.notice(rank, epoch).payload.as_ptr() as usize;
        }
        team.commons.stage(team.shape.pe(rank), team.seats[rank].slot, epoch)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let team = self.team;
        let done = u64::from(team.seat().generation) << 32 | u64::from(self.epochs.entered as u32);
        team.desk(team.rank).done.0.store(done, Release);
    }
}
