//! The device API as AMD machine code: its fences, scopes and copies, which no CPU run can show.

mod listing;
mod rules;
mod target;
#[cfg(test)]
mod tests;

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::Table;
use crate::compile::make;
use crate::settings::settings;
use listing::Kernel;
use rules::Event::{Arrival, FlagWrite, Return};
use rules::Rule::{self, *};
use target::{TARGETS, Target};

const RELEASE: Rule = ReleaseBefore(FlagWrite);

/// The kernels of `assembly.hip`, and what each must show.
const KERNELS: &[(&str, &[Rule])] = &[
    // DeepEP has another wave raise the flag, with no fence after `put_nbi_wave`.
    ("put put_wave put_wg put_nbi_wave", &[WideCopy, ReleaseBefore(Return)]),
    ("get get_wave get_wg", &[WideCopy, AcquireBeforeCopy]),
    ("put_signal put_signal_wave", &[WideCopy, RELEASE, Atomic("add")]),
    ("put_signal_wg", &[WideCopy, BlockReleaseBefore(FlagWrite), Atomic("add")]),
    ("fence_then_p quiet_then_p atomic_set", &[RELEASE]),
    ("g", &[]),
    ("wait_until atomic_fetch signal_fetch signal_fetch_wave", &[AcquireAfterFlag]),
    ("signal_fetch_wg", &[AcquireAfterFlag, BarrierAfterFlag]),
    ("barrier barrier_wave", &[ReleaseBefore(Arrival), AcquireAfterFlag]),
    ("barrier_wg", &[BlockReleaseBefore(Arrival), AcquireAfterFlag, BarrierAfterFlag]),
    ("atomic_add", &[RELEASE, Atomic("add")]),
    ("atomic_or32", &[RELEASE, Atomic("cmpswap")]),
    ("atomic_fetch_add", &[RELEASE, AcquireAfterFlag, Atomic("add")]),
    ("atomic_swap", &[RELEASE, AcquireAfterFlag, Atomic("atomic_swap")]),
    (
        "atomic_compare_swap atomic_fetch_and atomic_fetch_or atomic_fetch_xor",
        &[RELEASE, AcquireAfterFlag, Atomic("cmpswap")],
    ),
];

pub fn add(table: &mut Table) {
    for target in &TARGETS {
        table.test(format!("assembly::{}", target.name), || check(target));
    }
}

fn check(target: &Target) -> Result<()> {
    let source = settings().source("programs/assembly.hip");
    let mut command = Command::new(&settings().clang);
    command.args(["-xhip", "--offload-device-only", "--no-gpu-bundle-output", "-nogpuinc"]);
    command.args(["-nogpulib", "-std=c++17", "-O3", "-gline-tables-only", "-S"]);
    // Otherwise an instruction that has lost its line seems to share the one before it.
    command.args(["-mllvm", "-use-unknown-locations=Enable"]);
    command.arg(format!("--offload-arch={}", target.name));
    command.arg("-I").arg(settings().prefix.join("include")).arg(&source);
    let path = make(&format!("assembly/{}.s", target.name), &[source], &mut command)?;
    let listing = fs::read_to_string(&path)?;

    let mut failures = Vec::from_iter(rules::check_silent(&listing).err());
    for (names, rules) in KERNELS {
        failures.extend(names.split(' ').filter_map(|name| {
            let checked =
                Kernel::parse(&listing, name).and_then(|it| rules::check(&it, target, rules));
            checked.context(name).err()
        }));
    }
    let report: Vec<_> = failures.iter().map(|failure| format!("{failure:#}")).collect();
    ensure!(report.is_empty(), "in {}:\n{}", path.display(), report.join("\n"));
    Ok(())
}
