//! Which memory the library's kernels can touch.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::RwLock;

use super::driver::Address;
use super::gpu::Gpu;
use super::runtime::call;
use super::vmm;
use crate::error::{Error, Result};

/// Who can touch an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Kernels,
    /// Pageable memory, or pinned memory that has another address on the device.
    Cpu,
    /// Another GPU's memory, which may not be open to this one.
    Driver,
}

/// The ranges that the library has made or mapped. The driver would take a peer's for another GPU's.
#[derive(Default)]
pub struct Known(Arc<RwLock<Vec<Range<Address>>>>);

/// Lists a range until it is dropped.
pub struct Listing {
    known: Known,
    range: Range<Address>,
}

impl Drop for Listing {
    fn drop(&mut self) {
        let mut ranges = self.known.0.write();
        if let Some(index) = ranges.iter().position(|range| *range == self.range) {
            ranges.swap_remove(index);
        }
    }
}

impl Gpu {
    /// Says that this GPU's kernels can reach the range.
    pub(super) fn list(&self, address: Address, bytes: usize) -> Listing {
        let range = address..address + bytes;
        self.known.0.write().push(range.clone());
        Listing { known: Known(Arc::clone(&self.known.0)), range }
    }

    /// Fails where a kernel would fault. `name` is the argument, and `bytes` is not 0.
    pub(super) fn reach(
        &self,
        name: &'static str,
        address: Address,
        bytes: usize,
    ) -> Result<Reach> {
        let last = address.saturating_add(bytes - 1);
        let holds = |range: &Range<Address>| range.contains(&address) && last < range.end;
        if self.known.0.read().iter().any(holds) {
            return Ok(Reach::Kernels);
        }
        let reach = |address| self.vendor.reach(address, self.device.ordinal);
        match reach(address) {
            // Only its start may be pinned.
            Reach::Kernels if self.vendor.is_host_memory(address) => {
                Ok(if reach(last) == Reach::Kernels { Reach::Kernels } else { Reach::Cpu })
            }
            Reach::Kernels if self.extends_to(address, last) => Ok(Reach::Kernels),
            Reach::Kernels => {
                let problem = format!("has fewer than {bytes} bytes of device memory after it");
                Err(Error::address(name, address, problem))
            }
            other => Ok(other),
        }
    }

    /// Whether the allocation at `address`, or VMM mappings that adjoin it, go as far as `last`.
    fn extends_to(&self, mut address: Address, last: Address) -> bool {
        loop {
            let (ask, mut base, mut size) = (&self.driver().address_range, 0, 0);
            // SAFETY: the outputs are live locals, and the address is only looked up.
            let found = unsafe { call!(self.vendor, ask, &mut base, &mut size, address) };
            if found.is_err() || !(base..base + size).contains(&address) {
                return false;
            }
            address = base + size;
            if address > last || !vmm::is_open(self, address) {
                return address > last;
            }
        }
    }
}
