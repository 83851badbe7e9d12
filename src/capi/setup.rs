//! Start and end.

use std::ffi::{c_int, c_uint, c_void};

use super::boundary::{end_job, guard, run, status, store};
use super::lifecycle;
use super::types::*;
use crate::bootstrap::{Launch, MAX_PES, Seat, UniqueId};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::log;
use crate::world::Parting;

fn needs_mpi() -> Result<()> {
    Err(Error::other(
        "this library cannot start from an MPI communicator; call rocshmem_init, or \
         rocshmem_init_attr with a unique id",
    ))
}

/// Joins the job that rocshmem-run, torchrun, mpirun or srun started, or runs alone.
///
/// The PE uses the GPU that is current on the calling thread. If the program links MPI and has not
/// started it, this does. Each init needs a `rocshmem_finalize` of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_init() {
    guard("rocshmem_init", || {
        let Launch { seat, launcher, suits_mpi } = Launch::detect()?;
        lifecycle::init(seat, Parting::Together, suits_mpi)?;
        log::info(format_args!("PE {} of {}, by {launcher}", seat.rank, seat.size));
        Ok(())
    })
}

/// Init from an Open MPI communicator, which this library cannot do. Ends the job with an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmemx_init_openmpi(comm: *mut c_void) {
    let _ = comm;
    guard("rocshmem_init", needs_mpi)
}

/// Init from an MPICH communicator, which this library cannot do. Ends the job with an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmemx_init_mpich(comm: c_int) {
    let _ = comm;
    guard("rocshmem_init", needs_mpi)
}

/// Init from an Open MPI communicator, which this library cannot do. Returns `ROCSHMEM_ERROR`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_init_thread(
    requested: c_int,
    provided: *mut c_int,
    comm: *mut c_void,
) -> c_int {
    let _ = (requested, provided, comm);
    status("rocshmem_init_thread", needs_mpi)
}

/// Init from an MPICH communicator, which this library cannot do. Returns `ROCSHMEM_ERROR`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmemx_init_thread_mpich(
    requested: c_int,
    provided: *mut c_int,
    comm: c_int,
) -> c_int {
    let _ = (requested, provided, comm);
    status("rocshmem_init_thread", needs_mpi)
}

/// Joins the job that `attr` names. `flags` must be `ROCSHMEM_INIT_WITH_UNIQUEID`.
///
/// A failure on any PE prints a line and returns `ROCSHMEM_ERROR` on all that have come.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_init_attr(
    flags: c_uint,
    attr: *mut rocshmem_init_attr_t,
) -> c_int {
    status("rocshmem_init_attr", || {
        // SAFETY: the caller's promise.
        let attr = unsafe { attr.as_ref() }.ok_or_else(|| Error::null("attr"))?;
        match flags {
            ROCSHMEM_INIT_WITH_UNIQUEID => lifecycle::init(seat(attr)?, Parting::Apart, false),
            ROCSHMEM_INIT_WITH_MPI_COMM => needs_mpi(),
            _ => Err(Error::argument("flags", flags, "is not one of ROCSHMEM_INIT_WITH_*")),
        }
    })
}

fn seat(attr: &rocshmem_init_attr_t) -> Result<Seat> {
    let (rank, size) = (attr.rank as usize, attr.nranks as usize);
    if !(1..=MAX_PES).contains(&size) {
        return Err(Error::argument("nranks", attr.nranks, format!("is not from 1 to {MAX_PES}")));
    }
    if rank >= size {
        return Err(Error::argument("rank", attr.rank, format!("is not a PE of a job of {size}")));
    }
    let id = UniqueId::decode(&attr.uid.bytes)?.job(Config::from_env().0.host_id.as_deref())?;
    Ok(Seat { id, rank, size })
}

/// Makes a new job id, to be sent to every PE. It works before init, in any process on the PEs'
/// machine. The id admits its holder to the job.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_get_uniqueid(uid: *mut rocshmem_uniqueid_t) -> c_int {
    status("rocshmem_get_uniqueid", || {
        let bytes = UniqueId::new(Config::from_env().0.host_id.as_deref())?.encode();
        // SAFETY: the caller's promise.
        unsafe { store("uid", uid, rocshmem_uniqueid_t { bytes }) }
    })
}

/// Fills `attr` for `rocshmem_init_attr`, which is where the values are checked.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_set_attr_uniqueid_args(
    rank: c_int,
    nranks: c_int,
    uid: *mut rocshmem_uniqueid_t,
    attr: *mut rocshmem_init_attr_t,
) -> c_int {
    // SAFETY: the caller's promise.
    status("rocshmem_set_attr_uniqueid_args", || unsafe {
        let uid = *uid.as_ref().ok_or_else(|| Error::null("uid"))?;
        store(
            "attr",
            attr,
            rocshmem_init_attr_t { rank, nranks, uid, mpi_comm: std::ptr::null_mut() },
        )
    })
}

/// Undoes one init. The last waits for the GPU, and frees the heap, the teams and the contexts.
///
/// No other thread may be in the library meanwhile. The process may init again afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_finalize() {
    guard("rocshmem_finalize", lifecycle::finalize)
}

/// Ends every PE with `status`. C streams are flushed, but exit handlers do not run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_global_exit(status: c_int) {
    run("rocshmem_global_exit", |_| end_job(status, false))
}
