//! Arithmetic on bits that the scalar and the vector instructions share.

/// `count` bits from `at`. Those beyond the top are zeros.
pub fn field(value: u64, at: u32, count: u32) -> u64 {
    (value >> at) & !u64::MAX.checked_shl(count).unwrap_or(0)
}

/// The same with the field's sign, and with the value's beyond the top.
pub fn signed_field(value: i64, at: u32, count: u32) -> i64 {
    let spare = 64 - count.min(64);
    (value >> at).checked_shl(spare).map_or(0, |top| top >> spare)
}

/// `count` ones from `at`.
pub fn ones(count: u32, at: u32) -> u64 {
    ((1 << count) - 1) << at
}

/// A count of zeros, or -1 if it found no one among `width` bits.
pub fn found(zeros: u32, width: u32) -> u32 {
    if zeros >= width { u32::MAX } else { zeros }
}

/// From the top, the place of the first bit that differs from the sign.
pub fn first_unlike_sign(value: i64, width: u32) -> u32 {
    found((value ^ value >> 63).leading_zeros() - (64 - width), width)
}
