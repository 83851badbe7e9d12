//! The machine under one PE: a HIP or CUDA device, or the CPU alone.
//!
//! From the bottom up: `driver` makes the calls, a `Device` can be made current, `owned` frees what
//! was made on it, and a `Gpu` holds the library's kernels, streams and memory there.

mod atomics;
mod batch;
mod capture;
mod copier;
mod copies;
pub mod cpu;
mod device;
mod dmabuf;
mod driver;
mod entered;
mod event;
mod exit;
mod gpu;
mod images;
mod kernel;
mod launcher;
mod memory;
pub mod module;
mod null_stream;
mod nvtx;
mod objects;
mod operations;
mod owned;
mod pinned;
mod probe;
pub mod ranges;
mod reach;
mod runtime;
mod segment;
mod select;
mod shared_file;
mod sharing;
mod shm;
mod survey;
mod threads;
mod vmm;

pub use atomics::Atomics;
pub use batch::Batch;
pub use capture::Capture;
pub use driver::handles::{Event, Module, Node, Stream};
pub use driver::hip::prepare as prepare_hip;
#[cfg(feature = "tools")]
pub use driver::links::{Links, Medium, is_installed};
pub use entered::Entered;
pub use exit::at_exit;
pub use gpu::Gpu;
pub use images::{check_kernels_for, has_kernels_for, kernel_targets};
pub use kernel::{Kernel, Launch, kernels};
pub use objects::{
    keep, loaded_objects, object_of, offset_in_object, open_if_installed, open_if_loaded,
};
pub use operations::Payload;
pub use pinned::Asker;
pub use probe::{OtherWork, Probe, Sharing, Waiting};
pub use runtime::{GpuRuntime, Marker};
pub use segment::{Export, Segment};
pub use select::open;
pub use sharing::{Exporter, Importer, Outline};
pub use shm::Mapping;
pub use survey::{DeviceFacts, Found, survey, system_architecture};
pub use threads::spawn;
