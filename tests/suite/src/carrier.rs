//! What carries a test's traffic between nodes.

use std::fmt;

use crate::card;
use crate::job::Job;
use crate::launcher::{Launcher, Mpi};
use crate::placement::{Backend, Placement};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Carrier {
    Mpi(Mpi),
    /// libfabric's tcp provider. The suite starts the PEs, so there is no MPI.
    Ofi,
    /// Verbs on the modelled card, with these traits.
    Card(&'static str),
    /// Verbs in the guest, where the runner cannot signal a PE.
    SoftRoce,
}

impl Carrier {
    pub const OPEN_MPI: Carrier = Carrier::Mpi(Mpi::OpenMpi);

    /// Those that have every group between nodes. `table/share.rs` shares the tests out.
    pub const MAIN: [Carrier; 6] = [
        Carrier::OPEN_MPI,
        Carrier::Ofi,
        Carrier::Card(card::POLLARA),
        Carrier::Card(card::THOR),
        Carrier::Card(card::RAILS),
        Carrier::Card(card::INFINIBAND),
    ];

    /// Those of `MAIN` whose PEs the suite starts itself.
    pub fn without_mpi() -> impl Iterator<Item = Carrier> {
        Carrier::MAIN.into_iter().filter(|carrier| !carrier.is_mpi())
    }

    pub fn is_mpi(self) -> bool {
        matches!(self, Carrier::Mpi(_))
    }

    pub fn place(self, job: Job, placement: Placement) -> Job {
        let is_verbs = matches!(self, Carrier::Card(_) | Carrier::SoftRoce);
        let backend = if is_verbs { Backend::Gda } else { Backend::Ro };
        let job = placement.apply(job, backend);
        match self {
            Carrier::Mpi(mpi) => job.under(Launcher::Recorded(mpi)).set("ROCSHMEM_BACKEND", "ro"),
            Carrier::Ofi => placement.name_hosts(job).set("ROCSHMEM_BACKEND", "ofi"),
            // Guarded memory could be registered only by dma-buf.
            Carrier::Card(traits) => placement
                .name_hosts(job)
                .set("ROCSHMEM_BACKEND", "gda")
                .set("STANDIN_GUARD", 0)
                .set(card::TRAITS, traits),
            Carrier::SoftRoce => {
                job.in_guest().set("ROCSHMEM_BACKEND", "gda").set("STANDIN_GUARD", 0)
            }
        }
    }
}

impl From<Mpi> for Carrier {
    fn from(mpi: Mpi) -> Carrier {
        Carrier::Mpi(mpi)
    }
}

impl fmt::Display for Carrier {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Carrier::Mpi(mpi) => formatter.write_str(mpi.name()),
            Carrier::Ofi => formatter.write_str("ofi"),
            Carrier::Card(traits) => write!(formatter, "card::{traits}"),
            Carrier::SoftRoce => formatter.write_str("verbs"),
        }
    }
}
