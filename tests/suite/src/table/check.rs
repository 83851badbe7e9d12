//! `rocshmem_info --check`, on sound machines and on broken ones.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::Table;
use super::tools::tool;
use crate::job::with_room_for;
use crate::outcome::{Ended, Status};
use crate::platform::Platform::{self, Cuda, Hip, Hip7, Host, Sim};
use crate::process::{Process, poll, unique_number};
use crate::program::comgr_cache;

/// Only a hang should reach it, however busy the machine is.
const PATIENCE: &str = "150";
const LIMIT: Duration = Duration::from_secs(450);

/// For a test that waits for a hang.
const SHORT_PATIENCE: &str = "10";

/// The damage to the link from GPU 2 to GPU 1, the operation that shows it first, what is said of
/// that, and what to look at on PCIe.
const BROKEN_LINKS: [(&str, &str, &str, &str); 7] = [
    ("loses-stores", "put", "5001 of 5001 words are wrong", "iommu=pt"),
    ("corrupts-stores", "put", "of 5001 words are wrong", "ACS"),
    ("drops-atomics", "atomics", "words are wrong", "PCIe atomics"),
    ("refused", "peer access", "does not offer", "large BAR"),
    ("unreadable", "asking about the link", "hipDeviceGetP2PAttribute failed", "rocminfo"),
    ("faults", "put", "SIGABRT", "iommu=pt"),
    ("stalls", "put", "no answer from GPU 2 in", "iommu=pt"),
];

pub fn add(table: &mut Table, platform: Platform) {
    let name = |name: &str| format!("{platform}::rocshmem_info::check::{name}");
    table.test(name("passes"), move || passes(platform));
    match platform {
        Host => {
            table.test(name("inside_a_launch"), inside_a_launch);
            table.test(name("bad_input"), bad_input);
        }
        Hip7 => {
            table.test(name("a_pe_on_each_gpu"), a_pe_on_each_gpu);
            table.test(name("gpu_that_cannot_be_used"), gpu_that_cannot_be_used);
        }
        Sim => {
            for row in BROKEN_LINKS {
                table.test(name(&format!("ends_job::link_{}", row.0)), move || broken_link(row));
            }
            table.test(name("ends_job::signal_ahead_of_its_data"), signal_ahead_of_its_data);
            table.test(name("ends_job::wrong_settings"), wrong_settings);
            table.test(name("ends_job::signals"), ended_by_signals);
        }
        Hip | Cuda => {}
    }
}

/// The tool, and a variable by which its processes can be found.
struct Check {
    command: Command,
    mark: String,
    pes: usize,
}

impl Check {
    fn new(platform: Platform, pes: Option<usize>, patience: &str) -> Result<Check> {
        let mut command = tool("rocshmem_info", &["--check", "--timeout", patience]);
        command.args(pes.map(|pes| format!("-n{pes}")));
        command.env("ROCSHMEM_PLATFORM", platform.library_name());
        command.envs(platform.hip_runtime().map(|folder| ("LD_LIBRARY_PATH", folder)));
        if platform == Sim {
            command.env("LD_PRELOAD", comgr_cache()?);
        }
        let number = unique_number().to_string();
        command.env("SUITE_CHECK", &number);
        Ok(Check { command, mark: format!("SUITE_CHECK={number}"), pes: pes.unwrap_or(8) })
    }

    fn set(mut self, name: &str, value: &str) -> Check {
        self.command.env(name, value);
        self
    }

    fn processes(&self) -> usize {
        let is_marked = |all: &Vec<u8>| all.split(|&b| b == 0).any(|it| it == self.mark.as_bytes());
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|it| fs::read(it.path().join("environ")).ok()).filter(is_marked).count()
    }

    fn exits(mut self, status: i32) -> Result<Report> {
        let run = || Process::start(&mut self.command).map(|process| process.finish(LIMIT));
        let report = Report(with_room_for(self.pes, run)?);
        report.0.exited(status).with_context(|| report.0.stdout.clone())?;
        ensure!(self.processes() == 0, "processes are left behind");
        report.has(&[if status == 0 { "Passed" } else { "The check has failed" }], 1)?;
        Ok(report)
    }
}

struct Report(Ended);

impl Report {
    fn lines_with(&self, pieces: &[&str]) -> Vec<&str> {
        self.0.stdout.lines().filter(|line| pieces.iter().all(|it| line.contains(it))).collect()
    }

    /// So many lines hold all of `pieces`.
    fn has(&self, pieces: &[&str], count: usize) -> Result<()> {
        let found = self.lines_with(pieces).len();
        ensure!(found == count, "{found} lines, not {count}, hold {pieces:?}:\n{}", self.0.stdout);
        Ok(())
    }

    fn has_passed_with(&self, pes: usize) -> Result<()> {
        let directions = pes * (pes - 1);
        self.has(&[&format!("right in {directions} of {directions} directions")], 8)?;
        self.has(&["among all PEs"], if pes > 2 { 3 } else { 0 })?;
        self.has(&[" <-> "], directions / 2)?;
        self.has(&[&format!("Passed with {pes} PEs")], 1)?;
        self.has(&["FAILED"], 0)?;
        ensure!(
            self.0.stderr.is_empty(),
            "a sound machine should get nothing on stderr: {}",
            self.0
        );
        Ok(())
    }

    /// The directions that have failed.
    fn blames(&self, expected: &str) -> Result<()> {
        let subject = |line: &str| line.split([',', ':']).next().map(str::to_owned);
        let blamed: BTreeSet<_> =
            self.lines_with(&["FAILED"]).into_iter().filter_map(subject).collect();
        let expected = BTreeSet::from([format!("FAILED {expected}")]);
        ensure!(blamed == expected, "{blamed:?}, not {expected:?}:\n{}", self.0.stdout);
        Ok(())
    }
}

fn passes(platform: Platform) -> Result<()> {
    // The simulator has 8 GPUs.
    let pes = (platform != Sim).then_some(3);
    let report = Check::new(platform, pes, PATIENCE)?.exits(0)?;
    report.has_passed_with(pes.unwrap_or(8))?;
    for protocol in ["in packets", "staged", "direct all-reduce"] {
        report.has(&[protocol, "right in"], usize::from(platform != Host))?;
    }
    if platform == Sim {
        report.has(&[" <-> ", "xGMI", "unknown"], 28)?;
        return report.has(&["GB/s"], 0).and(report.has(&[" us "], 0));
    }
    for line in report.lines_with(&[" <-> "]) {
        let words: Vec<_> = line.split_whitespace().collect();
        let figures = words.windows(2).filter(|pair| ["us", "GB/s"].contains(&pair[1]));
        let figures: Vec<f64> = figures.map(|pair| pair[0].parse()).collect::<Result<_, _>>()?;
        ensure!(figures.len() >= 3 && figures.iter().all(|it| it.is_finite()), "in {line:?}");
    }
    Ok(())
}

/// Neither the launcher's job nor the settings for a network are the check's.
fn inside_a_launch() -> Result<()> {
    let mut check = Check::new(Host, None, PATIENCE)?;
    check.command.envs([
        ("RANK", "1"),
        ("WORLD_SIZE", "2"),
        ("MASTER_ADDR", "127.0.0.1"),
        ("MASTER_PORT", "1"),
        ("OMPI_COMM_WORLD_RANK", "3"),
        ("OMPI_COMM_WORLD_SIZE", "5"),
        ("ROCSHMEM_HEAP_SIZE", "1M"),
        ("ROCSHMEM_BACKEND", "gda"),
        ("ROCSHMEM_DISABLE_MIXED_IPC", "1"),
    ]);
    Check { pes: 2, ..check }.exits(0)?.has_passed_with(2)
}

fn bad_input() -> Result<()> {
    for (arguments, named) in [
        (["-n", "1"], "2..=64"),
        (["-n", "65"], "2..=64"),
        (["--timeout", "soon"], "--timeout"),
        (["--env:all", "-n2"], "--env:all"),
    ] {
        let ended = super::tools::run(tool("rocshmem_info", &["--check"]).args(arguments))?;
        ended.exited(2)?;
        ensure!(ended.stderr.contains(named), "{arguments:?} should name {named}: {ended}");
    }
    let check = Check::new(Host, Some(2), PATIENCE)?.set("ROCSHMEM_PLATFORM", "rocm");
    check.exits(1)?.has(&["FAILED", "ROCSHMEM_PLATFORM=rocm"], 1)
}

fn a_pe_on_each_gpu() -> Result<()> {
    let check = Check::new(Hip7, None, PATIENCE)?.set("STANDIN_DEVICES", "4");
    let report = Check { pes: 4, ..check }.set("STANDIN_GUARD", "1").exits(0)?;
    report.has_passed_with(4)?;
    report.has(&["GPU 1 <-> GPU 3"], 1)?;
    report.has(&["on 4 GPUs"], 1)
}

fn gpu_that_cannot_be_used() -> Result<()> {
    let check = || Check::new(Hip7, Some(2), PATIENCE);
    let mut hidden = check()?.set("STANDIN_DEVICES", "0").set("HIP_VISIBLE_DEVICES", "9");
    hidden.command.env_remove("ROCSHMEM_PLATFORM").env("CUDA_VISIBLE_DEVICES", "");
    let report = hidden.exits(1)?;
    report.has(&["FAILED to find a GPU through hip"], 1)?;
    report.has(&["- HIP_VISIBLE_DEVICES=9"], 1)?;
    let report = check()?.set("STANDIN_ARCH", "gfx900").exits(1)?;
    report.has(&["GPU 0", "ROCSHMEM_GPU_TARGETS=gfx900"], 1)?;
    // The stand-in aborts on a setting that it cannot read.
    let report = check()?.set("STANDIN_GUARD", "maybe").exits(1)?;
    report.has(&["looking for GPUs", "SIGABRT"], 1)?;
    report.has(&["- ", "rocminfo"], 1)
}

fn broken_link((damage, operation, said, advice): (&str, &str, &str, &str)) -> Result<()> {
    let patience = if damage == "stalls" { SHORT_PATIENCE } else { PATIENCE };
    let check = Check::new(Sim, Some(4), patience)?.set("SIM_LINKS", "pcie");
    let report = check.set("SIM_BROKEN_LINK", &format!("2,1,{damage}")).exits(1)?;
    report.blames("GPU 2 -> GPU 1")?;
    report.has(&[&format!("GPU 1, {operation}: "), said], 1)?;
    for other in ["iommu=pt", "ACS", "PCIe atomics", "large BAR", "rocminfo"] {
        let fits = other == advice || (operation == "put" && ["iommu=pt", "ACS"].contains(&other));
        report.has(&["- ", other], fits.into())?;
    }
    Ok(())
}

/// Puts and atomics arrive, but the GPUs do not wait for their stores before a signal.
fn signal_ahead_of_its_data() -> Result<()> {
    let check = Check::new(Sim, Some(6), PATIENCE)?.set("SIM_DROP", "wait");
    let report = check.set("ROCSHMEM_HEAP_ALLOCATOR_TYPE", "finegrained").exits(1)?;
    report.has(&["atomics", "right in 30 of 30 directions"], 1)?;
    let caught = report.lines_with(&["FAILED", "put with a signal", "words are wrong"]);
    ensure!(!caught.is_empty(), "no signal is blamed:\n{}", report.0.stdout);
    Ok(())
}

fn wrong_settings() -> Result<()> {
    let check = || Check::new(Sim, Some(2), PATIENCE);
    let report = check()?.set("SIM_IPC", "dmabuf").exits(1)?;
    report.has(&["FAILED init", "HSA_ENABLE_IPC_MODE_LEGACY=0"], 1)?;
    let coarse = Check::new(Sim, Some(2), SHORT_PATIENCE)?;
    let report = coarse.set("ROCSHMEM_HEAP_ALLOCATOR_TYPE", "coarsegrained").exits(1)?;
    report.has(&["- ROCSHMEM_HEAP_ALLOCATOR_TYPE=coarsegrained"], 1)?;
    let report = check()?.set("SIM_LINKS", "pcie-no-atomics").exits(1)?;
    report.has(&["FAILED", "atomics: the runtime does not offer"], 2)?;
    report.has(&["- PCIe atomics"], 1)
}

/// The link stalls, so the PEs would stay for ever.
fn ended_by_signals() -> Result<()> {
    for signal in [libc::SIGINT, libc::SIGKILL] {
        let mut check = Check::new(Sim, Some(2), PATIENCE)?.set("SIM_BROKEN_LINK", "0,1,stalls");
        let mut process = Process::start(&mut check.command)?;
        ensure!(poll(LIMIT, || check.processes() == 3), "the PEs have not started");
        process.signal(signal);
        let ended = process.finish(LIMIT);
        ensure!(ended.status == Status::Signal(signal), "it should end by the signal: {ended}");
        ensure!(!ended.stdout.contains("FAILED"), "nothing has failed: {ended}");
        // A tool that is killed cannot wait for them.
        let grace = if signal == libc::SIGKILL { Duration::from_secs(20) } else { Duration::ZERO };
        ensure!(poll(grace, || check.processes() == 0), "processes are left behind");
    }
    Ok(())
}
