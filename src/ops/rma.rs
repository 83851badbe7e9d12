//! Put, get and atomics from the host.

use super::{Event, Runtime, byte_count};
use crate::error::Result;
use crate::platform::abi::{AtomicArgs, AtomicOp};

#[derive(Clone, Copy)]
pub struct Transfer {
    pub dest: usize,
    pub source: usize,
    pub nelems: usize,
    /// The size of an element.
    pub width: usize,
    pub pe: i32,
}

/// A transfer whose addresses are as this process sees them.
pub(super) struct Route {
    pub dest: usize,
    pub source: usize,
    pub bytes: usize,
    /// The local address, unless it is symmetric.
    pub foreign: Option<usize>,
    /// Both sides are in the memory of this PE's GPU.
    pub within_gpu: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Completion {
    OnReturn,
    AtQuiet,
}

#[derive(Clone, Copy)]
pub struct Atomic {
    pub op: AtomicOp,
    /// The name of the argument that `address` is.
    pub name: &'static str,
    pub address: usize,
    pub width: usize,
    pub value: u64,
    pub expected: u64,
    pub pe: i32,
}

impl Runtime {
    #[inline(always)]
    pub(super) fn route_put(&self, put: &Transfer) -> Result<Option<Route>> {
        self.stats.count(Event::Puts);
        self.route(put, ("dest", put.dest), ("source", put.source))
    }

    #[inline(always)]
    pub(super) fn route_get(&self, get: &Transfer) -> Result<Option<Route>> {
        self.stats.count(Event::Gets);
        let outward = self.route(get, ("source", get.source), ("dest", get.dest))?;
        Ok(outward.map(|route| Route { dest: route.source, source: route.dest, ..route }))
    }

    /// The route from the `local` argument to the `remote` one, each a name and an address. `None`
    /// when nothing moves, whatever the other arguments are.
    #[inline(always)]
    fn route(
        &self,
        transfer: &Transfer,
        (remote_name, remote): (&'static str, usize),
        (local_name, local): (&'static str, usize),
    ) -> Result<Option<Route>> {
        let bytes = byte_count("nelems", transfer.nelems, transfer.width)?;
        if bytes == 0 {
            return Ok(None);
        }
        let pe = self.pe(transfer.pe)?;
        let dest = self.heap.remote(remote_name, remote, bytes, pe)?;
        let symmetric = self.heap.check_local(local_name, local, bytes)?;
        Ok(Some(Route {
            dest,
            source: local,
            bytes,
            foreign: (!symmetric).then_some(local),
            within_gpu: symmetric && self.on_this_gpu[pe],
        }))
    }

    /// # Safety
    /// See the module above.
    #[inline(always)]
    pub unsafe fn put(&self, put: &Transfer, completion: Completion) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.carry(self.route_put(put)?, completion) }
    }

    /// # Safety
    /// See the module above.
    #[inline(always)]
    pub unsafe fn get(&self, get: &Transfer, completion: Completion) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.carry(self.route_get(get)?, completion) }
    }

    /// # Safety
    /// The route's local side is valid.
    #[inline(always)]
    pub(super) unsafe fn carry(&self, route: Option<Route>, completion: Completion) -> Result<()> {
        let Some(Route { dest, source, bytes, .. }) = route else {
            return Ok(());
        };
        // SAFETY: the caller's promise, and the remote side was checked.
        unsafe {
            match completion {
                Completion::OnReturn => self.access.copy(dest, source, bytes),
                Completion::AtQuiet => self.access.start_copy(dest, source, bytes),
            }
        }
    }

    /// Returns the old value, or 0 if it does not wait. `event` says what to count it as.
    #[inline(always)]
    pub fn atomic(&self, event: Event, atomic: &Atomic, completion: Completion) -> Result<u64> {
        self.stats.count(event);
        let args = AtomicArgs {
            address: self.remote_word(atomic.name, atomic.address, atomic.width, atomic.pe)? as u64,
            value: atomic.value,
            expected: atomic.expected,
            mailbox: 0,
            op: atomic.op,
            width: atomic.width as u32,
        };
        // SAFETY: the word is symmetric and aligned.
        unsafe {
            match completion {
                Completion::OnReturn => self.access.atomic(args),
                Completion::AtQuiet => self.access.start_atomic(args).map(|()| 0),
            }
        }
    }

    /// Stores one element, given as its low `width` bytes.
    #[inline(always)]
    pub fn put_value(&self, dest: usize, value: u64, width: usize, pe: i32) -> Result<()> {
        if dest & (width - 1) != 0 {
            let bytes = value.to_le_bytes();
            let put = Transfer { dest, source: bytes.as_ptr() as usize, nelems: 1, width, pe };
            // SAFETY: the source is a local that outlives the copy.
            return unsafe { self.put(&put, Completion::OnReturn) };
        }
        // One store, so that a PE that waits on the element never sees half of it.
        let store = Atomic {
            op: AtomicOp::Store,
            name: "dest",
            address: dest,
            width,
            value,
            expected: 0,
            pe,
        };
        self.atomic(Event::Puts, &store, Completion::AtQuiet).map(drop)
    }

    #[inline(always)]
    pub fn get_value(&self, source: usize, width: usize, pe: i32) -> Result<u64> {
        self.stats.count(Event::Gets);
        let remote = self.heap.remote("source", source, width, self.pe(pe)?)?;
        // SAFETY: the element is symmetric.
        unsafe { self.access.load(remote, width) }
    }

    #[inline(always)]
    pub fn fence(&self) -> Result<()> {
        self.stats.count(Event::Fences);
        self.access.fence();
        Ok(())
    }

    #[inline(always)]
    pub fn quiet(&self) -> Result<()> {
        self.stats.count(Event::Quiets);
        self.access.quiet()
    }
}
