//! Starts MPI for a program that links it, since such programs count on upstream doing so.
//!
//! These four calls take no handles, so they are the same in Open MPI and MPICH.

use std::ffi::{CStr, c_char, c_int};

use crate::error::{Error, Result};

type Query = unsafe extern "C" fn(*mut c_int) -> c_int;
type Init = unsafe extern "C" fn(*mut c_int, *mut *mut *mut c_char, c_int, *mut c_int) -> c_int;
type Finalize = unsafe extern "C" fn() -> c_int;

/// An MPI that the library started, and so must end.
pub struct Mpi(());

/// # Safety
/// `F` is the function pointer type of `name`.
unsafe fn linked<F: Copy>(name: &CStr) -> Option<F> {
    let program = libloading::os::unix::Library::this();
    // SAFETY: the caller's promise; what the program links stays loaded.
    unsafe { program.get::<F>(name.to_bytes_with_nul()).ok().map(|symbol| *symbol) }
}

fn ask(question: &CStr) -> Option<bool> {
    let mut answer = 0;
    // SAFETY: MPI allows both questions at any time.
    unsafe { linked::<Query>(question)?(&mut answer) };
    Some(answer != 0)
}

impl Mpi {
    /// `None` when the program has no MPI, or has started it itself.
    pub fn start() -> Result<Option<Mpi>> {
        const THREAD_MULTIPLE: c_int = 3;
        // SAFETY: `Init` is the standard's signature.
        let init = unsafe { linked::<Init>(c"MPI_Init_thread") };
        let (Some(init), Some(false)) = (init, ask(c"MPI_Initialized")) else {
            return Ok(None);
        };
        let mut provided = 0;
        // SAFETY: the standard allows null for the arguments of `main`.
        match unsafe {
            init(std::ptr::null_mut(), std::ptr::null_mut(), THREAD_MULTIPLE, &mut provided)
        } {
            0 => Ok(Some(Mpi(()))),
            code => Err(Error::other(format!("MPI_Init_thread failed with error {code}"))),
        }
    }

    pub fn finalize(self) {
        // SAFETY: `Finalize` is the standard's signature, and MPI is running.
        unsafe {
            if let (Some(finalize), Some(false)) =
                (linked::<Finalize>(c"MPI_Finalize"), ask(c"MPI_Finalized"))
            {
                finalize();
            }
        }
    }
}
