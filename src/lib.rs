//! A drop-in reimplementation of AMD's rocSHMEM, OpenSHMEM for GPUs.
//!
//! A job is several processes, the PEs, each with a rank and usually a GPU. They allocate
//! *symmetric* memory together, and then any of them can write and read any other's copy, which
//! takes no part in that. C and C++ use the headers in `include/`. Rust starts from [`World`]:
//!
//! ```
//! use rocshmem::{Op, Result, World};
//!
//! fn main() -> Result<()> {
//!     let world = World::init()?;
//!     let next = (world.rank() + 1) % world.size();
//!
//!     let data = world.alloc::<u64>(2)?;
//!     data.put(&[1, 2], next)?;
//!     world.barrier()?;
//!     world.team().reduce(Op::Max, &data, &data)?;
//!     assert_eq!(data.read()?, [1, 2]);
//!
//!     drop(data);
//!     world.finalize()
//! }
//! ```
//!
//! Start it with `rocshmem-run -n 3 PROGRAM`, or with `torchrun`, `mpirun` or `srun`. Without a
//! launcher it is a job of one, and without a GPU the heap is shared memory. `docs/guide.md`
//! explains ordering and teams.
//!
//! | For | See |
//! |---|---|
//! | Init, fence, quiet, barrier, finalize, and what a failure does | [`World`], [`UniqueId`] |
//! | Memory, puts and gets | [`Symmetric`], [`View`], [`Pending`] |
//! | Atomics, signals and waits | [`Variable`] |
//! | Collectives | [`Team`] |
//! | Calls in the order of a GPU stream | [`Stream`] |
//!
//! Safe code cannot reach freed memory, or get a reference to what a peer may write. Every failure
//! comes back as an [`Error`].
//!
//! # With C and kernels
//!
//! The crate holds the whole library, with its C names. C that is linked into the program finds
//! them here, and shares the job, its pointers and its teams. Do not link `librocshmem.so` as well:
//! that would be a second library, with a job of its own.
//!
//! Between nodes the library needs a plugin. Set `ROCSHMEM_HOME` to an installation that has it.
#![warn(missing_docs)]

// The modules are listed from the top down, and each imports only from those after it.

#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;

#[cfg(feature = "tools")]
#[doc(hidden)]
pub mod check;

mod api;
#[doc(hidden)]
pub mod capi;

mod process;

#[doc(hidden)]
pub mod info;

mod world;

mod ops;

mod device_state;

mod context;
mod heap;
mod team;

mod transport;

mod job;

mod mpi;

mod bootstrap;

mod platform;

mod abi;
mod range;

#[cfg(feature = "allocator")]
mod out_of_memory;

mod handle;
mod interrupt;
mod log;

#[doc(hidden)]
pub mod config;
mod error;

pub use api::*;
pub use error::{Error, ErrorKind, Result};
pub use half::{bf16, f16};
