//! Building on a machine that has no clang, or an unfit one. Scripts on `PATH` play its tools.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Result, ensure};

use crate::process::{Scratch, output_of};
use crate::settings::settings;

/// What the tasks take for granted.
const BASIC_TOOLS: &str = "ar env gzip id ld nm objcopy readelf sha256sum tar";

const HOST_ONLY: &str = "only the host platform works";

struct Machine(Scratch);

impl Machine {
    fn new() -> Result<Machine> {
        let machine = Machine(Scratch::new()?);
        fs::create_dir(machine.path("bin"))?;
        Ok(machine)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path.join(name)
    }

    fn script(&self, name: &str, text: &str) -> Result<()> {
        let path = self.path("bin").join(name);
        fs::write(&path, format!("#!/bin/sh\n{text}\n"))?;
        Ok(fs::set_permissions(path, Permissions::from_mode(0o755))?)
    }

    /// Arguments for `env` that hide the real machine's tools.
    fn environment(&self) -> Vec<String> {
        let set = |(name, folder)| format!("{name}={}", self.path(folder).display());
        let folders = [("PATH", "bin"), ("ROCM_PATH", "rocm"), ("CARGO_TARGET_DIR", "target")];
        let root = format!("CARGO_MANIFEST_DIR={}/xtask", settings().root.display());
        ["-i".into(), root].into_iter().chain(folders.map(set)).collect()
    }

    /// Runs a task, which the real cargo starts.
    fn xtask(&self, task: &[&str]) -> Result<Output> {
        let runner = [vec!["env".into()], self.environment()].concat();
        let mut cargo = Command::new("cargo");
        cargo.arg(format!("--config=target.'cfg(unix)'.runner={runner:?}")).arg("xtask");
        Ok(cargo.args(task).current_dir(&settings().root).output()?)
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

/// Its `cargo` only records, and the staged library stands for what that would have built.
pub fn tasks_install_no_tools() -> Result<()> {
    let machine = Machine::new()?;
    let (installers, builds) = (machine.path("installers"), machine.path("builds"));
    fs::write(&installers, "")?;
    for name in ["apt", "apt-get", "apt-cache", "sudo", "micromamba"] {
        machine.script(name, &format!("echo {name} >>{installers:?}; exit 1"))?;
    }
    machine.script("cargo", &format!("echo \"$ROCSHMEM_CLANG\" >>{builds:?}"))?;
    let lookup = format!("for tool in {BASIC_TOOLS}; do command -v $tool || exit; done");
    for tool in output_of(Command::new("sh").args(["-c", &lookup]))?.lines().map(Path::new) {
        symlink(tool, machine.path("bin").join(tool.file_name().unwrap_or_default()))?;
    }
    let release = machine.path("target/release");
    fs::create_dir_all(&release)?;
    for file in ["lib/librocshmem.so", "lib/librocshmem.a", "bin/rocshmem_info", "bin/rocshmem-run"]
    {
        fs::copy(settings().prefix.join(file), release.join(&file[4..]))?;
    }

    let prefix = format!("--prefix={}", machine.path("prefix").display());
    // A package is for other machines, so it is not made without the plugins.
    for (task, succeeds) in [(&["install", &prefix][..], true), (&["dist"], false)] {
        let ended = machine.xtask(task)?;
        let said = text(&ended.stderr);
        ensure!(ended.status.success() == succeeds, "{task:?} ended as it should not: {said}");
        ensure!(said.contains("a package must have") != succeeds, "{task:?} said: {said}");
        let kept = fs::read_to_string(machine.path("prefix/share/doc/rocshmem/LEFT_OUT"))?;
        let packages = ["libopenmpi-dev", "libmpich-dev", "libibverbs-dev", "libfabric-dev"];
        for advice in [HOST_ONLY, "clang-22"].into_iter().chain(packages) {
            ensure!(said.contains(advice) && kept.contains(advice), "no {advice:?}: {said}{kept}");
        }
    }
    let compilers = fs::read_to_string(builds)?;
    ensure!(compilers == "none\nnone\n", "cargo ran with these compilers: {compilers}");

    let wheel = machine.xtask(&["wheel"])?;
    let said = text(&wheel.stderr);
    ensure!(!wheel.status.success() && said.contains("python3-venv"), "without Python: {said}");
    let ran = fs::read_to_string(&installers)?;
    ensure!(ran.is_empty(), "building ran {ran}");

    machine.xtask(&["demo"])?;
    ensure!(!fs::read_to_string(installers)?.is_empty(), "the demo did not try to get its tools");
    Ok(())
}

/// It fails the build only if the user asked for it, or for a target that it lacks.
pub fn unfit_clang() -> Result<()> {
    let machine = Machine::new()?;
    let (root, program) = (&settings().root, machine.path("build-script"));
    let mut rustc = Command::new("rustc");
    output_of(rustc.current_dir(root).args(["--edition=2024", "build.rs", "-o"]).arg(&program))?;
    let build = |variables: &[&str]| {
        let mut command = Command::new("env");
        command.current_dir(root).args(machine.environment()).args(variables);
        command.arg(format!("OUT_DIR={}", machine.0.path.display())).arg(&program).output()
    };
    let builds = |variables: &[&str], targets: &str, warning: &str| {
        let ended = build(variables)?;
        let said = text(&ended.stdout) + &text(&ended.stderr);
        ensure!(ended.status.success(), "with {variables:?}: {said}");
        let list = fs::read_to_string(machine.path("images.rs"))?;
        let listed: Vec<_> = list.lines().filter_map(|line| line.split('"').nth(1)).collect();
        ensure!(listed.join(" ") == targets, "it has {listed:?}, and not {targets:?}: {said}");
        let warned = said.contains("cargo::warning=");
        ensure!(warned != warning.is_empty() && said.contains(warning), "not {warning:?}: {said}");
        Ok(())
    };
    let fails = |variables: &[&str], why: &str| {
        let ended = build(variables)?;
        let said = text(&ended.stderr);
        ensure!(!ended.status.success() && said.contains(why), "with {variables:?}: {said}");
        Ok(())
    };
    let clang = |name: &str, release: u32, refused: &str| {
        let refusal = format!("{refused}) echo 'clang says no' >&2; exit 1;;");
        machine.script(name, &format!("case $* in -dumpversion) echo {release}.1;; {refusal} esac"))
    };

    builds(&[], "", HOST_ONLY)?;
    builds(&["ROCSHMEM_CLANG=none"], "", "")?;
    fails(&["ROCSHMEM_CLANG=clang++"], "cannot be run")?;
    // Too old; without lld or the AMDGPU back end; unable to compile our source.
    let unfit =
        [(16, "never", "is clang 16"), (22, "*-xhip*", "says no"), (22, "*kernels*", "says no")];
    for (release, refused, why) in unfit {
        clang("clang++", release, refused)?;
        builds(&[], "", why)?;
        fails(&["ROCSHMEM_CLANG=clang++"], why)?;
    }

    // The preferred release is passed over for one that works.
    clang("clang++-22", 22, "*-xhip*")?;
    clang("clang++-19", 19, "*=gfx950*")?;
    clang("clang++", 16, "never")?;
    let most = "gfx90a gfx942 gfx1100 gfx1201 gfx1250 sm_70 sm_90 gfx1250-strict";
    builds(&[], most, "the kernels for gfx950")?;
    builds(&["ROCSHMEM_GPU_TARGETS=gfx942:xnack-;gfx90a,gfx942"], "gfx942 gfx90a sm_70 sm_90", "")?;
    fails(&["ROCSHMEM_GPU_TARGETS=gfx950"], "cannot build for gfx950")?;

    // A target with a suffix is missed only by one who has asked for it.
    builds(&["ROCSHMEM_GPU_TARGETS=gfx1250-strict:xnack-"], "gfx1250-strict sm_70 sm_90", "")?;
    clang("clang++-19", 19, "*-strict*")?;
    builds(&[], "gfx90a gfx942 gfx950 gfx1100 gfx1201 gfx1250 sm_70 sm_90", "")?;
    fails(&["ROCSHMEM_GPU_TARGETS=gfx1250-strict"], "cannot build for gfx1250-strict")
}
