//! The kernels that `build.rs` compiled: a code object for each AMD target, and PTX.

use crate::error::{Error, Result};

static IMAGES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/images.rs"));

pub fn kernel_targets() -> Vec<&'static str> {
    IMAGES.iter().map(|&(target, _)| target).collect()
}

pub fn has_kernels_for(architecture: &str) -> bool {
    find(architecture).is_some()
}

fn find(architecture: &str) -> Option<&'static [u8]> {
    let is_ptx = |name: &str| name.starts_with("sm_");
    let fits = |target: &str| target == architecture || (is_ptx(target) && is_ptx(architecture));
    IMAGES.iter().find(|(target, _)| fits(target)).map(|&(_, image)| image)
}

/// The image that runs on `architecture`, aligned and terminated as either driver wants it.
pub fn for_architecture(architecture: &str) -> Result<Vec<u64>> {
    let Some(image) = find(architecture) else {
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
