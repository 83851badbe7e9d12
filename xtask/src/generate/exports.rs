//! The Rust exports: a mangled name for every function, and a C name for each typed one.

use super::{NOTICE, doc_comment};
use crate::api::{Function, SECTIONS, Section};

const IMPORTS: &str = "use crate::capi::{self, types::*};\nuse std::ffi::*;\n";

const LINTS: &str = "\
// Every body is one call with the caller's own arguments, so the callee's contract is its own.
#![allow(unsafe_op_in_unsafe_fn, clippy::missing_safety_doc)]
#![allow(non_snake_case, unused_imports, clippy::too_many_arguments)]
";

/// Each file of `src/capi/generated`, by its path there.
pub fn modules() -> Vec<(String, String)> {
    let mut files = Vec::new();
    let mut root = format!("// {NOTICE}\n\n{LINTS}\n/// cbindgen:ignore\nmod mangled;\n\n");
    let mut mangled_root = format!("// {NOTICE}\n\n");
    for section in SECTIONS {
        let name = section.name;
        let declaration = format!("#[rustfmt::skip]\nmod {name};\n");
        if let Some(text) = c_exports(section) {
            files.push((format!("{name}.rs"), text));
            root += &declaration;
        }
        files.push((format!("mangled/{name}.rs"), mangled_exports(section)));
        mangled_root += &declaration;
    }
    files.push(("mod.rs".into(), root));
    files.push(("mangled/mod.rs".into(), mangled_root));
    files
}

fn c_exports(section: &Section) -> Option<String> {
    let mut text = String::new();
    for row in section.rows {
        let mut functions = row.functions();
        functions.retain(|function| function.core.is_some());
        if !functions.is_empty() {
            // cbindgen keeps this order, so in the header one comment opens each family.
            text += &format!("\n/// `{}`\n///\n{}", row.c_name(), doc_comment(row.doc));
        }
        text.extend(functions.iter().map(|function| export("no_mangle", function)));
    }
    (!text.is_empty()).then(|| format!("// {NOTICE}\n\n{IMPORTS}{text}"))
}

fn mangled_exports(section: &Section) -> String {
    let mut text = format!("// {NOTICE}\n\n{IMPORTS}\n");
    for function in section.rows.iter().flat_map(|row| row.functions()) {
        text += &export(&format!("export_name = {:?}", function.symbol()), &function);
    }
    text
}

fn export(attribute: &str, function: &Function) -> String {
    let params = function.params.iter();
    let params: Vec<_> =
        params.map(|param| format!("{}: {}", param.name, param.ty.rust())).collect();
    let result = match function.result.is_void() {
        true => String::new(),
        false => format!(" -> {}", function.result.rust()),
    };
    format!(
        "#[unsafe({attribute})] pub unsafe extern \"C\" fn {}({}){result} {{ {} }}\n",
        function.c_name,
        params.join(", "),
        body(function)
    )
}

/// Both exports of a typed function call the core, so neither depends on the other's symbol.
fn body(function: &Function) -> String {
    let Some(core) = &function.core else {
        let args: Vec<_> = function.params.iter().map(|param| param.name).collect();
        return format!("capi::{}({})", function.c_name, args.join(", "));
    };
    let mut args = vec![format!("{:?}", function.c_name)];
    args.extend(core.reduce_op.map(|op| format!("capi::ReduceOp::{op}")));
    args.extend(core.default_ctx.then(|| "capi::DEFAULT_CTX".into()));
    args.extend(function.params.iter().map(|param| match param.ty.is_untyped() {
        true => format!("{}.cast::<u8>()", param.name),
        false => param.name.into(),
    }));
    format!("capi::{}({})", core.path, args.join(", "))
}
