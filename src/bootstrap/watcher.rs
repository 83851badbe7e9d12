//! A thread that sleeps until a peer leaves, the job is ended, or a kernel reports a fault.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd};

use super::notice::Notice;
use super::socket::Inbox;
use super::{Job, State, leave, socket};
use crate::error::{During, Result};
use crate::log;
use crate::platform::Gpu;
use crate::platform::abi::{FAULT_IN_KERNEL, Fault, Pattern};

/// A kernel cannot wake a thread, so on a GPU the watcher looks this often.
const GPU_INTERVAL: Duration = Duration::from_millis(200);

/// Time for this PE to report its own view of an error that several PEs find at once.
const REPORT_GRACE: Duration = Duration::from_millis(50);

pub struct Watcher {
    stop: Arc<OwnedFd>,
    thread: Option<JoinHandle<()>>,
}

impl Watcher {
    pub fn start(job: Arc<Job>, gpu: Option<Arc<Gpu>>) -> Result<Watcher> {
        let stop = Arc::new(eventfd(0, EventfdFlags::CLOEXEC).during("create an event")?);
        let stopped = Arc::clone(&stop);
        let builder = std::thread::Builder::new().name("rocshmem-watch".to_owned());
        let thread =
            without_signals(|| builder.spawn(move || watch(&job, gpu.as_deref(), &stopped)));
        let thread = Some(thread.during("start a thread")?);
        Ok(Watcher { stop, thread })
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let _ = rustix::io::write(&self.stop, &1u64.to_ne_bytes());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// A thread inherits the signal mask, and the program's signals belong to its own threads.
pub(super) fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    // SAFETY: both sets are live locals, and the old mask is put back.
    unsafe {
        let (mut all, mut old) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut old);
        let result = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &old, std::ptr::null_mut());
        result
    }
}

fn watch(job: &Job, gpu: Option<&Gpu>, stop: &OwnedFd) {
    let others = (0..job.size()).filter(|&pe| pe != job.rank());
    let mut present: Vec<(usize, Inbox<8>)> = others.map(|pe| (pe, Inbox::new())).collect();
    loop {
        let watched = present.iter().map(|(pe, _)| &job.lifelines[*pe]).chain([stop]);
        let files = watched.map(|file| PollFd::new(file, PollFlags::IN)).collect();
        let ready = match socket::poll_until(files, gpu.map(|_| Instant::now() + GPU_INTERVAL)) {
            Ok(ready) => ready,
            Err(why) => {
                return log::error(format_args!("cannot watch the other PEs any longer: {why}"));
            }
        };
        let mut ready = ready.into_iter();
        present.retain_mut(|(pe, inbox)| ready.next() != Some(true) || hear(job, *pe, inbox));
        if job.ending().is_some() {
            std::thread::sleep(REPORT_GRACE);
            job.follow_ending(gpu);
        }
        if ready.next() == Some(true) {
            return;
        }
        if let Some(gpu) = gpu {
            tend(job, gpu);
        }
    }
}

/// Attends to a lifeline that is ready. False once it has closed.
fn hear(job: &Job, pe: usize, inbox: &mut Inbox<8>) -> bool {
    if !job.is_far(pe) {
        // An ending makes a pipe ready too.
        if job.ending().is_none() {
            job.bury(pe, false);
        }
        return false;
    }
    let decode = |bytes| Notice::decode(u64::from_le_bytes(bytes), job.size());
    let heard = inbox.read(&job.lifelines[pe]).map(|bytes| bytes.and_then(decode));
    match &heard {
        Ok(notice) => notice.iter().for_each(|&notice| job.record(pe, notice)),
        Err(error) => job.bury(pe, socket::is_cut(error)),
    }
    heard.is_ok()
}

impl Job {
    /// If a PE has ended the job, exits with its status.
    pub fn follow_ending(&self, gpu: Option<&Gpu>) {
        let Some(ending) = self.ending() else { return };
        self.tell_other_hosts(Notice::Ended(ending));
        if ending.failed && ending.pe != self.rank() && self.first_to_report() {
            let after = ending.after.map_or(String::new(), |(pe, fate)| {
                format!(" after {} had {}", self.describe(pe), fate.participle())
            });
            let (rank, culprit) = (self.rank(), self.describe(ending.pe));
            log::fatal(format_args!("PE {rank} stops because {culprit} failed{after}"));
        }
        leave(gpu, ending.status);
    }
}

/// Tells waiting kernels who has left, and ends the job if one of them cannot go on.
fn tend(job: &Job, gpu: &Gpu) {
    for pe in (0..job.size()).filter(|&pe| pe != job.rank()) {
        match job.state(pe) {
            State::Running => {}
            state => gpu.pinned().mark_gone(pe, state == State::Died),
        }
    }
    let word = gpu.pinned().fault();
    if word != 0 {
        job.first_to_report();
        log::fatal(describe_fault(job, word));
        leave(Some(gpu), job.end(1, true));
    }
}

fn describe_fault(job: &Job, word: u64) -> String {
    let (fault, pattern) = (word as u8, (word >> 8) as u8);
    let peer = ((word >> 32) as usize).min(job.size() - 1);
    let in_kernel = word & FAULT_IN_KERNEL != 0;
    let call = match pattern {
        _ if in_kernel && fault == Fault::PeerDied as u8 => "a wait in a kernel",
        p if in_kernel && p == Pattern::Barrier as u8 => "a barrier or sync in a kernel",
        _ if in_kernel => "a collective in a kernel",
        _ if fault == Fault::PeerDied as u8 => "rocshmem_signal_wait_until_on_stream",
        p if p == Pattern::Broadcast as u8 => "rocshmem_broadcastmem_on_stream",
        p if p == Pattern::Alltoall as u8 => "rocshmem_alltoallmem_on_stream",
        p if p == Pattern::Reduce as u8 => "rocshmem_ctx_TYPE_OP_reduce_on_stream",
        p if p == Pattern::ReduceScatter as u8 => "rocshmemx_reduce_scatter_on_stream",
        _ => "rocshmem_barrier_on_stream (or barrier_all, sync_all or team_sync)",
    };
    let problem = match fault {
        f if f == Fault::Mismatch as u8 => {
            format!(
                "PE {peer} entered another collective on the GPU, or this one with other arguments or buffers"
            )
        }
        f if f == Fault::StaleTeam as u8 => {
            "its team had been destroyed by the time that it ran".to_owned()
        }
        f if f == Fault::MemberGone as u8 || f == Fault::PeerDied as u8 => job.miss(peer),
        _ => format!("a kernel reported the unknown fault {word:#x}"),
    };
    format!("{call} on PE {}: {problem}", job.rank())
}
