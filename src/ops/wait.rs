//! Waits and tests on this PE's own memory.

use std::cell::Cell;
use std::sync::atomic::{Ordering::SeqCst, fence};

use super::{Event, Pe, byte_count, check_aligned};
use crate::abi::{Compare, Scalar};
use crate::error::Result;
use crate::interrupt;
use crate::job::{Stall, State};
use crate::platform::cpu;
use crate::range::{Readable, Source, Writable};

/// An array of variables, and how they are compared.
#[derive(Clone, Copy)]
pub struct WaitSet<'a> {
    pub ivars: Source<'a>,
    pub nelems: usize,
    pub scalar: Scalar,
    pub compare: Compare,
}

/// What a wait that times out reports: one variable of `count`.
#[derive(Clone, Copy)]
struct Awaited<'a> {
    variable: Readable<'a>,
    count: usize,
    scalar: Scalar,
    compare: Compare,
    value: u64,
}

/// A wait on a checked `WaitSet`.
pub struct Watch<'a> {
    me: &'a Pe,
    variables: Readable<'a>,
    set: WaitSet<'a>,
    /// The index and value of each variable that is still of interest.
    pending: Vec<(usize, u64)>,
    /// On a GPU, a copy of all the variables, since one transfer costs no more than one of them.
    snapshot: Vec<u8>,
}

impl Pe {
    #[inline(always)]
    pub fn test(&self, ivar: Source, scalar: Scalar, compare: Compare, value: u64) -> Result<bool> {
        Ok(compare.holds(scalar, self.fetch_own("ivars", ivar, scalar)?, value))
    }

    /// The zero-extended bits of a variable.
    #[inline(always)]
    pub fn fetch_own(&self, name: &'static str, ivar: Source, scalar: Scalar) -> Result<u64> {
        self.stats.count(Event::Waits);
        let variable = self.variables(name, ivar, 1, scalar)?;
        self.follow_null_stream()?;
        self.access.load(variable)
    }

    /// Returns the bits that ended the wait.
    pub fn wait_until(
        &self,
        name: &'static str,
        ivar: Source,
        scalar: Scalar,
        compare: Compare,
        value: u64,
    ) -> Result<u64> {
        self.stats.count(Event::Waits);
        let variable = self.variables(name, ivar, 1, scalar)?;
        self.follow_null_stream()?;
        // Not needed for order, but a round trip is a tenth shorter if the put before the wait
        // leaves before the polling starts.
        fence(SeqCst);
        let awaited = Cell::new(Awaited { variable, count: 1, scalar, compare, value });
        self.poll(&awaited, || {
            let seen = self.access.load(variable)?;
            Ok(compare.holds(scalar, seen, value).then_some(seen))
        })
    }

    /// `wanted` gives the rising indices of the variables of interest, each with the zero-extended
    /// bits that it is compared with. An empty set does not ask it.
    pub fn watch<'a>(
        &'a self,
        set: WaitSet<'a>,
        wanted: impl FnOnce() -> Result<Vec<(usize, u64)>>,
    ) -> Result<Watch<'a>> {
        self.stats.count(Event::Waits);
        let (mut variables, mut pending) = (Readable::of::<[u8]>(&[]), Vec::new());
        if set.nelems != 0 {
            variables = self.variables("ivars", set.ivars, set.nelems, set.scalar)?;
            self.follow_null_stream()?;
            pending = wanted()?;
        }
        let snapshot = vec![0; self.gpu().map_or(0, |_| variables.bytes())];
        Ok(Watch { me: self, variables, set, pending, snapshot })
    }

    #[inline(always)]
    fn variables<'a>(
        &self,
        name: &'static str,
        first: Source<'a>,
        count: usize,
        scalar: Scalar,
    ) -> Result<Readable<'a>> {
        let variables = first.take(name, byte_count("nelems", count, scalar.size())?)?;
        self.heap.check_local(name, variables.address(), variables.bytes())?;
        check_aligned(name, variables.address(), scalar.size()).map(|()| variables)
    }

    /// Any PE, thread or kernel might be the one to write, so only a death ends the wait.
    fn poll<T>(
        &self,
        awaited: &Cell<Awaited>,
        mut ready: impl FnMut() -> Result<Option<T>>,
    ) -> Result<T> {
        let (job, stall) = (&self.job, Stall::default());
        let ready = || match (ready()?, &self.network) {
            (None, Some(network)) => network.assist().map(|()| None),
            (found, _) => Ok(found),
        };
        job.wait(ready, || {
            job.check_before(State::Died, 0..job.size())?;
            stall.check(job, || {
                let Awaited { variable, count, scalar, compare, value } = awaited.get();
                let seen = self.access.load(variable).unwrap_or_default();
                cpu::describe_wait(variable.address(), count, scalar, compare, value, seen)
            })?;
            interrupt::check()
        })
    }
}

impl<'a> Watch<'a> {
    /// Returns once each variable has been seen to satisfy the condition.
    pub fn all(mut self) -> Result<()> {
        let awaited = Cell::new(self.first_pending());
        self.me.poll(&awaited, || {
            self.take_satisfied()?;
            awaited.set(self.first_pending());
            Ok(self.pending.is_empty().then_some(()))
        })
    }

    /// The rising indices that satisfy the condition in the first scan that finds any. Empty
    /// only if the set is.
    pub fn some(mut self) -> Result<Vec<usize>> {
        self.me.poll(&Cell::new(self.first_pending()), || {
            let found = self.take_satisfied()?;
            Ok((!found.is_empty() || self.pending.is_empty()).then_some(found))
        })
    }

    /// One index that satisfies the condition, unless the set is empty. Where several do, they take
    /// turns from the lowest, so that none is passed over for ever.
    pub fn any(self) -> Result<Option<usize>> {
        let (me, key) = (self.me, (self.variables.address(), self.set.nelems));
        let found = self.some()?;
        if found.len() < 2 {
            return Ok(found.first().copied());
        }
        let mut all = me.heap.next_choices.lock();
        let next = all.entry(key).or_default();
        let chosen = found[found.partition_point(|index| index < next) % found.len()];
        *next = chosen + 1;
        Ok(Some(chosen))
    }

    fn first_pending(&self) -> Awaited<'a> {
        let (WaitSet { scalar, compare, .. }, count) = (self.set, self.pending.len());
        let (index, value) = self.pending.first().copied().unwrap_or_default();
        let bytes = scalar.size().min(self.variables.bytes());
        let variable = self.variables.part(index * bytes, bytes);
        Awaited { variable, count, scalar, compare, value }
    }

    fn take_satisfied(&mut self) -> Result<Vec<usize>> {
        let Watch { me, variables, set: WaitSet { scalar, compare, .. }, .. } = *self;
        if !self.snapshot.is_empty() {
            me.access.copy(Writable::of(&mut self.snapshot[..]), variables)?;
        }
        let (width, mut found) = (scalar.size(), Vec::new());
        for &(index, value) in &self.pending {
            let seen = match self.snapshot.is_empty() {
                true => me.access.load(variables.part(index * width, width))?,
                false => zero_extended(&self.snapshot[index * width..][..width]),
            };
            if compare.holds(scalar, seen, value) {
                found.push(index);
            }
        }
        if found.len() == self.pending.len() {
            self.pending.clear();
        } else if !found.is_empty() {
            let mut taken = found.iter().peekable();
            self.pending.retain(|(index, _)| taken.next_if_eq(&index).is_none());
        }
        Ok(found)
    }
}

pub fn zero_extended(element: &[u8]) -> u64 {
    element.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}
