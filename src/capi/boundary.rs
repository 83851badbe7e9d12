//! The border with C, solved once: no panic crosses it, and every error names the call and the PE.

use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::extension::catcher::{self, ROCSHMEMX_ERROR_EXHAUSTED};
use super::lifecycle;
use super::types::{ROCSHMEM_ERROR, ROCSHMEM_SUCCESS, rocshmem_ctx_t};
use crate::bootstrap::leave;
use crate::error::{Cause, Error, Result};
use crate::log;
use crate::ops::{Refusal, Runtime};

/// The C name of the function that the program called.
pub(super) type Name = &'static str;

/// Runs a call that needs no init. An error ends the job, unless the thread catches it.
#[inline]
pub(super) fn guard<T: Default>(call: Name, body: impl FnOnce() -> Result<T>) -> T {
    log::call(call);
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(value)) => return value,
        Ok(Err(error)) => fail(call, error),
        Err(_) => fail(call, Error::other("internal error; the message above says where")),
    }
    T::default()
}

/// Runs a call on the current world. An error ends the job.
#[inline]
pub(super) fn run<T: Default>(call: Name, body: impl FnOnce(&Runtime) -> Result<T>) -> T {
    guard(call, || body(lifecycle::current().ok_or_else(lifecycle::absent)?))
}

/// As `run`, for a call on a context.
#[inline]
pub(super) fn run_on<T: Default>(
    call: Name,
    ctx: rocshmem_ctx_t,
    body: impl FnOnce(&Runtime) -> Result<T>,
) -> T {
    run(call, |runtime| {
        runtime.contexts.check(ctx.ctx_opaque as usize)?;
        body(runtime)
    })
}

/// Runs a call that needs no init, and reports an error by a line and a status.
pub(super) fn status(call: Name, body: impl FnOnce() -> Result<()>) -> c_int {
    guard(call, || Ok(body().map_or_else(|error| complain(call, error), |()| ROCSHMEM_SUCCESS)))
}

pub(super) fn complain(call: Name, error: Error) -> c_int {
    uncaught(call, &error, None).into_iter().for_each(log::error);
    ROCSHMEM_ERROR
}

/// Logs why a call gives its failure value, and returns that value.
pub(super) fn refuse<T>(call: Name, refusal: Refusal, value: T) -> T {
    match refusal {
        Refusal::Exhausted(error) => {
            uncaught(call, &error, Some(ROCSHMEMX_ERROR_EXHAUSTED)).map(log::notice)
        }
        Refusal::Invalid(error) => uncaught(call, &error, None).map(log::warn),
    };
    value
}

/// Stores a result through `pointer`, the argument `name`.
///
/// # Safety
/// `pointer` is null or valid for writes.
pub(super) unsafe fn store<T>(name: &'static str, pointer: *mut T, value: T) -> Result<()> {
    if pointer.is_null() {
        return Err(Error::null(name));
    }
    // SAFETY: the caller's promise.
    unsafe { pointer.write(value) };
    Ok(())
}

/// The line to print, unless the thread's catcher has taken it.
fn uncaught(call: Name, error: &Error, kind: Option<c_int>) -> Option<String> {
    let line = match log::pe() {
        Some(pe) => format!("{call} on PE {pe}: {error}"),
        None => format!("{call}: {error}"),
    };
    (!catcher::caught(error, kind, &line)).then_some(line)
}

/// Returns only if the thread catches the error.
#[cold]
fn fail(call: Name, error: Error) {
    let runtime = lifecycle::current();
    if let (Some(runtime), Cause::JobEnded) = (runtime, error.cause()) {
        runtime.job.follow_ending(runtime.gpu());
    }
    let Some(line) = uncaught(call, &error, None) else { return };
    if let Some(runtime) = runtime {
        runtime.job.first_to_report();
    }
    log::fatal(line);
    end_job(1, true)
}

/// Ends every PE, or only this process if it is not one.
pub(super) fn end_job(status: c_int, failed: bool) -> ! {
    match lifecycle::current() {
        Some(runtime) => leave(runtime.gpu(), runtime.job.end(status, failed)),
        None => leave(None, status),
    }
}
