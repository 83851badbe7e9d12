//! Finds this process's job in the variables that launchers set.

use std::os::fd::BorrowedFd;

use super::{JobId, MAX_PES, Seat};
use crate::error::{Error, Result};

struct Launcher {
    name: &'static str,
    /// All of these are set under this launcher.
    marks: &'static [&'static str],
    rank: &'static str,
    size: &'static str,
    /// Equals the size when the job has one host.
    local_size: &'static str,
    /// Tells this job from others on the machine.
    identity: &'static [&'static str],
    starts_mpi: bool,
}

const TORCH_IDENTITY: &[&str] =
    &["TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT"];

/// The innermost first: `srun torchrun` and `mpirun` in an allocation leave the outer launcher's
/// variables set.
const LAUNCHERS: &[Launcher] = &[
    Launcher {
        name: "torchrun or rocshmem-run",
        marks: &["TORCHELASTIC_RUN_ID"],
        rank: "RANK",
        size: "WORLD_SIZE",
        local_size: "LOCAL_WORLD_SIZE",
        identity: TORCH_IDENTITY,
        starts_mpi: false,
    },
    Launcher {
        name: "Open MPI",
        marks: &[],
        rank: "OMPI_COMM_WORLD_RANK",
        size: "OMPI_COMM_WORLD_SIZE",
        local_size: "OMPI_COMM_WORLD_LOCAL_SIZE",
        identity: &[
            "PMIX_NAMESPACE",
            "OMPI_MCA_ess_base_jobid",
            "OMPI_MCA_orte_precondition_transports",
        ],
        starts_mpi: true,
    },
    Launcher {
        name: "PMI",
        marks: &[],
        rank: "PMI_RANK",
        size: "PMI_SIZE",
        local_size: "MPI_LOCALNRANKS",
        identity: &["PMI_JOBID", "PMI_PORT"],
        starts_mpi: true,
    },
    Launcher {
        name: "torch.distributed variables",
        marks: &["MASTER_PORT", "LOCAL_RANK"],
        rank: "RANK",
        size: "WORLD_SIZE",
        local_size: "LOCAL_WORLD_SIZE",
        identity: TORCH_IDENTITY,
        starts_mpi: false,
    },
    Launcher {
        name: "srun",
        marks: &["SLURM_JOB_ID", "SLURM_STEP_ID"],
        rank: "SLURM_PROCID",
        size: "SLURM_STEP_NUM_TASKS",
        local_size: "SLURM_STEP_TASKS_PER_NODE",
        identity: &["SLURM_JOB_ID", "SLURM_STEP_ID"],
        starts_mpi: true,
    },
];

/// Ranks that come without a size. Running alone there would silently give many jobs of one PE.
const UNKNOWN_LAUNCHERS: &[&str] = &["PMIX_RANK", "PALS_RANKID", "PMI_ID"];

/// How this process was started.
pub enum Launch {
    Known { seat: Seat, launcher: &'static str, starts_mpi: bool },
    Unknown(Hint),
}

/// The variable of `UNKNOWN_LAUNCHERS` that is set, if any, and its value.
pub struct Hint(Option<(&'static str, String)>);

impl Hint {
    fn refuse_if(&self, is_wrong: impl Fn(&str) -> bool, whom: &str) -> Result<()> {
        let Some((name, value)) = self.0.as_ref().filter(|(_, value)| is_wrong(value)) else {
            return Ok(());
        };
        let problem = format!(
            "comes from a launcher that {whom} cannot read; use rocshmem_init_attr with a unique id"
        );
        Err(Error::argument(name, value, problem))
    }

    /// A job of one PE, unless there are signs of a larger one.
    pub fn alone(&self) -> Result<Seat> {
        self.refuse_if(|_| true, "this library")?;
        Seat::unnamed(0, 1)
    }

    /// An MPI that does not know the launcher either runs each process alone.
    pub fn check(&self, mpi_size: usize) -> Result<()> {
        self.refuse_if(|rank| mpi_size == 1 && rank != "0", "this library and the program's MPI")
    }
}

type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Launch {
    pub fn detect() -> Result<Launch> {
        Launch::read(&|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
    }

    /// Whether an MPI started now would see the same job.
    pub fn suits_mpi(&self) -> bool {
        !matches!(self, Launch::Known { starts_mpi: false, .. })
    }

    fn read(variable: Lookup) -> Result<Launch> {
        let present = |launcher: &&Launcher| {
            let mut needed = launcher.marks.iter().chain([&launcher.rank, &launcher.size]);
            needed.all(|name| variable(name).is_some())
        };
        let Some(launcher) = LAUNCHERS.iter().find(present) else {
            let hint = UNKNOWN_LAUNCHERS.iter().find_map(|&name| Some((name, variable(name)?)));
            return Ok(Launch::Unknown(Hint(hint)));
        };
        let seat = launcher.seat(variable)?;
        Ok(Launch::Known { seat, launcher: launcher.name, starts_mpi: launcher.starts_mpi })
    }
}

impl Launcher {
    fn seat(&self, variable: Lookup) -> Result<Seat> {
        let number = |name, range: std::ops::Range<usize>| {
            let text = variable(name).unwrap_or_default();
            let value = text.trim().parse().ok().filter(|value| range.contains(value));
            let problem = format!("is not a number from {} to {}", range.start, range.end - 1);
            value.ok_or_else(|| Error::argument(name, text, problem))
        };
        let size = number(self.size, 1..MAX_PES + 1)?;
        let rank = number(self.rank, 0..size)?;
        let one_host =
            "means a job on several hosts, and this library serves the PEs of one machine";
        for (name, wanted) in [(self.local_size, size), ("SLURM_STEP_NUM_NODES", 1)] {
            let applies = name == self.local_size
                || (self.starts_mpi && variable(self.local_size).is_none())
                || self.rank == "SLURM_PROCID";
            if let Some(text) = variable(name).filter(|text| applies && *text != wanted.to_string())
            {
                return Err(Error::argument(name, text, one_host));
            }
        }
        let fact = |name: &&str| Some(format!("{name}={}", variable(name)?));
        let mut facts: Vec<String> = self.identity.iter().filter_map(fact).collect();
        if facts.is_empty() {
            facts.push(launcher_process(variable).to_string());
        }
        let id = JobId::derived(&facts);
        Ok(Seat { id, rank, size, communicator: 0 })
    }
}

/// MPICH's launcher names no job in the environment, but it made each PE's PMI socket. That
/// identifies it even when a wrapper script stands between it and us.
fn launcher_process(variable: Lookup) -> i32 {
    let socket = variable("PMI_FD").and_then(|text| text.parse().ok()).filter(|&fd| fd >= 0);
    // SAFETY: the descriptor is only queried, and a closed one gives an error.
    let socket = socket.map(|fd| unsafe { BorrowedFd::borrow_raw(fd) });
    let creator = socket.and_then(|socket| super::socket::peer(socket).ok());
    // SAFETY: no arguments.
    creator.map_or_else(|| unsafe { libc::getppid() }, |peer| peer.pid)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launch(text: &str) -> Result<Seat> {
        let launch = Launch::read(&|name| {
            let mut pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
        });
        match launch? {
            Launch::Known { seat, .. } => Ok(seat),
            Launch::Unknown(hint) => hint.alone(),
        }
    }

    #[test]
    fn the_inner_launcher_wins() {
        let outer = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1";
        let seat = launch(&format!("{outer} TORCHELASTIC_RUN_ID=x RANK=2 WORLD_SIZE=3")).unwrap();
        assert_eq!((seat.rank, seat.size), (2, 3));
    }

    #[test]
    fn a_batch_script_or_a_stray_rank_runs_alone() {
        for text in ["SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4", "RANK=1 WORLD_SIZE=2"] {
            assert_eq!(launch(text).unwrap().size, 1);
        }
    }

    #[test]
    fn jobs_differ_by_port_and_ranks_do_not() {
        let name = |rank, port| {
            let text =
                format!("TORCHELASTIC_RUN_ID=none WORLD_SIZE=2 RANK={rank} MASTER_PORT={port}");
            launch(&text).unwrap().id.name
        };
        assert_eq!(name(0, 1), name(1, 1));
        assert_ne!(name(0, 1), name(0, 2));
    }

    #[test]
    fn an_mpi_that_runs_a_later_rank_alone_is_refused() {
        let check = |rank: &str, size| Hint(Some(("PMIX_RANK", rank.to_owned()))).check(size);
        assert!(check("2", 1).is_err());
        assert!(check("2", 3).is_ok() && check("0", 1).is_ok());
    }

    #[test]
    fn bad_values_are_named() {
        let error = |text| launch(text).err().unwrap().to_string();
        assert!(error("PMIX_RANK=1").starts_with("PMIX_RANK = 1"));
        assert!(error("PMI_RANK=0 PMI_SIZE=4 SLURM_STEP_NUM_NODES=2").contains("several hosts"));
        assert!(error("PMI_RANK=3 PMI_SIZE=3").starts_with("PMI_RANK = 3"));
        assert!(error("PMI_RANK=0 PMI_SIZE=4 MPI_LOCALNRANKS=2").contains("several hosts"));
    }
}
