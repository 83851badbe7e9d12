//! The kernels that `build.rs` compiled: a code object for each AMD target, and PTX.

use std::ffi::c_void;

use zerocopy::IntoBytes;

use crate::error::{Error, Result};

/// A target's name, and its code.
type Built = (&'static str, &'static [u8]);

static IMAGES: &[Built] = include!(concat!(env!("OUT_DIR"), "/images.rs"));

/// The first NVIDIA architecture with the scoped memory model.
const OLDEST_PTX: u32 = 70;

/// Code of the library's, aligned and terminated as either driver wants it.
pub struct Image(Vec<u64>);

impl Image {
    /// The runtime may still refuse it, if `check_kernels_for` fails.
    pub fn for_architecture(architecture: &str) -> Result<Image> {
        let (_, code) = closest(IMAGES, architecture)?;
        let mut words = vec![0; code.len().div_ceil(8) + 1];
        words.as_mut_bytes()[..code.len()].copy_from_slice(code);
        Ok(Image(words))
    }

    pub fn as_ptr(&self) -> *const c_void {
        self.0.as_ptr().cast()
    }
}

/// The GPU architectures for which the library has kernels.
pub fn kernel_targets() -> Vec<&'static str> {
    IMAGES.iter().map(|&(target, _)| target).collect()
}

pub fn has_kernels_for(architecture: &str) -> bool {
    find(IMAGES, architecture).is_some()
}

/// Fails as init would.
pub fn check_kernels_for(architecture: &str) -> Result<()> {
    require(IMAGES, architecture).map(drop)
}

/// Whether the kernels for `architecture` may be launched before their predecessor has ended.
pub fn starts_early(architecture: &str) -> bool {
    find(IMAGES, architecture).and_then(|(target, _)| ptx_level(target)) >= Some(90)
}

fn ptx_level(name: &str) -> Option<u32> {
    name.strip_prefix("sm_")?.parse().ok()
}

/// An AMD code object fits one architecture. PTX fits its own and all later ones.
fn find(built: &[Built], architecture: &str) -> Option<Built> {
    let fits = |target: &str| match (ptx_level(target), ptx_level(architecture)) {
        (Some(needed), Some(present)) => needed <= present,
        _ => target == architecture,
    };
    let fitting = built.iter().copied().filter(|(target, _)| fits(target));
    fitting.max_by_key(|(target, _)| ptx_level(target))
}

/// For a name with a suffix, such as `gfx1250-strict`, the plain name's kernels are worth a try.
fn closest(built: &[Built], architecture: &str) -> Result<Built> {
    let plain = || find(built, architecture.split_once('-')?.0);
    require(built, architecture).or_else(|error| plain().ok_or(error))
}

fn require(built: &[Built], architecture: &str) -> Result<Built> {
    find(built, architecture).ok_or_else(|| {
        let targets: Vec<_> = built.iter().map(|&(target, _)| target).collect();
        let has = match built {
            [] => "was built without a GPU compiler, so it has no kernels".to_owned(),
            _ => format!("has kernels for {} but not", targets.join(", ")),
        };
        let remedy = match ptx_level(architecture) {
            Some(..OLDEST_PTX) => format!("use a GPU of sm_{OLDEST_PTX} or later"),
            None if architecture.ends_with("-strict") && !built.is_empty() => {
                "set HSA_DISABLE_GFX12_STRICT=1 to have ROCm drop the suffix, or rebuild the \
                 library with ROCSHMEM_CLANG naming that ROCm's clang++"
                    .to_owned()
            }
            None if !built.is_empty() => {
                format!("rebuild it with ROCSHMEM_GPU_TARGETS={architecture}")
            }
            _ => "rebuild it with ROCSHMEM_CLANG naming a clang++ that has that target".to_owned(),
        };
        Error::system(format_args!(
            "this library {has} for {architecture}; {remedy}, or set ROCSHMEM_PLATFORM=host to run \
             without the GPU"
        ))
    })
}

#[test]
fn a_gpu_without_kernels_is_refused_with_its_remedies() {
    let some: &[Built] = &[("gfx942", &[]), ("sm_70", &[]), ("sm_90", &[])];
    for (architecture, target) in [("gfx942", "gfx942"), ("sm_89", "sm_70"), ("sm_100", "sm_90")] {
        assert_eq!(require(some, architecture).unwrap().0, target);
    }
    for (built, architecture, remedy) in [
        (&some[..0], "gfx942", "ROCSHMEM_CLANG"),
        (&some[..0], "sm_90", "ROCSHMEM_CLANG"),
        (&some[..1], "sm_90", "ROCSHMEM_CLANG"),
        (some, "gfx950", "ROCSHMEM_GPU_TARGETS=gfx950"),
        (some, "sm_61", "sm_70 or later"),
    ] {
        let line = require(built, architecture).unwrap_err().to_string();
        let named = [&format!("for {architecture};"), remedy, "ROCSHMEM_PLATFORM=host"];
        assert!(named.iter().all(|words| line.contains(words)), "{line}");
    }
}

#[test]
fn a_name_with_a_suffix_gets_its_own_kernels_or_else_the_plain_ones() {
    let both: &[Built] = &[("gfx1250", &[]), ("gfx1250-strict", &[])];
    let chosen = |built, name| closest(built, name).ok().map(|(target, _)| target);
    assert_eq!(chosen(both, "gfx1250-strict"), Some("gfx1250-strict"));
    assert_eq!(chosen(both, "gfx1250"), Some("gfx1250"));
    assert_eq!(chosen(&both[..1], "gfx1250-strict"), Some("gfx1250"));
    assert_eq!(chosen(&both[1..], "gfx1250"), None);
    assert_eq!(chosen(both, "gfx1251-strict"), None);
}
