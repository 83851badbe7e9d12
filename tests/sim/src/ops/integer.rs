//! The vector unit's integer arithmetic.

use super::bits::{field, first_unlike_sign, found, ones, signed_field};
use super::{Row, Table};
use crate::value::Value;
use crate::wave::{LANES, lanes_of};

pub(super) fn add(table: &mut Table) {
    add_sums(table);
    add_carries(table);
    add_products(table);
    add_logic(table);
    add_ordered::<u16>(table, "u16");
    add_ordered::<i16>(table, "i16");
    add_ordered::<u32>(table, "u32");
    add_ordered::<i32>(table, "i32");
}

fn add_sums(t: &mut Table) {
    macro_rules! sums {
        ($($type:ident),*) => {$(
            let name = |stem: &str, clamp: &str| format!("v_{stem}_{}{clamp}", stringify!($type));
            t.binary(name("add", ""), $type::wrapping_add);
            t.binary(name("sub", ""), $type::wrapping_sub);
            t.binary(name("subrev", ""), |a: $type, b: $type| b.wrapping_sub(a));
            t.binary(name("add", " clamp"), $type::saturating_add);
            t.binary(name("sub", " clamp"), $type::saturating_sub);
            t.binary(name("subrev", " clamp"), |a: $type, b: $type| b.saturating_sub(a));
        )*};
    }
    sums!(u16, i16, u32, i32);
    t.ternary("v_add3_u32", |a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c));
    t.ternary("v_xad_u32", |a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c));
    t.ternary("v_add_lshl_u32", |a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_shl(c));
    t.ternary("v_lshl_add_u32", |a: u32, b: u32, c: u32| a.wrapping_shl(b).wrapping_add(c));
    t.ternary("v_lshl_add_u64", |a: u64, b: u32, c: u64| (a << (b & 7)).wrapping_add(c));
    t.ternary("v_sad_u32", |a: u32, b: u32, c: u32| a.abs_diff(b).wrapping_add(c));
    t.ternary("v_sad_u16", |a: u32, b: u32, c: u32| {
        let halves = (a >> 16).abs_diff(b >> 16) + (a & 0xffff).abs_diff(b & 0xffff);
        halves.wrapping_add(c)
    });
    let pairs = |a: u32, b: u32| a.to_le_bytes().into_iter().zip(b.to_le_bytes());
    let apart = |(a, b): (u8, u8)| u32::from(a.abs_diff(b));
    for (name, shift) in [("v_sad_u8", 0), ("v_sad_hi_u8", 16)] {
        t.ternary(name, move |a, b, c: u32| {
            c.wrapping_add(pairs(a, b).map(apart).sum::<u32>() << shift)
        });
    }
    t.ternary("v_msad_u8", move |a, b, c: u32| {
        c.wrapping_add(pairs(a, b).filter(|pair| pair.1 != 0).map(apart).sum())
    });
    t.ternary("v_lerp_u8", |a: u32, b: u32, c: u32| {
        let mean = |at: u32| ((a >> at & 255) + (b >> at & 255) + (c >> at & 1)) / 2;
        u32::from_le_bytes([0, 8, 16, 24].map(|at| mean(at) as u8))
    });
}

/// The second operand gets a carry for each active lane. `f` gets that lane's bit of the last
/// operand too, for the forms that have a carry in.
fn with_carry<A: Value, C: Value, R: Value>(
    table: &mut Table,
    name: &str,
    f: impl Fn(A, A, C, usize) -> (R, bool) + Row,
) {
    table.on_wave(name, move |wave, i| {
        let (a, b, c) = (wave.read(i.source(1)), wave.read(i.source(2)), wave.read(i.source(3)));
        let (mut results, mut carries) = ([R::default(); LANES], 0);
        for lane in lanes_of(wave.exec()) {
            let (result, carry) = f(a[lane], b[lane], c[lane], lane);
            results[lane] = result;
            carries |= u64::from(carry) << lane;
        }
        wave.write(i, results);
        wave.set_uniform(&i.operands[1], carries);
    });
}

fn add_carries(t: &mut Table) {
    let add = |a: u32, b: u32, carry: u64| u64::from(a) + u64::from(b) + (carry & 1);
    let sub = |a: u32, b: u32, borrow: u64| u64::from(a).wrapping_sub(u64::from(b) + (borrow & 1));
    let split = |wide: u64| (wide as u32, wide >> 32 != 0);
    with_carry(t, "v_add_co_u32", move |a, b, _: u32, _| split(add(a, b, 0)));
    with_carry(t, "v_sub_co_u32", move |a, b, _: u32, _| split(sub(a, b, 0)));
    with_carry(t, "v_subrev_co_u32", move |a, b, _: u32, _| split(sub(b, a, 0)));
    with_carry(t, "v_addc_co_u32", move |a, b, c: u64, lane| split(add(a, b, c >> lane)));
    with_carry(t, "v_subb_co_u32", move |a, b, c: u64, lane| split(sub(a, b, c >> lane)));
    with_carry(t, "v_subbrev_co_u32", move |a, b, c: u64, lane| split(sub(b, a, c >> lane)));
    with_carry(t, "v_mad_u64_u32", |a: u32, b, c: u64, _| {
        (u64::from(a) * u64::from(b)).overflowing_add(c)
    });
    with_carry(t, "v_mad_i64_i32", |a: i32, b, c: i64, _| {
        let sum = i128::from(a) * i128::from(b) + i128::from(c);
        (sum as i64, sum < 0)
    });
}

fn add_products(t: &mut Table) {
    let unsigned_24 = |a: u32, b: u32| field(a.into(), 0, 24) * field(b.into(), 0, 24);
    let signed_24 = |a: i32, b: i32| signed_field(a.into(), 0, 24) * signed_field(b.into(), 0, 24);
    t.binary("v_mul_lo_u16", u16::wrapping_mul);
    t.binary("v_mul_lo_u32", u32::wrapping_mul);
    t.binary("v_mul_hi_u32", |a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32);
    t.binary("v_mul_hi_i32", |a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32);
    t.binary("v_mul_u32_u24", move |a, b| unsigned_24(a, b) as u32);
    t.binary("v_mul_i32_i24", move |a, b| signed_24(a, b) as i32);
    t.binary("v_mul_hi_u32_u24", move |a, b| (unsigned_24(a, b) >> 32) as u32);
    t.binary("v_mul_hi_i32_i24", move |a, b| (signed_24(a, b) >> 32) as i32);
    t.ternary("v_mad_u32_u24", move |a, b, c: u32| c.wrapping_add(unsigned_24(a, b) as u32));
    t.ternary("v_mad_i32_i24", move |a, b, c: i32| c.wrapping_add(signed_24(a, b) as i32));
    t.ternary("v_mad_u32_u16", |a: u16, b: u16, c: u32| {
        c.wrapping_add(u32::from(a) * u32::from(b))
    });
    t.ternary("v_mad_i32_i16", |a: i16, b: i16, c: i32| {
        c.wrapping_add(i32::from(a) * i32::from(b))
    });
    for name in ["v_mad_u16", "v_mad_i16", "v_mad_legacy_u16", "v_mad_legacy_i16"] {
        t.ternary(name, |a: u16, b: u16, c: u16| a.wrapping_mul(b).wrapping_add(c));
    }
    for (name, bits, signed) in [
        ("v_dot4_u32_u8", 8, false),
        ("v_dot4_i32_i8", 8, true),
        ("v_dot4c_i32_i8", 8, true),
        ("v_dot2_u32_u16", 16, false),
        ("v_dot2_i32_i16", 16, true),
        ("v_dot2c_i32_i16", 16, true),
        ("v_dot8_u32_u4", 4, false),
        ("v_dot8_i32_i4", 4, true),
        ("v_dot8c_i32_i4", 4, true),
    ] {
        let item = move |word: u32, at, bits| match signed {
            true => signed_field(word.into(), at, bits),
            false => field(word.into(), at, bits) as i64,
        };
        let exact = move |a, b, c| {
            let product = |n| item(a, n * bits, bits) * item(b, n * bits, bits);
            (0..32 / bits).map(product).sum::<i64>() + item(c, 0, 32)
        };
        let least = if signed { i32::MIN.into() } else { 0 };
        t.ternary(name, move |a, b, c| exact(a, b, c) as u32);
        t.ternary(format!("{name} clamp"), move |a, b, c| {
            exact(a, b, c).clamp(least, least + i64::from(u32::MAX)) as u32
        });
    }
}

fn add_logic(t: &mut Table) {
    t.unary("v_not_b32", |a: u32| !a);
    t.binary("v_and_b32", |a: u32, b: u32| a & b);
    t.binary("v_or_b32", |a: u32, b: u32| a | b);
    t.binary("v_xor_b32", |a: u32, b: u32| a ^ b);
    t.binary("v_xnor_b32", |a: u32, b: u32| !(a ^ b));
    t.ternary("v_or3_b32", |a: u32, b: u32, c: u32| a | b | c);
    t.ternary("v_and_or_b32", |a: u32, b: u32, c: u32| a & b | c);
    t.ternary("v_lshl_or_b32", |a: u32, b: u32, c: u32| a.wrapping_shl(b) | c);
    t.ternary("v_bfi_b32", |a: u32, b: u32, c: u32| a & b | !a & c);

    t.binary("v_lshlrev_b16", |a: u32, b: u16| b.wrapping_shl(a));
    t.binary("v_lshrrev_b16", |a: u32, b: u16| b.wrapping_shr(a));
    t.binary("v_ashrrev_i16", |a: u32, b: i16| b.wrapping_shr(a));
    t.binary("v_lshlrev_b32", |a: u32, b: u32| b.wrapping_shl(a));
    t.binary("v_lshrrev_b32", |a: u32, b: u32| b.wrapping_shr(a));
    t.binary("v_ashrrev_i32", |a: u32, b: i32| b.wrapping_shr(a));
    t.binary("v_lshlrev_b64", |a: u32, b: u64| b.wrapping_shl(a));
    t.binary("v_lshrrev_b64", |a: u32, b: u64| b.wrapping_shr(a));
    t.binary("v_ashrrev_i64", |a: u32, b: i64| b.wrapping_shr(a));

    let join = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
    t.ternary("v_alignbit_b32", move |a, b, c: u32| (join(a, b) >> (c & 31)) as u32);
    t.ternary("v_alignbyte_b32", move |a, b, c: u32| (join(a, b) >> (8 * (c & 3))) as u32);
    t.ternary("v_perm_b32", move |a, b, c: u32| {
        u32::from_le_bytes(c.to_le_bytes().map(|selector| select_byte(join(a, b), selector)))
    });
    t.ternary("v_bfe_u32", |a: u32, b: u32, c: u32| field(a.into(), b & 31, c & 31) as u32);
    t.ternary("v_bfe_i32", |a: i32, b: u32, c: u32| signed_field(a.into(), b & 31, c & 31) as i32);
    t.binary("v_bfm_b32", |a: u32, b: u32| ones(a & 31, b & 31) as u32);
    t.unary("v_bfrev_b32", u32::reverse_bits);
    t.binary("v_bcnt_u32_b32", |a: u32, b: u32| a.count_ones().wrapping_add(b));
    t.unary("v_ffbl_b32", |a: u32| found(a.trailing_zeros(), 32));
    t.unary("v_ffbh_u32", |a: u32| found(a.leading_zeros(), 32));
    t.unary("v_ffbh_i32", |a: i32| first_unlike_sign(a.into(), 32));

    t.unary("v_sat_pk_u8_i16", |a: u32| {
        u16::from_le_bytes([a, a >> 16].map(|half| (half as i16).clamp(0, 255) as u8))
    });
    t.binary("v_cvt_pk_u16_u32", |a: u32, b: u32| a.min(0xffff) | b.min(0xffff) << 16);
    t.binary("v_cvt_pk_i16_i32", |a: i32, b: i32| {
        a.clamp(-0x8000, 0x7fff) & 0xffff | b.clamp(-0x8000, 0x7fff) << 16
    });
}

/// One of eight bytes, the sign of one of four halves, or a constant.
fn select_byte(bytes: u64, selector: u8) -> u8 {
    match selector {
        0..8 => (bytes >> (8 * selector)) as u8,
        8..12 => signed_field(bytes as i64, 16 * u32::from(selector - 8) + 15, 1) as u8,
        12 => 0,
        _ => 0xff,
    }
}

fn add_ordered<T: Value + Ord>(t: &mut Table, suffix: &str) {
    t.binary(format!("v_min_{suffix}"), T::min);
    t.binary(format!("v_max_{suffix}"), T::max);
    t.ternary(format!("v_min3_{suffix}"), |a: T, b, c| a.min(b).min(c));
    t.ternary(format!("v_max3_{suffix}"), |a: T, b, c| a.max(b).max(c));
    t.ternary(format!("v_med3_{suffix}"), |a: T, b: T, c: T| c.clamp(a.min(b), a.max(b)));
}
