//! What the tool asks of its PEs, and what they answer.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::machine::{Machine, Make};

/// In the order in which a pair does them. Those before `SignalSet` wait for no peer.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Exercise {
    Put,
    Get,
    Atomics,
    SignalSet,
    SignalAdd,
    Packets,
    Staged,
    Direct,
}

/// One exercise in one direction. Where `to` waits for `from`, that comes late.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Trial {
    pub exercise: Exercise,
    pub from: usize,
    /// `None` for a collective of all PEs.
    pub to: Option<usize>,
    /// No two trials of a PE have the same, nor so the same data.
    pub round: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    Survey,
    MakeId,
    Join { id: Vec<u8>, rank: usize, size: usize, gpu: Option<(Make, usize)> },
    Prepare(Trial),
    Run(Trial),
    Verify(Trial),
    PrepareTiming { words: usize },
    TimeRoundTrips { peer: usize, count: u64 },
    TimePuts { to: usize, budget: Duration },
    VerifyPuts { from: usize },
    Finalize,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Machine(Machine),
    Id(Vec<u8>),
    /// What one operation took.
    Time(Duration),
    /// The calls have succeeded, but not done what they should.
    Wrong(String),
    /// `is_cause` is false for what only follows from another PE's failure.
    Failed {
        error: String,
        is_cause: bool,
    },
}

pub fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_allocvec(message).map_err(|why| io::Error::other(why.to_string()))?;
    socket.write_all(&[&(bytes.len() as u32).to_ne_bytes(), &bytes[..]].concat())
}

pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<T> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let mut bytes = vec![0; u32::from_ne_bytes(length) as usize];
    socket.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(|why| io::Error::other(why.to_string()))
}
