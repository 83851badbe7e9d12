//! The rows of `rocshmem_dump_stats`, as device code names them.

use super::NOTICE;
use crate::api::Function;

#[path = "../../../src/ops/counter.rs"]
mod table;

pub fn header() -> String {
    let rows: String = table::ROWS.iter().map(|(name, _)| format!("  {name},\n")).collect();
    format!(
        "// {NOTICE}\n#pragma once\n\nnamespace rocshmem::detail {{\n\n\
         enum class Counter {{\n{rows}}};\n\n}} // namespace rocshmem::detail\n"
    )
}

/// What counts a call of `function`, up to the comma before its body. Empty if it has no row.
pub fn prefix(function: &Function) -> String {
    let name = &function.name;
    let Some(row) = table::row_of(name) else { return String::new() };
    let scopes = [("_wg", "Block"), ("_wave", "Wave")];
    let scope = scopes.iter().find(|(word, _)| name.contains(word)).map_or("Thread", |s| s.1);
    let takes_ctx = function.params.first().is_some_and(|param| param.name == "ctx");
    let ctx = if takes_ctx { "ctx" } else { "ROCSHMEM_CTX_DEFAULT" };
    format!("ROCSHMEM_DETAIL_COUNT({scope}, {ctx}, {}), ", table::ROWS[row].0)
}
