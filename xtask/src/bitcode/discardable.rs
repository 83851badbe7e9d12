//! Lets a client's compiler drop the functions that nothing calls, as in ROCm's device libraries.
//!
//! RCCL's device linker compiles the whole file, as does a link of relocatable code. Each of its
//! thousands of entries would otherwise inline half a megabyte. Clang emits no unused function that
//! may be dropped, so this marks them in its output.

pub fn rewrite(ir: &str) -> String {
    ir.lines().map(|line| mark(line).unwrap_or_else(|| format!("{line}\n"))).collect()
}

/// A linker would still export a function whose address matters.
fn mark(line: &str) -> Option<String> {
    let is_external =
        |rest: &&str| !["linkonce", "internal", "weak"].iter().any(|it| rest.starts_with(it));
    let (head, attributes) = line.strip_prefix("define ").filter(is_external)?.rsplit_once(" #")?;
    Some(format!("define linkonce_odr {head} unnamed_addr #{attributes}\n"))
}

#[test]
fn only_external_functions_change() {
    let others = "define internal void @b() #0 {\ndefine linkonce_odr void @c() #0 {\n\
                  declare void @d() #1\n";
    let marked = format!("define linkonce_odr i32 @a(ptr %0) unnamed_addr #0 {{\n{others}");
    assert_eq!(rewrite(&format!("define i32 @a(ptr %0) #0 {{\n{others}")), marked);
}
