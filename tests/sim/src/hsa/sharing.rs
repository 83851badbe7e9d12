//! IPC handles and dma-bufs. Both stand for the file behind a block of device memory.

use std::fs::OpenOptions;
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd, RawFd};
use std::sync::Arc;

use super::agent::Agent;
use super::{Status, mapping, slice};
use crate::memory::space::Origin;
use crate::memory::{Region, SPACE};
use crate::settings::SETTINGS;

/// `hsa_amd_ipc_memory_t`.
#[repr(C)]
struct IpcHandle {
    process: u32,
    descriptor: RawFd,
    /// The low bits of the file's inode, since the descriptor may since have been reused.
    inode: u32,
    unused: [u32; 5],
}

fn inode(file: &OwnedFd) -> Result<u32, Status> {
    rustix::fs::fstat(file).map(|status| status.st_ino as u32).map_err(|_| Status::ERROR)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_ipc_memory_create(
    address: u64,
    _bytes: u64,
    handle: &mut IpcHandle,
) -> Status {
    Status::giving(handle, || {
        let space = SPACE.read();
        let found = space.region(address).filter(|(base, region)| {
            *base == address && region.origin != Origin::Mapped && SETTINGS.can_export_ipc
        });
        let file = found.and_then(|it| it.1.file.as_ref()).ok_or(Status::INVALID_ARGUMENT)?;
        let (process, descriptor) = (std::process::id(), file.as_raw_fd());
        Ok(IpcHandle { process, descriptor, inode: inode(file)?, unused: [0; 5] })
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_ipc_memory_attach(
    handle: &IpcHandle,
    _bytes: u64,
    count: u32,
    agents: *const Agent,
    address: &mut u64,
) -> Status {
    Status::giving(address, || {
        let path = format!("/proc/{}/fd/{}", handle.process, handle.descriptor);
        let opened = OpenOptions::new().read(true).write(true).open(path);
        let file = OwnedFd::from(opened.map_err(|_| Status::INVALID_ARGUMENT)?);
        let described = mapping::describe_file(&file).filter(|_| inode(&file) == Ok(handle.inode));
        let (pool, bytes) = described.ok_or(Status::INVALID_ARGUMENT)?;
        let named = slice(agents, count as usize).iter().fold(0, |mask, agent| mask | agent.bit());
        let (open_to, file) = (if count == 0 { u8::MAX } else { named }, Some(Arc::new(file)));
        mapping::map(Region { bytes, pool, origin: Origin::Attached, open_to, file })
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_ipc_memory_detach(address: u64) -> Status {
    Status::of(|| mapping::free(address, Origin::Attached))
}

/// A descriptor for the caller to close.
pub fn export(file: &OwnedFd) -> Result<RawFd, Status> {
    file.try_clone().map(IntoRawFd::into_raw_fd).map_err(|_| Status::OUT_OF_RESOURCES)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_portable_export_dmabuf(
    address: u64,
    _bytes: u64,
    descriptor: &mut RawFd,
    offset: &mut u64,
) -> Status {
    Status::giving(descriptor, || {
        let space = SPACE.read();
        let (base, region) = space.region(address).ok_or(Status::INVALID_ALLOCATION)?;
        *offset = address - base;
        export(region.file.as_ref().ok_or(Status::INVALID_ALLOCATION)?)
    })
}
