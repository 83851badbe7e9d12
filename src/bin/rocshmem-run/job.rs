//! The running PEs: passing signals on, and ending them all when one fails.

use std::collections::HashMap;
use std::io;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, getpgid, getpgrp, kill_process, wait};

use crate::failure::Failure;
use crate::orphans::Orphans;
use crate::say;
use crate::signals::{Event, Events};

/// A dying PE's sockets close before it can be reaped, so a peer that notices may overtake it.
const OVERTAKE_WINDOW: Duration = Duration::from_millis(250);
/// From the first failure to TERM: time for the others to say what they saw.
const GRACE: Duration = Duration::from_secs(1);
/// From TERM to KILL.
const TERM_GRACE: Duration = Duration::from_secs(2);

pub struct Job {
    events: Events,
    orphans: Orphans,
    /// Not yet reaped, so no other process can have these ids.
    running: HashMap<Pid, u16>,
    failures: Vec<Failure>,
}

impl Job {
    /// Comes before the first PE, so that no signal or exit is missed.
    pub fn new() -> io::Result<Job> {
        Ok(Job {
            events: Events::listen()?,
            orphans: Orphans::adopt(),
            running: HashMap::new(),
            failures: Vec::new(),
        })
    }

    pub fn add(&mut self, pe: u16, pid: Pid) {
        self.running.insert(pid, pe);
    }

    /// Waits for every PE, and gives the job's exit status.
    pub fn supervise(mut self) -> io::Result<u8> {
        while self.failures.is_empty() && self.step(None)? {}
        let failed_at = Instant::now();
        while self.failures.iter().all(Failure::may_be_an_effect)
            && self.step(Some(failed_at + OVERTAKE_WINDOW))?
        {}
        let Some(cause) = Failure::cause(&self.failures) else {
            return Ok(0);
        };
        say(cause);
        while self.step(Some(failed_at + GRACE))? {}
        self.terminate()?;
        Ok(cause.exit_code())
    }

    /// As `supervise`, but no failure ends another PE.
    pub fn outlast(mut self) -> io::Result<u8> {
        let (pes, mut told) = (self.running.len(), 0);
        while self.step(None)? {
            self.failures[told..].iter().for_each(say);
            told = self.failures.len();
        }
        let has_recovered = told < pes && self.failures.iter().all(Failure::is_signal);
        let cause = Failure::cause(&self.failures).filter(|_| !has_recovered);
        if told != 0 {
            self.terminate()?;
        }
        Ok(cause.map_or(0, |cause| cause.exit_code()))
    }

    /// Ends whatever is left of the job.
    pub fn terminate(mut self) -> io::Result<()> {
        self.signal(Signal::TERM, |_| true);
        let deadline = Instant::now() + TERM_GRACE;
        while self.step(Some(deadline))? {}
        self.signal(Signal::KILL, |_| true);
        while self.step(None)? {}
        self.orphans.kill();
        Ok(())
    }

    /// Handles one event. False when no PE is left, or the deadline has passed.
    fn step(&mut self, deadline: Option<Instant>) -> io::Result<bool> {
        if self.running.is_empty() {
            return Ok(false);
        }
        match self.events.next(deadline) {
            Some(Event::ChildChanged) => self.reap()?,
            Some(Event::Signal { signal, typed }) => {
                self.signal(signal, |pid| !typed || getpgid(Some(pid)) != Ok(getpgrp()));
            }
            None => return Ok(false),
        }
        Ok(true)
    }

    fn reap(&mut self) -> io::Result<()> {
        while !self.running.is_empty()
            && let Some((pid, status)) = wait(WaitOptions::NOHANG)?
        {
            if let Some(pe) = self.running.remove(&pid) {
                self.failures.extend(Failure::new(pe, status.as_raw()));
            }
        }
        Ok(())
    }

    fn signal(&self, signal: Signal, wanted: impl Fn(Pid) -> bool) {
        for (&pid, pe) in self.running.iter().filter(|&(&pid, _)| wanted(pid)) {
            if let Err(error) = kill_process(pid, signal) {
                say(format_args!("cannot signal PE {pe}: {error}"));
            }
        }
    }
}
