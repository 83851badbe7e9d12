//! `cargo xtask lint`: what can be checked without running the library.

use anyhow::Result;
use xshell::cmd;

use crate::{generate, provision};

/// Git pathspecs for the hand-written C, C++, HIP and CUDA; `.gitattributes` marks the rest.
const C_FAMILY: [&str; 7] =
    ["*.c", "*.h", "*.cpp", "*.hpp", "*.hip", "*.cu", ":(exclude,attr:linguist-generated)"];

/// All of `python/` but its tests.
const TYPED_PYTHON: [&str; 4] =
    ["python/_rocshmem4py-stubs", "python/rocshmem4py", "python/benches", "python/hatch_build.py"];

pub fn run() -> Result<()> {
    let clang_format = provision::clang_format()?;
    let sh = crate::shell()?;
    sh.set_var("ROCSHMEM_CLANG", provision::gpu_compiler()?);
    provision::mpi()?;
    provision::verbs()?;

    cmd!(sh, "cargo fmt --all --check").run()?;
    cmd!(sh, "cargo clippy --workspace --all-targets -- -D warnings").run()?;
    let files = cmd!(sh, "git ls-files -z -- {C_FAMILY...}").read()?;
    let files = files.split_terminator('\0');
    cmd!(sh, "{clang_format} --dry-run -Werror {files...}").quiet().run()?;

    let linters = provision::python_linters()?;
    sh.set_var("RUFF_CACHE_DIR", crate::target_dir().join("ruff"));
    sh.set_var("MYPY_CACHE_DIR", crate::target_dir().join("mypy"));
    cmd!(sh, "{linters}/ruff format --check").run()?;
    cmd!(sh, "{linters}/ruff check").run()?;
    cmd!(sh, "{linters}/mypy --strict benches {TYPED_PYTHON...}").run()?;

    generate::run(generate::Args { check: true, no_docs: false })
}
