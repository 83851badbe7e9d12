//! What every PE of a running job can see of the others: who is still there, and whether the job
//! has been ended.

use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};

use rustix::pipe::{PipeFlags, pipe_with};
use rustix::thread::sched_getaffinity;

use super::{Seat, Star};
use crate::error::{Cause, During, Error, Result};
use crate::platform::{Export, Mapping};

/// A PE only moves down this list.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Running,
    /// It no longer maps its peers' memory.
    Finalized,
    /// Its process called `exit` without finalize.
    Exited,
    /// Its process ended in some other way.
    Died,
}

/// How a job was ended early.
#[derive(Clone, Copy)]
pub struct Ending {
    pub pe: usize,
    pub status: i32,
    /// False for `global_exit`.
    pub failed: bool,
}

#[repr(C)]
struct Presence {
    state: AtomicU8,
    /// Set by the exit hook. The PE is not gone yet, since later hooks may still communicate.
    exiting: AtomicBool,
}

/// The ending has a cache line to itself, and the `Presence` of each PE follows.
const PRESENCE_AT: usize = 128;

pub struct Job {
    rank: usize,
    size: usize,
    shared: Mapping,
    /// A pipe to which only this PE can write, so that its peers see it close.
    lifeline: OwnedFd,
    pub(super) lifelines: Vec<OwnedFd>,
    /// There are more PEs than processors, so a spinning PE delays the one that it waits for.
    pub(super) crowded: bool,
    reported: AtomicBool,
}

impl Job {
    pub fn start(star: &Star, seat: &Seat) -> Result<Job> {
        let pipe = pipe_with(PipeFlags::CLOEXEC).during("create a pipe");
        let offer = |(read, write)| (write, Export { bytes: own_processors(), file: Some(read) });
        let (lifeline, offers) = star.share_with(pipe.map(offer))?;
        let crowded = usable_processors(&offers) < seat.size;
        let bytes = PRESENCE_AT + seat.size * size_of::<Presence>();
        Ok(Job {
            rank: seat.rank,
            size: seat.size,
            shared: Job::share_memory(star, seat.rank, bytes)?,
            lifeline,
            lifelines: offers.into_iter().filter_map(|offer| offer.file).collect(),
            crowded,
            reported: AtomicBool::new(false),
        })
    }

    /// Zeroed host memory that every PE maps.
    pub fn share_memory(star: &Star, rank: usize, bytes: usize) -> Result<Mapping> {
        let offer = match rank {
            0 => Mapping::create("rocshmem-control", bytes).map(|(_, file)| file.into()),
            _ => Ok(Export::default()),
        };
        let file = star.share(offer)?.swap_remove(0).file;
        let file = file.ok_or_else(|| Error::other("PE 0 sent no shared memory"));
        star.agree(file.and_then(|file| Mapping::open(file, bytes)))
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn size(&self) -> usize {
        self.size
    }

    fn presence(&self, pe: usize) -> &Presence {
        assert!(pe < self.size);
        // SAFETY: within the mapping, which holds only atomics.
        unsafe { &*((self.shared.address() + PRESENCE_AT) as *const Presence).add(pe) }
    }

    fn ending_word(&self) -> &AtomicU64 {
        // SAFETY: the start of the mapping, which holds only atomics.
        unsafe { &*(self.shared.address() as *const AtomicU64) }
    }

    pub fn state(&self, pe: usize) -> State {
        use State::*;
        let index = self.presence(pe).state.load(Acquire).min(Died as u8);
        [Running, Finalized, Exited, Died][usize::from(index)]
    }

    pub fn announce_finalized(&self) {
        self.presence(self.rank).state.store(State::Finalized as u8, Release);
    }

    pub fn announce_exit(&self) {
        self.presence(self.rank).exiting.store(true, Release);
    }

    /// Tells the peers at once that this PE has exited, though its process stays to serve them.
    pub fn announce_leaving(&self) {
        self.announce_exit();
        self.presence(self.rank).state.fetch_max(State::Exited as u8, Release);
    }

    /// Names a PE and its host, for messages.
    pub fn describe(&self, pe: usize) -> String {
        format!("PE {pe} on {}", rustix::system::uname().nodename().to_string_lossy())
    }

    /// Records that the lifeline of `pe` has closed.
    pub(super) fn bury(&self, pe: usize) {
        let presence = self.presence(pe);
        if self.state(pe) == State::Running {
            let state = if presence.exiting.load(Acquire) { State::Exited } else { State::Died };
            presence.state.store(state as u8, Release);
        }
    }

    /// The descriptor that a forked child must close, or it would hide this PE's death.
    pub fn lifeline(&self) -> RawFd {
        self.lifeline.as_raw_fd()
    }

    /// Tells every PE to exit. Returns the status to exit with, which is the first PE's to ask.
    pub fn end(&self, status: i32, failed: bool) -> i32 {
        let word =
            1 << 63 | u64::from(failed) << 62 | (self.rank as u64) << 32 | u64::from(status as u32);
        let _ = self.ending_word().compare_exchange(0, word, AcqRel, Acquire);
        // Nobody reads the byte, so it wakes every watcher.
        let _ = rustix::io::write(&self.lifeline, &[1]);
        self.ending().map_or(status, |ending| ending.status)
    }

    pub fn ending(&self) -> Option<Ending> {
        let word = self.ending_word().load(Acquire);
        (word != 0).then_some(Ending {
            pe: usize::from((word >> 32) as u16),
            status: word as i32,
            failed: word >> 62 & 1 != 0,
        })
    }

    /// True for the first thread of this PE that is about to say why it stops.
    pub fn first_to_report(&self) -> bool {
        !self.reported.swap(true, AcqRel)
    }

    pub fn check_running(&self) -> Result<()> {
        self.ending().map_or(Ok(()), |_| Err(Cause::JobEnded.into()))
    }

    /// Fails if one of `pes` has got as far as `limit`.
    pub fn check_before(&self, limit: State, pes: impl Iterator<Item = usize>) -> Result<()> {
        // A death explains the other departures, so it is the one to name.
        match pes.map(|pe| (self.state(pe), pe)).max() {
            Some((state, pe)) if state >= limit => {
                Err(Cause::Departure { pe, text: departure(pe, state) }.into())
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn departure(pe: usize, state: State) -> String {
    let what = match state {
        State::Running | State::Finalized => "called rocshmem_finalize",
        State::Exited => "exited",
        State::Died => "died",
    };
    format!("PE {pe} has {what} while this PE waits")
}

/// This process's processors, as a bit mask.
fn own_processors() -> Vec<u8> {
    let set = sched_getaffinity(None).unwrap_or_default();
    let byte =
        |i: usize| (0..8).fold(0, |byte, bit| byte | u8::from(set.is_set(i * 8 + bit)) << bit);
    (0..rustix::thread::CpuSet::MAX_CPU / 8).map(byte).collect()
}

/// The processors of all PEs together, since a launcher may bind each PE to one.
fn usable_processors(offers: &[Export]) -> usize {
    let count = |mask: &[u8]| mask.iter().map(|byte| byte.count_ones() as usize).sum::<usize>();
    let mut union = own_processors();
    let own = count(&union);
    for offer in offers {
        union.iter_mut().zip(&offer.bytes).for_each(|(all, one)| *all |= one);
    }
    // The standard library also counts a container's quota, which the PEs share.
    match std::thread::available_parallelism() {
        Ok(quota) if quota.get() < own => quota.get(),
        _ => count(&union),
    }
}
