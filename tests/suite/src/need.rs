//! What a machine may lack. A test that wants such a thing is listed as ignored, with the reason.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;
use std::{error, fmt};

use crate::cluster::Cluster;
use crate::guest;
use crate::launcher::Mpi;
use crate::process::output_of;
use crate::settings::settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Simulator,
    /// `mpicc`, of either kind.
    MpiHeaders,
    Launcher(Mpi),
    Plugin(Mpi),
    Valgrind,
    CMake,
    VerbsLibraries,
    Guest,
    Namespaces,
    Cargo,
}

/// The error that makes a test an ignored one.
#[derive(Debug)]
pub struct Lack(pub Need);

impl Need {
    pub fn require(self) -> Result<(), Lack> {
        static KNOWN: Mutex<BTreeMap<Need, bool>> = Mutex::new(BTreeMap::new());
        let is_met = *KNOWN.lock().unwrap().entry(self).or_insert_with(|| self.is_met());
        if is_met { Ok(()) } else { Err(Lack(self)) }
    }

    fn is_met(self) -> bool {
        let answer = |tool: &str, option: &str| output_of(Command::new(tool).arg(option)).ok();
        match self {
            Need::Simulator => settings().sim.join("libhsa-runtime64.so.1").is_file(),
            Need::MpiHeaders => answer("mpicc", "-show").is_some(),
            Need::Launcher(mpi) => mpi.is_installed(),
            Need::Plugin(mpi) => settings().prefix.join("lib").join(mpi.plugin()).is_file(),
            Need::Valgrind => answer("valgrind", "--version").is_some(),
            Need::CMake => ["cmake", "make"].iter().all(|it| answer(it, "--version").is_some()),
            Need::VerbsLibraries => ["ibverbs", "mlx5"].iter().all(|name| {
                let file = answer("cc", &format!("-print-file-name=lib{name}.so"));
                file.is_some_and(|file| Path::new(file.trim()).is_absolute())
            }),
            Need::Guest => guest::is_provisioned(),
            Need::Namespaces => Cluster::is_possible(),
            Need::Cargo => answer("cargo", "--version").is_some(),
        }
    }
}

impl Lack {
    /// A complete run excuses only what no package can provide.
    pub fn is_excused(&self) -> bool {
        !settings().complete || matches!(self.0, Need::Guest | Need::Namespaces)
    }
}

impl fmt::Display for Lack {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&match self.0 {
            Need::Simulator => "no simulator: it needs ROCm's HIP runtime, or micromamba".into(),
            Need::MpiHeaders => "no MPI: mpicc is not on PATH".into(),
            Need::Launcher(mpi) => format!("no mpirun of {} on PATH", mpi.name()),
            Need::Plugin(mpi) => {
                format!("no {}: it needs that MPI's mpicc, and libclang", mpi.plugin())
            }
            Need::Valgrind => "no valgrind on PATH".into(),
            Need::CMake => "no cmake and make on PATH".into(),
            Need::VerbsLibraries => "no libibverbs.so and libmlx5.so to link with".into(),
            Need::Guest => "no Soft-RoCE guest: it needs Debian on x86-64".into(),
            Need::Namespaces => "no network namespaces: they need ip, unshare and nsenter".into(),
            Need::Cargo => String::from("no cargo on PATH"),
        })
    }
}

impl error::Error for Lack {}
