//! `cargo xtask test`: the unit tests, then the suite against a fresh install.

use anyhow::Result;
use xshell::cmd;

use crate::{install, provision, standin};

#[derive(clap::Args)]
pub struct Args {
    /// Run the suite on a real GPU, instead of on the host and the stand-in
    #[arg(long, value_name = "PLATFORM", value_parser = ["hip", "cuda"])]
    gpu: Option<String>,
    /// Passed on to the suite: a filter on test names, and its options
    #[arg(value_name = "FILTER", trailing_var_arg = true, allow_hyphen_values = true)]
    suite_args: Vec<String>,
}

pub fn run(Args { gpu, suite_args }: Args) -> Result<()> {
    provision::c_tools()?;
    provision::mpi()?;
    provision::client_tools()?;
    let clang = provision::gpu_compiler()?;
    provision::offload_bundler(&clang)?;
    let hip_include = provision::hip_include()?;

    let sh = crate::shell()?;
    sh.set_var("ROCSHMEM_CLANG", &clang);
    cmd!(sh, "cargo test --workspace").run()?;

    let stage = crate::stage_dir();
    install::install(&stage)?;
    let standin = standin::build(&clang, &hip_include)?;
    standin::self_test(&standin)?;
    let rocm = provision::rocm(&clang, &standin)?;

    sh.set_var("ROCSHMEM_TEST_PREFIX", stage);
    sh.set_var("ROCSHMEM_TEST_WORK", crate::target_dir().join("suite"));
    sh.set_var("ROCSHMEM_TEST_ROOT", crate::root());
    sh.set_var("ROCSHMEM_TEST_STANDIN", standin);
    sh.set_var("ROCSHMEM_TEST_HIP_INCLUDE", hip_include);
    sh.set_var("ROCSHMEM_TEST_ROCM", rocm);
    sh.set_var("ROCSHMEM_TEST_CLANG", clang);
    if let Some(platform) = gpu {
        sh.set_var("ROCSHMEM_TEST_PLATFORMS", platform);
    }
    cmd!(sh, "cargo run --package rocshmem-suite -- {suite_args...}").run()?;
    Ok(())
}
