//! A PE of the check, which does what it is asked over its standard input.

use std::ffi::c_int;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use super::exercises::Exercises;
use super::machine::{Machine, Make};
use super::messages::{Reply, Request, receive, send};
use super::timing::Timing;
use crate::api::{Stream, UniqueId, World};
use crate::config::Config;
use crate::error::{During, Error, ErrorKind, Result};
use crate::platform::GpuRuntime;

struct Lead(UnixStream);

impl Lead {
    fn next(&self) -> Result<Request> {
        receive(&self.0).during("hear from rocshmem_info")
    }

    fn answer(&self, outcome: Result<Reply>) -> Result<()> {
        let reply = outcome.unwrap_or_else(|error| Reply::Failed {
            is_cause: !matches!(error.kind(), ErrorKind::Peer(_) | ErrorKind::State),
            error: error.to_string(),
        });
        send(&self.0, &reply).during("answer rocshmem_info")
    }
}

/// Runs until the tool hangs up.
pub fn serve() -> ExitCode {
    let Ok(socket) = io::stdin().as_fd().try_clone_to_owned() else { return ExitCode::FAILURE };
    let lead = Lead(socket.into());
    while let Ok(request) = lead.next() {
        let outcome = match request {
            Request::Survey => Machine::find(Config::from_env().0.platform).map(Reply::Machine),
            Request::MakeId => UniqueId::new().map(|id| Reply::Id(id.to_bytes().into())),
            Request::Join { id, rank, size, gpu } => be_pe(&lead, &id, (rank, size), gpu),
            other => Err(out_of_turn(other)),
        };
        if lead.answer(outcome).is_err() {
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

fn out_of_turn(request: Request) -> Error {
    Error::system(format!("{request:?} has come out of turn"))
}

/// From `Join` to `Finalize`.
fn be_pe(
    lead: &Lead,
    id: &[u8],
    (rank, size): (usize, usize),
    gpu: Option<(Make, usize)>,
) -> Result<Reply> {
    let open = |(make, ordinal): (Make, usize)| {
        let runtime = GpuRuntime::get(make.platform())?;
        runtime.select(ordinal as c_int)?;
        runtime.create_stream(ordinal as c_int, true, Some(0))
    };
    let raw = gpu.map(open).transpose()?.unwrap_or_default();
    let id = UniqueId::from_bytes(id.try_into().map_err(Error::system)?);
    let world = World::join(&id, rank, size)?;
    // SAFETY: the stream is of this PE's GPU, is never destroyed, and captures nothing.
    let stream = unsafe { world.stream_from_raw(raw.raw() as _) };
    work(lead, &world, &stream)?;
    drop(stream);
    world.finalize().map(|()| Reply::Done)
}

fn work<'w>(lead: &Lead, world: &'w World, stream: &'w Stream<'w>) -> Result<()> {
    let (mut exercises, mut timing) = (Exercises::new(world, stream)?, None::<Timing>);
    let mut outcome = Ok(Reply::Done);
    loop {
        lead.answer(outcome)?;
        outcome = match (lead.next()?, &mut timing) {
            (Request::Prepare(trial), _) => exercises.prepare(trial),
            (Request::Run(trial), _) => exercises.run(trial),
            (Request::Verify(trial), _) => exercises.verify(trial),
            (Request::PrepareTiming { words }, timing) => Timing::new(world, stream, words)
                .map(|made| *timing = Some(made))
                .map(|()| Reply::Done),
            (Request::TimeRoundTrips { peer, count }, Some(it)) => it.round_trips(peer, count),
            (Request::TimePuts { to, budget }, Some(it)) => it.puts(to, budget),
            (Request::VerifyPuts { from }, Some(it)) => it.verify_puts(from),
            (Request::Finalize, _) => return Ok(()),
            (other, _) => Err(out_of_turn(other)),
        };
    }
}
