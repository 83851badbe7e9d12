//! `cargo xtask install` and `dist`, as a packager runs them.

mod bare;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::headers::literal;
use super::{Table, add_with_rust, compiler, run, source};
use crate::compile::{files_in, files_under};
use crate::need::Need;
use crate::process::{Scratch, output_of};
use crate::program::link_library;
use crate::settings::settings;

pub fn add(table: &mut Table) {
    add_with_rust(table, "packaging::xtask::install_under_destdir", install_under_destdir);
    add_with_rust(table, "packaging::xtask::dist", dist);
    add_with_rust(table, "packaging::bare::unfit_clang", bare::unfit_clang);
    table.needing(&[Need::Archive], |table| {
        add_with_rust(table, "packaging::bare::tasks", bare::tasks_install_no_tools);
    });
}

fn xtask(task: &str) -> Command {
    let mut command = Command::new("cargo");
    command.current_dir(&settings().root).args(["xtask", task]);
    command
}

/// Checks that the tree has the files of its manifest, as they were, and `others` files more.
fn ensure_manifest(prefix: &Path, others: usize) -> Result<()> {
    let mut check = Command::new("sha256sum");
    let listed = output_of(check.current_dir(prefix).args(["-c", "share/rocshmem/manifest"]))?;
    let (listed, present) = (listed.lines().count(), files_under(prefix)?.len());
    ensure!(present == listed + 1 + others, "{present} files are there, and {listed} are listed");
    Ok(())
}

fn install_under_destdir() -> Result<()> {
    let scratch = Scratch::new()?;
    let (prefix, destdir) = (scratch.path.join("prefix"), scratch.path.join("package root"));
    let staged = destdir.join(prefix.strip_prefix("/")?);
    let has_bitcode = || files_in(&staged.join("lib"), &["bc"]).map(|files| !files.is_empty());

    output_of(xtask("install").arg("--prefix").arg(&prefix).env("DESTDIR", &destdir))?;
    ensure_manifest(&staged, 0)?;
    let recorded = literal(&staged, "ROCSHMEM_INSTALL_PREFIX")?;
    ensure!(Path::new(&recorded) == prefix, "the recorded prefix is {recorded}");
    ensure!(has_bitcode()?, "no bitcode was installed");

    // The flag beats the variable, and the second install has fewer files.
    fs::write(staged.join("lib/libneighbour.so"), "not ours")?;
    let mut again = xtask("install");
    again.arg("--prefix").arg(&prefix).arg("--destdir").arg(&destdir).arg("--no-bitcode");
    output_of(again.env("DESTDIR", &prefix))?;
    ensure!(!has_bitcode()?, "the earlier install's bitcode is still there");
    ensure!(!prefix.exists(), "something was installed outside DESTDIR");
    ensure_manifest(&staged, 1)
}

fn dist() -> Result<()> {
    let scratch = Scratch::new()?;
    let tarball = output_of(xtask("dist").arg("--out").arg(scratch.path.join("out")))?;
    let tarball = tarball.trim();
    output_of(Command::new("tar").arg("-xf").arg(tarball).current_dir(&scratch.path))?;
    let prefix = scratch.path.join("rocshmem-rs-3.9.0");
    ensure_manifest(&prefix, 0)?;

    let stated = tarball.strip_suffix(".tar.gz").and_then(|name| name.rsplit_once("-glibc2."));
    let stated: u32 = stated.context("the name states no glibc")?.1.parse()?;
    let mut objdump = Command::new("objdump");
    objdump.arg("-p").args(files_under(&prefix.join("bin"))?);
    let listing = output_of(objdump.args(files_in(&prefix.join("lib"), &["so"])?))?;
    let minors =
        listing.split("GLIBC_2.").filter_map(|it| it.split(['.', '\n']).next()?.parse().ok());
    let needed = minors.max();
    ensure!(needed == Some(stated) && stated <= 34, "2.{stated} is stated, and {needed:?} needed");

    let mut check = Command::new(prefix.join("bin/rocshmem_info"));
    let report = output_of(check.arg("--check").env("ROCSHMEM_PLATFORM", "host"))?;
    ensure!(report.contains("Passed with 2 PEs"), "the check has not passed:\n{report}");

    let (program, mut command) = (scratch.path.join("ring"), compiler("cc"));
    link_library(command.arg(source("ring.c")).arg("-o").arg(&program), &prefix)?;
    output_of(&mut command)?;
    run(&program)
}
