//! MPI's calls as `Result`s.

use std::ffi::c_int;
use std::time::{Duration, Instant};

use mpi::ffi;
use rocshmem_plugin::Result;

/// Calls an MPI function. It is as unsafe as the function.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::call::checked(stringify!($function), mpi::ffi::$function($($argument),*))
    };
}
pub(crate) use call;

#[inline]
pub fn checked(function: &str, code: c_int) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(failure(function, code)) }
}

#[cold]
fn failure(function: &str, code: c_int) -> String {
    let (mut text, mut length) = (vec![0u8; ffi::MPI_MAX_ERROR_STRING as usize], 0);
    // SAFETY: the buffer has the size that MPI asks for.
    unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut length) };
    text.truncate(length as usize);
    let text = String::from_utf8_lossy(&text);
    format!("{function} failed: {}", text.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// Whether the request has completed, now or before.
///
/// # Safety
/// It is active or null.
pub unsafe fn is_complete(request: &mut ffi::MPI_Request) -> Result<bool> {
    let mut done = 0;
    // SAFETY: the caller's promise.
    unsafe { call!(MPI_Test(request, &mut done, ffi::RSMPI_STATUS_IGNORE)) }?;
    Ok(done != 0)
}

/// False if `limit` passes first. MPI's own waits spin, and have no limit.
pub fn wait_until(limit: Option<Duration>, mut done: impl FnMut() -> Result<bool>) -> Result<bool> {
    let start = Instant::now();
    while !done()? {
        if limit.is_some_and(|limit| start.elapsed() > limit) {
            return Ok(false);
        }
        std::thread::sleep(Duration::from_micros(50));
    }
    Ok(true)
}
