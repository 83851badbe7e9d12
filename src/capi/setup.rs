//! Start and end.

use std::ffi::{c_int, c_uint, c_void};

use super::arguments::{Call, call};
use super::boundary::{guard, run, status};
use super::pointer::{Input, Output};
use super::types::*;
use super::{profiler, report};
use crate::bootstrap::UniqueId;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::mpi::{Comm, Mpi};
use crate::process::{self, joining};

/// Ends every init. It has loaded HIP by now, which brings rocprofiler's registry with it.
fn joined(result: Result<()>) -> Result<()> {
    result.map(|()| profiler::announce())
}

/// Joins the job that rocshmem-run, torchrun, mpirun, srun or Flux started, or runs alone if no
/// launcher did. Under another launcher, the job is `MPI_COMM_WORLD` if the program has MPI.
///
/// The PE uses the GPU that is current on the calling thread. If the program links MPI and has not
/// started it, this does. Each init needs a `rocshmem_finalize` of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_init() {
    guard("rocshmem_init", || joined(joining::by_launcher()))
}

/// Makes a job of the ranks of an Open MPI communicator, and numbers the PEs as it does.
///
/// `MPI_COMM_NULL` means `MPI_COMM_WORLD`. If MPI has not been started, this starts it, and the
/// last `rocshmem_finalize` ends it. The communicator may be freed afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmemx_init_openmpi(comm: *mut c_void) {
    guard(call!("rocshmem_init", comm), || {
        joined(joining::by_communicator(Comm::open_mpi(comm), Mpi::loaded(), Ok(())))
    })
}

/// As `rocshmemx_init_openmpi`, for MPICH and the MPIs that share its handles.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmemx_init_mpich(comm: c_int) {
    guard(call!("rocshmem_init", comm), || {
        joined(joining::by_communicator(Comm::mpich(comm), Mpi::loaded(), Ok(())))
    })
}

/// `stored` says whether the thread level could be given.
fn init_thread(call: impl Call, stored: Result<()>, comm: Comm) -> c_int {
    status(call, || {
        joined(match comm.is_zero() {
            true => stored.and_then(|()| joining::by_launcher()),
            false => joining::by_communicator(comm, Mpi::loaded(), stored),
        })
    })
}

/// As `rocshmemx_init_openmpi`, or as `rocshmem_init` if `comm` is NULL, but a failure returns
/// `ROCSHMEM_ERROR`. Whatever is requested, `provided` becomes `ROCSHMEM_THREAD_MULTIPLE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_init_thread(
    requested: c_int,
    provided: Output<c_int>,
    comm: *mut c_void,
) -> c_int {
    let call = call!("rocshmem_init_thread", requested, provided, comm);
    let stored = provided.store("provided", ROCSHMEM_THREAD_MULTIPLE);
    init_thread(call, stored, Comm::open_mpi(comm))
}

/// As `rocshmem_init_thread`, for MPICH and the MPIs that share its handles.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmemx_init_thread_mpich(
    requested: c_int,
    provided: Output<c_int>,
    comm: c_int,
) -> c_int {
    let call = call!("rocshmem_init_thread", requested, provided, comm);
    let stored = provided.store("provided", ROCSHMEM_THREAD_MULTIPLE);
    init_thread(call, stored, Comm::mpich(comm))
}

/// Joins the job that `attr` names, by a unique id or by a communicator of either kind of MPI.
///
/// A failure on any PE prints a line and returns `ROCSHMEM_ERROR` on all that have come.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_init_attr(
    flags: c_uint,
    attr: Input<rocshmem_init_attr_t>,
) -> c_int {
    status(call!("rocshmem_init_attr", flags, attr), || {
        let attr = attr.get("attr")?;
        joined(match flags {
            ROCSHMEM_INIT_WITH_UNIQUEID => {
                joining::by_unique_id(&attr.uid.bytes, attr.rank, attr.nranks)
            }
            ROCSHMEM_INIT_WITH_MPI_COMM => {
                let mpi = Mpi::loaded();
                let comm = Comm::at(attr.mpi_comm as usize, mpi.as_ref())?;
                joining::by_communicator(comm, mpi, Ok(()))
            }
            _ => Err(Error::argument("flags", flags, "is not one of ROCSHMEM_INIT_WITH_*")),
        })
    })
}

/// Makes a new job id, to be sent to every PE. It works before init, in any process on the
/// machine of PE 0. The id admits its holder to the job.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_get_uniqueid(uid: Output<rocshmem_uniqueid_t>) -> c_int {
    status(call!("rocshmem_get_uniqueid", uid), || {
        let bytes = UniqueId::new(&Config::from_env().0)?.encode();
        uid.store("uid", rocshmem_uniqueid_t { bytes })
    })
}

/// Fills `attr` for `rocshmem_init_attr`, which is where the values are checked.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_set_attr_uniqueid_args(
    rank: c_int,
    nranks: c_int,
    uid: Input<rocshmem_uniqueid_t>,
    attr: Output<rocshmem_init_attr_t>,
) -> c_int {
    status(call!("rocshmem_set_attr_uniqueid_args", rank, nranks, uid, attr), || {
        let uid = *uid.get("uid")?;
        attr.store(
            "attr",
            rocshmem_init_attr_t { rank, nranks, uid, mpi_comm: std::ptr::null_mut() },
        )
    })
}

/// Undoes one init. The last waits for the GPU, and frees the heap, the teams and the contexts.
///
/// No other thread may be in the library meanwhile. The process may init again afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_finalize() {
    guard("rocshmem_finalize", || process::finalize(report::is_caught()))
}

/// Ends every PE with `status`. C streams are flushed, but exit handlers do not run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_global_exit(status: c_int) {
    run(call!("rocshmem_global_exit", status), |me| -> Result<()> { process::end_job(me, status) })
}
