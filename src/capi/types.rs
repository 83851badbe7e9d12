//! The types and constants of the C interface.
//!
//! cbindgen copies them, comments included, into `rocshmem.h`. Each type has the layout of its
//! namesake in the C++ headers, so the C and the mangled exports share one implementation.

#![allow(non_camel_case_types)]
#![allow(dead_code, reason = "some constants exist only for the header")]

use std::ffi::{c_int, c_uint, c_void};

use zerocopy::{FromBytes, IntoBytes};

use crate::platform::{Module, Stream};

/// A communication context. Pass it by value and treat its fields as private.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct rocshmem_ctx_t {
    /// The library's handle for the context.
    pub ctx_opaque: *mut c_void,
    /// The library's handle for the team that numbers the context's PEs.
    pub team_opaque: *mut c_void,
}

impl rocshmem_ctx_t {
    #[inline(always)]
    pub(super) fn place(self) -> u16 {
        crate::context::place(self.ctx_opaque as usize)
    }
}

/// A handle for a team of PEs. Compare and copy it, but never dereference it.
pub type rocshmem_team_t = *mut u64;

/// Options for a new team. A field counts only when the call's mask has its bit.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct rocshmem_team_config_t {
    /// How many contexts the team will need; selected by `ROCSHMEM_TEAM_NUM_CONTEXTS`.
    pub num_contexts: c_int,
}

/// Names one job. Make it on one PE with `rocshmem_get_uniqueid` and copy it to the others.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct rocshmem_uniqueid_t {
    /// Opaque contents, `ROCSHMEM_UNIQUE_ID_BYTES` long.
    pub bytes: [u8; 128],
}

/// Tells `rocshmem_init_attr` which job to join.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct rocshmem_init_attr_t {
    /// The caller's PE number.
    pub rank: i32,
    /// The number of PEs in the job.
    pub nranks: i32,
    /// The job's id, the same on every PE.
    pub uid: rocshmem_uniqueid_t,
    /// The address of an `MPI_Comm` variable (not the handle itself), or NULL.
    pub mpi_comm: *mut c_void,
}

/// A GPU stream. `rocshmem.h` spells it as the platform's own pointer type.
pub type rocshmem_stream_t = Stream;

/// A loaded GPU module. `rocshmem.h` spells it as the platform's own pointer type.
pub type rocshmem_module_t = Module;

/// An IEEE 754 binary16 number, with the layout of `__half`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes)]
pub struct rocshmem_half_t {
    /// The number's encoding.
    pub bits: u16,
}

/// A bfloat16 number, with the layout of `__hip_bfloat16`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes)]
pub struct rocshmem_bfloat16_t {
    /// The number's encoding.
    pub bits: u16,
}

/// The major version of the OpenSHMEM specification that the interface follows.
pub const ROCSHMEM_MAJOR_VERSION: c_int = 1;
/// The minor version of the OpenSHMEM specification that the interface follows.
pub const ROCSHMEM_MINOR_VERSION: c_int = 4;

/// The size of the buffer that `rocshmem_info_get_name` fills.
pub const ROCSHMEM_MAX_NAME_LEN: usize = 64;
/// The size of a `rocshmem_uniqueid_t`.
pub const ROCSHMEM_UNIQUE_ID_BYTES: usize = 128;

/// Status: the call did its work.
pub const ROCSHMEM_SUCCESS: c_int = 0;
/// Status: the call failed.
pub const ROCSHMEM_ERROR: c_int = 1;

/// Reduction: add.
pub const ROCSHMEM_SUM: c_int = 0;
/// Reduction: keep the largest.
pub const ROCSHMEM_MAX: c_int = 1;
/// Reduction: keep the smallest.
pub const ROCSHMEM_MIN: c_int = 2;
/// Reduction: multiply.
pub const ROCSHMEM_PROD: c_int = 3;
/// Reduction: bitwise and.
pub const ROCSHMEM_AND: c_int = 4;
/// Reduction: bitwise or.
pub const ROCSHMEM_OR: c_int = 5;
/// Reduction: bitwise exclusive or.
pub const ROCSHMEM_XOR: c_int = 6;
/// Reduction: overwrite.
pub const ROCSHMEM_REPLACE: c_int = 7;

/// Signal update: store the value.
pub const ROCSHMEM_SIGNAL_SET: c_int = 0;
/// Signal update: add the value atomically.
pub const ROCSHMEM_SIGNAL_ADD: c_int = 1;

/// Comparison: the variable equals the value.
pub const ROCSHMEM_CMP_EQ: c_int = 0;
/// Comparison: the variable differs from the value.
pub const ROCSHMEM_CMP_NE: c_int = 1;
/// Comparison: the variable is greater than the value.
pub const ROCSHMEM_CMP_GT: c_int = 2;
/// Comparison: the variable is at least the value.
pub const ROCSHMEM_CMP_GE: c_int = 3;
/// Comparison: the variable is less than the value.
pub const ROCSHMEM_CMP_LT: c_int = 4;
/// Comparison: the variable is at most the value.
pub const ROCSHMEM_CMP_LE: c_int = 5;

/// Thread level: the program has one thread.
pub const ROCSHMEM_THREAD_SINGLE: c_int = 0;
/// Thread level: only the main thread makes calls.
pub const ROCSHMEM_THREAD_FUNNELED: c_int = 1;
/// Thread level: one thread of each work-group makes calls.
pub const ROCSHMEM_THREAD_WG_FUNNELED: c_int = 2;
/// Thread level: any thread makes calls, one at a time.
pub const ROCSHMEM_THREAD_SERIALIZED: c_int = 3;
/// Thread level: any thread makes calls at any time.
pub const ROCSHMEM_THREAD_MULTIPLE: c_int = 4;

/// Team mask: ignore the configuration.
pub const ROCSHMEM_TEAM_DEFAULT_CONFIGS: c_int = 0;
/// Team mask: read `num_contexts`.
pub const ROCSHMEM_TEAM_NUM_CONTEXTS: c_int = 1;

/// Context option: none.
pub const ROCSHMEM_CTX_ZERO: c_int = 0;
/// Context option: quiet and fence need not order plain stores.
pub const ROCSHMEM_CTX_NOSTORE: c_int = 1;
/// Context option: one thread uses the context at a time.
pub const ROCSHMEM_CTX_SERIALIZED: c_int = 2;
/// Context option: only the creating work-group uses the context.
pub const ROCSHMEM_CTX_WG_PRIVATE: c_int = 4;
/// Context option: several work-groups use the context.
pub const ROCSHMEM_CTX_SHARED: c_int = 8;

/// Flag for `rocshmem_init_attr`: the job is the communicator at `mpi_comm`.
pub const ROCSHMEM_INIT_WITH_MPI_COMM: c_uint = 0;
/// Flag for `rocshmem_init_attr`: the job is given by `rank`, `nranks` and `uid`.
pub const ROCSHMEM_INIT_WITH_UNIQUEID: c_uint = 1;

/// The least length of a reduction's `pWrk` array.
pub const ROCSHMEM_REDUCE_MIN_WRKDATA_SIZE: usize = 1024;
/// The greatest length of an all-to-all's work array in rocSHMEM 2.0.
pub const ROCSHMEM_ATA_MAX_WRKDATA_SIZE: usize = 4194304;
/// The length of a barrier's `pSync` array.
pub const ROCSHMEM_BARRIER_SYNC_SIZE: usize = 256;
/// The length of a reduction's `pSync` array.
pub const ROCSHMEM_REDUCE_SYNC_SIZE: usize = 256;
/// The length of a broadcast's `pSync` array.
pub const ROCSHMEM_BCAST_SYNC_SIZE: usize = 256;
/// The length of an all-to-all's `pSync` array.
pub const ROCSHMEM_ALLTOALL_SYNC_SIZE: usize = 513;
/// The length of an fcollect's `pSync` array.
pub const ROCSHMEM_FCOLLECT_SYNC_SIZE: usize = 513;
/// What each element of a `pSync` array holds before a call.
pub const ROCSHMEM_SYNC_VALUE: usize = 0;
