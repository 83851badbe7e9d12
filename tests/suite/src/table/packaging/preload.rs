//! Taking over a program that was linked to another shared librocshmem.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

use super::{Table, compiler, job, library, source};
use crate::outcome::Outcome;
use crate::process::{Scratch, output_of};
use crate::settings::settings;

/// The status with which every function of `other_library.c` ends the process.
const OTHER_LIBRARY_RAN: i32 = 77;

pub fn add(table: &mut Table) {
    for (names, language) in [("mangled_names", "c++"), ("c_names", "cc")] {
        for (kind, versioned) in [("unversioned", false), ("versioned", true)] {
            let name = format!("packaging::preload::{names}::{kind}");
            table.test(name, move || take_over(language, versioned));
        }
    }
}

fn take_over(language: &str, versioned: bool) -> Result<()> {
    let scratch = Scratch::new()?;
    let (other, program) = (scratch.path.join("librocshmem.so"), scratch.path.join("ring"));
    let mut command = compiler(language);
    command.args(["-shared", "-fPIC", "-Wl,-soname,librocshmem.so"]);
    if versioned {
        let script = scratch.path.join("versions");
        fs::write(&script, "OTHER_1.0 { global: *; };")?;
        command.arg(format!("-Wl,--version-script={}", script.display()));
    }
    output_of(command.arg(source("other_library.c")).arg("-o").arg(&other))?;

    let mut command = compiler(language);
    command.args(["-fno-pie", "-no-pie"]).arg(source("ring.c")).arg("-L").arg(&scratch.path);
    output_of(command.args(["-lrocshmem", "-o"]).arg(&program))?;
    let relocations = output_of(Command::new("readelf").arg("-rW").arg(&program))?.to_lowercase();
    let is_world = |line: &&str| line.contains("_copy ") && line.contains("team_world");
    let world = relocations.lines().find(is_world);
    ensure!(
        world.is_some_and(|line| line.contains("@other_1.0") == versioned),
        "the program has not the copy of the world team that is to be tested: {world:?}"
    );

    let job = job(&program, &[]).set("LD_LIBRARY_PATH", scratch.path.display());
    job.check(|outcome| outcome.all_exited(OTHER_LIBRARY_RAN))?;
    job.clone().set("LD_PRELOAD", library().display()).check(Outcome::passed_quietly)?;
    // The loader's path does as well, where the other library is gone.
    if !versioned {
        let ours = settings().prefix.join("lib");
        job.set("LD_LIBRARY_PATH", ours.display()).check(Outcome::passed_quietly)?;
    }
    Ok(())
}
