//! `cargo xtask test`: the unit tests, the suite against a fresh install, and the wheel's tests.

use anyhow::{Context, Result, ensure};
use std::path::PathBuf;
use xshell::cmd;

use crate::provision::Runtime;
use crate::{install, provision, sim, standin, wheel};

#[derive(clap::Args)]
pub struct Args {
    /// Run the suite on a real GPU, instead of on the host, the stand-in and the simulator
    #[arg(long, value_name = "PLATFORM", value_parser = ["hip", "cuda"])]
    gpu: Option<String>,
    /// Also run this folder of another project's rocshmem4py tests, on 1, 2 and 4 PEs
    #[arg(long, value_name = "DIR")]
    acceptance: Option<PathBuf>,
    /// Fail if the simulator cannot be built, instead of listing its tests as ignored
    #[arg(long)]
    require_sim: bool,
    /// A filter on the suite's test names, and its options; or `python`, and pytest's options
    #[arg(value_name = "FILTER", trailing_var_arg = true, allow_hyphen_values = true)]
    suite_args: Vec<String>,
}

pub fn run(Args { gpu, acceptance, require_sim, suite_args }: Args) -> Result<()> {
    let pytest_args = suite_args.split_first().filter(|(first, _)| *first == "python");
    let acceptance = acceptance.map(|folder| {
        folder.canonicalize().with_context(|| format!("--acceptance {}", folder.display()))
    });
    let acceptance = acceptance.transpose()?;
    provision::c_tools()?;
    provision::client_tools()?;
    provision::namespace_tools()?;
    let clang = provision::gpu_compiler()?;
    provision::both_mpis()?;
    provision::valgrind()?;
    provision::offload_bundler(&clang)?;
    let hip_include = provision::hip_include()?;
    let runtime = provision::hip_runtime()?;
    ensure!(runtime.is_some() || !require_sim, provision::NO_RUNTIME);

    let sh = crate::shell()?;
    sh.set_var("ROCSHMEM_CLANG", &clang);
    if pytest_args.is_none() {
        cmd!(sh, "cargo test --workspace --exclude rocshmem-python").run()?;
    }

    let stage = crate::stage_dir();
    install::install(&stage)?;
    let standin = standin::build(&clang, &hip_include)?;
    match &runtime {
        Some(runtime) if crate::root().join("tests/sim").is_dir() => {
            sh.set_var("ROCSHMEM_TEST_SIM", sim::build(runtime)?);
        }
        _ => eprintln!("{}", provision::NO_RUNTIME),
    }
    let runtime = runtime.unwrap_or(Runtime { folder: standin.join("hip7") });
    let rocm = provision::rocm(&clang, &runtime)?;

    sh.set_var("ROCSHMEM_TEST_PREFIX", stage);
    sh.set_var("ROCSHMEM_TEST_WORK", crate::target_dir().join("suite"));
    sh.set_var("ROCSHMEM_TEST_ROOT", crate::root());
    sh.set_var("ROCSHMEM_TEST_STANDIN", standin);
    sh.set_var("ROCSHMEM_TEST_HIP_INCLUDE", hip_include);
    sh.set_var("ROCSHMEM_TEST_ROCM", rocm);
    sh.set_var("ROCSHMEM_TEST_CLANG", clang);
    if gpu.is_none()
        && pytest_args.is_none()
        && let Some(guest) = provision::guest()?
    {
        sh.set_var("ROCSHMEM_TEST_GUEST", guest);
    }
    if let Some(platform) = gpu {
        sh.set_var("ROCSHMEM_TEST_PLATFORMS", platform);
    }
    if let Some(folder) = acceptance {
        sh.set_var("ROCSHMEM_TEST_ACCEPTANCE", folder);
    }
    if let Some((_, options)) = pytest_args {
        return wheel::test(&sh, options);
    }
    cmd!(sh, "cargo run --package rocshmem-suite --").args(&suite_args).run()?;
    if suite_args.is_empty() { wheel::test(&sh, &[]) } else { Ok(()) }
}
