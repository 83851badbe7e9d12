//! Jobs over the verbs plugin, on Soft-RoCE in the guest. Its processors are emulated, so each
//! platform takes a share of the groups.
//!
//! Soft-RoCE is the kernel's RDMA card in software. No test has met a real card. Each job preloads
//! `support/verbs_spy.c`, which counts the requests that reach the card, and mocks what Soft-RoCE
//! lacks. `link::` drives the plugin alone. The choice among several cards has unit tests in
//! `plugins/verbs`, and `card.rs` has what needs the modelled card.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use rocshmem_plugin::FRAME_BYTES;

use super::{Table, failure, faults};
use crate::card::{counts, on_every_pe};
use crate::carrier::Carrier;
use crate::compile::make;
use crate::job::Job;
use crate::link;
use crate::need::Need;
use crate::outcome::Outcome;
use crate::placement::Placement;
use crate::placement::Placement::{Hosts, Isolated};
use crate::platform::Platform;
use crate::platform::Platform::{Hip7, Host};
use crate::program::Program;
use crate::settings::settings;

const ISOLATED: Placement = Isolated(3);
const TWO_BY_TWO: Placement = Hosts("aabb");
const PAIR: Placement = Hosts("ab");

/// These repeat one exchange for every type, block or graph, or move megabytes. The jobs over MPI
/// run them.
const LEFT_OUT: &str = "(C names),every_type,_and_type,typed_names,every_reduction,every_legacy,\
    every_broadcast,reductions,in_every_block,every_misalignment,floods_every,\
    _any_block,callers_on_one_team,a_replayed_reduction,graphs_,_graph_follows,may_capture_again,\
    around_the_packet_limit,_at_a_shift,no_ready_index";

pub fn add(table: &mut Table, platform: Platform) {
    match platform {
        Host => {
            table.needing(&[Need::Guest], add_link_checks);
            add_host_calls(table);
            add_model(table, platform);
            add_settings(table);
            add_failures(table);
            add_recovery(table, platform, "aabb", "get barrier wait die");
        }
        Hip7 => {
            // All of a guest's PEs poll on one processor. The jobs over MPI have the larger sizes.
            let (isolated, nodes, kernels) = match settings().all {
                true => (ISOLATED, TWO_BY_TWO, TWO_BY_TWO),
                false => (Isolated(2), Hosts("aab"), PAIR),
            };
            add_cases(table, platform, isolated, &["stream", "graph"], by_rdma);
            add_kernels(table, platform, isolated, &["query", "rma", "atomic", "wait", "network"]);
            add_cases(table, platform, nodes, &["smoke", "stream_collective"], carried);
            add_kernels(table, platform, kernels, &["kernels", "barrier", "reduce"]);
            add_kernels(table, platform, kernels, &["collective"]);
            add_device_memory(table, platform);
            if settings().all {
                add_model(table, platform);
            }
            add_recovery(table, platform, "aab", "kernel_barrier die kernel_wait");
        }
        _ => {}
    }
}

fn place(job: Job, placement: Placement) -> Job {
    Carrier::SoftRoce
        .place(job, placement)
        .set("ROCSHMEM_HEAP_SIZE", "64M")
        .set("SUITE_LEAVE_OUT", LEFT_OUT)
}

fn cases(platform: Platform, placement: Placement, groups: &[&str]) -> Job {
    place(Job::cases(platform, groups, placement.pes()), placement)
}

/// Adds a job that runs with the spy.
fn add_job(
    table: &mut Table,
    name: &str,
    job: Job,
    check: impl FnOnce(&Outcome) -> Result<()> + Send + 'static,
) {
    table.with_job(format!("verbs::{name}"), job, |job| {
        job.set("LD_PRELOAD", spy()?.display()).check(check)
    });
}

fn spy() -> Result<PathBuf> {
    let source = settings().source("support/verbs_spy.c");
    let mut command = Command::new("cc");
    command.args(["-shared", "-fPIC", "-O1", "-Wall", "-Wextra"]).arg(&source);
    make("host/verbs_spy.so", &[source], command.args(["-Wl,--no-as-needed", "-libverbs", "-ldl"]))
}

/// The job passed, and the card carried it.
fn carried(outcome: &Outcome) -> Result<()> {
    outcome.passed()?;
    on_every_pe(outcome, "frames", |frames| frames > 0)?;
    // Soft-RoCE's do not exclude the processors'.
    on_every_pe(outcome, "atomics", |atomics| atomics == 0)
}

fn by_rdma(outcome: &Outcome) -> Result<()> {
    carried(outcome)?;
    on_every_pe(outcome, "writes", |writes| writes > 0)?;
    on_every_pe(outcome, "reads", |reads| reads > 0)
}

/// In `registered_buffers`, each of the two buffers makes one write and one read.
fn from_registered_buffers(outcome: &Outcome) -> Result<()> {
    carried(outcome)?;
    on_every_pe(outcome, "writes", |writes| writes == 2)?;
    on_every_pe(outcome, "reads", |reads| reads == 2)
}

/// The runner itself, as the one PE that makes a check of `link.rs`.
pub fn link_check(name: &str) -> Job {
    let runner = std::env::current_exe().expect("the runner has a file");
    Job::new(Host, Program::At(runner), &[], 1)
        .set("SUITE_LINK", name)
        .set("SUITE_PLUGIN", settings().prefix.join("lib/librocshmem_verbs.so").display())
}

fn add_link_checks(table: &mut Table) {
    for (name, _) in link::CHECKS {
        // It takes the guest long, and the modelled card has it.
        if settings().all || name != "forty_peers_of_1024" {
            table.test(format!("verbs::link::{name}"), move || {
                link_check(name).in_guest().check(Outcome::passed_quietly)
            });
        }
    }
}

fn add_cases(
    table: &mut Table,
    platform: Platform,
    placement: Placement,
    groups: &[&str],
    check: fn(&Outcome) -> Result<()>,
) {
    let name = format!("{placement}::{}", groups.join("+"));
    add_job(table, &name, cases(platform, placement, groups), check);
}

fn add_kernels(table: &mut Table, platform: Platform, placement: Placement, groups: &[&str]) {
    let name = format!("{placement}::device::{}", groups.join("+"));
    let job = Job::new(platform, Program::Device, groups, placement.pes());
    add_job(table, &name, place(job, placement), carried);
}

fn add_model(table: &mut Table, platform: Platform) {
    let job = Job::new(platform, Program::Random, &["random_program"], 3);
    let job = place(job, Hosts("aab")).set("SUITE_SEED", settings().model_seed);
    let operations = if settings().all { 300 } else { 40 };
    add_job(table, "aab::model", job.set("SUITE_OPERATIONS", operations), carried);
}

fn add_host_calls(table: &mut Table) {
    add_cases(table, Host, ISOLATED, &["rma", "atomic", "wait", "network"], by_rdma);
    add_cases(table, Host, TWO_BY_TWO, &["collective", "team", "stream", "threads"], carried);
    let job = cases(Host, ISOLATED, &["registered_buffers"]);
    add_job(table, "registered_buffers", job, from_registered_buffers);

    let job = cases(Host, ISOLATED, &["far_atomics"]).set("SUITE_GLOBAL_ATOMICS", 1);
    add_job(table, "atomics_by_the_card", job, |outcome| {
        outcome.passed_quietly()?;
        let atomics = counts(outcome, "atomics")?;
        ensure!(atomics[1..].iter().all(|&made| made >= 40), "the card made {atomics:?} atomics");
        Ok(())
    });
}

fn add_device_memory(table: &mut Table, platform: Platform) {
    let job = cases(platform, PAIR, &["registered_buffers"]).set("ROCSHMEM_GDA_ENABLE_DMABUF", 1);
    // Soft-RoCE refuses a dma-buf.
    add_job(table, "device_memory::by_address", job.clone(), |outcome| {
        from_registered_buffers(outcome)?;
        on_every_pe(outcome, "flushes", |flushes| flushes > 0)?;
        on_every_pe(outcome, "fences", |fences| fences == 0)
    });
    // With the guard on, the card has no other way in.
    let job = job.set("SUITE_DMABUF", 1).set("STANDIN_GUARD", 1);
    add_job(table, "device_memory::by_dmabuf", job.clone(), |outcome| {
        from_registered_buffers(outcome)?;
        on_every_pe(outcome, "dmabufs", |dmabufs| dmabufs == 2)
    });
    add_job(table, "device_memory::staged", job.set("ROCSHMEM_GDA_ENABLE_DMABUF", 0), |outcome| {
        carried(outcome)?;
        ["dmabufs", "writes", "reads"]
            .iter()
            .try_for_each(|it| on_every_pe(outcome, it, |n| n == 0))
    });
}

fn add_settings(table: &mut Table) {
    let automatic = cases(Host, TWO_BY_TWO, &["smoke", "query"]).unset("ROCSHMEM_BACKEND");
    add_job(table, "automatic", automatic.set("ROCSHMEM_DEBUG_LEVEL", "info"), |outcome| {
        carried(outcome)?;
        on_every_pe(outcome, "connections", |connections| (1..=2).contains(&connections))?;
        let line = "rxe0 port 1, GID 1 (RoCE v2, 192.0.2.1), where the CPU, not the GPU, posts";
        ensure!(outcome.processes[0].stdout.contains(line), "the log should say {line:?}");
        Ok(())
    });

    let tuned = cases(Host, PAIR, &["registered_buffers"])
        .set("ROCSHMEM_HCA_LIST", "mlx5_0,rxe0:1")
        .set("ROCSHMEM_GDA_GID_INDEX", 1)
        .set("ROCSHMEM_GDA_TRAFFIC_CLASS", "0x68")
        .set("ROCSHMEM_GDA_SQ_SIZE", 2)
        .set("ROCSHMEM_GDA_PCIE_RELAXED_ORDERING", 1)
        .set("SUITE_LONGEST_MESSAGE", FRAME_BYTES);
    add_job(table, "tuned_and_cut", tuned, |outcome| {
        carried(outcome)?;
        // The frames, the workspace and three others, and two transfers of three pieces each way.
        let expected = [
            ("traffic_class", 0x68),
            ("depth", 2),
            ("relaxed", 5),
            ("longest", FRAME_BYTES),
            ("writes", 6),
            ("reads", 6),
        ];
        expected.iter().try_for_each(|&(what, value)| on_every_pe(outcome, what, |n| n == value))
    });
}

fn add_recovery(table: &mut Table, platform: Platform, hosts: &'static str, places: &'static str) {
    let (job, check) = faults::recovery::unplaced(platform, hosts, places);
    table.job("verbs::ends_job::recovery", place(job, Hosts(hosts)), check);
}

fn add_failures(table: &mut Table) {
    let killed = failure::departure(Host, 3, "kill", "barrier", "wait");
    add_job(table, "ends_job::kill", place(killed, Hosts("aab")), |o| failure::deserted(o, "kill"));

    let broken = cases(Host, PAIR, &["registered_buffers"]).set("SUITE_WRONG_KEYS", 1);
    add_job(table, "ends_job::broken_connection", broken, |outcome| {
        outcome.all_exited(1)?;
        outcome.said(&["the connection to PE", "rxe0", "access"])
    });

    let smoke = cases(Host, Hosts("aab"), &["smoke"]);
    let refusals = [
        ("card", "ROCSHMEM_USE_IB_HCA", "mlx5_7", "rxe0 port 1 is ruled out by"),
        ("gid", "ROCSHMEM_GDA_GID_INDEX", "9", "GID 1 (RoCE v2, 192.0.2.1)"),
    ];
    for (name, variable, value, tried) in refusals {
        let job = smoke.clone().set(variable, value);
        add_job(table, &format!("ends_job::wrong_{name}"), job, move |outcome| {
            outcome.all_exited(1)?;
            let explains =
                |line: &str| line.contains(tried) && line.contains(&format!("{variable}={value}"));
            let all = outcome.processes.iter().all(|pe| pe.errors().any(explains));
            ensure!(all, "every PE should say what was tried");
            Ok(())
        });
    }
}
