//! Host memory shared by descriptor, so that nothing is left behind when the processes end.

use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{MemfdFlags, fstat, ftruncate, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};

use crate::error::{During, Error, Result};

/// A read-write mapping. Pages take memory only once they are touched.
pub struct Mapping {
    address: usize,
    /// The address range that was set aside to align the mapping within.
    reserved: (usize, usize),
}

impl Mapping {
    /// Makes zeroed memory, and a descriptor from which other processes can map it.
    pub fn create(name: &str, bytes: usize) -> Result<(Mapping, OwnedFd)> {
        let file = memfd_create(name, MemfdFlags::CLOEXEC).during("create shared memory")?;
        ftruncate(&file, bytes as u64)
            .during(format_args!("size shared memory to {bytes} bytes"))?;
        Ok((Mapping::open(&file, bytes)?, file))
    }

    pub fn open(file: impl AsFd, bytes: usize) -> Result<Mapping> {
        if (fstat(&file).during("inspect shared memory")?.st_size as u64) < bytes as u64 {
            return Err(Error::other("a peer's shared memory is smaller than it should be"));
        }
        // An offset can be aligned on every PE only as far as all their bases are.
        let alignment = bytes.min(1 << 30).next_power_of_two().max(1 << 16);
        let span = bytes.saturating_add(alignment);
        let failed = format!("map {bytes} bytes of shared memory");
        let reserve = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: the kernel picks an unused range.
        let start =
            unsafe { mmap_anonymous(std::ptr::null_mut(), span, ProtFlags::empty(), reserve) }
                .during(&failed)? as usize;
        let mapping =
            Mapping { address: start.next_multiple_of(alignment), reserved: (start, span) };
        let (access, flags) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::FIXED);
        // SAFETY: the fixed range lies within our reservation.
        unsafe { mmap(mapping.address as _, bytes, access, flags, file, 0) }.during(&failed)?;
        Ok(mapping)
    }

    pub fn address(&self) -> usize {
        self.address
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and references into it borrow its owner.
        let _ = unsafe { munmap(self.reserved.0 as _, self.reserved.1) };
    }
}
