//! Symmetric memory for objects that a garbage collector owns.

use std::ffi::c_void;

use crate::capi::boundary::{guard, run};
use crate::capi::lifecycle;
use crate::transport::Hold;

/// Gives up a block of the heap without waiting for any PE.
///
/// The block returns to the heap in the first allocation after every PE has given it up, so PEs may
/// do so in any order and at any time. The caller's streams must have finished with it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmemx_release(ptr: *mut c_void) {
    run("rocshmemx_release", |runtime| runtime.release(ptr as usize))
}

/// 0 outside a job, and otherwise a number that no other job of this process has had.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmemx_generation() -> u64 {
    lifecycle::generation()
}

/// Keeps this PE's heap mapped, even after finalize, until the result goes to `rocshmemx_heap_drop`.
/// If the heap is host memory, the other PEs' heaps stay mapped too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmemx_heap_hold() -> *mut c_void {
    run("rocshmemx_heap_hold", |runtime| {
        let hold = runtime.heap.region.hold(runtime.heap_is_host_memory());
        Ok(Box::into_raw(Box::new(hold)).cast())
    })
}

/// Ends a hold, and frees the heap if its job has finalized and this was the last. Ignores NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocshmemx_heap_drop(hold: *mut c_void) {
    guard("rocshmemx_heap_drop", || {
        // SAFETY: the caller's promise that `rocshmemx_heap_hold` gave it.
        drop((!hold.is_null()).then(|| unsafe { Box::from_raw(hold.cast::<Hold>()) }));
        Ok(())
    })
}
