//! The rows of `rocshmem_dump_stats`.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::Table;
use crate::job::Job;
use crate::outcome::Outcome;
use crate::platform::Platform;
use crate::program::Program;
use crate::settings::settings;

const HOST_HINT: &str = "ROCSHMEM_STATS=1";
const DEVICE_HINT: &str = "-DROCSHMEM_PROFILE";

pub fn add(table: &mut Table, platform: Platform) {
    let pes = settings().few_pes();
    let has_gpu = platform != Platform::Host;
    let host = Job::cases(platform, &["counts"], pes);
    table.job("statistics::host_rows", host.clone().set("ROCSHMEM_STATS", 1), move |outcome| {
        dumps_are_as_expected(outcome, "HOST STATS", 3)?;
        hints(outcome, HOST_HINT, 0)?;
        hints(outcome, DEVICE_HINT, if has_gpu { 3 } else { 0 })
    });
    if !has_gpu {
        table.job("statistics::no_rows_when_off", host, |outcome| {
            outcome.passed_quietly()?;
            let has_rows = outcome.processes.iter().any(|pe| pe.stdout.contains("\n  "));
            ensure!(!has_rows, "calls were counted");
            hints(outcome, HOST_HINT, 3)
        });
        return;
    }
    let device = Job::new(platform, Program::ProfiledDevice, &["counts"], pes);
    let device = device.set("CUDA_MODULE_LOADING", "EAGER");
    table.job("statistics::device_rows", device, |outcome| {
        dumps_are_as_expected(outcome, "DEVICE STATS", 5)?;
        hints(outcome, DEVICE_HINT, 1)
    });
}

fn hints(outcome: &Outcome, hint: &str, count: usize) -> Result<()> {
    let all = outcome.processes.iter().all(|pe| pe.stdout.matches(hint).count() == count);
    ensure!(all, "each PE should name {hint} {count} times");
    Ok(())
}

/// Each of a PE's `count` dumps has the rows of the `expect` lines before it, all under `heading`.
fn dumps_are_as_expected(outcome: &Outcome, heading: &str, count: usize) -> Result<()> {
    outcome.passed_quietly()?;
    for (pe, process) in outcome.processes.iter().enumerate() {
        let mut dumps: Vec<(BTreeSet<String>, BTreeSet<String>)> = Vec::new();
        let (mut expected, mut section) = (BTreeSet::new(), "");
        for line in process.stdout.lines() {
            if let Some((row, count)) = line.strip_prefix("expect ").and_then(|l| l.split_once(' '))
            {
                expected.insert(format!("{heading}:  {row:30} {count}"));
            } else if line == format!("PE {pe}") {
                dumps.push((std::mem::take(&mut expected), BTreeSet::new()));
            } else if line.ends_with(" STATS") {
                section = line;
            } else if let (true, Some((_, rows))) = (line.starts_with("  "), dumps.last_mut()) {
                rows.insert(format!("{section}:{line}"));
            }
        }
        ensure!(dumps.len() == count && !dumps[0].0.is_empty(), "PE {pe} left out a dump");
        for (expected, rows) in &dumps {
            let missing: Vec<_> = expected.difference(rows).collect();
            let extra: Vec<_> = rows.difference(expected).collect();
            ensure!(expected == rows, "PE {pe} lacks {missing:#?} and has {extra:#?}");
        }
    }
    Ok(())
}
