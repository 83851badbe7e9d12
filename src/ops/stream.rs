//! Transfers and signals in the order of a stream. The host platform does them at once.
//!
//! A graph can capture any of it. Only an eager copy of pageable memory may wait for its stream.

use super::far::FarSignal;
use super::rma::Route;
use super::signal::{SIGNAL_BYTES, Signal};
use super::{Event, Pe, Target, Transfer, check_aligned, grid};
use crate::abi::{Compare, Scalar};
use crate::error::{Error, Result};
use crate::platform::{Entered, Payload, Stream};
use crate::range::{Dest, Readable, Source, Writable};

/// Up to here one block finishes before several could have counted themselves.
pub(super) const ONE_BLOCK_BYTES: usize = 32 << 10;

/// From here a launch no longer matters. Across a link, CUDA's copy engines then do as well as a
/// kernel and leave the GPU free; within one GPU's memory, the kernel stays faster.
const DRIVER_COPY_BYTES: usize = 64 << 20;

/// A route to a near PE.
struct NearCopy {
    dest: Writable<'static>,
    source: Readable<'static>,
    suits_kernel: bool,
    /// Of the PE.
    on_this_gpu: bool,
}

impl NearCopy {
    fn queue(&self, entered: &Entered, stream: Stream) -> Result<()> {
        let NearCopy { dest, source, suits_kernel, on_this_gpu } = *self;
        if suits_kernel {
            let gpu = entered.gpu();
            let shape = grid::for_peer(gpu, grid::copying(gpu, dest.bytes()), on_this_gpu);
            entered.launch_copy(stream, shape, dest, source)
        } else if dest.address() != source.address() {
            entered.copy_on(stream, dest, source)
        } else {
            Ok(())
        }
    }

    /// Leaves the copy to the kernel of the signal that follows, or else queues it.
    fn before_signal(&self, entered: &Entered, stream: Stream) -> Result<Option<Payload>> {
        let NearCopy { dest, source, suits_kernel, on_this_gpu } = *self;
        let (gpu, bytes) = (entered.gpu(), dest.bytes());
        let (shape, counter) = if suits_kernel && bytes <= ONE_BLOCK_BYTES {
            (grid::one_block(bytes), None)
        } else if suits_kernel
            // A graph could be replayed after its counter had been lent to another call.
            && !entered.is_capturing(stream)?
            && let Some(counter) = gpu.counter()
        {
            (
                grid::for_peer(gpu, grid::copying_and_counting(gpu, bytes), on_this_gpu),
                Some(counter),
            )
        } else {
            return self.queue(entered, stream).map(|()| None);
        };
        Ok(Some(Payload { dest, source, shape, counter }))
    }
}

impl Pe {
    pub fn put_on(&self, stream: Stream, put: &Transfer<Source<'static>>) -> Result<()> {
        self.carry_on(stream, self.route_put(put)?)
    }

    pub fn get_on(&self, stream: Stream, get: &Transfer<Dest<'static>>) -> Result<()> {
        self.carry_on(stream, self.route_get(get)?)
    }

    fn carry_on(&self, stream: Stream, route: Option<Route<'static>>) -> Result<()> {
        match (self.access.gpu(), route) {
            (Some(gpu), Some(route)) => {
                let entered = gpu.enter()?;
                match self.as_copy(route, &entered, stream) {
                    Some(copy) => copy.queue(&entered, stream),
                    None => self.far_on(&entered, stream, Some(route), None),
                }
            }
            // A put has arrived when its stream moves on.
            (_, Some(Route { remote: Target::Far(_), pe, .. })) => {
                self.start_transfer(route).and_then(|()| self.far().complete(pe))
            }
            (_, route) => self.transfer(route),
        }
    }

    /// `None` if the PE is far.
    fn as_copy(
        &self,
        route: Route<'static>,
        entered: &Entered,
        stream: Stream,
    ) -> Option<NearCopy> {
        let Target::Near(mapped) = route.remote else { return None };
        let (dest, source) = route.direction.ends(mapped);
        let on_this_gpu = self.on_this_gpu[route.pe];
        let within_gpu = !route.foreign && on_this_gpu;
        let suits_kernel = (dest.bytes() < DRIVER_COPY_BYTES || within_gpu)
            && (!route.foreign || entered.is_mapped_for(stream, route.direction.local().address()));
        Some(NearCopy { dest, source, suits_kernel, on_this_gpu })
    }

    /// Updates the signal once `put`, if there is one, has been delivered.
    pub fn signal_on(
        &self,
        stream: Stream,
        put: Option<&Transfer<Source<'static>>>,
        signal: Signal,
    ) -> Result<()> {
        let Signal { value, op, pe, .. } = signal;
        let route = put.map(|put| self.route_put(put)).transpose()?.flatten();
        let word = self.signal_word(signal)?;
        let Some(gpu) = self.access.gpu() else {
            match word {
                Target::Near(_) => self.transfer(route)?,
                // The signal's answer comes only once the put has ended.
                Target::Far(_) => self.start_transfer(route)?,
            }
            return self.update_signal(signal);
        };
        self.stats.count(Event::Signals);
        let entered = gpu.enter()?;
        match word {
            Target::Far(place) => {
                self.far_on(&entered, stream, route, Some(FarSignal { place, value, op, pe }))
            }
            Target::Near(word) => {
                let copy = route.and_then(|route| self.as_copy(route, &entered, stream));
                let payload = copy.map_or(Ok(None), |copy| copy.before_signal(&entered, stream))?;
                entered.launch_signal(stream, payload, word, op, value)
            }
        }
    }

    pub fn wait_on(
        &self,
        stream: Stream,
        signal: Source<'static>,
        compare: Compare,
        value: u64,
    ) -> Result<()> {
        let Some(gpu) = self.access.gpu() else {
            return self.wait_until("sig_addr", signal, Scalar::U64, compare, value).map(drop);
        };
        self.stats.count(Event::Waits);
        let entered = gpu.enter()?;
        let (word, address) = (signal.take("sig_addr", SIGNAL_BYTES)?, signal.address());
        if !self.heap.check_local("sig_addr", address, SIGNAL_BYTES)?
            && !entered.is_mapped_for(stream, address)
        {
            return Err(unreachable_memory("sig_addr", address));
        }
        if self.heap.is_in_window(address) && !entered.is_coherent(address) {
            let problem = "is registered memory that is coarse-grained, where HIP does not promise \
                           that a waiting kernel sees a peer's write; keep the signal in the heap";
            return Err(Error::address("sig_addr", address, problem));
        }
        check_aligned("sig_addr", address, SIGNAL_BYTES)?;
        entered.launch_wait(stream, word, compare, value)
    }

    pub fn quiet_on(&self, stream: Stream) -> Result<()> {
        let Some(gpu) = self.access.gpu() else {
            return self.quiet();
        };
        self.stats.count(Event::Quiets);
        let entered = gpu.enter()?;
        match self.network {
            Some(_) => self.far_on(&entered, stream, None, None),
            None => entered.launch_fence(stream),
        }
    }
}

pub(super) fn unreachable_memory(name: &'static str, address: usize) -> Error {
    Error::address(name, address, "is not memory that the GPU can reach")
}
