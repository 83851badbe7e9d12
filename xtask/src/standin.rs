//! Builds and checks the CPU stand-in for `libamdhip64.so` (see `tests/support/standin`).

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::step::{Step, run_all};

/// HIP's major version, and the architecture that the flavour reports.
const FLAVOURS: [(u32, &str); 1] = [(7, "gfx1201")];

/// Builds `hip7/libamdhip64.so`, and returns the directory above it.
pub fn build(clang: &Path, hip_include: &Path) -> Result<PathBuf> {
    let out = crate::target_dir().join("standin");
    let source = crate::root().join("tests/support/standin");
    let device = crate::root().join("device");
    fs::create_dir_all(out.join("obj"))?;

    let compiler = || {
        let mut command = Command::new(clang);
        command.args(["-std=c++17", "-Wall", "-Wextra"]);
        command.arg("-I").arg(&device);
        command
    };
    let mut headers = files_under(&source)?;
    headers.retain(|file| has_extension(file, "hpp"));
    headers.extend([device.join("platform/cpu.hpp"), hip_include.join("hip/hip_version.h")]);
    let host_object = |file: &Path, name: &str| {
        let mut command = compiler();
        command.args(["-c", "-O1", "-gline-tables-only", "-fPIC"]);
        command.args(["-D__HIP_PLATFORM_AMD__", "-isystem"]);
        command.arg(hip_include).arg(file);
        let inputs = [&headers[..], &[file.to_owned()]].concat();
        Step::new(command, inputs, out.join(format!("obj/{name}.o")))
    };
    let device_files = files_under(&device)?;
    let kernel_step = |file: &Path, flags: &[&str], output: PathBuf| {
        let mut command = compiler();
        command.args(["-O2", "-fno-strict-aliasing"]);
        command.args(flags).arg(file);
        let inputs = [&device_files[..], &headers, &[file.to_owned()]].concat();
        Step::new(command, inputs, output)
    };

    let probes = source.join("selftest/kernels.hip");
    let on_cpu = ["-xc++", "-c", "-fPIC", "-DROCSHMEM_DEVICE_ON_CPU"];
    let mut compile = vec![
        kernel_step(&device.join("kernels.hip"), &on_cpu, out.join("obj/kernels.o")),
        kernel_step(&probes, &on_cpu, out.join("obj/selftest-kernels.o")),
    ];
    for file in files_under(&source.join("runtime"))? {
        if has_extension(&file, "cpp") {
            let name = file.file_stem().unwrap_or_default().to_string_lossy();
            compile.push(host_object(&file, &name));
        }
    }
    let common: Vec<PathBuf> = compile.iter().map(|step| step.output.clone()).collect();

    let mut link = Vec::new();
    for (major, arch) in FLAVOURS {
        let dir = out.join(format!("hip{major}"));
        fs::create_dir_all(&dir)?;
        let mut flavour = host_object(&source.join("flavour.cpp"), &format!("hip{major}"));
        flavour.command.arg(format!("-DSTANDIN_HIP_MAJOR={major}"));
        let objects = [&common[..], &[flavour.output.clone()]].concat();
        link.push(link_library(clang, &source, objects, &dir, major)?);
        compile.push(flavour);

        let target = format!("--offload-arch={arch}");
        let on_gpu = [
            "-xhip",
            &target,
            "-nogpuinc",
            "-nogpulib",
            "--offload-device-only",
            "--no-gpu-bundle-output",
        ];
        compile.push(kernel_step(&probes, &on_gpu, dir.join("selftest.co")));
    }

    let mut program = Command::new(clang);
    let mut inputs = vec![out.join("hip7/libamdhip64.so")];
    for file in files_under(&source.join("selftest"))? {
        if has_extension(&file, "cpp") {
            let name = file.file_stem().unwrap_or_default().to_string_lossy();
            let step = host_object(&file, &format!("selftest-{name}"));
            program.arg(&step.output);
            inputs.push(step.output.clone());
            compile.push(step);
        }
    }
    let programs = FLAVOURS.map(|(major, _)| {
        let dir = out.join(format!("hip{major}"));
        let mut command = Command::new(clang);
        command.args(program.get_args()).arg("-L").arg(&dir);
        // An old-style rpath outranks LD_LIBRARY_PATH, which may name a real ROCm.
        command.args(["-lamdhip64", "-pthread"]);
        command.arg("-Wl,--disable-new-dtags,-rpath,$ORIGIN");
        Step::new(command, inputs.clone(), dir.join("selftest"))
    });

    run_all(compile)?;
    run_all(link)?;
    run_all(programs.into())?;
    Ok(out)
}

/// Checks that each flavour under `dir` keeps the rules that the tests rely on.
pub fn self_test(dir: &Path) -> Result<()> {
    for (major, _) in FLAVOURS {
        let program = dir.join(format!("hip{major}/selftest"));
        let status = Command::new(&program)
            .status()
            .with_context(|| format!("cannot run {}", program.display()))?;
        ensure!(status.success(), "the HIP {major} stand-in is broken");
    }
    Ok(())
}

fn link_library(
    clang: &Path,
    source: &Path,
    mut inputs: Vec<PathBuf>,
    dir: &Path,
    major: u32,
) -> Result<Step> {
    let soname = format!("libamdhip64.so.{major}");
    let alias = dir.join("libamdhip64.so");
    if !alias.is_symlink() {
        symlink(&soname, alias)?;
    }
    let versions = source.join("versions.map");
    let mut command = Command::new(clang);
    // The queues' threads never end, so dlclose must not unmap their code.
    command.args(["-shared", "-pthread", "-Wl,-z,defs,-z,nodelete"]);
    command.arg(format!("-Wl,-soname,{soname}"));
    command.args(["-Xlinker", "--version-script", "-Xlinker"]);
    command.arg(&versions).args(&inputs);
    inputs.push(versions);
    Ok(Step::new(command, inputs, dir.join(soname)))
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
