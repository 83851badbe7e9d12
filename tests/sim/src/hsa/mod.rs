//! The part of HSA that HIP calls, with the names and numbers of `hsa.h` and `hsa_ext_amd.h`.
//!
//! The caller is AMD's runtime, so its pointers are taken as references and its handles as valid.

mod agent;
mod copy;
mod loader;
mod mapping;
mod pool;
mod queue;
mod sharing;
mod signal;
mod system;
mod virtual_memory;

use std::ffi::c_void;

/// `hsa_status_t`.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq)]
struct Status(u32);

impl Status {
    const SUCCESS: Status = Status(0);
    const ERROR: Status = Status(0x1000);
    const INVALID_ARGUMENT: Status = Status(0x1001);
    const INVALID_ALLOCATION: Status = Status(0x1003);
    const OUT_OF_RESOURCES: Status = Status(0x1008);
    const INVALID_CODE_OBJECT: Status = Status(0x1010);
    const INVALID_SYMBOL_NAME: Status = Status(0x1013);
    const VARIABLE_UNDEFINED: Status = Status(0x1015);

    /// Lets an entry point use `?`.
    fn of(body: impl FnOnce() -> Result<(), Status>) -> Status {
        body().err().unwrap_or(Status::SUCCESS)
    }

    /// Stores a call's result, if it has one.
    fn giving<T>(out: &mut T, body: impl FnOnce() -> Result<T, Status>) -> Status {
        Status::of(|| body().map(|value| *out = value))
    }
}

/// Where a query's answer goes. Its type depends on the query.
#[repr(transparent)]
struct Answer(*mut c_void);

impl Answer {
    fn give<T>(self, value: T) -> Status {
        // SAFETY: the caller has room for the type that HSA gives this query.
        unsafe { self.0.cast::<T>().write_unaligned(value) };
        Status::SUCCESS
    }

    fn bytes(self, bytes: &[u8]) -> Status {
        // SAFETY: as above.
        unsafe { self.0.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Status::SUCCESS
    }

    fn text(self, text: &str) -> Status {
        self.bytes(&[text.as_bytes(), b"\0"].concat())
    }
}

type Visitor<T> = extern "C" fn(T, *mut c_void) -> Status;

/// Stops at the first visit that does not succeed.
fn visit_all<T>(
    items: impl IntoIterator<Item = T>,
    visit: Visitor<T>,
    data: *mut c_void,
) -> Status {
    let mut statuses = items.into_iter().map(|item| visit(item, data));
    statuses.find(|&status| status != Status::SUCCESS).unwrap_or(Status::SUCCESS)
}

/// An array that the caller passes, which may be null if it is empty.
fn slice<'a, T>(first: *const T, count: usize) -> &'a [T] {
    // SAFETY: see the module.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } }
}
