//! Branches, waits, barriers and fences.

use super::Table;
use crate::fault::Fault;
use crate::isa::{Instruction, VCC};
use crate::memory::{Cache, Effect, Scope};
use crate::outstanding::Access;
use crate::settings::{Arch, Dropped, SETTINGS};
use crate::signal::nanoseconds;
use crate::wave::{State, Wave};

pub(super) fn add(table: &mut Table) {
    for name in ["s_nop", "s_setprio", "s_sendmsg", "s_dcache_wb", "s_icache_inv", "v_nop"] {
        table.on_wave(name, |_, _| {});
    }
    add_branches(table);
    add_waits(table);
    add_fences(table);

    table.add("s_trap", |_, i| if i.immediate() == DEBUG_TRAP { Ok(()) } else { Err(Fault::Trap) });
    // At the frequencies that `hsa::agent` reports.
    for (name, period) in [("s_memtime", 1), ("s_memrealtime", 10)] {
        table.on_wave(name, move |wave, i| {
            wave.set_uniform(&i.operands[0], nanoseconds() / period);
            wave.outstanding.issue_scalar(i.operands[0], 0);
        });
    }
}

/// Without a debugger it does nothing.
const DEBUG_TRAP: i16 = 3;

fn add_branches(table: &mut Table) {
    let mut branch = |name: &str, taken: fn(&Wave) -> bool| {
        table.on_wave(name, move |wave, i| {
            if taken(wave) {
                wave.pc = wave.pc.wrapping_add_signed(4 * i64::from(i.immediate()));
            }
        });
    };
    branch("s_branch", |_| true);
    branch("s_cbranch_scc0", |wave| !wave.scc);
    branch("s_cbranch_scc1", |wave| wave.scc);
    branch("s_cbranch_vccz", |wave| wave.pair(VCC) == 0);
    branch("s_cbranch_vccnz", |wave| wave.pair(VCC) != 0);
    branch("s_cbranch_execz", |wave| wave.exec() == 0);
    branch("s_cbranch_execnz", |wave| wave.exec() != 0);
    table.on_wave("s_getpc_b64", |wave, i| wave.set_uniform(&i.operands[0], wave.pc));
    table.on_wave("s_setpc_b64", |wave, i| wave.pc = wave.uniform(&i.operands[0]));
    table.on_wave("s_swappc_b64", |wave, i| {
        let callee = wave.uniform(i.source(0));
        wave.set_uniform(&i.operands[0], wave.pc);
        wave.pc = callee;
    });
}

fn add_waits(table: &mut Table) {
    table.add("s_waitcnt", |machine, i| {
        let vector = (i.word & 15 | i.word >> 10 & 48) as usize;
        machine.wave.outstanding.wait_for_lds((i.word >> 8 & 15) as usize);
        if SETTINGS.dropped != Dropped::Wait || machine.wave.outstanding.delivers(vector) {
            machine.wait_for_vector(vector);
        }
        Ok(())
    });
    table.add("s_endpgm", |machine, _| {
        machine.wait_for_vector(0);
        machine.wave.state = State::Ended;
        Ok(())
    });
    table.add("s_barrier", |machine, _| {
        machine.meet_other_waves();
        machine.wave.state = State::AtBarrier;
        Ok(())
    });
    table.on_wave("s_sleep", |wave, _| {
        wave.state = State::Sleeping;
        wave.polls.spin();
    });
}

/// `None` for a fence within the work-group, whose waves share their cache.
fn fence_scope(i: &Instruction) -> Option<Scope> {
    match (i.sc0, i.sc1) {
        _ if SETTINGS.arch == Arch::Gfx90a => Some(Scope::System),
        (true, true) => Some(Scope::System),
        (false, true) => Some(Scope::Gpu),
        (_, false) => None,
    }
}

fn add_fences(table: &mut Table) {
    table.add("buffer_wbl2", |machine, i| {
        let Some(scope) = fence_scope(i) else { return Ok(()) };
        *machine.write_backs += 1;
        let travels = SETTINGS.report.is_some() && machine.caches.group.holds_stores_for_peers();
        machine.issue(Access {
            effect: (SETTINGS.dropped != Dropped::WriteBack).then_some(Effect::WriteBack(scope)),
            trips: machine.wave.outstanding.trips + u32::from(travels),
            ..Access::default()
        });
        Ok(())
    });
    for name in ["buffer_inv", "buffer_wbinvl1", "buffer_wbinvl1_vol"] {
        table.add(name, |machine, i| {
            if let Some(scope) = fence_scope(i).filter(|_| SETTINGS.dropped != Dropped::Invalidate)
            {
                machine.caches.invalidate(scope);
            }
            machine.issue(Access::default());
            Ok(())
        });
    }
    // gfx90a's L2 keeps no stale line of memory that is coherent within a launch.
    table.on_wave("buffer_invl2", |_, _| {});
    for name in ["s_dcache_inv", "s_dcache_inv_vol"] {
        table.add(name, |machine, _| {
            machine.launch.scalar_cache = Cache::default();
            Ok(())
        });
    }
}
