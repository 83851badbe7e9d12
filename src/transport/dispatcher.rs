//! A thread that launches gathered copies if no call comes to do it. A non-blocking put therefore
//! arrives, whatever the program does next.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::error::Result;
use crate::platform::{Gpu, spawn};

/// Time for a loop over the peers to start its other copies.
const GATHER_FOR: Duration = Duration::from_micros(50);

pub struct Dispatcher {
    closed: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Dispatcher {
    pub fn start(gpu: &Arc<Gpu>) -> Result<Dispatcher> {
        let closed = Arc::new(AtomicBool::new(false));
        let (gpu, is_closed) = (Arc::clone(gpu), Arc::clone(&closed));
        let thread = spawn("rocshmem-copy", move || {
            while !is_closed.load(Acquire) {
                if let Some(launch) = gpu.awaited_launch() {
                    std::thread::sleep(GATHER_FOR);
                    gpu.launch_late(launch);
                }
                std::thread::park();
            }
        })?;
        Ok(Dispatcher { closed, thread: Some(thread) })
    }

    /// After a copy has been started.
    pub fn wake(&self) {
        self.thread.iter().for_each(|thread| thread.thread().unpark());
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        self.closed.store(true, Release);
        self.wake();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
