//! The ways in which a run ends early.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The status of a run that the simulator cannot continue. No error of a program's has it.
const CANNOT_SIMULATE: i32 = 98;

#[derive(Debug)]
pub enum Fault {
    Trap,
    Access {
        address: u64,
        why: &'static str,
    },
    /// A register is used before the `s_waitcnt` that delivers its load.
    NotLoaded,
    Unsupported(String),
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Fault::Trap => write!(f, "a kernel trapped"),
            Fault::Access { address, why } => {
                write!(f, "Memory access fault on {address:#x}, which {why}")
            }
            Fault::NotLoaded => write!(f, "a register is used before the s_waitcnt for its load"),
            Fault::Unsupported(what) => write!(f, "{what} is not simulated"),
        }
    }
}

/// One write, so that the lines of several processes do not mix.
pub fn say(what: impl fmt::Display) {
    let line = format!("simulator: {what}\n");
    eprint!("{line}");
}

/// Ends the process without its exit hooks, which would wait for the GPU.
pub fn stop(why: impl fmt::Display) -> ! {
    say(why);
    // SAFETY: no pointers.
    unsafe { libc::_exit(CANNOT_SIMULATE) }
}

/// A thread whose panic would otherwise leave the program waiting for ever.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) {
    let guarded = || {
        if catch_unwind(AssertUnwindSafe(work)).is_err() {
            stop("a bug in the simulator has ended the run");
        }
    };
    if let Err(error) = std::thread::Builder::new().name(name.into()).spawn(guarded) {
        stop(format_args!("cannot start a thread: {error}"));
    }
}
