//! The C++ declarations, which the hand-written headers of `include/rocshmem` include.

use super::{NOTICE, doc_comment};
use crate::api::{Function, Row, Section};

pub fn section(section: &Section) -> String {
    // A run-time compiler has no host side.
    let opening = "#pragma once\n\n#ifndef ROCSHMEM_DETAIL_RTC\nnamespace rocshmem {";
    let mut text = format!("// {NOTICE}\n{opening}\n");
    for row in section.rows.iter().filter(|row| !row.functions().is_empty()) {
        text += &format!("\n{}", doc_comment(row.doc));
        let declarations: String = row.functions().iter().map(declaration).collect();
        text += &match row.has_twins() {
            true => format!("#ifndef ROCSHMEM_DETAIL_MERGED_TWINS\n{declarations}#endif\n"),
            false => declarations,
        };
    }
    text += "\n} // namespace rocshmem\n#endif\n";
    if section.rows.iter().any(Row::has_twins) {
        let include = format!("#include \"device/{}.hpp\"", section.name);
        text += &format!("\n#ifdef ROCSHMEM_DETAIL_DEVICE_API\n{include}\n#endif\n");
    }
    text
}

fn declaration(function: &Function) -> String {
    let mut params = Vec::new();
    for param in &function.params {
        let declaration = param.ty.declare(param.name);
        params.push(match param.default {
            Some(default) => format!("{declaration} = {default}"),
            None => declaration,
        });
    }
    let label = match function.params.iter().any(|param| param.ty.differs_on_nvidia()) {
        true => format!(" ROCSHMEM_DETAIL_NVIDIA_SYMBOL({:?})", function.c_name),
        false => String::new(),
    };
    let head = function.result.declare(&function.name);
    let mark = function.successor.map(|name| format!("[[deprecated(\"use {name}\")]]\n"));
    format!("{}{head}({}){label};\n", mark.unwrap_or_default(), params.join(", "))
}
