//! The headers, under upstream's names, and the literals of `rocshmem_config.h`.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{Names, Table, compiler, headers, source};
use crate::compile::files_in;
use crate::process::{Scratch, clean_command, output_of};
use crate::program::STRICT_C;
use crate::settings::settings;

const UPSTREAM_HEADERS: &str = "api_trace.h comm_options.hpp qp_introspect.hpp rocshmem.hpp \
    rocshmem_AMO.hpp rocshmem_COLL.hpp rocshmem_P2P_SYNC.hpp rocshmem_RMA.hpp rocshmem_RMA_X.hpp \
    rocshmem_SIG_OP.hpp rocshmem_TILE.hpp rocshmem_TILE_impl.hpp rocshmem_common.hpp \
    rocshmem_config.h rocshmem_debug.hpp rocshmem_device.hpp rocshmem_mpi.hpp";

pub fn add(table: &mut Table) {
    table.test("packaging::each_header_compiles_alone", each_header_compiles_alone);
    table.test("packaging::upstream_headers::cxx", || upstream_headers(|| Command::new("c++")));
    table.test("packaging::upstream_headers::hip", || upstream_headers(hipcc));
    table.test("packaging::deprecated_calls_warn", deprecated_calls_warn);
    table.test("packaging::options_and_debug_headers", options_and_debug_headers);
    table.test("packaging::config_describes_the_install", config_describes_the_install);
}

fn each_header_compiles_alone() -> Result<()> {
    // No include path is given, since clients use either `include` or `include/rocshmem`.
    let compile = |compiler: &str, flags: &[&str], header: &Path| {
        let mut command = Command::new(compiler);
        command.args(flags).args(["-fsyntax-only", "-include"]).arg(header);
        output_of(command.arg(settings().source("programs/empty.c"))).map(drop)
    };
    let cxx = |standard| [standard, "-pedantic", "-Wall", "-Wextra", "-Werror", "-xc++"];
    for header in files_in(&headers(), &["h"])? {
        compile("cc", &STRICT_C, &header)?;
    }
    for header in files_in(&headers(), &["h", "hpp"])? {
        compile("c++", &cxx("-std=c++17"), &header)?;
    }
    compile("c++", &cxx("-std=c++20"), &headers().join("rocshmem.hpp"))
}

fn hipcc() -> Command {
    let mut command = Command::new(settings().hipcc());
    command.args(["-xhip", "--offload-arch=gfx942", "-Wno-unused-command-line-argument"]);
    command
}

/// One standard from each include root, and in opposite orders.
fn upstream_headers(compiler: fn() -> Command) -> Result<()> {
    let scratch = Scratch::new()?;
    let mut names: Vec<_> = UPSTREAM_HEADERS.split_whitespace().collect();
    let roots = [(settings().prefix.join("include"), "rocshmem/"), (headers(), "")];
    for ((root, folder), standard) in roots.into_iter().zip(["-std=c++17", "-std=c++20"]) {
        let lines: Vec<_> =
            names.iter().map(|name| format!("#include <{folder}{name}>\n")).collect();
        let unit = scratch.path.join("unit.cpp");
        fs::write(&unit, lines.concat())?;
        let flags = [standard, "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-I"];
        output_of(compiler().args(flags).arg(root).arg(unit))?;
        names.reverse();
    }
    Ok(())
}

fn deprecated_calls_warn() -> Result<()> {
    let mut command = Command::new(&settings().clang);
    command.args(["-xhip", "--offload-arch=gfx942", "-nogpuinc", "-nogpulib", "-std=c++17"]);
    command.args(["--cuda-host-only", "-fsyntax-only", "-I"]).arg(headers());
    let output = command.arg(source("deprecated.hip")).output()?;
    let said = String::from_utf8(output.stderr)?;
    let warned =
        said.lines().filter_map(|line| line.split_once("warning: '")?.1.split('\'').next());
    let warned: Vec<_> = warned.map(|name| name.trim_start_matches("rocshmem_")).collect();
    let wanted = "query_tdm_lds_bytes signal_fetch_wave signal_fetch_wg set_tdm_lds \
                  query_tdm_lds_bytes";
    ensure!(output.status.success() && warned.join(" ") == wanted, "clang said:\n{said}");
    Ok(())
}

fn options_and_debug_headers() -> Result<()> {
    let scratch = Scratch::new()?;
    let program = scratch.path.join("options");
    output_of(compiler("c++").arg(source("options.cpp")).arg("-o").arg(&program))?;
    let errors = String::from_utf8(clean_command(program).output()?.stderr)?;
    let said = |call| errors.lines().any(|line| line.starts_with(call) && line.contains("PE 5"));
    ensure!(said("debug_print_cq") && said("debug_print_sq"), "it printed {errors:?}");

    let mut twice = compiler("c++");
    twice.args(["-DONE_OPTION_TWICE", "-fsyntax-only"]).arg(source("options.cpp"));
    let error = output_of(&mut twice).err().context("an option was taken twice")?;
    ensure!(error.to_string().contains("at most once"), "{error}");
    Ok(())
}

/// A string macro, read as clients' build scripts do.
pub fn literal(prefix: &Path, name: &str) -> Result<String> {
    let text = fs::read_to_string(prefix.join("include/rocshmem/rocshmem_config.h"))?;
    let start = format!("#define {name} \"");
    let value = text.lines().find_map(|line| line.strip_prefix(&start)?.strip_suffix('"'));
    Ok(value.with_context(|| format!("{name} is not a string literal"))?.into())
}

fn config_describes_the_install() -> Result<()> {
    let prefix = &settings().prefix;
    let targets = |text: String| -> Names {
        text.split_whitespace().filter(|word| word.starts_with("gfx")).map(Into::into).collect()
    };
    let manifest = fs::read_to_string(prefix.join("share/rocshmem/manifest"))?;
    let built = targets(manifest.replace("lib/librocshmem_device_", "").replace(".bc", ""));
    ensure!(!built.is_empty(), "the install has no bitcode");
    for name in ["ROCSHMEM_OFFLOAD_TARGETS", "ROCSHMEMX_KERNEL_TARGETS"] {
        let listed = targets(literal(prefix, name)?);
        ensure!(listed == built, "{name} lists {listed:?}, and the bitcode is for {built:?}");
    }
    let version = literal(prefix, "ROCSHMEM_VERSION")?;
    let library = prefix.join(format!("lib/librocshmem.so.{version}"));
    ensure!(library.exists(), "the version is {version}, but there is no {}", library.display());
    Ok(())
}
