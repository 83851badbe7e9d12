//! Instructions on two halves at once, and those that mix halves with floats.

use std::array;

use half::f16;

use super::float::{fused_half, max, min};
use super::{Row, Table};
use crate::isa::{Instruction, Operand, Part};
use crate::value::{Float, Value};
use crate::wave::{LANES, Lanes, Wave, lanes_of};

pub(super) fn add(t: &mut Table) {
    packed(t, "v_pk_add_u16", |a: u16, b, _| a.wrapping_add(b));
    packed(t, "v_pk_add_i16", |a: u16, b, _| a.wrapping_add(b));
    packed(t, "v_pk_sub_u16", |a: u16, b, _| a.wrapping_sub(b));
    packed(t, "v_pk_sub_i16", |a: u16, b, _| a.wrapping_sub(b));
    packed(t, "v_pk_add_u16 clamp", |a: u16, b, _| a.saturating_add(b));
    packed(t, "v_pk_add_i16 clamp", |a: i16, b, _| a.saturating_add(b));
    packed(t, "v_pk_sub_u16 clamp", |a: u16, b, _| a.saturating_sub(b));
    packed(t, "v_pk_sub_i16 clamp", |a: i16, b, _| a.saturating_sub(b));
    packed(t, "v_pk_mul_lo_u16", |a: u16, b, _| a.wrapping_mul(b));
    packed(t, "v_pk_mad_u16", |a: u16, b, c| a.wrapping_mul(b).wrapping_add(c));
    packed(t, "v_pk_mad_i16", |a: u16, b, c| a.wrapping_mul(b).wrapping_add(c));
    packed(t, "v_pk_min_u16", |a: u16, b, _| a.min(b));
    packed(t, "v_pk_max_u16", |a: u16, b, _| a.max(b));
    packed(t, "v_pk_min_i16", |a: i16, b, _| a.min(b));
    packed(t, "v_pk_max_i16", |a: i16, b, _| a.max(b));
    packed(t, "v_pk_lshlrev_b16", |a: u16, b, _| b.wrapping_shl(a.into()));
    packed(t, "v_pk_lshrrev_b16", |a: u16, b, _| b.wrapping_shr(a.into()));
    packed(t, "v_pk_ashrrev_i16", |a: i16, b, _| b.wrapping_shr(a as u32));

    packed(t, "v_pk_add_f16", |a: f16, b, _| f16::narrow(a.widen() + b.widen()));
    packed(t, "v_pk_mul_f16", |a: f16, b, _| f16::narrow(a.widen() * b.widen()));
    packed(t, "v_pk_fma_f16", fused_half);
    packed(t, "v_pk_fmac_f16", fused_half);
    packed(t, "v_pk_min_f16", |a: f16, b, _| min(a, b));
    packed(t, "v_pk_max_f16", |a: f16, b, _| max(a, b));
    packed(t, "v_pk_add_f32", |a: f32, b, _| a + b);
    packed(t, "v_pk_mul_f32", |a: f32, b, _| a * b);
    packed(t, "v_pk_fma_f32", f32::mul_add);
    t.on_wave("v_pk_mov_b32", |wave, i| {
        write_halves(wave, i, [0, 1].map(|source| half::<u32>(wave, i, source, 0)));
    });

    for name in ["v_dot2_f32_f16", "v_dot2c_f32_f16"] {
        t.on_wave(name, dot);
    }
    t.on_wave("v_fma_mix_f32", |wave, i| wave.write(i, mixed(wave, i)));
    for (name, shift) in [("v_fma_mixlo_f16", 0), ("v_fma_mixhi_f16", 16)] {
        t.on_wave(name, move |wave, i| {
            let (results, exec) = (mixed(wave, i), wave.exec());
            let dest = &mut wave.vectors_mut(&i.operands[0])[0];
            for lane in lanes_of(exec) {
                let half = f16::from_f32(results[lane]);
                let bits = if i.clamp { half.clamped() } else { half }.to_bits();
                dest[lane] = dest[lane] & !(0xffff << shift) | u32::from(bits) << shift;
            }
        });
    }
}

fn packed<T: Value>(table: &mut Table, name: &str, f: impl Fn(T, T, T) -> T + Row) {
    table.on_wave(name, move |wave, i| {
        let results = [0, 1].map(|side| {
            let [a, b, c] = [0, 1, 2].map(|source| half::<T>(wave, i, source, side));
            let mut results = wave.each_lane(|lane| f(a[lane], b[lane], c[lane]));
            wave.flush(&mut results);
            if i.clamp { results.map(T::clamped) } else { results }
        });
        write_halves(wave, i, results);
    });
}

/// What `source` gives to the low (0) or the high (1) side of the result.
#[inline(never)]
fn half<T: Value>(wave: &Wave, i: &Instruction, source: usize, side: usize) -> Lanes<T> {
    let shift = T::BITS * (i.select[side] >> source & 1);
    let flipped = u64::from(i.negate[side] >> source & 1) << (T::BITS - 1);
    let mut values = wave.bits::<T, T>(i.source(source), |all| T::from_raw(all >> shift ^ flipped));
    wave.flush(&mut values);
    values
}

#[inline(never)]
fn write_halves<T: Value>(wave: &mut Wave, i: &Instruction, [low, high]: [Lanes<T>; 2]) {
    let both: Lanes<u64> =
        array::from_fn(|lane| low[lane].to_raw() | high[lane].to_raw() << T::BITS);
    match T::BITS {
        16 => wave.write(i, both.map(|bits| bits as u32)),
        _ => wave.write(i, both),
    }
}

fn dot(wave: &mut Wave, i: &Instruction) {
    let mut sums = wave.read::<f32>(&Operand { negated: i.negate[0] & 4 != 0, ..*i.source(2) });
    for side in [0, 1] {
        let [a, b] = [0, 1].map(|source| half::<f16>(wave, i, source, side));
        sums = wave.each_lane(|lane| sums[lane] + a[lane].to_f32() * b[lane].to_f32());
    }
    wave.write(i, sums);
}

/// A multiply-add of floats, in which `op_sel_hi` marks the sources that are halves.
fn mixed(wave: &Wave, i: &Instruction) -> Lanes<f32> {
    let [a, b, c]: [[f32; LANES]; 3] = [0, 1, 2].map(|source| {
        let operand = i.source(source);
        if i.select[1] >> source & 1 == 0 {
            return wave.read(operand);
        }
        let part = (i.select[0] >> source & 1 == 1).then_some(Part::HIGH);
        wave.read(&Operand { part, ..*operand }).map(f16::to_f32)
    });
    wave.each_lane(|lane| a[lane].mul_add(b[lane], c[lane]))
}
