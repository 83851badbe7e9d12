//! Linking by pkg-config, from a tree that has been moved.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::{Table, copy_tree, dynamic_entries, ensure_static, run};
use crate::compile::{files_under, package_flags, pkg_config};
use crate::platform::Platform::Host;
use crate::process::{Scratch, clean_command, output_of};
use crate::program;

pub fn add(table: &mut Table) {
    table.test("packaging::static_link", static_link);
    table.test("packaging::moved_tree", moved_tree);
}

/// Links `c_names.c` with whatever `libraries` adds, and runs it.
fn link_and_run(output: &Path, libraries: impl FnOnce(&mut Command) -> Result<()>) -> Result<()> {
    let mut command = Command::new("cc");
    // Where --as-needed is the default, it would hide a shared library that was named in vain.
    command.arg("-Wl,--no-as-needed");
    command.args([program::c_names_object(Host)?, program::gpu_object(Host)?]);
    libraries(command.arg("-o").arg(output))?;
    output_of(&mut command)?;
    run(output)
}

fn static_link() -> Result<()> {
    let scratch = Scratch::new()?;
    let (moved, output) = (copy_tree(&scratch, "moved")?, scratch.path.join("static"));
    link_and_run(&output, |command| {
        command.args(package_flags(&moved, "rocshmem-static", &["--libs"])?);
        Ok(())
    })?;
    ensure_static(&output)
}

fn moved_tree() -> Result<()> {
    let scratch = Scratch::new()?;
    let moved = copy_tree(&scratch, "moved")?;
    // Nothing may lead back to the original.
    let home = moved.canonicalize()?;
    let mut paths = files_under(&moved)?;
    let flags = pkg_config(&moved, &["--cflags-only-I", "--libs-only-L"])?;
    ensure!(flags.len() == 2, "pkg-config gives {flags:?}");
    paths.extend(flags.iter().map(|flag| PathBuf::from(&flag[2..])));
    for path in paths {
        ensure!(path.canonicalize()?.starts_with(&home), "{} leads outside", path.display());
    }
    let output = scratch.path.join("shared");
    link_and_run(&output, |command| program::link_library(command, &moved))?;
    let needed = dynamic_entries(&output, "(NEEDED)")?;
    ensure!(needed.contains("librocshmem.so.3"), "a shared link needs only {needed:?}");
    let mut run = clean_command(moved.join("bin/rocshmem-run"));
    output_of(run.args(["-n", "2"]).arg(moved.join("bin/rocshmem_info"))).map(drop)
}
