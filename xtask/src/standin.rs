//! Builds the CPU stand-in for `libamdhip64.so` (see `tests/support/standin`).

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::step::{Step, run_all};

const SONAME: &str = "libamdhip64.so.7";

/// Builds `hip7/libamdhip64.so`, and returns the directory above it.
pub fn build(clang: &Path, hip_include: &Path) -> Result<PathBuf> {
    let out = crate::target_dir().join("standin");
    let source = crate::root().join("tests/support/standin");
    let device = crate::root().join("device");
    fs::create_dir_all(out.join("obj"))?;
    fs::create_dir_all(out.join("hip7"))?;

    let compiler = || {
        let mut command = Command::new(clang);
        command.args(["-std=c++17", "-Wall", "-Wextra", "-c", "-fPIC"]);
        command.arg("-I").arg(&device);
        command
    };
    let (sources, mut headers): (Vec<_>, Vec<_>) =
        files_under(&source.join("runtime"))?.into_iter().partition(|it| has_extension(it, "cpp"));
    headers.extend([device.join("platform/cpu.hpp"), hip_include.join("hip/hip_version.h")]);

    let mut kernels = compiler();
    kernels.args(["-O2", "-fno-strict-aliasing", "-xc++", "-DROCSHMEM_DEVICE_ON_CPU"]);
    kernels.arg(device.join("kernels.hip"));
    let mut steps = vec![Step::new(kernels, files_under(&device)?, out.join("obj/kernels.o"))];
    for file in sources {
        let mut command = compiler();
        command.args(["-O1", "-gline-tables-only", "-D__HIP_PLATFORM_AMD__", "-isystem"]);
        command.arg(hip_include).arg(&file);
        let object = out.join("obj").join(file.file_name().unwrap_or_default()).with_extension("o");
        steps.push(Step::new(command, [&headers[..], &[file]].concat(), object));
    }
    let objects = steps.iter().map(|step| step.output.clone()).collect();
    run_all(steps)?;
    link(clang, &source, objects, &out.join("hip7"))?;
    Ok(out)
}

fn link(clang: &Path, source: &Path, mut inputs: Vec<PathBuf>, dir: &Path) -> Result<()> {
    let alias = dir.join("libamdhip64.so");
    if !alias.is_symlink() {
        symlink(SONAME, alias)?;
    }
    let versions = source.join("versions.map");
    let mut command = Command::new(clang);
    // The queues' threads never end, so dlclose must not unmap their code.
    command.args(["-shared", "-pthread", "-Wl,-z,defs,-z,nodelete"]);
    command.arg(format!("-Wl,-soname,{SONAME}"));
    command.args(["-Xlinker", "--version-script", "-Xlinker"]);
    command.arg(&versions).args(&inputs);
    inputs.push(versions);
    Step::new(command, inputs, dir.join(SONAME)).run()
}

fn has_extension(file: &Path, extension: &str) -> bool {
    file.extension().is_some_and(|found| found == extension)
}

/// Every file under `dir`, in a fixed order.
fn files_under(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(dir).with_context(|| format!("cannot list {}", dir.display()))? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(files_under(&path)?);
        } else {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
