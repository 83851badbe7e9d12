//! What clients need of the install tree besides a library that runs.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use super::client::{Client, DEEP_EP, PYTORCH, RCCL, ROCSHMEM4PY, TRITON_DISTRIBUTED};
use super::install::{self, bitcode, prefix, source};
use super::recipes::with_headers;
use crate::compile::make;
use crate::job::Job;
use crate::need::Need;
use crate::outcome::Outcome;
use crate::platform::Platform::{self, Host, Sim};
use crate::process::output_of;
use crate::program::Program;
use crate::settings::settings;
use crate::table::Table;

/// These only build, or run on the host platform.
pub fn add(table: &mut Table) {
    table.test("clients::the_archive_holds_no_device_code", archive_holds_no_device_code);
    for client in [&DEEP_EP, &PYTORCH, &ROCSHMEM4PY, &RCCL, &TRITON_DISTRIBUTED] {
        let which = if client.links_shared { "the_shared_library" } else { "the_archive_alone" };
        let name = format!("clients::{}::links_{which}", client.name);
        table.needing(client.needs, |table| table.test(name, move || links(client)));
    }
    table.test("clients::rccl::defines_the_host_functions_itself::g++", || {
        fakes("plain", Command::new("c++"))
    });
    for (name, flag) in
        [("host_only_hip", "-DROCSHMEM_HOST_ONLY"), ("device_linker", "-DRCCL_DEVICE_LINKER")]
    {
        table.test(
            format!("clients::rccl::defines_the_host_functions_itself::{name}"),
            move || {
                let mut command = Command::new(settings().hipcc());
                command.args(["--offload-host-only", "-no-hip-rt", "-O0", flag]);
                fakes(name, command)
            },
        );
    }
    table.test("clients::rccl::bitcode_defines_what_was_only_declared", links_declared_functions);
    table.needing(&[Need::CMake], |table| {
        table.test("clients::triton_distributed::installs_the_tree_as_a_checkout", as_checkout)
    });
    table.test("clients::mojo::finds_c_names_but_a_thread_is_no_pe", mojo);
}

/// Device code in an archive is what clang 19 cannot link through `-l`.
fn archive_holds_no_device_code() -> Result<()> {
    let mut command = Command::new("readelf");
    let listing = output_of(command.arg("-WSs").arg(prefix()?.join("lib/librocshmem.a")))?;
    ensure!(listing.contains("rocshmem_init"), "readelf listed no symbols");
    let marks = ["__CLANG_OFFLOAD_BUNDLE", ".llvm.offloading", "__hip_fatbin", "__hip_gpubin"];
    let found: Vec<_> = marks.iter().filter(|&mark| listing.contains(mark)).collect();
    ensure!(found.is_empty(), "the archive has {found:?}");
    Ok(())
}

/// A client that embeds the archive needs nothing of the tree afterwards.
fn links(client: &Client) -> Result<()> {
    let library = client.library(Sim)?;
    let entries = output_of(Command::new("readelf").arg("-d").arg(library))?;
    ensure!(entries.contains("librocshmem.so.3") == client.links_shared, "it has:\n{entries}");
    let names = |tree: PathBuf| entries.contains(&*tree.to_string_lossy());
    ensure!(client.links_shared || !names(prefix()?), "its run path has the tree:\n{entries}");
    ensure!(!names(settings().prefix.join("lib")), "it leads back to the first tree:\n{entries}");
    Ok(())
}

fn fakes(variant: &str, mut command: Command) -> Result<()> {
    let source = source("rccl/fakes.cpp");
    with_headers(&mut command)?.arg("-std=c++17").arg(&source);
    let program = make(&format!("clients/fakes_{variant}"), &[source], &mut command)?;
    Job::new(Host, Program::At(program), &[], 1).check(Outcome::passed_quietly)
}

/// The file goes to the device linker beside objects of the compiler's own code object version.
/// That must drop what the kernel does not reach, since compiling it all would take many minutes.
fn links_declared_functions() -> Result<()> {
    let inputs = [source("rccl/declared.hip"), bitcode(&prefix()?, Sim.arch())];
    let mut command = Command::new(settings().hipcc());
    command.args(["-fgpu-rdc", "-fPIC", "-shared", &format!("--offload-arch={}", Sim.arch())]);
    command.arg(&inputs[0]).arg("-Xoffload-linker").arg(&inputs[1]);
    make("clients/libdeclared.so", &inputs, &mut command).map(drop)
}

/// A code object as Triton makes it from PyTorch's IR and the bitcode.
pub fn triton_module(platform: Platform) -> Result<PathBuf> {
    let target = install::targets(platform, &[])?.concat();
    let inputs =
        [settings().source("programs/bitcode/collectives.ll"), bitcode(&prefix()?, &target)];
    let mut command = Command::new(&settings().clang);
    command.args(["--target=amdgcn-amd-amdhsa", "-nogpulib", "-O3", &format!("-mcpu={target}")]);
    command.args(["-Xclang", "-mlink-builtin-bitcode", "-Xclang"]).arg(&inputs[1]).arg(&inputs[0]);
    make(&format!("clients/{target}/triton.co"), &inputs, &mut command)
}

/// Its script runs CMake on a link to upstream's sources, and takes what that installs.
fn as_checkout() -> Result<()> {
    let (tree, folder) = (prefix()?, install::fresh_folder("checkout")?);
    fs::create_dir(&folder)?;
    symlink(tree.join("share/rocshmem"), folder.join("rocshmem"))?;
    let configure =
        "-S rocshmem/ -B build -DUSE_IPC=ON --no-warn-unused-cli -DCMAKE_INSTALL_PREFIX=to";
    for step in [configure, "--build build --parallel", "--install build"] {
        output_of(Command::new("cmake").current_dir(&folder).args(step.split(' ')))?;
    }
    let copy = folder.join("to");
    let manifest = fs::read_to_string(copy.join("share/rocshmem/manifest"))?;
    for (_, file) in manifest.lines().filter_map(|line| line.split_once("  ")) {
        ensure!(fs::read(copy.join(file))? == fs::read(tree.join(file))?, "{file} differs");
    }
    ensure!(copy.join("lib/librocshmem.so").is_symlink(), "a link became a file");
    output_of(Command::new(copy.join("bin/rocshmem-run")).arg("--help")).map(drop)
}

fn mojo() -> Result<()> {
    let job = Job::new(Host, Program::At(install::c_program("mojo")?), &[], settings().few_pes());
    job.set("LD_LIBRARY_PATH", prefix()?.join("lib").display()).check(|outcome| {
        outcome.passed()?;
        outcome.said(&["rocshmem_init_attr", "already"])
    })
}
