//! Finds this process's job in the variables that launchers set.

use std::net::IpAddr;
use std::os::fd::BorrowedFd;

use super::hostlist::first_host;
use super::id::{HostName, Place, Venue};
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
    kind: Kind,
}

/// How the PEs of other machines learn where PE 0 is.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// From `MASTER_ADDR`.
    Torch,
    /// From the step's list of nodes, unless the program has MPI.
    Slurm,
    /// Over MPI: the program's, or else the launcher's.
    Mpi,
}

const TORCH_IDENTITY: &[&str] =
    &["TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT"];
const SLURM_IDENTITY: &[&str] = &["SLURM_JOB_ID", "SLURM_STEP_ID"];

/// The machines of one job may disagree on these.
const LOCAL_FACTS: &[&str] = &["TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR"];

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
        kind: Kind::Torch,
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
        kind: Kind::Mpi,
    },
    Launcher {
        name: "PMI",
        marks: &[],
        rank: "PMI_RANK",
        size: "PMI_SIZE",
        local_size: "MPI_LOCALNRANKS",
        identity: &["PMI_JOBID", "PMI_PORT"],
        kind: Kind::Mpi,
    },
    Launcher {
        name: "torch.distributed variables",
        marks: &["MASTER_PORT", "LOCAL_RANK"],
        rank: "RANK",
        size: "WORLD_SIZE",
        local_size: "LOCAL_WORLD_SIZE",
        identity: TORCH_IDENTITY,
        kind: Kind::Torch,
    },
    Launcher {
        name: "srun",
        marks: SLURM_IDENTITY,
        rank: "SLURM_PROCID",
        size: "SLURM_STEP_NUM_TASKS",
        local_size: "SLURM_STEP_TASKS_PER_NODE",
        identity: SLURM_IDENTITY,
        kind: Kind::Slurm,
    },
];

/// Ranks that come without a size. Running alone there would silently give many jobs of one PE.
const UNKNOWN_LAUNCHERS: &[&str] = &["PMIX_RANK", "PALS_RANKID", "PMI_ID"];

/// How this process was started.
pub enum Launch {
    Known(Box<Launched>),
    Unknown(Hint),
}

pub struct Launched {
    pub seat: Seat,
    pub launcher: &'static str,
    /// An MPI started now would see the same job.
    pub starts_mpi: bool,
    pub spans_machines: bool,
    /// Only MPI can tell the PEs where PE 0 is.
    pub needs_mpi: bool,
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
        !matches!(self, Launch::Known(launched) if !launched.starts_mpi)
    }

    pub(super) fn read(variable: Lookup) -> Result<Launch> {
        let present = |launcher: &&Launcher| {
            let mut needed = launcher.marks.iter().chain([&launcher.rank, &launcher.size]);
            needed.all(|name| variable(name).is_some())
        };
        let Some(launcher) = LAUNCHERS.iter().find(present) else {
            let hint = UNKNOWN_LAUNCHERS.iter().find_map(|&name| Some((name, variable(name)?)));
            return Ok(Launch::Unknown(Hint(hint)));
        };
        Ok(Launch::Known(Box::new(launcher.read(variable)?)))
    }
}

impl Launcher {
    fn read(&self, variable: Lookup) -> Result<Launched> {
        let number = |name, range: std::ops::Range<usize>| {
            let text = variable(name).unwrap_or_default();
            let value = text.trim().parse().ok().filter(|value| range.contains(value));
            let problem = format!("is not a number from {} to {}", range.start, range.end - 1);
            value.ok_or_else(|| Error::argument(name, text, problem))
        };
        let size = number(self.size, 1..MAX_PES + 1)?;
        let rank = number(self.rank, 0..size)?;
        let differs = |name, wanted: usize| Some(variable(name)?.trim() != wanted.to_string());
        let (mut kind, mut identity) = (self.kind, self.identity);
        let mut spans = differs(self.local_size, size);
        // srun's own PMI does not count the ranks of a node.
        let asks_slurm = kind == Kind::Slurm || (kind != Kind::Torch && spans.is_none());
        if asks_slurm && differs("SLURM_STEP_NUM_NODES", 1) == Some(true) {
            (kind, identity, spans) = (Kind::Slurm, SLURM_IDENTITY, Some(true));
        }
        let spans_machines = spans == Some(true) && size > 1;
        let host = match kind {
            Kind::Torch if spans_machines => Some(host_in("MASTER_ADDR", variable, unbracketed)?),
            Kind::Slurm if spans_machines => {
                Some(host_in("SLURM_STEP_NODELIST", variable, first_host)?)
            }
            Kind::Torch if spans.is_none() => {
                host_in("MASTER_ADDR", variable, unbracketed).ok().filter(leads_outward)
            }
            _ => None,
        };
        let venue = host.map(|host| Venue { place: Place::Named(host), is_needed: spans_machines });
        let facts = |left_out: &[&str]| {
            let fact = |name: &&str| Some(format!("{name}={}", variable(name)?));
            let names = identity.iter().filter(|name| !left_out.contains(name));
            let facts: Vec<String> = names.filter_map(fact).collect();
            if facts.is_empty() { vec![launcher_process(variable).to_string()] } else { facts }
        };
        let id = JobId::derived(&facts(&[]), &facts(LOCAL_FACTS), venue);
        Ok(Launched {
            seat: Seat { id, rank, size, communicator: 0 },
            launcher: self.name,
            starts_mpi: kind != Kind::Torch,
            spans_machines,
            needs_mpi: kind == Kind::Mpi && spans_machines,
        })
    }
}

fn host_in(
    name: &'static str,
    variable: Lookup,
    pick: fn(&str) -> Option<String>,
) -> Result<HostName> {
    let text = variable(name);
    let host = text.as_deref().and_then(|text| HostName::new(&pick(text.trim())?));
    let problem = "does not name the host of PE 0, which a job on several hosts needs";
    host.ok_or_else(|| Error::argument(name, text.as_deref().unwrap_or("unset"), problem))
}

/// An IPv6 address may come in brackets.
fn unbracketed(host: &str) -> Option<String> {
    Some(host.trim_matches(['[', ']']).to_owned())
}

fn leads_outward(host: &HostName) -> bool {
    host.as_str() != "localhost" && !host.as_str().parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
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

    fn read(text: &str) -> Result<Launch> {
        Launch::read(&|name| {
            let mut pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
        })
    }

    fn launch(text: &str) -> Result<Seat> {
        match read(text)? {
            Launch::Known(launched) => Ok(launched.seat),
            Launch::Unknown(hint) => hint.alone(),
        }
    }

    #[test]
    fn each_launcher_finds_pe_0_in_its_own_way() {
        let way = |text: String| {
            let Ok(Launch::Known(launched)) = read(&text) else { panic!("{text}") };
            match (launched.seat.id.venue, launched.needs_mpi) {
                (Some(Venue { place: Place::Named(host), is_needed }), false) => {
                    format!("{}{}", host.as_str(), if is_needed { "" } else { "?" })
                }
                (None, true) => "MPI".to_owned(),
                (None, false) => "here".to_owned(),
                _ => panic!("{text}"),
            }
        };
        let torch = "RANK=0 LOCAL_RANK=0 WORLD_SIZE=4 MASTER_PORT=1";
        let step =
            "SLURM_JOB_ID=1 SLURM_STEP_ID=0 SLURM_STEP_NUM_NODES=2 SLURM_STEP_NODELIST=n[3-4]";
        let (pmi, open_mpi) =
            ("PMI_RANK=0 PMI_SIZE=4", "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=4");
        for (text, wanted) in [
            (format!("{torch} LOCAL_WORLD_SIZE=2 MASTER_ADDR=[fd00::1]"), "fd00::1"),
            (format!("{torch} LOCAL_WORLD_SIZE=4 MASTER_ADDR=head {step}"), "here"),
            (format!("{torch} MASTER_ADDR=head"), "head?"),
            (format!("{torch} MASTER_ADDR=127.0.0.1"), "here"),
            (format!("{step} SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=4"), "n3"),
            (format!("{step} {pmi}"), "n3"),
            (format!("{step} {pmi} MPI_LOCALNRANKS=2"), "MPI"),
            (format!("{step} {pmi} MPI_LOCALNRANKS=4"), "here"),
            (format!("{open_mpi} OMPI_COMM_WORLD_LOCAL_SIZE=1"), "MPI"),
        ] {
            assert_eq!(way(text.clone()), wanted, "{text}");
        }
    }

    #[test]
    fn machines_that_call_the_master_differently_share_a_secret() {
        let id = |address| {
            let text = "TORCHELASTIC_RUN_ID=x RANK=0 WORLD_SIZE=2 LOCAL_WORLD_SIZE=1 MASTER_ADDR";
            launch(&format!("{text}={address}")).unwrap().id
        };
        assert_eq!(id("localhost").secret, id("head").secret);
        assert_ne!(id("localhost").name, id("head").name);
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
        assert!(error("PMI_RANK=0 PMI_SIZE=4 SLURM_STEP_NUM_NODES=2").contains("NODELIST = unset"));
        assert!(error("PMI_RANK=3 PMI_SIZE=3").starts_with("PMI_RANK = 3"));
    }
}
