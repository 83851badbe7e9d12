//! A PE's part in each trial. All of its members have prepared before any runs, and have run before
//! any verifies. Only running uses a link, so a failure is that link's.

use std::thread::sleep;
use std::time::Duration;

use super::data::{compare, word, words};
use super::messages::{Exercise, Reply, Trial};
use crate::abi::PACKET_BYTES;
use crate::api::{Compare, Op, Signal, Stream, Symmetric, Team, World};
use crate::error::{Error, Result};
use crate::process;

/// Enough for several blocks of threads, and not whole vectors.
const PUT_WORDS: usize = 5001;

/// Time for the other side's kernel to start, so that it has to see the data while it runs.
const LATENESS: Duration = Duration::from_millis(5);

/// One for each kind of atomic. Both PEs add to the last, so many times.
const ATOMIC_WORDS: usize = 7;
const ADDS: u64 = 16;

/// The indices of a round's words, beyond those of any buffer.
const OPERAND: usize = 1 << 30;
const STALE: usize = 1 << 31;

pub struct Exercises<'w> {
    world: &'w World,
    stream: &'w Stream<'w>,
    source: Symmetric<'w, u64>,
    dest: Symmetric<'w, u64>,
    /// What `dest` held right after a signal.
    seen: Symmetric<'w, u64>,
    signal: Symmetric<'w, u64>,
    /// With the latest peer.
    pair: Option<(usize, Team<'w>)>,
}

/// What each member has for each other in a collective. Its size decides for or against packets.
fn block_words(exercise: Exercise, members: usize) -> usize {
    let most_in_packets = PACKET_BYTES as usize / 2 / (members - 1) / size_of::<u64>();
    let words = if exercise == Exercise::Packets { 128 } else { most_in_packets + 128 };
    words.next_multiple_of(2)
}

impl<'w> Exercises<'w> {
    /// Collective.
    pub fn new(world: &'w World, stream: &'w Stream<'w>) -> Result<Exercises<'w>> {
        let room = |members| members * block_words(Exercise::Staged, members);
        let words = room(2).max(room(world.size()));
        Ok(Exercises {
            world,
            stream,
            source: world.alloc(words)?,
            dest: world.alloc(words)?,
            seen: world.alloc(PUT_WORDS)?,
            signal: world.alloc(1)?,
            pair: None,
        })
    }

    /// By their ranks in the team.
    fn members(&self, Trial { from, to, .. }: Trial) -> Vec<usize> {
        to.map_or_else(|| (0..self.world.size()).collect(), |to| vec![from.min(to), from.max(to)])
    }

    /// How many words of each buffer it uses.
    fn length(&self, trial: Trial) -> usize {
        let members = self.members(trial).len();
        match trial.exercise {
            Exercise::Atomics => ATOMIC_WORDS,
            Exercise::Direct => block_words(trial.exercise, members),
            Exercise::Packets | Exercise::Staged => members * block_words(trial.exercise, members),
            _ => PUT_WORDS,
        }
    }

    pub fn prepare(&mut self, trial: Trial) -> Result<Reply> {
        let (rank, length) = (self.world.rank(), self.length(trial));
        // These two work in place. For the others, `dest` holds data of earlier rounds.
        let is_in_place = matches!(trial.exercise, Exercise::Atomics | Exercise::Staged);
        let start = if is_in_place { &self.dest } else { &self.source };
        start.slice(..length)?.write(&words(rank, trial.round, length))?;
        self.signal.write(&[word(rank, trial.round, STALE)])?;
        if trial.exercise >= Exercise::Packets
            && let Some(to) = trial.to
        {
            let peer = trial.from + to - rank;
            if self.pair.as_ref().is_none_or(|(latest, _)| *latest != peer) {
                self.pair = None;
                let team =
                    self.world.team().split(rank.min(peer), rank.abs_diff(peer) as isize, 2)?;
                self.pair = team.map(|team| (peer, team));
            }
        }
        self.world.quiet().map(|()| Reply::Done)
    }

    pub fn run(&self, trial: Trial) -> Result<Reply> {
        let Trial { exercise, from, round, .. } = trial;
        let (rank, length) = (self.world.rank(), self.length(trial));
        let (source, dest) = (self.source.slice(..length)?, self.dest.slice(..length)?);
        if rank == from && exercise >= Exercise::SignalSet {
            sleep(LATENESS);
        }
        let (Some(to), true) = (trial.to, exercise < Exercise::Packets) else {
            return self.collective(trial);
        };
        let (signal, raised) = (self.signal.at(0)?, word(from, round, OPERAND));
        match (exercise, rank == from) {
            (Exercise::Atomics, _) => return self.atomics(trial, to),
            (Exercise::Put, true) => self.stream.put(&dest, &source, to)?,
            (Exercise::Get, true) => self.stream.get(&dest, &source, to)?,
            (Exercise::Put | Exercise::Get, false) => {}
            (_, true) => {
                let update = match exercise {
                    Exercise::SignalSet => Signal::Set(raised),
                    _ => Signal::Add(raised.wrapping_sub(word(to, round, STALE))),
                };
                self.stream.put_signal(&dest, &source, signal, update, to)?
            }
            (_, false) => {
                self.stream.wait_until(signal, Compare::Eq, raised)?;
                self.stream.put(&self.seen, &dest, rank)?
            }
        }
        self.stream.synchronize().map(|()| Reply::Done)
    }

    fn atomics(&self, Trial { from, round, .. }: Trial, to: usize) -> Result<Reply> {
        let (at, operand) = (|index| self.dest.at(index), word(from, round, OPERAND));
        (0..ADDS).try_for_each(|_| at(ATOMIC_WORDS - 1)?.add(operand, to))?;
        self.world.quiet()?;
        if self.world.rank() == to {
            return Ok(Reply::Done);
        }
        let fetched = [
            at(0)?.fetch_add(operand, to)?,
            at(1)?.swap(operand, to)?,
            at(2)?.compare_swap(word(to, round, 2), operand, to)?,
            at(3)?.fetch_and(operand, to)?,
            at(4)?.fetch_or(operand, to)?,
            at(5)?.fetch_xor(operand, to)?,
        ];
        Ok(compare("fetched values", &fetched, |index| word(to, round, index)))
    }

    fn collective(&self, trial: Trial) -> Result<Reply> {
        let (all, length) = (self.world.team(), self.length(trial));
        let team = match trial.to {
            Some(_) => &self.pair.as_ref().ok_or_else(|| Error::state("the pair has no team"))?.1,
            None => &all,
        };
        let (source, dest) = (self.source.slice(..length)?, self.dest.slice(..length)?);
        let name = match trial.exercise {
            Exercise::Packets => "PacketCalls",
            Exercise::Staged => "StagedCalls",
            _ => "DirectCalls",
        };
        let me = process::require()?;
        let calls = || me.totals().find(|total| total.0 == name).map_or(0, |total| total.1);
        let before = calls();
        match trial.exercise {
            Exercise::Packets => self.stream.alltoall(team, &dest, &source)?,
            // In place it cannot be direct.
            Exercise::Staged => self.stream.alltoall(team, &dest, &dest)?,
            // Each member both loads from the others and stores to them.
            _ => self.stream.reduce(team, Op::Sum, &dest, &source)?,
        }
        self.stream.synchronize()?;
        Ok(match me.gpu().is_none() || calls() == before + 1 {
            true => Reply::Done,
            false => Reply::Wrong(format!("the call took another protocol: {name} did not rise")),
        })
    }

    pub fn verify(&self, trial: Trial) -> Result<Reply> {
        let Trial { exercise, from, round, .. } = trial;
        let (rank, members) = (self.world.rank(), self.members(trial));
        let peer = members[usize::from(members[0] == rank)];
        if exercise < Exercise::Packets && (rank == from) != (exercise == Exercise::Get) {
            return Ok(Reply::Done);
        }
        let is_signal = matches!(exercise, Exercise::SignalSet | Exercise::SignalAdd);
        let result = if is_signal { &self.seen } else { &self.dest };
        let found = result.slice(..self.length(trial))?.read()?;
        let (block, operand) = (found.len() / members.len(), word(from, round, OPERAND));
        let own_block = members.partition_point(|&pe| pe < rank) * block;
        Ok(compare("words", &found, |index| match exercise {
            Exercise::Atomics => after_atomic(index, word(rank, round, index), operand),
            Exercise::Packets | Exercise::Staged => {
                word(members[index / block], round, own_block + index % block)
            }
            Exercise::Direct => {
                members.iter().map(|&pe| word(pe, round, index)).fold(0, u64::wrapping_add)
            }
            _ => word(peer, round, index),
        }))
    }
}

fn after_atomic(index: usize, old: u64, operand: u64) -> u64 {
    match index {
        0 => old.wrapping_add(operand),
        1 | 2 => operand,
        3 => old & operand,
        4 => old | operand,
        5 => old ^ operand,
        _ => old.wrapping_add(operand.wrapping_mul(2 * ADDS)),
    }
}
