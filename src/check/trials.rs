//! Takes every pair through every exercise, in both directions, and then all PEs together.

use super::advice::Symptom;
use super::job::{Attempt, Ended, Job};
use super::messages::{Exercise, Reply, Request, Trial};
use super::say;

/// Each with its names on a GPU and on the host, which has no protocols.
const EXERCISES: [(Exercise, [&str; 2], Symptom); 8] = [
    (Exercise::Put, ["put"; 2], Symptom::Transfer),
    (Exercise::Get, ["get"; 2], Symptom::Transfer),
    (Exercise::Atomics, ["atomics"; 2], Symptom::Atomics),
    (Exercise::SignalSet, ["put with a signal that is set"; 2], Symptom::Visibility),
    (Exercise::SignalAdd, ["put with a signal that is added"; 2], Symptom::Visibility),
    (Exercise::Packets, ["alltoall in packets", "small alltoall"], Symptom::Visibility),
    (Exercise::Staged, ["staged alltoall", "large alltoall in place"], Symptom::Visibility),
    (Exercise::Direct, ["direct all-reduce", "large all-reduce"], Symptom::Visibility),
];

const STEPS: [fn(Trial) -> Request; 3] = [Request::Prepare, Request::Run, Request::Verify];

struct Trials<'a> {
    job: &'a mut Job,
    round: u64,
    /// The directions that have failed.
    broken: Vec<(usize, usize)>,
}

pub fn run(job: &mut Job) -> Result<(), Ended> {
    let (pes, column) = (job.pes, usize::from(job.machine.gpus.is_empty()));
    let mut trials = Trials { job, round: 0, broken: Vec::new() };
    let mut passes = [0; EXERCISES.len()];
    for pairs in matchings(pes) {
        for (row, (exercise, names, symptom)) in EXERCISES.into_iter().enumerate() {
            let attempt = |from, to| Attempt { from, to, operation: names[column], symptom };
            passes[row] += trials.of_pairs(exercise, pairs.iter().map(|&(a, b)| attempt(a, b)))?;
            passes[row] += trials.of_pairs(exercise, pairs.iter().map(|&(a, b)| attempt(b, a)))?;
        }
    }
    for ((exercise, names, _), passed) in EXERCISES.into_iter().zip(passes) {
        let is_for_all = exercise >= Exercise::Packets && pes > 2 && trials.broken.is_empty();
        let all = is_for_all && trials.of_all(exercise, names[column])?;
        let all = if all { ", and among all PEs" } else { "" };
        say(format_args!(
            "{:33} right in {passed} of {} directions{all}",
            names[column],
            pes * (pes - 1)
        ));
    }
    if !trials.broken.is_empty() {
        say("A pair that had failed was left out of the signals and collectives after that.");
    }
    Ok(())
}

impl Trials<'_> {
    /// How many of `attempts`, which have no PE in common, have passed.
    fn of_pairs(
        &mut self,
        exercise: Exercise,
        attempts: impl Iterator<Item = Attempt>,
    ) -> Result<usize, Ended> {
        // A wait across a broken link would only hang, and keep the other pairs from their turns.
        let is_safe = |&Attempt { from, to, .. }: &Attempt| {
            exercise < Exercise::SignalSet
                || !(self.broken.contains(&(from, to)) || self.broken.contains(&(to, from)))
        };
        let mut attempts: Vec<_> = attempts.filter(is_safe).collect();
        self.round += 1;
        for step in STEPS {
            let requests = attempts.iter().flat_map(|&Attempt { from, to, .. }| {
                let trial = Trial { exercise, from, to: Some(to), round: self.round };
                [(from, step(trial)), (to, step(trial))]
            });
            for (pe, reply) in self.job.step(&attempts, requests)? {
                let index = attempts.iter().position(|it| pe == it.from || pe == it.to);
                if let (Reply::Wrong(what), Some(index)) = (reply, index) {
                    let mut attempt = attempts.remove(index);
                    // Atomics have no cause of their own on a link that fails puts.
                    if self.broken.contains(&(attempt.from, attempt.to)) {
                        attempt.symptom = Symptom::Transfer;
                    }
                    self.job.blame(attempt, &format!("at {}, {what}", self.job.name(pe)));
                    self.broken.push((attempt.from, attempt.to));
                }
            }
        }
        Ok(attempts.len())
    }

    fn of_all(&mut self, exercise: Exercise, name: &str) -> Result<bool, Ended> {
        self.round += 1;
        let trial = Trial { exercise, from: 0, to: None, round: self.round };
        let (operation, before) = (format!("{name} among all PEs"), self.job.failures);
        for step in STEPS {
            for (pe, reply) in self.job.all(&operation, step(trial))? {
                if let Reply::Wrong(what) = reply {
                    self.job.fail(format_args!("{operation}: at {}, {what}", self.job.name(pe)));
                    self.job.advise_on_link((pe + 1) % self.job.pes, pe, Symptom::Visibility);
                }
            }
        }
        Ok(self.job.failures == before)
    }
}

/// The rounds of a tournament: every pair meets once, and no PE twice in a round.
fn matchings(pes: usize) -> impl Iterator<Item = Vec<(usize, usize)>> {
    (0..pes).map(move |sum| {
        (0..pes).map(|pe| (pe, (sum + pes - pe) % pes)).filter(|(a, b)| a < b).collect()
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn every_pair_meets_once_and_no_pe_twice_in_a_round() {
        for pes in 2..=9 {
            let mut met = BTreeSet::new();
            for pairs in super::matchings(pes) {
                let busy: BTreeSet<_> = pairs.iter().flat_map(|&(a, b)| [a, b]).collect();
                assert_eq!(busy.len(), 2 * pairs.len());
                assert!(pairs.into_iter().all(|(a, b)| a < b && b < pes && met.insert((a, b))));
            }
            assert_eq!(met.len(), pes * (pes - 1) / 2);
        }
    }
}
