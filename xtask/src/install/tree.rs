//! The files of an install, and how they replace those of an earlier one.

use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::manifest;

/// Files by their paths under the prefix.
#[derive(Default)]
pub struct Tree(BTreeMap<PathBuf, Entry>);

enum Entry {
    File { bytes: Vec<u8>, mode: u32 },
    Link(PathBuf),
}

impl Tree {
    /// Adds a file, or a folder with all that it holds.
    pub fn copy(&mut self, path: impl Into<PathBuf>, source: &Path) -> Result<()> {
        let (path, reading) = (path.into(), || format!("reading {}", source.display()));
        let metadata = fs::metadata(source).with_context(reading)?;
        if metadata.is_dir() {
            for entry in fs::read_dir(source).with_context(reading)? {
                let entry = entry?;
                self.copy(path.join(entry.file_name()), &entry.path())?;
            }
        } else {
            let mode = if metadata.permissions().mode() & 0o100 == 0 { 0o644 } else { 0o755 };
            self.0
                .insert(path, Entry::File { bytes: fs::read(source).with_context(reading)?, mode });
        }
        Ok(())
    }

    pub fn text(&mut self, path: impl Into<PathBuf>, text: String) {
        self.0.insert(path.into(), Entry::text(text));
    }

    pub fn link(&mut self, path: impl Into<PathBuf>, target: &str) {
        self.0.insert(path.into(), Entry::Link(target.into()));
    }

    /// Takes back a file, or a folder with all that it holds.
    pub fn leave_out(&mut self, path: &Path) {
        self.0.retain(|file, _| !file.starts_with(path));
    }

    /// Installs into `prefix`, and removes what only the earlier install there had.
    pub fn write(&self, prefix: &Path) -> Result<()> {
        let leftovers = manifest::leftovers(prefix, |file| self.0.contains_key(file))?;
        for (path, entry) in &self.0 {
            entry.write(&prefix.join(path))?;
        }
        for file in leftovers {
            let path = prefix.join(&file);
            fs::remove_file(&path).with_context(|| format!("removing {}", path.display()))?;
            eprintln!("Removed {}", path.display());
            // This stops at the first folder that is not empty: the prefix, at the latest.
            let _ = path.ancestors().skip(1).try_for_each(fs::remove_dir);
        }
        let manifest = manifest::of(prefix, self.0.keys().map(PathBuf::as_path))?;
        Entry::text(manifest).write(&prefix.join(manifest::PATH))
    }
}

impl Entry {
    fn text(text: String) -> Entry {
        Entry::File { bytes: text.into(), mode: 0o644 }
    }

    /// Creates `path` under another name and renames it, because writing over a library would
    /// corrupt the programs that have it mapped.
    fn write(&self, path: &Path) -> Result<()> {
        // A new time would make every client rebuild.
        if self.is_at(path).unwrap_or(false) {
            return Ok(());
        }
        let mut new = path.as_os_str().to_owned();
        new.push(format!(".{}.new", std::process::id()));
        let result = (path.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| self.create(new.as_ref()))
            .and_then(|()| fs::rename(&new, path));
        if result.is_err() {
            let _ = fs::remove_file(&new);
        }
        result.with_context(|| format!("installing {}", path.display()))
    }

    fn is_at(&self, path: &Path) -> io::Result<bool> {
        Ok(match self {
            Entry::File { bytes, mode } => {
                let found = fs::symlink_metadata(path)?;
                found.is_file()
                    && found.permissions().mode() & 0o777 == *mode
                    && fs::read(path)? == *bytes
            }
            Entry::Link(target) => fs::read_link(path)? == *target,
        })
    }

    fn create(&self, path: &Path) -> io::Result<()> {
        match self {
            Entry::File { bytes, mode } => {
                fs::write(path, bytes)?;
                fs::set_permissions(path, Permissions::from_mode(*mode))
            }
            Entry::Link(target) => symlink(target, path),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::MetadataExt;
    use xshell::{Shell, TempDir};

    fn tree(files: &[(&str, &str)]) -> Tree {
        let mut tree = Tree::default();
        files.iter().for_each(|&(path, text)| tree.text(path, text.into()));
        tree
    }

    fn scratch() -> TempDir {
        Shell::new().unwrap().create_temp_dir().unwrap()
    }

    #[test]
    fn a_new_install_removes_only_what_the_old_one_put_there() {
        let scratch = scratch();
        let at = |path: &str| scratch.path().join(path);
        let mut old =
            tree(&[("lib/kept", "1"), ("lib/v1", ""), ("lib/edited", ""), ("old/deep/file", "")]);
        old.text("lib/deleted", String::new());
        old.link("lib/link", "v1");
        old.write(scratch.path()).unwrap();
        fs::write(at("lib/foreign"), "").unwrap();
        fs::write(at("lib/edited"), "another package's").unwrap();
        fs::remove_file(at("lib/deleted")).unwrap();

        tree(&[("lib/kept", "2")]).write(scratch.path()).unwrap();
        let left = Shell::new().unwrap().read_dir(at("lib")).unwrap();
        assert_eq!(left, ["lib/edited", "lib/foreign", "lib/kept"].map(at));
        assert_eq!(fs::read_to_string(at("lib/kept")).unwrap(), "2");
        assert!(!at("old").exists());
    }

    #[test]
    fn a_manifest_cannot_name_files_outside_its_prefix() {
        let scratch = scratch();
        let (prefix, outside) = (scratch.path().join("prefix"), scratch.path().join("outside"));
        tree(&[("file", "")]).write(&prefix).unwrap();
        fs::write(&outside, "").unwrap();
        let damaged = manifest::of(&prefix, [Path::new("../outside"), &outside]).unwrap();
        fs::write(prefix.join(manifest::PATH), damaged + "nonsense\n").unwrap();
        tree(&[("file", "")]).write(&prefix).unwrap();
        assert!(outside.exists());
    }

    #[test]
    fn only_changed_files_are_written_and_never_in_place() {
        let scratch = scratch();
        let inode = |path| fs::metadata(scratch.path().join(path)).unwrap().ino();
        tree(&[("same", "1"), ("changed", "1")]).write(scratch.path()).unwrap();
        let before = [inode("same"), inode("changed")];
        tree(&[("same", "1"), ("changed", "2")]).write(scratch.path()).unwrap();
        assert_eq!(inode("same"), before[0]);
        assert_ne!(inode("changed"), before[1]);
    }
}
