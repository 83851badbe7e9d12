//! The list from which a test program calls every device function.

use super::NOTICE;
use crate::api;

pub fn header() -> String {
    let mut text = format!("// {NOTICE}\n// CALL(result, name, parameter types...)\n");
    for function in api::device_functions() {
        let types = function.params.iter().map(|param| param.ty.declare(""));
        let types: String = types.map(|ty| format!(", {}", ty.trim_end())).collect();
        let result = function.result.declare("");
        text += &format!("CALL({}, {}{types})\n", result.trim_end(), function.name);
    }
    text
}
