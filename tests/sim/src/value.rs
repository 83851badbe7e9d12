//! The types that an instruction can see in a register.

use half::f16;

pub trait Value: Copy + Default + 'static {
    const BITS: u32;

    /// Ignores the bits above its own.
    fn from_raw(bits: u64) -> Self;

    /// Zero-extended.
    fn to_raw(self) -> u64;

    /// The bits of a constant such as `0.5`, which an integer instruction may have too.
    fn real(constant: f64) -> u64 {
        if Self::BITS == 64 { constant.to_bits() } else { (constant as f32).to_bits().into() }
    }

    /// The bits of a 32-bit literal.
    fn literal(bits: u32) -> u64 {
        bits.into()
    }

    /// An instruction's `clamp`, which keeps a float from 0 to 1.
    fn clamped(self) -> Self {
        self
    }

    /// 0 in place of a denormal `f32`. The other types always keep theirs.
    fn flushed(self) -> Self {
        self
    }
}

macro_rules! integers {
    ($($type:ty as $unsigned:ty),*) => {$(
        impl Value for $type {
            const BITS: u32 = <$type>::BITS;

            fn from_raw(bits: u64) -> Self {
                bits as $type
            }

            fn to_raw(self) -> u64 {
                self as $unsigned as u64
            }

            fn literal(bits: u32) -> u64 {
                if <$type>::MIN == 0 { bits.into() } else { bits as i32 as u64 }
            }
        }
    )*};
}
integers!(u16 as u16, i16 as u16, u32 as u32, i32 as u32, u64 as u64, i64 as u64);

/// A double holds more than twice the digits of the narrower types, so their sums, products,
/// quotients and roots come out right when worked out in it and rounded again.
pub trait Float: Value {
    const FRACTION_BITS: u32;
    fn widen(self) -> f64;
    fn narrow(value: f64) -> Self;
}

macro_rules! floats {
    ($($type:ty, $bits:ty, $fraction:literal, $narrow:expr;)*) => {$(
        impl Value for $type {
            const BITS: u32 = <$bits>::BITS;

            fn from_raw(bits: u64) -> Self {
                <$type>::from_bits(bits as $bits)
            }

            fn to_raw(self) -> u64 {
                self.to_bits().into()
            }

            fn real(constant: f64) -> u64 {
                Self::narrow(constant).to_raw()
            }

            fn literal(bits: u32) -> u64 {
                u64::from(bits) << <$bits>::BITS.saturating_sub(32)
            }

            fn clamped(self) -> Self {
                Self::narrow(if self.widen() > 0.0 { self.widen().min(1.0) } else { 0.0 })
            }

            fn flushed(self) -> Self {
                let is_tiny = <$bits>::BITS == 32 && self.to_raw() & 0x7f80_0000 == 0;
                if is_tiny { Self::from_raw(self.to_raw() & 1 << 31) } else { self }
            }
        }

        impl Float for $type {
            const FRACTION_BITS: u32 = $fraction;

            fn widen(self) -> f64 {
                self.into()
            }

            fn narrow(value: f64) -> Self {
                $narrow(value)
            }
        }
    )*};
}
floats! {
    f16, u16, 10, |value| f16::from_f32(round_to_odd(value));
    f32, u32, 23, |value| value as f32;
    f64, u64, 52, |value| value;
}

/// Keeps in the last bit whether anything was lost, so that a second rounding sees no false tie.
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if f64::from(nearest) == value || !nearest.is_finite() {
        return nearest;
    }
    let towards_zero = nearest.to_bits() - u32::from(f64::from(nearest).abs() > value.abs());
    f32::from_bits(towards_zero | 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_half_is_rounded_once() {
        let tie = 1.0 + 2f64.powi(-11);
        assert_eq!(f16::narrow(tie).to_bits(), 0x3c00);
        assert_eq!(f16::narrow(tie + 2f64.powi(-40)).to_bits(), 0x3c01);
    }
}
