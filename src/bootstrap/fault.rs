//! The host's dealings with waiting kernels: who has left, how time passes, and what they report.

use std::time::Instant;

use super::{Job, State};
use crate::error::{Cause, Error};
use crate::platform::Gpu;
use crate::platform::abi::{FAULT_IN_KERNEL, Fault, Overdue, Pattern, TICKS_IN_TIMEOUT};
use crate::platform::cpu;

/// Fails the job if a kernel cannot go on. `start` is when the ticks began.
pub(super) fn tend(job: &Job, gpu: &Gpu, start: Instant) {
    for pe in (0..job.size()).filter(|&pe| pe != job.rank()) {
        match job.state(pe) {
            State::Running => {}
            state => gpu.pinned().mark_gone(pe, state == State::Died),
        }
    }
    if let Some(limit) = job.wait_timeout {
        let ticks = start.elapsed().div_duration_f64(limit) * f64::from(TICKS_IN_TIMEOUT);
        gpu.pinned().set_tick((ticks as u64 as u32).wrapping_add(1));
    }
    let word = gpu.pinned().fault();
    if word != 0 {
        let overdue = (word as u8 == Fault::Overdue as u8).then(|| gpu.pinned().overdue());
        job.give_up(Some(gpu), call(word, overdue.as_ref()), &problem(job, word, overdue));
    }
    job.watch_exit(gpu);
}

fn call(word: u64, overdue: Option<&Overdue>) -> &'static str {
    let is_wait = word as u8 == Fault::PeerDied as u8 || overdue.is_some_and(|it| it.address != 0);
    let in_kernel = word & FAULT_IN_KERNEL != 0;
    match (word >> 8) as u8 {
        _ if in_kernel && is_wait => "a wait in a kernel",
        p if in_kernel && p == Pattern::Barrier as u8 => "a barrier or sync in a kernel",
        _ if in_kernel => "a collective in a kernel",
        _ if is_wait => "rocshmem_signal_wait_until_on_stream",
        p if p == Pattern::Broadcast as u8 => "rocshmem_broadcastmem_on_stream",
        p if p == Pattern::Alltoall as u8 => "rocshmem_alltoallmem_on_stream",
        p if p == Pattern::Reduce as u8 => "rocshmem_ctx_TYPE_OP_reduce_on_stream",
        p if p == Pattern::ReduceScatter as u8 => "rocshmemx_reduce_scatter_on_stream",
        _ => "rocshmem_barrier_on_stream (or barrier_all, sync_all or team_sync)",
    }
}

fn problem(job: &Job, word: u64, overdue: Option<Overdue>) -> Error {
    let pe = ((word >> 32) as usize).min(job.size() - 1);
    if let Some(Overdue { address, seen, wanted, count, scalar, compare, .. }) = overdue {
        return job.timeout(match address {
            0 => {
                let absent = (0..u64::BITS).filter(|bit| seen >> bit & 1 != 0);
                let absent = absent.map(|steps| pe + steps as usize * wanted as usize);
                job.absentees(absent.filter(|&pe| pe < job.size()), count as usize)
            }
            _ => {
                cpu::describe_wait(address as usize, count as usize, scalar, compare, wanted, seen)
            }
        });
    }
    match word as u8 {
        f if f == Fault::Mismatch as u8 => Error::other(format!(
            "PE {pe} entered another collective on the GPU, or this one with other arguments or buffers"
        )),
        f if f == Fault::StaleTeam as u8 => {
            Error::other("its team had been destroyed by the time that it ran")
        }
        f if f == Fault::MemberGone as u8 || f == Fault::PeerDied as u8 => {
            Cause::Departure { pe, text: job.miss(pe) }.into()
        }
        _ => Error::other(format!("a kernel reported the unknown fault {word:#x}")),
    }
}
