//! The install tree: symbols, dependencies, headers, and the ways to link.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::Table;
use crate::compile::{files_in, files_under, pkg_config};
use crate::job::Job;
use crate::outcome::Outcome;
use crate::platform::Platform::Host;
use crate::process::{Process, Scratch, clean_command, output_of};
use crate::program::{self, Program, STRICT_C};
use crate::settings::settings;

type Names = BTreeSet<String>;

pub fn add(table: &mut Table) {
    table.test("packaging::exports_are_what_the_headers_declare", exports_match_the_headers);
    table.test("packaging::the_suite_uses_every_export", every_export_is_used);
    table.test("packaging::dependencies_and_soname", dependencies_and_soname);
    table.test("packaging::each_header_compiles_alone", each_header_compiles_alone);
    table.test("packaging::loading_does_nothing", loading_does_nothing);
    table.test("packaging::static_link", static_link);
    table.test("packaging::moved_tree", moved_tree);
}

fn library() -> PathBuf {
    settings().prefix.join("lib/librocshmem.so")
}

fn headers() -> PathBuf {
    settings().prefix.join("include/rocshmem")
}

fn symbols(file: &Path, options: &[&str]) -> Result<Names> {
    let listing = output_of(Command::new("nm").args(["-D", "-j"]).args(options).arg(file))?;
    Ok(listing.lines().map(|line| line.split('@').next().unwrap_or(line).to_owned()).collect())
}

fn ensure_none<'a>(what: &str, names: impl Iterator<Item = &'a String>) -> Result<()> {
    let names: Vec<_> = names.collect();
    ensure!(names.is_empty(), "{} {what}: {:?}", names.len(), &names[..names.len().min(20)]);
    Ok(())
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
    for program in [Program::Cases, Program::CNames] {
        used.extend(symbols(&program.build(Host)?, &[])?);
    }
    let mut exports = symbols(&library(), &["--defined-only"])?;
    ensure!(exports.len() > 2000, "only {} exports were found", exports.len());
    // The 2.0 name of the world team, which no current header can reach.
    ensure!(exports.remove("_ZN8rocshmem19ROCSHMEM_TEAM_WORLDE"), "the old world team is missing");
    ensure_none("exports are in no test program", exports.difference(&used))
}

fn dynamic_entries(file: &Path, tag: &str) -> Result<Names> {
    let listing = output_of(Command::new("readelf").arg("-d").arg(file))?;
    let lines = listing.lines().filter(|line| line.contains(tag));
    Ok(lines.filter_map(|line| line.split(['[', ']']).nth(1)).map(Into::into).collect())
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
    ensure!(version == ["3.7.0"], "pkg-config gives version {version:?}");
    Ok(())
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

fn loading_does_nothing() -> Result<()> {
    let mut command = clean_command(program::load_only()?);
    // A library that read its settings at load would complain of this one.
    command.arg(library()).env("ROCSHMEM_HEAP_SIZE", "abc");
    let ended = Process::start(&mut command)?.finish(Duration::from_secs(60));
    ensure!(ended.stdout.is_empty() && ended.stderr.is_empty(), "it printed: {ended}");
    ended.exited(0)
}

/// Links `c_names.c` with whatever `libraries` adds, and runs it.
fn link_and_run(output: &Path, libraries: impl FnOnce(&mut Command) -> Result<()>) -> Result<()> {
    let mut command = Command::new("cc");
    command.args([program::c_names_object(Host)?, program::gpu_object(Host)?]);
    libraries(command.arg("-o").arg(output))?;
    output_of(&mut command)?;
    Job::new(Host, Program::At(output.into()), &[], 3).check(Outcome::passed)
}

fn static_link() -> Result<()> {
    let scratch = Scratch::new()?;
    let output = scratch.path.join("static");
    link_and_run(&output, |command| {
        let flags = pkg_config(&settings().prefix, &["--static", "--libs"])?;
        command.args(flags.iter().map(|flag| flag.replace("-lrocshmem", "-l:librocshmem.a")));
        Ok(())
    })?;
    let needed = dynamic_entries(&output, "(NEEDED)")?;
    ensure_none(
        "needed after a static link",
        needed.iter().filter(|name| name.contains("rocshmem")),
    )
}

fn moved_tree() -> Result<()> {
    let scratch = Scratch::new()?;
    let moved = scratch.path.join("moved");
    output_of(Command::new("cp").arg("-a").arg(settings().prefix.join(".")).arg(&moved))?;
    // The original cannot be hidden from other tests, so check that nothing leads back to it.
    let home = moved.canonicalize()?;
    let mut paths = files_under(&moved)?;
    let flags = pkg_config(&moved, &["--cflags-only-I", "--libs-only-L"])?;
    ensure!(flags.len() == 2, "pkg-config gives {flags:?}");
    paths.extend(flags.iter().map(|flag| PathBuf::from(&flag[2..])));
    for path in paths {
        ensure!(path.canonicalize()?.starts_with(&home), "{} leads outside", path.display());
    }
    link_and_run(&scratch.path.join("shared"), |command| program::link_library(command, &moved))?;
    let mut run = clean_command(moved.join("bin/rocshmem-run"));
    output_of(run.args(["-n", "2"]).arg(moved.join("bin/rocshmem_info"))).map(drop)
}
