//! The API table: every function of rocSHMEM, written once.
//!
//! A [`Row`] is a C++ prototype whose name may hold placeholders, and [`Row::functions`] expands
//! it. The emitters in `generate` see only the resulting [`Function`]s, so another dimension of
//! the interface is another placeholder or attribute here.

mod device;
mod device_collective;
mod mangle;
mod row;
mod typed;
mod types;
mod untyped;

pub use row::Row;
pub use types::Type;

/// Rows that share a generated header and a generated Rust module.
pub struct Section {
    pub name: &'static str,
    pub rows: &'static [Row],
}

/// The host functions, some of which have device twins.
pub const SECTIONS: &[Section] = &[
    untyped::SETUP,
    untyped::MEMORY,
    untyped::TEAM,
    untyped::ORDERING,
    untyped::STREAM,
    untyped::SIGNAL,
    untyped::LDS,
    untyped::QUEUE_PAIR,
    typed::RMA,
    typed::ATOMIC,
    typed::WAIT,
    typed::BROADCAST,
    typed::REDUCE,
];

/// The functions that only kernels can call, less the tile templates.
pub const DEVICE_SECTIONS: &[Section] = &[
    device::CONTEXT,
    device::COMPLETION,
    device::GROUP_RMA,
    device::PUT_SIGNAL,
    device_collective::BARRIER,
    device_collective::COLLECTIVE,
];

/// Every function that a kernel can call, less the tile templates.
pub fn device_functions() -> impl Iterator<Item = Function> {
    let rows = SECTIONS.iter().chain(DEVICE_SECTIONS).flat_map(|section| section.rows);
    rows.flat_map(Row::device_functions)
}

/// One overload in `namespace rocshmem`.
pub struct Function {
    pub name: String,
    pub c_name: String,
    pub result: Type,
    pub params: Vec<Param>,
    /// `None` if the function is hand-written under its C name.
    pub core: Option<Core>,
    /// What it does in a kernel: a C++ expression in `rocshmem::detail`.
    pub device_body: Option<String>,
    /// What to call instead, if it is marked as deprecated.
    pub successor: Option<&'static str>,
}

pub struct Param {
    pub name: &'static str,
    pub ty: Type,
    /// The C++ default argument.
    pub default: Option<&'static str>,
}

/// The generic Rust function that does the work of a typed one.
pub struct Core {
    /// Relative to `crate::capi`.
    pub path: &'static str,
    /// The variant of `ReduceOp` to pass, for a reduction.
    pub reduce_op: Option<&'static str>,
    /// Whether the core wants a context that the function does not take.
    pub default_ctx: bool,
}

impl Function {
    /// The function's C++ symbol on HIP's AMD platform.
    pub fn symbol(&self) -> String {
        mangle::function(&self.name, self.params.iter().map(|param| param.ty.abi()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    fn functions() -> Vec<Function> {
        let rows = SECTIONS.iter().flat_map(|section| section.rows);
        rows.flat_map(Row::functions).collect()
    }

    #[test]
    fn every_function_has_two_names_of_its_own() {
        let mut names = HashSet::new();
        for function in functions() {
            for name in [function.symbol(), function.c_name] {
                assert!(names.insert(name.clone()), "{name} is taken twice");
            }
        }
    }

    /// cbindgen passes over an export that it cannot read, such as one made by a macro.
    #[test]
    fn the_c_header_declares_every_function() {
        let header = include_str!("../../../include/rocshmem/rocshmem.h");
        let heads = header.lines().filter_map(|line| line.split_once('('));
        let declared: HashSet<_> =
            heads.filter_map(|(head, _)| head.rsplit([' ', '*']).next()).collect();
        for Function { c_name, .. } in functions() {
            assert!(declared.contains(&*c_name), "rocshmem.h lacks {c_name}");
        }
    }

    /// One symbol for each rule of the mangler, as g++ writes it.
    #[test]
    fn symbols_match_the_compiler() {
        let symbols: HashSet<_> = functions().iter().map(Function::symbol).collect();
        for known in [
            "_ZN8rocshmem13rocshmem_initEv",
            "_ZN8rocshmem13rocshmem_initEP19ompi_communicator_t",
            "_ZN8rocshmem12rocshmem_ptrEPKvi",
            "_ZN8rocshmem19rocshmem_ctx_createElPNS_12rocshmem_ctxE",
            "_ZN8rocshmem21rocshmem_get_uniqueidEPSt5arrayIhLm128EE",
            "_ZN8rocshmem22rocshmem_team_split_2dEPmiPKNS_22rocshmem_team_config_tElPS0_S3_lS4_",
            "_ZN8rocshmem15rocshmem_half_pEP6__halfS0_i",
            "_ZN8rocshmem21rocshmem_bfloat16_putEP14__hip_bfloat16PKS0_mi",
            "_ZN8rocshmem38rocshmem_uint64_wait_until_some_vectorEPmmS0_PKiiS0_",
            "_ZN8rocshmem28rocshmem_ctx_long_sum_to_allENS_12rocshmem_ctxEPlPKliiiiS1_S1_",
        ] {
            assert!(symbols.contains(known), "no function mangles to {known}");
        }
    }
}
