//! Imitations of rocSHMEM's clients, built with their flags against a moved install tree.
//!
//! Each is loaded as an interpreter would load it. `sim` and `hip` run the client's own build. For
//! `hip7` its kernels are compiled again for the CPU, and for `cuda` it is compiled by nvcc.
//!
//! Where no ROCm is installed, xtask assembles one in `target/tools/hip/usr` from clang and apt's
//! packages. Its `hipcc` is a script, and its libraries are conda-forge's runtime, or else the
//! stand-in.

mod client;
mod device_linker;
mod install;
mod recipes;
mod scenarios;
mod tree;

use std::fs;

use anyhow::{Result, ensure};

use super::Table;
use crate::compile::files_under;
use crate::platform::Platform;

pub fn add(table: &mut Table, platform: Platform) {
    if platform == Platform::Host {
        table.needing(&install::NEEDS, tree::add);
        table.test("suite::no_client_scenario_is_left_out", no_scenario_is_left_out);
    } else {
        scenarios::add(table, platform);
    }
}

fn no_scenario_is_left_out() -> Result<()> {
    let used = Table::of(&Platform::ALL)?.arguments;
    let mut names = Vec::new();
    for file in files_under(&install::source(""))? {
        let text = fs::read_to_string(file)?;
        let declared = text.lines().filter_map(|line| line.strip_prefix("SCENARIO("));
        names.extend(declared.filter_map(|rest| rest.split(')').next()).map(String::from));
    }
    ensure!(!names.is_empty(), "no scenario was found");
    names.retain(|name| !used.contains(name));
    ensure!(names.is_empty(), "no test runs {names:?}");
    Ok(())
}
