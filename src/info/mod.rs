//! What this build is, for `rocshmem_info` and the version calls.

mod machine;

use std::fmt::Display;
use std::path::PathBuf;

pub use machine::{report, report_without_machine};

pub use crate::platform::kernel_targets;
use crate::platform::system_architecture;

/// The rocSHMEM release whose interface the library implements.
pub const VERSION: [i32; 3] = [3, 9, 0];
pub const VENDOR_STRING: &str = "rocSHMEM_v3.9.0_IPC";

/// Upstream's build switches, which scripts look for.
const SWITCHES: &str = "PROFILE BUILD_DEBUG_TRACE_HOST BUILD_DEBUG_TRACE_DEVICE BUILD_DEBUG_DEVICE \
    USE_RO USE_IPC USE_GDA USE_SDMA USE_THREADS USE_SHARED_CTX USE_WF_COAL \
    HAVE_AMDSMI_GPU_FABRIC_INFO USE_FUNC_CALL USE_SINGLE_NODE USE_HDP_FLUSH USE_HDP_FLUSH_HOST_SIDE \
    GDA_IONIC GDA_BNXT GDA_MLX5 GDA_MUX HAVE_EXTERNAL_MPI HAVE_DEVICE_MALLOC_UNCACHED \
    ROCSHMEM_ROCPROFILER_REGISTER";

const CONFIG_HEADER: &str = "include/rocshmem/rocshmem_config.h";

/// A titled block in upstream's columns, since scripts read them. It has no rule above it.
fn block(title: &str, rows: impl IntoIterator<Item = (impl Display, String)>) -> String {
    let row = |(name, value)| format!("# {:77}#\n", format!("{name:28}: {value}"));
    format!("#{title:^78}#\n{}{}{}", rule(), rows.into_iter().map(row).collect::<String>(), rule())
}

fn rule() -> String {
    "#".repeat(80) + "\n"
}

/// The build and its switches.
pub fn version_block() -> String {
    build_blocks(system_architecture())
}

/// `system` is the architecture of the machine's first GPU.
fn build_blocks(system: Option<String>) -> String {
    let [major, minor, patch] = VERSION.map(|part| part.to_string());
    let (prefix, commit) = installation().unwrap_or(("unknown".to_owned(), "unknown".to_owned()));
    let mut rows = vec![
        ("Version", format!("{major}.{minor}.{patch}")),
        ("Vendor String", VENDOR_STRING.to_owned()),
        ("Vendor Major Version", major),
        ("Vendor Minor Version", minor),
        ("Vendor Patch Version", patch),
        ("Git Hash", commit),
        ("Build Type", if cfg!(debug_assertions) { "Debug" } else { "Release" }.to_owned()),
        ("Install Prefix", prefix),
    ];
    let mut targets = kernel_targets().into_iter().map(str::to_owned);
    rows.push(("Compiled Arch(s)", targets.next().unwrap_or("none".to_owned())));
    rows.extend(targets.map(|target| ("", target)));
    let supported = system.as_deref().is_some_and(crate::platform::has_kernels_for);
    rows.extend([
        ("System Arch", system.unwrap_or("none".to_owned())),
        ("System Arch is supported", if supported { "Yes" } else { "No" }.to_owned()),
        ("ROCm", "6 or later, found at run time".to_owned()),
        ("External MPI", "No".to_owned()),
        ("Implementation", concat!("rocshmem-rs ", env!("CARGO_PKG_VERSION")).to_owned()),
    ]);
    let is_on = |name: &str| {
        let header = include_str!("../../include/rocshmem/rocshmem_config.h");
        header.lines().any(|line| line.split(' ').take(2).eq(["#define", name]))
    };
    let switch = |name| (name, if is_on(name) { "ON" } else { "OFF" }.to_owned());
    rule()
        + &block("rocSHMEM Info", rows)
        + &block("Build Configuration", SWITCHES.split_whitespace().map(switch))
}

/// The tree that this code runs from, which may have been moved, and the commit that it records.
fn installation() -> Option<(String, String)> {
    let has_header = |file: PathBuf| {
        let prefix = file.canonicalize().ok()?.parent()?.parent()?.to_owned();
        Some((std::fs::read_to_string(prefix.join(CONFIG_HEADER)).ok()?, prefix))
    };
    let (header, prefix) =
        own_file().into_iter().chain(std::env::current_exe()).find_map(has_header)?;
    let commit = header.lines().find_map(|line| line.strip_prefix("#define ROCSHMEM_GIT_HASH "))?;
    Some((prefix.display().to_string(), commit.trim_matches('"').to_owned()))
}

fn own_file() -> Option<PathBuf> {
    crate::platform::object_of(own_file as *const () as usize).map(PathBuf::from)
}
