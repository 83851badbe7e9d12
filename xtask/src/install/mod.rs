//! `cargo xtask install`: a release build, laid out under a prefix.

mod archive;
mod config;
pub mod left_out;
mod manifest;
mod plugins;
mod tree;

use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use xshell::cmd;

use crate::find::MpiKind;
use crate::find::clang::{ADVICE, Choice, Clang};
use crate::{bitcode, find};
pub use config::version;
use left_out::LeftOut;
pub use plugins::{Plugins, cargo_on_verbs, for_mpi, for_ofi, for_verbs, require_network_plugins};
pub use tree::Tree;

/// With the pages that it links to.
const MANUAL: [&str; 7] = [
    "LICENSE",
    "README.md",
    "CHANGELOG.md",
    "docs",
    "benches/README.md",
    "tests/support/card/README.md",
    "tests/support/standin/README.md",
];

const SONAME: &str = "librocshmem.so.3";
const SHARED_LIBRARY: &str = "librocshmem.so.3.9.0";

/// What `include` reaches of `device`, but no program includes.
const PRIVATE: [&str; 3] = ["bitcode", "kernels.hip", "platform/cpu.hpp"];

#[derive(clap::Args)]
pub struct Args {
    /// Where to install; the tree can be moved afterwards
    #[arg(long, value_name = "DIR")]
    prefix: PathBuf,
    /// Put the prefix under this folder, to make a package [default: $DESTDIR]
    #[arg(long, value_name = "DIR")]
    destdir: Option<PathBuf>,
    /// Leave out the device libraries for Triton and other compilers, which are slow to build
    #[arg(long)]
    no_bitcode: bool,
}

/// How the library is built, and which of the parts that are slow to build go with it.
pub struct Parts {
    /// Cargo's.
    pub profile: &'static str,
    pub archive: bool,
    pub bitcode: bool,
    pub plugins: Plugins,
}

impl Parts {
    pub fn all() -> Parts {
        let plugins = Plugins { mpis: MpiKind::ALL.into(), verbs: true, ofi: true };
        Parts { profile: "release", archive: true, bitcode: true, plugins }
    }
}

pub fn run(Args { prefix, destdir, no_bitcode }: Args) -> Result<()> {
    let prefix = std::path::absolute(prefix)?;
    let inherited = || std::env::var_os("DESTDIR").filter(|dir| !dir.is_empty()).map(Into::into);
    let folder = match destdir.or_else(inherited) {
        Some(destdir) => std::path::absolute(destdir)?.join(prefix.strip_prefix("/")?),
        None => prefix.clone(),
    };
    let parts = Parts { bitcode: !no_bitcode, ..Parts::all() };
    contents(find::gpu_compiler()?, &parts, Some(&prefix))?.write(&folder)?;
    eprintln!("Installed into {}", folder.display());
    Ok(())
}

/// Installs everything into `prefix` itself, whatever `DESTDIR` says.
pub fn install(prefix: &Path) -> Result<()> {
    run(Args { prefix: prefix.into(), destdir: Some("/".into()), no_bitcode: false })
}

/// Builds the library and its tools in `target/release`.
pub fn build_library() -> Result<()> {
    build_with(find::gpu_compiler()?, "release", &mut LeftOut::default()).map(drop)
}

/// Returns the GPU compiler, if there is one.
fn build_with(compiler: Choice, profile: &str, left_out: &mut LeftOut) -> Result<Option<PathBuf>> {
    let everything = "the GPU kernels and the bitcode, so only the host platform works";
    let clang = match compiler {
        Choice::Named(Clang { path, lacks }) | Choice::Found(Clang { path, lacks }) => {
            eprintln!("using {}", path.display());
            if !lacks.is_empty() {
                let why = format!("{} does not know them. To get them, {ADVICE}", path.display());
                left_out.add(&format!("the kernels for {}", lacks.join(", ")), why);
            }
            Some(path)
        }
        Choice::Declined => {
            left_out.add(everything, "ROCSHMEM_CLANG was none");
            None
        }
        Choice::Missing(why) => {
            left_out.add(everything, format!("{why}\nTo get them, {ADVICE}"));
            None
        }
    };
    let sh = crate::shell()?;
    // Cargo cannot see that a compiler has been installed since, but it sees this change.
    sh.set_var("ROCSHMEM_CLANG", clang.as_deref().unwrap_or("none".as_ref()));
    cmd!(sh, "cargo build --profile {profile} --package rocshmem").run()?;
    Ok(clang)
}

/// Builds what is out of date, and lists an install's files. `prefix` is only recorded.
pub fn contents(compiler: Choice, parts: &Parts, prefix: Option<&Path>) -> Result<Tree> {
    let mut left_out = LeftOut::default();
    let (sh, clang) = (crate::shell()?, build_with(compiler, parts.profile, &mut left_out)?);
    let (root, built) = (crate::root(), crate::target_dir().join(parts.profile));
    let mut tree = Tree::default();
    tree.copy(format!("lib/{SHARED_LIBRARY}"), &built.join("librocshmem.so"))?;
    tree.link(format!("lib/{SONAME}"), SHARED_LIBRARY);
    tree.link("lib/librocshmem.so", SONAME);
    // The name that Mojo opens.
    tree.link("lib/librocshmem_host.so", SONAME);
    if parts.archive {
        tree.copy("lib/librocshmem.a", &archive::build(&built)?)?;
    }
    plugins::add(&mut tree, &parts.plugins, &mut left_out)?;
    tree.copy("lib/pkgconfig", &root.join("pkgconfig"))?;
    tree.copy("lib/cmake/rocshmem", &root.join("cmake"))?;
    tree.copy("share/rocshmem/CMakeLists.txt", &root.join("xtask/src/install/checkout.cmake"))?;
    for tool in ["rocshmem_info", "rocshmem-run"] {
        tree.copy(format!("bin/{tool}"), &built.join(tool))?;
    }
    tree.copy("include", &root.join("include"))?;
    for private in PRIVATE {
        tree.leave_out(&Path::new("include/rocshmem/device").join(private));
    }
    let targets = config::kernel_targets(&built.join("rocshmem_info"))?;
    tree.text(config::HEADER, config::header(prefix, &targets)?);
    if let Some(clang) = clang.filter(|_| parts.bitcode) {
        let headers = bitcode::check_headers(&clang);
        for library in bitcode::build(&clang, &targets, headers.is_ok())? {
            let name = library.file_name().context("a library has a name")?;
            tree.copy(Path::new("lib").join(name), &library)?;
        }
        if let Err(why) = headers {
            left_out.add("the bitcode", why);
        }
    }
    for name in MANUAL {
        tree.copy(Path::new("share/doc/rocshmem").join(name), &root.join(name))?;
    }
    // By their endings, since users build in that folder.
    for example in sh.read_dir("examples")? {
        let kind = example.extension().and_then(|kind| kind.to_str());
        let is_source = matches!(kind, Some("c" | "hip" | "hpp" | "rs" | "py" | "md"));
        if is_source || example.ends_with("CMakeLists.txt") {
            tree.copy(Path::new("share/doc/rocshmem").join(example.strip_prefix(root)?), &example)?;
        }
    }
    left_out.report(&mut tree);
    Ok(tree)
}
