//! HIP's headers, which the stand-in and the test programs compile against, and the tool that
//! clang needs to link a HIP program.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use xshell::{Shell, cmd};

use super::{apt, rocm_roots};

const OLDEST_MAJOR: u32 = 6;
const PACKAGE: &str = "libamdhip64-dev";

/// Appended to unpacked headers: HIP 6 uses a macro that clang 22 no longer defines.
const WAVEFRONT_SIZE: &str = "
#if defined(__HIP__) && !defined(__AMDGCN_WAVEFRONT_SIZE)
#if defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__)
#define __AMDGCN_WAVEFRONT_SIZE 32
#else
#define __AMDGCN_WAVEFRONT_SIZE 64
#endif
#endif
";

/// Returns a directory, fit for `-isystem`, that holds `hip/` of HIP 6 or later.
pub fn hip_include() -> Result<PathBuf> {
    let tools = crate::target_dir().join("tools");
    let system = Path::new("/usr/include");
    let unpacked = tools.join("hip/usr/include");

    let found = rocm_roots()
        .map(|root| root.join("include"))
        .chain([system.to_owned(), unpacked.clone()])
        .find_map(|dir| Some((usable_version(&dir)?, dir)));
    let Some((version, dir)) = found else {
        unpack_from_newer_suite(&tools)?;
        return Ok(unpacked);
    };
    eprintln!("using the HIP {version} headers in {}", dir.display());
    if dir != system {
        return Ok(dir);
    }
    // `-isystem /usr/include` would break the C++ library's `#include_next`.
    let alias = tools.join("system-hip");
    if !alias.join("hip").exists() {
        fs::create_dir_all(&alias)?;
        symlink(system.join("hip"), alias.join("hip"))?;
    }
    Ok(alias)
}

/// Provides the program with which `clang` packs device code into an object. Debian ships it apart.
pub fn offload_bundler(clang: &Path) -> Result<()> {
    let sh = Shell::new()?;
    let bundler = cmd!(sh, "{clang} -print-prog-name=clang-offload-bundler").read()?;
    if Path::new(&bundler).is_file() {
        eprintln!("using {bundler}");
        return Ok(());
    }
    let version = cmd!(sh, "{clang} -dumpversion").read()?;
    let release = version.split('.').next().unwrap_or_default();
    apt::install(&[&format!("clang-tools-{release}")])
}

/// The version of the headers under `include`, if they are recent enough.
fn usable_version(include: &Path) -> Option<String> {
    let header = fs::read_to_string(include.join("hip/hip_version.h")).ok()?;
    let part = |name: &str| -> Option<u32> {
        let prefix = format!("#define HIP_VERSION_{name} ");
        let value = header.lines().find_map(|line| line.strip_prefix(&prefix))?;
        value.trim().parse().ok()
    };
    let (major, minor) = (part("MAJOR")?, part("MINOR")?);
    (major >= OLDEST_MAJOR).then(|| format!("{major}.{minor}"))
}

/// Unpacks the package into `tools/hip` from a later suite on the system's own mirror.
fn unpack_from_newer_suite(tools: &Path) -> Result<()> {
    let wanted = format!("the headers of HIP {OLDEST_MAJOR} or later (ROCM_PATH names their root)");
    apt::require(&wanted)?;
    let sh = Shell::new()?;
    let release = sh.read_file("/etc/os-release")?;
    let field = |name: &str| {
        let value = release.lines().find_map(|line| line.strip_prefix(name));
        value.unwrap_or_default().trim_matches('"')
    };
    let distribution = field("ID=");
    let (component, suites) = match distribution {
        "debian" => ("main", ["forky", "sid"]),
        "ubuntu" => ("universe", ["resolute", "devel"]),
        _ => bail!("no source of {PACKAGE} is known for {distribution}: install {wanted}"),
    };
    let mirror = mirror(&sh, field("VERSION_CODENAME="))?;
    let keyring = format!("/usr/share/keyrings/{distribution}-archive-keyring.gpg");

    let mut failure = anyhow!("no suite was tried");
    for suite in suites {
        eprintln!("unpacking {PACKAGE} of {suite} under {}", tools.display());
        let source =
            format!("deb [signed-by={keyring} target=Packages] {mirror} {suite} {component}\n");
        match unpack(&sh, &source, tools) {
            Ok(()) => return Ok(()),
            Err(error) => failure = error,
        }
    }
    Err(failure.context(format!("cannot fetch {PACKAGE}: install {wanted}")))
}

fn mirror(sh: &Shell, codename: &str) -> Result<String> {
    let filter = format!("Release: {codename}");
    let by_codename = format!("Codename: {codename}");
    let listed = || {
        [&filter, &by_codename].into_iter().find_map(|filter| {
            let query = cmd!(sh, "apt-get indextargets --format '$(REPO_URI)' {filter}");
            Some(query.arg("Component: main").read().ok()?.lines().next()?.to_owned())
        })
    };
    if listed().is_none() {
        apt::update()?;
    }
    listed().with_context(|| format!("apt names no mirror for {codename}"))
}

/// Uses an apt state of its own, which needs no root and leaves the system's sources alone.
fn unpack(sh: &Shell, source: &str, tools: &Path) -> Result<()> {
    let state = tools.join(format!("apt-{}", std::process::id()));
    let result = download(sh, source, &state).and_then(|root| {
        let include = root.join("usr/include");
        usable_version(&include).context("the package is too old")?;
        let header = include.join("hip/hip_version.h");
        sh.write_file(&header, sh.read_file(&header)? + WAVEFRONT_SIZE)?;
        sh.remove_path(tools.join("hip"))?;
        Ok(fs::rename(root, tools.join("hip"))?)
    });
    sh.remove_path(&state)?;
    result
}

fn download(sh: &Shell, source: &str, state: &Path) -> Result<PathBuf> {
    sh.create_dir(state.join("lists/partial"))?;
    sh.create_dir(state.join("cache"))?;
    let _inside = sh.push_dir(state);
    sh.write_file("sources.list", source)?;
    sh.write_file("status", "")?;
    let options = [
        ("Dir::Etc::sourcelist", "sources.list"),
        ("Dir::State::lists", "lists"),
        ("Dir::State::status", "status"),
        ("Dir::Cache", "cache"),
    ]
    .map(|(option, name)| format!("-o{option}={}", state.join(name).display()));
    for action in [&["update"][..], &["download", PACKAGE]] {
        let options = &options;
        cmd!(sh, "apt-get -qq -oDir::Etc::sourceparts=- {options...} {action...}").quiet().run()?;
    }
    let package = sh
        .read_dir(".")?
        .into_iter()
        .find(|path| path.extension().is_some_and(|extension| extension == "deb"))
        .context("apt downloaded nothing")?;
    cmd!(sh, "dpkg-deb -x {package} root").quiet().run()?;
    Ok(state.join("root"))
}
