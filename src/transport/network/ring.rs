//! The host's way through the ring in which kernels post their requests.
//!
//! The ring never waits for a peer. The engine takes each request at once, so its slots are free
//! again, and an answer that is late is deferred.
//!
//! # Memory order
//!
//! Every word that kernels poll is stored with release, and read before an acquire.
//!
//! - A turn carries its slot: the request and its chunks to the host, and an answer back.
//! - `Progress::Taken` is stored after the `Oldest` words that those requests set. So a kernel that
//!   has seen it pass its tickets cannot take a word from before them for their end.
//! - `Progress::Complete` and the `Oldest` words rise only after the engine has finished with the
//!   requests' buffers, so they carry those.
//! - `Progress::Full` carries nothing. A stale value costs one request more or one more look.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Release;
use std::time::{Duration, Instant};

use super::engine::Engine;
use super::ledger::Ledger;
use super::local::{LocalMut, OwnedBytes};
use super::operation::Operation;
use super::ring_memory::RingMemory;
use super::slots::{Progress, Slots};
use super::stamp::{self, Stamp};
use crate::abi::{
    CHUNK_BYTES, DEFAULT_CONTEXT, Phase, REQUEST_CONTEXT_SHIFT, Request, RequestKind as Kind,
};
use crate::error::Result;

/// Between two looks at what has come.
const MOST_IN_A_BATCH: u64 = 2 * RingMemory::COUNT;

/// A request whose kernel waits for its answer.
struct Question {
    pe: usize,
    /// The engine's.
    number: u64,
    /// The answer is in the request's word, and not in its chunks.
    is_word: bool,
    /// Where the answer goes, once it has been deferred.
    diverted: Option<OwnedBytes>,
}

/// A question that holds slots.
struct Asked {
    ticket: u64,
    answer: LocalMut<'static>,
    question: Question,
    in_the_way_since: Option<Instant>,
}

pub struct Ring {
    pub memory: RingMemory,
    /// The first ticket that the engine has not taken.
    head: u64,
    /// As last told to the kernels.
    complete: u64,
    ledger: Ledger,
    asked: Vec<Asked>,
    /// By the ticket that was deferred.
    deferred: HashMap<u64, Question>,
    /// How long an answer may hold slots that others are about to need.
    patience: Duration,
    /// The PEs that kernels have been told are full.
    full: Vec<usize>,
    /// Is told the team slot of each collective that a kernel hands over.
    pub on_collective: Box<dyn Fn(usize) + Send>,
}

fn tell_oldest(memory: &RingMemory, ledger: &Ledger, context: u16, pe: usize) {
    let tell = |word, oldest: Option<u64>| {
        memory.progress(word).store(oldest.map_or(0, |ticket| ticket + 1), Release)
    };
    tell(Progress::OldestTo(pe), ledger.oldest_to(pe));
    if context != DEFAULT_CONTEXT {
        tell(Progress::OldestOf(context), ledger.oldest_of(context));
    }
}

impl Ring {
    /// For a job of `size` PEs.
    pub fn new(memory: RingMemory, size: usize, patience: Duration) -> Ring {
        Ring {
            memory,
            head: 0,
            complete: 0,
            ledger: Ledger::new(size),
            asked: Vec::new(),
            deferred: HashMap::new(),
            patience,
            full: Vec::new(),
            on_collective: Box::new(|_| ()),
        }
    }

    /// A kernel that has ended may have posted behind one that has yet to.
    pub fn end_of_posted(&self) -> u64 {
        self.memory.end_of_posted(self.head)
    }

    pub fn has_taken(&self, end: u64) -> bool {
        self.head >= end
    }

    /// Whether a quiet on `context` has nothing below ticket `end` to wait for.
    pub fn is_complete(&self, context: u16, end: u64) -> bool {
        self.has_taken(end) && self.ledger.is_complete(context, end)
    }

    pub fn has_work(&self) -> bool {
        self.complete != self.head || !self.asked.is_empty() || !self.deferred.is_empty()
    }

    /// Gives the engine what has been posted. True if there was something.
    pub fn drain(&mut self, engine: &mut Engine) -> Result<bool> {
        let first = self.head;
        while self.head - first < MOST_IN_A_BATCH
            && engine.has_room()
            && self.memory.has(self.head, Phase::Posted)
        {
            self.head += self.take(engine)?;
        }
        if self.head != first {
            self.ledger.seal(self.head);
            self.memory.progress(Progress::Taken).store(self.head, Release);
        }
        Ok(self.head != first)
    }

    /// Deals with the posted request at the head, and returns how many tickets it has.
    #[inline]
    fn take(&mut self, engine: &mut Engine) -> Result<u64> {
        let (ticket, slot) = (self.head, RingMemory::slot(self.head));
        // SAFETY: a kernel has filled it, and leaves it alone until its turn changes.
        let request = unsafe { self.memory.read(slot) };
        let Request { kind, place, word, expected, op, .. } = request;
        let context = (request.pe >> REQUEST_CONTEXT_SHIFT) as u16;
        let (pe, bytes) = (usize::from(request.pe as u16), request.bytes as usize);
        // They are the proxy's until the slot is freed or answered.
        let chunks = || self.memory.chunks(slot, bytes);
        // SAFETY: a kernel lends its buffer until its ticket is complete, and a source is only
        // read.
        let own = || unsafe { engine.kernel_buffer(word as usize, bytes, expected == 1) };
        let atomic =
            |old| Operation::Atomic { place, op, width: bytes, value: word, expected, old };
        let operation = match kind {
            Kind::PutChunks => Operation::PutCopy { place, source: chunks().readable() },
            Kind::GetChunks => Operation::GetCopy { place, dest: chunks() },
            Kind::PutBuffer | Kind::PutBeforeSignal => {
                Operation::Put { place, source: own().readable() }
            }
            Kind::GetBuffer => Operation::Get { place, dest: own() },
            Kind::Atomic => atomic(None),
            Kind::Fetch => atomic(Some(self.memory.answer(slot))),
            Kind::Resume => {
                let question =
                    self.deferred.remove(&(expected - 1)).expect("the ticket was deferred");
                return Ok(self.ask(question, bytes));
            }
            Kind::Collective => {
                self.memory.free(ticket..ticket + 1, false);
                (self.on_collective)(word as usize);
                return Ok(1);
            }
        };
        let stamp = Stamp {
            ticket,
            overlaps_until: ticket + u64::from(request.overlapping),
            fences: stamp::fences(engine.host_fences, Some(request.fences)),
            is_announced: matches!(kind, Kind::PutBeforeSignal),
        };
        let number = engine.take(pe, operation, stamp)?;
        if matches!(kind, Kind::GetChunks | Kind::Fetch) {
            let is_word = matches!(kind, Kind::Fetch);
            return Ok(self.ask(Question { pe, number, is_word, diverted: None }, bytes));
        }
        if self.ledger.add(ticket, context, pe, number) {
            tell_oldest(&self.memory, &self.ledger, context, pe);
        }
        if engine.is_full(pe) && !self.full.contains(&pe) {
            self.full.push(pe);
            self.memory.progress(Progress::Full(pe)).store(1, Release);
        }
        let in_chunks = matches!(kind, Kind::PutChunks);
        let tickets = if in_chunks { request.bytes.div_ceil(CHUNK_BYTES) } else { 1 };
        self.memory.free(ticket..ticket + tickets, !self.full.is_empty());
        Ok(tickets)
    }

    /// Leaves the slots at the head to `question`, and returns how many they are.
    fn ask(&mut self, question: Question, bytes: usize) -> u64 {
        let (ticket, slot) = (self.head, RingMemory::slot(self.head));
        let answer = match question.is_word {
            true => self.memory.answer(slot),
            false => self.memory.chunks(slot, bytes),
        };
        self.asked.push(Asked { ticket, answer, question, in_the_way_since: None });
        (bytes as u64).div_ceil(CHUNK_BYTES)
    }

    /// Tells the kernels what has ended.
    pub fn report(&mut self, engine: &mut Engine) {
        let memory = &self.memory;
        let removed = |ledger: &Ledger, context, pe| tell_oldest(memory, ledger, context, pe);
        self.ledger.remove(|pe| engine.ended(pe), removed);
        let complete = self.ledger.oldest_of(DEFAULT_CONTEXT).unwrap_or(self.head);
        if std::mem::replace(&mut self.complete, complete) != complete {
            memory.progress(Progress::Complete).store(complete, Release);
        }
        for pe in self.full.extract_if(.., |pe| !engine.is_full(*pe)) {
            memory.progress(Progress::Full(pe)).store(0, Release);
        }
        if !self.asked.is_empty() {
            self.answer(engine);
        }
    }

    fn answer(&mut self, engine: &mut Engine) {
        let now = Instant::now();
        for index in (0..self.asked.len()).rev() {
            let Asked { ticket, question, in_the_way_since, .. } = &mut self.asked[index];
            let has_ended = engine.ended(question.pe) >= question.number;
            let is_late = self.head - *ticket > RingMemory::COUNT / 2
                && (question.diverted.is_some()
                    || now - *in_the_way_since.get_or_insert(now) >= self.patience);
            if !has_ended && !is_late {
                continue;
            }
            let Asked { ticket, answer, mut question, .. } = self.asked.swap_remove(index);
            if has_ended {
                question.diverted.inspect(|copy| copy.copy_to(answer));
            } else {
                // SAFETY: the question keeps it until it has ended, and the engine is dropped first.
                let divert = || unsafe { engine.divert(question.pe, answer) };
                question.diverted.get_or_insert_with(divert);
                self.deferred.insert(ticket, question);
            }
            self.memory.set(ticket, Phase::Answered, !has_ended);
        }
    }
}
