//! The one way in which the host waits: spin, then yield, then sleep.

use std::cell::Cell;
use std::fmt::Display;
use std::time::{Duration, Instant};

use super::Job;
use crate::error::Result;
use crate::log;

/// How long a wait keeps its processor. Waking from a sleep costs tens of microseconds.
const STAY_AWAKE: Duration = Duration::from_micros(500);

/// Polls before the first yield, when every PE has a processor.
const SPINS: u32 = 2000;

impl Job {
    /// Waits until `ready` gives a value. It fails when the job ends, or `hopeless` does.
    #[inline]
    pub fn wait<T>(
        &self,
        ready: impl FnMut() -> Result<Option<T>>,
        hopeless: impl Fn() -> Result<()>,
    ) -> Result<T> {
        // Nobody wakes this wait, so its naps stay short beside the time that it has waited.
        let nap =
            |waited: Duration| std::thread::sleep((waited / 16).min(Duration::from_millis(1)));
        self.wait_or_sleep(ready, hopeless, nap)
    }

    /// As `wait`, sleeping with `sleep`, which is told how long the wait has lasted and must
    /// return now and then.
    #[inline]
    pub fn wait_or_sleep<T>(
        &self,
        mut ready: impl FnMut() -> Result<Option<T>>,
        hopeless: impl Fn() -> Result<()>,
        sleep: impl Fn(Duration),
    ) -> Result<T> {
        for _ in 0..if self.crowded { 1 } else { SPINS } {
            if let Some(value) = ready()? {
                return Ok(value);
            }
            std::hint::spin_loop();
        }
        let start = Instant::now();
        loop {
            let waited = start.elapsed();
            let mut prospect = Ok(());
            if waited < STAY_AWAKE {
                std::thread::yield_now();
            } else {
                prospect = hopeless();
                // A PE that ends the job also leaves it, and the ending is the better explanation.
                self.check_running()?;
                if prospect.is_ok() {
                    sleep(waited);
                }
            }
            // The peer may have done its part just before it left.
            if let Some(value) = ready()? {
                return Ok(value);
            }
            prospect?;
        }
    }
}

/// Speaks up, once, about a wait that is probably a mistake but cannot be proved one.
#[derive(Default)]
pub struct Stall {
    since: Cell<Option<Instant>>,
    reported: Cell<bool>,
}

impl Stall {
    const PATIENCE: Duration = Duration::from_secs(10);

    /// To be called again and again while the suspicion lasts.
    pub fn report(&self, what: impl Display) {
        let since = self.since.get().unwrap_or_else(Instant::now);
        self.since.set(Some(since));
        if since.elapsed() >= Stall::PATIENCE && !self.reported.replace(true) {
            log::notice(format_args!("still waiting after {:?} {what}", Stall::PATIENCE));
        }
    }
}
