//! Atomics, on global memory and on LDS.

use half::{bf16, f16};

use super::access::{Addresses, Family, Touched, is_global};
use super::float::{max, min};
use super::{Machine, Table};
use crate::broken_link::{Damage, damage};
use crate::fault::Fault;
use crate::isa::{Instruction, Operand};
use crate::memory::{Atomic, Scope, Update};
use crate::settings::{Arch, SETTINGS};
use crate::traffic::Direction;
use crate::value::{Float, Value};
use crate::wave::{LANES, Lanes, Wave, lanes_of};

/// The name for global memory, the name and the type's letter for LDS, and the update. Operands
/// and old values are zero-extended.
const FOR_BOTH_WIDTHS: [(&str, &str, char, Update); 11] = [
    ("add", "add", 'u', |old, x, _| old.wrapping_add(x)),
    ("sub", "sub", 'u', |old, x, _| old.wrapping_sub(x)),
    ("swap", "wrxchg", 'b', |_, x, _| x),
    ("cmpswap", "cmpst", 'b', |old, x, expected| if old == expected { x } else { old }),
    ("and", "and", 'b', |old, x, _| old & x),
    ("or", "or", 'b', |old, x, _| old | x),
    ("xor", "xor", 'b', |old, x, _| old ^ x),
    ("umin", "min", 'u', |old, x, _| old.min(x)),
    ("umax", "max", 'u', |old, x, _| old.max(x)),
    ("inc", "inc", 'u', |old, x, _| if old >= x { 0 } else { old + 1 }),
    ("dec", "dec", 'u', |old, x, _| if old == 0 || old > x { x } else { old - 1 }),
];

/// The two names, the width and the update.
const OTHERS: [(&str, &str, &str, usize, Update); 12] = [
    ("smin", "min", "i32", 4, |old, x, _| (old as i32).min(x as i32).to_raw()),
    ("smax", "max", "i32", 4, |old, x, _| (old as i32).max(x as i32).to_raw()),
    ("smin_x2", "min", "i64", 8, |old, x, _| (old as i64).min(x as i64).to_raw()),
    ("smax_x2", "max", "i64", 8, |old, x, _| (old as i64).max(x as i64).to_raw()),
    ("add_f32", "add", "f32", 4, |old, x, _| sum::<f32>(old, x)),
    ("add_f64", "add", "f64", 8, |old, x, _| sum::<f64>(old, x)),
    ("min_f32", "min", "f32", 4, |old, x, _| min(f32::from_raw(old), f32::from_raw(x)).to_raw()),
    ("max_f32", "max", "f32", 4, |old, x, _| max(f32::from_raw(old), f32::from_raw(x)).to_raw()),
    ("min_f64", "min", "f64", 8, |old, x, _| min(f64::from_raw(old), f64::from_raw(x)).to_raw()),
    ("max_f64", "max", "f64", 8, |old, x, _| max(f64::from_raw(old), f64::from_raw(x)).to_raw()),
    ("pk_add_f16", "pk_add", "f16", 4, |old, x, _| {
        sum::<f16>(old, x) | sum::<f16>(old >> 16, x >> 16) << 16
    }),
    ("pk_add_bf16", "pk_add", "bf16", 4, |old, x, _| {
        bfloat_sum(old, x) | bfloat_sum(old >> 16, x >> 16) << 16
    }),
];

fn sum<T: Float>(a: u64, b: u64) -> u64 {
    T::narrow(T::from_raw(a).widen() + T::from_raw(b).widen()).to_raw()
}

fn bfloat_sum(a: u64, b: u64) -> u64 {
    (bf16::from_bits(a as u16) + bf16::from_bits(b as u16)).to_bits().into()
}

pub(super) fn add(table: &mut Table) {
    for (name, lds_name, letter, update) in FOR_BOTH_WIDTHS {
        add_forms(table, name, (lds_name, &format!("{letter}32")), 4, update);
        add_forms(table, &format!("{name}_x2"), (lds_name, &format!("{letter}64")), 8, update);
    }
    for (name, lds_name, lds_type, width, update) in OTHERS {
        add_forms(table, name, (lds_name, lds_type), width, update);
    }
}

fn add_forms(table: &mut Table, name: &str, lds: (&str, &str), width: usize, update: Update) {
    for (stem, family) in [("flat", Family::Flat), ("global", Family::Global)] {
        table.add(format!("{stem}_atomic_{name}"), move |machine, i| {
            // On an atomic, sc0 asks for the old value.
            let data = &i.operands[1 + usize::from(i.sc0)];
            let expected = if data.count * 4 > width { width / 4 } else { 0 };
            let operands = [0, expected].map(|skipped| read(machine.wave, data, skipped, width));
            machine.atomic(i, family, i.sc0, width, update, operands)
        });
    }
    for (infix, returns) in [("", false), ("_rtn", true)] {
        table.add(format!("ds_{}{infix}_{}", lds.0, lds.1), move |machine, i| {
            // Here the expected value comes first.
            let data = &i.operands[1 + usize::from(returns)..];
            let operands =
                [&data[data.len() - 1], &data[0]].map(|it| read(machine.wave, it, 0, width));
            machine.atomic(i, Family::Lds, returns, width, update, operands)
        });
    }
}

fn read(wave: &Wave, data: &Operand, skipped: usize, width: usize) -> Lanes<u64> {
    let registers = &wave.vectors(data).expect("data is in vectors")[skipped..][..width / 4];
    std::array::from_fn(|lane| {
        registers.iter().rev().fold(0, |all, register| all << 32 | u64::from(register[lane]))
    })
}

impl Machine<'_> {
    fn atomic(
        &mut self,
        i: &Instruction,
        family: Family,
        returns: bool,
        width: usize,
        update: Update,
        [values, expected]: [Lanes<u64>; 2],
    ) -> Result<(), Fault> {
        let addresses =
            Addresses::new(self.wave, i, family, &i.operands[usize::from(returns)], i.offset);
        let scope = if i.sc1 || SETTINGS.arch == Arch::Gfx90a { Scope::System } else { Scope::Gpu };
        let is_alone = addresses.lanes.count_ones() == 1;
        let (mut touched, mut old) = (Touched::default(), [0; LANES]);
        touched.access.is_narrow = addresses.could_be_flags(width);
        for lane in lanes_of(addresses.lanes) {
            let (address, operands) = (addresses.of[lane], [values[lane], expected[lane]]);
            if !address.is_multiple_of(width as u64) {
                return Err(Fault::Access { address, why: "is not aligned for an atomic" });
            }
            touched.note(address);
            if !is_global(address) {
                old[lane] = Atomic::apply(update, operands, self.on_chip(lane, address, width)?);
                continue;
            }
            let (route, _) = self.route(address, width)?;
            let is_dropped =
                damage(self.launch.gpu, route.owner.gpu()) == Some(Damage::DropsAtomics);
            let update = if is_dropped { |old, _, _| old } else { update };
            let atomic = Atomic { address, width, operands, update, scope, route };
            // Only what could be a flag lands late, since each late one slows every other access.
            if is_alone && !returns {
                touched.access.effect = Some(self.caches.post(atomic));
            } else {
                old[lane] = self.caches.atomic(&atomic);
            }
            match returns && update(old[lane], operands[0], operands[1]) == old[lane] {
                true => touched.repeats = is_alone && self.polls_again(address),
                false => self.wave.polls.wrote(),
            }
            self.count(&mut touched, route, Direction::Out, width, true);
            if returns {
                self.count(&mut touched, route, Direction::In, width, true);
                let inherited = self.launch.traffic.step_of_flag(address);
                touched.access.trips = touched.access.trips.max(inherited);
            }
            self.launch.traffic.flag_written(address, self.wave.outstanding.trips);
        }
        match width {
            8 if returns => self.wave.write(i, old),
            _ if returns => self.wave.write(i, old.map(|old| old as u32)),
            _ => {}
        }
        self.finish(family, touched, returns.then_some(i.operands[0]));
        Ok(())
    }
}
