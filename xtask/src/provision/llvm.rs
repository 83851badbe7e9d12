//! clang, lld and clang-format.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::{apt, on_path, path_dirs, rocm_roots};

/// The release that the project is tested and formatted with.
const PREFERRED: u32 = 22;

const AMD_TARGETS: [&str; 5] = ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"];

/// Returns a `clang++`, with its lld, that builds AMD code objects and PTX.
///
/// Where none can be had that knows every target, the one that knows most is used.
pub fn gpu_compiler() -> Result<PathBuf> {
    if let Some(chosen) = env::var_os("ROCSHMEM_CLANG").filter(|name| !name.is_empty()) {
        let path = PathBuf::from(chosen);
        let path = path.to_str().and_then(on_path).unwrap_or(path);
        let compiler = Compiler::probe(&path).with_context(|| {
            format!(
                "ROCSHMEM_CLANG={} is not a clang++ with an AMDGPU back end and lld",
                path.display()
            )
        })?;
        return Ok(compiler.announce());
    }

    let mut best = best_installed();
    if !best.as_ref().is_some_and(|found| found.lacks.is_empty()) {
        match install(&["clang", "lld"]) {
            Ok(_) => best = best_installed(),
            Err(error) if best.is_some() => eprintln!("cannot get a newer clang: {error:#}"),
            Err(error) => return Err(error),
        }
    }
    best.map(Compiler::announce)
        .context("no clang++ here has an AMDGPU back end and lld; name one in ROCSHMEM_CLANG")
}

/// Returns clang-format: the preferred release if it can be had, since releases format differently.
pub fn clang_format() -> Result<PathBuf> {
    let of_release = |release| on_path(&format!("clang-format-{release}"));
    let path = match of_release(PREFERRED) {
        Some(path) => path,
        None => match install(&["clang-format"]) {
            Ok(release) => of_release(release).context("apt put no clang-format on PATH")?,
            Err(error) => installed("clang-format").into_iter().next().ok_or(error)?,
        },
    };
    eprintln!("using {}", path.display());
    Ok(path)
}

/// The major version of `clang`.
pub(super) fn release(clang: &Path) -> Result<u32> {
    let sh = Shell::new()?;
    let version = cmd!(sh, "{clang} -dumpversion").read()?;
    let major = version.split('.').next().and_then(|major| major.parse().ok());
    major.with_context(|| format!("{} gives {version:?} as its version", clang.display()))
}

struct Compiler {
    path: PathBuf,
    /// The targets that it cannot build.
    lacks: Vec<&'static str>,
}

impl Compiler {
    /// Returns `None` unless `path` can link a code object for some AMD target.
    fn probe(path: &Path) -> Option<Self> {
        let ask = |args: &[&str]| {
            let output = Command::new(path).args(args).output().ok()?;
            let text = [output.stdout, output.stderr].concat();
            Some(String::from_utf8_lossy(&text).into_owned())
        };
        if !Path::new(ask(&["-print-prog-name=lld"])?.trim()).is_file() {
            return None;
        }
        let known = ask(&["--target=amdgcn-amd-amdhsa", "-nogpulib", "-print-supported-cpus"])?;
        let mut lacks = AMD_TARGETS.to_vec();
        lacks.retain(|&target| !known.split_whitespace().any(|word| word == target));
        if lacks.len() == AMD_TARGETS.len() {
            return None;
        }
        if !ask(&["-print-targets"])?.contains("nvptx64") {
            lacks.push("PTX");
        }
        let path = path.to_owned();
        Some(Self { path, lacks })
    }

    fn announce(self) -> PathBuf {
        let path = self.path.display();
        match self.lacks.as_slice() {
            [] => eprintln!("using {path}"),
            lacks => eprintln!("using {path}, which cannot build {}", lacks.join(", ")),
        }
        self.path
    }
}

fn best_installed() -> Option<Compiler> {
    rocm_roots()
        .flat_map(|root| ["llvm/bin/clang++", "lib/llvm/bin/clang++"].map(|tail| root.join(tail)))
        .chain(installed("clang++"))
        .filter_map(|path| Compiler::probe(&path))
        .min_by_key(|compiler| compiler.lacks.len())
}

/// Orders releases: the preferred one, then the newest.
fn preference(release: u32) -> impl Ord {
    (release != PREFERRED, Reverse(release))
}

/// Every `<program>-N` on `PATH` in order of preference, then `<program>` itself.
fn installed(program: &str) -> Vec<PathBuf> {
    let prefix = format!("{program}-");
    let mut releases: Vec<u32> = path_dirs()
        .into_iter()
        .filter_map(|dir| fs::read_dir(dir).ok())
        .flatten()
        .filter_map(|entry| {
            let name = entry.ok()?.file_name();
            name.to_str()?.strip_prefix(&prefix)?.parse().ok()
        })
        .collect();
    releases.sort_by_key(|&release| preference(release));
    releases.dedup();
    releases
        .into_iter()
        .filter_map(|release| on_path(&format!("{prefix}{release}")))
        .chain(on_path(program))
        .collect()
}

/// Installs `<stem>-N` for each stem, at the best release that apt has, and returns `N`.
fn install(stems: &[&str]) -> Result<u32> {
    apt::require(&format!("{} {PREFERRED}", stems.join(" and ")))?;
    let best = || -> Result<Option<u32>> {
        let releases = apt::versions(stems[0])?;
        Ok(releases.into_iter().min_by_key(|&n| preference(n)))
    };
    let names = |release| stems.iter().map(move |stem| format!("{stem}-{release}"));
    let present = |release| names(release).all(|name| on_path(&name).is_some());

    // A machine that already has apt's best must not need root on every run.
    if let Some(release) = best()?.filter(|&release| present(release)) {
        return Ok(release);
    }
    apt::update()?;
    let release = best()?.with_context(|| format!("apt offers no {}", stems[0]))?;
    let packages: Vec<String> = names(release).collect();
    apt::install(&packages.iter().map(String::as_str).collect::<Vec<_>>())?;
    ensure!(present(release), "apt put no {} on PATH", packages[0]);
    Ok(release)
}
