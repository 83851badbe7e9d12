//! The barrier among waves of several blocks with which gfx90a synchronises a grid.

use parking_lot::{Mutex, MutexGuard};

use super::{Machine, Table};
use crate::fault::Fault;
use crate::isa::{Instruction, M0};
use crate::settings::GPUS;
use crate::wave::{LANES, State};

const INSTRUCTION_BYTES: u64 = 8;

struct Barrier {
    /// The waves that must come before the last.
    missing: u32,
    openings: u64,
}

/// One kernel sets a GPU's up, and the next uses it.
static BARRIERS: [Mutex<Barrier>; GPUS] =
    [const { Mutex::new(Barrier { missing: 0, openings: 0 }) }; GPUS];

pub(super) fn add(table: &mut Table) {
    table.add("ds_gws_init", |machine, i| {
        barrier(machine, i)?.missing = count(machine, i);
        Ok(())
    });
    table.add("ds_gws_barrier", |machine, i| {
        let mut barrier = barrier(machine, i)?;
        let ticket = machine.wave.grid_ticket.take().unwrap_or_else(|| {
            let ticket = barrier.openings;
            barrier.openings += u64::from(barrier.missing == 0);
            barrier.missing = barrier.missing.checked_sub(1).unwrap_or(count(machine, i));
            ticket
        });
        // It waits by running the instruction again.
        if ticket == barrier.openings {
            let wave = &mut *machine.wave;
            (wave.grid_ticket, wave.state) = (Some(ticket), State::Sleeping);
            wave.pc -= INSTRUCTION_BYTES;
            wave.polls.spin();
        }
        Ok(())
    });
}

fn barrier(machine: &Machine, i: &Instruction) -> Result<MutexGuard<'static, Barrier>, Fault> {
    match (i.offset, machine.wave.scalars[M0] >> 16 & 63) {
        (0, 0) => Ok(BARRIERS[machine.launch.gpu].lock()),
        _ => Err(Fault::Unsupported("a GWS resource other than the first".into())),
    }
}

/// From the first active lane.
fn count(machine: &Machine, i: &Instruction) -> u32 {
    machine.wave.read(&i.operands[0])[machine.wave.exec().trailing_zeros() as usize % LANES]
}
