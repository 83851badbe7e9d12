//! What librocshmem asks of a network: frames in order, and transfers between registered memory.
//!
//! A plugin implements [`Open`] and [`Link`], and calls [`export!`]. The library wraps the
//! [`Table`] that this exports in a [`Loaded`], which is a `Link` again, so only C types cross
//! between the two.
//!
//! # Order
//!
//! The frames, writes and atomics from one PE to another take effect there in the order of their
//! posting. A read sees every earlier write and atomic, and may see later ones.
//!
//! - A frame is reported only once every earlier write is in place. This carries a put's signal,
//!   so the frame leaves right behind the write, and any waiting is for the target's link to do.
//!   A write into a GPU may still be on the bus, unless the link says [`Abilities::flushes_gpu`].
//! - Of two writes to the same bytes, the later one stays. If it has been seen, so can all of the
//!   earlier one, unless only one of them went into a GPU and no frame has been reported since.
//! - A transfer may take effect before the target's library has dealt with an earlier frame. The
//!   library allows for that, unless the link says [`Abilities::transfers_follow_frames`].
//!
//! # Peers
//!
//! - A link connects to a PE when either first has something for the other, and spends little
//!   more than an address on the rest. Until then it queues what it is given, or refuses it.
//! - A PE that does not poll delays no traffic to another. So `take_frame` and `post` refuse a
//!   peer that has its share, before what all peers need runs out.
//! - A link takes at least 256 writes of 8 KiB to one peer with a short frame behind each, unless
//!   the card's limit on bytes in flight is lower. It sends no more than the peer has room for.
//!
//! # Threads
//!
//! Any thread may call, but one at a time. Only `connect` and dropping may wait for another PE.
//! Every PE calls `poll` often, whatever its program is doing.

mod frames;
pub mod pci;
mod table;

pub use frames::Frames;
pub use table::{ENTRY_POINT, Loaded, Table};

/// Changes with any type or rule of this crate.
pub const VERSION: u32 = 3;

/// The room in a frame.
pub const FRAME_BYTES: usize = 128 << 10;
pub const SEND_FRAMES: usize = 64;
pub const RECEIVE_FRAMES: usize = 32;
pub const ARENA_BYTES: usize = (SEND_FRAMES + RECEIVE_FRAMES) * FRAME_BYTES;

/// The longest write or read. The library cuts longer ones.
pub const MAX_TRANSFER: usize = 1 << 30;

/// An error is the end of a sentence such as "the gda backend cannot run: ...".
pub type Result<T> = std::result::Result<T, String>;

/// What one PE tells another so that they can connect.
pub type PeerAddress = [u8; 64];

#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gpu {
    None,
    Hip,
    Cuda,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Setup {
    pub rank: u32,
    pub size: u32,
    /// `ARENA_BYTES` of page-aligned host memory for the frames, which outlives the link. With a
    /// GPU it is pinned.
    pub arena: usize,
    pub gpu: Gpu,
    /// The program's `MPI_Comm`, whose ranks are the PEs, or 0.
    pub communicator: usize,
    /// Lines of `NAME=value`, as a C string.
    pub settings: *const std::ffi::c_char,
}

impl Setup {
    /// One of the plugins' variables that is valid or has a default, as the user wrote it.
    /// `GPU_BUS_ID` is the PCI address of the PE's GPU, if it has one.
    pub fn setting(&self, name: &str) -> Option<String> {
        // SAFETY: the library passes a C string that lasts as long as the `Setup`.
        let text = unsafe { std::ffi::CStr::from_ptr(self.settings) }.to_string_lossy();
        text.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
    }
}

/// What an open link can do.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Abilities {
    /// From this many bytes, a write or read is better than a copy through frames.
    pub direct_from: usize,
    /// The local side of a transfer may be host memory that was not registered, with
    /// `Key::default()`.
    pub any_host_memory: bool,
    /// A write that is done is in place at its target. Otherwise only its source is free again.
    pub writes_land: bool,
    /// A read moves only while its target polls, and nothing tells the target of it.
    pub reads_need_target: bool,
    /// The atomic actions work, and are indivisible against the atomics of the target's processors.
    pub atomics: bool,
    /// It means to take a GPU's memory, so the user should hear if it refuses some.
    pub gpu_memory: bool,
    /// The target's link starts a transfer only in a later `poll` than the one that reported the
    /// frames before it.
    pub transfers_follow_frames: bool,
    /// When a frame is reported, a running kernel can see the writes before it. Otherwise the
    /// library launches a kernel first, which waits for them.
    pub flushes_gpu: bool,
    /// Registered memory keeps the pages that it had, so none may be given back to the system.
    pub pins_memory: bool,
}

/// Memory to register.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Memory {
    pub address: usize,
    pub bytes: usize,
    /// The CPU may not be able to touch it.
    pub on_device: bool,
    /// Peers may read and write it.
    pub shared: bool,
    /// A dma-buf that holds it, or -1. It is only borrowed for the call.
    pub dmabuf: i32,
    pub dmabuf_offset: u64,
}

/// Names a registration. It is sent to the peers as it is.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Key(pub [u64; 2]);

#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Write,
    Read,
    /// On an aligned word of 8 bytes, with no local side.
    FetchAdd,
    CompareSwap,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    pub action: Action,
    pub pe: u32,
    pub local: usize,
    pub local_key: Key,
    /// As the target sees it.
    pub remote: usize,
    pub remote_key: Key,
    pub bytes: usize,
    pub value: u64,
    pub expected: u64,
    /// Comes back in `Event::Done`.
    pub token: u64,
}

#[repr(C, u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A frame has come. It lies, aligned to 8 bytes, in host memory until the next `poll`. With a
    /// GPU that is the arena.
    Frame { pe: u32, address: usize, bytes: usize },
    /// A transfer has ended. `old` is an atomic's result.
    Done { token: u64, old: u64 },
    /// The connection has broken. The link takes and drops whatever is sent on it from now on, and
    /// need not report its transfers.
    Lost { pe: u32 },
}

pub trait Open: Link + Sized {
    /// Involves no other PE.
    fn open(setup: &Setup) -> Result<Self>;
}

pub trait Link: Send {
    fn abilities(&self) -> Abilities;

    /// For the log: what carries the traffic.
    fn describe(&self) -> String;

    /// What `pe` needs to connect to this PE. It should be the same for all.
    fn address_for(&mut self, pe: u32) -> Result<PeerAddress>;

    /// Collective. `addresses` has each PE's address for this one. The MPI plugin gets one from
    /// every PE, itself included. Others get zeros for the PEs with which the link carries nothing.
    /// No PE sends until it has returned on all.
    fn connect(&mut self, addresses: &[PeerAddress]) -> Result<()>;

    /// An error leaves the link usable, and the library then moves that memory's data in frames.
    ///
    /// # Safety
    /// The memory stays valid until it is deregistered, or the link is dropped.
    unsafe fn register(&mut self, memory: &Memory) -> Result<Key>;

    /// No transfer uses it any more.
    fn deregister(&mut self, key: Key);

    /// The address of a send frame for `pe`, or `None` until more has reached that PE. [`Frames`]
    /// shares them out. `poll` frees those that have been sent.
    fn take_frame(&mut self, pe: u32) -> Option<usize>;

    /// Sends the first `bytes` of a frame that was taken. It is never refused for lack of room.
    ///
    /// # Safety
    /// `frame` came from `take_frame(pe)`, and `bytes` is from 1 to `FRAME_BYTES`.
    unsafe fn send(&mut self, pe: u32, frame: usize, bytes: usize) -> Result<()>;

    /// False if there is no room for it until more has reached its PE.
    ///
    /// # Safety
    /// Both sides are valid and lie within their keys' memory until it has ended.
    unsafe fn post(&mut self, transfer: &Transfer) -> Result<bool>;

    /// Makes progress, and appends what has happened. It does not wait.
    fn poll(&mut self, events: &mut Vec<Event>) -> Result<()>;

    /// Whether some frame or transfer, or the answer to a peer's, has yet to leave.
    fn is_busy(&self) -> bool;

    /// The library has given `pe` up. The link drops what waits to go there, as after
    /// [`Event::Lost`].
    fn abandon(&mut self, _pe: u32) {}

    /// The last call on a link that will never be dropped, because it has failed or the process
    /// exits. It serves no peer any more, so it must not wait for one without a limit.
    fn retire(&mut self) {}
}
