//! What the generated exports of the host's signal calls forward to.

use std::ffi::c_int;

use super::arguments::call;
use super::boundary::{Name, run, run_on};
use super::pointer::{ConstPointer, MutPointer};
use super::types::{ROCSHMEM_SIGNAL_ADD, ROCSHMEM_SIGNAL_SET, rocshmem_ctx_t};
use super::wait::comparison;
use crate::abi::{AtomicOp, Scalar};
use crate::error::{Error, Result};
use crate::ops::{Signal, Transfer};

pub(super) fn operation(sig_op: c_int) -> Result<AtomicOp> {
    match sig_op {
        ROCSHMEM_SIGNAL_SET => Ok(AtomicOp::Store),
        ROCSHMEM_SIGNAL_ADD => Ok(AtomicOp::Add),
        _ => {
            let problem = "is not ROCSHMEM_SIGNAL_SET or ROCSHMEM_SIGNAL_ADD";
            Err(Error::argument("sig_op", sig_op, problem))
        }
    }
}

#[inline(never)]
#[allow(clippy::too_many_arguments, reason = "they are the C function's")]
pub(super) fn put(
    call: Name,
    ctx: rocshmem_ctx_t,
    dest: MutPointer<u8>,
    source: ConstPointer<u8>,
    nelems: usize,
    sig_addr: MutPointer<u64>,
    signal: u64,
    sig_op: c_int,
    pe: c_int,
) {
    let call = call!(call, ctx, dest, source, nelems, sig_addr, signal, sig_op, pe);
    let (symmetric, local, context) = (dest.address(), source.buffer(), ctx.place());
    let put = Transfer { symmetric, local, nelems, width: 1, pe, context };
    run_on(
        call,
        ctx,
        #[inline(always)]
        move |me| {
            let (address, op) = (sig_addr.address(), operation(sig_op)?);
            me.put_signal(&put, Signal { address, value: signal, op, pe })
        },
    )
}

#[inline(never)]
pub(super) fn fetch(call: Name, sig_addr: ConstPointer<u64>) -> u64 {
    run(
        call!(call, sig_addr),
        #[inline(always)]
        move |me| me.fetch_own("sig_addr", sig_addr.buffer(), Scalar::U64),
    )
}

#[inline(never)]
pub(super) fn wait_until(call: Name, sig_addr: MutPointer<u64>, cmp: c_int, cmp_value: u64) -> u64 {
    let (call, word) = (call!(call, sig_addr, cmp, cmp_value), sig_addr.source());
    run(
        call,
        #[inline(always)]
        move |me| me.wait_until("sig_addr", word, Scalar::U64, comparison(cmp)?, cmp_value),
    )
}
