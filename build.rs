//! Builds the library's kernels with plain clang, and lists them for `platform::images`.
//!
//! `ROCSHMEM_CLANG` names the compiler, or is `none`. `ROCSHMEM_GPU_TARGETS` lists the AMD targets.
//! What these ask for must build. Otherwise the library gets the kernels that can be built, and
//! with none it has the host platform alone.

#[path = "build/clang.rs"]
mod clang;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs, io, thread};

use clang::{ADVICE, Choice, Clang};

/// The first revision of gfx1250, which has code objects of its own. Only a ROCm whose compiler
/// knows this name gives it to a GPU, so no other compiler is said to lack it.
const STRICT: &str = "gfx1250-strict";

fn main() -> ExitCode {
    println!("cargo::rerun-if-changed=device");
    for variable in ["ROCSHMEM_CLANG", "ROCSHMEM_GPU_TARGETS", "ROCM_PATH", "HIP_PATH"] {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    // The exit and fork hooks must outlive a dlclose, and calls between our own exports must not
    // land in another librocshmem.
    for flag in ["-soname,librocshmem.so.3", "-z,nodelete", "-Bsymbolic-functions"] {
        println!("cargo::rustc-cdylib-link-arg=-Wl,{flag}");
    }
    // std can do without these, but naming them would make a build on glibc 2.39 need that release.
    for optional in ["pidfd_getpid", "pidfd_spawnp"] {
        println!("cargo::rustc-link-arg=-Wl,--wrap={optional}");
    }

    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    if let Err(error) = list_images(&out) {
        eprintln!("{error}\nROCSHMEM_CLANG=none builds for the host platform alone.");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn list_images(out: &Path) -> io::Result<()> {
    let built = match clang::choose(out)? {
        Choice::Declined => Vec::new(),
        Choice::Named(clang) => build_images(&clang, true, out)?,
        Choice::Found(clang) => build_images(&clang, false, out)?,
        Choice::Missing(why) => {
            warn("the GPU kernels, so only the host platform works", &why);
            Vec::new()
        }
    };
    let entry =
        |target: &String| format!("({target:?}, include_bytes!({:?})),\n", image(out, target));
    fs::write(out.join("images.rs"), format!("&[\n{}]", String::from_iter(built.iter().map(entry))))
}

/// Returns the targets that it has built.
fn build_images(clang: &Clang, is_named: bool, out: &Path) -> io::Result<Vec<String>> {
    let (unknown, mut targets): (Vec<_>, Vec<_>) = clang::targets()
        .into_iter()
        .partition(|target| clang.lacks.contains(target) && !clang::is_demanded(target));
    if !unknown.is_empty() {
        let why = format!("{} does not know them", clang.path.display());
        warn(&format!("the kernels for {}", unknown.join(", ")), &why);
    }
    if !clang::is_demanded(STRICT) && clang::try_target(&clang.path, STRICT, out).is_ok() {
        targets.push(STRICT.into());
    }
    let source = Path::new("device/kernels.hip");
    let build = |target: &str| clang::compile(&clang.path, target, source, &image(out, target));
    let jobs = env::var("NUM_JOBS").ok().and_then(|jobs| jobs.parse().ok()).unwrap_or(1);
    let mut built = Vec::new();
    for batch in targets.chunks(jobs) {
        let results: Vec<_> = thread::scope(|scope| {
            let running: Vec<_> = batch.iter().map(|it| scope.spawn(move || build(it))).collect();
            running.into_iter().map(|job| job.join().expect("compiling does not panic")).collect()
        });
        for (target, result) in batch.iter().zip(results) {
            match result {
                Ok(()) => built.push(target.clone()),
                Err(error) if is_named || clang::is_demanded(target) => return Err(error),
                Err(error) => warn(&format!("the kernels for {target}"), &error.to_string()),
            }
        }
    }
    Ok(built)
}

fn image(out: &Path, target: &str) -> PathBuf {
    out.join(format!("kernels-{target}"))
}

fn warn(what: &str, why: &str) {
    for line in format!("Left out {what}: {why}\nTo get them, {ADVICE}.").lines() {
        println!("cargo::warning={line}");
    }
}
