//! The scalar unit's arithmetic.

use super::bits::{field, first_unlike_sign, found, ones, signed_field};
use super::{Row, Table};
use crate::isa::{EXEC, M0, Operand, Place};
use crate::value::Value;
use crate::wave::lanes_of;

const GENERAL_REGISTERS: usize = 102;

impl Table {
    /// `f` gets the sources and SCC, and gives the result and the new SCC. A missing source is
    /// the destination.
    fn scalar<A: Value, B: Value, R: Value>(
        &mut self,
        name: impl Into<String>,
        f: impl Fn(A, B, bool) -> (R, bool) + Row,
    ) {
        self.on_wave(name, move |wave, i| {
            let (result, scc) = f(wave.uniform(i.source(0)), wave.uniform(i.source(1)), wave.scc);
            wave.set_uniform(&i.operands[0], result);
            wave.scc = scc;
        });
    }

    fn keeping_scc<A: Value, B: Value, R: Value>(
        &mut self,
        name: &str,
        f: impl Fn(A, B) -> R + Row,
    ) {
        self.scalar(name, move |a, b, scc| (f(a, b), scc));
    }

    /// SCC says whether the result is not 0.
    fn testing<A: Value, B: Value, R: Value>(&mut self, name: &str, f: impl Fn(A, B) -> R + Row) {
        self.scalar(name, move |a, b, _| {
            let result = f(a, b);
            (result, result.to_raw() != 0)
        });
    }
}

pub(super) fn add(table: &mut Table) {
    add_moves(table);
    add_arithmetic(table);
    add_logic(table);
    add_fields(table);
}

fn add_moves(t: &mut Table) {
    t.keeping_scc("s_mov_b32", |a: u32, _: u32| a);
    t.keeping_scc("s_mov_b64", |a: u64, _: u32| a);
    t.keeping_scc("s_movk_i32", |a: i16, _: u32| i32::from(a));
    t.keeping_scc("s_sext_i32_i8", |a: u32, _: u32| i32::from(a as i8));
    t.keeping_scc("s_sext_i32_i16", |a: i16, _: u32| i32::from(a));
    t.keeping_scc("s_pack_ll_b32_b16", |a: u32, b: u32| a & 0xffff | b << 16);
    t.keeping_scc("s_pack_lh_b32_b16", |a: u32, b: u32| a & 0xffff | b & !0xffff);
    t.keeping_scc("s_pack_hh_b32_b16", |a: u32, b: u32| a >> 16 | b & !0xffff);
    for name in ["s_cselect_b32", "s_cmov_b32"] {
        t.scalar(name, |a: u32, b: u32, scc| (if scc { a } else { b }, scc));
    }
    for name in ["s_cselect_b64", "s_cmov_b64"] {
        t.scalar(name, |a: u64, b: u64, scc| (if scc { a } else { b }, scc));
    }
    t.scalar("s_cmovk_i32", |k: i16, d: i32, scc| (if scc { k.into() } else { d }, scc));
    // M0 is added to the number of the source, or of the destination. Beyond the last register, a
    // source is the first, and a destination is not written.
    for (stem, indexed) in [("s_movrels", 1), ("s_movreld", 0)] {
        for width in [32, 64] {
            t.on_wave(format!("{stem}_b{width}"), move |wave, i| {
                let mut operands: [Operand; 2] = [i.operands[0], i.operands[1]];
                if let Place::Scalar(first) = &mut operands[indexed].place {
                    *first = match *first + wave.scalars[M0] as usize {
                        number if number + width / 32 <= GENERAL_REGISTERS => number,
                        _ if indexed == 0 => return,
                        _ => 0,
                    };
                }
                let bits = match width {
                    32 => wave.uniform_bits::<u32>(&operands[1]),
                    _ => wave.uniform_bits::<u64>(&operands[1]),
                };
                wave.set_uniform(&operands[0], bits);
            });
        }
    }
}

fn add_arithmetic(t: &mut Table) {
    let carrying = |sum: u64| (sum as u32, sum >> 32 != 0);
    t.scalar("s_add_u32", |a: u32, b: u32, _| a.overflowing_add(b));
    t.scalar("s_sub_u32", |a: u32, b: u32, _| a.overflowing_sub(b));
    t.scalar("s_add_i32", |a: i32, b: i32, _| a.overflowing_add(b));
    t.scalar("s_sub_i32", |a: i32, b: i32, _| a.overflowing_sub(b));
    t.scalar("s_addc_u32", move |a: u32, b: u32, scc| {
        carrying(u64::from(a) + u64::from(b) + u64::from(scc))
    });
    t.scalar("s_subb_u32", move |a: u32, b: u32, scc| {
        carrying(u64::from(a).wrapping_sub(u64::from(b) + u64::from(scc)))
    });
    for shift in 1..=4 {
        t.scalar(format!("s_lshl{shift}_add_u32"), move |a: u32, b: u32, _| {
            carrying((u64::from(a) << shift) + u64::from(b))
        });
    }
    t.scalar("s_addk_i32", |k: i16, d: i32, _| d.overflowing_add(k.into()));
    t.keeping_scc("s_mulk_i32", |k: i16, d: i32| d.wrapping_mul(k.into()));
    t.keeping_scc("s_mul_i32", u32::wrapping_mul);
    t.keeping_scc("s_mul_hi_u32", |a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32);
    t.keeping_scc("s_mul_hi_i32", |a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32);
    t.scalar("s_min_u32", |a: u32, b: u32, _| (a.min(b), a < b));
    t.scalar("s_min_i32", |a: i32, b: i32, _| (a.min(b), a < b));
    t.scalar("s_max_u32", |a: u32, b: u32, _| (a.max(b), a >= b));
    t.scalar("s_max_i32", |a: i32, b: i32, _| (a.max(b), a >= b));
    t.testing("s_abs_i32", |a: i32, _: u32| a.wrapping_abs());
    t.testing("s_absdiff_i32", |a: i32, b: i32| a.wrapping_sub(b).wrapping_abs());
}

fn add_logic(t: &mut Table) {
    let mut logic = |name: &str, f: fn(u64, u64) -> u64| {
        t.testing(&format!("s_{name}_b32"), move |a: u32, b: u32| f(a.into(), b.into()) as u32);
        t.testing(&format!("s_{name}_b64"), f);
        t.on_wave(format!("s_{name}_saveexec_b64"), move |wave, i| {
            let (old, source) = (wave.exec(), wave.uniform(i.source(0)));
            wave.set_uniform(&i.operands[0], old);
            wave.set_pair(EXEC, f(source, old));
            wave.scc = wave.exec() != 0;
        });
    };
    logic("and", |a, b| a & b);
    logic("or", |a, b| a | b);
    logic("xor", |a, b| a ^ b);
    logic("andn2", |a, b| a & !b);
    logic("orn2", |a, b| a | !b);
    logic("nand", |a, b| !(a & b));
    logic("nor", |a, b| !(a | b));
    logic("xnor", |a, b| !(a ^ b));
    logic("andn1", |a, b| !a & b);
    logic("orn1", |a, b| !a | b);
    t.testing("s_not_b32", |a: u32, _: u32| !a);
    t.testing("s_not_b64", |a: u64, _: u32| !a);
    t.testing("s_lshl_b32", u32::wrapping_shl);
    t.testing("s_lshl_b64", u64::wrapping_shl);
    t.testing("s_lshr_b32", u32::wrapping_shr);
    t.testing("s_lshr_b64", u64::wrapping_shr);
    t.testing("s_ashr_i32", i32::wrapping_shr);
    t.testing("s_ashr_i64", i64::wrapping_shr);
}

fn add_fields(t: &mut Table) {
    let count = |control: u32| control >> 16 & 127;
    t.testing("s_bfe_u32", move |a: u32, b: u32| field(a.into(), b & 31, count(b)) as u32);
    t.testing("s_bfe_i32", move |a: i32, b: u32| signed_field(a.into(), b & 31, count(b)) as i32);
    t.testing("s_bfe_u64", move |a: u64, b: u32| field(a, b & 63, count(b)));
    t.testing("s_bfe_i64", move |a: i64, b: u32| signed_field(a, b & 63, count(b)));
    t.keeping_scc("s_bfm_b32", |a: u32, b: u32| ones(a & 31, b & 31) as u32);
    t.keeping_scc("s_bfm_b64", |a: u32, b: u32| ones(a & 63, b & 63));
    t.keeping_scc("s_flbit_i32", |a: i32, _: u32| first_unlike_sign(a.into(), 32));
    t.keeping_scc("s_flbit_i32_i64", |a: i64, _: u32| first_unlike_sign(a, 64));
    t.keeping_scc("s_bitreplicate_b64_b32", |a: u32, _: u32| {
        lanes_of(a.into()).fold(0u64, |all, bit| all | 3 << (2 * bit))
    });
    macro_rules! at_width {
        ($($type:ty),*) => {$(
            let bits = <$type>::BITS;
            let name = |stem: &str| format!("s_{stem}_b{bits}");
            let bit = |place: u32| <$type>::wrapping_shl(1, place);
            t.keeping_scc(&name("brev"), |a: $type, _: u32| a.reverse_bits());
            let quads = |a: $type| lanes_of(a.into()).map(|bit| bit as u32 / 4);
            t.testing(&name("quadmask"), move |a, _: u32| quads(a).fold(0, |all, n| all | bit(n)));
            t.testing(&name("wqm"), move |a, _: u32| {
                quads(a).fold(0, |all: $type, n| all | 15 << (4 * n))
            });
            t.testing(&name("bcnt0_i32"), |a: $type, _: u32| a.count_zeros());
            t.testing(&name("bcnt1_i32"), |a: $type, _: u32| a.count_ones());
            t.keeping_scc(&name("ff0_i32"), move |a: $type, _: u32| found(a.trailing_ones(), bits));
            t.keeping_scc(&name("ff1_i32"), move |a: $type, _: u32| found(a.trailing_zeros(), bits));
            t.keeping_scc(&name("flbit_i32"), move |a: $type, _: u32| found(a.leading_zeros(), bits));
            t.keeping_scc(&name("bitset0"), move |place: u32, d: $type| d & !bit(place));
            t.keeping_scc(&name("bitset1"), move |place: u32, d: $type| d | bit(place));
            for (stem, wanted) in [("bitcmp0", false), ("bitcmp1", true)] {
                t.on_wave(name(stem), move |wave, i| {
                    let value: $type = wave.uniform(&i.operands[0]);
                    wave.scc = (value & bit(wave.uniform(&i.operands[1])) != 0) == wanted;
                });
            }
        )*};
    }
    at_width!(u32, u64);
}
