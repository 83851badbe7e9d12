//! Kernels that call every device function, for the test that they all compile and link.

use super::NOTICE;
use crate::api;

/// The AMD back end takes more than linear time in the number of a kernel's callees.
const CALLS_PER_KERNEL: usize = 32;

pub fn header() -> String {
    let calls = api::device_functions().map(|function| {
        let args = function.params.iter().map(|param| param.ty.declare(""));
        let args: Vec<_> = args.map(|ty| format!("Any<{}>{{}}", ty.trim_end())).collect();
        format!("  {}({});\n", function.name, args.join(", "))
    });
    let mut text = format!("// {NOTICE}\n#pragma once\n\ntemplate <typename T> using Any = T;\n");
    for (index, calls) in calls.collect::<Vec<_>>().chunks(CALLS_PER_KERNEL).enumerate() {
        text += &format!("\n__global__ void calls_{index}() {{\n{}}}\n", calls.concat());
    }
    text
}
