//! The headers that cbindgen makes from Rust source.

use anyhow::{Context, Result, anyhow};
use cbindgen::ir::{GenericArgument, Type};
use cbindgen::{Bindings, Builder, Config, DocumentationStyle, Language};

use super::NOTICE;

/// `rocshmem.h`, from `src/capi` and nothing else.
pub fn c_header() -> Result<Bindings> {
    c_bindings(&["src/capi/mod.rs"], |_| {})
}

/// `rocshmemx.h`. It uses none of upstream's names, so it goes with the C++ header too.
pub fn extension_header() -> Result<Bindings> {
    c_bindings(&["src/capi/report.rs", "src/capi/extension/mod.rs"], |config| {
        let about = "\n/* The calls that rocshmem-rs adds to rocSHMEM, for C and C++. */";
        (config.after_includes, config.trailer) = (Some(about.into()), None);
        config.includes = vec!["gpu_handles.h".into()];
    })
}

fn c_bindings(sources: &[&str], adjust: impl FnOnce(&mut Config)) -> Result<Bindings> {
    let root = crate::root();
    let mut config = Config::from_file(root.join("cbindgen.toml")).map_err(|text| anyhow!(text))?;
    config.header = Some(format!("/* {NOTICE} */"));
    adjust(&mut config);
    let add = |builder: Builder, source: &&str| builder.with_src(root.join(source));
    let bindings = sources.iter().fold(Builder::new().with_config(config), add).generate();
    let mut bindings = bindings.with_context(|| format!("reading {sources:?}"))?;
    // The C layer's own constants stay out of the program's namespace.
    bindings.constants.retain(|constant| constant.export_name.starts_with("ROCSHMEM"));
    let parameters = bindings.functions.iter_mut().flat_map(|function| &mut function.args);
    parameters.for_each(|parameter| spell_as_pointer(&mut parameter.ty));
    Ok(bindings)
}

/// C sees the types of `src/capi/pointer.rs` as plain pointers.
fn spell_as_pointer(ty: &mut Type) {
    if let Type::Path(path) = ty
        && let "ConstPointer" | "MutPointer" | "Input" | "Output" = path.name()
        && let [GenericArgument::Type(pointee)] = path.generics()
    {
        let (pointee, is_const) = (Box::new(pointee.clone()), path.name() == "ConstPointer");
        *ty = Type::Ptr { ty: pointee, is_const, is_nullable: true, is_ref: false };
    }
}

/// What the host and the kernels agree on, from `src/abi`.
pub fn device_abi() -> Result<String> {
    let (sh, folder) = (crate::shell()?, crate::root().join("src/abi"));
    let files = sh.read_dir(&folder)?;
    let source: String = files.iter().map(|file| sh.read_file(file)).collect::<Result<_, _>>()?;
    let layout = source
        .lines()
        .find_map(|line| line.strip_prefix("pub const DEVICE_LAYOUT: u32 = ")?.strip_suffix(';'));
    let layout = layout.context("src/abi/mod.rs has no DEVICE_LAYOUT")?;
    let mut config = Config {
        language: Language::Cxx,
        header: Some(format!("// {NOTICE}")),
        after_includes: Some(layout_namespace(layout)),
        pragma_once: true,
        no_includes: true,
        includes: vec!["../platform/integers.hpp".into()],
        namespaces: Some(vec!["rocshmem".into(), "detail".into()]),
        documentation_style: DocumentationStyle::Cxx,
        ..Config::default()
    };
    // Unless told, cbindgen emits only the types that some exported function uses.
    config.export.include = source.lines().filter_map(public_type).collect();
    let bindings = Builder::new().with_config(config).with_src(folder.join("mod.rs")).generate();
    render(&bindings.context("reading src/abi")?)
}

fn layout_namespace(layout: &str) -> String {
    format!(
        "
// The linker keeps one copy of each inline function, and may be given objects that older headers
// built. So the namespace of device code changes with `DEVICE_LAYOUT`.
#define ROCSHMEM_LAYOUT layout{layout}
namespace rocshmem::detail {{
namespace ROCSHMEM_LAYOUT {{}}
using namespace ROCSHMEM_LAYOUT;
}}"
    )
}

fn public_type(line: &str) -> Option<String> {
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["pub", "struct" | "enum" | "union" | "type", name, ..] => Some(name.into()),
        _ => None,
    }
}

pub fn render(bindings: &Bindings) -> Result<String> {
    let mut text = Vec::new();
    bindings.write(&mut text);
    Ok(String::from_utf8(text)?.trim_end().to_owned() + "\n")
}

#[cfg(test)]
mod tests {
    /// `DEVICE_LAYOUT`, and the fingerprint of what it stands for.
    const RECORDED: (u32, u64) = (4, 0xfc8e_23f1_2f88_54db);

    /// FNV-1a of the declarations, whatever their comments, spacing and order.
    fn fingerprint(headers: &str) -> u64 {
        let code = |line: &str| line.split("//").next().unwrap_or_default().replace(' ', "");
        let code: String = headers.lines().map(|line| code(line) + "\n").collect();
        let mut declarations = Vec::new();
        let mut lines = code.lines();
        while let Some(line) = lines.next() {
            if line.starts_with("constexpr") {
                declarations.push(line.to_owned());
            } else if ["struct", "union", "enum"].iter().any(|kind| line.starts_with(kind)) {
                let body = lines.by_ref().take_while(|&line| line != "};");
                declarations.push([line].into_iter().chain(body).collect());
            }
        }
        declarations.sort();
        let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        declarations.concat().bytes().fold(0xcbf2_9ce4_8422_2325, mix)
    }

    fn headers() -> String {
        super::device_abi().unwrap() + &crate::generate::counters::header()
    }

    #[test]
    fn the_layout_rises_with_any_change_to_what_kernels_share() {
        let (headers, (layout, recorded)) = (headers(), RECORDED);
        let found = fingerprint(&headers);
        assert!(
            found == recorded && headers.contains(&format!(" DEVICE_LAYOUT = {layout};")),
            "src/abi or the rows of the counters differ from layout {layout}, which programs have \
             compiled in. Unless only names have changed, raise DEVICE_LAYOUT in src/abi/mod.rs. \
             Then record the layout and its fingerprint, now {found:#x}, in {}",
            file!()
        );
    }

    #[test]
    fn the_fingerprint_follows_code_and_not_comments() {
        let headers = headers();
        let after = |from, to| fingerprint(&headers.replacen(from, to, 1));
        let before = fingerprint(&headers);
        assert_ne!(after("uint32_t died;", "uint64_t died;"), before);
        assert_ne!(after("RING_SLOTS = ", "RING_SLOTS = 1"), before);
        assert_ne!(after("  Swap,\n  CompareSwap,", "  CompareSwap,\n  Swap,"), before);
        assert_ne!(after("  Put,\n", ""), before);
        assert_eq!(after("  /// ", "  /// More.\n  /// "), before);
    }
}
