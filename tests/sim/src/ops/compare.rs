//! Comparisons, scalar and vector.

use half::f16;

use super::{Row, Table};
use crate::isa::EXEC;
use crate::value::{Float, Value};
use crate::wave::{LANES, Wave};

// A comparison is the set of the outcomes that satisfy it.
const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const UNORDERED: u8 = 8;

/// By that set.
const FOR_FLOATS: [&str; 16] = [
    "f", "lt", "eq", "le", "gt", "lg", "ge", "o", "u", "nge", "nlg", "ngt", "nle", "neq", "nlt",
    "tru",
];
const FOR_INTEGERS: [&str; 8] = ["f", "lt", "eq", "le", "gt", "ne", "ge", "t"];

fn satisfies<T: PartialOrd>(set: u8, a: T, b: T) -> bool {
    let ordered =
        (u8::from(a < b) * LESS) | (u8::from(a == b) * EQUAL) | (u8::from(a > b) * GREATER);
    set & if ordered == 0 { UNORDERED } else { ordered } != 0
}

pub(super) fn add(table: &mut Table) {
    add_vector::<u16>(table, "u16", &FOR_INTEGERS);
    add_vector::<i16>(table, "i16", &FOR_INTEGERS);
    add_vector::<u32>(table, "u32", &FOR_INTEGERS);
    add_vector::<i32>(table, "i32", &FOR_INTEGERS);
    add_vector::<u64>(table, "u64", &FOR_INTEGERS);
    add_vector::<i64>(table, "i64", &FOR_INTEGERS);
    add_vector::<f16>(table, "f16", &FOR_FLOATS);
    add_vector::<f32>(table, "f32", &FOR_FLOATS);
    add_vector::<f64>(table, "f64", &FOR_FLOATS);
    add_test(table, "class_f16", is_in_class::<f16>);
    add_test(table, "class_f32", is_in_class::<f32>);
    add_test(table, "class_f64", is_in_class::<f64>);
    add_scalar::<u32>(table, "u32", |constant| (constant as u16).into());
    add_scalar::<i32>(table, "i32", i32::from);
    add_scalar::<u64>(table, "u64", |constant| (constant as u16).into());
}

fn add_vector<T: Value + PartialOrd>(table: &mut Table, suffix: &str, names: &[&str]) {
    for (set, name) in (0..).zip(names) {
        add_test(table, &format!("{name}_{suffix}"), move |a: T, b: T| satisfies(set, a, b));
    }
}

/// The result has a bit for each active lane. `v_cmpx` also makes it the execution mask.
fn add_test<A: Value, B: Value>(table: &mut Table, name: &str, test: impl Fn(A, B) -> bool + Row) {
    // The class of a denormal does not depend on the mode.
    let read = if name.starts_with("class") { Wave::read_unflushed::<A> } else { Wave::read::<A> };
    for (stem, masks) in [("v_cmp", false), ("v_cmpx", true)] {
        table.on_wave(format!("{stem}_{name}"), move |wave, i| {
            let (a, b) = (read(wave, i.source(0)), wave.read(i.source(1)));
            let end = LANES - wave.exec().leading_zeros() as usize;
            let all = (0..end).fold(0, |all, lane| all | u64::from(test(a[lane], b[lane])) << lane);
            let result = all & wave.exec();
            wave.set_uniform(&i.operands[0], result);
            if masks {
                wave.set_pair(EXEC, result);
            }
        });
    }
}

fn add_scalar<T: Value + PartialOrd>(table: &mut Table, suffix: &str, extend: fn(i16) -> T) {
    for (set, name) in (0..).zip(FOR_FLOATS).take(7).skip(1) {
        table.on_wave(format!("s_cmp_{name}_{suffix}"), move |wave, i| {
            wave.scc = satisfies::<T>(set, wave.uniform(&i.operands[0]), wave.uniform(i.source(0)));
        });
        table.on_wave(format!("s_cmpk_{name}_{suffix}"), move |wave, i| {
            wave.scc = satisfies(set, wave.uniform(&i.operands[0]), extend(i.immediate()));
        });
    }
}

/// The bits of `classes` are the signalling and the quiet NaN, and then from -inf up to +inf.
fn is_in_class<T: Float>(value: T, classes: u32) -> bool {
    let bits = value.to_raw();
    let all_ones = (1 << (T::BITS - 1 - T::FRACTION_BITS)) - 1;
    let exponent = bits >> T::FRACTION_BITS & all_ones;
    let fraction = bits & ((1 << T::FRACTION_BITS) - 1);
    let size = match (exponent, fraction) {
        (0, 0) => 0,
        (0, _) => 1,
        _ if exponent != all_ones => 2,
        (_, 0) => 3,
        _ => return classes >> (fraction >> (T::FRACTION_BITS - 1)) & 1 == 1,
    };
    classes >> (if bits >> (T::BITS - 1) == 1 { 5 - size } else { 6 + size }) & 1 == 1
}
