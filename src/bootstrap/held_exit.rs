//! Ends an `exit` that a waiting kernel holds up.
//!
//! When the first module with device code is unregistered, HIP waits for every stream, and a kernel
//! may be waiting for something that never comes. Halting it would let the rest of its stream send
//! data that was never computed, so the process ends under it, as it would on CUDA.

use std::time::{Duration, Instant};

use super::{Job, leave};
use crate::log;

/// How long kernels may still wait. After a success, an exit handler may be about to finalize.
const AFTER_FAILURE: Duration = Duration::from_secs(2);
const AFTER_SUCCESS: Duration = Duration::from_secs(10);

/// A call of `exit` whose handlers are running.
#[derive(Clone, Copy)]
pub(super) struct Exit {
    status: i32,
    since: Instant,
    patience: Duration,
}

impl Job {
    /// The program has called `exit`.
    pub fn begin_exit(&self, status: i32) {
        let patience = match status {
            0 => AFTER_SUCCESS.max(self.wait_timeout.unwrap_or_default()),
            _ => AFTER_FAILURE,
        };
        self.exit.lock().get_or_insert(Exit { status, since: Instant::now(), patience });
    }

    /// An exit handler finalizes. After a success, that may take as long as it would in `main`.
    pub fn excuse_exit(&self) {
        self.exit.lock().take_if(|exit| exit.status == 0);
    }

    /// The exit, once no kernel may wait any longer.
    pub(super) fn overdue_exit(&self) -> Option<Exit> {
        self.exit.lock().filter(|exit| exit.since.elapsed() >= exit.patience)
    }

    pub(super) fn cut_short(&self, Exit { status, patience, .. }: Exit) -> ! {
        log::notice(format_args!(
            "exit on PE {}: a kernel still waits after {patience:?}, and HIP would wait for it, so \
             the remaining exit handlers do not run",
            self.rank()
        ));
        self.announce_exit();
        leave(None, status)
    }
}
