//! Hands a table of functions to rocprofiler-register, through which ROCm's tools trace libraries.

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::log;
use crate::platform::{keep, loaded_objects, open_if_loaded};

type Version = extern "C" fn() -> u32;

/// `rocprofiler_register_library_api_table`.
type Register =
    unsafe extern "C" fn(*const c_char, Version, u32, *mut *mut c_void, u64, *mut u64) -> c_int;

const SUCCESS: c_int = 0;
const NO_TOOLS: c_int = 1;

static IS_REGISTERED: AtomicBool = AtomicBool::new(false);

/// HIP and the tools link that library, so a process that lacks it has nobody to tell. One that has
/// it is told even without a tool, which may attach later.
///
/// # Safety
/// `table` is a `rocshmemApiFuncTable` that lives for good, and a tool may write to it.
pub unsafe fn register(mut table: *mut c_void, version: Version) {
    if IS_REGISTERED.load(Relaxed) {
        return;
    }
    let is_register = |path: &String| {
        path.rsplit('/').next().is_some_and(|file| file.starts_with("librocprofiler-register"))
    };
    let Some(path) = loaded_objects().into_iter().find(is_register) else { return };
    let Some(library) = open_if_loaded(&path, 0) else { return };
    // Set first, since a tool may ask for the table while it is being told of it.
    if IS_REGISTERED.swap(true, Relaxed) {
        return;
    }
    keep(&path, 0);
    // SAFETY: the type is that of `rocprofiler-register.h`, and the caller vouches for the table.
    let status = unsafe {
        let register = library.get::<Register>(b"rocprofiler_register_library_api_table");
        register.map(|call| call(c"rocshmem".as_ptr(), version, version(), &mut table, 1, &mut 0))
    };
    // Only a warning, since an older ROCm refuses the name whether or not there is a tool.
    match status {
        Ok(SUCCESS | NO_TOOLS) => {}
        Ok(code) => log::warn(format_args!("{path} refuses to trace rocSHMEM, with code {code}")),
        Err(why) => log::warn(format_args!("rocprofiler cannot trace rocSHMEM: {why}")),
    }
}
