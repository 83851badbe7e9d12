//! How far each access goes: to its work-group's cache, to its GPU's, or to memory.
//!
//! A work-group's cache stands for its L1 and for the L2 of its die, since no two groups need
//! share either. The GPU's caches hold what AMD makes coherent only within one GPU.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

use super::cache::{Bytes, Cache, Span, blend, read_memory, write_memory};
use super::{Grain, Owner, Pool};
use crate::settings::{Arch, SETTINGS};

/// A cache with more lines is emptied, as a real one may be at any time. The blocks of a launch
/// share out the lines of one die's L2, down to a floor.
const LAUNCH_LINES: u64 = 1 << 16;
const LEAST_GROUP_LINES: u64 = 1 << 11;
const GPU_LINES: usize = 1 << 14;

const SHARED_LINES: usize = 1 << 12;

const MOST_POSTED: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Scope {
    Group,
    Gpu,
    System,
}

/// Which of the GPU's caches lies before some memory.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    /// Coherent with other devices only between launches, whatever an access asks for.
    Coarse,
    /// A peer's fine-grained memory, which only system scope keeps coherent.
    Peers,
    None,
}

/// How one GPU reaches one pool. Only mapped memory has a route, and `forget` drops its lines when
/// it is unmapped, which is what makes the accesses of this file sound.
#[derive(Clone, Copy)]
pub struct Route {
    level: Level,
    /// Every store goes on from the work-group's cache by itself.
    writes_through: bool,
    pub owner: Owner,
    pub is_peer: bool,
    /// No L2 keeps a copy for loads.
    pub is_uncached: bool,
}

impl Route {
    pub fn new(gpu: usize, Pool { owner, grain }: Pool) -> Route {
        let is_peer = owner != Owner::Host && owner != Owner::Gpu(gpu);
        // gfx90a has one L2, which caches no write to fine-grained memory.
        let has_dies = SETTINGS.arch != Arch::Gfx90a;
        let (level, writes_through) = match grain {
            Grain::Coarse => (Level::Coarse, !has_dies),
            Grain::Fine if has_dies && is_peer => (Level::Peers, false),
            Grain::Fine if has_dies && owner != Owner::Host => (Level::None, false),
            // RCCL found that gfx950 keeps even these stores until a write-back.
            Grain::Uncached if SETTINGS.arch == Arch::Gfx950 => (Level::None, false),
            Grain::Fine | Grain::Uncached => (Level::None, true),
        };
        Route { level, writes_through, owner, is_peer, is_uncached: grain == Grain::Uncached }
    }

    /// Whether a store of that scope leaves its work-group without a write-back.
    pub fn passes(self, scope: Scope) -> bool {
        self.writes_through || scope != Scope::Group
    }
}

/// From the old value, the operand and the comparand to the new value.
pub type Update = fn(u64, u64, u64) -> u64;

#[derive(Clone, Copy)]
pub struct Atomic {
    pub address: u64,
    /// 4 or 8.
    pub width: usize,
    pub operands: [u64; 2],
    pub update: Update,
    pub scope: Scope,
    pub route: Route,
}

impl Atomic {
    /// On a word that nothing else is using. Returns the old value.
    pub fn apply(update: Update, [x, y]: [u64; 2], word: &mut [u8]) -> u64 {
        let mut old = [0; 8];
        old[..word.len()].copy_from_slice(word);
        let old = u64::from_le_bytes(old);
        word.copy_from_slice(&update(old, x, y).to_le_bytes()[..word.len()]);
        old
    }
}

/// What is left to happen of an instruction that has been issued.
pub enum Effect {
    Store(Vec<(Span, Route)>, Scope),
    /// Of the atomic at this address.
    Atomic(u64),
    WriteBack(Scope),
}

pub struct GroupCache {
    cache: Cache<Route>,
    most_lines: usize,
    /// Until it does, it may find lines that the launch's other groups have read.
    has_invalidated: bool,
    /// Atomics that return nothing and have not landed. No two are on the same bytes.
    posted: Vec<Atomic>,
}

impl GroupCache {
    /// For one of a launch's `blocks`.
    pub fn new(blocks: u64) -> GroupCache {
        let most_lines = (LAUNCH_LINES / blocks).max(LEAST_GROUP_LINES) as usize;
        GroupCache {
            cache: Cache::default(),
            most_lines,
            has_invalidated: false,
            posted: Vec::new(),
        }
    }

    pub fn forget(&mut self, range: &Range<u64>) {
        self.cache.forget(range);
        self.posted.retain(|atomic| !range.contains(&atomic.address));
    }

    /// Whether a write-back would cross a link to a peer.
    pub fn holds_stores_for_peers(&self) -> bool {
        self.cache.dirty_tags().any(|route| route.is_peer)
    }
}

#[derive(Default)]
pub struct GpuCaches {
    coarse: Cache,
    peers: Cache,
}

fn to_memory(span: Span, bytes: &Bytes, (): ()) {
    // SAFETY: see `Route`.
    unsafe { write_memory(span, bytes) }
}

impl GpuCaches {
    /// The acquire at the start of a packet.
    pub fn acquire(&mut self, scope: Scope) {
        self.coarse.invalidate_all();
        if scope == Scope::System {
            self.peers.invalidate_all();
        }
    }

    /// The release at its end.
    pub fn release(&mut self, scope: Scope) {
        self.coarse.write_back_all(to_memory);
        if scope == Scope::System {
            self.peers.write_back_all(to_memory);
        }
    }

    pub fn forget(&mut self, range: &Range<u64>) {
        self.coarse.forget(range);
        self.peers.forget(range);
    }

    /// A scalar load, through `cache`, which no vector access and no fence touches.
    pub fn load_scalar(&mut self, cache: &mut Cache, address: u64, route: Route, to: &mut [u8]) {
        for (span, at, part) in Span::cut(address, to.len()) {
            let bytes = cache.read(span, (), || self.fetch(span, Scope::Gpu, route));
            to[part.clone()].copy_from_slice(&bytes[at..at + part.len()]);
        }
    }

    /// The cache at which an access stops, if it does not go on to memory. It then takes the
    /// cache's dirty bytes along, and leaves no stale ones behind.
    fn stop(&mut self, span: Span, scope: Scope, route: Route) -> Option<&mut Cache> {
        let cache = match route.level {
            Level::None => return None,
            Level::Peers if scope == Scope::System => {
                self.peers.write_back(span, to_memory);
                self.peers.invalidate(span);
                return None;
            }
            Level::Peers => &mut self.peers,
            Level::Coarse => &mut self.coarse,
        };
        if cache.size() > GPU_LINES {
            cache.write_back_all(to_memory);
            cache.invalidate_all();
        }
        Some(cache)
    }

    fn fetch(&mut self, span: Span, scope: Scope, route: Route) -> Bytes {
        // SAFETY: see `Route`.
        let from_memory = || unsafe { read_memory(span.line) };
        match self.stop(span, scope, route) {
            Some(cache) => *cache.read(Span { mask: u64::MAX, ..span }, (), from_memory),
            None => from_memory(),
        }
    }

    fn accept(&mut self, span: Span, bytes: &Bytes, scope: Scope, route: Route) {
        match self.stop(span, scope, route) {
            Some(cache) => blend(cache.write(span, ()), bytes, span.mask),
            None => to_memory(span, bytes, ()),
        }
    }
}

/// The caches between one work-group and memory.
pub struct Caches<'a> {
    pub group: &'a mut GroupCache,
    /// The first lines that the launch's groups have read, since any two may share a cache.
    pub launch: &'a mut Cache,
    pub gpu: &'a mut GpuCaches,
}

impl Caches<'_> {
    pub fn load(&mut self, address: u64, scope: Scope, route: Route, to: &mut [u8]) {
        self.prepare(address, to.len());
        for (span, at, part) in Span::cut(address, to.len()) {
            let bytes = if scope == Scope::Group {
                self.read_cached(span, route)
            } else {
                self.pass_on(span, Scope::Gpu, route);
                self.group.cache.bypass(span, route);
                &self.gpu.fetch(span, scope, route)
            };
            to[part.clone()].copy_from_slice(&bytes[at..at + part.len()]);
        }
    }

    /// Into the work-group's cache. It adds to `written` what an `Effect::Store` would land.
    pub fn store(
        &mut self,
        address: u64,
        route: Route,
        from: &[u8],
        mut written: Option<&mut Vec<(Span, Route)>>,
    ) {
        self.prepare(address, from.len());
        for (span, at, part) in Span::cut(address, from.len()) {
            self.group.cache.write(span, route)[at..at + part.len()].copy_from_slice(&from[part]);
            written.iter_mut().for_each(|list| list.push((span, route)));
        }
    }

    /// Returns the old value.
    pub fn atomic(&mut self, atomic: &Atomic) -> u64 {
        let Atomic { address, width, operands, update, scope, route } = *atomic;
        self.prepare(address, width);
        let (span, at, _) = Span::cut(address, width).next().expect("a word has bytes");
        self.pass_on(span, Scope::Gpu, route);
        self.group.cache.bypass(span, route);
        if let Some(cache) = self.gpu.stop(span, scope, route) {
            // SAFETY: see `Route`.
            cache.read(span, (), || unsafe { read_memory(span.line) });
            return Atomic::apply(update, operands, &mut cache.write(span, ())[at..at + width]);
        }
        let next = |old: u64| update(old, operands[0], operands[1]);
        // SAFETY: see `Route`, and the caller has checked the alignment.
        let old = unsafe {
            match width {
                8 => AtomicU64::from_ptr(address as _)
                    .fetch_update(SeqCst, SeqCst, |old| Some(next(old))),
                _ => AtomicU32::from_ptr(address as _)
                    .fetch_update(SeqCst, SeqCst, |old| Some(next(old.into()) as u32))
                    .map(u64::from)
                    .map_err(u64::from),
            }
        };
        old.expect("the update always gives a value")
    }

    /// Leaves an atomic whose result nobody wants to land later.
    pub fn post(&mut self, atomic: Atomic) -> Effect {
        self.prepare(atomic.address, atomic.width);
        if self.group.posted.len() == MOST_POSTED {
            self.land_atomics(0..u64::MAX);
        }
        self.group.posted.push(atomic);
        Effect::Atomic(atomic.address)
    }

    pub fn land(&mut self, effect: Effect) {
        match effect {
            Effect::Store(spans, scope) => {
                spans.into_iter().for_each(|(span, route)| self.pass_on(span, scope, route));
            }
            Effect::Atomic(address) => self.land_atomics(address..address + 1),
            Effect::WriteBack(scope) => self.write_back(scope),
        }
        // The host could otherwise let a later load overtake it.
        fence(SeqCst);
    }

    /// Covers the stores of every wave of the group, as LLVM's code for a release assumes.
    pub fn write_back(&mut self, scope: Scope) {
        self.land_atomics(0..u64::MAX);
        self.group.cache.write_back_all(|span, bytes, route| {
            self.gpu.accept(span, bytes, scope, route);
        });
        if scope == Scope::System {
            self.gpu.peers.write_back_all(to_memory);
        }
    }

    pub fn invalidate(&mut self, scope: Scope) {
        self.group.cache.invalidate_all();
        self.group.has_invalidated = true;
        if scope == Scope::System {
            self.gpu.peers.invalidate_all();
        }
    }

    fn read_cached(&mut self, span: Span, route: Route) -> &Bytes {
        let takes_old = !self.group.has_invalidated && !self.group.cache.knows(span.line);
        self.group.cache.read(span, route, || {
            let fresh = self.gpu.fetch(span, Scope::Group, route);
            if self.launch.size() >= SHARED_LINES && !self.launch.knows(span.line) {
                return fresh;
            }
            let old = self.launch.read(span, (), || fresh);
            if takes_old { *old } else { fresh }
        })
    }

    /// Takes the dirty bytes of `span` as far as `scope`.
    fn pass_on(&mut self, span: Span, scope: Scope, route: Route) {
        self.group.cache.write_back(span, |span, bytes, route| {
            self.gpu.accept(span, bytes, scope, route);
        });
        // A write-back of less scope may have taken them part of the way.
        if scope == Scope::System && route.level == Level::Peers {
            self.gpu.peers.write_back(span, to_memory);
        }
    }

    /// Keeps the accesses to one address in order, and makes room.
    fn prepare(&mut self, address: u64, length: usize) {
        self.land_atomics(address..address + length as u64);
        if self.group.cache.size() > self.group.most_lines {
            self.write_back(Scope::Gpu);
            self.invalidate(Scope::Gpu);
        }
    }

    fn land_atomics(&mut self, range: Range<u64>) {
        let meets =
            |it: &Atomic| it.address < range.end && it.address + it.width as u64 > range.start;
        while let Some(index) = self.group.posted.iter().position(meets) {
            let atomic = self.group.posted.swap_remove(index);
            self.atomic(&atomic);
        }
    }
}
