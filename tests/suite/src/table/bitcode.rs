//! The bitcode libraries: their names, and what a client's compiler makes of them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::Table;
use crate::compile::{files_in, make};
use crate::process::output_of;
use crate::settings::settings;

const UNTARGETED: &str = "librocshmem_device.bc";

/// The C names that no C++ function without a context has. Braces list alternatives.
const OWN_NAMES: &str = "fence_pe ctx_{alltoall,broadcast}mem_wg \
    {short,int,long,longlong,float,double}_{sum,min,max,prod}_reduce_wg \
    ctx_tile_{put,get}{,_wave,_wg} tile_collective_wait \
    tile_{allgather,broadcast,sum_reduce,min_reduce,max_reduce}{,_wave,_wg}";

const TRITON_DISTRIBUTED_NAMES: &str = "set_ctx set_rocshmem_ctx \
    {my_pe,n_pes,ptr,int_p,ulong_wait_until,ulong_put_signal,fence,fence_wave}_wrapper \
    {putmem,getmem,putmem_signal}{,_nbi}{,_wave,_wg}_wrapper barrier_all{,_wave,_wg}_wrapper";

pub fn add(table: &mut Table) {
    table.test("bitcode::every_name_is_defined", every_name_is_defined);
    for client in ["triton", "collectives"] {
        table.test(format!("bitcode::links::{client}"), move || {
            libraries()?.iter().try_for_each(|(file, target)| links(client, file, target))
        });
    }
    table.test("bitcode::links::triton_distributed", || {
        links("triton_distributed", UNTARGETED, "gfx942")
    });
    table.test("bitcode::sources_are_not_installed", sources_are_not_installed);
}

/// Each file that the install tree must have, with its target.
fn libraries() -> Result<Vec<(String, String)>> {
    let config = fs::read_to_string(settings().prefix.join("include/rocshmem/rocshmem_config.h"))?;
    let line = config.lines().find(|line| line.starts_with("#define ROCSHMEM_OFFLOAD_TARGETS"));
    let targets = line.and_then(|line| line.split('"').nth(1)).context("no targets are listed")?;
    let named = targets.split(' ').map(|it| (format!("librocshmem_device_{it}.bc"), it.into()));
    Ok(named.chain([(UNTARGETED.into(), "gfx942".into())]).collect())
}

fn installed(file: &str) -> PathBuf {
    settings().prefix.join("lib").join(file)
}

fn clang(target: &str) -> Command {
    let mut command = Command::new(&settings().clang);
    command.args(["--target=amdgcn-amd-amdhsa", "-nogpulib", &format!("-mcpu={target}")]);
    command
}

fn expand(pattern: &str) -> Vec<String> {
    let Some((head, rest)) = pattern.split_once('{') else {
        return vec![format!("rocshmem_{pattern}")];
    };
    let (choices, tail) = rest.split_once('}').expect("braces are closed");
    choices.split(',').flat_map(|choice| expand(&format!("{head}{choice}{tail}"))).collect()
}

/// The second argument of each macro in the generated device headers.
fn device_functions() -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for file in files_in(&settings().prefix.join("include/rocshmem/generated/device"), &["hpp"])? {
        let text = fs::read_to_string(file)?;
        let macros = text.lines().filter(|line| line.starts_with("ROCSHMEM_DETAIL_"));
        names.extend(macros.filter_map(|line| line.split(", ").nth(1)).map(Into::into));
    }
    ensure!(names.len() > 2000, "only {} device functions were found", names.len());
    Ok(names)
}

/// A symbol, less the parameters if it is mangled.
fn without_parameters(symbol: &str) -> &str {
    let is_public = symbol.starts_with("_ZN8rocshmem");
    if is_public { symbol.split('E').next().unwrap_or(symbol) } else { symbol }
}

fn every_name_is_defined() -> Result<()> {
    let functions = device_functions()?;
    for (file, target) in libraries()? {
        let mut command = clang(&target);
        command.args(["-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes", "-o-"]);
        let text = output_of(command.arg(installed(&file)))?;
        let heads = |keyword: &'static str| {
            let lines = text.lines().filter(move |line| line.starts_with(keyword));
            lines.filter_map(|line| Some((line, line.split_once('@')?.1.split('(').next()?)))
        };
        let exported = heads("define ").filter(|(line, _)| !line.contains(" hidden "));
        let defined: BTreeSet<_> = exported.map(|(_, name)| without_parameters(name)).collect();

        let extra = if file == UNTARGETED { TRITON_DISTRIBUTED_NAMES } else { "" };
        let listed = OWN_NAMES.split_whitespace().chain(extra.split_whitespace()).flat_map(expand);
        let plain = functions.iter().filter(|name| !name.starts_with("rocshmem_ctx_")).cloned();
        let mangled = functions.iter().map(|name| format!("_ZN8rocshmem{}{name}", name.len()));
        let wanted = listed.chain(plain).chain(mangled);
        let missing: Vec<_> = wanted.filter(|name| !defined.contains(&**name)).take(20).collect();
        ensure!(missing.is_empty(), "{file} lacks {missing:?}");

        let foreign = heads("declare ").find(|(_, name)| !name.starts_with("llvm."));
        ensure!(foreign.is_none(), "{file} needs {foreign:?}");
        ensure!(!text.contains("optnone"), "{file} cannot be optimised");
        ensure!(!text.contains("code_object_version"), "{file} fits only one code object version");
    }
    Ok(())
}

/// Links only what `client` calls, as Triton does, and builds a code object.
fn links(client: &str, file: &str, target: &str) -> Result<()> {
    let inputs = [settings().source(&format!("programs/bitcode/{client}.ll")), installed(file)];
    let mut command = clang(target);
    command.args(["-O3", "-Xclang", "-mlink-builtin-bitcode", "-Xclang"]);
    command.arg(&inputs[1]).arg(&inputs[0]);
    let object = make(&format!("bitcode/{client}-{file}.co"), &inputs, &mut command)?;
    check_symbols(&object).with_context(|| format!("in {}", object.display()))
}

fn check_symbols(object: &Path) -> Result<()> {
    let listing = output_of(Command::new("readelf").args(["-W", "--syms"]).arg(object))?;
    let mut variables = BTreeSet::new();
    for line in listing.lines() {
        let fields: Vec<_> = line.split_whitespace().collect();
        let [_, _, size, kind, binding, visibility, section, name] = fields[..] else { continue };
        ensure!(section != "UND", "{name} is undefined");
        // The core keeps the collectives that move data out of line.
        let is_entry = !name.starts_with("_ZN8rocshmem6detail") && name != "client";
        ensure!(kind != "FUNC" || !is_entry, "{name} was not inlined");
        if kind == "OBJECT" && binding != "LOCAL" && visibility != "HIDDEN" {
            variables.insert((name, size));
        }
    }
    for wanted in [
        ("ROCSHMEM_CTX_DEFAULT", "16"),
        ("ROCSHMEM_TEAM_WORLD", "8"),
        ("ROCSHMEM_TEAM_SHARED", "8"),
        ("rocshmemx_device_layout", "4"),
    ] {
        ensure!(variables.contains(&wanted), "hipmodule_init would not find {wanted:?}");
    }
    Ok(())
}

fn sources_are_not_installed() -> Result<()> {
    let device = settings().prefix.join("include/rocshmem/device");
    ensure!(device.join("api.hpp").is_file(), "the device headers are missing");
    for private in ["bitcode", "kernels.hip", "platform/cpu.hpp"] {
        ensure!(!device.join(private).exists(), "{private} is installed");
    }
    Ok(())
}
