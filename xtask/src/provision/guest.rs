//! A virtual machine with a Soft-RoCE card, on which the suite runs real verbs.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::source::Source;
use super::{apt, provide};

const QEMU: [&str; 4] = ["qemu-system-x86", "qemu-system-common", "qemu-system-data", "seabios"];

/// Soft-RoCE asks for `crc32_generic` only when a link is added. Later kernels have it built in.
const MODULES: [&str; 6] =
    ["virtio_pci", "9pnet_virtio", "9p", "dummy", "crc32_generic", "rdma_rxe"];

/// Returns the folder of the guest's `boot` script, or `None` on a system that cannot have one.
pub fn guest() -> Result<Option<PathBuf>> {
    let sh = Shell::new()?;
    let release = sh.read_file("/etc/os-release").unwrap_or_default();
    if !(cfg!(target_arch = "x86_64") && release.lines().any(|line| line == "ID=debian")) {
        eprintln!("the Soft-RoCE guest needs Debian on x86-64, so the verbs tests are ignored");
        return Ok(None);
    }
    // The guest runs this machine's programs and libraries.
    provide(&[("rdma", "iproute2")])?;
    if !Path::new("/etc/libibverbs.d/rxe.driver").is_file() {
        apt::install(&["ibverbs-providers"])?;
    }

    let folder = sh.create_dir(crate::target_dir().join("tools/guest"))?;
    sh.change_dir(&folder);
    for (name, text) in
        [("boot", include_str!("guest/boot.sh")), ("tree/init", include_str!("guest/init.sh"))]
    {
        sh.write_file(name, text)?;
        fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o755))?;
    }
    // Which of QEMU's libraries were unpacked depends on what was installed at the time.
    if cmd!(sh, "./boot --version").quiet().ignore_stderr().read().is_err() {
        unpack_qemu(&sh, &folder)?;
    }
    if !folder.join("kernel").is_file() {
        unpack_kernel(&sh, &folder)?;
    }
    sh.change_dir("tree");
    let files = cmd!(sh, "find .").read()?;
    let archive = cmd!(sh, "./bin/busybox cpio -o -H newc").stdin(files).output()?.stdout;
    sh.write_file(folder.join("initrd"), archive)?;
    eprintln!("using the Soft-RoCE guest in {}", folder.display());
    Ok(Some(folder))
}

/// Installing it instead could remove a `qemu-utils` of another version.
fn unpack_qemu(sh: &Shell, folder: &Path) -> Result<()> {
    let source = Source::system()?;
    let plan = cmd!(sh, "apt-get -s install --no-install-recommends").arg(QEMU[0]).read()?;
    let lacking = plan.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next());
    let packages: Vec<_> = QEMU.into_iter().chain(lacking.filter(|p| !QEMU.contains(p))).collect();
    let unpacked = source.unpack(&packages)?;
    sh.remove_path("qemu")?;
    Ok(fs::rename(unpacked.root(), folder.join("qemu"))?)
}

/// Keeps the kernel, busybox, and the modules with the order in which they load.
fn unpack_kernel(sh: &Shell, folder: &Path) -> Result<()> {
    provide(&[("kmod", "kmod")])?;
    let source = Source::system()?;
    let needs = cmd!(sh, "apt-cache depends linux-image-amd64").read()?;
    let version =
        needs.split_whitespace().skip(1).find_map(|word| word.strip_prefix("linux-image-"));
    let version = version.context("apt offers no linux-image-amd64")?;
    let unpacked = source.unpack(&[&format!("linux-image-{version}"), "busybox-static"])?;
    let holding = |path: &str| {
        let found =
            [unpacked.root().into(), unpacked.usr()].into_iter().find(|r| r.join(path).exists());
        found.with_context(|| format!("the guest's packages lack {path}"))
    };

    let base = holding("lib/modules")?.display().to_string();
    let kmod = |tool: &str, arguments: &[&str]| {
        let output = Command::new("kmod").arg0(tool).args(arguments).output()?;
        ensure!(output.status.success(), "{tool}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    };
    kmod("depmod", &["-b", &base, version])?;
    let query = ["-d", &base, "-S", version, "-a", "--show-depends"];
    let steps = kmod("modprobe", &[&query[..], &MODULES].concat())?;
    let mut order = Vec::new();
    sh.create_dir("tree/modules")?;
    for module in steps.lines().filter_map(|line| line.strip_prefix("insmod ")?.split(' ').next()) {
        let name = module.rsplit('/').next().unwrap_or(module);
        if !order.contains(&name) {
            sh.copy_file(module, "tree/modules")?;
            order.push(name);
        }
    }
    sh.write_file("tree/modules/order", order.join("\n"))?;
    sh.copy_file(holding("bin/busybox")?.join("bin/busybox"), sh.create_dir("tree/bin")?)?;
    Ok(fs::rename(unpacked.root().join(format!("boot/vmlinuz-{version}")), folder.join("kernel"))?)
}
