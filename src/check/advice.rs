//! What to look at for each symptom. A cause that the machine rules out is left unsaid.

use std::env;
use std::path::Path;

use rustix::fs::{Access, access};

use super::machine::{Gpu, Make, PassedOver};
use crate::config::{Config, HeapKind};
use crate::platform::Medium;

const ACS: &str = "ACS on the PCIe bridges between the GPUs, which sends their traffic through \
    the CPU: as root, `lspci -vv` shows it as ACSCtl: SrcValid+";

const IOMMU: &str = "the IOMMU, which should not translate for the GPUs: boot with iommu=pt";

#[derive(Clone, Copy)]
pub enum Symptom {
    NoAccess,
    /// The runtime fails a query about the link.
    Unreadable,
    /// A put or a get is wrong, crashes or hangs.
    Transfer,
    Atomics,
    /// Puts and atomics arrive, but a kernel that waits does not see them, or not in order.
    Visibility,
    Slow,
}

/// For a link of `medium` between `gpus`.
pub fn for_link(symptom: Symptom, make: Make, medium: Medium, gpus: [&Gpu; 2]) -> Vec<String> {
    let mut all = Vec::new();
    let may_be_pcie = matches!(medium, Medium::Pcie | Medium::Unknown);
    let settings = incoherent_settings(make, may_be_pcie);
    if matches!(symptom, Symptom::Atomics | Symptom::Visibility) && !settings.is_empty() {
        return settings;
    }
    let mut add = |applies: bool, text: &str| all.extend(applies.then(|| text.to_owned()));
    match symptom {
        Symptom::NoAccess if make == Make::Amd => {
            let is_large =
                gpus.iter().all(|gpu| gpu.sysfs().has_large_bar(&gpu.bus_id) == Some(true));
            add(
                may_be_pcie && !is_large,
                "large BAR: PCIe must see all of each GPU's memory. Turn on Above 4G Decoding and \
                 Resizable BAR in the firmware",
            );
            add(
                may_be_pcie,
                "the amdgpu driver, which needs CONFIG_HSA_AMD_P2P, amdgpu.pcie_p2p=1, and a \
                 chipset over which Linux allows peer-to-peer DMA",
            );
            add(true, "`amd-smi topology`. HIP_VISIBLE_DEVICES chooses GPUs that have access");
        }
        Symptom::NoAccess => add(
            true,
            "`nvidia-smi topo -p2p r`. CUDA_VISIBLE_DEVICES chooses GPUs that have access",
        ),
        Symptom::Unreadable => return for_broken_runtime(),
        Symptom::Transfer => {
            add(may_be_translated(&gpus), IOMMU);
            add(may_be_pcie, ACS);
        }
        Symptom::Atomics => add(
            may_be_pcie,
            "PCIe atomics, which each bridge between the GPUs must pass on: as root, `lspci -vv` \
             shows AtomicOpsCap: Routing+. Prefer slots that are wired to the CPU",
        ),
        Symptom::Visibility => add(
            make == Make::Amd,
            "the versions of ROCm and of the amdgpu driver, which set how peers' memory is cached",
        ),
        Symptom::Slow => {
            add(true, "other work on these GPUs");
            add(
                may_be_pcie,
                "the slots: as root, `lspci -vv` shows LnkSta below LnkCap under load",
            );
            add(may_be_pcie && may_be_translated(&gpus), IOMMU);
            add(may_be_pcie, ACS);
        }
    }
    match medium {
        Medium::Xgmi { .. } => all.push(
            "the xGMI link: `amd-smi xgmi --link-status`, and XGMI_WAFL in \
             `amd-smi metric --ecc-blocks`"
                .into(),
        ),
        Medium::NvLink => {
            all.push("the NVLink: `nvidia-smi nvlink -s`, and `-e` for errors".into())
        }
        Medium::Pcie | Medium::Unknown => {}
    }
    all.push(driver_log(make));
    all
}

fn may_be_translated(gpus: &[&Gpu]) -> bool {
    gpus.iter().any(|gpu| gpu.sysfs().is_translated(&gpu.bus_id) != Some(false))
}

/// The settings that keep a GPU's writes from a peer's running kernel.
fn incoherent_settings(make: Make, may_be_pcie: bool) -> Vec<String> {
    let kind = Config::from_env().0.heap_kind;
    let kind = kind.filter(|kind| matches!(kind, HeapKind::Coarsegrained | HeapKind::VmmPosix));
    let heap = kind.map(|kind| {
        format!(
            "ROCSHMEM_HEAP_ALLOCATOR_TYPE={kind}: GPUs may agree on such memory only between \
             launches. Unset it"
        )
    });
    let fine_grain = setting("HSA_FORCE_FINE_GRAIN_PCIE")
        .filter(|it| may_be_pcie && !it.ends_with("=1"))
        .map(|it| format!("{it}: over PCIe, only 1 gives fine-grained memory"));
    heap.into_iter().chain(fine_grain).filter(|_| make == Make::Amd).collect()
}

/// For a crash or a hang that is no link's.
pub fn for_driver(make: Make, gpus: &[&Gpu]) -> Vec<String> {
    let iommu = (gpus.len() > 1 && may_be_translated(gpus)).then(|| IOMMU.to_owned());
    iommu.into_iter().chain([driver_log(make)]).collect()
}

fn driver_log(make: Make) -> String {
    let (driver, mark) = if make == Make::Amd { ("amdgpu", "amdgpu") } else { ("NVIDIA", "Xid") };
    format!("the {driver} driver's faults and resets: `dmesg | grep {mark}`")
}

/// For a runtime that crashes, hangs or fails as it describes its GPUs.
pub fn for_broken_runtime() -> Vec<String> {
    vec!["the GPU runtime and its driver: `rocminfo` or `nvidia-smi`, and `dmesg`".to_owned()]
}

/// For a runtime that finds no GPU.
pub fn for_no_gpu(platform: &PassedOver) -> Vec<String> {
    let (make, file) = (platform.make, device_file(platform.make));
    let mut all: Vec<_> = hiding(make).map(|it| format!("{it}, which may hide the GPUs")).collect();
    let is_open = access(file, Access::READ_OK | Access::WRITE_OK).is_ok();
    let of_driver = match (make, file.exists()) {
        (Make::Amd, false) => {
            "/dev/kfd, which is missing: load the amdgpu driver, and start a container with \
             --device /dev/kfd --device /dev/dri"
        }
        (Make::Amd, true) if !is_open => {
            "/dev/kfd, which this user cannot open: join its group, usually render, and log in \
             again"
        }
        (Make::Amd, true) => {
            "`rocminfo`, which lists what ROCm sees. The user must also be able to open \
             /dev/dri/renderD*"
        }
        (Make::Nvidia, _) => "`nvidia-smi`, which lists what the NVIDIA driver sees",
    };
    all.push(of_driver.to_owned());
    if make == Make::Amd && !platform.is_installed {
        all.push("ROCm 6 or later: install it, or name its folder in ROCM_PATH".to_owned());
    }
    all
}

/// What the runtime opens to reach the kernel's driver.
pub fn device_file(make: Make) -> &'static Path {
    Path::new(if make == Make::Amd { "/dev/kfd" } else { "/dev/nvidiactl" })
}

/// The variables that choose among the GPUs, as they are set. HIP obeys CUDA's too.
pub fn hiding(make: Make) -> impl Iterator<Item = String> {
    const NAMES: [&str; 3] =
        ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"];
    NAMES.into_iter().take(if make == Make::Amd { 3 } else { 1 }).filter_map(setting)
}

fn setting(name: &str) -> Option<String> {
    env::var_os(name).map(|value| format!("{name}={}", value.display()))
}
