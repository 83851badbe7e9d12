//! Copies that the runtime makes or hands to an engine.

use super::agent::Agent;
use super::{Status, slice};
use crate::gpu::{ENGINES, Gpu, HOST_ENGINES, Piece, Transfer};
use crate::signal::Handle;

/// The GPU whose engines serve a copy, and the engine that it has for it.
fn engine_for(dest: Agent, source: Agent) -> Result<(&'static Gpu, usize), Status> {
    let (gpu, engine) = match (source.gpu(), dest.gpu()) {
        (Some(gpu), Some(peer)) if gpu != peer => (gpu, HOST_ENGINES + peer),
        (Some(gpu), _) => (gpu, 1),
        (None, Some(gpu)) => (gpu, 0),
        (None, None) => return Err(Status::INVALID_ARGUMENT),
    };
    Ok((Gpu::running(gpu), engine))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_memory_copy(dest: *mut u8, source: *const u8, bytes: usize) -> Status {
    // SAFETY: see the module above.
    unsafe { dest.copy_from(source, bytes) };
    Status::SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_copy_engine_status(
    dest: Agent,
    source: Agent,
    idle: &mut u32,
) -> Status {
    Status::of(|| {
        let (gpu, engine) = engine_for(dest, source)?;
        let suitable = if engine < HOST_ENGINES { (1 << HOST_ENGINES) - 1 } else { 1 << engine };
        *idle = gpu.idle_engines() & suitable;
        if *idle == 0 { Err(Status::OUT_OF_RESOURCES) } else { Ok(()) }
    })
}

/// `engines` has one bit, or none for the usual engine.
#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_async_copy_on_engine(
    dest: u64,
    dest_agent: Agent,
    source: u64,
    source_agent: Agent,
    bytes: u64,
    count: u32,
    after: *const Handle,
    completion: Handle,
    engines: u32,
) -> Status {
    Status::of(|| {
        let (gpu, usual) = engine_for(dest_agent, source_agent)?;
        let engine = Some(engines.trailing_zeros() as usize).filter(|&engine| engine < ENGINES);
        let (pieces, after) = (vec![Piece { dest, source, bytes }], slice(after, count as usize));
        gpu.copy(engine.unwrap_or(usual), Transfer::new(pieces, after, completion));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_async_copy(
    dest: u64,
    to: Agent,
    source: u64,
    from: Agent,
    bytes: u64,
    count: u32,
    after: *const Handle,
    completion: Handle,
) -> Status {
    hsa_amd_memory_async_copy_on_engine(dest, to, source, from, bytes, count, after, completion, 0)
}

/// `hsa_pitched_ptr_t`.
#[repr(C)]
struct Pitched {
    base: u64,
    row: u64,
    slice: u64,
}

impl Pitched {
    fn at(&self, [x, y, z]: [u32; 3], row: u32, slice: u32) -> u64 {
        self.base + u64::from(x) + u64::from(y + row) * self.row + u64::from(z + slice) * self.slice
    }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_async_copy_rect(
    dest: &Pitched,
    dest_corner: &[u32; 3],
    source: &Pitched,
    source_corner: &[u32; 3],
    &[bytes, rows, slices]: &[u32; 3],
    agent: Agent,
    _direction: u32,
    count: u32,
    after: *const Handle,
    completion: Handle,
) -> Status {
    let row = |y, z| Piece {
        dest: dest.at(*dest_corner, y, z),
        source: source.at(*source_corner, y, z),
        bytes: bytes.into(),
    };
    let pieces = (0..slices).flat_map(|z| (0..rows).map(move |y| row(y, z))).collect();
    Status::of(|| {
        let (gpu, engine) = engine_for(agent, agent)?;
        gpu.copy(engine, Transfer::new(pieces, slice(after, count as usize), completion));
        Ok(())
    })
}
