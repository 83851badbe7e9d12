//! How PEs find each other, learn that one has gone, and end the job together.

mod exit;
mod id;
mod job;
mod launcher;
mod mpi;
mod socket;
mod star;
mod wait;
mod watcher;

pub use exit::leave;
pub use id::{JobId, UniqueId};
pub use job::{Job, State};
pub use launcher::Launch;
pub use mpi::Mpi;
pub use star::Star;
pub use wait::Stall;
pub use watcher::Watcher;

/// A PE's place in a job.
#[derive(Clone, Copy)]
pub struct Seat {
    pub id: JobId,
    pub rank: usize,
    pub size: usize,
}

/// More PEs than one machine can serve; it bounds what a wrong count can allocate.
pub const MAX_PES: usize = 4096;
