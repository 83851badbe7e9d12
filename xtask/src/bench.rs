//! `cargo xtask bench`: stages an install tree and hands it to `benches/run.py`.
//!
//! The driver is a script so that it also runs on GPU machines that have no Rust toolchain.

use std::ffi::OsString;

use xshell::{Shell, cmd};

#[derive(clap::Args)]
#[command(disable_help_flag = true)] // `--help` goes to the driver, which owns the options.
pub struct Args {
    /// Options and case names for benches/run.py
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    driver_args: Vec<OsString>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let Args { driver_args } = args;
    let prefix = crate::stage_dir();
    if !driver_args.iter().any(|arg| arg == "-h" || arg == "--help") {
        crate::install::install(&prefix)?;
    }
    let driver = crate::root().join("benches/run.py");
    let shell = Shell::new()?;
    cmd!(shell, "python3 {driver} --prefix {prefix} {driver_args...}").run()?;
    Ok(())
}
