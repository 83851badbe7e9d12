//! The one way in which the host waits: spin, then yield, then sleep.

use std::cell::Cell;
use std::fmt::Display;
use std::time::{Duration, Instant};

use super::Job;
use crate::error::{Cause, Error, Result};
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

impl Job {
    /// `what` completes "waiting for ...".
    pub fn timeout(&self, what: impl Display) -> Error {
        let limit = self.wait_timeout.unwrap_or_default();
        Cause::Timeout(format!(
            "timed out after {limit:?} (ROCSHMEM_WAIT_TIMEOUT) waiting for {what}"
        ))
        .into()
    }

    pub fn wait_timeout(&self) -> Option<Duration> {
        self.wait_timeout
    }

    /// Completes "waiting for ...". `pes` are the first of `count`, or all of them for 0.
    pub fn absentees(&self, pes: impl IntoIterator<Item = usize>, count: usize) -> String {
        const NAMED: usize = 8;
        let pes: Vec<usize> = pes.into_iter().collect();
        let named: Vec<String> = pes.iter().take(NAMED).map(|&pe| self.describe(pe)).collect();
        match (named.join(", "), count.max(pes.len())) {
            (_, 0) => "the others, though all have arrived: one may be stopped".to_owned(),
            (names, 1) => format!("{names}, which has not arrived"),
            (names, all) if all == named.len() => format!("{names}, which have not arrived"),
            (names, all) => {
                format!("{names} and {} more, which have not arrived", all - named.len())
            }
        }
    }
}

/// Keeps the time of a wait that has become a long one.
#[derive(Default)]
pub struct Stall {
    began: Cell<Option<Instant>>,
    /// Since when it has looked like a mistake.
    since: Cell<Option<Instant>>,
    reported: Cell<bool>,
}

impl Stall {
    const PATIENCE: Duration = Duration::from_secs(10);

    /// Fails once the wait has outlasted the job's limit. `what` completes "waiting for ...".
    pub fn check<T: Display>(&self, job: &Job, what: impl FnOnce() -> T) -> Result<()> {
        match job.wait_timeout {
            Some(limit) if age(&self.began) >= limit => Err(job.timeout(what())),
            _ => Ok(()),
        }
    }

    /// Speaks up, once, about a wait that is probably a mistake but cannot be proved one. To be called
    /// again and again while the suspicion lasts.
    pub fn report(&self, what: impl Display) {
        if age(&self.since) >= Stall::PATIENCE && !self.reported.replace(true) {
            log::notice(format_args!("still waiting after {:?} {what}", Stall::PATIENCE));
        }
    }
}

/// The time since the first call for `mark`.
fn age(mark: &Cell<Option<Instant>>) -> Duration {
    let first = mark.get().unwrap_or_else(Instant::now);
    mark.set(Some(first));
    first.elapsed()
}
