//! The way to PEs on other nodes.
//!
//! One engine under one lock serves host calls and kernels alike. The proxy thread drives it, so
//! nothing depends on the program's calling the library. A thread that waits drives it too, which
//! spares it two switches of thread.

mod areas;
mod choice;
mod engine;
mod ledger;
mod local;
mod mail;
mod memory;
mod mover;
mod operation;
mod order;
mod origin;
mod peer;
mod plugin;
mod proxy;
mod queue;
mod ring;
mod ring_memory;
mod slots;
mod stamp;
mod target;
#[cfg(test)]
mod test_link;
#[cfg(test)]
mod tests;
mod wire;
mod workspace;

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub use choice::Choice;
pub use plugin::{OFI, VERBS, installed_plugins};
pub use proxy::ProxyThread;
pub use workspace::{AREA_BYTES, Area, Lease, Workspace};

use crate::abi::{
    AtomicArgs, AtomicOp, CHUNK_BYTES, DEFAULT_CONTEXT, MOST_CHUNKS, Proxy, REGION_SHIFT,
};
use crate::error::{Error, Result};
use crate::job::{Job, Stall, State};
use crate::platform::{Gpu, Segment};
use crate::range::Direction;
use engine::{Engine, SLOT_STATES};
use ledger::Ledger;
use local::LocalMut;
use operation::Operation;
use peer::Peer;
use ring::Ring;
use stamp::Stamp;

/// News of a PE's leaving comes by another way than its frames, and may be this far ahead of them.
const FLIGHT: Duration = Duration::from_secs(1);

/// A far PE, and the context whose quiet completes an operation for it.
#[derive(Clone, Copy)]
pub struct Destination {
    pub pe: usize,
    /// Its place in the pool.
    pub context: u16,
}

impl From<usize> for Destination {
    #[inline]
    fn from(pe: usize) -> Destination {
        Destination { pe, context: DEFAULT_CONTEXT }
    }
}

struct Open {
    engine: Engine,
    /// The host's operations, and the ticket that its next one gets.
    ledger: Ledger,
    ticket: u64,
    /// `None` on the host platform. It comes after the engine, which keeps parts of it.
    ring: Option<Ring>,
    /// The frames. It comes after the link that uses it.
    _arena: Segment,
}

pub struct Network {
    job: Arc<Job>,
    gpu: Option<Arc<Gpu>>,
    /// An error says why the network no longer works.
    open: Mutex<Result<Open>>,
    /// A thread of the program's has driven the engine since the proxy last looked.
    assisted: AtomicBool,
    /// It has device memory. A GPU-aware MPI then needs the GPU to be current on the calling
    /// thread.
    link_uses_gpu: AtomicBool,
    heap: LocalMut<'static>,
    dmabuf: bool,
    /// It comes after the link that uses it.
    workspace: OnceLock<Workspace>,
    has_warned_of_staging: AtomicBool,
}

/// Completes "waiting for ...".
fn unanswered(job: &Job, pes: impl IntoIterator<Item = usize>) -> String {
    let names: Vec<String> = pes.into_iter().take(8).map(|pe| job.describe(pe)).collect();
    format!("an answer over the network from {}", names.join(", "))
}

/// `args.address` is the word's place.
#[inline]
fn atomic_of(args: AtomicArgs, old: Option<LocalMut>) -> Operation {
    let AtomicArgs { address: place, value, expected, op, width, .. } = args;
    Operation::Atomic { place, op, width: width as usize, value, expected, old }
}

/// The network's failure, for one more caller.
#[cold]
fn again(error: &Error) -> Error {
    Error::new(error.kind(), error)
}

/// Stops the network but frees nothing: kernels may still use the ring, and the link may not
/// survive being closed.
#[cold]
fn retire(open: &mut Result<Open>, why: Error) {
    if let Ok(mut open) = std::mem::replace(open, Err(why)) {
        open.engine.link.retire();
        std::mem::forget(open);
    }
}

impl Open {
    fn new(engine: Engine, ring: Option<Ring>, arena: Segment) -> Open {
        let ledger = Ledger::new(engine.heaps.len());
        Open { engine, ledger, ticket: 0, ring, _arena: arena }
    }

    /// True if anything moved.
    fn step(&mut self) -> Result<bool> {
        let engine = &mut self.engine;
        let mut moved = engine.receive()? | engine.start_queued()?;
        if let Some(ring) = &mut self.ring {
            // A kernel must not go on as if what was lost had arrived.
            if engine.lost.is_none() {
                ring.report(engine);
            }
            moved |= ring.drain(engine)?;
        }
        engine.flush()?;
        self.ledger.remove(|pe| engine.ended(pe), |_, _, _| ());
        Ok(moved || engine.is_sending())
    }

    /// Gives the engine an operation of the host's, and returns its number.
    #[inline]
    fn take(
        &mut self,
        to: Destination,
        operation: Operation<'static>,
        is_announced: bool,
    ) -> Result<u64> {
        let fences = stamp::fences(self.engine.host_fences, None);
        let stamp = Stamp { fences, is_announced, ..Stamp::default() };
        let number = self.engine.take(to.pe, operation, stamp)?;
        if !matches!(operation, Operation::Mail { .. }) {
            self.ledger.add(self.ticket, to.context, to.pe, number);
            self.ticket += 1;
        }
        Ok(number)
    }

    /// One more than the last ticket that kernels have posted.
    fn end_of_posted(&self) -> u64 {
        self.ring.as_ref().map_or(0, Ring::end_of_posted)
    }
}

impl Network {
    /// A failure in `work` is the network's last.
    #[inline]
    fn with<T>(&self, work: impl FnOnce(&mut Open) -> Result<T>) -> Result<T> {
        let gpu = self.gpu.as_ref().filter(|_| self.link_uses_gpu.load(Relaxed));
        let _entered = gpu.and_then(|gpu| gpu.enter_own().ok());
        let mut open = self.open.lock();
        let outcome = work(open.as_mut().map_err(|why| again(why))?);
        if let Err(error) = &outcome {
            retire(&mut open, again(error));
        }
        outcome
    }

    fn with_open(&self, work: impl FnOnce(&mut Engine)) {
        if let Ok(open) = &mut *self.open.lock() {
            work(&mut open.engine);
        }
    }

    /// Drives the engine once, for a thread that waits for something else.
    pub fn assist(&self) -> Result<()> {
        if self.open.is_locked() {
            return Ok(());
        }
        self.assisted.store(true, Relaxed);
        self.with(Open::step).map(drop)
    }

    /// Drives the engine until `ready` gives a value.
    fn wait<T>(
        &self,
        mut ready: impl FnMut(&mut Open) -> Result<Option<T>>,
        hopeless: impl Fn() -> Result<()>,
    ) -> Result<T> {
        if let Some(value) = self.with(&mut ready)? {
            return Ok(value);
        }
        let (moved, rested) = (Cell::new(false), Cell::new(Duration::ZERO));
        let attempt = || {
            self.assisted.store(true, Relaxed);
            self.with(|open| {
                moved.set(open.step()?);
                ready(open)
            })
        };
        self.job.wait_or_sleep(attempt, hopeless, |waited| {
            if moved.get() {
                rested.set(waited);
            }
            proxy::rest(waited - rested.get(), Duration::ZERO);
        })
    }

    /// The engine looks only after the peers that it knows, so it learns here of an earlier death.
    #[inline]
    fn meet<'a>(&self, engine: &'a mut Engine, pe: usize) -> &'a mut Peer {
        if !engine.peers.is_known(pe) && self.job.state(pe) == State::Died {
            engine.abandon(pe);
        }
        &mut engine.peers[pe]
    }

    /// Returns when the local memory of `operation` is the caller's again.
    #[inline]
    fn run(&self, to: impl Into<Destination>, operation: Operation) -> Result<()> {
        self.run_before(to.into(), operation, None)
    }

    /// The same for a put, whose `signal` leaves right behind it.
    #[inline]
    fn run_before(
        &self,
        to: Destination,
        operation: Operation,
        signal: Option<Operation<'static>>,
    ) -> Result<()> {
        let stall = Stall::default();
        let hopeless = || stall.check(&self.job, || unanswered(&self.job, [to.pe]));
        self.run_until(hopeless, to, operation, signal)
    }

    #[inline]
    fn run_until(
        &self,
        hopeless: impl Fn() -> Result<()>,
        to: Destination,
        operation: Operation,
        signal: Option<Operation<'static>>,
    ) -> Result<()> {
        // SAFETY: only the lifetime changes. The call blocks, and nothing lands after a failure.
        let operation = unsafe { std::mem::transmute::<Operation, Operation<'static>>(operation) };
        let is_letter = matches!(operation, Operation::Mail { .. });
        let is_answered = !is_letter && !matches!(operation, Operation::Put { .. });
        // Its number and the transfers before it, and then the transfers that must end.
        let (pe, mut taken, mut transfers) = (to.pe, None, None);
        let ready = |open: &mut Open| {
            let (number, before) = match taken {
                Some(taken) => taken,
                None => {
                    let before = self.meet(&mut open.engine, pe).needed.transfers;
                    let number = open.take(to, operation, signal.is_some())?;
                    signal.map(|signal| open.take(to, signal, false)).transpose()?;
                    *taken.insert((number, before))
                }
            };
            let engine = &mut open.engine;
            if transfers.is_none() {
                if engine.peers[pe].started() < number {
                    return Ok(None);
                }
                let after = engine.peers[pe].needed.transfers;
                transfers = Some(if after == before { 0 } else { after });
                match is_letter {
                    true => engine.send(pe),
                    false if is_answered || after != before => engine.flush(),
                    false => engine.send_if_idle(pe),
                }?;
                engine.mover.settle()?;
            }
            let peer = &engine.peers[pe];
            let has_ended = match is_answered {
                true => peer.ended >= number,
                false => Some(peer.done.transfers) >= transfers,
            };
            Ok(has_ended.then_some(is_letter || !peer.is_gone))
        };
        self.conclude(pe, self.wait(ready, hopeless))
    }

    /// The local memory of `operation` is in use until the next `quiet`. It waits only while the
    /// peer's queue is full.
    #[inline]
    fn start(&self, to: Destination, operation: Operation<'static>) -> Result<()> {
        self.start_as(to, operation, false)
    }

    #[inline]
    fn start_as(
        &self,
        to: Destination,
        operation: Operation<'static>,
        is_announced: bool,
    ) -> Result<()> {
        let (pe, mut is_taken, stall) = (to.pe, false, Stall::default());
        let ready = |open: &mut Open| {
            if !std::mem::replace(&mut is_taken, true) {
                self.meet(&mut open.engine, pe);
                open.take(to, operation, is_announced)?;
                open.engine.send_if_idle(pe)?;
            }
            Ok((!open.engine.is_full(pe)).then(|| !open.engine.peers[pe].is_gone))
        };
        let hopeless = || stall.check(&self.job, || unanswered(&self.job, [pe]));
        self.conclude(pe, self.wait(ready, hopeless))
    }

    /// `outcome` says whether `pe` was still there.
    #[inline]
    fn conclude(&self, pe: usize, outcome: Result<bool>) -> Result<()> {
        match outcome {
            Ok(true) => Ok(()),
            Ok(false) => Err(self.job.lost(pe)),
            // Nothing must touch memory that the caller has taken back.
            Err(error) => {
                self.with_open(|engine| engine.abandon(pe));
                Err(error)
            }
        }
    }

    /// Returns when the local side is the caller's again. `place` is as in `Request::place`.
    #[inline(never)]
    pub fn transfer(
        &self,
        to: impl Into<Destination>,
        place: u64,
        direction: Direction,
    ) -> Result<()> {
        self.run(to, self.operation(place, direction)?)
    }

    /// As `transfer`, for a put. `signal.address` is the word's place.
    #[inline(never)]
    pub fn put_signal(
        &self,
        to: Destination,
        (place, direction): (u64, Direction),
        signal: AtomicArgs,
    ) -> Result<()> {
        self.run_before(to, self.operation(place, direction)?, Some(atomic_of(signal, None)))
    }

    /// As `transfer`, but the local side is in use until the next `quiet`.
    #[inline(never)]
    pub fn start_transfer(
        &self,
        to: impl Into<Destination>,
        place: u64,
        direction: Direction<'static>,
    ) -> Result<()> {
        self.start(to.into(), self.operation(place, direction)?)
    }

    #[inline]
    fn operation<'a>(&self, place: u64, direction: Direction<'a>) -> Result<Operation<'a>> {
        Ok(match direction {
            Direction::Put(source) => {
                Operation::Put { place, source: self.local("source", source)? }
            }
            Direction::Get(dest) => Operation::Get { place, dest: self.local("dest", dest)? },
        })
    }

    /// `args.address` is the word's place. Returns the old value if it `fetches`, and else 0.
    #[inline(never)]
    pub fn atomic(
        &self,
        to: impl Into<Destination>,
        args: AtomicArgs,
        fetches: bool,
    ) -> Result<u64> {
        let mut answer = 0;
        match fetches {
            true => self.run(to, atomic_of(args, Some(LocalMut::of(&mut answer))))?,
            false => self.start(to.into(), atomic_of(args, None))?,
        }
        Ok(answer)
    }

    /// Reads 1, 2, 4 or 8 bytes, zero-extended, and in one piece if they are aligned.
    #[inline(never)]
    pub fn load(&self, pe: usize, place: u64, width: usize) -> Result<u64> {
        let (op, mut answer) = (AtomicOp::Load, 0);
        let word = LocalMut::of(&mut answer);
        let operation = match place.is_multiple_of(width as u64) {
            true => Operation::Atomic { place, op, width, value: 0, expected: 0, old: Some(word) },
            false => Operation::Get { place, dest: word.part(0, width) },
        };
        self.run(pe, operation).map(|()| answer)
    }

    /// A word of what `pe` has given to `expose_slot_states`. `None` if it does not answer soon,
    /// after which it is given up.
    pub fn read_slot_states(&self, pe: usize, offset: usize) -> Result<Option<u64>> {
        let (start, mut answer) = (Instant::now(), 0);
        let (place, dest) =
            (SLOT_STATES << REGION_SHIFT | offset as u64, LocalMut::of(&mut answer));
        let hopeless = || if start.elapsed() < FLIGHT { Ok(()) } else { Err(self.job.lost(pe)) };
        let read = self.run_until(hopeless, pe.into(), Operation::Get { place, dest }, None);
        self.job.check_running().map(|()| read.ok().map(|()| answer))
    }

    /// Puts what kernels have posted ahead of this thread's next operation.
    #[inline(never)]
    pub fn fence(&self) -> Result<()> {
        let mut posted = None;
        self.wait_for_peers(|open| {
            let end = *posted.get_or_insert_with(|| open.end_of_posted());
            open.engine.host_fences = open.engine.host_fences.wrapping_add(1);
            Ok(open.ring.as_ref().is_none_or(|ring| ring.has_taken(end)).then_some(()))
        })
    }

    /// Completes what this PE has started, from the host or in kernels.
    #[inline]
    pub fn quiet(&self) -> Result<()> {
        self.quiet_context(DEFAULT_CONTEXT)
    }

    /// The same for the operations of one context. The default one stands for all.
    #[inline(never)]
    pub fn quiet_context(&self, context: u16) -> Result<()> {
        let mut ends = None;
        let ready = |open: &mut Open| {
            if ends.is_none() {
                open.engine.flush()?;
                open.ledger.seal(open.ticket);
            }
            let (own, posted) = *ends.get_or_insert_with(|| (open.ticket, open.end_of_posted()));
            let Open { engine, ledger, ring, .. } = open;
            ledger.remove(|pe| engine.ended(pe), |_, _, _| ());
            let has_completed = |ring: &Ring| match engine.lost {
                None => ring.is_complete(context, posted),
                // The ring no longer keeps track.
                Some(_) => ring.has_taken(posted) && engine.awaited().is_empty(),
            };
            let is_complete =
                ledger.is_complete(context, own) && ring.as_ref().is_none_or(has_completed);
            Ok(is_complete.then_some(engine.lost))
        };
        self.wait_for_peers(ready)?.map_or(Ok(()), |pe| Err(self.job.lost(pe)))
    }

    /// Completes what this PE has started for `pe`.
    pub fn complete(&self, pe: usize) -> Result<()> {
        let mut last = None;
        let is_there = self.wait_for_peers(|Open { engine, .. }| {
            engine.flush()?;
            let peer = &engine.peers[pe];
            Ok((peer.ended >= *last.get_or_insert(peer.taken)).then_some(!peer.is_gone))
        });
        if is_there? { Ok(()) } else { Err(self.job.lost(pe)) }
    }

    /// As `wait`, and a timeout names the PEs that owe an answer.
    fn wait_for_peers<T>(&self, ready: impl FnMut(&mut Open) -> Result<Option<T>>) -> Result<T> {
        let stall = Stall::default();
        let silent = || {
            let mut pes = Vec::new();
            self.with_open(|engine| pes = engine.awaited());
            unanswered(&self.job, pes)
        };
        self.wait(ready, || stall.check(&self.job, silent))
    }

    /// After a quiet has failed, keeps late answers out of memory that the caller takes back.
    pub fn abandon_unanswered(&self) {
        self.with_open(|engine| engine.awaited().into_iter().for_each(|pe| engine.abandon(pe)));
    }

    /// From now on, unregistered memory goes through frames. A link cannot give up a transfer that
    /// it makes by itself, and could touch such memory after a call on it had failed.
    pub fn copy_unregistered(&self) {
        self.with_open(|engine| engine.abilities.any_host_memory = false);
    }

    /// Waits until all that this PE has to send has left, or `limit` has passed.
    pub fn flush(&self, limit: Duration) -> Result<()> {
        let start = Instant::now();
        let left = |open: &mut Open| !open.engine.is_sending() || start.elapsed() >= limit;
        self.wait(|open| Ok(left(open).then_some(())), || Ok(()))
    }

    /// All that this PE has handed to the link since init, in frames and writes.
    pub fn sent_bytes(&self) -> u64 {
        self.open.lock().as_ref().map_or(0, |open| open.engine.sent_bytes)
    }

    /// What kernels need to post requests, less the teams' part. `None` on the host platform.
    pub fn for_kernels(&self) -> Option<Proxy> {
        let open = self.open.lock();
        let Open { engine, ring, .. } = open.as_ref().ok()?;
        let [requests, chunks, progress] = ring.as_ref()?.memory.addresses();
        // Staged data is copied twice, but its kernel need not wait for the network.
        let in_place_from = match engine.registered.contains_key(&self.heap.address()) {
            true => engine.abilities.direct_from as u64,
            false => MOST_CHUNKS * CHUNK_BYTES + 1,
        };
        let health = self.gpu.as_ref()?.pinned().health();
        Some(Proxy { health, requests, chunks, progress, in_place_from, ..Proxy::default() })
    }

    /// `hand_over` gets the team slot of each collective that a kernel posts. It must not wait.
    pub fn on_collective(&self, hand_over: impl Fn(usize) + Send + 'static) {
        if let Ok(Open { ring: Some(ring), .. }) = &mut *self.open.lock() {
            ring.on_collective = Box::new(hand_over);
        }
    }
}
