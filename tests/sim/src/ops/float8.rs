//! gfx942's floats of eight bits, which have no infinity and no negative zero.

use super::Table;
use crate::settings::{Arch, SETTINGS};

const SIGN: u8 = 0x80;
const NAN: u8 = SIGN;

#[derive(Clone, Copy)]
struct Format {
    fraction_bits: i32,
    /// That of the smallest normal number.
    least_exponent: i32,
}

pub(super) fn add(t: &mut Table) {
    // gfx950 has the same instructions for other formats.
    if SETTINGS.arch != Arch::Gfx942 {
        return;
    }
    for (name, fraction_bits, least_exponent) in [("fp8", 3, -7), ("bf8", 2, -15)] {
        let format = Format { fraction_bits, least_exponent };
        t.unary(format!("v_cvt_f32_{name}"), move |a: u16| format.widen(a as u8));
        t.unary(format!("v_cvt_pk_f32_{name}"), move |a: u16| {
            let [low, high] = a.to_le_bytes().map(|byte| u64::from(format.widen(byte).to_bits()));
            low | high << 32
        });
        t.binary(format!("v_cvt_pk_{name}_f32"), move |a, b| {
            u16::from_le_bytes([format.narrow(a), format.narrow(b)])
        });
    }
}

impl Format {
    fn widen(self, byte: u8) -> f32 {
        let size = i32::from(byte & !SIGN);
        let doublings = ((size >> self.fraction_bits) - 1).max(0);
        let steps = size - (doublings << self.fraction_bits);
        let value =
            libm::ldexpf(steps as f32, self.least_exponent + doublings - self.fraction_bits);
        match byte {
            NAN => f32::NAN,
            ..SIGN => value,
            _ => -value,
        }
    }

    /// What is too large becomes a NaN.
    fn narrow(self, value: f32) -> u8 {
        if !value.is_finite() {
            return NAN;
        }
        let exponent = libm::ilogbf(value).max(self.least_exponent);
        let steps = libm::ldexpf(value.abs(), self.fraction_bits - exponent).round_ties_even();
        match ((exponent - self.least_exponent) << self.fraction_bits) + steps as i32 {
            size @ 1..128 if value < 0.0 => size as u8 | SIGN,
            size @ 0..128 => size as u8,
            _ => NAN,
        }
    }
}
