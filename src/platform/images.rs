//! The kernels that `build.rs` compiled: a code object for each AMD target, and PTX.

use crate::error::{Error, Result};

static IMAGES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/images.rs"));

pub fn kernel_targets() -> Vec<&'static str> {
    IMAGES.iter().map(|&(target, _)| target).collect()
}

pub fn has_kernels_for(architecture: &str) -> bool {
    find(architecture).is_some()
}

/// Whether the kernels for `architecture` may be launched before their predecessor has ended.
pub fn starts_early(architecture: &str) -> bool {
    find(architecture).and_then(|(target, _)| ptx_level(target)).is_some_and(|level| level >= 90)
}

fn ptx_level(name: &str) -> Option<u32> {
    name.strip_prefix("sm_")?.parse().ok()
}

/// An AMD code object fits one architecture. PTX fits its own and all later ones.
fn find(architecture: &str) -> Option<(&'static str, &'static [u8])> {
    let fits = |target: &str| match (ptx_level(target), ptx_level(architecture)) {
        (Some(needed), Some(present)) => needed <= present,
        _ => target == architecture,
    };
    IMAGES
        .iter()
        .copied()
        .filter(|(target, _)| fits(target))
        .max_by_key(|(target, _)| ptx_level(target))
}

/// The image that runs on `architecture`, aligned and terminated as either driver wants it.
pub fn for_architecture(architecture: &str) -> Result<Vec<u64>> {
    let Some((_, image)) = find(architecture) else {
        return Err(Error::other(if IMAGES.is_empty() {
            "this library was built without clang, so it has no GPU kernels; rebuild it with \
             ROCSHMEM_CLANG set, or run with ROCSHMEM_PLATFORM=host"
                .to_owned()
        } else {
            format!(
                "this library has kernels for {} but not for {architecture}; rebuild it with \
                 ROCSHMEM_GPU_TARGETS={architecture}",
                kernel_targets().join(", ")
            )
        }));
    };
    let word = |bytes: &[u8]| {
        let mut padded = [0; 8];
        padded[..bytes.len()].copy_from_slice(bytes);
        u64::from_ne_bytes(padded)
    };
    Ok(image.chunks(8).map(word).chain([0]).collect())
}
