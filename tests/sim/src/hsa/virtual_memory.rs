//! The calls that keep addresses and the memory behind them apart.

use std::collections::BTreeMap;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::agent::Agent;
use super::mapping::{self, LARGE_PAGE};
use super::pool::PoolHandle;
use super::{Status, sharing, slice};
use crate::memory::space::Origin;
use crate::memory::{Region, SPACE};

static HANDLES: Mutex<BTreeMap<u64, Arc<OwnedFd>>> = Mutex::new(BTreeMap::new());

/// HIP takes a handle for the start of a range of addresses, which must overlap no other.
fn new_handle(file: OwnedFd) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1 << 50);
    let handle = NEXT.fetch_add(1 << 37, Relaxed);
    HANDLES.lock().insert(handle, Arc::new(file));
    handle
}

fn file_of(handle: u64) -> Result<Arc<OwnedFd>, Status> {
    HANDLES.lock().get(&handle).cloned().ok_or(Status::INVALID_ALLOCATION)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_address_reserve_align(
    address: &mut u64,
    bytes: u64,
    _wanted: u64,
    alignment: u64,
) -> Status {
    Status::giving(address, || mapping::reserve(bytes, alignment.max(LARGE_PAGE)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_address_reserve(address: &mut u64, bytes: u64) -> Status {
    hsa_amd_vmem_address_reserve_align(address, bytes, 0, 0)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_address_free(address: u64, bytes: u64) -> Status {
    if SPACE.write().regions_in(address..address + bytes).next().is_some() {
        return Status::ERROR;
    }
    // SAFETY: the caller reserved it, and nothing is mapped there.
    Status::of(|| unsafe { mapping::unreserve(address, bytes) })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_handle_create(
    pool: PoolHandle,
    bytes: u64,
    _kind: u32,
    _flags: u64,
    handle: &mut u64,
) -> Status {
    Status::giving(handle, || mapping::device_file(pool.with_room(bytes)?, bytes).map(new_handle))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_handle_release(handle: u64) -> Status {
    Status::of(|| HANDLES.lock().remove(&handle).map(drop).ok_or(Status::INVALID_ALLOCATION))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_map(address: u64, bytes: u64, offset: u64, handle: u64) -> Status {
    Status::of(|| {
        let file = file_of(handle)?;
        let fitting = mapping::describe_file(&file).filter(|it| offset == 0 && bytes <= it.1);
        let (pool, _) = fitting.ok_or(Status::INVALID_ARGUMENT)?;
        let region = Region { bytes, pool, origin: Origin::Mapped, open_to: 0, file: Some(file) };
        // SAFETY: the caller reserved it.
        unsafe { mapping::map_at(address, region) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_unmap(address: u64, bytes: u64) -> Status {
    Status::of(|| {
        let mut done = 0;
        while done < bytes {
            done += mapping::unmap(address + done, Origin::Mapped)?;
        }
        Ok(())
    })
}

/// `hsa_amd_memory_access_desc_t`.
#[repr(C)]
struct Permission {
    access: u32,
    agent: Agent,
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_set_access(
    address: u64,
    bytes: u64,
    permissions: *const Permission,
    count: usize,
) -> Status {
    let mut status = Status::INVALID_ALLOCATION;
    let mut space = SPACE.write();
    let regions = space.regions_in(address..address + bytes).map(|(_, region)| region);
    for region in regions.filter(|region| region.origin == Origin::Mapped) {
        for Permission { access, agent } in slice(permissions, count) {
            region.open_to &= !agent.bit();
            region.open_to |= if *access == 0 { 0 } else { agent.bit() };
        }
        status = Status::SUCCESS;
    }
    status
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_get_access(address: u64, access: &mut u32, agent: Agent) -> Status {
    const READ_WRITE: u32 = 3;
    Status::giving(access, || match SPACE.read().region(address) {
        Some((_, it)) if it.origin == Origin::Mapped => {
            Ok(if it.open_to & agent.bit() == 0 { 0 } else { READ_WRITE })
        }
        _ => Err(Status::INVALID_ALLOCATION),
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_export_shareable_handle(descriptor: &mut RawFd, handle: u64) -> Status {
    Status::giving(descriptor, || sharing::export(&*file_of(handle)?))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_import_shareable_handle(descriptor: RawFd, handle: &mut u64) -> Status {
    if descriptor < 0 {
        return Status::INVALID_ARGUMENT;
    }
    // SAFETY: it is only duplicated, which fails if it is not open.
    let file = unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned().ok();
    let file = file.filter(|file| mapping::describe_file(file).is_some());
    Status::giving(handle, || file.map(new_handle).ok_or(Status::INVALID_ARGUMENT))
}
