//! The library's own threads.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::JoinHandle;

use nix::sys::signal::{SigSet, SigmaskHow};

use crate::error::{During, Result};

/// A thread inherits the signal mask, and the program's signals belong to its own threads.
///
/// A panic ends the process, which the other PEs then name. They would wait for the thread for ever.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let body = || catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| std::process::abort());
    let old = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).during("block signals")?;
    let thread = std::thread::Builder::new().name(name.to_owned()).spawn(body);
    old.thread_set_mask().during("unblock signals")?;
    thread.during("start a thread").map_err(|error| {
        error.reworded(|error| {
            format!("{error}; check the limits on processes (ulimit -u) and on memory (ulimit -v)")
        })
    })
}

#[test]
fn a_panic_ends_the_process() {
    use std::os::unix::process::ExitStatusExt;
    const CHILD: &str = "THREAD_PANICS";
    if std::env::var_os(CHILD).is_some() {
        let no_core = rustix::process::DumpableBehavior::NotDumpable;
        rustix::process::set_dumpable_behavior(no_core).unwrap();
        return drop(spawn("doomed", || panic!("a bug")).unwrap().join());
    }
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    let ended = child.arg("threads::a_panic_ends_the_process").env(CHILD, "1").output().unwrap();
    assert_eq!(ended.status.signal(), Some(libc::SIGABRT));
}
