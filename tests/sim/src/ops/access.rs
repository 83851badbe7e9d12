//! What loads, stores and atomics share: their addresses, their scope, and their bookkeeping.

use std::array;

use super::Machine;
use crate::fault::Fault;
use crate::isa::{Instruction, Operand, Place};
use crate::memory::{LDS_APERTURE, MOVED, Owner, PRIVATE_APERTURE, Route, Scope};
use crate::outstanding::{Access, MOST_VECTOR};
use crate::settings::{Arch, GPUS, SETTINGS};
use crate::traffic::Direction;
use crate::wave::{LANES, Lanes, State, Wave, lanes_of};

/// The families of memory instructions.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Flat,
    Global,
    Scratch,
    Buffer,
    Lds,
}

/// In the second word of a buffer's descriptor. Only private memory is swizzled.
pub const SWIZZLED: u32 = 1 << 31;

/// Where each lane goes, as a flat address.
pub struct Addresses {
    pub of: Lanes<u64>,
    /// The active lanes, less those beyond the end of a buffer.
    pub lanes: u64,
    /// Of a buffer. The words of a wide access from here on are left out.
    end: Option<u64>,
}

impl Addresses {
    /// `vector` is the operand that has each lane's address or offset.
    pub fn new(
        wave: &Wave,
        i: &Instruction,
        family: Family,
        vector: &Operand,
        offset: i64,
    ) -> Self {
        let last = i.operands.last().expect("an access has operands");
        let (own, mut lanes) = (wave.read::<u64>(vector), wave.exec());
        let mut end = None;
        let (aperture, base) = match family {
            Family::Flat => (0, 0),
            Family::Global => (0, wave.uniform(last)),
            Family::Scratch => (PRIVATE_APERTURE, wave.uniform(last)),
            Family::Lds => (LDS_APERTURE, 0),
            Family::Buffer => {
                let Place::Scalar(first) = i.operands[2].place else { unreachable!("{}", i.text) };
                let uniform = u64::from(wave.uniform::<u32>(last));
                if wave.scalars[first + 1] & SWIZZLED != 0 {
                    // That offset is the wave's, in which each byte of a lane's counts 64 times.
                    (PRIVATE_APERTURE, uniform / LANES as u64)
                } else {
                    let size = u64::from(wave.scalars[first + 2]);
                    let beyond = lanes_of(lanes).filter(|&lane| own[lane] + offset as u64 >= size);
                    lanes &= !beyond.fold(0, |mask, lane| mask | 1 << lane);
                    let start = (wave.pair(first) & ((1 << 48) - 1)) + uniform;
                    end = Some(start + size);
                    (0, start)
                }
            }
        };
        let kept = if aperture == 0 { !MOVED } else { u32::MAX.into() };
        let base = base.wrapping_add_signed(offset);
        Addresses {
            of: array::from_fn(|lane| aperture | own[lane].wrapping_add(base) & kept),
            lanes,
            end,
        }
    }

    /// Whether a write of `width` bytes in each lane could be of flags, one for each peer.
    pub fn could_be_flags(&self, width: usize) -> bool {
        self.lanes.count_ones() as usize <= GPUS && width <= 8
    }

    /// The first lane, if all have its address of global memory.
    pub fn lane_for_all(&self) -> Option<usize> {
        let first = lanes_of(self.lanes).next().filter(|&lane| is_global(self.of[lane]))?;
        lanes_of(self.lanes).all(|lane| self.of[lane] == self.of[first]).then_some(first)
    }

    /// Takes the next lanes off `lanes`: the first, and as many more as continue its `width` bytes
    /// of global memory. Gives the first, and the bytes of all.
    pub fn next_run(&mut self, width: usize) -> Option<(usize, usize)> {
        let first = lanes_of(self.lanes).next()?;
        let most = match is_global(self.of[first]) {
            true => (self.lanes >> first).trailing_ones() as usize,
            false => 1,
        };
        let follows = |&n: &usize| self.of[first + n] == self.of[first] + (n * width) as u64;
        let count = 1 + (1..most).take_while(follows).count();
        self.lanes &= !(u64::MAX >> (LANES - count) << first);
        let room = self.end.map_or(u64::MAX, |end| (end - self.of[first]).next_multiple_of(4));
        Some((first, (count * width).min(room as usize)))
    }
}

pub fn is_global(address: u64) -> bool {
    !is_lds(address) && address >> 32 != PRIVATE_APERTURE >> 32
}

pub fn is_lds(address: u64) -> bool {
    address >> 32 == LDS_APERTURE >> 32
}

/// Of a load or a store.
pub fn scope(i: &Instruction) -> Scope {
    match (i.sc0, i.sc1) {
        (true, _) if SETTINGS.arch == Arch::Gfx90a => Scope::System,
        (true, true) => Scope::System,
        (false, true) => Scope::Gpu,
        (_, false) => Scope::Group,
    }
}

/// What one instruction has touched so far.
#[derive(Default)]
pub struct Touched {
    pub access: Access,
    pub lds: bool,
    pub other_than_lds: bool,
    /// It is a poll that the wave has made before, and does not count as traffic.
    pub repeats: bool,
}

impl Touched {
    pub fn note(&mut self, address: u64) {
        self.lds |= is_lds(address);
        self.other_than_lds |= !is_lds(address);
    }
}

impl Machine<'_> {
    /// The route to global memory at `address`, and how many of `bytes` take it.
    pub(super) fn route(&mut self, address: u64, bytes: usize) -> Result<(Route, usize), Fault> {
        let (range, route) = match &self.last_route {
            Some(last) if last.0.contains(&address) => last,
            _ => {
                let (range, pool) = self.space.translate(self.launch.gpu, address)?;
                self.last_route.insert((range, Route::new(self.launch.gpu, pool)))
            }
        };
        Ok((*route, bytes.min((range.end - address) as usize)))
    }

    /// The bytes at an address in one of the apertures.
    pub(super) fn on_chip(
        &mut self,
        lane: usize,
        address: u64,
        width: usize,
    ) -> Result<&mut [u8], Fault> {
        let (memory, why) = if is_lds(address) {
            (&mut *self.lds, "is beyond the block's LDS")
        } else {
            let size = self.launch.private_bytes;
            self.wave.private.resize(size * LANES, crate::memory::UNWRITTEN);
            (&mut self.wave.private[lane * size..][..size], "is beyond the thread's stack")
        };
        let start = address as u32 as usize;
        memory.get_mut(start..start + width).ok_or(Fault::Access { address, why })
    }

    /// Whether the bytes lie past the LDS that the block asked for, but within what it is given.
    /// Programs load from there in lanes whose value they ignore.
    pub(super) fn is_spare_lds(&self, address: u64, width: usize) -> bool {
        let granule = if SETTINGS.arch == Arch::Gfx950 { 1280 } else { 512 };
        let (start, asked) = (address as u32 as usize, self.lds.len());
        is_lds(address) && start >= asked && start + width <= asked.next_multiple_of(granule)
    }

    /// Counts `bytes` if they cross a link. If the wave `awaits` a peer for them, that is a trip.
    pub(super) fn count(
        &mut self,
        touched: &mut Touched,
        route: Route,
        direction: Direction,
        bytes: usize,
        awaits: bool,
    ) {
        let step = self.wave.outstanding.trips;
        touched.access.reaches_host |= route.owner == Owner::Host;
        if !touched.repeats && (route.is_peer || route.owner == Owner::Host) {
            self.launch.traffic.carry(step, route.owner, direction, bytes);
            let trips = step + u32::from(route.is_peer && awaits);
            touched.access.trips = touched.access.trips.max(trips);
        }
    }

    /// A wave that polls a word again gives up its turn. True if it does.
    pub(super) fn polls_again(&mut self, address: u64) -> bool {
        let repeats = self.wave.polls.repeats(self.wave.pc, address);
        if repeats {
            self.wave.polls.spin();
            self.wave.state = State::Sleeping;
        }
        repeats
    }

    /// On gfx90a a release to the GPU is only a wait, which LLVM may even drop, and it still covers
    /// the stores of the waves that this one has met.
    pub(super) fn meet_other_waves(&mut self) {
        if SETTINGS.arch == Arch::Gfx90a {
            self.caches.write_back(Scope::System);
        }
    }

    /// Enters an instruction in the counters that `s_waitcnt` reads.
    pub(super) fn finish(&mut self, family: Family, touched: Touched, loads: Option<Operand>) {
        if family == Family::Lds || touched.lds {
            self.wave.outstanding.issue_lds(loads);
            if touched.access.is_narrow {
                self.meet_other_waves();
            }
        }
        if family != Family::Lds {
            let loads = loads.filter(|_| touched.other_than_lds);
            self.issue(Access { loads, ..touched.access });
        }
    }

    pub(super) fn issue(&mut self, mut access: Access) {
        if let Some(effect) = access.effect.take_if(|_| SETTINGS.stores_keep_order) {
            self.caches.land(effect);
        }
        self.wave.outstanding.issue_vector(access);
        self.wait_for_vector(MOST_VECTOR);
    }

    pub(super) fn wait_for_vector(&mut self, left: usize) {
        self.wave.outstanding.wait_for_vector(left, &mut self.caches, &mut self.launch.chance);
    }
}
