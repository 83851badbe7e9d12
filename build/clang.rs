//! Which clang builds the kernels, and how. `build.rs` and xtask both compile this file.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const OLDEST: u32 = 17;

/// The release that the project is tested and formatted with.
pub const PREFERRED: u32 = 22;

/// Every clang from `OLDEST` on knows the first. Few know the last, so it decides no choice.
const AMD_TARGETS: [&str; 6] = ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "gfx1250"];

/// The first NVIDIA architectures with the scoped memory model, and with early launches. Drivers
/// compile their PTX for later ones.
pub const PTX_TARGETS: [&str; 2] = ["sm_70", "sm_90"];

/// How to get the kernels that a build lacks.
pub const ADVICE: &str = "install clang 22 with its lld (Debian: clang-22 lld-22) or ROCm, and \
                          build again with ROCSHMEM_CLANG naming its clang++";

/// A `clang++` that links AMD code objects.
pub struct Clang {
    pub path: PathBuf,
    /// Those of `targets()` that it cannot build.
    pub lacks: Vec<String>,
}

pub enum Choice {
    /// `ROCSHMEM_CLANG` is `none`.
    Declined,
    Named(Clang),
    Found(Clang),
    /// None works, for this reason.
    Missing(String),
}

/// Runs compilers on a file in `scratch`, and fails only if the user has named an unfit one.
pub fn choose(scratch: &Path) -> io::Result<Choice> {
    if let Some(name) = env::var_os("ROCSHMEM_CLANG").filter(|name| !name.is_empty()) {
        if name == "none" {
            return Ok(Choice::Declined);
        }
        let path = on_path(&name).unwrap_or(name.into());
        let named = Clang::probe(&path, scratch).map(Choice::Named);
        return named.map_err(|why| io::Error::other(format!("ROCSHMEM_CLANG: {why}")));
    }
    let of_rocm = rocm_roots()
        .flat_map(|root| ["llvm/bin/clang++", "lib/llvm/bin/clang++"].map(|tail| root.join(tail)))
        .filter(|path| path.is_file());
    let (mut usable, mut first_failure) = (Vec::new(), None);
    for path in of_rocm.chain(releases_on_path("clang++")).chain(on_path("amdclang++")) {
        match Clang::probe(&path, scratch) {
            Ok(clang) if clang.shortfall() == 0 => return Ok(Choice::Found(clang)),
            Ok(clang) => usable.push(clang),
            Err(why) => first_failure = first_failure.or(Some(why.to_string())),
        }
    }
    let missing = || Choice::Missing(first_failure.unwrap_or("no clang++ is installed".into()));
    Ok(usable.into_iter().min_by_key(Clang::shortfall).map_or_else(missing, Choice::Found))
}

impl Clang {
    pub fn probe(path: &Path, scratch: &Path) -> io::Result<Clang> {
        let (path, release) = (std::path::absolute(path)?, release(path)?);
        if release < OLDEST {
            let why = format!("{} is clang {release}, and {OLDEST} is needed", path.display());
            return Err(io::Error::other(why));
        }
        let builds = |target: &str| try_target(&path, target, scratch);
        builds(AMD_TARGETS[0])?;
        let lacks = targets().into_iter().filter(|target| builds(target).is_err()).collect();
        Ok(Clang { path, lacks })
    }

    /// How many of the targets that it lacks are a reason to look for another.
    pub fn shortfall(&self) -> usize {
        self.lacks.iter().filter(|&target| target != AMD_TARGETS[5] || is_demanded(target)).count()
    }
}

/// Builds an empty kernel in `scratch`.
pub fn try_target(clang: &Path, target: &str, scratch: &Path) -> io::Result<()> {
    let source = scratch.join("probe.hip");
    fs::write(&source, "#include <stdint.h>\n__attribute__((global)) void probe() {}\n")?;
    compile(clang, target, &source, &scratch.join("probe.out"))
}

/// The AMD targets of `ROCSHMEM_GPU_TARGETS`, or the default ones, and then PTX.
pub fn targets() -> Vec<String> {
    let listed = env::var("ROCSHMEM_GPU_TARGETS").unwrap_or(AMD_TARGETS.join(" "));
    // Built without the features after a colon, a code object runs with any setting of them.
    let names = listed.split([' ', ',', ';']).filter_map(|target| target.split(':').next());
    let mut targets = Vec::new();
    for name in names.chain(PTX_TARGETS).map(String::from) {
        if !name.is_empty() && !targets.contains(&name) {
            targets.push(name);
        }
    }
    targets
}

/// Whether the user has asked for this one of `targets()`.
pub fn is_demanded(target: &str) -> bool {
    env::var("ROCSHMEM_GPU_TARGETS").is_ok() && !PTX_TARGETS.contains(&target)
}

/// Makes a code object or PTX. The error's first line says what failed, and the rest is clang's.
pub fn compile(clang: &Path, target: &str, source: &Path, image: &Path) -> io::Result<()> {
    let vendor: &[&str] = if PTX_TARGETS.contains(&target) {
        &["-xcuda", "-S", "--cuda-feature=+ptx78", "-Wno-unknown-cuda-version"]
    } else {
        // Version 5 is the newest that every ROCm 6 runtime loads.
        // Merging a call's fields into vectors would keep them in LDS, whose index is then worked
        // out from the dispatch packet in host memory.
        &["-xhip", "--no-gpu-bundle-output", "-mcode-object-version=5", "-fno-slp-vectorize"]
    };
    let output = Command::new(clang)
        .args(vendor)
        .arg(format!("--offload-arch={target}"))
        .args(["--cuda-device-only", "-nogpuinc", "-nogpulib"])
        .args(["-std=c++17", "-O3", "-ffp-contract=off", "-Wall"])
        .args([source, Path::new("-o"), image])
        .output()?;
    if output.status.success() {
        return Ok(());
    }
    let (clang, said) = (clang.display(), String::from_utf8_lossy(&output.stderr));
    Err(io::Error::other(format!("{clang} cannot build for {target}\n{}", said.trim_end())))
}

/// The major version of `clang`.
pub fn release(clang: &Path) -> io::Result<u32> {
    let failed = |why: String| io::Error::other(format!("{} {why}", clang.display()));
    let output = Command::new(clang).arg("-dumpversion").output();
    let output = output.map_err(|error| failed(format!("cannot be run: {error}")))?;
    let version = String::from_utf8_lossy(&output.stdout);
    let major = version.trim().split('.').next().and_then(|major| major.parse().ok());
    major.ok_or_else(|| failed(format!("gives {version:?} as its version")))
}

/// Orders releases: the preferred one, then the newest.
pub fn preference(release: u32) -> impl Ord {
    (release != PREFERRED, Reverse(release))
}

/// Every `<program>-N` on `PATH` in order of preference, then `<program>` itself.
pub fn releases_on_path(program: &str) -> Vec<PathBuf> {
    let prefix = format!("{program}-");
    let entries = path_dirs().into_iter().flat_map(fs::read_dir).flatten().flatten();
    let mut releases: Vec<u32> = entries
        .filter_map(|entry| entry.file_name().to_str()?.strip_prefix(&prefix)?.parse().ok())
        .collect();
    releases.sort_by_key(|&release| preference(release));
    releases.dedup();
    let numbered = releases.into_iter().filter_map(|release| on_path(format!("{prefix}{release}")));
    numbered.chain(on_path(program)).collect()
}

pub fn on_path(program: impl AsRef<Path>) -> Option<PathBuf> {
    path_dirs().into_iter().map(|dir| dir.join(&program)).find(|path| path.is_file())
}

fn path_dirs() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
}

/// Where ROCm may be installed, the user's choice first.
pub fn rocm_roots() -> impl Iterator<Item = PathBuf> {
    let usual = env::var_os("ROCM_PATH").is_none().then(|| "/opt/rocm".into());
    ["ROCM_PATH", "HIP_PATH"].into_iter().filter_map(env::var_os).chain(usual).map(PathBuf::from)
}
