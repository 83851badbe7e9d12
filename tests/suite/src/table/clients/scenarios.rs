//! What each client does at run time, with the variables and the launcher that it uses.

use anyhow::{Result, ensure};

use super::client::{
    Client, DEEP_EP, PRIMUS_TURBO, PYTORCH, RCCL, RCCL_DEVICE_LINKER, ROCSHMEM4PY, SEISSOL,
    TRANSFORMER_ENGINE, TRITON_DISTRIBUTED, loaded, portable,
};
use super::{install, tree};
use crate::card;
use crate::carrier::Carrier;
use crate::job::Job;
use crate::launcher::Launcher;
use crate::outcome::Outcome;
use crate::placement::Placement::Hosts;
use crate::platform::Platform::{self, Cuda, Hip, Sim};
use crate::settings::settings;
use crate::table::Table;

/// Says which builds of a client can run a scenario.
#[derive(Clone, Copy, PartialEq)]
enum Needs {
    HostCalls,
    /// The stand-in runs them too, compiled again for the CPU.
    Kernels,
    /// It is about the client's own way to link, or its source is in no other build.
    OwnFlags,
}

use Needs::{HostCalls, Kernels, OwnFlags};

struct Scenarios<'a> {
    table: &'a mut Table,
    platform: Platform,
    client: &'static Client,
}

pub fn add(table: &mut Table, platform: Platform) {
    let few = settings().few_pes();
    let mut all = Scenarios { table, platform, client: &DEEP_EP };

    let pool = |size| move |job: Job| Ok(job.set("ROCSHMEM_MAX_NUM_CONTEXTS", size));
    all.add(HostCalls, "starts_with_a_large_heap_and_pool", few, move |job| {
        pool(144)(job.set("ROCSHMEM_HEAP_SIZE", "2147483648"))
    });
    if platform == Sim {
        all.add(HostCalls, "eight_jobs_share_a_machine", 16, Ok);
    }
    all.add(OwnFlags, "shares_the_job_of_a_preloaded_library", few, |job| {
        Ok(job.set("LD_PRELOAD", install::prefix()?.join("lib/librocshmem.so").display()))
    });
    let node = if platform == Sim { 8 } else { few };
    all.add(Kernels, "another_wave_raises_the_flag", node, pool(144));
    all.add(Kernels, "an_atomic_follows_a_put", few, pool(64));
    all.add(Kernels, "no_side_makes_a_fence", few, Ok);
    // The modelled card cannot reach a real GPU's memory.
    let card = (!platform.is_real_gpu()).then_some(Carrier::Card(card::THOR));
    for carrier in [Carrier::Ofi].into_iter().chain(card) {
        all.across(carrier, "no_side_makes_a_fence");
    }
    all.add(Kernels, "goes_on_with_the_invalid_context", 2, pool(1));
    all.add(Kernels, "references_reach_device_functions", few + 2, Ok);

    all.client = &PRIMUS_TURBO;
    all.under(Launcher::None, HostCalls, "ranks_make_unused_ids_and_come_late", few, Ok);
    all.add(HostCalls, "reads_the_context_and_finds_its_node", few, Ok);
    all.add(Kernels, "kernels_use_contexts_from_the_host", few, Ok);

    all.client = &PYTORCH;
    all.add(HostCalls, "stream_calls_work_in_place_on_a_lazy_team", few, Ok);
    all.add(Kernels, "kernels_take_teams_from_the_host", few, Ok);
    if platform.arch().starts_with("gfx") {
        all.add(OwnFlags, "initialises_a_module_of_bitcode", 2, |job| {
            let module = tree::triton_module(job.platform)?;
            Ok(job.set("SUITE_MODULE", module.display()))
        });
    }

    all.client = &RCCL;
    all.add(HostCalls, "each_communicator_starts_the_library", few, |job| {
        Ok(job.set("ROCSHMEM_HEAP_SIZE", 5 << 28))
    });
    all.add(Kernels, "one_block_of_several_makes_the_all_to_all", few, |job| {
        Ok(job.unset("ROCSHMEM_HEAP_SIZE"))
    });

    all.client = &RCCL_DEVICE_LINKER;
    if platform.arch().starts_with("gfx") {
        all.add(OwnFlags, "a_function_of_another_file_makes_the_all_to_all", few, Ok);
    }

    all.client = &TRITON_DISTRIBUTED;
    let backend =
        |job: Job| Ok(job.set("ROCSHMEM_BACKEND", "IPC").set("ROCSHMEM_GDA_PROVIDER", "mlx5"));
    all.add(HostCalls, "copies_through_peer_pointers", few, backend);
    all.add(Kernels, "sets_only_the_first_word_of_the_context", few, backend);

    all.client = &TRANSFORMER_ENGINE;
    all.under(Launcher::Mpirun, HostCalls, "starts_with_no_communicator", few, Ok);
    all.add(Kernels, "one_thread_puts_and_signals", few, Ok);

    all.client = &ROCSHMEM4PY;
    all.add(OwnFlags, "passes_teams_as_integers", few, Ok);
    all.under(Launcher::None, OwnFlags, "passes_teams_as_integers", 1, Ok);

    all.client = &SEISSOL;
    all.under(Launcher::Mpirun, OwnFlags, "exchanges_halos_in_its_own_communicator", few, Ok);

    if has_own_flags(platform) {
        let mut job = DEEP_EP.job(platform, "beside_another_library", few);
        job.arguments.extend(PYTORCH.job(platform, "beside_another_library", few).arguments);
        let needs = [&install::NEEDS, DEEP_EP.needs, PYTORCH.needs].concat();
        table.needing(&needs, |table| {
            table.with_job("clients::two_libraries_in_a_process_keep_their_own_jobs", job, |job| {
                loaded(job, &[&DEEP_EP, &PYTORCH])?.check(both_passed)
            })
        });
    }
}

/// Whether the platform runs what hipcc builds.
fn has_own_flags(platform: Platform) -> bool {
    matches!(platform, Sim | Hip)
}

impl Scenarios<'_> {
    fn add(
        &mut self,
        needs: Needs,
        name: &str,
        pes: usize,
        prepare: impl FnOnce(Job) -> Result<Job> + Send + 'static,
    ) {
        self.under(Launcher::Torchrun, needs, name, pes, prepare);
    }

    fn under(
        &mut self,
        launcher: Launcher,
        needs: Needs,
        name: &str,
        pes: usize,
        prepare: impl FnOnce(Job) -> Result<Job> + Send + 'static,
    ) {
        let job = self.client.job(self.platform, name, pes).under(launcher);
        self.with_job(needs, name, job, prepare);
    }

    /// A scenario with kernels, on two nodes.
    fn across(&mut self, carrier: Carrier, name: &str) {
        let nodes = Hosts("aab");
        let job = carrier.place(self.client.job(self.platform, name, nodes.pes()), nodes);
        self.with_job(Kernels, &format!("{name}::{carrier}::{nodes}"), job, |job| {
            // An embedded archive finds the plugins by it.
            Ok(job.set("ROCSHMEM_DIR", settings().prefix.display()))
        });
    }

    fn with_job(
        &mut self,
        needs: Needs,
        name: &str,
        job: Job,
        prepare: impl FnOnce(Job) -> Result<Job> + Send + 'static,
    ) {
        let Scenarios { platform, client, .. } = *self;
        let as_built = has_own_flags(platform);
        if !(as_built || needs == Kernels || needs == HostCalls && platform == Cuda) {
            return;
        }
        let run = move |job| {
            let job = if as_built { loaded(job, &[client]) } else { portable(job) };
            let job = prepare(job?)?;
            // MPI may warn of this machine's network.
            let under_mpi = [&TRANSFORMER_ENGINE, &SEISSOL].iter().any(|it| it.name == client.name);
            job.check(if under_mpi { Outcome::passed } else { Outcome::passed_quietly })
        };
        let tools = if as_built { [&install::NEEDS, client.needs].concat() } else { Vec::new() };
        let name = format!("clients::{}::{name}", client.name);
        self.table.needing(&tools, |table| table.with_job(name, job, run));
    }
}

fn both_passed(outcome: &Outcome) -> Result<()> {
    outcome.all_exited(0)?;
    let twice = outcome.processes.iter().all(|pe| pe.stdout.matches(" passed\n").count() == 2);
    ensure!(twice, "not every library reached its end");
    Ok(())
}
