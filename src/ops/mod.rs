//! The operations, untyped and written once for every platform.
//!
//! Each checks its arguments before it touches memory. A symmetric one is an address, which the
//! heap looks up. Any other comes as a `Source`, a `Dest` or a `Stream`, vouched for by its maker.

mod collective;
mod counter;
mod element;
mod far;
mod grid;
mod in_use;
mod memory;
mod null_stream;
mod pages;
mod reclaim;
mod registration;
mod rma;
mod segments;
mod signal;
mod stats;
mod stream;
mod trim;
mod wait;
mod windows;

use std::sync::Arc;

use parking_lot::Mutex;

pub use collective::{Alltoallv, Collective, Delegate, Exchange};
pub use element::Element;
pub(crate) use element::elements;
pub use in_use::InUse;
pub use memory::Allocation;
pub use null_stream::NullStreamOrder;
pub use pages::PagePut;
pub use rma::{Atomic, Completion, Transfer};
pub use segments::BlockRequest;
pub use signal::Signal;
pub use stats::{Event, Stats};
pub use wait::{WaitSet, Watch, zero_extended};

use crate::bootstrap::Rounds;
use crate::config::{Backend, Config, HeapKind};
use crate::context::Contexts;
use crate::device_state::DeviceState;
use crate::error::{Error, Result};
use crate::heap::{Heap, Remote};
use crate::job::Job;
use crate::platform::Gpu;
use crate::range::Writable;
use crate::team::Teams;
use crate::transport::{Access, Network};

/// Everything that one PE's operations work on.
pub struct Pe {
    pub config: Config,
    pub job: Arc<Job>,
    pub rounds: Mutex<Rounds>,
    pub access: Access,
    pub backend: Backend,
    /// `None` if every PE is near.
    pub network: Option<Arc<Network>>,
    pub heap: Heap,
    /// For each PE, whether its heap is in the memory of this PE's GPU.
    pub on_this_gpu: Box<[bool]>,
    pub teams: Teams,
    /// `None` on the host platform.
    pub device_state: Option<DeviceState>,
    pub contexts: Contexts,
    pub in_use: InUse,
    pub null_stream: NullStreamOrder,
    pub stats: Stats,
}

/// The remote side of an operation.
#[derive(Clone, Copy)]
enum Target {
    Near(Writable<'static>),
    /// As in `Request::place`.
    Far(u64),
}

impl Pe {
    /// `None` on the host platform.
    #[inline]
    pub fn gpu(&self) -> Option<&Gpu> {
        self.access.gpu().map(Arc::as_ref)
    }

    pub fn heap_is_host_memory(&self) -> bool {
        self.gpu().is_none() || self.config.heap_kind == Some(HeapKind::Host)
    }

    /// The argument `pe` as a world rank.
    #[inline]
    pub fn pe(&self, pe: i32) -> Result<usize> {
        let size = self.job.size();
        match usize::try_from(pe) {
            Ok(pe) if pe < size => Ok(pe),
            _ => Err(Error::argument("pe", pe, format_args!("is not a PE of a job of {size}"))),
        }
    }

    /// For an operation that has found its PE to be far.
    fn far(&self) -> &Arc<Network> {
        self.network.as_ref().expect("a job with far PEs has a network")
    }

    /// Completes this PE's operations, for a caller that goes on to order the CPU's own stores.
    #[inline(always)]
    pub fn finish_started(&self) -> Result<()> {
        self.access.finish_started()?;
        self.network.as_ref().map_or(Ok(()), |network| network.quiet())
    }

    /// The copy on `pe` of `bytes` at `address`, the argument `name`.
    #[inline(always)]
    fn target(
        &self,
        name: &'static str,
        address: usize,
        bytes: usize,
        pe: usize,
    ) -> Result<Target> {
        Ok(match self.heap.remote(name, address, bytes, pe)? {
            // SAFETY: the lookup has found the bytes mapped, and they go only to this operation.
            // Finalize completes that before it unmaps, and a program must before it unregisters.
            Remote::Near(mapped) => Target::Near(unsafe { Writable::from_raw(mapped, bytes) }),
            Remote::Far(place) => Target::Far(place as u64),
        })
    }

    /// The `bytes` at `key` on `pe`, if that is near. This PE has a buffer of its own there.
    fn keyed(&self, key: u64, bytes: usize, pe: usize) -> Option<Writable<'_>> {
        let mapped = self.heap.mapped(key, bytes, pe)?;
        // SAFETY: the lookup has found the bytes mapped, and the buffer keeps their segment.
        Some(unsafe { Writable::from_raw(mapped, bytes) })
    }

    /// An aligned word of `width` bytes on `pe`.
    #[inline(always)]
    fn target_word(
        &self,
        name: &'static str,
        address: usize,
        width: usize,
        pe: i32,
    ) -> Result<Target> {
        let word = self.target(name, address, width, self.pe(pe)?)?;
        // All copies are aligned alike. Testing this one spares `Access` its own test.
        let at = match word {
            Target::Near(mapped) => mapped.address(),
            Target::Far(place) => place as usize,
        };
        if at & (width - 1) == 0 { Ok(word) } else { Err(misaligned(name, address, width)) }
    }
}

/// `width` is a power of two.
#[inline]
fn check_aligned(name: &'static str, address: usize, width: usize) -> Result<()> {
    match address & (width - 1) {
        0 => Ok(()),
        _ => Err(misaligned(name, address, width)),
    }
}

#[cold]
fn misaligned(name: &'static str, address: usize, width: usize) -> Error {
    Error::address(name, address, format_args!("is not aligned to {width} bytes"))
}

/// The bytes in `count` elements, the argument `name`.
#[inline]
pub fn byte_count(name: &'static str, count: usize, element: usize) -> Result<usize> {
    let bytes = count.checked_mul(element).filter(|&bytes| bytes <= isize::MAX as usize);
    bytes.ok_or_else(|| Error::argument(name, count, "is more than memory can hold"))
}
