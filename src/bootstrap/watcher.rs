//! A thread that sleeps until a peer leaves, the job is ended, or a kernel reports a fault.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd};

use super::job::REASON_BYTES;
use super::notice::Notice;
use super::socket::Inbox;
use super::{Job, fault, socket};
use crate::error::{self, During, Result};
use crate::log;
use crate::platform::Gpu;
use crate::platform::abi::TICKS_IN_TIMEOUT;
use crate::platform::spawn;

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
        let thread = Some(spawn("rocshmem-watch", move || watch(&job, gpu.as_deref(), &stopped))?);
        Ok(Watcher { stop, thread })
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let _ = rustix::io::write(&self.stop, &1u64.to_ne_bytes());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// A peer whose lifeline is open.
struct Peer {
    pe: usize,
    inbox: Inbox<8>,
    /// What has come of the reason for an ending.
    reason: Vec<u8>,
}

fn watch(job: &Job, gpu: Option<&Gpu>, stop: &OwnedFd) {
    let others = (0..job.size()).filter(|&pe| pe != job.rank());
    let mut present: Vec<Peer> =
        others.map(|pe| Peer { pe, inbox: Inbox::new(), reason: Vec::new() }).collect();
    let tick = job.wait_timeout.map_or(Duration::MAX, |limit| limit / TICKS_IN_TIMEOUT);
    let (start, mut has_ended, mut has_warned) = (Instant::now(), false, false);
    loop {
        // An ending leaves the pipes ready for good, but their closing is always reported.
        let wanted =
            |pe| if has_ended && !job.is_far(pe) { PollFlags::empty() } else { PollFlags::IN };
        let lifeline = |peer: &Peer| PollFd::new(&job.lifelines[peer.pe], wanted(peer.pe));
        let files =
            present.iter().map(lifeline).chain([PollFd::new(stop, PollFlags::IN)]).collect();
        let ready =
            match socket::poll_until(files, gpu.map(|_| Instant::now() + GPU_INTERVAL.min(tick))) {
                Ok(ready) => ready,
                Err(why) => {
                    return log::error(format_args!(
                        "cannot watch the other PEs any longer: {why}"
                    ));
                }
            };
        let mut ready = ready.into_iter();
        present.retain_mut(|peer| ready.next() != Some(true) || peer.hear(job, has_ended));
        if job.ending().is_some() {
            if !std::mem::replace(&mut has_ended, true) && !error::returns() {
                std::thread::sleep(REPORT_GRACE);
            }
            job.follow_ending(gpu);
        }
        // Only a warning, since a block may just try again.
        if !has_warned && gpu.is_some_and(|gpu| gpu.pinned().lacked_context()) {
            has_warned = true;
            log::warn("a kernel found all device contexts in use; raise ROCSHMEM_MAX_NUM_CONTEXTS");
        }
        if ready.next() == Some(true) {
            return;
        }
        if let Some(gpu) = gpu.filter(|_| !has_ended) {
            fault::tend(job, gpu, start);
        }
    }
}

impl Peer {
    /// Attends to a lifeline that is ready. False once it has closed.
    fn hear(&mut self, job: &Job, had_ended: bool) -> bool {
        if !job.is_far(self.pe) {
            let is_ending = !had_ended && job.ending().is_some();
            if !is_ending {
                job.bury(self.pe, false);
            }
            return is_ending;
        }
        let decode = |bytes| Notice::decode(u64::from_le_bytes(bytes), job.size());
        match self.inbox.read(&job.lifelines[self.pe]).map(|bytes| bytes.and_then(decode)) {
            Ok(None) => {}
            Ok(Some(Notice::Words(words))) => {
                self.reason.extend(words);
                self.reason.truncate(REASON_BYTES);
            }
            Ok(Some(notice)) => {
                if let Notice::Ended(ending) = notice {
                    job.note_reason(ending.pe, &std::mem::take(&mut self.reason));
                }
                job.record(self.pe, notice);
            }
            Err(error) => {
                job.bury(self.pe, socket::is_cut(&error));
                return false;
            }
        }
        true
    }
}
