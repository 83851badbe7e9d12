//! The device library as LLVM bitcode, for compilers that cannot include a header.

mod discardable;
mod entries;
mod portable;

use anyhow::{Context, Result};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};
use xshell::cmd;

use crate::find::clang::PTX_TARGETS;

/// Triton-distributed looks for one file, with no target in its name, and defaults to this target.
const TRITON_DISTRIBUTED_TARGET: &str = "gfx942";

/// The IR is left unoptimised, since clients optimise what they link and inlining would multiply
/// its size. `-O0` would mark functions `optnone`. Clients pass addresses of any type, and
/// LLVM refuses to link modules that name different code object versions.
const FLAGS: &str = "--cuda-device-only -nogpuinc -nogpulib -fgpu-rdc \
    -std=c++17 -Wall -ffp-contract=off -fno-strict-aliasing \
    -O2 -Xclang -disable-llvm-passes -Xclang -disable-lifetime-markers -emit-llvm";
const AMD_FLAGS: &str = "-xhip --no-gpu-bundle-output -Xclang -mcode-object-version=none";
const NVIDIA_FLAGS: &str = "-xcuda --cuda-feature=+ptx78 -Wno-unknown-cuda-version";
/// From text to bitcode, unchanged.
const ASSEMBLER_FLAGS: &str =
    "--target=amdgcn-amd-amdhsa -nogpulib -xir -c -emit-llvm -Xclang -disable-llvm-passes";

struct Library<'a> {
    file: String,
    target: &'a str,
    source: &'static str,
}

/// Unlike the kernels, the libraries include the public headers, and so the C++ library's.
pub fn check_headers(clang: &Path) -> Result<()> {
    let sh = crate::shell()?;
    let check = cmd!(sh, "{clang} -xc++ -fsyntax-only -").stdin("#include <array>\n");
    let found = check.quiet().ignore_stderr().run().ok();
    found.context("clang finds no headers of the C++ library. Install them (Debian: g++)")
}

/// Builds the libraries for `targets`, as far as they are out of date, and returns their paths.
/// Those of `rocshmem4py.triton` are built even without the headers of `check_headers`.
pub fn build(clang: &Path, targets: &[String], has_headers: bool) -> Result<Vec<PathBuf>> {
    let mut libraries = Vec::new();
    for target in targets.iter().filter(|_| has_headers) {
        let file = format!("librocshmem_device_{target}.bc");
        libraries.push(Library { file, target, source: "device/bitcode/library.hip" });
        if target == TRITON_DISTRIBUTED_TARGET {
            let (file, source) = ("librocshmem_device.bc", "device/bitcode/triton_distributed.hip");
            libraries.push(Library { file: file.into(), target, source });
        }
    }
    for target in targets.iter().map(String::as_str).chain(PTX_TARGETS) {
        let file = format!("librocshmem_triton_{target}.ll");
        libraries.push(Library { file, target, source: "device/bitcode/triton.hip" });
    }

    let sh = crate::shell()?;
    let entries = entries::header();
    let mut hasher = DefaultHasher::new();
    (cmd!(sh, "{clang} --version").read()?, &entries).hash(&mut hasher);
    for sources in ["device", "include", "xtask/src/bitcode"] {
        hash_tree(&crate::root().join(sources), &mut hasher)?;
    }
    let cache = crate::target_dir().join("bitcode");
    let folder = cache.join(format!("{:016x}", hasher.finish()));
    let header = folder.join("entries.hpp");
    if sh.read_file(&header).ok().as_ref() != Some(&entries) {
        sh.write_file(&header, entries)?;
        prune(&cache)?;
    }

    let stale: Vec<_> = libraries.iter().filter(|it| !folder.join(&it.file).exists()).collect();
    for batch in stale.chunks(thread::available_parallelism().map_or(1, usize::from)) {
        thread::scope(|scope| {
            let folder = &folder;
            let start = |library| scope.spawn(move || compile(clang, library, folder));
            let running: Vec<_> = batch.iter().copied().map(start).collect();
            running.into_iter().try_for_each(|job| job.join().expect("compiling does not panic"))
        })?;
    }
    Ok(libraries.iter().map(|library| folder.join(&library.file)).collect())
}

/// The file appears only once it is whole.
fn compile(clang: &Path, Library { file, target, source }: &Library, folder: &Path) -> Result<()> {
    eprintln!("Compiling {file}");
    let vendor = if PTX_TARGETS.contains(target) { NVIDIA_FLAGS } else { AMD_FLAGS };
    let (sh, flags) =
        (crate::shell()?, [vendor, FLAGS].into_iter().flat_map(str::split_whitespace));
    let command = cmd!(sh, "{clang} {flags...} --offload-arch={target} -Iinclude -I{folder}");
    let (command, path) = (command.arg(source).quiet(), folder.join(file));
    let building = || format!("building {file}");
    let text = command.args(["-S", "-o", "-"]).read().with_context(building)?;
    if file.ends_with(".bc") {
        let flags = ASSEMBLER_FLAGS.split_whitespace();
        let command = cmd!(sh, "{clang} {flags...} -mcpu={target} - -o {path}").quiet();
        return command.stdin(discardable::rewrite(&text)).run().with_context(building);
    }
    let partial = path.with_extension(std::process::id().to_string());
    sh.write_file(&partial, portable::rewrite(&text))?;
    Ok(fs::rename(partial, path)?)
}

/// Removes the results for other inputs, once no install can still be using them.
fn prune(cache: &Path) -> Result<()> {
    const KEPT_FOR: Duration = Duration::from_secs(600);
    for entry in fs::read_dir(cache)? {
        let entry = entry?;
        if entry.metadata()?.modified()?.elapsed().is_ok_and(|age| age > KEPT_FOR) {
            fs::remove_dir_all(entry.path())?;
        }
    }
    Ok(())
}

pub fn hash_tree(path: &Path, hasher: &mut impl Hasher) -> Result<()> {
    if path.is_dir() {
        let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
        let mut paths = entries.collect::<Result<Vec<_>>>()?;
        paths.sort();
        return paths.iter().try_for_each(|path| hash_tree(path, hasher));
    }
    (path, fs::read(path)?).hash(hasher);
    Ok(())
}
