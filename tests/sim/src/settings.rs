//! The `SIM_*` variables, and those of AMD's runtime that the simulator obeys.

use std::env;
use std::path::PathBuf;
use std::sync::LazyLock;

use crate::fault::stop;

pub const GPUS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Arch {
    Gfx90a,
    Gfx942,
    Gfx950,
}

const ARCHES: [(&str, Arch); 3] =
    [("gfx942", Arch::Gfx942), ("gfx90a", Arch::Gfx90a), ("gfx950", Arch::Gfx950)];

impl Arch {
    /// What HIP is told. Before 6.4 it knows no gfx950, so that code comes labelled as gfx942's.
    pub fn for_hip(self) -> Arch {
        if self == Arch::Gfx950 { Arch::Gfx942 } else { self }
    }

    pub fn isa_name(self) -> String {
        format!("amdgcn-amd-amdhsa--{}", self.name())
    }

    pub fn name(self) -> &'static str {
        ARCHES.iter().find(|row| row.1 == self).expect("every architecture has a row").0
    }
}

/// What joins the GPUs.
#[derive(Clone, Copy, PartialEq)]
pub enum Links {
    Xgmi,
    Pcie,
    PcieWithoutAtomics,
}

/// What the GPU ignores, to show that a test notices. Host memory is spared, or `printf` could hang.
#[derive(Clone, Copy, PartialEq)]
pub enum Dropped {
    Nothing,
    WriteBack,
    Invalidate,
    /// A wait that delivers no load, and so is there only to order stores.
    Wait,
}

pub struct Settings {
    pub arch: Arch,
    pub seed: u64,
    pub units: usize,
    /// The most blocks of one launch that are resident together.
    pub resident: usize,
    pub links: Links,
    pub dropped: Dropped,
    /// Each store lands as it is issued, which no document promises but some programs count on.
    pub stores_keep_order: bool,
    pub report: Option<PathBuf>,
    /// A libLLVM to decode with, where HIP's own is too old.
    pub llvm: Option<PathBuf>,
    /// The GPUs that this process sees, in its order.
    pub visible: Vec<usize>,
    pub has_fine_grained_memory: bool,
    pub can_export_ipc: bool,
    /// Pinned pages have another address on the GPU.
    pub moves_pinned_pages: bool,
}

/// Read at `hsa_init`, as AMD's runtime reads its own.
pub static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    let links = choice(
        "SIM_LINKS",
        &[
            ("xgmi", Links::Xgmi),
            ("pcie", Links::Pcie),
            ("pcie-no-atomics", Links::PcieWithoutAtomics),
        ],
    );
    let dropped = choice(
        "SIM_DROP",
        &[
            ("nothing", Dropped::Nothing),
            ("write-back", Dropped::WriteBack),
            ("invalidate", Dropped::Invalidate),
            ("wait", Dropped::Wait),
        ],
    );
    let is = |name, value| env::var(name).is_ok_and(|text| text == value);
    Settings {
        arch: choice("SIM_ARCH", &ARCHES),
        seed: number("SIM_SEED", 1, 0, u64::MAX),
        units: number("SIM_UNITS", 4, 1, 1024) as usize,
        resident: number("SIM_RESIDENT", u32::MAX.into(), 1, u32::MAX.into()) as usize,
        links,
        dropped,
        stores_keep_order: choice("SIM_STORE_ORDER", &[("any", false), ("issue", true)]),
        report: path("SIM_REPORT"),
        llvm: path("SIM_LLVM"),
        visible: visible(),
        moves_pinned_pages: is("HSA_USE_SVM", "0"),
        has_fine_grained_memory: links == Links::Xgmi || is("HSA_FORCE_FINE_GRAIN_PCIE", "1"),
        can_export_ipc: choice("SIM_IPC", &[("any", true), ("dmabuf", false)])
            || is("HSA_ENABLE_IPC_MODE_LEGACY", "0"),
    }
});

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|text| text.trim().to_lowercase()).filter(|text| !text.is_empty())
}

fn path(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// The first is the default.
fn choice<T: Copy>(name: &str, choices: &[(&str, T)]) -> T {
    let Some(text) = variable(name) else { return choices[0].1 };
    choices.iter().find(|row| row.0 == text.replace('_', "-")).map(|row| row.1).unwrap_or_else(
        || {
            let names: Vec<_> = choices.iter().map(|row| row.0).collect();
            stop(format_args!("{name}={text} is not one of {}", names.join(", ")))
        },
    )
}

fn number(name: &str, default: u64, least: u64, most: u64) -> u64 {
    let Some(text) = variable(name) else { return default };
    let parsed = text.parse().ok().filter(|number| (least..=most).contains(number));
    parsed.unwrap_or_else(|| stop(format_args!("{name}={text} is not from {least} to {most}")))
}

/// As in AMD's runtime, the list ends at the first item that names no new GPU.
fn visible() -> Vec<usize> {
    let Ok(list) = env::var("ROCR_VISIBLE_DEVICES") else { return (0..GPUS).collect() };
    let mut gpus = Vec::new();
    for item in list.split(',') {
        match item.trim().parse() {
            Ok(gpu) if gpu < GPUS && !gpus.contains(&gpu) => gpus.push(gpu),
            _ => break,
        }
    }
    gpus
}
