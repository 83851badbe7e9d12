//! `librocshmem.a`: alone, several times in one process, and beside another Rust library.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use super::{Names, Table, add_with_rust, compiler, ensure_none, ensure_static};
use super::{job, library, run, source, symbols};
use crate::compile::make;
use crate::outcome::Outcome;
use crate::process::{Scratch, output_of};

use crate::settings::settings;

pub fn add(table: &mut Table) {
    table.test("packaging::archive::shows_only_the_exports", shows_only_the_exports);
    table.test("packaging::archive::links_with_no_flags", links_with_no_flags);
    table.test("packaging::archive::serves_users_of_its_shared_object", is_exported_again);
    for (name, scope, jobs, private) in [
        ("a_job_for_each_copy::local", "local", "apart", false),
        ("a_job_for_each_copy::private", "global", "apart", true),
        ("global_copies_share_a_job", "global", "together", false),
    ] {
        table.test(format!("packaging::archive::{name}"), move || copies(scope, jobs, private));
    }
    add_with_rust(table, "packaging::archive::beside_another_rust_library", beside_rust);
}

fn archive() -> PathBuf {
    settings().prefix.join("lib/librocshmem.a")
}

fn shows_only_the_exports() -> Result<()> {
    let listing =
        output_of(Command::new("nm").args(["-g", "-j", "--defined-only"]).arg(archive()))?;
    let names = listing.lines().filter(|line| !line.is_empty() && !line.ends_with(':'));
    let globals: Names = names.map(Into::into).collect();
    let exports = symbols(&library(), &["--defined-only"])?;
    ensure_none("are in only one of the two libraries", globals.symmetric_difference(&exports))?;
    let sections = output_of(Command::new("readelf").arg("-SW").arg(archive()))?;
    for unwanted in [" .llvmbc ", " .debug_info ", " GROUP "] {
        ensure!(!sections.contains(unwanted), "the archive has a{unwanted}section");
    }
    Ok(())
}

fn links_with_no_flags() -> Result<()> {
    let scratch = Scratch::new()?;
    let link = |name: &str, flags: &[&str]| -> Result<u64> {
        let program = scratch.path.join(name);
        let mut command = compiler("cc");
        output_of(
            command.arg(source("ring.c")).arg(archive()).args(flags).arg("-o").arg(&program),
        )?;
        ensure_static(&program)?;
        run(&program)?;
        Ok(program.metadata()?.len())
    };
    let (whole, trimmed) = (link("whole", &[])?, link("trimmed", &["-Wl,--gc-sections"])?);
    ensure!(trimmed < whole * 9 / 10, "--gc-sections left {trimmed} bytes of {whole}");
    Ok(())
}

/// A shared object that embeds the archive. Unless `private`, it has no flag about symbols.
fn part(name: &str, private: bool) -> Result<PathBuf> {
    let inputs = [source("part.c"), archive(), source("part.h"), source("ring.h")];
    let mut command = compiler("cc");
    command.args(["-shared", "-fPIC", "-Wl,-z,defs", &format!("-DPART={name}")]).args(&inputs[..2]);
    command.args(private.then_some("-Wl,--exclude-libs,librocshmem.a"));
    make(&format!("host/libpart_{name}_{private}.so"), &inputs, &mut command)
}

/// As with upstream's archive, a program may take the library from a shared object that embeds it.
fn is_exported_again() -> Result<()> {
    let scratch = Scratch::new()?;
    let program = scratch.path.join("ring");
    output_of(
        compiler("cc").arg(source("ring.c")).arg(part("first", false)?).arg("-o").arg(&program),
    )?;
    run(&program)
}

fn copies(scope: &str, jobs: &str, private: bool) -> Result<()> {
    let scratch = Scratch::new()?;
    let program = scratch.path.join("copies");
    output_of(compiler("cc").arg(source("copies.c")).args(["-ldl", "-o"]).arg(&program))?;
    let parts = [part("first", private)?, part("second", private)?];
    let [first, second] = parts.map(|part| part.display().to_string());
    job(&program, &[scope, jobs, &first, &second]).check(Outcome::passed_quietly)
}

/// The neighbour's runtime is the same release as ours; with LTO, it is another build of it.
fn beside_rust() -> Result<()> {
    let scratch = Scratch::new()?;
    let (neighbour, program) = (scratch.path.join("libneighbour.a"), scratch.path.join("both"));
    for build in [["-Copt-level=0", "-Clto=off"], ["-Copt-level=1", "-Clto"]] {
        let mut rustc = Command::new("rustc");
        rustc.args(["--edition=2024", "--crate-type=staticlib"]).args(build);
        output_of(rustc.arg(source("neighbour.rs")).arg("-o").arg(&neighbour))?;
        for libraries in [[archive(), neighbour.clone()], [neighbour.clone(), archive()]] {
            let mut command = compiler("cc");
            // With every member of both, any shared name is an error.
            command.args(["-DWITH_NEIGHBOUR", "-Wl,-S,--whole-archive"]).arg(source("ring.c"));
            command.args(libraries).args(["-Wl,--no-whole-archive", "-lm", "-o"]).arg(&program);
            output_of(&mut command)?;
            run(&program)?;
        }
    }
    Ok(())
}
