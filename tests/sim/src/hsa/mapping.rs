//! The host's pages behind the GPUs' memory. Device memory is a file, so that processes can share it.

use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::ptr::null_mut;
use std::sync::Arc;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};

use super::Status;
use super::pool::PoolHandle;
use crate::memory::space::{Origin, PAGE};
use crate::memory::{Grain, Owner, Pool, Region, SPACE, UNWRITTEN};

/// The driver aligns device memory to its large pages.
pub const LARGE_PAGE: u64 = 2 << 20;

/// Only so much of a new block is filled, so that the rest takes no memory until it is used.
const FILLED_BYTES: u64 = 1 << 20;

const FILE_STEM: &str = "sim-pool-";
const UNBACKED: MapFlags = MapFlags::PRIVATE.union(MapFlags::NORESERVE);

fn exhausted<E>(_: E) -> Status {
    Status::OUT_OF_RESOURCES
}

/// Its name says which pool it is of, for a process that is given only a descriptor.
pub fn device_file(pool: Pool, bytes: u64) -> Result<OwnedFd, Status> {
    let name = format!("{FILE_STEM}{}", PoolHandle::of(pool).0);
    let file = File::from(memfd_create(name, MemfdFlags::CLOEXEC).map_err(exhausted)?);
    file.set_len(bytes).map_err(exhausted)?;
    file.write_all_at(&vec![UNWRITTEN; bytes.min(FILLED_BYTES) as usize], 0).map_err(exhausted)?;
    Ok(file.into())
}

/// The pool and the size of a file that `device_file` made, in any process.
pub fn describe_file(file: &OwnedFd) -> Option<(Pool, u64)> {
    let link = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?;
    let handle = link.to_str()?.split_once(FILE_STEM)?.1.split(' ').next()?.parse().ok()?;
    Some((PoolHandle(handle).pool()?, rustix::fs::fstat(file).ok()?.st_size as u64))
}

/// Addresses that nothing backs, and one more page, so that an overrun finds no neighbour.
pub fn reserve(bytes: u64, alignment: u64) -> Result<u64, Status> {
    let all = bytes.checked_add(PAGE + alignment).ok_or(Status::OUT_OF_RESOURCES)?;
    // SAFETY: the kernel picks the place, and only the ends of that mapping are unmapped.
    unsafe {
        let start = mmap_anonymous(null_mut(), all as usize, ProtFlags::empty(), UNBACKED);
        let start = start.map_err(exhausted)? as u64;
        let base = start.next_multiple_of(alignment);
        for spare in [start..base, base + bytes + PAGE..start + all] {
            // This fails only for an empty end.
            let _ = munmap(spare.start as _, (spare.end - spare.start) as usize);
        }
        Ok(base)
    }
}

/// # Safety
/// `reserve` gave the range, and nothing uses it any more.
pub unsafe fn unreserve(base: u64, bytes: u64) -> Result<(), Status> {
    // SAFETY: the caller's promise.
    unsafe { munmap(base as _, (bytes + PAGE) as usize) }.map_err(|_| Status::INVALID_ARGUMENT)
}

/// # Safety
/// The range is reserved.
pub unsafe fn map_at(base: u64, region: Region) -> Result<(), Status> {
    let (bytes, access) = (region.bytes as usize, ProtFlags::READ | ProtFlags::WRITE);
    // SAFETY: the caller's promise.
    let mapped = unsafe {
        match &region.file {
            Some(file) => {
                mmap(base as _, bytes, access, MapFlags::FIXED | MapFlags::SHARED, file, 0)
            }
            None => mmap_anonymous(base as _, bytes, access, MapFlags::FIXED | UNBACKED),
        }
    };
    mapped.map_err(exhausted)?;
    SPACE.write().insert(base, region);
    Ok(())
}

/// Leaves the region's addresses reserved, and returns their number.
pub fn unmap(base: u64, origin: Origin) -> Result<u64, Status> {
    let mut space = SPACE.write();
    let found = space.region(base).filter(|(start, it)| *start == base && it.origin == origin);
    let bytes = found.ok_or(Status::INVALID_ALLOCATION)?.1.bytes;
    space.remove(base);
    // SAFETY: the range was the region's, and no GPU can reach it any more.
    unsafe {
        mmap_anonymous(base as _, bytes as usize, ProtFlags::empty(), MapFlags::FIXED | UNBACKED)
    }
    .map_err(exhausted)?;
    Ok(bytes)
}

pub fn map(region: Region) -> Result<u64, Status> {
    let base = reserve(region.bytes, if region.bytes < LARGE_PAGE { PAGE } else { LARGE_PAGE })?;
    // SAFETY: it has just been reserved.
    unsafe { map_at(base, region) }?;
    Ok(base)
}

pub fn free(base: u64, origin: Origin) -> Result<(), Status> {
    // SAFETY: `map` reserved it, and it has just been unmapped.
    unsafe { unreserve(base, unmap(base, origin)?) }
}

/// Memory of `pool`, which is a file only if other processes may want it.
pub fn allocate(pool: Pool, bytes: u64, open_to: u8, shareable: bool) -> Result<u64, Status> {
    let bytes = bytes.checked_next_multiple_of(PAGE).ok_or(Status::OUT_OF_RESOURCES)?;
    let file = shareable.then(|| device_file(pool, bytes)).transpose()?.map(Arc::new);
    map(Region { bytes, pool, origin: Origin::Allocated, open_to, file })
}

/// Zeroed memory for the runtime's own queues and signals, which every GPU may touch.
pub fn allocate_for_runtime(bytes: u64) -> Result<u64, Status> {
    allocate(Pool { owner: Owner::Host, grain: Grain::Fine }, bytes, u8::MAX, false)
}
