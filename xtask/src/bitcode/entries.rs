//! The C names of the bitcode: one line each, in the macro of `device/bitcode/library.hip`.

use crate::api::{self, Function, Param};

/// Of the functions that take a context, these have a C name too.
const WITH_CONTEXT: [&str; 2] = ["rocshmem_ctx_alltoallmem_wg", "rocshmem_ctx_broadcastmem_wg"];

pub fn header() -> String {
    api::device_functions().filter_map(|function| entry(&function)).collect()
}

fn entry(Function { name, result, params, .. }: &Function) -> Option<String> {
    let declare = |params: &[Param]| {
        params.iter().map(|param| param.ty.declare(param.name)).collect::<Vec<_>>().join(", ")
    };
    let pass = |params: &[Param]| params.iter().map(|it| it.name).collect::<Vec<_>>().join(", ");
    let call = |arguments: String| format!("rocshmem::{name}({arguments})");
    let without_ctx = name.replace("rocshmem_ctx_", "rocshmem_");

    let (c_name, declarations, body) = if name == "rocshmem_fence" && !params.is_empty() {
        ("rocshmem_fence_pe", declare(params), call(pass(params)))
    } else if without_ctx == *name || WITH_CONTEXT.contains(&name.as_str()) {
        (name.as_str(), declare(params), call(pass(params)))
    } else if name.ends_with("_reduce_wg") {
        // The team is a number here, and only the world has one.
        let rest = &params[2..];
        let reduce = call(format!("ROCSHMEM_CTX_DEFAULT, ROCSHMEM_TEAM_WORLD, {}", pass(rest)));
        let body = format!("team == 0 ? {reduce} : int{{ROCSHMEM_ERROR}}");
        (without_ctx.as_str(), format!("int team, {}", declare(rest)), body)
    } else {
        return None;
    };
    Some(format!("ENTRY {}({declarations}) {{ return {body}; }}\n", result.declare(c_name)))
}
