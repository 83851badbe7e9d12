//! `cargo xtask install`: a release build, laid out under a prefix.

use anyhow::{Context, Result};
use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use xshell::{Shell, cmd};

use crate::{bitcode, provision};

const SONAME: &str = "librocshmem.so.3";
const SHARED_LIBRARY: &str = "librocshmem.so.3.7.0";

/// What `include` reaches of `device`, but no program includes.
const PRIVATE: [&str; 3] = ["device/bitcode", "device/kernels.hip", "device/platform/cpu.hpp"];

pub fn install(prefix: &Path) -> Result<()> {
    let prefix = std::path::absolute(prefix)?;
    let sh = crate::shell()?;
    let clang = provision::gpu_compiler();
    match &clang {
        Ok(clang) => sh.set_var("ROCSHMEM_CLANG", clang),
        Err(error) => {
            eprintln!("No GPU compiler, so building for the host only: {error:#}");
            sh.set_var("ROCSHMEM_CLANG", "none");
        }
    }
    cmd!(sh, "cargo build --release --package rocshmem").run()?;

    let (root, built) = (crate::root(), crate::target_dir().join("release"));
    let lib = prefix.join("lib");
    copy(&built.join("librocshmem.so"), &lib.join(SHARED_LIBRARY))?;
    replace(&lib.join(SONAME), |new| symlink(SHARED_LIBRARY, new))?;
    replace(&lib.join("librocshmem.so"), |new| symlink(SONAME, new))?;
    copy(&built.join("librocshmem.a"), &lib.join("librocshmem.a"))?;
    copy(&root.join("pkgconfig"), &lib.join("pkgconfig"))?;
    copy(&root.join("cmake"), &lib.join("cmake/rocshmem"))?;
    for tool in ["rocshmem_info", "rocshmem-run"] {
        copy(&built.join(tool), &prefix.join("bin").join(tool))?;
    }
    copy(&root.join("include"), &prefix.join("include"))?;
    let targets = amd_targets(&sh, &prefix)?;
    describe_build(&sh, &prefix, &targets)?;
    if let Ok(clang) = clang {
        for library in bitcode::build(&clang, &targets)? {
            copy(&library, &lib.join(library.file_name().context("a library has a name")?))?;
        }
    }
    copy(&root.join("LICENSE"), &prefix.join("share/doc/rocshmem/LICENSE"))?;
    eprintln!("Installed into {}", prefix.display());
    Ok(())
}

/// The build drops targets that its compiler lacks, so only the product knows which it has.
fn amd_targets(sh: &Shell, prefix: &Path) -> Result<Vec<String>> {
    let report = cmd!(sh, "{prefix}/bin/rocshmem_info").quiet().read()?;
    let rows = report.lines().skip_while(|row| !row.starts_with("# Compiled Arch"));
    let words =
        rows.take_while(|row| !row.starts_with("# System Arch")).flat_map(str::split_whitespace);
    Ok(words.filter(|word| word.starts_with("gfx")).map(Into::into).collect())
}

/// Fills in the macros of the installed `rocshmem_config.h` that depend on this build.
fn describe_build(sh: &Shell, prefix: &Path, targets: &[String]) -> Result<()> {
    let commit = cmd!(sh, "git rev-parse HEAD").ignore_stderr().read().ok();
    let values = [
        ("ROCSHMEM_OFFLOAD_TARGETS", Some(targets.join(" "))),
        ("ROCSHMEM_GIT_HASH", commit),
        ("ROCSHMEM_INSTALL_PREFIX", prefix.to_str().map(Into::into)),
    ];
    let path = prefix.join("include/rocshmem/rocshmem_config.h");
    let mut text = sh.read_file(&path)?;
    for (name, value) in values {
        if let Some(value) = value {
            text = text.replace(&format!("{name} \"unknown\""), &format!("{name} {value:?}"));
        }
    }
    replace(&path, |new| fs::write(new, text))
}

/// Copies a file, or a directory with all that it holds, less what is private.
fn copy(from: &Path, to: &Path) -> Result<()> {
    if PRIVATE.iter().any(|private| from.ends_with(private)) {
        return Ok(());
    }
    if !from.is_dir() {
        let copied = replace(to, |new| fs::copy(from, new).map(drop));
        return copied.with_context(|| format!("copying {}", from.display()));
    }
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        copy(&entry.path(), &to.join(entry.file_name()))?;
    }
    Ok(())
}

/// Creates `path` under another name and renames it, because writing over a library would corrupt
/// the programs that have it mapped.
fn replace(path: &Path, create: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
    let mut new = path.as_os_str().to_owned();
    new.push(format!(".{}.new", std::process::id()));
    let new = PathBuf::from(new);
    let result = (path.parent().map_or(Ok(()), fs::create_dir_all))
        .and_then(|()| create(&new))
        .and_then(|()| fs::rename(&new, path));
    if result.is_err() {
        let _ = fs::remove_file(&new);
    }
    result.with_context(|| format!("installing {}", path.display()))
}
