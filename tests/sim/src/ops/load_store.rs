//! Loads and stores.

use super::access::{Addresses, Family, Touched, is_global, scope};
use super::bits::signed_field;
use super::{Machine, Table};
use crate::broken_link::deliver;
use crate::fault::Fault;
use crate::isa::{Instruction, Operand, Place};
use crate::memory::{Effect, MOVED, Owner, Scope, UNWRITTEN};
use crate::settings::{Dropped, SETTINGS};
use crate::traffic::Direction;
use crate::wave::{LANES, lanes_of};

const WIDEST: usize = 16;

/// How the bytes of each lane lie in its registers.
#[derive(Clone, Copy)]
struct Format {
    bytes: usize,
    is_signed: bool,
    /// Of the `d16` forms, which use one half of a register.
    half: Option<u32>,
}

impl Format {
    const fn plain(bytes: usize) -> Format {
        Format { bytes, is_signed: false, half: None }
    }

    /// With SRAM ECC, which these GPUs have, the other half is not kept.
    fn to_register(self, word: u32) -> u32 {
        let bits = 8 * self.bytes as u32;
        let word = if self.is_signed { signed_field(word.into(), 0, bits) as u32 } else { word };
        self.half.map_or(word, |shift| (word & 0xffff) << shift)
    }
}

const HALVES: [(&str, Option<u32>); 3] = [("", None), ("_d16", Some(0)), ("_d16_hi", Some(16))];

pub(super) fn add(table: &mut Table) {
    let mut formats = Vec::new();
    for (suffix, half) in HALVES {
        for (sign, lds_sign) in [("", "b"), ("u", "u"), ("s", "i")] {
            for (unit, bytes) in [("byte", 1), ("short", 2)] {
                let names =
                    (format!("{sign}{unit}{suffix}"), format!("{lds_sign}{}{suffix}", 8 * bytes));
                formats.push((names, Format { bytes, is_signed: sign == "s", half }));
            }
        }
    }
    for words in 1..=4 {
        formats.push(((dwords(words), format!("b{}", 32 * words)), Format::plain(4 * words)));
    }
    for ((name, lds_name), format) in formats {
        for (stem, family) in [
            ("flat", Family::Flat),
            ("global", Family::Global),
            ("scratch", Family::Scratch),
            ("buffer", Family::Buffer),
        ] {
            add_pair(
                table,
                [format!("{stem}_load_{name}"), format!("{stem}_store_{name}")],
                family,
                format,
            );
        }
        add_pair(
            table,
            [format!("ds_read_{lds_name}"), format!("ds_write_{lds_name}")],
            Family::Lds,
            format,
        );
    }
    for bytes in [4, 8] {
        add_two_places(table, "2", bytes, bytes);
        add_two_places(table, "2st64", bytes, 64 * bytes);
    }
    for words in [1, 2, 4, 8, 16] {
        table.add(format!("s_load_{}", dwords(words)), load_scalars);
    }
}

fn dwords(count: usize) -> String {
    if count == 1 { "dword".into() } else { format!("dwordx{count}") }
}

fn add_pair(table: &mut Table, [load, store]: [String; 2], family: Family, format: Format) {
    table.add(load, move |machine, i| {
        let addresses = Addresses::new(machine.wave, i, family, &i.operands[1], i.offset);
        let mut touched = Touched::default();
        machine.load(addresses, i, format, 0, &mut touched)?;
        machine.finish(family, touched, Some(i.operands[0]));
        Ok(())
    });
    table.add(store, move |machine, i| {
        let (vector, data) = if family == Family::Buffer { (1, 0) } else { (0, 1) };
        let addresses = Addresses::new(machine.wave, i, family, &i.operands[vector], i.offset);
        let touched = machine.store(addresses, scope(i), format, &i.operands[data])?;
        machine.finish(family, touched, None);
        Ok(())
    });
}

/// The LDS accesses with two offsets, which count in steps of `stride` bytes.
fn add_two_places(table: &mut Table, stem: &str, bytes: usize, stride: usize) {
    let format = Format::plain(bytes);
    let places = move |machine: &Machine, i: &Instruction, vector: usize| {
        let at = |steps| Addresses::new(machine.wave, i, Family::Lds, &i.operands[vector], steps);
        i.offsets.map(|steps| at(steps * stride as i64))
    };
    table.add(format!("ds_read{stem}_b{}", 8 * bytes), move |machine, i| {
        let (dest, mut touched) = (&i.operands[0], Touched::default());
        for (index, addresses) in places(machine, i, 1).into_iter().enumerate() {
            machine.load(addresses, i, format, index * bytes / 4, &mut touched)?;
        }
        machine.wave.outstanding.issue_lds(Some(*dest));
        Ok(())
    });
    table.add(format!("ds_write{stem}_b{}", 8 * bytes), move |machine, i| {
        for (index, addresses) in places(machine, i, 0).into_iter().enumerate() {
            machine.store(addresses, Scope::Group, format, &i.operands[1 + index])?;
        }
        machine.wave.outstanding.issue_lds(None);
        Ok(())
    });
}

fn load_scalars(machine: &mut Machine, i: &Instruction) -> Result<(), Fault> {
    let (dest, wave) = (i.operands[0], &*machine.wave);
    let Place::Scalar(first) = dest.place else { unreachable!("{}", i.text) };
    let offset = wave.uniform::<i64>(i.source(1)) + i.offset;
    let address = wave.uniform::<u64>(i.source(0)).wrapping_add_signed(offset) & !(MOVED | 3);
    let mut touched = Touched::default();
    for index in 0..dest.count {
        let (address, mut word) = (address + 4 * index as u64, [0; 4]);
        let (route, _) = machine.route(address, word.len())?;
        machine.caches.gpu.load_scalar(&mut machine.launch.scalar_cache, address, route, &mut word);
        machine.wave.scalars[first + index] = u32::from_le_bytes(word);
        // Those from the host are of the kernel's arguments, which HIP may put in either memory.
        if route.is_peer {
            machine.count(&mut touched, route, Direction::In, word.len(), true);
        }
    }
    machine.wave.outstanding.issue_scalar(dest, touched.access.trips);
    Ok(())
}

impl Machine<'_> {
    /// Into the registers of the destination, from the one `skipped` after its first.
    fn load(
        &mut self,
        mut addresses: Addresses,
        i: &Instruction,
        format: Format,
        skipped: usize,
        touched: &mut Touched,
    ) -> Result<(), Fault> {
        let (dest, scope) = (&i.operands[0], scope(i));
        let (width, mut bytes) = (format.bytes, [0; LANES * WIDEST]);
        if let Some(lane) = lanes_of(addresses.lanes).next().filter(|_| scope != Scope::Group) {
            touched.repeats = self.polls_again(addresses.of[lane]);
            touched.access.trips = self.launch.traffic.step_of_flag(addresses.of[lane]);
        }
        let (lanes, lane_for_all) = (addresses.lanes, addresses.lane_for_all());
        while let Some((lane, run)) = addresses.next_run(width) {
            let (mut address, mut to) = (addresses.of[lane], &mut bytes[lane * width..][..run]);
            touched.note(address);
            if self.is_spare_lds(address, width) {
                to.fill(UNWRITTEN);
                continue;
            }
            if !is_global(address) {
                to.copy_from_slice(self.on_chip(lane, address, width)?);
                continue;
            }
            while !to.is_empty() {
                let (route, length) = self.route(address, to.len())?;
                let is_spared =
                    SETTINGS.dropped == Dropped::Invalidate && route.owner == Owner::Host;
                // Such a load always misses the L1. RCCL polls its buffers so.
                let misses = i.is_non_temporal && route.is_uncached;
                let scope = if is_spared || misses { Scope::System } else { scope };
                self.caches.load(address, scope, route, &mut to[..length]);
                self.count(touched, route, Direction::In, length, true);
                (address, to) = (address + length as u64, &mut to[length..]);
            }
        }
        // The word may have changed between two lanes, but LLVM takes such a load for uniform.
        if let Some(first) = lane_for_all {
            let value = first * width..(first + 1) * width;
            lanes_of(lanes).for_each(|lane| bytes.copy_within(value.clone(), lane * width));
        }
        let exec = self.wave.exec();
        let registers = &mut self.wave.vectors_mut(dest)[skipped..][..width.div_ceil(4)];
        for (index, register) in registers.iter_mut().enumerate() {
            for lane in lanes_of(exec) {
                let word = bytes[lane * width + 4 * index..].first_chunk().expect("there is room");
                let mask = u32::MAX >> (32 - 8 * width.min(4));
                register[lane] = format.to_register(u32::from_le_bytes(*word) & mask);
            }
        }
        Ok(())
    }

    fn store(
        &mut self,
        mut addresses: Addresses,
        scope: Scope,
        format: Format,
        data: &Operand,
    ) -> Result<Touched, Fault> {
        let (width, mut bytes) = (format.bytes, [0; LANES * WIDEST]);
        let registers = &self.wave.vectors(data).expect("data is in vectors")[..width.div_ceil(4)];
        // In rising order, so that a narrow lane's spare bytes are overwritten by the next.
        for lane in lanes_of(addresses.lanes) {
            for (index, register) in registers.iter().enumerate() {
                let word = register[lane] >> format.half.unwrap_or(0);
                bytes[lane * width + 4 * index..][..4].copy_from_slice(&word.to_le_bytes());
            }
        }
        let (mut touched, mut passing) = (Touched::default(), Vec::new());
        touched.access.is_narrow = addresses.could_be_flags(width);
        while let Some((lane, run)) = addresses.next_run(width) {
            let (mut address, mut from) = (addresses.of[lane], &bytes[lane * width..][..run]);
            touched.note(address);
            if !is_global(address) {
                self.on_chip(lane, address, width)?.copy_from_slice(from);
                continue;
            }
            self.wave.polls.wrote();
            if touched.access.is_narrow {
                self.launch.traffic.flag_written(address, self.wave.outstanding.trips);
            }
            while !from.is_empty() {
                let (route, length) = self.route(address, from.len())?;
                let passes = route.passes(scope);
                let arrived = deliver(self.launch.gpu, route.owner.gpu(), &from[..length]);
                self.caches.store(address, route, &arrived, passes.then_some(&mut passing));
                self.count(&mut touched, route, Direction::Out, length, passes);
                (address, from) = (address + length as u64, &from[length..]);
            }
        }
        touched.access.effect = (!passing.is_empty()).then_some(Effect::Store(passing, scope));
        Ok(touched)
    }
}
