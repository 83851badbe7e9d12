//! Ends this process from any thread, whatever the others are doing.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use crate::platform::Gpu;

/// Time for waiting kernels to come out. A process that ends under a running kernel can fault the
/// other processes on its GPU.
const KERNEL_GRACE: Duration = Duration::from_millis(50);

/// Another thread may hold a stdio lock for ever, by reading standard input for one.
const FLUSH_LIMIT: Duration = Duration::from_secs(1);

/// Flushes the program's output and exits. Exit handlers do not run: they would tear down a GPU
/// runtime that other threads are still inside.
pub fn leave(gpu: Option<&Gpu>, status: i32) -> ! {
    static LEAVING: AtomicBool = AtomicBool::new(false);
    if LEAVING.swap(true, Ordering::AcqRel) {
        loop {
            std::thread::park();
        }
    }
    if let Some(gpu) = gpu {
        gpu.pinned().halt_kernels();
        std::thread::sleep(KERNEL_GRACE);
    }
    let (done, flushed) = mpsc::channel();
    let flush = move || {
        let _ = std::io::stdout().flush();
        // SAFETY: a null stream means all of them.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        let _ = done.send(());
    };
    if std::thread::Builder::new().spawn(flush).is_ok() {
        let _ = flushed.recv_timeout(FLUSH_LIMIT);
    }
    // SAFETY: always sound.
    unsafe { libc::_exit(status) }
}
