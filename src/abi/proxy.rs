//! The ring through which kernels reach other nodes, and the kernels that post to it.

use zerocopy::{Immutable, IntoBytes};

use super::alltoallv::CountArgs;
use super::collective::{CollectiveArgs, Pattern};
use super::operation::{AtomicOp, Reduction};
use super::transfer::CopyArgs;
use super::world::CONTEXT_SHIFT;

/// The ring's slots, the data that each can stage, and how many one request may take.
pub const RING_SLOTS: u64 = 1024;
pub const CHUNK_BYTES: u64 = 8192;
pub const MOST_CHUNKS: u64 = 16;

/// `Request::turn` is this times the laps that the ring has made, plus a `Phase`, and perhaps plus
/// the host's mark.
pub const TURNS_IN_LAP: u64 = 8;
pub const TURN_MARK: u64 = 1;

/// Among the words of `Proxy::progress`, the first of which has the complete tickets: the taken
/// tickets, a word for each context, and two for each PE.
pub const TAKEN_WORD: u32 = 1;
pub const CONTEXT_WORDS: u32 = 16;
pub const PEER_WORDS: u32 = 65552;

/// In `Request::pe`: from this bit, the context's place in its pool.
pub const REQUEST_CONTEXT_SHIFT: u32 = 16;

/// The place of the default context. A quiet on it completes the operations of all contexts.
pub const DEFAULT_CONTEXT: u16 = 0;

const _: () = assert!(PEER_WORDS - CONTEXT_WORDS == 1 << (u64::BITS - CONTEXT_SHIFT));

/// In `Request::place`: from this bit, 0 for the heap or one more than a registration's place.
pub const REGION_SHIFT: u32 = 48;

/// A kernel's way to the proxy, in device memory.
#[repr(C)]
#[derive(Clone, Copy, Default, Immutable, IntoBytes)]
pub struct Proxy {
    pub health: u64,
    /// In pinned memory: `RING_SLOTS` of `Request`, their chunks, and the words that say how far
    /// the requests have come.
    pub requests: u64,
    pub chunks: u64,
    pub progress: u64,
    /// In pinned memory: a `HostCollective` for each team slot, and the step to the next.
    pub host_collectives: u64,
    pub host_collective_stride: u64,
    /// From this many bytes, the proxy moves a buffer of the heap where it is.
    pub in_place_from: u64,
    /// Keeps the words that change off the cache line of those that do not.
    pub unused: [u64; 9],
    /// The tickets that have been drawn, and how many of those have been posted.
    pub drawn: u64,
    pub posted: u64,
    /// A recent value of the complete tickets, which spares a trip across the bus.
    pub seen_complete: u64,
    /// How many fences kernels have made, and a word for alignment.
    pub fences: u32,
    pub padding: u32,
}

#[repr(u32)]
#[derive(Clone, Copy)]
pub enum Phase {
    Free = 0,
    Posted = 2,
    /// Its kernel frees the slot when it has read the answer.
    Answered = 4,
}

#[repr(u32)]
#[derive(Clone, Copy)]
#[allow(dead_code, reason = "only kernels make them")]
pub enum RequestKind {
    /// The data is in the chunks of as many slots as it needs.
    PutChunks,
    GetChunks,
    /// The data is at the address `word`, which only the host can reach if `expected` is 1.
    PutBuffer,
    GetBuffer,
    /// A `PutBuffer` whose signal follows.
    PutBeforeSignal,
    /// `word` is the operand, and `bytes` its width.
    Atomic,
    /// The same, with the old value coming back in `word`.
    Fetch,
    /// The `GetChunks` or `Fetch` of the ticket before `expected` once more, whose answer was deferred.
    Resume,
    /// The `HostCollective` of the team slot `word` is filled in.
    Collective,
}

/// One slot of the ring, in one cache line.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Request {
    pub turn: u64,
    pub kind: RequestKind,
    pub pe: u32,
    /// An offset in symmetric memory, below the region.
    pub place: u64,
    pub word: u64,
    pub bytes: u64,
    pub expected: u64,
    pub op: AtomicOp,
    /// The tickets from this one on that had been drawn, and `Proxy::fences`, during its call.
    pub overlapping: u32,
    pub fences: u32,
    pub unused: u32,
}

/// A collective that a kernel hands to the host. A staging area follows it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HostCollective {
    pub dest: u64,
    pub source: u64,
    pub bytes: u64,
    pub pattern: Pattern,
    pub reduction: Reduction,
    pub root: u32,
    /// `DeviceTeam::history` from bit 32, over the low half of `CollectiveArgs::signature`.
    pub identity: u64,
    /// The copies that the host has asked of the kernel in this call, and that it has done.
    pub asked: u64,
    pub done: u64,
    /// The latest. One of no bytes ends the call.
    pub copy: CopyArgs,
    /// Only an alltoallv has them.
    pub counts: CountArgs,
    pub unused: u64,
}

/// A stream's transfer to or from a far PE, and then its signal.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FarArgs {
    pub proxy: u64,
    pub place: u64,
    pub local: u64,
    pub bytes: u64,
    /// The signal's place.
    pub signal: u64,
    pub value: u64,
    pub pe: u32,
    /// `Store` or `Add`, or `Load` for no signal.
    pub op: AtomicOp,
    pub is_put: u32,
    /// 1 if the kernel copies the data itself.
    pub staged: u32,
    /// 1 if `local` is host memory.
    pub on_host: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DelegateArgs {
    pub call: CollectiveArgs,
    pub counts: CountArgs,
    pub slot: u32,
}
