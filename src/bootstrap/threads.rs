//! The library's own threads, and what one does about an error that it has no caller to return to.

use std::thread::JoinHandle;

use super::{Job, State, leave};
use crate::error::{Cause, During, Error, Result};
use crate::log;
use crate::platform::Gpu;

/// A thread inherits the signal mask, and the program's signals belong to its own threads.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    // SAFETY: both sets are live locals, and the old mask is put back.
    unsafe {
        let (mut all, mut old) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut old);
        let thread = std::thread::Builder::new().name(name.to_owned()).spawn(body);
        libc::pthread_sigmask(libc::SIG_SETMASK, &old, std::ptr::null_mut());
        thread.during("start a thread")
    }
}

impl Job {
    /// Says why `what` cannot go on, and ends the job.
    pub fn give_up(&self, gpu: Option<&Gpu>, what: &str, error: Error) {
        self.follow_ending(gpu);
        if self.first_to_report() {
            log::fatal(format_args!("{what} on PE {}: {error}", self.rank()));
        }
        leave(gpu, self.end(1, true))
    }

    /// The error of a call that needs `pe`, which can no longer be reached.
    pub fn lost(&self, pe: usize) -> Error {
        self.check_before(State::Finalized, pe..=pe).err().unwrap_or_else(|| {
            let text = format!("{} can no longer be reached", self.describe(pe));
            Cause::Departure { pe, text }.into()
        })
    }

    pub fn is_crowded(&self) -> bool {
        self.crowded
    }
}
