//! A wave's MODE register, which says how floats are rounded.

use crate::fault::Fault;

const SINGLE_DENORMALS: u32 = 3 << 4;

/// What HIP compiles for: rounding to nearest, all denormals, `DX10_CLAMP` and `IEEE`.
const USUAL: u32 = 0x3f0;

/// The fields that must be as in `USUAL`, and what a change of each is called.
const FIXED: [(u32, &str); 5] = [
    (0xf, "a change of the rounding mode"),
    (3 << 6, "flushing the denormals of halves and doubles"),
    (1 << 8, "a mode without DX10_CLAMP"),
    (1 << 9, "a mode without IEEE"),
    (!0x3ff, "a mode with traps, VSKIP or FP16_OVFL"),
];

#[derive(Clone, Copy)]
pub struct Mode(u32);

impl Mode {
    pub fn new(bits: u32) -> Result<Mode, Fault> {
        let changed = FIXED.iter().find(|(field, _)| (bits ^ USUAL) & field != 0);
        let what = match (changed, bits & SINGLE_DENORMALS) {
            (Some((_, what)), _) => what,
            (None, 0 | SINGLE_DENORMALS) => return Ok(Mode(bits)),
            (None, _) => "flushing only the sources or only the results",
        };
        Err(Fault::Unsupported(what.into()))
    }

    /// From `COMPUTE_PGM_RSRC1` in a kernel's descriptor.
    pub fn of_kernel(resources: u32) -> Result<Mode, Fault> {
        let moved = |from: u32, to: u32| (resources >> from & 1) << to;
        Mode::new(resources >> 12 & 0xff | moved(21, 8) | moved(23, 9) | moved(26, 23))
    }

    pub fn bits(self) -> u32 {
        self.0
    }

    /// Whether denormal sources and results of type `f32` count as 0.
    pub fn flushes(self) -> bool {
        self.0 & SINGLE_DENORMALS == 0
    }
}
