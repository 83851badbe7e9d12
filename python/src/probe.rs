//! Asks the kernel whether the CPU may touch an address, where trying would end the process.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

const PAGE: usize = 4096;

/// The start and the length of the range, from the start of its first page.
fn pages(address: usize, bytes: usize) -> Option<(usize, usize)> {
    let (start, end) = (address & !(PAGE - 1), address.checked_add(bytes)?);
    (end <= isize::MAX as usize).then_some((start, end - start))
}

pub fn is_mapped(address: usize, bytes: usize) -> bool {
    // SAFETY: an asynchronous sync does nothing.
    let sync = |(start, length)| unsafe { libc::msync(start as _, length, libc::MS_ASYNC) == 0 };
    pages(address, bytes).is_some_and(sync)
}

pub fn allows(address: usize, bytes: usize, access: Access) -> bool {
    // Before Linux 5.14 we can tell no more.
    if !can_populate() {
        return is_mapped(address, bytes);
    }
    let advice = match access {
        Access::Read => libc::MADV_POPULATE_READ,
        Access::Write => libc::MADV_POPULATE_WRITE,
    };
    pages(address, bytes).is_some_and(|(start, length)| populate(start, length, advice))
}

fn populate(start: usize, length: usize, advice: c_int) -> bool {
    // SAFETY: it faults the pages in, as the copy is about to, and changes no contents.
    unsafe { libc::madvise(start as _, length, advice) == 0 }
}

fn can_populate() -> bool {
    static KNOWN: AtomicI32 = AtomicI32::new(-1);
    if KNOWN.load(Relaxed) < 0 {
        let own_page = KNOWN.as_ptr() as usize & !(PAGE - 1);
        KNOWN.store(populate(own_page, PAGE, libc::MADV_POPULATE_READ).into(), Relaxed);
    }
    KNOWN.load(Relaxed) == 1
}
