//! A job: one program, started as several PEs.
//!
//! A failure prints the job's variables, its command line and each PE's last output. A program
//! whose own check fails exits with status 99. Outside a `Cluster`, a job opens no port but on
//! loopback. On the stand-in, jobs of up to 3 PEs have their device memory hidden from the CPU.

use std::net::{Ipv4Addr, TcpListener};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Result, anyhow};

use crate::card;
use crate::cluster::Cluster;
use crate::guest;
use crate::launcher::{Identity, Launcher};
use crate::need::Need;
use crate::outcome::{Outcome, Status};
use crate::platform::Platform;
use crate::process::{Process, Scratch, Slots, clean_command, poll, unique_number};
use crate::program::{Program, comgr_cache};
use crate::records;
use crate::settings::settings;
use crate::valgrind::{Reports, SLOWDOWN};

/// Only a hang should reach these, however busy the machine is.
const TIME_LIMIT: Duration = Duration::from_secs(150);
const LIMIT_AFTER_A_FAILURE: Duration = Duration::from_secs(20);

/// Its GPUs hand over to each other thousands of times, each time behind whatever else is running.
const SIMULATOR_SLOWDOWN: u32 = 3;

/// Bounds the memory in use, and the number of processes that share a GPU.
static RUNNING_PES: Slots = Slots::new(16);

/// For PEs that are no `Job`'s.
pub fn with_room_for<T>(pes: usize, work: impl FnOnce() -> T) -> T {
    RUNNING_PES.with(pes, work)
}

type Action = dyn Fn(&mut [Process]) + Send + Sync;

#[derive(Clone)]
pub struct Job {
    pub platform: Platform,
    pub program: Program,
    pub arguments: Vec<String>,
    pub pes: usize,
    launcher: Launcher,
    /// An outer launcher, whose variables describe another job.
    outer: Launcher,
    /// Later entries win, and `None` unsets.
    variables: Vec<(String, Option<String>)>,
    /// Those of single PEs, which win over the others.
    own_variables: Vec<(usize, String, String)>,
    valgrind: bool,
    alone: bool,
    sleeps: bool,
    in_guest: bool,
    /// The PEs on each host of a `Cluster`, if the job runs in one.
    hosts: Option<&'static [usize]>,
    meanwhile: Option<Arc<Action>>,
}

impl Job {
    pub fn new(platform: Platform, program: Program, arguments: &[&str], pes: usize) -> Job {
        let job = Job {
            platform,
            program,
            arguments: arguments.iter().map(|&argument| argument.into()).collect(),
            pes,
            launcher: Launcher::Torchrun,
            outer: Launcher::None,
            variables: Vec::new(),
            own_variables: Vec::new(),
            valgrind: settings().valgrind && platform == Platform::Host,
            alone: false,
            sleeps: false,
            in_guest: false,
            hosts: None,
            meanwhile: None,
        };
        // The guard's cost grows with the memory mapped, and larger jobs run the same code.
        let guard = u8::from(pes <= 3);
        job.set("ROCSHMEM_PLATFORM", platform.library_name())
            .set("ROCSHMEM_HEAP_SIZE", "256M")
            .set("ROCSHMEM_BOOTSTRAP_SOCKET_IFNAME", "lo")
            .set("FI_PROVIDER", "tcp")
            .set("STANDIN_GUARD", guard)
    }

    /// Groups of cases, or one scenario, of the `cases` program.
    pub fn cases(platform: Platform, groups: &[&str], pes: usize) -> Job {
        Job::new(platform, Program::Cases, groups, pes)
    }

    pub fn set(mut self, name: &str, value: impl ToString) -> Job {
        self.variables.push((name.into(), Some(value.to_string())));
        self
    }

    /// For a job whose PEs the runner starts itself.
    pub fn set_on(mut self, pe: usize, name: &str, value: impl ToString) -> Job {
        self.own_variables.push((pe, name.into(), value.to_string()));
        self
    }

    pub fn unset(mut self, name: &str) -> Job {
        self.variables.push((name.into(), None));
        self
    }

    pub fn under(self, launcher: Launcher) -> Job {
        Job { launcher, ..self }
    }

    pub fn inside(self, outer: Launcher) -> Job {
        Job { outer, ..self }
    }

    /// Overrides `ROCSHMEM_TEST_VALGRIND`.
    pub fn valgrind(self, valgrind: bool) -> Job {
        Job { valgrind, ..self }
    }

    /// No other job runs meanwhile, since this one needs much memory.
    pub fn alone(self) -> Job {
        Job { alone: true, ..self }
    }

    /// It is small and mostly sleeps, so without a real GPU it need not wait for room.
    pub fn sleeps(self) -> Job {
        Job { sleeps: true, ..self }
    }

    /// Runs in the virtual machine that has a Soft-RoCE card.
    pub fn in_guest(self) -> Job {
        Job { in_guest: true, valgrind: false, ..self }
    }

    /// Runs in a `Cluster` with so many PEs on each host.
    pub fn across(self, hosts: &'static [usize]) -> Job {
        Job { hosts: Some(hosts), ..self }.set("ROCSHMEM_BOOTSTRAP_SOCKET_IFNAME", "data")
    }

    /// `action` gets the job's processes once all have been started.
    pub fn meanwhile(self, action: impl Fn(&mut [Process]) + Send + Sync + 'static) -> Job {
        Job { meanwhile: Some(Arc::new(action)), ..self }
    }

    fn is_on_the_card(&self) -> bool {
        self.variables.iter().any(|(name, _)| name == card::TRAITS)
    }

    pub fn needs(&self) -> Vec<Need> {
        let backend = self.variables.iter().rfind(|(name, _)| name == "ROCSHMEM_BACKEND");
        let backend = backend.map(|(_, value)| value.as_deref());
        let chooses_a_plugin = match backend {
            Some(Some("ro")) => !matches!(self.launcher, Launcher::Recorded(_)),
            Some(Some("gda")) => !self.in_guest && !self.is_on_the_card(),
            Some(Some("IPC" | "ofi")) => false,
            Some(_) => true,
            None => self.hosts.is_some(),
        };
        let own = [
            (self.valgrind, Need::Valgrind),
            (self.in_guest, Need::Guest),
            (self.is_on_the_card(), Need::Card),
            (self.hosts.is_some(), Need::Namespaces),
            (self.program.includes_mpi(self.platform), Need::MpiHeaders),
            (backend == Some(Some("ofi")), Need::Libfabric),
            (chooses_a_plugin, Need::EveryPlugin),
        ];
        let own = own.into_iter().filter_map(|(applies, need)| applies.then_some(need));
        self.platform.needs().iter().copied().chain(self.launcher.needs()).chain(own).collect()
    }

    /// Runs the job; a failure of `check` comes back with every process's status and last output.
    pub fn check(&self, check: impl FnOnce(&Outcome) -> Result<()>) -> Result<()> {
        self.needs().into_iter().try_for_each(Need::require)?;
        let program = self.program.build(self.platform)?;
        let demand = match self.platform {
            _ if self.alone => usize::MAX,
            platform if self.sleeps && !platform.is_real_gpu() => 0,
            // MPS runs out of hardware queues before it has 16 clients with 8 each.
            // A PE that has a network is two of them.
            Platform::Cuda if self.variables.iter().any(|(name, _)| name == "ROCSHMEM_BACKEND") => {
                self.pes * 3
            }
            Platform::Cuda => self.pes * 3 / 2,
            _ => self.pes,
        };
        let reports = self.valgrind.then(Reports::new).transpose()?;
        let (job, started) = match &reports {
            Some(reports) => reports.wrap(self.clone(), &program),
            None => (self.clone(), program.clone()),
        };
        let outcome = RUNNING_PES.with(demand, || job.run(&started))?;
        let clean = reports.iter().try_for_each(Reports::are_clean);
        clean.and_then(|()| check(&outcome)).map_err(|error| {
            let variables = self.variables.iter();
            let set =
                variables.filter_map(|(name, value)| Some(format!("{name}={} ", value.as_ref()?)));
            let own = self.own_variables.iter();
            let set = set.chain(own.map(|(pe, name, value)| format!("(PE {pe}: {name}={value}) ")));
            let (set, arguments) = (set.collect::<String>(), self.arguments.join(" "));
            anyhow!("{error:#}\n  {set}{} {arguments}\n{outcome}", program.display())
        })
    }

    fn run(&self, program: &std::path::Path) -> Result<Outcome> {
        let (folder, temporary, records) = (Scratch::new()?, Scratch::new()?, Scratch::new()?);
        // torchrun's store holds this port too, so the library must not need it.
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let identity = Identity { number: unique_number(), port: port.local_addr()?.port() };

        let cluster = self.hosts.map(Cluster::new).transpose()?;
        let mut commands = match self.launcher.command(self.pes, program, cluster.as_ref()) {
            Some(launcher) => vec![launcher],
            None => (0..self.pes)
                .map(|pe| {
                    let mut command = clean_command(program);
                    command.envs(self.outer.variables(&identity, 0, 1));
                    command.envs(self.launcher.variables(&identity, pe, self.pes));
                    command.env("SUITE_RANK_VARIABLE", "SUITE_RANK");
                    command.env("SUITE_RANK", pe.to_string()).env("TMPDIR", &temporary.path);
                    command
                })
                .collect(),
        };
        if self.in_guest {
            commands.iter_mut().try_for_each(|command| self.prepare(command))?;
            return guest::run(&commands);
        }
        let mut processes = Vec::new();
        for (pe, mut command) in commands.into_iter().enumerate() {
            // Two `mpirun`s that share this folder race to make and remove it.
            if cluster.is_none() {
                command.env("OMPI_MCA_orte_tmpdir_base", &records.path);
            }
            cluster.iter().try_for_each(|cluster| cluster.admit(&mut command, pe))?;
            self.prepare(&mut command)?;
            let own = self.own_variables.iter().filter(|it| it.0 == pe);
            command.envs(own.map(|(_, name, value)| (name, value)));
            command.env("SUITE_RECORDS", &records.path);
            processes.push(Process::start(command.env("SUITE_FOLDER", &folder.path))?);
        }
        self.meanwhile.iter().for_each(|action| action(&mut processes));

        let failed = |process: &mut Process| process.status().is_some_and(|s| s != Status::Exit(0));
        let all_ended = |all: &mut [Process]| all.iter_mut().all(|one| one.status().is_some());
        let failed_on_record =
            |pe| records::status(&records.path, pe).is_some_and(|s| s != Status::Exit(0));
        let slowdown = match self.platform {
            _ if self.valgrind => SLOWDOWN,
            Platform::Sim => SIMULATOR_SLOWDOWN,
            _ => 1,
        };
        poll(TIME_LIMIT * slowdown, || {
            all_ended(&mut processes)
                || processes.iter_mut().any(failed)
                || (0..self.pes).any(failed_on_record)
        });
        let (failed_at, mut aftermath) = (Instant::now(), Duration::ZERO);
        poll(LIMIT_AFTER_A_FAILURE * slowdown, || {
            if (0..self.pes).any(|pe| records::status(&records.path, pe).is_none()) {
                aftermath = failed_at.elapsed();
            }
            all_ended(&mut processes)
        });
        let recorded = matches!(self.launcher, Launcher::Recorded(_))
            .then(|| (0..self.pes).map(|pe| records::ended(&records.path, pe)).collect());
        // Ending a hung PE may end the others, which must not count as ending by themselves.
        let statuses: Vec<_> = processes.iter_mut().map(Process::status).collect();
        let ended = processes.into_iter().zip(statuses).map(|(process, status)| {
            let mut ended = process.finish(Duration::ZERO);
            ended.status = status.unwrap_or(Status::Hung);
            ended
        });
        let mut started: Vec<_> = ended.collect();
        let launcher = recorded.as_ref().and_then(|_| started.pop());
        let processes = recorded.unwrap_or(started);
        let litter = fs::read_dir(&temporary.path)?.flatten();
        let litter = litter.map(|entry| entry.file_name().display().to_string()).collect();
        Ok(Outcome { pes: self.pes, processes, launcher, litter, aftermath })
    }

    fn prepare(&self, command: &mut Command) -> Result<()> {
        command.args(&self.arguments).env("SUITE_PES", self.pes.to_string());
        if let Some(runtime) = self.platform.hip_runtime() {
            let inherited = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
            let inherited = env::split_paths(&inherited).filter(|path| path.is_absolute());
            command
                .env("LD_LIBRARY_PATH", env::join_paths([runtime].into_iter().chain(inherited))?);
        }
        command.envs(settings().all.then_some(("SUITE_ALL", "1")));
        let cache = (self.platform == Platform::Sim).then(comgr_cache);
        let preloaded = cache.into_iter().chain(self.is_on_the_card().then(card::library));
        let preloaded = env::join_paths(preloaded.collect::<Result<Vec<_>>>()?)?;
        if !preloaded.is_empty() {
            // The second is for `pe.sh`.
            command.env("LD_PRELOAD", &preloaded).env("SUITE_PRELOAD", &preloaded);
        }
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        Ok(())
    }
}
