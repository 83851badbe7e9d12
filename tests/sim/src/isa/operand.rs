//! One operand of an instruction.

use crate::memory::{LDS_APERTURE, PRIVATE_APERTURE};

/// The numbers of the special scalar registers.
pub const VCC: usize = 106;
pub const M0: usize = 124;
pub const EXEC: usize = 126;
const FLAT_SCRATCH: usize = 102;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Scalar(usize),
    Vector(usize),
    Accumulator(usize),
    /// A vector register whose lanes DPP has moved.
    Permuted,
    Integer(i64),
    Literal(u32),
    Real(f64),
    Scc,
    Off,
}

/// Some of a register's bits, as SDWA and `op_sel` name them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Part {
    pub shift: u32,
    pub bits: u32,
}

impl Part {
    pub const LOW: Part = Part { shift: 0, bits: 16 };
    pub const HIGH: Part = Part { shift: 16, bits: 16 };

    /// `None` for the whole register.
    pub fn named(name: &str) -> Option<Part> {
        let (unit, index) = name.split_once('_')?;
        let bits = if unit == "BYTE" { 8 } else { 16 };
        Some(Part { shift: index.parse::<u32>().ok()? * bits, bits })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Operand {
    pub place: Place,
    /// How many registers.
    pub count: usize,
    pub part: Option<Part>,
    pub extends_sign: bool,
    pub absolute: bool,
    pub negated: bool,
}

impl Operand {
    pub const fn at(place: Place, count: usize) -> Operand {
        Operand { place, count, part: None, extends_sign: false, absolute: false, negated: false }
    }

    pub fn parse(text: &str) -> Option<Operand> {
        let inside = |open, close| text.strip_prefix(open)?.strip_suffix(close);
        let after_minus = text.strip_prefix('-').filter(|rest| !starts_with_digit(rest));
        if let Some(rest) = inside("neg(", ')').or(after_minus) {
            return Some(Operand { negated: true, ..Operand::parse(rest)? });
        }
        if let Some(rest) = inside("|", '|') {
            return Some(Operand { absolute: true, ..Operand::parse(rest)? });
        }
        if let Some(rest) = inside("sext(", ')') {
            return Some(Operand { extends_sign: true, ..Operand::parse(rest)? });
        }
        let text = inside("lit(", ')').unwrap_or(text);
        let (place, count) = named(text).or_else(|| registers(text)).or_else(|| constant(text))?;
        Some(Operand::at(place, count))
    }

    pub fn has_modifiers(&self) -> bool {
        self.part.is_some() || self.absolute || self.negated
    }
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit())
}

fn named(text: &str) -> Option<(Place, usize)> {
    for (name, first) in [("vcc", VCC), ("exec", EXEC), ("flat_scratch", FLAT_SCRATCH)] {
        match text.strip_prefix(name) {
            Some("") => return Some((Place::Scalar(first), 2)),
            Some("_lo") => return Some((Place::Scalar(first), 1)),
            Some("_hi") => return Some((Place::Scalar(first + 1), 1)),
            _ => {}
        }
    }
    let place = match text {
        "m0" => Place::Scalar(M0),
        "off" => Place::Off,
        "src_scc" => Place::Scc,
        "src_shared_base" => Place::Integer(LDS_APERTURE as i64),
        "src_private_base" => Place::Integer(PRIVATE_APERTURE as i64),
        _ => return None,
    };
    Some((place, 1))
}

fn registers(text: &str) -> Option<(Place, usize)> {
    let (file, numbers) = text.split_at_checked(1)?;
    let numbers = numbers.trim_matches(['[', ']']);
    let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
    let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
    let place = match file {
        "s" => Place::Scalar(first),
        "v" => Place::Vector(first),
        "a" => Place::Accumulator(first),
        _ => return None,
    };
    Some((place, last + 1 - first))
}

/// LLVM prints the constants that the encoding has a code for in decimal, and others in hex.
fn constant(text: &str) -> Option<(Place, usize)> {
    let place = if let Some(hex) = text.strip_prefix("0x") {
        let bits = u64::from_str_radix(hex, 16).ok()?;
        u32::try_from(bits).map_or(Place::Integer(bits as i64), Place::Literal)
    } else if let Some(hex) = text.strip_prefix("-0x") {
        Place::Integer(-i64::from_str_radix(hex, 16).ok()?)
    } else if text.contains('.') {
        Place::Real(text.parse().ok()?)
    } else {
        Place::Integer(text.parse().ok()?)
    };
    Some((place, 1))
}

/// A bit for each of the 256 vector, 256 accumulator and 128 scalar registers.
#[derive(Clone, Copy, Default)]
pub struct RegisterSet([u64; 10]);

impl RegisterSet {
    pub fn add(&mut self, operand: &Operand) {
        let first = match operand.place {
            Place::Vector(first) => first,
            Place::Accumulator(first) => 256 + first,
            Place::Scalar(first) => 512 + first,
            _ => return,
        };
        (first..first + operand.count).for_each(|bit| self.0[bit / 64] |= 1 << (bit % 64));
    }

    pub fn meets(&self, other: &RegisterSet) -> bool {
        self.0.iter().zip(other.0).fold(0, |common, (ours, theirs)| common | ours & theirs) != 0
    }
}
