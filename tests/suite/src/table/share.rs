//! Which job sizes each main group has on the simulator, which is too slow for all of them.

use crate::platform::Platform;
use crate::settings::settings;

/// Each kind of call meets 2, 3 and 8 PEs. Groups that are not listed have 3.
const ON_THE_SIMULATOR: &[(&str, &[usize])] = &[
    ("atomic", &[8]),
    ("wait", &[2]),
    ("collective", &[2]),
    ("threads", &[2]),
    ("team", &[8]),
    ("stream", &[2]),
    ("stream_collective", &[3, 8]),
    ("graph", &[2, 3, 8]),
    ("device::query", &[8]),
    ("device::rma", &[2]),
    ("device::wait", &[2]),
    ("device::barrier", &[2, 8]),
    ("device::reduce", &[2]),
    ("device::sums", &[3, 8]),
    ("device::tile", &[2]),
    ("device::stress_thread", &[2]),
    ("device::stress_blocks", &[2]),
    ("examples::stencil", &[8]),
    ("examples::experts", &[3, 8]),
];

/// Whether the test called `name` runs on `pes` PEs. Sizes that the user chose are not shared out.
pub fn has(platform: Platform, name: &str, pes: usize) -> bool {
    let row = ON_THE_SIMULATOR.iter().find(|row| row.0 == name);
    !is_shared(platform) || row.map_or(pes == 3, |row| row.1.contains(&pes))
}

pub fn is_shared(platform: Platform) -> bool {
    platform == Platform::Sim && !settings().pes_were_chosen
}
