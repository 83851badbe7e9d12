//! The CPU and the GPUs, as HSA's agents.

use std::ffi::c_void;
use std::sync::atomic::AtomicU32;

use super::pool::DEVICE_BYTES;
use super::{Answer, Status, Visitor, visit_all};
use crate::gpu::{HOST_ENGINES, SIMDS, WAVES_IN_A_SIMD};
use crate::memory::{Owner, SPACE};
use crate::settings::SETTINGS;
use crate::wave::LANES;

/// `hsa_agent_t`. It means the same in every process.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Agent(pub u64);

impl Agent {
    pub fn of(owner: Owner) -> Agent {
        match owner {
            Owner::Host => Agent(1),
            Owner::Gpu(gpu) => Agent(2 + gpu as u64),
        }
    }

    pub fn owner(self) -> Owner {
        self.gpu().map_or(Owner::Host, Owner::Gpu)
    }

    pub fn gpu(self) -> Option<usize> {
        (self.0 as usize).checked_sub(2)
    }

    /// As in `Region::open_to`.
    pub fn bit(self) -> u8 {
        self.gpu().map_or(0, |gpu| 1 << gpu)
    }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_iterate_agents(visit: Visitor<Agent>, data: *mut c_void) -> Status {
    let gpus = SETTINGS.visible.iter().map(|&gpu| Owner::Gpu(gpu));
    visit_all([Owner::Host].into_iter().chain(gpus).map(Agent::of), visit, data)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_agent_get_info(agent: Agent, key: u32, answer: Answer) -> Status {
    /// HIP writes to them, to flush the path from the host.
    static FLUSH_REGISTERS: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];
    let number = agent.0 as u32;
    match key {
        0 => answer.text(SETTINGS.arch.for_hip().name()),
        4 => answer.give(0u32),                 // the base profile
        6 => answer.give(LANES as u32),         // the width of a wave
        7 => answer.give([1024u16; 3]),         // the largest block, by dimension
        8 => answer.give(1024u32),              // and in all
        9 => answer.give([u32::MAX; 3]),        // the largest grid
        14 => answer.give(1u32 << 17),          // the largest queue
        16 | 0xa004 => answer.give(number - 1), // the node
        17 => answer.give(u32::from(agent.gpu().is_some())),
        18 => answer.give([32u32 << 10, 4 << 20, 0, 0]), // the caches
        20 => answer.give([0u8; 128]),                   // the extensions
        21 | 22 => answer.give(1u16),                    // the version
        0xa000 => answer.give(0x74a1u32),                // the PCI device id
        0xa001 => answer.give(128u32),                   // a cache line
        0xa002 | 0xa014 => answer.give(SETTINGS.units as u32),
        0xa003 | 0xa008 => answer.give(1000u32), // the clocks, in MHz
        0xa006 => answer.give(number << 8),      // the PCI bus
        0xa007 => answer.give(8192u32),          // the width of the memory bus
        0xa009 => answer.text("Simulated GPU"),
        0xa00a => answer.give((SIMDS * WAVES_IN_A_SIMD) as u32),
        0xa00b => answer.give(SIMDS as u32),
        0xa00e => answer.give(FLUSH_REGISTERS.each_ref()),
        0xa00f => answer.give(0u32), // the PCI domain
        0xa010 => answer.give(true), // cooperative launches
        0xa011 => answer.text(&format!("GPU-{number:016x}")),
        0xa012 | 0xa111 => answer.give(1u32), // the revision, and the dies
        0xa013 => answer.give(false),         // the host's access to managed memory
        0xa015 => answer.give(DEVICE_BYTES - agent.gpu().map_or(0, |gpu| SPACE.read().used(gpu))),
        0xa016 => answer.give(100_000_000u64), // the frequency of `s_memrealtime`
        0xa10a => answer.give(HOST_ENGINES as u32),
        0xa112 => answer.give(number), // the driver's id
        0xa113 => answer.give(Agent::of(Owner::Host)),
        0xa114 | 0xa115 => answer.give([0u8; 8]), // flags of memory and of packets
        _ => Status::INVALID_ARGUMENT,
    }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_agent_iterate_isas(_: Agent, visit: Visitor<u64>, data: *mut c_void) -> Status {
    visit(1, data)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_isa_get_info_alt(_isa: u64, key: u32, answer: Answer) -> Status {
    let name = SETTINGS.arch.for_hip().isa_name() + ":sramecc+:xnack-";
    match key {
        0 => answer.give(name.len() as u32 + 1),
        1 => answer.text(&name),
        _ => Status::INVALID_ARGUMENT,
    }
}
