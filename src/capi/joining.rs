//! The ways in which an init finds its job, where no unique id names it.

use super::lifecycle;
use crate::bootstrap::{Abi, Comm, Communicator, Launch, Mpi, Seat};
use crate::config::Config;
use crate::error::Result;
use crate::log;
use crate::world::Parting;

fn join(seat: Seat, source: &str) -> Result<()> {
    lifecycle::init(seat, Parting::Together)?;
    log::info(format_args!("PE {} of {}, by {source}", seat.rank, seat.size));
    Ok(())
}

/// By the launcher's variables. Where they say nothing, MPI may still know the job.
pub(super) fn by_launcher() -> Result<()> {
    let launch = Launch::detect()?;
    let is_pe = lifecycle::current().is_some();
    if let (true, false, Some(mpi)) = (launch.suits_mpi(), is_pe, Mpi::linked()) {
        lifecycle::start_mpi(&mpi)?;
    }
    let running = || Mpi::loaded().filter(Mpi::is_running);
    let (seat, source) = match launch {
        Launch::Known { seat, launcher, .. } => (seat, launcher),
        Launch::Unknown(hint) => match running().and_then(|mpi| Some((Abi::of(&mpi).ok()?, mpi))) {
            None => (hint.alone()?, "no launcher"),
            Some((abi, mpi)) => {
                let world = Communicator::new(&mpi, abi.world(&mpi)?)?;
                hint.check(world.size)?;
                let seat = match is_pe {
                    // A later init is only counted, so the other ranks need not make one.
                    true => Seat::unnamed(world.rank, world.size)?,
                    false => world.seat(Ok(false), &Config::from_env().0)?,
                };
                (seat, "MPI_COMM_WORLD")
            }
        },
    };
    join(seat, source)
}

/// `other_arguments` is the check of the call's other arguments, which all ranks learn of.
pub(super) fn by_communicator(
    comm: Comm,
    mpi: Option<Mpi>,
    other_arguments: Result<()>,
) -> Result<()> {
    let mpi = match mpi {
        _ if comm.is_zero() => return Err(comm.refusal("is not an MPI communicator")),
        Some(mpi) => mpi,
        None if comm.is_world_by_number() => return other_arguments.and_then(|()| by_launcher()),
        None => return Err(comm.refusal("is no communicator: the process has loaded no MPI")),
    };
    lifecycle::start_mpi(&mpi)?;
    let ranks = Communicator::new(&mpi, comm)?;
    let is_pe = other_arguments.and_then(|()| lifecycle::holds_place(ranks.rank, ranks.size));
    join(ranks.seat(is_pe, &Config::from_env().0)?, "an MPI communicator")
}
