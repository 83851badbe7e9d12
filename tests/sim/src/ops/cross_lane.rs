//! Moves, and the instructions in which a lane's number matters.

use std::array;

use super::Table;
use crate::fault::Fault;
use crate::isa::{Instruction, M0};
use crate::wave::{LANES, Lanes, Wave, lanes_of};

pub(super) fn add(table: &mut Table) {
    add_moves(table);
    table.on_wave("v_cndmask_b32", |wave, i| {
        let choices = [0, 1].map(|source| wave.read::<u32>(i.source(source)));
        let mask: u64 = wave.uniform(i.source(2));
        wave.write(i, wave.each_lane(|lane| choices[(mask >> lane & 1) as usize][lane]));
    });
    for (name, shift) in [("v_mbcnt_lo_u32_b32", 0), ("v_mbcnt_hi_u32_b32", 32)] {
        table.on_wave(name, move |wave, i| {
            let (masks, sums) = (wave.read::<u32>(i.source(0)), wave.read::<u32>(i.source(1)));
            let below = |lane: usize| u64::from(masks[lane]) << shift & ((1 << lane) - 1);
            wave.write(i, wave.each_lane(|lane| below(lane).count_ones().wrapping_add(sums[lane])));
        });
    }

    // These three ignore the execution mask.
    table.on_wave("v_readfirstlane_b32", |wave, i| {
        let lane = wave.exec().trailing_zeros() as usize % LANES;
        wave.set_uniform(&i.operands[0], wave.read::<u32>(i.source(0))[lane]);
    });
    table.on_wave("v_readlane_b32", |wave, i| {
        let lane = wave.uniform::<u32>(i.source(1)) as usize % LANES;
        wave.set_uniform(&i.operands[0], wave.read::<u32>(i.source(0))[lane]);
    });
    table.on_wave("v_writelane_b32", |wave, i| {
        let lane = wave.uniform::<u32>(i.source(1)) as usize % LANES;
        wave.vectors_mut(&i.operands[0])[0][lane] = wave.uniform(i.source(0));
    });

    table.on_wave("ds_bpermute_b32", |wave, i| gather(wave, i, 1, lanes_named(wave, i)));
    table.add("ds_swizzle_b32", |machine, i| {
        const FIRST_ROTATION: usize = 0xc000;
        let pattern = i.immediate() as u16 as usize;
        if pattern >= FIRST_ROTATION {
            return Err(Fault::Unsupported("a swizzle that rotates or is for an FFT".into()));
        }
        gather(machine.wave, i, 0, array::from_fn(|lane| swizzle(pattern, lane)));
        Ok(())
    });
    table.on_wave("ds_permute_b32", |wave, i| {
        let (targets, values) = (lanes_named(wave, i), wave.read::<u32>(i.source(1)));
        let mut results = [0; LANES];
        lanes_of(wave.exec()).for_each(|lane| results[targets[lane]] = values[lane]);
        wave.write(i, results);
        wave.outstanding.issue_lds(Some(i.operands[0]));
    });
}

fn add_moves(table: &mut Table) {
    for name in ["v_accvgpr_read_b32", "v_accvgpr_write_b32", "v_accvgpr_mov_b32"] {
        table.unary(name, |a: u32| a);
    }
    table.unary("v_mov_b64", |a: u64| a);
    table.on_wave("v_mov_b32", |wave, i| {
        if wave.index == [0, 0] {
            return wave.write(i, wave.read::<u32>(i.source(0)));
        }
        let (exec, [from, to]) = (wave.exec(), wave.index);
        // LLVM may use an index before the test of its range, so a wild one must do no harm.
        let values = match wave.vectors(i.source(0)) {
            Some(registers) => *registers.get(from).unwrap_or(&registers[0]),
            None => wave.read(i.source(0)),
        };
        if let Some(dest) = wave.vectors_mut(&i.operands[0]).get_mut(to) {
            lanes_of(exec).for_each(|lane| dest[lane] = values[lane]);
        }
    });
    table.on_wave("s_set_gpr_idx_on", |wave, i| {
        const FIRST_SOURCE: u32 = 1 << 8;
        const DESTINATION: u32 = 8 << 8;
        let index = wave.uniform::<u32>(&i.operands[0]) & 255;
        wave.scalars[M0] = wave.scalars[M0] & !0xf0ff | index | (i.word & 0xf00) << 4;
        wave.index =
            [FIRST_SOURCE, DESTINATION].map(|bit| usize::from(i.word & bit != 0) * index as usize);
    });
    table.on_wave("s_set_gpr_idx_off", |wave, _| wave.index = [0, 0]);
    table.on_wave("v_swap_b32", |wave, i| {
        let (exec, old) = (wave.exec(), wave.read::<u32>(&i.operands[0]));
        wave.write(i, wave.read::<u32>(i.source(0)));
        let other = &mut wave.vectors_mut(i.source(0))[0];
        lanes_of(exec).for_each(|lane| other[lane] = old[lane]);
    });
}

/// A permute names a lane by the address of its word.
fn lanes_named(wave: &Wave, i: &Instruction) -> Lanes<usize> {
    wave.read::<u32>(i.source(0)).map(|address| (address as usize + i.offset as usize) / 4 % LANES)
}

/// An inactive lane gives 0.
fn gather(wave: &mut Wave, i: &Instruction, source: usize, from: Lanes<usize>) {
    let (exec, values) = (wave.exec(), wave.read::<u32>(i.source(source)));
    wave.write(i, from.map(|from| if exec >> from & 1 == 1 { values[from] } else { 0 }));
    wave.outstanding.issue_lds(Some(i.operands[0]));
}

/// The lane that `lane` reads: of its four by a list, or of its 32 by three masks.
fn swizzle(pattern: usize, lane: usize) -> usize {
    match pattern >> 15 {
        1 => lane & !3 | pattern >> (2 * (lane & 3)) & 3,
        _ => lane & 32 | ((lane & pattern | pattern >> 5) ^ pattern >> 10) & 31,
    }
}
