//! Data that differs by PE, round and index, and how it has come out wrong.

use super::messages::Reply;

/// SplitMix64's output function, which gives no two inputs the same word.
pub fn word(pe: usize, round: u64, index: usize) -> u64 {
    let mut word = ((pe as u64 + 1) << 56 | round << 32) + index as u64;
    word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ word >> 31
}

pub fn words(pe: usize, round: u64, count: usize) -> Vec<u64> {
    (0..count).map(|index| word(pe, round, index)).collect()
}

pub fn compare(what: &str, found: &[u64], expected: impl Fn(usize) -> u64) -> Reply {
    let mut wrong = (0..found.len()).filter(|&index| found[index] != expected(index));
    let Some(first) = wrong.next() else { return Reply::Done };
    Reply::Wrong(format!(
        "{} of {} {what} are wrong; number {first} is {:#x}, not {:#x}",
        1 + wrong.count(),
        found.len(),
        found[first],
        expected(first)
    ))
}
