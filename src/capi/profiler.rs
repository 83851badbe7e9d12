//! The table of `api_trace.h`, through which the stream calls go so that a profiler can replace
//! its entries. Where that header has a pointer, these have a type of the same layout.

use std::ffi::{c_int, c_void};

use super::pointer::{ConstPointer, MutPointer};
use super::stream_entries;
use super::types::rocshmem_team_t;
use crate::info::VERSION;
use crate::platform::Stream;
use crate::process::rocprofiler;

macro_rules! table {
    ($($entry:ident($($argument:ty),*);)*) => {
        #[repr(C)]
        pub struct Table {
            size: u64,
            $(pub $entry: extern "C" fn($($argument),*),)*
        }

        static mut TABLE: Table =
            Table { size: size_of::<Table>() as u64, $($entry: stream_entries::$entry,)* };
    };
}

table! {
    barrier_all(Stream);
    quiet(Stream);
    sync_all(Stream);
    alltoallmem(rocshmem_team_t, MutPointer<c_void>, ConstPointer<c_void>, usize, Stream);
    broadcastmem(rocshmem_team_t, MutPointer<c_void>, ConstPointer<c_void>, usize, c_int, Stream);
    getmem(MutPointer<c_void>, usize, usize, c_int, Stream);
    putmem(usize, ConstPointer<c_void>, usize, c_int, Stream);
    putmem_signal(usize, ConstPointer<c_void>, usize, usize, u64, c_int, c_int, Stream);
    signal_wait_until(MutPointer<u64>, c_int, u64, Stream);
    signal_add(usize, u64, c_int, Stream);
    signal_set(usize, u64, c_int, Stream);
}

#[unsafe(no_mangle)]
extern "C" fn RocshmemGetFunctionTable() -> *const Table {
    announce();
    &raw mut TABLE
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_register_import_rocshmem() -> u32 {
    VERSION.iter().fold(0, |number, &part| number * 100 + part as u32)
}

/// Offers the table to rocprofiler, once. Init does it, so that a stream call has nothing to check.
pub fn announce() {
    // SAFETY: the table is static, and `table` allows for a tool's writes.
    unsafe { rocprofiler::register((&raw mut TABLE).cast(), rocprofiler_register_import_rocshmem) }
}

/// A copy of the table as it stands.
#[inline(always)]
pub fn table() -> Table {
    // SAFETY: a profiler changes entries only while no stream call runs, and only to functions that
    // ask no more of their callers.
    unsafe { (&raw const TABLE).read() }
}
