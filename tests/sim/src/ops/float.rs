//! The vector unit's floating-point arithmetic, rounded to nearest.
//!
//! Reciprocals, roots and the like are as exact as the host's, where the hardware's may be an ulp
//! off.

use std::f64::consts::TAU;

use half::f16;

use super::Table;
use crate::value::{Float, Value};

/// The first 1201 bits of 2/π.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9836e4e441529,
    0xfc2757d1f534ddc0,
    0xdb6295993c439041,
    0xfe5163abdebbc561,
    0xb7246e3a424dd2e0,
    0x06492eea09d1921c,
    0xfe1deb1cb129a73e,
    0xe88235f52ebb4484,
    0xe99c7026b45f7e41,
    0x3991d639835339f4,
    0x9c845f8bbdf9283b,
    0x1ff897ffde05980f,
    0xef2f118b5a0a6d1f,
    0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b,
    0x3d0739f78a5292ea,
    0x6bfb5fb11f8d5d08,
    0x56033046fc7b0000,
];

pub(super) fn add(table: &mut Table) {
    add_for::<f16>(table, "f16");
    add_for::<f32>(table, "f32");
    add_for::<f64>(table, "f64");
    add_multiply_adds(table);
    add_conversions(table);
    table.unary("v_rcp_iflag_f32", |a: f32| a.flushed().recip().flushed());
    table.binary("v_trig_preop_f64", piece_of_two_over_pi);
    table.binary("v_pack_b32_f16", |a: f16, b: f16| (a.to_raw() | b.to_raw() << 16) as u32);
    table.unary("v_frexp_exp_i16_f16", |a: f16| frexp(a.widen()).1 as i16);
    table.unary("v_frexp_exp_i32_f32", |a: f32| frexp(a.widen()).1);
    table.unary("v_frexp_exp_i32_f64", |a: f64| frexp(a).1);
    table.binary("v_ldexp_f16", |a: f16, b: i16| f16::narrow(libm::ldexp(a.widen(), b.into())));
    table.binary("v_ldexp_f32", libm::ldexpf);
    table.binary("v_ldexp_f64", libm::ldexp);
}

fn add_for<T: Float>(t: &mut Table, suffix: &str) {
    let name = |stem: &str| format!("v_{stem}_{suffix}");
    let mut unary = |stem: &str, f: fn(f64) -> f64| {
        t.unary(name(stem), move |a: T| T::narrow(f(a.widen())));
    };
    unary("trunc", f64::trunc);
    unary("floor", f64::floor);
    unary("ceil", f64::ceil);
    unary("rndne", f64::round_ties_even);
    unary("sin", |turns| (turns.fract() * TAU).sin());
    unary("cos", |turns| (turns.fract() * TAU).cos());
    unary("frexp_mant", |a| frexp(a).0);
    // On floats these have no denormals, whatever the mode.
    let mut estimate = |stem: &str, f: fn(f64) -> f64| {
        t.unary(name(stem), move |a: T| T::narrow(f(a.flushed().widen())).flushed());
    };
    estimate("rcp", f64::recip);
    estimate("sqrt", f64::sqrt);
    estimate("rsq", |a| a.sqrt().recip());
    estimate("exp", f64::exp2);
    estimate("log", f64::log2);
    t.unary(name("fract"), |a: T| {
        let rest = T::narrow(a.widen() - a.widen().floor());
        if rest.widen() == 1.0 { T::from_raw(rest.to_raw() - 1) } else { rest }
    });

    t.binary(name("add"), |a: T, b: T| T::narrow(a.widen() + b.widen()));
    t.binary(name("sub"), |a: T, b: T| T::narrow(a.widen() - b.widen()));
    t.binary(name("subrev"), |a: T, b: T| T::narrow(b.widen() - a.widen()));
    t.binary(name("mul"), |a: T, b: T| T::narrow(a.widen() * b.widen()));
    t.binary(name("min"), min::<T>);
    t.binary(name("max"), max::<T>);
    t.ternary(name("min3"), |a: T, b, c| min(min(a, b), c));
    t.ternary(name("max3"), |a: T, b, c| max(max(a, b), c));
    t.ternary(name("med3"), |a: T, b: T, c: T| match max(max(a, b), c).widen() {
        _ if [a, b, c].iter().any(|x| x.widen().is_nan()) => min(min(a, b), c),
        most if most == a.widen() => max(b, c),
        most if most == b.widen() => max(a, c),
        _ => max(a, b),
    });

    // A division ends in `div_fixup`, which has both operands. It divides exactly, as the whole
    // sequence does, so the scaling before it need do nothing.
    t.on_wave(name("div_scale"), |wave, i| {
        wave.write(i, wave.read::<T>(i.source(1)));
        wave.set_uniform(&i.operands[1], 0u64);
    });
    t.ternary(name("div_fixup"), |_: T, b: T, c: T| T::narrow(c.widen() / b.widen()));
}

fn add_multiply_adds(t: &mut Table) {
    for stem in ["fma", "fmac", "fmamk", "fmaak", "div_fmas"] {
        t.ternary(format!("v_{stem}_f32"), f32::mul_add);
        t.ternary(format!("v_{stem}_f64"), f64::mul_add);
    }
    for name in ["v_fma_f16", "v_fma_legacy_f16"] {
        t.ternary(name, fused_half);
    }
    // These round the product too, and have no denormals.
    let flush = f32::flushed;
    for name in ["v_mad_f32", "v_mac_f32", "v_madmk_f32", "v_madak_f32"] {
        t.ternary(name, move |a, b, c| flush(flush(flush(a) * flush(b)) + flush(c)));
    }
    t.binary("v_mul_legacy_f32", |a: f32, b: f32| if a == 0.0 || b == 0.0 { 0.0 } else { a * b });
}

fn add_conversions(t: &mut Table) {
    // Rust's casts saturate and make 0 of a NaN, as the hardware does.
    macro_rules! casts {
        ($($to:ident from $from:ident),*) => {$(
            t.unary(concat!("v_cvt_", stringify!($to), "_", stringify!($from)), |a: $from| a as $to);
        )*};
    }
    casts!(f32 from u32, f32 from i32, f64 from u32, f64 from i32, f32 from f64, f64 from f32);
    casts!(u32 from f32, i32 from f32, u32 from f64, i32 from f64);
    t.unary("v_cvt_f32_f16", f16::to_f32);
    t.unary("v_cvt_f16_f32", f16::from_f32);
    t.unary("v_cvt_f16_u16", |a: u16| f16::from_f32(a.into()));
    t.unary("v_cvt_f16_i16", |a: i16| f16::from_f32(a.into()));
    t.unary("v_cvt_u16_f16", |a: f16| a.to_f32() as u16);
    t.unary("v_cvt_i16_f16", |a: f16| a.to_f32() as i16);
    t.unary("v_cvt_flr_i32_f32", |a: f32| a.floor() as i32);
    t.unary("v_cvt_rpi_i32_f32", |a: f32| (a + 0.5).floor() as i32);
    for byte in 0..4 {
        t.unary(format!("v_cvt_f32_ubyte{byte}"), move |a: u32| f32::from(a.to_le_bytes()[byte]));
    }
    t.binary("v_cvt_pkrtz_f16_f32", |a, b| half_towards_zero(a) | half_towards_zero(b) << 16);
}

/// The 53 bits numbered `piece`, of those that matter in reducing `angle`.
fn piece_of_two_over_pi(angle: f64, piece: u32) -> f64 {
    let exponent = (angle.to_bits() >> 52 & 0x7ff) as usize;
    let first = 53 * (piece as usize & 31) + exponent.saturating_sub(1077);
    let word = |index: usize| u128::from(*TWO_OVER_PI.get(first / 64 + index).unwrap_or(&0));
    let bits = ((word(0) << 64 | word(1)) << (first % 64) >> (128 - 53)) as u64;
    // The pieces for the largest angles are scaled up, or they would underflow.
    libm::ldexp(bits as f64, if exponent >= 1968 { 128 } else { 0 } - 53 - first as i32)
}

fn half_towards_zero(value: f32) -> u32 {
    let nearest = f16::from_f32(value);
    u32::from(nearest.to_bits()) - u32::from(nearest.to_f32().abs() > value.abs())
}

pub fn fused_half(a: f16, b: f16, c: f16) -> f16 {
    f16::narrow(a.widen().mul_add(b.widen(), c.widen()))
}

/// An infinity or a NaN stays as it is, with the exponent 0.
fn frexp(value: f64) -> (f64, i32) {
    if value.is_finite() { libm::frexp(value) } else { (value, 0) }
}

pub fn min<T: Float>(a: T, b: T) -> T {
    choose(a, b, |a, b| a.total_cmp(&b).is_le())
}

pub fn max<T: Float>(a: T, b: T) -> T {
    choose(a, b, |a, b| a.total_cmp(&b).is_ge())
}

/// In IEEE mode, which kernels run in: a signalling NaN wins, quieted, and a quiet one loses.
fn choose<T: Float>(a: T, b: T, first_wins: impl Fn(f64, f64) -> bool) -> T {
    let quiet = 1 << (T::FRACTION_BITS - 1);
    let is_nan = |value: T| value.widen().is_nan();
    match [a, b].into_iter().find(|&value| is_nan(value) && value.to_raw() & quiet == 0) {
        Some(signalling) => T::from_raw(signalling.to_raw() | quiet),
        None if !is_nan(a) && (is_nan(b) || first_wins(a.widen(), b.widen())) => a,
        None => b,
    }
}
