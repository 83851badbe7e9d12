//! The check's job: where its PEs are, and what has been found wrong with it.

use std::time::Duration;

use super::advice::{self, Symptom};
use super::machine::{Gpu, Link, Machine};
use super::messages::{Reply, Request};
use super::say;
use super::workers::{Stop, Why, Workers};

/// The check cannot go on, and has said why.
pub struct Ended;

/// An operation from one PE to another, and what its failure would point to.
#[derive(Clone, Copy)]
pub struct Attempt {
    pub from: usize,
    pub to: usize,
    pub operation: &'static str,
    pub symptom: Symptom,
}

pub struct Job {
    pub workers: Workers,
    pub machine: Machine,
    pub pes: usize,
    pub timeout: Duration,
    pub failures: usize,
    /// It is printed last, and each line once.
    pub advice: Vec<String>,
}

impl Job {
    pub fn gpu(&self, pe: usize) -> Option<&Gpu> {
        self.machine.gpus.get(pe.checked_rem(self.machine.gpus.len())?)
    }

    /// `None` within one GPU, and on the host.
    pub fn link(&self, from: usize, to: usize) -> Option<&Link> {
        self.gpu(from)?.links[self.gpu(to)?.ordinal].as_ref()
    }

    pub fn name(&self, pe: usize) -> String {
        match self.gpu(pe) {
            Some(gpu) if self.pes <= self.machine.gpus.len() => format!("GPU {}", gpu.ordinal),
            Some(gpu) => format!("PE {pe} on GPU {}", gpu.ordinal),
            None => format!("PE {pe}"),
        }
    }

    /// Each once, with the lower first.
    pub fn pairs(&self) -> Vec<(usize, usize)> {
        (0..self.pes).flat_map(|a| (a + 1..self.pes).map(move |b| (a, b))).collect()
    }

    pub fn fail(&mut self, line: impl std::fmt::Display) {
        self.failures += 1;
        say(format_args!("FAILED {line}"));
    }

    pub fn advise(&mut self, lines: Vec<String>) {
        for line in lines {
            if !self.advice.contains(&line) {
                self.advice.push(line);
            }
        }
    }

    pub fn advise_on_link(&mut self, from: usize, to: usize, symptom: Symptom) {
        let (Some(make), Some(a), Some(b)) = (self.machine.make(), self.gpu(from), self.gpu(to))
        else {
            return;
        };
        self.advise(match self.link(from, to) {
            Some(link) => advice::for_link(symptom, make, link.medium, [a, b]),
            None => advice::for_driver(make, &[a]),
        });
    }

    pub fn blame(&mut self, Attempt { from, to, operation, symptom }: Attempt, what: &str) {
        self.fail(format_args!("{} -> {}, {operation}: {what}", self.name(from), self.name(to)));
        self.advise_on_link(from, to, symptom);
    }

    /// A step of `attempts`, which have no PE in common.
    pub fn step(
        &mut self,
        attempts: &[Attempt],
        requests: impl IntoIterator<Item = (usize, Request)>,
    ) -> Result<Vec<(usize, Reply)>, Ended> {
        self.workers.ask(requests, self.timeout).map_err(|stop| {
            let is_hit = |it: &&Attempt| stop.pes.contains(&it.from) || stop.pes.contains(&it.to);
            let hit: Vec<_> = attempts.iter().filter(is_hit).collect();
            if hit.is_empty() {
                return self.stopped("between steps", &stop);
            }
            for &attempt in hit {
                let is_own = |pe: &usize| [attempt.from, attempt.to].contains(pe);
                let pes: Vec<_> = stop.pes.iter().copied().filter(is_own).collect();
                self.blame(attempt, &self.describe(&pes, &stop.why));
            }
            Ended
        })
    }

    /// A step that is no one pair's.
    pub fn together(
        &mut self,
        operation: &str,
        requests: impl IntoIterator<Item = (usize, Request)>,
        limit: Duration,
    ) -> Result<Vec<(usize, Reply)>, Ended> {
        self.workers.ask(requests, limit).map_err(|stop| self.stopped(operation, &stop))
    }

    pub fn all(&mut self, operation: &str, request: Request) -> Result<Vec<(usize, Reply)>, Ended> {
        self.together(operation, (0..self.pes).map(|pe| (pe, request.clone())), self.timeout)
    }

    pub fn stopped(&mut self, operation: &str, stop: &Stop) -> Ended {
        self.fail(format_args!("{operation}: {}", self.describe(&stop.pes, &stop.why)));
        // The library's errors name their own remedies.
        if let (Some(make), false) = (self.machine.make(), matches!(stop.why, Why::Error(_))) {
            let gpus: Vec<_> = self.machine.gpus.iter().take(self.pes).collect();
            self.advise(advice::for_driver(make, &gpus));
        }
        Ended
    }

    fn describe(&self, pes: &[usize], why: &Why) -> String {
        let names = pes.iter().map(|&pe| self.name(pe)).collect::<Vec<_>>().join(", ");
        match why {
            Why::Error(error) => format!("at {names}, {error}"),
            Why::Death(status) => format!("the process of {names} has died ({status})"),
            Why::Silence(limit) => format!("it hangs: no answer from {names} in {limit:?}"),
        }
    }
}
