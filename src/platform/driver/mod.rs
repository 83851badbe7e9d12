//! The vendors' GPU libraries, which are opened at run time.
//!
//! `table` has the raw calls, `status` turns their results into errors, and `vendor` hides how HIP
//! and CUDA differ. What the calls make is owned above, by `platform::owned`.

mod cuda;
mod declare;
pub mod handles;
pub mod hip;
#[cfg(feature = "tools")]
pub mod links;
pub mod loader;
#[cfg(test)]
mod signature;
pub mod status;
pub mod table;
pub mod vendor;

use crate::config::PlatformKind;
use loader::Unavailable;
use vendor::Vendor;

/// In the order in which init tries them.
pub const GPU_PLATFORMS: [PlatformKind; 2] = [PlatformKind::Hip, PlatformKind::Cuda];

pub fn load(kind: PlatformKind) -> Result<Box<dyn Vendor>, Unavailable> {
    Ok(match kind {
        PlatformKind::Hip => Box::new(hip::Hip::load()?),
        _ => Box::new(cuda::Cuda::load()?),
    })
}
