//! Memory that is registered with the card.

use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering};

use ibverbs_sys::{self as ibv, ibv_access_flags as access};
use rocshmem_plugin::{Key, Memory, Result};

use crate::handle::Handle;
use crate::order::{Keys, Place};
use crate::port::Port;

pub struct Region(Handle<ibv::ibv_mr>);

impl Region {
    /// # Safety
    /// The memory stays valid until the region is dropped.
    pub unsafe fn new(port: &Port, address: usize, bytes: usize, more: u32) -> Result<Region> {
        let (domain, flags) = (port.domain.as_ptr(), access::IBV_ACCESS_LOCAL_WRITE.0 | more);
        let start = address as *mut c_void;
        // SAFETY: the caller's promise. As in the header, only the later call takes optional flags.
        unsafe {
            let region = match more & access::IBV_ACCESS_RELAXED_ORDERING.0 {
                0 => ibv::ibv_reg_mr(domain, start, bytes, flags as c_int),
                _ => ibv::ibv_reg_mr_iova2(domain, start, bytes, address as u64, flags),
            };
            Handle::new("ibv_reg_mr", region, ibv::ibv_dereg_mr).map(Region)
        }
    }

    fn of_dmabuf(port: &Port, memory: &Memory, more: u32) -> Result<Region> {
        let (domain, flags) = (port.domain.as_ptr(), access::IBV_ACCESS_LOCAL_WRITE.0 | more);
        let &Memory { address, bytes, dmabuf, dmabuf_offset: offset, .. } = memory;
        // SAFETY: the kernel checks the descriptor and the range, and keeps the dma-buf alive.
        unsafe {
            let region = ibv::ibv_reg_dmabuf_mr(
                domain,
                offset,
                bytes,
                address as u64,
                dmabuf,
                flags as c_int,
            );
            Handle::new("ibv_reg_dmabuf_mr", region, ibv::ibv_dereg_mr).map(Region)
        }
    }

    pub fn local_key(&self) -> u32 {
        // SAFETY: the region is live.
        unsafe { (*self.0.as_ptr()).lkey }
    }

    fn remote_key(&self) -> u32 {
        // SAFETY: the region is live.
        unsafe { (*self.0.as_ptr()).rkey }
    }
}

/// The library's registrations.
pub struct Registry {
    /// By local key.
    regions: HashMap<u32, (Region, Option<Region>)>,
    relaxed_ordering: bool,
}

impl Registry {
    pub fn new(relaxed_ordering: bool) -> Registry {
        Registry { regions: HashMap::new(), relaxed_ordering }
    }

    /// # Safety
    /// The memory stays valid until it is removed, or the registry is dropped.
    pub unsafe fn add(&mut self, port: &Port, memory: &Memory) -> Result<Key> {
        let register = |more| {
            // SAFETY: the caller's promise.
            let by_address = || unsafe { Region::new(port, memory.address, memory.bytes, more) };
            if memory.dmabuf < 0 {
                return by_address();
            }
            Region::of_dmabuf(port, memory, more)
                .or_else(|first| by_address().map_err(|second| format!("{first}, and {second}")))
        };
        let strict = register(if memory.shared { port.remote_access() } else { 0 })?;
        // Peers' writes must stay in order, so only this PE's side of a transfer is ever relaxed.
        let relaxed = self.relaxed_ordering.then_some(access::IBV_ACCESS_RELAXED_ORDERING.0);
        let relaxed = relaxed.and_then(|flag| register(flag).ok());
        let local = relaxed.as_ref().unwrap_or(&strict).local_key();
        let remote = strict.remote_key();
        self.regions.insert(local, (strict, relaxed));
        Ok(Keys { local, remote, on_device: memory.on_device }.into())
    }

    pub fn remove(&mut self, key: Key) {
        self.regions.remove(&Keys::from(key).local);
    }
}

/// Words for the card to put results in.
pub struct Scratch {
    region: Region,
    words: Box<Page>,
    free: Vec<u64>,
}

#[repr(C, align(4096))]
struct Page([AtomicU64; 512]);

impl Scratch {
    pub fn new(port: &Port) -> Result<Scratch> {
        let words = Box::new(Page([const { AtomicU64::new(0) }; 512]));
        // SAFETY: the region is dropped first.
        let region = unsafe { Region::new(port, words.0.as_ptr() as usize, size_of::<Page>(), 0) }?;
        let free = words.0[1..].iter().map(|word| word.as_ptr() as u64).collect();
        Ok(Scratch { region, words, free })
    }

    /// A word that nobody reads.
    pub fn sink(&self) -> Place {
        (self.words.0.as_ptr() as u64, self.region.local_key())
    }

    /// A word, if one is free.
    pub fn lend(&mut self) -> Option<Place> {
        Some((self.free.pop()?, self.region.local_key()))
    }

    /// Gives what the word holds.
    pub fn take_back(&mut self, address: u64) -> u64 {
        self.free.push(address);
        self.words.0[(address - self.sink().0) as usize / size_of::<u64>()].load(Ordering::Acquire)
    }
}
