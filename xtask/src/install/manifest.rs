//! The list of an install's files, in the format of `sha256sum`.

use anyhow::{Context, Result};
use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};
use xshell::{Shell, cmd};

pub const PATH: &str = "share/rocshmem/manifest";

/// The manifest of these files of the tree at `prefix`.
pub fn of<'a>(prefix: &Path, files: impl IntoIterator<Item = &'a Path>) -> Result<String> {
    let sh = Shell::new()?;
    sh.change_dir(prefix);
    // With no file named, it reads its input.
    Ok(cmd!(sh, "sha256sum --").args(files).stdin("").quiet().read()? + "\n")
}

/// The files of the install at `prefix` that are no longer `wanted`. One that has changed since it
/// was installed is somebody else's by now, and is left out.
pub fn leftovers(prefix: &Path, wanted: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let path = prefix.join(PATH);
    let earlier = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        read => read.with_context(|| format!("reading {}", path.display()))?,
    };
    let earlier = String::from_utf8_lossy(&earlier);
    let is_inside = |file: &Path| file.components().all(|it| matches!(it, Component::Normal(_)));
    let unwanted: BTreeSet<_> = entries(&earlier)
        .filter(|&(_, file)| !wanted(file) && is_inside(file) && prefix.join(file).is_file())
        .collect();
    let present = of(prefix, unwanted.iter().map(|&(_, file)| file))?;
    let unchanged = entries(&present).filter(|entry| unwanted.contains(entry));
    Ok(unchanged.map(|(_, file)| file.into()).collect())
}

fn entries(manifest: &str) -> impl Iterator<Item = (&str, &Path)> {
    manifest
        .lines()
        .filter_map(|line| line.split_once("  "))
        .map(|(sum, file)| (sum, file.as_ref()))
}
