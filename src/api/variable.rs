//! Single elements: atomics, signals, waits and tests.

use std::fmt;
use std::marker::PhantomData;

use super::element::{Compare, Integer, Number, Pod, Signal};
use super::memory::{RawView, View, check_len};
use crate::abi::{AtomicOp, DEFAULT_CONTEXT};
use crate::error::Result;
use crate::ops::{Atomic, Completion, Event, Pe, WaitSet, Watch};
use crate::range::{Readable, Source};

/// One element of a [`View`], on every PE. It is always read and written in one piece.
///
/// Calls that return a value wait for it, and fail once the job has. The others may still be on
/// their way, as a put may.
///
/// ```
/// use rocshmem::Compare;
///
/// # let world = rocshmem::World::init()?;
/// let counters = world.alloc::<usize>(1)?;
/// let arrived = counters.at(0)?;
/// let ticket = arrived.fetch_add(1, 0)?;
/// assert!(ticket < world.size());
/// if world.rank() == 0 {
///     arrived.wait_until(Compare::Eq, world.size())?;
/// }
/// # Ok::<(), rocshmem::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Variable<'a, T> {
    pub(super) raw: RawView<'a>,
    element: PhantomData<fn(T) -> T>,
}

impl<T: Number> View<'_, T> {
    /// The element at `index`. It is an error if there is none.
    #[inline]
    pub fn at(&self, index: usize) -> Result<Variable<'_, T>> {
        if index >= self.len() {
            return self.outside("View::at", "index", &{ index });
        }
        Ok(Variable { raw: self.part(index, 1), element: PhantomData })
    }

    /// Waits until each element of this PE's copy has been seen to compare so with `value`.
    ///
    /// ```
    /// # use rocshmem::Compare;
    /// # let world = rocshmem::World::init()?;
    /// let ready = world.alloc::<u8>(world.size())?;
    /// (0..world.size()).try_for_each(|pe| ready.at(world.rank())?.put(1, pe))?;
    /// ready.wait_all(Compare::Ne, 0)?;
    /// assert_eq!(ready.wait_any(Compare::Eq, 1)?, Some(0));
    /// assert_eq!(ready.wait_some(Compare::Eq, 1)?.len(), world.size());
    /// # Ok::<(), rocshmem::Error>(())
    /// ```
    pub fn wait_all(&self, how: Compare, value: T) -> Result<()> {
        self.raw.world.observe("View::wait_all", |me| self.watch(me, how, value)?.all())
    }

    /// Waits until an element does, and gives its index. Where several do, they take turns. An
    /// empty view gives `None` at once.
    pub fn wait_any(&self, how: Compare, value: T) -> Result<Option<usize>> {
        self.raw.world.observe("View::wait_any", |me| self.watch(me, how, value)?.any())
    }

    /// Waits until an element does, and gives the rising indices of all that do. An empty view
    /// gives none at once.
    pub fn wait_some(&self, how: Compare, value: T) -> Result<Vec<usize>> {
        self.raw.world.observe("View::wait_some", |me| self.watch(me, how, value)?.some())
    }

    fn watch<'p>(&self, me: &'p Pe, how: Compare, value: T) -> Result<Watch<'p>> {
        let (ivars, nelems) = (self.raw.memory().readable().into(), self.len());
        let set = WaitSet { ivars, nelems, scalar: T::SCALAR, compare: how.to_abi() };
        me.watch(set, || Ok((0..nelems).map(|index| (index, value.to_word())).collect()))
    }
}

impl<T: Pod> View<'_, T> {
    /// A [`put`](View::put), and once its data has arrived an `update` of `signal` on `pe`.
    ///
    /// ```
    /// # use rocshmem::{Compare, Signal};
    /// # let world = rocshmem::World::init()?;
    /// # let next = (world.rank() + 1) % world.size();
    /// let (data, signals) = (world.alloc::<f64>(2)?, world.alloc::<u64>(1)?);
    /// data.put_signal(&[0.5, 1.5], signals.at(0)?, Signal::Set(1), next)?;
    /// signals.at(0)?.wait_until(Compare::Eq, 1)?;
    /// assert_eq!(data.read()?, [0.5, 1.5]);
    /// # Ok::<(), rocshmem::Error>(())
    /// ```
    #[inline(never)]
    pub fn put_signal(
        &self,
        source: &[T],
        signal: Variable<u64>,
        update: Signal,
        pe: usize,
    ) -> Result<()> {
        let (world, (op, value)) = (self.raw.world, update.to_abi());
        world.call("View::put_signal", |me| {
            world.check_owns("signal", signal.raw.world)?;
            check_len("source.len()", source.len(), self.len())?;
            me.put(&self.raw.transfer(Readable::of(source), pe)?)?;
            me.fence()?;
            me.atomic(
                Event::Signals,
                &signal.atomic(op, value, pe)?,
                Completion::AtQuiet(DEFAULT_CONTEXT),
            )
            .map(drop)
        })
    }
}

impl<T: Number> Variable<'_, T> {
    /// Stores `value` on `pe`.
    #[inline]
    pub fn put(self, value: T, pe: usize) -> Result<()> {
        let (world, address) = (self.raw.world, self.raw.address());
        world.call("Variable::put", |me| {
            me.put_value(address, value.to_word(), size_of::<T>(), world.pe(pe)?, DEFAULT_CONTEXT)
        })
    }

    /// What it holds on `pe`.
    #[inline]
    pub fn get(self, pe: usize) -> Result<T> {
        let (world, address) = (self.raw.world, self.raw.address());
        let word = world
            .observe("Variable::get", |me| me.get_value(address, size_of::<T>(), world.pe(pe)?));
        word.map(T::from_word)
    }

    /// Waits until this PE's copy compares so with `value`.
    #[inline]
    pub fn wait_until(self, how: Compare, value: T) -> Result<()> {
        self.raw.world.observe("Variable::wait_until", |me| {
            me.wait_until("self", self.own(), T::SCALAR, how.to_abi(), value.to_word()).map(drop)
        })
    }

    /// Whether this PE's copy compares so with `value` now.
    #[inline]
    pub fn test(self, how: Compare, value: T) -> Result<bool> {
        self.raw.world.observe("Variable::test", |me| {
            me.test(self.own(), T::SCALAR, how.to_abi(), value.to_word())
        })
    }

    #[inline(always)]
    pub(super) fn own(self) -> Source<'static> {
        self.raw.memory().readable().into()
    }

    #[inline(always)]
    fn atomic(self, op: AtomicOp, value: u64, pe: usize) -> Result<Atomic> {
        let (address, pe) = (self.raw.address(), self.raw.world.pe(pe)?);
        Ok(Atomic { op, name: "self", address, width: size_of::<T>(), value, expected: 0, pe })
    }
}

macro_rules! updates {
    ($($op:ident, $does:literal: $posted:ident, $fetching:ident;)*) => {$(
        #[doc = concat!($does, " on `pe`.")]
        #[inline]
        pub fn $posted(self, value: T, pe: usize) -> Result<()> {
            let call = concat!("Variable::", stringify!($posted));
            self.update(call, AtomicOp::$op, value, pe, Completion::AtQuiet(DEFAULT_CONTEXT)).map(drop)
        }

        #[doc = concat!($does, " on `pe`, and returns what it held before.")]
        #[inline]
        pub fn $fetching(self, value: T, pe: usize) -> Result<T> {
            let call = concat!("Variable::", stringify!($fetching));
            self.update(call, AtomicOp::$op, value, pe, Completion::OnReturn)
        }
    )*};
}

/// Atomics. They are atomic against those of every PE, of its kernels too.
///
/// ```
/// # let world = rocshmem::World::init()?;
/// # let (words, pe) = (world.alloc::<u32>(1)?, 0);
/// let word = words.at(0)?;
/// word.or(0b110, pe)?;
/// assert_eq!(word.fetch_xor(0b011, pe)?, 0b110);
/// assert_eq!(word.compare_swap(0b101, 9, pe)?, 0b101);
/// assert_eq!(word.swap(0, pe)?, 9);
/// # Ok::<(), rocshmem::Error>(())
/// ```
impl<T: Integer> Variable<'_, T> {
    updates! {
        Add, "Adds `value`, wrapping,": add, fetch_add;
        And, "Keeps only the bits of `value`": and, fetch_and;
        Or, "Sets the bits of `value`": or, fetch_or;
        Xor, "Flips the bits of `value`": xor, fetch_xor;
    }

    /// Stores `value` on `pe`, and returns what it held before.
    #[inline]
    pub fn swap(self, value: T, pe: usize) -> Result<T> {
        self.update("Variable::swap", AtomicOp::Swap, value, pe, Completion::OnReturn)
    }

    /// Stores `value` on `pe` if it holds `expected`. Returns what it held before, either way.
    #[inline]
    pub fn compare_swap(self, expected: T, value: T, pe: usize) -> Result<T> {
        self.raw.world.observe("Variable::compare_swap", |me| {
            let swap = self.atomic(AtomicOp::CompareSwap, value.to_word(), pe)?;
            let swap = Atomic { expected: expected.to_word(), ..swap };
            me.atomic(Event::Atomics, &swap, Completion::OnReturn).map(T::from_word)
        })
    }

    #[inline(always)]
    fn update(
        self,
        call: &'static str,
        op: AtomicOp,
        value: T,
        pe: usize,
        completion: Completion,
    ) -> Result<T> {
        let update = |me: &Pe| {
            let atomic = self.atomic(op, value.to_word(), pe)?;
            me.atomic(Event::Atomics, &atomic, completion).map(T::from_word)
        };
        match completion {
            Completion::OnReturn => self.raw.world.observe(call, update),
            Completion::AtQuiet(_) => self.raw.world.call(call, update),
        }
    }
}

impl<T> fmt::Debug for Variable<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_tuple("Variable").field(&(self.raw.address() as *const T)).finish()
    }
}
