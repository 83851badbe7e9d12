//! Puts of scattered pages, as of a key-value cache.

use std::ffi::{c_int, c_void};

use super::reduce::{
    ROCSHMEMX_TYPE_I32, ROCSHMEMX_TYPE_I64, ROCSHMEMX_TYPE_U32, ROCSHMEMX_TYPE_U64,
};
use crate::abi::Scalar;
use crate::capi::arguments::call;
use crate::capi::boundary::run;
use crate::capi::pointer::ConstPointer;
use crate::capi::signal::operation;
use crate::capi::types::rocshmem_stream_t;
use crate::error::{Error, Result};
use crate::ops::{PagePut, Signal};

fn index_scalar(index_type: c_int) -> Result<Scalar> {
    match index_type {
        ROCSHMEMX_TYPE_I32 => Ok(Scalar::I32),
        ROCSHMEMX_TYPE_U32 => Ok(Scalar::U32),
        ROCSHMEMX_TYPE_I64 => Ok(Scalar::I64),
        ROCSHMEMX_TYPE_U64 => Ok(Scalar::U64),
        _ => {
            let problem = "is not ROCSHMEMX_TYPE_I32, U32, I64 or U64";
            Err(Error::argument("index_type", index_type, problem))
        }
    }
}

fn optional_signal(address: usize, value: u64, sig_op: c_int, pe: c_int) -> Result<Option<Signal>> {
    (address != 0).then(|| Ok(Signal { address, value, op: operation(sig_op)?, pe })).transpose()
}

/// For each `i` below `npages`, copies page `source_index[i]` of `source` to page `dest_index[i]`
/// of `dest` on `pe`, and returns when all have arrived. `dest` is symmetric and holds `dest_pages`
/// pages of `page_bytes`; `source` is any memory and holds `source_pages`. `index_type` is
/// `ROCSHMEMX_TYPE_I32`, `U32`, `I64` or `U64`. Unless `sig_addr` is NULL, that word on `pe` is
/// then updated as by `rocshmem_putmem_signal`.
///
/// An index that names no page is an error, and nothing is written. The pages keep no order, so one
/// that is written must be neither written again nor read.
#[unsafe(no_mangle)]
pub extern "C" fn rocshmemx_put_pages(
    dest: *mut c_void,
    dest_pages: usize,
    dest_index: ConstPointer<c_void>,
    source: ConstPointer<c_void>,
    source_pages: usize,
    source_index: ConstPointer<c_void>,
    index_type: c_int,
    npages: usize,
    page_bytes: usize,
    sig_addr: *mut u64,
    signal: u64,
    sig_op: c_int,
    pe: c_int,
) {
    run(
        call!(
            "rocshmemx_put_pages",
            dest,
            dest_pages,
            dest_index,
            source,
            source_pages,
            source_index,
            index_type,
            npages,
            page_bytes,
            sig_addr,
            signal,
            sig_op,
            pe
        ),
        |me| {
            let put = PagePut {
                dest: dest as usize,
                dest_pages,
                dest_index: dest_index.buffer(),
                source: source.buffer(),
                source_pages,
                source_index: source_index.buffer(),
                index_type: index_scalar(index_type)?,
                npages,
                page_bytes,
                pe,
            };
            me.put_pages(&put, optional_signal(sig_addr as usize, signal, sig_op, pe)?)
        },
    )
}

/// `rocshmemx_put_pages` in the order of `stream`. The source and the indices are memory that the
/// GPU can reach, and are read when the call runs. An index that names no page fails the job: its
/// page and the signal are not written, but other pages may be.
#[unsafe(no_mangle)]
pub extern "C" fn rocshmemx_put_pages_on_stream(
    dest: *mut c_void,
    dest_pages: usize,
    dest_index: ConstPointer<c_void>,
    source: ConstPointer<c_void>,
    source_pages: usize,
    source_index: ConstPointer<c_void>,
    index_type: c_int,
    npages: usize,
    page_bytes: usize,
    sig_addr: *mut u64,
    signal: u64,
    sig_op: c_int,
    pe: c_int,
    stream: rocshmem_stream_t,
) {
    run(
        call!(
            "rocshmemx_put_pages_on_stream",
            dest,
            dest_pages,
            dest_index,
            source,
            source_pages,
            source_index,
            index_type,
            npages,
            page_bytes,
            sig_addr,
            signal,
            sig_op,
            pe,
            stream
        ),
        |me| {
            let put = PagePut {
                dest: dest as usize,
                dest_pages,
                dest_index: dest_index.buffer(),
                source: source.buffer(),
                source_pages,
                source_index: source_index.buffer(),
                index_type: index_scalar(index_type)?,
                npages,
                page_bytes,
                pe,
            };
            me.put_pages_on(stream, &put, optional_signal(sig_addr as usize, signal, sig_op, pe)?)
        },
    )
}
