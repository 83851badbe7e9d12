//! What `rocshmem_info` says of machines that the stand-in plays, and init on the same machines.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::Table;
use super::tools::{run, tool};
use crate::job::Job;
use crate::launcher::Mpi;
use crate::need::Need;
use crate::outcome::Outcome;
use crate::platform::Platform;
use crate::process::{Scratch, output_of};

/// Takes the folder of a stand-in.
type Test = fn(&Path) -> Result<()>;

pub fn add(table: &mut Table, platform: Platform) {
    let Some(runtime) = platform.hip_runtime().filter(|_| platform.is_standin()) else { return };
    let tests: [(&str, Test); 8] = [
        ("several_devices", several_devices),
        ("no_peer_access", no_peer_access),
        ("no_device", no_device),
        ("unsupported_architecture", unsupported_architecture),
        ("mpi", mpi),
        ("plugins", plugins),
        ("settings", settings),
        ("broken_runtime", broken_runtime),
    ];
    for (name, test) in tests {
        let runtime = runtime.clone();
        let mpi = (name == "mpi").then_some(Need::Launcher(Mpi::OpenMpi));
        table.needing(&[&[Need::EveryPlugin], mpi.as_slice()].concat(), |table| {
            table.test(format!("{platform}::rocshmem_info::{name}"), move || test(&runtime));
        });
    }

    // PE n takes device n, and only devices 0 to 2 reach each other.
    let job = |pes| {
        Job::cases(platform, &["smoke"], pes).set("STANDIN_DEVICES", 5).set("STANDIN_ISLAND", 3)
    };
    table.job("peer_access::among_some", job(3), Outcome::passed_quietly);
    table.job("peer_access::ends_job::lacking", job(4), |outcome| {
        outcome
            .died_saying(&["on PE 0", "0000:01:00.0 has no peer access to PE 3's at 0000:04"])?;
        let all = outcome.processes.iter().all(|pe| pe.stderr.contains("no peer access"));
        ensure!(all, "every PE should say why");
        Ok(())
    });
}

struct Report(String);

impl Report {
    fn of(runtime: &Path, variables: &[(&str, &str)]) -> Result<Report> {
        let mut command = tool("rocshmem_info", &[]);
        command.env("LD_LIBRARY_PATH", runtime).env("CUDA_VISIBLE_DEVICES", "");
        let ended = run(command.envs(variables.iter().copied()))?;
        ended.exited(0)?;
        ensure!(ended.stdout.contains("Environment Variables"), "the output is cut short: {ended}");
        Ok(Report(ended.stdout))
    }

    /// The values of the rows called `name` in a block, each joined with its continuations.
    fn values(&self, title: &str, name: &str) -> Result<Vec<String>> {
        let mut lines = self.0.lines();
        lines.find(|line| line.trim_matches(['#', ' ']) == title).context("no such block")?;
        let rows = lines.skip(1).map_while(|line| line.strip_prefix("# ")?.split_once(": "));
        let (mut values, mut current) = (Vec::<String>::new(), "");
        for (label, value) in rows.map(|(l, value)| (l.trim(), value.trim_end_matches(['#', ' '])))
        {
            match values.last_mut() {
                Some(last) if label.is_empty() && current == name => last.extend([" ", value]),
                _ if label == name => values.push(value.to_owned()),
                _ => {}
            }
            current = if label.is_empty() { current } else { label };
        }
        Ok(values)
    }

    /// There is one such row for each of `wanted`, and it holds that text.
    fn has(&self, title: &str, name: &str, wanted: &[&str]) -> Result<()> {
        let values = self.values(title, name).unwrap_or_default();
        let all = values.iter().zip(wanted).all(|(value, wanted)| value.contains(wanted));
        ensure!(all && values.len() == wanted.len(), "{name} is not {wanted:?} in:\n{}", self.0);
        Ok(())
    }

    fn selects(&self, wanted: &str) -> Result<()> {
        let found = self.values("Platforms", "Selected")?;
        ensure!(found == [wanted], "{wanted:?} is not selected in:\n{}", self.0);
        Ok(())
    }
}

fn several_devices(runtime: &Path) -> Result<()> {
    let report = Report::of(runtime, &[("STANDIN_DEVICES", "3"), ("STANDIN_ARCH", "gfx942")])?;
    report.selects("hip")?;
    report.has("rocSHMEM Info", "System Arch", &["gfx942"])?;
    report.has("rocSHMEM Info", "System Arch is supported", &["Yes"])?;
    report.has("Platforms", "host", &["passed over: hip comes first"])?;
    report.has("Devices (hip)", "Device 2", &["CPU stand-in for gfx942"])?;
    report.has("Devices (hip)", "Architecture", &["gfx942"; 3])?;
    report.has("Devices (hip)", "Memory", &["65536 MiB"; 3])?;
    report.has("Devices (hip)", "Bus ID", &["0000:01:00.0", "0000:02:00.0", "0000:03:00.0"])?;
    report.has("Devices (hip)", "Supported", &["Yes"; 3])?;
    report.has("Peer Access (hip)", "From Device 1", &["Y  -  Y"])?;
    report.has("Peer Access (hip)", "Note", &[])?;
    report.has("Backends", "gda", &["posted by the CPU"])
}

fn plugins(runtime: &Path) -> Result<()> {
    let files = [
        "librocshmem_mpi_mpich.so",
        "librocshmem_mpi_openmpi.so",
        "librocshmem_ofi.so",
        "librocshmem_verbs.so",
    ];
    let installed = Report::of(runtime, &[])?;
    installed.has("Backends", "Plugin", &files)?;
    installed.has("Backends", "ofi", &["libfabric"])?;

    let scratch = Scratch::new()?;
    fs::write(scratch.path.join(files[0]), "")?;
    let folder = scratch.path.display().to_string();
    let with = |backend| {
        Report::of(runtime, &[("ROCSHMEM_PLUGIN_PATH", &folder), ("ROCSHMEM_BACKEND", backend)])
    };
    ensure!(with("ro")?.values("Backends", "Selected")? == ["ro"], "ro has a plugin");
    let report = with("gda")?;
    report.has("Backends", "Plugin", &files[..1])?;
    report.has("Backends", "gda", &["unavailable"])?;
    report.has("Backends", "ofi", &["unavailable"])?;
    report.has("Backends", "Selected", &["gda, but init fails"])
}

fn mpi(_: &Path) -> Result<()> {
    let folders = output_of(Command::new(Mpi::OpenMpi.tool("mpicc")).arg("--showme:libdirs"))?;
    let folders = folders.split_whitespace().collect::<Vec<_>>().join(":");
    Report::of(Path::new(&folders), &[])?.has("MPI", "libmpi.so", &["with Open MPI's handles"])
}

fn no_peer_access(runtime: &Path) -> Result<()> {
    let report = Report::of(runtime, &[("STANDIN_DEVICES", "3"), ("STANDIN_ISLAND", "2")])?;
    for (device, row) in ["-  Y  N", "Y  -  N", "N  N  -"].into_iter().enumerate() {
        report.has("Peer Access (hip)", &format!("From Device {device}"), &[row])?;
    }
    report.has("Peer Access (hip)", "Note", &["marked N"])
}

fn no_device(runtime: &Path) -> Result<()> {
    let report = Report::of(runtime, &[("STANDIN_DEVICES", "0")])?;
    report.selects("host")?;
    report.has("rocSHMEM Info", "System Arch", &["none"])?;
    report.has("Platforms", "hip", &["finds no device"])?;
    report.has("Devices (hip)", "Device 0", &[])?;
    let forced = Report::of(runtime, &[("STANDIN_DEVICES", "0"), ("ROCSHMEM_PLATFORM", "hip")])?;
    forced.selects("hip, but init fails: it is unavailable")
}

fn unsupported_architecture(runtime: &Path) -> Result<()> {
    let report = Report::of(runtime, &[("STANDIN_ARCH", "gfx900")])?;
    report.selects("hip, but init fails: no device is supported")?;
    report.has("rocSHMEM Info", "System Arch is supported", &["No"])?;
    report.has("Devices (hip)", "Supported", &["ROCSHMEM_GPU_TARGETS=gfx900"])
}

fn settings(runtime: &Path) -> Result<()> {
    let report = Report::of(
        runtime,
        &[
            ("ROCSHMEM_PLATFORM", "host"),
            ("ROCSHMEM_BACKEND", "ro"),
            ("ROCSHMEM_PLUGIN_PATH", &runtime.display().to_string()),
        ],
    )?;
    report.selects("host")?;
    report.has("Platforms", "hip", &["passed over: ROCSHMEM_PLATFORM=host"])?;
    report.has("Backends", "Selected", &["ro, but init fails"])
}

fn broken_runtime(runtime: &Path) -> Result<()> {
    // The stand-in aborts on a setting that it cannot read.
    let aborted = Report::of(runtime, &[("STANDIN_GUARD", "maybe")])?;
    aborted.has("rocSHMEM Info", "Version", &["3.9.0"])?;
    aborted.has("Platforms", "Unknown", &["SIGABRT"])?;

    let scratch = Scratch::new()?;
    for file in ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so", "libmpi.so"] {
        fs::write(scratch.path.join(file), "damaged")?;
    }
    let damaged = Report::of(&scratch.path, &[("ROCM_PATH", &scratch.path.display().to_string())])?;
    damaged.has("Platforms", "hip", &["libamdhip64.so.7: file too short"])?;
    damaged.has("MPI", "libmpi.so", &["file too short"])
}
