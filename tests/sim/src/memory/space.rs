//! What is mapped, whose it is, and which GPUs may touch it. GPUs use the process's addresses.

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::broken_link;
use crate::fault::Fault;

pub const PAGE: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    Host,
    Gpu(usize),
}

impl Owner {
    pub fn gpu(self) -> Option<usize> {
        if let Owner::Gpu(gpu) = self { Some(gpu) } else { None }
    }
}

/// HIP's kinds of allocation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grain {
    Coarse,
    Fine,
    Uncached,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pool {
    pub owner: Owner,
    pub grain: Grain,
}

/// How a region came to be.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Allocated,
    /// From another process's IPC handle.
    Attached,
    /// With the virtual memory calls.
    Mapped,
}

pub struct Region {
    pub bytes: u64,
    pub pool: Pool,
    pub origin: Origin,
    /// A bit for each GPU that may touch it.
    pub open_to: u8,
    /// Of device memory, which other processes can map.
    pub file: Option<Arc<OwnedFd>>,
}

/// The program's own pages, pinned for every GPU. Such ranges may overlap.
pub struct Pinned {
    pub range: Range<u64>,
    pub pool: Pool,
}

pub struct Space {
    regions: BTreeMap<u64, Region>,
    pinned: Vec<Pinned>,
    /// The functions of the loaded code, by address.
    pub functions: BTreeMap<u64, String>,
    /// For each GPU that runs, the ranges that have gone since it last emptied this.
    gone: BTreeMap<usize, parking_lot::Mutex<Vec<Range<u64>>>>,
}

/// A GPU holds this for reading while it touches memory, so nothing is unmapped under it.
pub static SPACE: RwLock<Space> = RwLock::new(Space {
    regions: BTreeMap::new(),
    pinned: Vec::new(),
    functions: BTreeMap::new(),
    gone: BTreeMap::new(),
});

fn whole_pages(range: &Range<u64>) -> Range<u64> {
    range.start / PAGE * PAGE..range.end.next_multiple_of(PAGE)
}

impl Space {
    pub fn insert(&mut self, base: u64, region: Region) {
        self.regions.insert(base, region);
    }

    pub fn remove(&mut self, base: u64) -> Option<Region> {
        let region = self.regions.remove(&base)?;
        let range = base..base + region.bytes;
        let functions: Vec<u64> = self.functions.range(range.clone()).map(|it| *it.0).collect();
        functions.iter().for_each(|address| drop(self.functions.remove(address)));
        self.note_gone(range);
        Some(region)
    }

    pub fn pin(&mut self, pinned: Pinned) {
        self.pinned.push(pinned);
    }

    pub fn unpin(&mut self, start: u64) -> Option<()> {
        let index =
            self.pinned.iter().rposition(|pinned| pinned.range.start == start & !super::MOVED)?;
        let pinned = self.pinned.remove(index);
        let pages = whole_pages(&pinned.range);
        let mut start = pages.start;
        let mut kept: Vec<_> = self.pinned.iter().map(|it| whole_pages(&it.range)).collect();
        kept.sort_by_key(|range| range.start);
        kept.push(pages.end..pages.end);
        for other in kept {
            self.note_gone(start..other.start.min(pages.end));
            start = start.max(other.end);
        }
        Some(())
    }

    fn note_gone(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.gone.values_mut().for_each(|list| list.get_mut().push(range.clone()));
        }
    }

    /// Starts to keep a list for `take_gone`.
    pub fn watch(&mut self, gpu: usize) {
        self.gone.entry(gpu).or_default();
    }

    /// The ranges whose lines `gpu` must drop from its caches.
    pub fn take_gone(&self, gpu: usize) -> Vec<Range<u64>> {
        std::mem::take(&mut self.gone[&gpu].lock())
    }

    /// The region that holds `address`, and its base.
    pub fn region(&self, address: u64) -> Option<(u64, &Region)> {
        let (&base, region) = self.regions.range(..=address).next_back()?;
        (address - base < region.bytes).then_some((base, region))
    }

    pub fn pinned(&self, address: u64) -> Option<&Pinned> {
        self.pinned.iter().find(|pinned| pinned.range.contains(&address))
    }

    /// Those that share a byte with `range`.
    pub fn regions_in(&mut self, range: Range<u64>) -> impl Iterator<Item = (&u64, &mut Region)> {
        let start = self.region(range.start).map_or(range.start, |(base, _)| base);
        self.regions.range_mut(start..range.end)
    }

    /// The bytes that this process has taken of `gpu`'s memory.
    pub fn used(&self, gpu: usize) -> u64 {
        let is_own =
            |it: &&Region| it.pool.owner == Owner::Gpu(gpu) && it.origin != Origin::Attached;
        self.regions.values().filter(is_own).map(|region| region.bytes).sum()
    }

    /// The pages around `address` that are alike, if `gpu` may touch them.
    pub fn translate(&self, gpu: usize, address: u64) -> Result<(Range<u64>, Pool), Fault> {
        if let Some((base, region)) = self.region(address) {
            broken_link::cross(gpu, region.pool.owner.gpu(), address)?;
            return match region.open_to >> gpu & 1 {
                1 => Ok((base..base + region.bytes, region.pool)),
                _ => Err(Fault::Access { address, why: "has not been opened to this GPU" }),
            };
        }
        self.pinned_pages(address)
    }

    /// HIP pins a page as coarse-grained while it copies, which must not undo a program's own pin.
    pub fn pinned_pages(&self, address: u64) -> Result<(Range<u64>, Pool), Fault> {
        let pinned = self.pinned.iter().map(|it| (whole_pages(&it.range), it.pool));
        let found = pinned
            .filter(|(pages, _)| pages.contains(&address))
            .min_by_key(|(_, pool)| pool.grain == Grain::Coarse);
        found.ok_or(Fault::Access { address, why: "is neither device memory nor pinned" })
    }

    /// As in `name+0x40`.
    pub fn describe_code(&self, pc: u64) -> String {
        match self.functions.range(..=pc).next_back() {
            Some((start, name)) if *start == pc => name.clone(),
            Some((start, name)) => format!("{name}+{:#x}", pc - start),
            None => format!("{pc:#x}"),
        }
    }
}
