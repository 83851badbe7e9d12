//! The shared library: its symbols and its dependencies.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::{Names, Table, dynamic_entries, ensure_none, headers, library, symbols};
use crate::compile::{files_in, pkg_config};
use crate::platform::Platform::Host;
use crate::process::{Process, clean_command};
use crate::program::{self, Program};
use crate::settings::settings;

pub fn add(table: &mut Table) {
    table.test("packaging::exports_are_what_the_headers_declare", exports_match_the_headers);
    table.test("packaging::the_suite_uses_every_export", every_export_is_used);
    table.test("packaging::dependencies_and_soname", dependencies_and_soname);
    table.test("packaging::loading_does_nothing", loading_does_nothing);
}

/// The functions and variables that these headers declare. The generator writes one declaration
/// to a statement, so the name is the word before the first bracket, or the last word.
fn declared(files: &[PathBuf]) -> Result<Names> {
    let mut names = Names::new();
    for file in files {
        let text = fs::read_to_string(file)?;
        let starts_declaration = |line: &&str| {
            line.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
                && !["typedef", "using", "constexpr"].iter().any(|word| line.starts_with(word))
                && (line.contains('(') || line.starts_with("extern ") && line.ends_with(';'))
        };
        for line in text.lines().filter(starts_declaration) {
            let head = line.split(['(', ';']).next().unwrap_or(line);
            names.extend(head.rsplit([' ', '*']).next().map(str::to_owned));
        }
    }
    Ok(names)
}

fn exports_match_the_headers() -> Result<()> {
    let (mut plain, mut mangled) = (Names::new(), Names::new());
    for symbol in symbols(&library(), &["--defined-only", "--demangle"])? {
        match symbol.strip_prefix("rocshmem::") {
            Some(rest) => {
                mangled.extend(rest.split('(').next().map(|name| name.replace("host::", "")))
            }
            None => plain.extend([symbol]),
        }
    }
    // The other C++ headers hold the device API, which the library does not export.
    let mut cxx_headers = files_in(&headers().join("generated"), &["hpp"])?;
    cxx_headers.push(headers().join("rocshmem_common.hpp"));
    let c_headers = files_in(&headers(), &["h"])?;
    for (exported, declared) in [(plain, declared(&c_headers)?), (mangled, declared(&cxx_headers)?)]
    {
        ensure!(declared.len() > 1000, "only {} declarations were found", declared.len());
        ensure_none("declared but not exported", declared.difference(&exported))?;
        ensure_none("exported but not declared", exported.difference(&declared))?;
    }
    Ok(())
}

/// Linking the programs also shows that each exact mangled name exists.
fn every_export_is_used() -> Result<()> {
    let mut used = Names::new();
    for program in [Program::Cases, Program::CNames, Program::Faults] {
        used.extend(symbols(&program.build(Host)?, &[])?);
    }
    let exports = symbols(&library(), &["--defined-only"])?;
    ensure!(exports.len() > 2000, "only {} exports were found", exports.len());
    ensure_none("exports are in no test program", exports.difference(&used))
}

fn dependencies_and_soname() -> Result<()> {
    let soname = dynamic_entries(&library(), "(SONAME)")?;
    ensure!(soname.iter().eq(["librocshmem.so.3"]), "the SONAME is {soname:?}");
    let allowed = ["libc.", "libm.", "libdl.", "libpthread.", "librt.", "libgcc_s.", "ld-linux"];
    let tools =
        ["rocshmem_info", "rocshmem-run"].map(|name| settings().prefix.join("bin").join(name));
    for file in tools.into_iter().chain([library()]) {
        let needed = dynamic_entries(&file, "(NEEDED)")?;
        ensure!(needed.contains("libc.so.6"), "{} lists only {needed:?}", file.display());
        let foreign = |name: &&String| !allowed.iter().any(|start| name.starts_with(start));
        ensure_none(&format!("needed by {}", file.display()), needed.iter().filter(foreign))?;
    }
    let version = pkg_config(&settings().prefix, &["--modversion"])?;
    ensure!(version == ["3.9.0"], "pkg-config gives version {version:?}");
    Ok(())
}

fn loading_does_nothing() -> Result<()> {
    let mut command = clean_command(program::load_only()?);
    // A library that read its settings at load would complain of this one.
    command.arg(library()).env("ROCSHMEM_HEAP_SIZE", "abc");
    let ended = Process::start(&mut command)?.finish(Duration::from_secs(60));
    ensure!(ended.stdout.is_empty() && ended.stderr.is_empty(), "it printed: {ended}");
    ended.exited(0)
}
