//! Memory pools, and what is allocated or pinned in them.

use std::ffi::c_void;

use super::agent::Agent;
use super::mapping::{self, LARGE_PAGE};
use super::{Answer, Status, Visitor, slice, visit_all};
use crate::broken_link::{Damage, damage};
use crate::gpu::LDS_BYTES;
use crate::memory::space::{Origin, PAGE, Pinned};
use crate::memory::{Grain, MOVED, Owner, Pool, SPACE};
use crate::settings::{Links, SETTINGS};

pub const DEVICE_BYTES: u64 = 64 << 30;

// A pool's flags, which are also the low byte of its handle. LDS has none.
const ARGUMENTS: u64 = 1;
const FINE: u64 = 2;
const COARSE: u64 = 4;
const EXTENDED_SCOPE: u64 = 8;
const LDS: u64 = 0;

/// `hsa_amd_memory_pool_t`. It means the same in every process.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct PoolHandle(pub u64);

impl PoolHandle {
    pub fn of(pool: Pool) -> PoolHandle {
        let flags = match pool.grain {
            Grain::Coarse => COARSE,
            Grain::Fine => FINE,
            Grain::Uncached => EXTENDED_SCOPE,
        };
        PoolHandle(Agent::of(pool.owner).0 << 8 | flags)
    }

    fn flags(self) -> u64 {
        self.0 & 255
    }

    fn owner(self) -> Owner {
        Agent(self.0 >> 8).owner()
    }

    /// `None` for LDS.
    pub fn pool(self) -> Option<Pool> {
        let grain = match self.flags() & !ARGUMENTS {
            COARSE => Grain::Coarse,
            FINE => Grain::Fine,
            EXTENDED_SCOPE => Grain::Uncached,
            _ => return None,
        };
        Some(Pool { owner: self.owner(), grain })
    }

    /// The pool, if it has `bytes` left.
    pub fn with_room(self, bytes: u64) -> Result<Pool, Status> {
        let pool = self.pool().filter(|_| bytes != 0).ok_or(Status::INVALID_ARGUMENT)?;
        match pool.owner {
            Owner::Gpu(gpu) if bytes > DEVICE_BYTES.saturating_sub(SPACE.read().used(gpu)) => {
                Err(Status::OUT_OF_RESOURCES)
            }
            _ => Ok(pool),
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_agent_iterate_memory_pools(
    agent: Agent,
    visit: Visitor<PoolHandle>,
    data: *mut c_void,
) -> Status {
    let pools: &[u64] = match agent.owner() {
        Owner::Host => &[FINE, EXTENDED_SCOPE, FINE | ARGUMENTS, COARSE],
        Owner::Gpu(_) if SETTINGS.has_fine_grained_memory => &[COARSE, EXTENDED_SCOPE, FINE, LDS],
        // ROCr withholds uncached memory only on gfx12.0.
        Owner::Gpu(_) => &[COARSE, EXTENDED_SCOPE, LDS],
    };
    visit_all(pools.iter().map(|flags| PoolHandle(agent.0 << 8 | flags)), visit, data)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_pool_get_info(pool: PoolHandle, key: u32, answer: Answer) -> Status {
    const SEGMENT: u32 = 0;
    const FLAGS: u32 = 1;
    const SIZE: u32 = 2;
    const CAN_ALLOCATE: u32 = 5;
    const GRANULE: u32 = 6;
    const ALIGNMENT: u32 = 7;
    const RECOMMENDED_GRANULE: u32 = 18;
    let is_lds = pool.flags() == LDS;
    match key {
        SEGMENT => answer.give(if is_lds { 3u32 } else { 0 }),
        FLAGS => answer.give(pool.flags() as u32),
        SIZE => answer.give(if is_lds { LDS_BYTES as u64 } else { DEVICE_BYTES }),
        CAN_ALLOCATE => answer.give(!is_lds),
        GRANULE | ALIGNMENT => answer.give(PAGE),
        RECOMMENDED_GRANULE => answer.give(LARGE_PAGE),
        _ => Status::INVALID_ARGUMENT,
    }
}

/// `hsa_amd_memory_pool_link_info_t`.
#[repr(C)]
struct Link {
    latencies_and_bandwidths: [u32; 4],
    has_atomics: [bool; 2],
    is_coherent: bool,
    kind: u32,
    distance: u32,
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_agent_memory_pool_get_info(
    agent: Agent,
    pool: PoolHandle,
    key: u32,
    answer: Answer,
) -> Status {
    const ACCESS: u32 = 0;
    const HOPS: u32 = 1;
    const LINK: u32 = 2;
    const NEVER: u32 = 0;
    const BY_DEFAULT: u32 = 1;
    const ON_REQUEST: u32 = 2;
    const PCIE: u32 = 2;
    const XGMI: u32 = 4;
    let is_own = agent.owner() == pool.owner();
    let joins_gpus = agent.owner() != Owner::Host && pool.owner() != Owner::Host;
    let is_xgmi = joins_gpus && SETTINGS.links == Links::Xgmi;
    let damage = agent.gpu().and_then(|gpu| damage(gpu, pool.owner().gpu()));
    match key {
        ACCESS if damage == Some(Damage::Refused) => answer.give(NEVER),
        ACCESS => answer.give(if is_own { BY_DEFAULT } else { ON_REQUEST }),
        HOPS if damage == Some(Damage::Unreadable) => Status::ERROR,
        HOPS => answer.give(u32::from(!is_own)),
        LINK => answer.give(Link {
            latencies_and_bandwidths: [0; 4],
            has_atomics: [!joins_gpus || SETTINGS.links != Links::PcieWithoutAtomics; 2],
            is_coherent: true,
            kind: if is_xgmi { XGMI } else { PCIE },
            distance: if is_xgmi { 15 } else { 20 },
        }),
        _ => Status::INVALID_ARGUMENT,
    }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_pool_allocate(
    pool: PoolHandle,
    bytes: u64,
    _flags: u32,
    address: &mut u64,
) -> Status {
    Status::giving(address, || {
        let pool = pool.with_room(bytes)?;
        mapping::allocate(pool, bytes, Agent::of(pool.owner).bit(), pool.owner != Owner::Host)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_pool_free(address: u64) -> Status {
    Status::of(|| if address == 0 { Ok(()) } else { mapping::free(address, Origin::Allocated) })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_agents_allow_access(
    count: u32,
    agents: *const Agent,
    _flags: *const u32,
    address: u64,
) -> Status {
    for (_, region) in SPACE.write().regions_in(address..address + 1) {
        slice(agents, count as usize).iter().for_each(|agent| region.open_to |= agent.bit());
    }
    Status::SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_lock_to_pool(
    address: u64,
    bytes: u64,
    _agents: *const Agent,
    _count: i32,
    pool: PoolHandle,
    _flags: u32,
    on_device: &mut u64,
) -> Status {
    Status::giving(on_device, || {
        let pool = pool.pool().ok_or(Status::INVALID_ARGUMENT)?;
        SPACE.write().pin(Pinned { range: address..address + bytes, pool });
        Ok(if SETTINGS.moves_pinned_pages { address | MOVED } else { address })
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_unlock(address: u64) -> Status {
    Status::of(|| SPACE.write().unpin(address).ok_or(Status::ERROR))
}

/// `hsa_amd_pointer_info_t`.
#[repr(C)]
#[derive(Default)]
struct PointerInfo {
    size: u32,
    kind: u32,
    bases: [u64; 2],
    bytes: u64,
    user_data: u64,
    owner: u64,
    flags: u32,
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_pointer_info(
    address: u64,
    info: *mut PointerInfo,
    _allocate: *const c_void,
    agent_count: Option<&mut u32>,
    _agents: *mut c_void,
) -> Status {
    const ALLOCATED: u32 = 1;
    const LOCKED: u32 = 2;
    const IPC: u32 = 4;
    let space = SPACE.read();
    let region = space.region(address).map(|(base, region)| {
        let kind = if region.origin == Origin::Attached { IPC } else { ALLOCATED };
        (kind, base..base + region.bytes, region.pool)
    });
    let found =
        region.or_else(|| space.pinned(address).map(|it| (LOCKED, it.range.clone(), it.pool)));
    let mut answer = found.map_or_else(PointerInfo::default, |(kind, range, pool)| PointerInfo {
        kind,
        bases: [range.start; 2],
        bytes: range.end - range.start,
        owner: Agent::of(pool.owner).0,
        flags: PoolHandle::of(pool).flags() as u32,
        ..PointerInfo::default()
    });
    agent_count.into_iter().for_each(|count| *count = 0);
    // SAFETY: the caller's structure starts with its own size.
    unsafe {
        answer.size = (*info).size.min(size_of::<PointerInfo>() as u32);
        info.cast::<u8>().copy_from((&raw const answer).cast(), answer.size as usize);
    }
    Status::SUCCESS
}
