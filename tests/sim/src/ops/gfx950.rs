//! What gfx950 adds, apart from its matrix and 8-bit float instructions.

use half::{bf16, f16};

use super::Table;
use super::float::{max, min};
use crate::value::Value;

pub(super) fn add(t: &mut Table) {
    add_truth_table::<u16>(t, "v_bitop3_b16");
    add_truth_table::<u32>(t, "v_bitop3_b32");
    let pair = |low: u16, high: u16| u32::from(low) | u32::from(high) << 16;
    t.binary("v_cvt_pk_f16_f32", move |a, b| {
        pair(f16::from_f32(a).to_bits(), f16::from_f32(b).to_bits())
    });
    t.binary("v_cvt_pk_bf16_f32", move |a, b| {
        pair(bf16::from_f32(a).to_bits(), bf16::from_f32(b).to_bits())
    });
    // Unlike `v_min` and `v_max`, these pass a NaN on.
    for (name, pick) in [("v_minimum3_f32", min as fn(f32, f32) -> f32), ("v_maximum3_f32", max)] {
        t.ternary(name, move |a: f32, b: f32, c: f32| {
            match [a, b, c].iter().any(|it| it.is_nan()) {
                true => f32::NAN,
                false => pick(pick(a, b), c),
            }
        });
    }
}

/// The table has a bit for each combination of the sources' bits, the first source's highest.
fn add_truth_table<T: Value>(table: &mut Table, name: &str) {
    table.on_wave(name, |wave, i| {
        let sources = [2, 1, 0].map(|source| wave.read::<T>(i.source(source)));
        let term = |row: u8, lane: usize| {
            let bits = (0..).zip(&sources).map(|(bit, source)| match row >> bit & 1 {
                1 => source[lane].to_raw(),
                _ => !source[lane].to_raw(),
            });
            bits.fold(u64::MAX, |all, bits| all & bits)
        };
        let rows = (0..8).filter(|row| i.truth_table >> row & 1 == 1);
        let result = |lane| T::from_raw(rows.clone().fold(0, |any, row| any | term(row, lane)));
        wave.write(i, wave.each_lane(result));
    });
}
