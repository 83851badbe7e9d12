//! The device functions: one line each, in the macros of `detail/wrapper.hpp`.

use super::{NOTICE, counters, doc_comment};
use crate::api::{Function, Section};

/// `None` if the section has no device function.
pub fn section(section: &Section) -> Option<String> {
    let mut text = String::new();
    for row in section.rows {
        let functions = row.device_functions();
        if !functions.is_empty() {
            text += &format!("\n{}", doc_comment(row.doc));
        }
        text.extend(functions.iter().filter_map(|function| wrapper(function, row.has_twins())));
    }
    (!text.is_empty()).then(|| {
        format!(
            "// {NOTICE}\n#pragma once\n\nnamespace rocshmem {{\n{text}\n}} // namespace rocshmem\n"
        )
    })
}

fn wrapper(function: &Function, is_twin: bool) -> Option<String> {
    let Function { name, result, params, .. } = function;
    let body = function.device_body.as_ref()?;
    let is_used = |name| body.split(|c: char| !c.is_alphanumeric() && c != '_').any(|w| w == name);
    let declarations = params.iter().map(|param| {
        let attribute = if is_used(param.name) { "" } else { "[[maybe_unused]] " };
        format!("{attribute}{}", param.ty.declare(param.name))
    });
    let declarations = declarations.collect::<Vec<_>>().join(", ");
    let head = format!("{}, {name}, ({declarations})", result.declare("").trim_end());
    let body = counters::prefix(function) + body;
    let mark = function.successor.map(|it| format!("ROCSHMEM_DETAIL_DEPRECATED(\"use {it}\")\n"));
    let mark = mark.unwrap_or_default();
    Some(if is_twin {
        let args = params.iter().map(|param| param.name).collect::<Vec<_>>().join(", ");
        format!("{mark}ROCSHMEM_DETAIL_TWIN({head}, ({args}), {body})\n")
    } else {
        format!("{mark}ROCSHMEM_DETAIL_DEVICE_ONLY({head}, {body})\n")
    })
}
