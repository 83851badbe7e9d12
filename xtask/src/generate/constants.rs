//! The constants of `src/capi/types.rs` in the forms that C++ programs expect.

use super::{NOTICE, doc_comment};

/// Names that programs may test with the preprocessor.
const MACROS: [&str; 4] = ["MAJOR_VERSION", "MINOR_VERSION", "MAX_NAME_LEN", "UNIQUE_ID_BYTES"];

/// Each enum, with the first and last of its run of constants.
const ENUMS: [(&str, &str, &str); 6] = [
    ("ROCSHMEM_STATUS", "SUCCESS", "ERROR"),
    ("ROCSHMEM_OP", "SUM", "REPLACE"),
    ("ROCSHMEM_SIGNAL_OPS", "SIGNAL_SET", "SIGNAL_ADD"),
    ("rocshmem_cmps", "CMP_EQ", "CMP_LE"),
    ("rocshmem_thread_ops", "THREAD_SINGLE", "THREAD_MULTIPLE"),
    ("rocshmem_team_configs", "TEAM_DEFAULT_CONFIGS", "TEAM_NUM_CONTEXTS"),
];

struct Constant<'a> {
    doc: String,
    /// Without `ROCSHMEM_`.
    name: &'a str,
    ty: &'a str,
    value: &'a str,
}

pub fn header(types_rs: &str) -> String {
    let mut macros = String::new();
    let mut items = String::new();
    let mut last_of_enum = None;
    for Constant { doc, name, ty, value } in parse(types_rs) {
        let doc = doc_comment(&doc);
        if let Some((enum_name, _, last)) = ENUMS.iter().find(|(_, first, _)| *first == name) {
            items += &format!("\nenum {enum_name} {{\n");
            last_of_enum = Some(*last);
        }
        if let Some(last) = last_of_enum {
            items.extend(doc.lines().map(|line| format!("  {line}\n")));
            items += &format!("  ROCSHMEM_{name} = {value},\n");
            if name == last {
                items += "};\n";
                last_of_enum = None;
            }
        } else if MACROS.contains(&name) {
            macros += &format!("\n{doc}#define ROCSHMEM_{name} {value}\n");
        } else {
            items += &format!("\n{doc}constexpr {} ROCSHMEM_{name} = {value};\n", cpp_type(ty));
        }
    }
    format!(
        "// {NOTICE}\n#pragma once\n{macros}\n\
         namespace rocshmem {{\n{items}\n}} // namespace rocshmem\n"
    )
}

fn parse(source: &str) -> Vec<Constant<'_>> {
    let mut constants = Vec::new();
    let mut doc = String::new();
    for line in source.lines() {
        if let Some(text) = line.strip_prefix("///") {
            doc += text;
        } else {
            constants.extend(parse_line(line, std::mem::take(&mut doc)));
        }
    }
    constants
}

fn parse_line(line: &str, doc: String) -> Option<Constant<'_>> {
    let (name, rest) = line.strip_prefix("pub const ROCSHMEM_")?.split_once(": ")?;
    let (ty, value) = rest.strip_suffix(';')?.split_once(" = ")?;
    Some(Constant { doc, name, ty, value })
}

fn cpp_type(rust: &str) -> &'static str {
    match rust {
        "c_int" => "int",
        "c_uint" => "unsigned int",
        "usize" => "size_t",
        _ => panic!("a constant of the C interface has the unexpected type `{rust}`"),
    }
}
