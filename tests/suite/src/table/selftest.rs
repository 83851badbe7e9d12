//! The stand-in's rules. Those that are HIP's must hold for AMD's own runtime too.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::Table;
use crate::compile::{files_in, files_under, make};
use crate::job::Job;
use crate::outcome::Outcome;
use crate::platform::Platform::{self, Hip7, Sim};
use crate::program::Program;
use crate::settings::settings;

pub fn add(table: &mut Table, platform: Platform) {
    let cases = match platform {
        Hip7 => "all",
        Sim => "shared",
        _ => return,
    };
    table.test(format!("{platform}::rules_of_the_standin"), move || {
        let code = code_object(platform)?.display().to_string();
        let job = Job::new(platform, Program::At(program(platform)?), &[cases, &code], 1);
        job.unset("STANDIN_GUARD").check(Outcome::passed_quietly)
    });
}

fn folder() -> PathBuf {
    settings().source("support/standin/selftest")
}

/// Compiles `kernels.hip` with these flags.
fn kernels(output: &str, flags: &[&str]) -> Result<PathBuf> {
    let device = settings().root.join("device");
    let mut command = Command::new(&settings().clang);
    command.args(["-std=c++17", "-O2", "-Wall", "-Wextra", "-I"]).arg(&device);
    command.args(flags).arg(folder().join("kernels.hip"));
    make(output, &[files_under(&device)?, files_under(&folder())?].concat(), &mut command)
}

fn code_object(platform: Platform) -> Result<PathBuf> {
    let target = format!("--offload-arch={}", platform.arch());
    let only_code = ["--offload-device-only", "--no-gpu-bundle-output"];
    let flags = [&["-xhip", &target, "-nogpuinc", "-nogpulib"], &only_code[..]].concat();
    kernels(&format!("{platform}/selftest.co"), &flags)
}

fn program(platform: Platform) -> Result<PathBuf> {
    let mut objects = Vec::new();
    for source in files_in(&folder(), &["cpp"])? {
        let mut command = Command::new("c++");
        command.args(["-std=c++17", "-Wall", "-Wextra", "-D__HIP_PLATFORM_AMD__", "-isystem"]);
        command.arg(&settings().hip_include).arg("-c").arg(&source);
        let name = format!("amd/selftest_{}.o", source.file_stem().unwrap_or_default().display());
        objects.push(make(&name, &files_under(&folder())?, &mut command)?);
    }
    if platform.is_standin() {
        let on_cpu = ["-xc++", "-c", "-fPIC", "-DROCSHMEM_DEVICE_ON_CPU"];
        objects.push(kernels("cpu/selftest_kernels.o", &on_cpu)?);
    }
    let mut command = Command::new("c++");
    command.args(&objects).arg("-L").args(platform.hip_runtime()).args(["-lamdhip64", "-pthread"]);
    make(&format!("{platform}/selftest"), &objects, &mut command)
}
