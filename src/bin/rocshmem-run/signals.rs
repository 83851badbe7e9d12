//! The launcher's signals, as a queue that can be waited on with a deadline.

use std::sync::mpsc::{self, Receiver};
use std::time::Instant;
use std::{io, mem, ptr, thread};

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use rustix::process::Signal;
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::siginfo::{Cause, Origin};

pub enum Event {
    ChildChanged,
    /// A signal for the PEs.
    Signal {
        signal: Signal,
        /// It came from a key such as Ctrl-C, so the whole process group has it already.
        typed: bool,
    },
}

pub struct Events(Receiver<Event>);

impl Events {
    pub fn listen() -> io::Result<Events> {
        let mut signals =
            SignalsInfo::<WithOrigin>::new([SIGCHLD, SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2])?;
        // A handler would undo `nohup`, for the PEs too.
        if !hangup_is_ignored() {
            signals.add_signal(SIGHUP)?;
        }
        let (sender, receiver) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            signals.forever().filter_map(classify).try_for_each(|event| sender.send(event))
        })?;
        Ok(Events(receiver))
    }

    /// `None` once the deadline has passed.
    pub fn next(&self, deadline: Option<Instant>) -> Option<Event> {
        match deadline {
            Some(deadline) => {
                self.0.recv_timeout(deadline.checked_duration_since(Instant::now())?).ok()
            }
            None => self.0.recv().ok(),
        }
    }
}

fn classify(origin: Origin) -> Option<Event> {
    if origin.signal == SIGCHLD {
        return Some(Event::ChildChanged);
    }
    Some(Event::Signal {
        signal: Signal::from_named_raw(origin.signal)?,
        // Not HUP: a terminal that closes tells only the session's leader.
        typed: origin.cause == Cause::Kernel && matches!(origin.signal, SIGINT | SIGQUIT),
    })
}

fn hangup_is_ignored() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut current: libc::sigaction = mem::zeroed();
        libc::sigaction(SIGHUP, ptr::null(), &mut current);
        current.sa_sigaction == libc::SIG_IGN
    }
}
