//! Which blocks are resident. A compute unit holds as many as HIP's occupancy calls say, no more.

use super::Descriptor;
use crate::settings::SETTINGS;

pub const SIMDS: usize = 4;
pub const WAVES_IN_A_SIMD: usize = 8;
pub const LDS_BYTES: usize = 64 << 10;
const VECTORS_IN_A_SIMD: usize = 512;
const SCALARS_IN_A_SIMD: usize = 800;

/// The parts of one SIMD. Any number of waves that it can hold divides them.
const PARTS: usize = 840;

/// Some of a compute unit.
#[derive(Clone, Copy)]
pub struct Room {
    parts: usize,
    lds_bytes: usize,
}

impl Room {
    const WHOLE: Room = Room { parts: SIMDS * PARTS, lds_bytes: LDS_BYTES };

    /// `None` if no compute unit could hold such a block.
    pub fn for_block(waves: usize, kernel: &Descriptor, lds_bytes: usize) -> Option<Room> {
        let by_scalars = SCALARS_IN_A_SIMD / kernel.scalar_registers().next_multiple_of(16);
        let in_a_simd =
            (VECTORS_IN_A_SIMD / kernel.vector_registers()).min(by_scalars).min(WAVES_IN_A_SIMD);
        let room = Room { parts: waves * PARTS / in_a_simd, lds_bytes };
        Room::WHOLE.holds(room).then_some(room)
    }

    fn holds(self, other: Room) -> bool {
        self.parts >= other.parts && self.lds_bytes >= other.lds_bytes
    }
}

/// What is free of each.
pub struct Units(Vec<Room>);

impl Units {
    pub fn new() -> Units {
        Units(vec![Room::WHOLE; SETTINGS.units])
    }

    /// On the emptiest unit that has the room.
    pub fn take(&mut self, room: Room) -> Option<usize> {
        let fitting = self.0.iter_mut().enumerate().filter(|(_, free)| free.holds(room));
        let (unit, free) = fitting.max_by_key(|(_, free)| free.parts)?;
        free.parts -= room.parts;
        free.lds_bytes -= room.lds_bytes;
        Some(unit)
    }

    pub fn give_back(&mut self, unit: usize, room: Room) {
        self.0[unit].parts += room.parts;
        self.0[unit].lds_bytes += room.lds_bytes;
    }
}
