//! A wave's registers, and the ways in which operands read and write them.

use std::array;

use crate::isa::{EXEC, Instruction, Mode, Operand, Part, Place, Unused};
use crate::outstanding::Outstanding;
use crate::value::Value;

pub const LANES: usize = 64;
pub type Lanes<T> = [T; LANES];

/// What a register holds before it is written.
const UNSET: u32 = 0xdead_beef;

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Running,
    /// Until its next turn.
    Sleeping,
    AtBarrier,
    Ended,
}

pub struct Wave {
    pub pc: u64,
    pub state: State,
    pub scc: bool,
    pub mode: Mode,
    pub scalars: [u32; 128],
    /// The accumulators are those from `first_accumulator`.
    vectors: Vec<Lanes<u32>>,
    first_accumulator: usize,
    pub permuted: [Lanes<u32>; 2],
    /// Under `s_set_gpr_idx_on`, what is added to the numbers of a move's source and destination.
    pub index: [usize; 2],
    /// While it waits at the grid's barrier, how often that had opened before.
    pub grid_ticket: Option<u64>,
    pub outstanding: Outstanding,
    pub polls: Polls,
    /// Each lane's private memory, one after the other. It is made at its first use.
    pub private: Vec<u8>,
}

/// The numbers of the bits that are set.
pub fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

impl Wave {
    pub fn new(pc: u64, mode: Mode, vectors: usize, first_accumulator: usize) -> Wave {
        Wave {
            pc,
            state: State::Running,
            scc: false,
            mode,
            scalars: [UNSET; 128],
            vectors: vec![[UNSET; LANES]; vectors],
            first_accumulator,
            permuted: [[0; LANES]; 2],
            index: [0; 2],
            grid_ticket: None,
            outstanding: Outstanding::default(),
            polls: Polls::default(),
            private: Vec::new(),
        }
    }

    pub fn pair(&self, first: usize) -> u64 {
        u64::from(self.scalars[first]) | u64::from(self.scalars[first + 1]) << 32
    }

    pub fn set_pair(&mut self, first: usize, value: u64) {
        self.scalars[first] = value as u32;
        self.scalars[first + 1] = (value >> 32) as u32;
    }

    pub fn exec(&self) -> u64 {
        self.pair(EXEC)
    }

    /// The vector registers from the operand's first, if it names any.
    pub fn vectors(&self, operand: &Operand) -> Option<&[Lanes<u32>]> {
        match operand.place {
            Place::Vector(first) => Some(&self.vectors[first..]),
            Place::Accumulator(first) => Some(&self.vectors[self.first_accumulator + first..]),
            Place::Permuted => Some(&self.permuted),
            _ => None,
        }
    }

    pub fn vectors_mut(&mut self, operand: &Operand) -> &mut [Lanes<u32>] {
        match operand.place {
            Place::Vector(first) => &mut self.vectors[first..],
            Place::Accumulator(first) => &mut self.vectors[self.first_accumulator + first..],
            other => unreachable!("{other:?} is no vector destination"),
        }
    }

    /// The bits of an operand that is the same in every lane, with its constants as for a `T`.
    pub fn uniform_bits<T: Value>(&self, operand: &Operand) -> u64 {
        match operand.place {
            Place::Scalar(first) if operand.count > 1 => self.pair(first),
            Place::Scalar(first) => self.scalars[first].into(),
            Place::Integer(value) => value as u64,
            Place::Literal(bits) => T::literal(bits),
            Place::Real(value) => T::real(value),
            Place::Scc => self.scc.into(),
            _ => 0,
        }
    }

    pub fn uniform<T: Value>(&self, operand: &Operand) -> T {
        T::from_raw(self.uniform_bits::<T>(operand))
    }

    pub fn set_uniform(&mut self, operand: &Operand, value: impl Value) {
        match operand.place {
            Place::Scalar(first) if operand.count > 1 => self.set_pair(first, value.to_raw()),
            Place::Scalar(first) => self.scalars[first] = value.to_raw() as u32,
            other => unreachable!("{other:?} is no scalar destination"),
        }
    }

    /// The bits of each lane, before modifiers.
    #[inline(always)]
    pub fn bits<T: Value, R: Copy>(&self, operand: &Operand, into: impl Fn(u64) -> R) -> Lanes<R> {
        match self.vectors(operand) {
            Some([low, high, ..]) if operand.count > 1 => {
                array::from_fn(|lane| into(u64::from(low[lane]) | u64::from(high[lane]) << 32))
            }
            Some(registers) => array::from_fn(|lane| into(registers[0][lane].into())),
            None => [into(self.uniform_bits::<T>(operand)); LANES],
        }
    }

    #[inline(never)]
    pub fn read<T: Value>(&self, operand: &Operand) -> Lanes<T> {
        let mut values = self.read_unflushed(operand);
        self.flush(&mut values);
        values
    }

    /// Takes away the denormals that the wave's mode does not keep.
    pub fn flush<T: Value>(&self, values: &mut Lanes<T>) {
        if self.mode.flushes() {
            values.iter_mut().for_each(|value| *value = value.flushed());
        }
    }

    #[inline(never)]
    pub fn read_unflushed<T: Value>(&self, operand: &Operand) -> Lanes<T> {
        if !operand.has_modifiers() {
            return self.bits::<T, T>(operand, T::from_raw);
        }
        let sign = 1 << (T::BITS - 1);
        let Part { shift, bits } = operand.part.unwrap_or(Part { shift: 0, bits: 64 });
        let cleared = if operand.absolute { sign } else { 0 };
        let flipped = if operand.negated { sign } else { 0 };
        self.bits::<T, T>(operand, |whole| {
            let top = whole << (64 - shift - bits);
            let part = match operand.extends_sign {
                true => (top as i64 >> (64 - bits)) as u64,
                false => top >> (64 - bits),
            };
            T::from_raw(part & !cleared ^ flipped)
        })
    }

    /// Writes the active lanes of the instruction's first operand.
    #[inline(never)]
    pub fn write<T: Value>(&mut self, instruction: &Instruction, mut values: Lanes<T>) {
        if instruction.clamp {
            values = values.map(T::clamped);
        }
        self.flush(&mut values);
        let (exec, dest) = (self.exec(), &instruction.operands[0]);
        let registers = self.vectors_mut(dest);
        if let Some(part) = dest.part {
            for lane in lanes_of(exec) {
                let old = &mut registers[0][lane];
                *old = merge(*old, values[lane].to_raw() as u32, part, instruction.unused);
            }
            return;
        }
        for (index, register) in registers[..T::BITS.div_ceil(32) as usize].iter_mut().enumerate() {
            let word = |lane: usize| (values[lane].to_raw() >> (32 * index)) as u32;
            match exec {
                u64::MAX => *register = array::from_fn(word),
                _ => lanes_of(exec).for_each(|lane| register[lane] = word(lane)),
            }
        }
    }

    /// `value` of each lane. Those of inactive lanes may be anything.
    #[inline(always)]
    pub fn each_lane<R: Value>(&self, value: impl Fn(usize) -> R) -> Lanes<R> {
        // Beyond a few, the host's own vector instructions are quicker.
        if self.exec().count_ones() > 4 {
            return array::from_fn(value);
        }
        let mut values = [R::default(); LANES];
        lanes_of(self.exec()).for_each(|lane| values[lane] = value(lane));
        values
    }
}

fn merge(old: u32, new: u32, Part { shift, bits }: Part, unused: Unused) -> u32 {
    let mask = ((1 << bits) - 1) << shift;
    match unused {
        Unused::Zero => new << shift & mask,
        Unused::Kept => new << shift & mask | old & !mask,
        Unused::Sign => (((new << (32 - bits)) as i32 >> (32 - bits)) << shift) as u32,
    }
}

/// Tells a wave that spins from one that works, so that a waiting GPU costs the host little and
/// the counts of traffic do not depend on how long it waits.
#[derive(Default)]
pub struct Polls {
    /// The places in the code and the addresses that it has polled since it last wrote.
    recent: Vec<(u64, u64)>,
    /// For how many more instructions it counts as spinning.
    spinning: u32,
    /// It has written since its last turn ended.
    has_written: bool,
}

impl Polls {
    const REMEMBERED: usize = 32;
    const LONGEST_LOOP: u32 = 256;

    pub fn wrote(&mut self) {
        self.recent.clear();
        self.has_written = true;
    }

    pub fn count_instruction(&mut self) {
        self.spinning = self.spinning.saturating_sub(1);
    }

    /// Whether the turn that ends was spent on work.
    pub fn end_turn(&mut self) -> bool {
        std::mem::take(&mut self.has_written) || self.spinning == 0
    }

    pub fn spin(&mut self) {
        self.spinning = Polls::LONGEST_LOOP;
    }

    /// Notes a poll, and says whether it has been made before.
    pub fn repeats(&mut self, pc: u64, address: u64) -> bool {
        if self.recent.contains(&(pc, address)) {
            return true;
        }
        if self.recent.len() == Polls::REMEMBERED {
            self.recent.remove(0);
        }
        self.recent.push((pc, address));
        false
    }
}
