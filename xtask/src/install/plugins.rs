//! The network plugins. Each is built where its toolchain is installed, and left out otherwise.

use anyhow::{Result, ensure};
use std::hash::{DefaultHasher, Hash, Hasher};
use xshell::{Shell, cmd};

use super::Tree;
use crate::provision::{self, MpiKind};

/// Builds the plugins, and adds them to `lib`.
pub fn add(tree: &mut Tree) -> Result<()> {
    for kind in MpiKind::ALL {
        let plugin = Plugin { file: format!("librocshmem_mpi_{}.so", kind.stem()), crate_: "mpi" };
        plugin.add(tree, |sh| for_mpi(sh, kind))?;
    }
    Plugin { file: "librocshmem_verbs.so".into(), crate_: "verbs" }.add(tree, for_verbs)
}

struct Plugin {
    file: String,
    /// Its package is `rocshmem-` and this.
    crate_: &'static str,
}

impl Plugin {
    /// `prepare` sets up the shell and returns cargo's options, or says what is missing.
    fn add(&self, tree: &mut Tree, prepare: impl Fn(&Shell) -> Result<Vec<String>>) -> Result<()> {
        let (Plugin { file, crate_ }, sh) = (self, crate::shell()?);
        let build = |options: Vec<String>| {
            Ok(cmd!(sh, "cargo build --release --package rocshmem-{crate_} {options...}").run()?)
        };
        // A toolchain that does not work must not cost the user the library itself.
        if let Err(why) = prepare(&sh).and_then(build) {
            eprintln!("Leaving out {file}: {why:#}");
            return Ok(());
        }
        let built = crate::target_dir().join(format!("release/librocshmem_{crate_}.so"));
        tree.copy(format!("lib/{file}"), &built)
    }
}

fn for_mpi(sh: &Shell, kind: MpiKind) -> Result<Vec<String>> {
    let mpi = provision::installed_mpi(kind)?;
    sh.set_var("LIBCLANG_PATH", provision::installed_libclang()?);
    sh.set_var("MPICC", &mpi.wrapper);
    // Cargo does not know that mpi-sys depends on `MPICC`. It does keep a build for each profile,
    // so a harmless setting gives each MPI its own, while all share one build of bindgen.
    let mut hasher = DefaultHasher::new();
    mpi.hash(&mut hasher);
    let units = 1 + hasher.finish() % 1_000_000;
    Ok(vec![format!("--config=profile.release.package.mpi-sys.codegen-units={units}")])
}

fn for_verbs(sh: &Shell) -> Result<Vec<String>> {
    // Registration by dma-buf is the latest of the calls that the plugin needs.
    let header = cmd!(sh, "cc -E -x c -").stdin("#include <infiniband/verbs.h>\n");
    let header = header.quiet().ignore_stderr().read().unwrap_or_default();
    ensure!(header.contains("ibv_reg_dmabuf_mr"), "there are no headers of libibverbs 34 or later");
    sh.set_var("LIBCLANG_PATH", provision::installed_libclang()?);
    Ok(Vec::new())
}
