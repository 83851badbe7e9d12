//! What PEs say and do when another dies, stalls or disagrees.

mod agreement;
mod deadlock;
mod death;
mod disagreement;
pub mod recovery;
mod stall;

use anyhow::{Result, ensure};

use super::Table;
use crate::carrier::Carrier;
use crate::job::Job;
use crate::outcome::{Ended, Outcome};
use crate::placement::Placement;
use crate::platform::Platform;
use crate::program::Program;
use crate::settings::settings;

pub fn add(table: &mut Table, platform: Platform) {
    add_over(table, platform, Carrier::OPEN_MPI);
    // The guest is slow, and `verbs.rs` has a few of these for every run.
    let has_guest = settings().all && matches!(platform, Platform::Host | Platform::Hip7);
    for carrier in Carrier::without_mpi().chain(has_guest.then_some(Carrier::SoftRoce)) {
        table.only(&format!("::{carrier}::"), |table| add_over(table, platform, carrier));
    }
}

fn add_over(table: &mut Table, platform: Platform, carrier: Carrier) {
    death::add(table, platform, carrier);
    recovery::add(table, platform, carrier);
    disagreement::add(table, platform, carrier);
    agreement::add(table, platform, carrier);
    stall::add(table, platform, carrier);
    deadlock::add(table, platform, carrier);
}

/// Where a job's PEs are: a letter for each, which names its host.
#[derive(Clone, Copy)]
struct Site {
    platform: Platform,
    /// Of use only if it spans nodes.
    carrier: Carrier,
    hosts: &'static str,
}

impl Site {
    fn spans_nodes(self) -> bool {
        self.hosts.contains('b')
    }

    fn job(self, scenario: &str) -> Job {
        // CUDA may wait for running kernels when it loads another.
        let job = Job::new(self.platform, Program::Faults, &[scenario], self.hosts.len())
            .set("CUDA_MODULE_LOADING", "EAGER")
            .set("ROCSHMEM_HEAP_SIZE", "16M");
        if !self.spans_nodes() {
            return job.set("ROCSHMEM_BOOTSTRAP_HOSTID", "node-a");
        }
        self.carrier.place(job, Placement::Hosts(self.hosts))
    }

    fn name(self, test: &str) -> String {
        match self.spans_nodes() {
            true if self.carrier == Carrier::OPEN_MPI => format!("faults::{}::{test}", self.hosts),
            true => format!("faults::{}::{}::{test}", self.carrier, self.hosts),
            false => format!("faults::{test}"),
        }
    }

    /// As the library names a PE.
    fn describe(self, pe: usize) -> String {
        format!("PE {pe} on node-{}", &self.hosts[pe..=pe])
    }
}

/// The PE exited 1, and its one error line holds all of `pieces`.
fn died_saying(pe: &Ended, pieces: &[impl AsRef<str>]) -> Result<()> {
    pe.exited(1)?;
    let lines: Vec<_> = pe.errors().collect();
    ensure!(lines.len() == 1, "expected one error line: {pe}");
    for piece in pieces.iter().map(AsRef::as_ref) {
        ensure!(lines[0].contains(piece), "{piece:?} is not in {:?}", lines[0]);
    }
    Ok(())
}

pub fn all_died_saying(outcome: &Outcome, pieces: &[impl AsRef<str>]) -> Result<()> {
    outcome.processes.iter().try_for_each(|pe| died_saying(pe, pieces))
}
