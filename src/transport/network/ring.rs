//! The ring in which kernels post their requests, and the host's way through it.

use std::collections::VecDeque;
use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Release};

use super::engine::Engine;
use super::ledger::Receipt;
use super::mover::Local;
use super::origin::{Errand, Operation};
use super::slots::Slots;
use crate::error::Result;
use crate::platform::abi::{
    CHUNK_BYTES, MOST_CHUNKS, Phase, RING_SLOTS, Request, RequestKind as Kind,
};
use crate::platform::{Gpu, Segment};

/// The count of complete tickets has a page to itself.
const REQUESTS_AT: usize = 4096;
const CHUNKS_AT: usize = REQUESTS_AT + RING_SLOTS as usize * size_of::<Request>();

/// A request's chunks are contiguous, so those of one that wraps run on past the last slot's.
const BYTES: usize = CHUNKS_AT + ((RING_SLOTS + MOST_CHUNKS) * CHUNK_BYTES) as usize;

/// Between two looks at what has come.
const MOST_IN_A_BATCH: u64 = 2 * RING_SLOTS;

struct Memory(Segment);

impl Memory {
    fn request(&self, slot: usize) -> usize {
        self.0.address() + REQUESTS_AT + slot * size_of::<Request>()
    }

    fn chunk(&self, slot: usize) -> Local {
        Local::host(self.0.address() + CHUNKS_AT + slot * CHUNK_BYTES as usize)
    }
}

impl Slots for Memory {
    const COUNT: u64 = RING_SLOTS;

    #[inline]
    fn turn(&self, slot: usize) -> &AtomicU64 {
        // SAFETY: an aligned word of the ring, which kernels touch only atomically.
        unsafe { &*((self.request(slot) + offset_of!(Request, turn)) as *const AtomicU64) }
    }
}

/// The request at the head, while there is no room for all of it.
struct Current {
    errand: Errand,
    tickets: u64,
    is_answered: bool,
}

pub struct Ring {
    memory: Memory,
    /// The first ticket that has not been started.
    head: u64,
    current: Option<Current>,
    /// The tickets whose kernels wait for an answer.
    asked: Vec<(u64, Receipt)>,
    /// Each is a head, and what must close for all tickets below it to be complete.
    marks: VecDeque<(u64, Receipt)>,
    marked: u64,
    /// Is told the team slot of each collective that a kernel hands over.
    pub on_collective: Box<dyn Fn(usize) + Send>,
}

impl Ring {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Ring> {
        Ok(Ring {
            memory: Memory(Segment::pinned(Some(gpu), BYTES)?),
            head: 0,
            current: None,
            asked: Vec::new(),
            marks: VecDeque::new(),
            marked: 0,
            on_collective: Box::new(|_| ()),
        })
    }

    /// As in `Proxy`: the requests, the chunks and the count of complete tickets.
    pub fn addresses(&self) -> [usize; 3] {
        [self.memory.request(0), self.memory.chunk(0).address, self.memory.0.address()]
    }

    /// A kernel that has ended may have posted behind one that has yet to.
    pub fn end_of_posted(&self) -> u64 {
        self.memory.end_of_posted(self.head)
    }

    pub fn has_started(&self, end: u64) -> bool {
        self.head >= end
    }

    pub fn has_work(&self) -> bool {
        self.current.is_some() || self.marked != self.head || !self.marks.is_empty()
    }

    /// Starts what has been posted, as far as there is room. True if there was something.
    pub fn drain(&mut self, engine: &mut Engine) -> Result<bool> {
        let first = self.head;
        while self.head - first < MOST_IN_A_BATCH {
            let mut current = match self.current.take() {
                Some(current) => current,
                None if !self.memory.has(self.head, Phase::Posted) => break,
                None => match self.read(engine) {
                    Some(current) => current,
                    None => continue,
                },
            };
            // SAFETY: a chunk is the proxy's until its slot is freed or answered, and a kernel's own
            // buffer until its ticket is complete.
            if !unsafe { engine.start(&mut current.errand) }? {
                self.current = Some(current);
                break;
            }
            match current.is_answered {
                true => self.asked.push((self.head, current.errand.receipt)),
                false => self.memory.free(self.head..self.head + current.tickets),
            }
            self.head += current.tickets;
        }
        if self.marked != self.head
            && let Some(all) = engine.everything()?
        {
            self.marks.push_back((self.head, all));
            self.marked = self.head;
        }
        Ok(self.head != first)
    }

    /// Tells the kernels what has ended.
    pub fn report(&mut self, engine: &Engine) {
        self.asked.retain(|(ticket, receipt)| {
            let ended = engine.ledger.has_closed(receipt);
            if ended {
                self.memory.set(*ticket, Phase::Answered);
            }
            !ended
        });
        while let Some((head, _)) =
            self.marks.front().filter(|mark| engine.ledger.has_closed(&mark.1))
        {
            // SAFETY: the first word of the ring's memory, which kernels only read.
            unsafe { &*(self.memory.0.address() as *const AtomicU64) }.store(*head, Release);
            self.marks.pop_front();
        }
    }

    /// The posted request at the head. `None` if it has been dealt with.
    #[inline]
    fn read(&mut self, engine: &Engine) -> Option<Current> {
        let slot = Memory::slot(self.head);
        let at = self.memory.request(slot);
        // SAFETY: a kernel has filled it, and leaves it alone until its turn changes.
        let Request { kind, pe, place, word, bytes, expected, op, .. } =
            unsafe { (at as *const Request).read() };
        let (chunk, bytes) = (self.memory.chunk(slot), bytes as usize);
        let own = || engine.local(word as usize);
        let atomic =
            |old| Operation::Atomic { place, op, width: bytes, value: word, expected, old };
        let operation = match kind {
            Kind::PutChunks => Operation::PutCopy { place, source: chunk, bytes },
            Kind::GetChunks => Operation::Get { place, dest: chunk, bytes },
            Kind::PutBuffer => Operation::Put { place, source: own(), bytes },
            Kind::GetBuffer => Operation::Get { place, dest: own(), bytes },
            Kind::Atomic => atomic(None),
            Kind::Fetch => atomic(Some(at + offset_of!(Request, word))),
            Kind::Collective => {
                self.memory.free(self.head..self.head + 1);
                self.head += 1;
                (self.on_collective)(word as usize);
                return None;
            }
        };
        let in_chunks = matches!(kind, Kind::PutChunks | Kind::GetChunks);
        Some(Current {
            errand: Errand::new(pe as usize, operation),
            tickets: if in_chunks { (bytes as u64).div_ceil(CHUNK_BYTES) } else { 1 },
            is_answered: matches!(kind, Kind::GetChunks | Kind::Fetch),
        })
    }
}
