//! The system's package manager.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::on_path;

/// Fails, saying what to install by hand, on a system without apt.
pub fn require(wanted: &str) -> Result<()> {
    ensure!(
        on_path("apt-get").is_some(),
        "this system has no apt: install {wanted} with its package manager, then run this again"
    );
    Ok(())
}

/// Installs packages system-wide.
pub fn install(packages: &[&str]) -> Result<()> {
    let names = packages.join(" ");
    require(&names)?;
    eprintln!("installing {names} with apt");
    update()?;
    apt_get_as_root(&[&["install", "-y", "--no-install-recommends"], packages].concat())
        .with_context(|| format!("cannot install {names}"))
}

/// Refreshes the package lists, once in a run.
pub fn update() -> Result<()> {
    static UPDATED: AtomicBool = AtomicBool::new(false);
    if UPDATED.swap(true, Ordering::Relaxed) {
        return Ok(());
    }
    apt_get_as_root(&["update"]).context("cannot refresh apt's package lists")
}

/// Every `N` for which the package lists have `<stem>-N`.
pub fn versions(stem: &str) -> Result<Vec<u32>> {
    versions_with(&[], stem)
}

/// The same in the lists that apt reads under these options.
pub fn versions_with(options: &[String], stem: &str) -> Result<Vec<u32>> {
    let sh = Shell::new()?;
    let prefix = format!("{stem}-");
    let names = cmd!(sh, "apt-cache {options...} pkgnames {prefix}").read()?;
    Ok(names.lines().filter_map(|name| name.strip_prefix(&prefix)?.parse().ok()).collect())
}

fn apt_get_as_root(args: &[&str]) -> Result<()> {
    let sh = Shell::new()?;
    let env = if cmd!(sh, "id -u").read()? == "0" {
        cmd!(sh, "env")
    } else {
        ensure!(
            on_path("sudo").is_some(),
            "there is no sudo: run `apt-get {}` as root",
            args.join(" ")
        );
        cmd!(sh, "sudo env")
    };
    env.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"])
        .args(["-o", "DPkg::Lock::Timeout=300"])
        .args(args)
        .quiet()
        .ignore_stdout()
        .run()?;
    Ok(())
}
