//! What shows a program's calls: the API log, rocprofiler, ranges and the totals of bytes.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use super::Table;
use crate::compile::make;
use crate::job::Job;
use crate::outcome::Outcome;
use crate::platform::Platform;
use crate::program::STRICT_C;
use crate::settings::settings;

const UNCOUNTED: &str = "nothing is counted";
const SDK: &str = "librocprofiler-sdk-roctx.so.1";
const TRACER: &str = "libroctx64.so.4";

pub fn add(table: &mut Table, platform: Platform) {
    let job = Job::cases(platform, &["traced"], 3);
    let logged = job.clone().set("ROCSHMEM_DEBUG_LEVEL", "api:noenv:noversion:stats");
    table.job("tracing::log_and_totals", logged, is_logged);
    table.with_job("tracing::nvtx", job.clone(), move |job| {
        let job = job.set("NVTX_INJECTION64_PATH", profiler(SDK)?.display());
        job.check(|outcome| has_ranges(outcome, platform))
    });
    if platform != Platform::Host {
        return;
    }
    for (name, library, setting, value, is_attached) in [
        ("rocprofv3", SDK, "ROCPROF_MARKER_API_TRACE", "1", true),
        ("rocprof", TRACER, "ROCTRACER_DOMAIN", "hip:roctx", true),
        ("forced", TRACER, "ROCSHMEM_PROFILER_RANGES", "on", true),
        ("no_profiler", TRACER, "ROCPROF_MARKER_API_TRACE", "0", false),
    ] {
        let job = job.clone().set(setting, value);
        table.with_job(format!("tracing::roctx::{name}"), job, move |job| {
            job.set("LD_PRELOAD", profiler(library)?.display()).check(|outcome| match is_attached {
                true => has_ranges(outcome, platform),
                false => shows_nothing(outcome),
            })
        });
    }
    add_rocprofiler(table, &job);
    let missing = job.set("NVTX_INJECTION64_PATH", "/no/such/tool.so");
    let refused = missing.clone().set("ROCSHMEM_PROFILER_RANGES", 0);
    table.job("tracing::switched_off", refused, shows_nothing);
    table.job("tracing::missing_tool", missing, |outcome| {
        outcome.passed()?;
        outcome.each_said(&["no ranges", "/no/such/tool.so does not exist"])
    });
}

fn add_rocprofiler(table: &mut Table, job: &Job) {
    let again = Job::cases(job.platform, &["init_after_finalize"], job.pes);
    for (name, job, status) in
        [("tool", job, 0), ("no_tool", job, 1), ("too_old", job, 4), ("second_init", &again, 1)]
    {
        let job = job.clone().set("SUITE_STATUS", status).set("ROCSHMEM_DEBUG_LEVEL", "warn");
        table.with_job(format!("tracing::rocprofiler::{name}"), job, move |job| {
            let registry = preloadable("rocprofiler_register", "librocprofiler-register.so.0")?;
            job.set("LD_PRELOAD", registry.display()).check(|outcome| is_announced(outcome, status))
        });
    }
}

fn is_announced(outcome: &Outcome, status: i32) -> Result<()> {
    outcome.passed()?;
    for (pe, process) in outcome.processes.iter().enumerate() {
        let call = format!("signal 9 after 8 bytes to {}", (pe + 1) % outcome.processes.len());
        let wanted = ["rocshmem 30900"].into_iter().chain((status == 0).then_some(&*call));
        ensure!(after("tool: ", &process.stdout).eq(wanted), "PE {pe} told the tool otherwise");
        let is_warned = process.stderr.contains("refuses to trace rocSHMEM, with code 4");
        ensure!(is_warned == (status == 4), "PE {pe} should warn of a refusal, and only of that");
    }
    Ok(())
}

fn profiler(file: &str) -> Result<PathBuf> {
    preloadable("profiler", file)
}

fn preloadable(program: &str, file: &str) -> Result<PathBuf> {
    let source = settings().source(&format!("programs/{program}.c"));
    let mut command = Command::new("cc");
    command.args(STRICT_C).args(["-shared", "-fPIC"]).arg(&source);
    command.arg("-I").arg(settings().prefix.join("include"));
    make(&format!("host/{file}"), &[source], &mut command)
}

fn after<'a>(prefix: &'a str, text: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines().filter_map(move |line| line.strip_prefix(prefix))
}

fn is_logged(outcome: &Outcome) -> Result<()> {
    outcome.passed()?;
    for (pe, process) in outcome.processes.iter().enumerate() {
        let (text, level) = (&process.stdout, format!("A{pe:04} "));
        let mut logged = after(&level, text);
        ensure!(after("expect ", text).count() > 0, "PE {pe} expects nothing");
        for line in after("expect ", text) {
            ensure!(logged.any(|logged| logged == line), "PE {pe} has not logged {line}");
        }
        ensure!(!text.contains(UNCOUNTED), "PE {pe} has counted nothing");
        ensure!(after("PutBytes ", text).eq(["22"]), "PE {pe} should print its totals at finalize");
    }
    Ok(())
}

fn has_ranges(outcome: &Outcome, platform: Platform) -> Result<()> {
    outcome.passed_quietly()?;
    let small = if platform == Platform::Host { "1 rocshmem_staged" } else { "1 rocshmem_packets" };
    let expected = [
        "0 rocshmem_reset_stats",
        "0 rocshmemx_reduce_on_stream",
        small,
        "0 rocshmemx_reduce_on_stream",
        "1 rocshmem_staged",
        "0 rocshmemx_allgather_on_stream",
        "1 rocshmem_direct",
        "0 rocshmem_broadcastmem_on_stream",
        small,
        "0 rocshmem_barrier_all",
        "0 rocshmem_int_put",
    ];
    for (pe, process) in outcome.processes.iter().enumerate() {
        let ranges: Vec<_> = after("range ", &process.stdout).collect();
        ensure!(ranges.windows(expected.len()).any(|run| run == expected), "PE {pe}: {ranges:#?}");
        ensure!(!ranges.contains(&"0 rocshmem_my_pe"), "PE {pe} has a range for a question");
    }
    Ok(())
}

fn shows_nothing(outcome: &Outcome) -> Result<()> {
    outcome.passed_quietly()?;
    let is_silent = |text: &str| text.contains(UNCOUNTED) && !text.contains("range ");
    ensure!(outcome.processes.iter().all(|pe| is_silent(&pe.stdout)), "calls were shown");
    Ok(())
}
