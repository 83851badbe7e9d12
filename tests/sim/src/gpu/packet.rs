//! What HIP writes into a queue, and what the compiler writes before a kernel.

use crate::fault::Fault;
use crate::isa::Mode;
use crate::memory::Scope;
use crate::signal::{Condition, Handle};

/// One of HSA's AQL packets.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Packet {
    pub header: u16,
    /// In a vendor's packet, which one it is.
    format: u16,
    pub block: [u16; 3],
    reserved: u16,
    pub grid: [u32; 3],
    pub private_bytes: u32,
    pub lds_bytes: u32,
    pub descriptor: u64,
    pub arguments: u64,
    unused: u64,
    pub completion: Handle,
}

#[repr(C)]
struct BarrierAnd {
    header: u64,
    signals: [Handle; 5],
    rest: [u64; 2],
}

#[repr(C)]
struct BarrierValue {
    header: u64,
    signal: Handle,
    value: i64,
    mask: i64,
    condition: u32,
    rest: [u32; 7],
}

impl Packet {
    const VENDOR: u16 = 0;
    /// The header of an empty slot.
    pub const INVALID: u16 = 1;
    const DISPATCH: u16 = 2;
    const BARRIER_AND: u16 = 3;
    const AMD_BARRIER_VALUE: u16 = 2;

    pub fn is_launch(&self) -> bool {
        self.header & 255 == Packet::DISPATCH
    }

    /// Whether a barrier's signals allow it to end. `None` for a packet that is not simulated.
    pub fn barrier_is_open(&self) -> Option<bool> {
        match (self.header & 255, self.format & 255) {
            (Packet::BARRIER_AND, _) => {
                // SAFETY: the header gives its type.
                let barrier: BarrierAnd = unsafe { std::mem::transmute(*self) };
                Some(barrier.signals.iter().flatten().all(|signal| signal.load() == 0))
            }
            (Packet::VENDOR, Packet::AMD_BARRIER_VALUE) => {
                // SAFETY: as above.
                let barrier: BarrierValue = unsafe { std::mem::transmute(*self) };
                let condition = Condition(barrier.condition, barrier.value);
                Some(barrier.signal.is_none_or(|it| condition.holds(it.load() & barrier.mask)))
            }
            _ => None,
        }
    }

    pub fn acquires(&self) -> Scope {
        fence_scope(self.header >> 9)
    }

    pub fn releases(&self) -> Scope {
        fence_scope(self.header >> 11)
    }
}

fn fence_scope(field: u16) -> Scope {
    if field & 3 == 2 { Scope::System } else { Scope::Gpu }
}

/// A kernel descriptor, as LLVM's guide to its AMDGPU back end lays it out.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Descriptor {
    pub lds_bytes: u32,
    pub private_bytes: u32,
    pub argument_bytes: u32,
    reserved: u32,
    /// From the descriptor to the code.
    pub entry: i64,
    unused: [u32; 5],
    resources_3: u32,
    resources_1: u32,
    resources_2: u32,
    /// Its low bits say which values the first scalar registers get.
    pub properties: u16,
    preload: u16,
}

impl Descriptor {
    pub fn vector_registers(&self) -> usize {
        8 * (self.resources_1 as usize % 64 + 1)
    }

    pub fn scalar_registers(&self) -> usize {
        8 * ((self.resources_1 as usize >> 6) % 16 + 1)
    }

    pub fn mode(&self) -> Result<Mode, Fault> {
        Mode::of_kernel(self.resources_1)
    }

    pub fn first_accumulator(&self) -> usize {
        4 * (self.resources_3 as usize % 64 + 1)
    }

    /// The block's coordinates come after these.
    pub fn user_scalars(&self) -> usize {
        self.resources_2 as usize >> 1 & 31
    }

    pub fn wants_block_index(&self, dimension: usize) -> bool {
        self.resources_2 >> (7 + dimension) & 1 == 1
    }

    /// Of the thread's coordinates.
    pub fn thread_dimensions(&self) -> usize {
        (self.resources_2 as usize >> 11 & 3) + 1
    }

    pub fn has_dynamic_stack(&self) -> bool {
        self.properties >> 11 & 1 == 1
    }

    /// The words of the arguments that come in registers.
    pub fn preloaded(&self) -> std::ops::Range<u64> {
        let first = u64::from(self.preload >> 7);
        first..first + u64::from(self.preload & 127)
    }
}
