//! How many threads a kernel gets.

use crate::platform::{Gpu, Launch};

/// What one thread moves with one access.
const VECTOR_BYTES: usize = 16;

/// The loads that a copying thread keeps in flight.
const DEPTH: usize = 4;

/// The threads of a kernel that has one block. More would leave too few registers for each.
const BLOCK_THREADS: usize = 512;

const GRID_THREADS: usize = 256;

/// As many blocks as a compute unit holds at once.
const RESIDENT: usize = 8;

/// One block with a thread for each vector, as far as it can have.
pub fn one_block(bytes: usize) -> Launch {
    let threads = bytes.div_ceil(VECTOR_BYTES).next_multiple_of(64).clamp(64, BLOCK_THREADS);
    Launch::one_block(threads as u32)
}

/// A thread for each vector, since each then loads from every member.
pub fn reducing(gpu: &Gpu, bytes: usize) -> Launch {
    grid(gpu, bytes, 1, RESIDENT)
}

pub fn copying(gpu: &Gpu, bytes: usize) -> Launch {
    grid(gpu, bytes, DEPTH, gpu.copy_blocks_per_unit())
}

/// For a copy whose blocks all visit one counter at the end, which limits how many are useful.
pub fn copying_and_counting(gpu: &Gpu, bytes: usize) -> Launch {
    grid(gpu, bytes, DEPTH, RESIDENT)
}

/// Spreads a small transfer thinly, and gives each thread `depth` vectors of a larger one.
fn grid(gpu: &Gpu, bytes: usize, depth: usize, most_per_unit: usize) -> Launch {
    let units = gpu.compute_units().max(1) as usize;
    let thinly = bytes.div_ceil(GRID_THREADS * VECTOR_BYTES);
    let blocks = thinly.div_ceil(depth).max(thinly.min(units / 2));
    Launch { blocks: blocks.clamp(1, units * most_per_unit) as u32, threads: GRID_THREADS as u32 }
}
