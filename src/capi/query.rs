//! Questions about the job and the library.

use std::ffi::{c_char, c_int, c_void};

use super::arguments::call;
use super::boundary::{Name, guard, run};
use super::pointer::Output;
use super::report;
use super::types::{ROCSHMEM_MAJOR_VERSION, ROCSHMEM_MINOR_VERSION, ROCSHMEM_THREAD_MULTIPLE};
use crate::bootstrap::{Launch, Placement};
use crate::config::Config;
use crate::error::Result;
use crate::job::Job;
use crate::ops::Pe;
use crate::process;
use crate::{info, log};

fn about_job(call: Name, ask: fn(&Job) -> usize, ask_early: fn(Placement) -> usize) -> c_int {
    guard(
        call,
        #[inline(always)]
        move || match process::current() {
            Some(me) => Ok(ask(&me.job) as c_int),
            None => without_job(call, ask_early),
        },
    )
}

/// rocSHMEM 2.0 asked MPI, and later versions give -1, which programs test for. So it is a setting.
#[cold]
fn without_job(call: Name, ask: fn(Placement) -> usize) -> Result<c_int> {
    if Config::from_env().0.legacy {
        let placement = match Launch::detect()? {
            Launch::Known(launched) => launched.placement,
            Launch::Unknown(hint) => hint.alone()?,
        };
        return Ok(ask(placement) as c_int);
    }
    let advice = "ROCSHMEM_LEGACY=1 gives the launcher's answer";
    // Correct programs ask, so it is only a warning.
    report::deliver(call, process::absent().reworded(|why| format!("{why}; {advice}")), log::warn);
    Ok(-1)
}

/// The caller's PE number, or -1 before init.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_my_pe() -> c_int {
    about_job("rocshmem_my_pe", Job::rank, |placement| placement.rank)
}

/// The number of PEs, or -1 before init.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_n_pes() -> c_int {
    about_job("rocshmem_n_pes", Job::size, |placement| placement.size)
}

/// Stores `ROCSHMEM_THREAD_MULTIPLE`. Works before init.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_query_thread(provided: Output<c_int>) {
    guard(call!("rocshmem_query_thread", provided), || {
        provided.store("provided", ROCSHMEM_THREAD_MULTIPLE)
    })
}

/// Stores the version of OpenSHMEM that the interface follows. Works before init.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_info_get_version(major: Output<c_int>, minor: Output<c_int>) {
    guard(call!("rocshmem_info_get_version", major, minor), || {
        major.store("major", ROCSHMEM_MAJOR_VERSION)?;
        minor.store("minor", ROCSHMEM_MINOR_VERSION)
    })
}

/// Stores the vendor string in `name`, of `ROCSHMEM_MAX_NAME_LEN` bytes. Works before init.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_info_get_name(name: Output<c_char>) {
    const LENGTH: usize = info::VENDOR_STRING.len();
    let mut text = [0; LENGTH + 1];
    text[..LENGTH].copy_from_slice(info::VENDOR_STRING.as_bytes());
    let call = call!("rocshmem_info_get_name", name);
    // SAFETY: the caller gives `ROCSHMEM_MAX_NAME_LEN` bytes.
    let name = unsafe { name.cast() };
    guard(call, || name.store("name", text))
}

/// Stores the version of rocSHMEM that the library implements. Works before init.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_vendor_get_version_info(
    major: Output<c_int>,
    minor: Output<c_int>,
    patch: Output<c_int>,
) {
    guard(call!("rocshmem_vendor_get_version_info", major, minor, patch), || {
        major.store("major", info::VERSION[0])?;
        minor.store("minor", info::VERSION[1])?;
        patch.store("patch", info::VERSION[2])
    })
}

/// The backend in use: 0 for GDA, 1 for RO, 2 for IPC. Here the CPU posts the work of GDA, and
/// libfabric counts as RO.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_query_backend_type() -> c_int {
    run("rocshmem_query_backend_type", |me| Ok(me.backend.number()))
}

/// The older name of `rocshmem_query_backend_type`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_get_backend_type() -> c_int {
    run("rocshmem_get_backend_type", |me| Ok(me.backend.number()))
}

/// Prints this PE's call counts to standard output. Host and stream calls count under
/// `ROCSHMEM_STATS=1`, and kernels if compiled with `ROCSHMEM_PROFILE`. It waits for no kernel.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_dump_stats() {
    let report: String = run("rocshmem_dump_stats", Pe::report_stats);
    log::print(&report)
}

/// Sets this PE's call counts to zero.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_reset_stats() {
    run("rocshmem_reset_stats", Pe::reset_stats)
}

/// 0: no transfer is staged through LDS. Works before init.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_query_lds_stage_bytes() -> usize {
    0
}

/// Deprecated name of `rocshmem_query_lds_stage_bytes`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_query_tdm_lds_bytes() -> usize {
    0
}

/// False: no queue pair of this library is for kernels to drive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_qp_introspect_available() -> bool {
    false
}

/// 0, which means no known vendor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_qp_introspect_provider() -> u32 {
    0
}

/// False, with `out` untouched: there are no queue pairs to describe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmem_query_qp_info(
    peer: c_int,
    ctx_id: c_int,
    out: *mut c_void,
) -> bool {
    let _ = (peer, ctx_id, out);
    false
}
