//! Sets `cfg(loom)` for this crate alone, so that the rest of the workspace is not rebuilt.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cfg=loom");
}
