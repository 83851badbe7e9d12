//! Makes HIP load gfx950's code, which it does not know before 6.4: in copies of the program and
//! the library, gfx950's code objects and gfx942's trade labels.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use xshell::cmd;

use crate::provision;

/// Each one's name, and its number in the flags of an ELF header.
const GFX942: (&[u8], u8) = (b"gfx942", 0x4c);
const GFX950: (&[u8], u8) = (b"gfx950", 0x4f);

/// The start of an ELF header for AMD's HSA, and where its flags are.
const CODE_OBJECT: &[u8] = b"\x7fELF\x02\x01\x01\x40";
const FLAGS_AT: usize = 48;

/// Returns the copy, which is under `folder`.
pub fn copy(file: &Path, folder: &Path) -> Result<PathBuf> {
    let original = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let (mut bytes, mut has_gfx950) = (original.clone(), false);
    for ((name, number), (other_name, other_number)) in [(GFX942, GFX950), (GFX950, GFX942)] {
        for at in memmem::find_iter(&original, name) {
            bytes[at..at + name.len()].copy_from_slice(other_name);
        }
        let flags = memmem::find_iter(&original, CODE_OBJECT).map(|at| at + FLAGS_AT);
        for at in flags.filter(|&at| original.get(at) == Some(&number)) {
            bytes[at] = other_number;
            has_gfx950 |= number == GFX950.1;
        }
    }
    ensure!(has_gfx950, "{} has no uncompressed code for gfx950", file.display());

    let mut place = DefaultHasher::new();
    fs::canonicalize(file)?.hash(&mut place);
    let folder = folder.join(format!("relabelled/{:016x}", place.finish()));
    let (copy, draft) = (
        folder.join(file.file_name().context("a file has a name")?),
        folder.join(std::process::id().to_string()),
    );
    fs::create_dir_all(&folder)?;
    // Renaming keeps the old copy whole for a job that is running it.
    fs::write(&draft, bytes)?;
    fs::set_permissions(&draft, fs::metadata(file)?.permissions())?;
    fs::rename(draft, &copy)?;
    Ok(copy)
}

/// The compiler's libLLVM. ROCm's compiler has none, but then HIP's own decoder is as recent.
pub fn decoder() -> Result<Option<PathBuf>> {
    let (sh, clang) = (crate::shell()?, provision::gpu_compiler()?);
    let libraries = cmd!(sh, "ldd {clang}").quiet().ignore_status().read()?;
    let mut words = libraries.split_whitespace();
    Ok(words.find(|word| word.contains("/libLLVM")).map(PathBuf::from))
}
