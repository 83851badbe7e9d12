//! The oldest glibc that can load a tree's programs and shared libraries.

use anyhow::{Context, Result, ensure};
use std::fmt;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use xshell::{Shell, cmd};

/// That of RHEL 9, the oldest among the systems that we serve.
const LIMIT: Glibc = Glibc(2, 34);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Glibc(pub u32, pub u32);

impl fmt::Display for Glibc {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}", self.0, self.1)
    }
}

/// Measures every binary under `folder`, and fails if one needs more than [`LIMIT`].
pub fn required(folder: &Path) -> Result<Glibc> {
    let (sh, mut newest) = (Shell::new()?, None);
    for file in binaries(folder)? {
        let listing = cmd!(sh, "readelf --wide --version-info --dyn-syms {file}").quiet().read()?;
        let name = file.strip_prefix(folder)?.display();
        newest = newest.max(within_limit(&listing).with_context(|| format!("{name}"))?);
    }
    newest.with_context(|| format!("nothing under {} links to glibc", folder.display()))
}

fn binaries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, kind, mut magic) = (entry.path(), entry.file_type()?, [0; 4]);
        if kind.is_dir() {
            found.extend(binaries(&path)?);
        } else if kind.is_file() && File::open(&path)?.read_exact(&mut magic).is_ok() {
            found.extend((magic == *b"\x7fELF").then_some(path));
        }
    }
    Ok(found)
}

/// The newest release that readelf's `listing` names, as `GLIBC_2.34` or `dlopen@GLIBC_2.34`.
fn within_limit(listing: &str) -> Result<Option<Glibc>> {
    let (mut newest, mut beyond) = (None, Vec::new());
    for word in listing.split_whitespace() {
        let version = word.rsplit('@').next().and_then(|tag| tag.strip_prefix("GLIBC_"));
        let Some(version) = version else { continue };
        let mut numbers = version.split('.').map_while(|number| number.parse().ok());
        // Tags with no number, such as GLIBC_ABI_DT_RELR, all came after the limit.
        match numbers.next().zip(numbers.next()).map(|(major, minor)| Glibc(major, minor)) {
            Some(release) if release <= LIMIT => newest = newest.max(Some(release)),
            _ => beyond.push(word),
        }
    }
    ensure!(
        beyond.is_empty(),
        "it needs a glibc newer than {LIMIT}, for {}. Build on a system with glibc {LIMIT}, \
         such as a container of AlmaLinux 9",
        beyond.join(", ")
    );
    Ok(newest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_compare_as_numbers() {
        let listing =
            "UND a@GLIBC_2.3.4 (2)\nUND b@GLIBC_2.28 (3)\nName: GLIBC_2.9 Name: GCC_4.2.0";
        assert_eq!(within_limit(listing).unwrap(), Some(Glibc(2, 28)));
    }

    #[test]
    fn a_newer_release_is_refused_with_its_cause() {
        for cause in ["pidfd_spawnp@GLIBC_2.39", "GLIBC_ABI_DT_RELR"] {
            let error = within_limit(&format!("dlopen@GLIBC_2.34 {cause}")).unwrap_err();
            assert!(error.to_string().contains(&format!("for {cause}. Build on")), "{error}");
        }
    }
}
