//! ruff and mypy, in a virtual environment of the project's own.

use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

use super::apt;

/// Pinned, because a new release may format or check differently.
const PACKAGES: [&str; 2] = ["ruff==0.14.0", "mypy==1.18.2"];

/// Returns the folder that holds the two programs.
pub fn python_linters() -> Result<PathBuf> {
    let sh = Shell::new()?;
    let home = crate::target_dir().join("tools/linters");
    let (stamp, wanted) = (home.join("installed"), PACKAGES.join(" "));
    if sh.read_file(&stamp).is_ok_and(|installed| installed == wanted) {
        eprintln!("using {wanted} from {}", home.display());
        return Ok(home.join("bin"));
    }
    let probe = cmd!(sh, "python3 -c 'import ensurepip'").quiet().ignore_stderr();
    if probe.run().is_err() {
        apt::install(&["python3-venv"])?;
    }
    eprintln!("installing {wanted} into {}", home.display());
    cmd!(sh, "python3 -m venv --clear {home}").quiet().run()?;
    cmd!(sh, "{home}/bin/pip install --quiet {PACKAGES...}").quiet().run()?;
    sh.write_file(stamp, wanted)?;
    Ok(home.join("bin"))
}
