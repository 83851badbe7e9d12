//! How a PE is reached. All PEs share a machine, so each maps the memory of all the others.

mod access;
mod region;

pub use access::Access;
pub use region::{Hold, Region};
