//! A client, and the two ways to run its scenarios.

use std::env;
use std::path::PathBuf;

use anyhow::Result;

use super::install::{self, Once, source};
use super::{device_linker, recipes};
use crate::job::Job;
use crate::need::Need::{self, CMake, MpiHeaders, VerbsLibraries};
use crate::platform::Platform;
use crate::program::{self, Program};
use crate::settings::settings;

pub struct Client {
    pub name: &'static str,
    recipe: fn(Platform) -> Result<PathBuf>,
    /// Whether its flags find the shared library before the archive.
    pub links_shared: bool,
    pub needs: &'static [Need],
    /// For the simulator, and for a real GPU.
    built: [Once; 2],
}

pub static DEEP_EP: Client = Client::new("deep_ep", recipes::deep_ep, false, &[VerbsLibraries]);
pub static PRIMUS_TURBO: Client =
    Client::new("primus_turbo", recipes::primus_turbo, false, &[MpiHeaders, VerbsLibraries]);
pub static PYTORCH: Client = Client::new("pytorch", recipes::pytorch, false, &[CMake]);
pub static RCCL: Client = Client::new("rccl", recipes::rccl, true, &[CMake, VerbsLibraries]);
pub static RCCL_DEVICE_LINKER: Client =
    Client::new("rccl_device_linker", device_linker::library, true, &[]);
pub static TRITON_DISTRIBUTED: Client = Client::new(
    "triton_distributed",
    recipes::triton_distributed,
    true,
    &[MpiHeaders, VerbsLibraries],
);
pub static TRANSFORMER_ENGINE: Client =
    Client::new("transformer_engine", recipes::transformer_engine, false, &[CMake, MpiHeaders]);
pub static ROCSHMEM4PY: Client = Client::new("rocshmem4py", recipes::rocshmem4py, false, &[CMake]);
pub static SEISSOL: Client = Client::new("seissol", recipes::seissol, false, &[MpiHeaders]);

/// The sources that hold kernels.
const WITH_KERNELS: [&str; 6] = [
    "deep_ep.cpp",
    "primus_turbo.cpp",
    "pytorch/pytorch.cpp",
    "rccl/rccl.cpp",
    "triton_distributed.cpp",
    "transformer_engine/transformer_engine.cpp",
];

impl Client {
    const fn new(
        name: &'static str,
        recipe: fn(Platform) -> Result<PathBuf>,
        links_shared: bool,
        needs: &'static [Need],
    ) -> Client {
        Client { name, recipe, links_shared, needs, built: [Once::new(), Once::new()] }
    }

    /// The shared library that the client's own flags make.
    pub fn library(&self, platform: Platform) -> Result<PathBuf> {
        self.built[usize::from(platform.is_real_gpu())].get(|| (self.recipe)(platform))
    }

    /// A job for one scenario. `loaded` or `portable` then gives it a program.
    pub fn job(&self, platform: Platform, scenario: &str, pes: usize) -> Job {
        let scenario = format!("{}_{scenario}", self.name);
        Job::new(platform, Program::At(PathBuf::new()), &[&scenario], pes)
    }
}

/// Runs each of the job's scenarios in the library of its client, all in one process.
pub fn loaded(mut job: Job, clients: &[&Client]) -> Result<Job> {
    let mut arguments = Vec::new();
    for (client, scenario) in clients.iter().zip(job.arguments) {
        arguments.extend([client.library(job.platform)?.display().to_string(), scenario]);
    }
    job.arguments = arguments;
    job.program = Program::At(install::c_program("loader")?);

    let mut folders = Vec::from_iter(job.platform.hip_runtime());
    if clients.iter().any(|client| client.links_shared) {
        folders.push(install::prefix()?.join("lib"));
    }
    folders.push(settings().rocm.join("lib"));
    folders.extend(env::var_os("LD_LIBRARY_PATH").iter().flat_map(env::split_paths));
    let path = env::join_paths(folders)?;
    Ok(job.set("LD_LIBRARY_PATH", path.display()))
}

/// Runs the job in a program whose kernels the platform can run: on the CPU, or built by nvcc.
pub fn portable(mut job: Job) -> Result<Job> {
    let objects = program::device_objects(job.platform, &WITH_KERNELS.map(source))?;
    job.program = Program::At(program::link("clients", job.platform, objects)?);
    Ok(job.set("CUDA_MODULE_LOADING", "EAGER").set("CUDA_DEVICE_MAX_CONNECTIONS", 8))
}
