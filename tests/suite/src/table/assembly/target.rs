//! How each AMD target spells ordering at system scope, after LLVM's AMDGPU memory model.

use super::listing::Instruction;

/// An opcode, and operands that it must have.
pub type Pattern = &'static str;

pub struct Target {
    pub name: &'static str,
    /// Writes this wave's stores back, then waits for that.
    pub release: &'static [Pattern],
    /// Waits for a load, then drops what the caches hold.
    pub acquire: &'static [Pattern],
    pub barrier: Pattern,
    /// Data stores can have `store_scope`, after which the wait of `release` alone publishes them.
    pub writes_through: bool,
    /// The operands that give a load, a store and an atomic system scope.
    pub load_scope: &'static str,
    pub store_scope: &'static str,
    pub atomic_scope: &'static str,
}

const GFX90A: Target = Target {
    name: "gfx90a",
    release: &["buffer_wbl2", "s_waitcnt vmcnt(0)"],
    acquire: &["s_waitcnt vmcnt(0)", "buffer_invl2", "buffer_wbinvl1_vol"],
    barrier: "s_barrier",
    writes_through: false,
    load_scope: "glc",
    store_scope: "",
    atomic_scope: "",
};

pub const GFX950: Target = Target {
    name: "gfx950",
    release: &["buffer_wbl2 sc0 sc1", "s_waitcnt vmcnt(0)"],
    acquire: &["s_waitcnt vmcnt(0)", "buffer_inv sc0 sc1"],
    barrier: "s_barrier",
    writes_through: false,
    load_scope: "sc0 sc1",
    store_scope: "sc0 sc1",
    // On an atomic, sc0 only asks for the old value.
    atomic_scope: "sc1",
};

pub const GFX942: Target = Target { name: "gfx942", writes_through: true, ..GFX950 };

const GFX1100: Target = Target {
    name: "gfx1100",
    release: &["s_waitcnt_vscnt null 0x0"],
    acquire: &["s_waitcnt vmcnt(0)", "buffer_gl1_inv", "buffer_gl0_inv"],
    ..GFX90A
};

const GFX1201: Target = Target {
    name: "gfx1201",
    release: &["global_wb scope:SCOPE_SYS", "s_wait_storecnt 0x0"],
    acquire: &["s_wait_loadcnt 0x0", "global_inv scope:SCOPE_SYS"],
    barrier: "s_barrier_wait",
    writes_through: false,
    load_scope: "scope:SCOPE_SYS",
    store_scope: "scope:SCOPE_SYS",
    atomic_scope: "scope:SCOPE_SYS",
};

pub static TARGETS: [Target; 5] = [GFX90A, GFX942, GFX950, GFX1100, GFX1201];

pub fn matches(instruction: &Instruction, pattern: Pattern) -> bool {
    let (opcode, operands) = pattern.split_once(' ').unwrap_or((pattern, ""));
    // gfx12 can wait for local memory in the same instruction.
    instruction.opcode.trim_end_matches("_dscnt") == opcode && has_all(instruction, operands)
}

pub fn has_all(instruction: &Instruction, operands: &str) -> bool {
    operands.split_whitespace().all(|operand| instruction.has(operand))
}
