//! What the generated wait and test exports forward to.

use std::ffi::c_int;

use super::arguments::{Call, Value, call};
use super::boundary::{Name, run};
use super::pointer::{ConstPointer, MutPointer};
use crate::abi::{Compare, Scalar};
use crate::error::{Error, Result};
use crate::ops::Element;
use crate::ops::{Pe, WaitSet, Watch, byte_count, zero_extended};
use crate::platform::cpu;
use crate::range::{Dest, Readable, Source, Writable};

pub(super) fn comparison(cmp: c_int) -> Result<Compare> {
    use Compare::*;
    let known =
        usize::try_from(cmp).ok().and_then(|index| [Eq, Ne, Gt, Ge, Lt, Le].get(index).copied());
    known.ok_or_else(|| Error::argument("cmp", cmp, "is not one of ROCSHMEM_CMP_*"))
}

#[inline(never)]
pub(super) fn wait_until<T: Element>(call: Name, ivars: MutPointer<T>, cmp: c_int, val: T) {
    let (call, ivar) = (call!(call, ivars, cmp, val), ivars.source());
    run(
        call,
        #[inline(always)]
        move |me| {
            me.wait_until("ivars", ivar, T::SCALAR, comparison(cmp)?, val.to_word()).map(drop)
        },
    )
}

#[inline(never)]
pub(super) fn test<T: Element>(call: Name, ivars: MutPointer<T>, cmp: c_int, val: T) -> c_int {
    let (call, ivar) = (call!(call, ivars, cmp, val), ivars.source());
    let holds: bool = run(
        call,
        #[inline(always)]
        move |me| match comparison(cmp) {
            Ok(compare) => me.test(ivar, T::SCALAR, compare, val.to_word()),
            Err(_) => Ok(false),
        },
    );
    holds.into()
}

/// What the variables are compared with.
#[derive(Clone, Copy)]
enum Values {
    /// Zero-extended bits.
    One(u64),
    /// One value for each variable.
    Each(Source<'static>),
}

/// The arguments of the six waits on a set. Their arrays are in host memory unless symmetric.
struct Set<'a> {
    ivars: Source<'a>,
    nelems: usize,
    /// An `int` for each variable, non-zero to leave it out. NULL keeps them all.
    status: Source<'a>,
    cmp: c_int,
    scalar: Scalar,
    value: u64,
    /// Takes the place of `value`.
    vals: Option<Source<'a>>,
}

impl<'a> Set<'a> {
    fn new<T: Element>(
        ivars: MutPointer<T>,
        nelems: usize,
        status: ConstPointer<c_int>,
        cmp: c_int,
        values: Values,
    ) -> Set<'a> {
        let (value, vals) = match values {
            Values::One(value) => (value, None),
            Values::Each(vals) => (0, Some(vals)),
        };
        let (ivars, status) = (ivars.source(), status.buffer());
        Set { ivars, nelems, status, cmp, scalar: T::SCALAR, value, vals }
    }

    /// The call `name` on this set.
    #[inline(always)]
    fn call(&self, name: Name, indices: Value) -> impl Call {
        let at = |array: Source| Value::Address(array.address());
        let Set { nelems, cmp, .. } = *self;
        let (ivars, status) = (at(self.ivars), at(self.status));
        let (val, vals) = match self.vals {
            None => (Value::Number(self.scalar, self.value), Value::Absent),
            Some(vals) => (Value::Absent, at(vals)),
        };
        call!(name, ivars, nelems, indices, status, cmp, val, vals)
    }

    #[inline(never)]
    fn all(&self, call: Name) {
        run(self.call(call, Value::Absent), move |me| self.watch(me)?.all())
    }

    #[inline(never)]
    fn any(&self, call: Name) -> usize {
        let found: Option<usize> =
            run(self.call(call, Value::Absent), move |me| self.watch(me)?.any());
        found.unwrap_or(usize::MAX)
    }

    #[inline(never)]
    fn some(&self, call: Name, indices: Dest) -> usize {
        run(self.call(call, Value::Address(indices.address())), move |me| {
            if indices.address() == 0 && self.nelems != 0 {
                return Err(Error::null("indices"));
            }
            let found = self.watch(me)?.some()?;
            if !found.is_empty() {
                let indices = indices.take("indices", size_of_val(&found[..]))?;
                self.copy(me, "indices", indices.address(), indices, Readable::of(&found[..]))?;
            }
            Ok(found.len())
        })
    }

    fn watch<'b>(&'b self, me: &'b Pe) -> Result<Watch<'b>> {
        let Set { ivars, nelems, scalar, .. } = *self;
        me.watch(WaitSet { ivars, nelems, scalar, compare: comparison(self.cmp)? }, || {
            let values = match self.vals {
                None => vec![self.value; nelems],
                Some(vals) => self.read(me, "vals", vals, scalar.size())?,
            };
            let mut wanted: Vec<_> = values.into_iter().enumerate().collect();
            if self.status.address() != 0 {
                let excluded = self.read(me, "status", self.status, size_of::<c_int>())?;
                wanted.retain(|&(index, _)| excluded[index] == 0);
            }
            Ok(wanted)
        })
    }

    /// The elements of one of the arrays, zero-extended.
    fn read(&self, me: &Pe, name: &'static str, array: Source, width: usize) -> Result<Vec<u64>> {
        let array = array.take(name, byte_count("nelems", self.nelems, width)?)?;
        let mut bytes = vec![0u8; array.bytes()];
        self.copy(me, name, array.address(), Writable::of(&mut bytes[..]), array)?;
        Ok(bytes.chunks(width).map(zero_extended).collect())
    }

    /// Between a local and the array at `array`, which may be in the heap and so on a GPU.
    fn copy(
        &self,
        me: &Pe,
        name: &'static str,
        array: usize,
        dest: Writable,
        source: Readable,
    ) -> Result<()> {
        let dest = dest.part(0, source.bytes());
        if me.heap.check_local(name, array, source.bytes())? {
            return me.access.copy(dest, source);
        }
        // SAFETY: by the C caller's promise, the array is host memory, as the local is.
        unsafe { cpu::copy(dest.address(), source.address(), source.bytes()) };
        Ok(())
    }
}

macro_rules! set_waits {
    ($all:ident, $any:ident, $some:ident, $last:ty, $values:expr) => {
        pub(super) fn $all<T: Element>(
            call: Name,
            ivars: MutPointer<T>,
            nelems: usize,
            status: ConstPointer<c_int>,
            cmp: c_int,
            last: $last,
        ) {
            Set::new(ivars, nelems, status, cmp, $values(last)).all(call)
        }

        pub(super) fn $any<T: Element>(
            call: Name,
            ivars: MutPointer<T>,
            nelems: usize,
            status: ConstPointer<c_int>,
            cmp: c_int,
            last: $last,
        ) -> usize {
            Set::new(ivars, nelems, status, cmp, $values(last)).any(call)
        }

        pub(super) fn $some<T: Element>(
            call: Name,
            ivars: MutPointer<T>,
            nelems: usize,
            indices: MutPointer<usize>,
            status: ConstPointer<c_int>,
            cmp: c_int,
            last: $last,
        ) -> usize {
            Set::new(ivars, nelems, status, cmp, $values(last)).some(call, indices.buffer())
        }
    };
}

fn one<T: Element>(val: T) -> Values {
    Values::One(val.to_word())
}

fn each<T>(vals: MutPointer<T>) -> Values {
    Values::Each(vals.source())
}

set_waits!(wait_until_all, wait_until_any, wait_until_some, T, one);
set_waits!(
    wait_until_all_vector,
    wait_until_any_vector,
    wait_until_some_vector,
    MutPointer<T>,
    each
);
