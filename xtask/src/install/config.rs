//! The installed `rocshmem_config.h`, which clients' build scripts read as text.

use anyhow::{Context, Result};
use std::path::Path;
use xshell::cmd;

pub const HEADER: &str = "include/rocshmem/rocshmem_config.h";

/// The build drops targets that its compiler lacks, so only the product knows which it has.
pub fn kernel_targets(rocshmem_info: &Path) -> Result<Vec<String>> {
    let sh = crate::shell()?;
    let report = cmd!(sh, "{rocshmem_info}").quiet().read()?;
    let rows = report.lines().skip_while(|row| !row.starts_with("# Compiled Arch"));
    let words =
        rows.take_while(|row| !row.starts_with("# System Arch")).flat_map(str::split_whitespace);
    Ok(words.filter(|word| word.starts_with("gfx")).map(Into::into).collect())
}

/// The release of rocSHMEM that the library implements.
pub fn version() -> Result<String> {
    let text = crate::shell()?.read_file(HEADER)?;
    let value = text.lines().find_map(|line| line.strip_prefix("#define ROCSHMEM_VERSION "));
    Ok(value.with_context(|| format!("{HEADER} has no version"))?.trim_matches('"').into())
}

/// The header for this build. What is not known keeps the value that the source gives it.
pub fn header(prefix: Option<&Path>, kernel_targets: &[String]) -> Result<String> {
    let sh = crate::shell()?;
    // Naming the folder keeps git from answering for a repository around an unpacked source tree.
    let commit = cmd!(sh, "git --git-dir=.git rev-parse HEAD").ignore_stderr().read().ok();
    let targets = Some(kernel_targets.join(" ")).filter(|list| !list.is_empty());
    let values = [
        ("ROCSHMEM_GIT_HASH", commit.as_deref()),
        ("ROCSHMEM_INSTALL_PREFIX", prefix.and_then(Path::to_str)),
        ("ROCSHMEM_OFFLOAD_TARGETS", targets.as_deref()),
        ("ROCSHMEMX_KERNEL_TARGETS", targets.as_deref()),
    ];
    let mut text = sh.read_file(HEADER)?;
    for (name, value) in values {
        if let Some(value) = value {
            text = define(&text, name, value)?;
        }
    }
    Ok(text)
}

fn define(text: &str, name: &str, value: &str) -> Result<String> {
    let start = format!("#define {name} ");
    let old = text.lines().find(|line| line.starts_with(&start));
    let old = old.with_context(|| format!("{HEADER} does not define {name}"))?;
    let escape = |letter: char| match letter {
        '"' | '\\' => format!("\\{letter}"),
        _ if letter.is_ascii_control() => format!("\\{:03o}", u32::from(letter)),
        _ => letter.into(),
    };
    Ok(text.replace(old, &format!("{start}\"{}\"", value.chars().map(escape).collect::<String>())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(header: &str, name: &str) -> String {
        let start = format!("#define {name} ");
        header.lines().find_map(|line| line.strip_prefix(&start)).unwrap().into()
    }

    #[test]
    fn a_build_without_kernels_says_so_and_still_offers_targets() {
        let header = header(None, &[]).unwrap();
        assert_eq!(value(&header, "ROCSHMEMX_KERNEL_TARGETS"), "\"\"");
        assert!(value(&header, "ROCSHMEM_OFFLOAD_TARGETS").starts_with("\"gfx"));
    }

    #[test]
    fn values_are_c_literals_on_one_line() {
        let targets = ["gfx942".into(), "gfx950".into()];
        let header = header(Some("/a \"b\"\\\né".as_ref()), &targets).unwrap();
        assert_eq!(value(&header, "ROCSHMEM_INSTALL_PREFIX"), r#""/a \"b\"\\\012é""#);
        assert_eq!(value(&header, "ROCSHMEM_OFFLOAD_TARGETS"), "\"gfx942 gfx950\"");
        assert_eq!(value(&header, "ROCSHMEMX_KERNEL_TARGETS"), "\"gfx942 gfx950\"");
    }
}
