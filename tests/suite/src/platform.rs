//! Where a job runs.

use std::fmt;
use std::path::PathBuf;

use crate::settings::settings;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Platform {
    Host,
    /// The CPU stand-in for the HIP runtime of ROCm 6.
    Hip6,
    /// The same for ROCm 7.
    Hip7,
    Hip,
    Cuda,
}

use Platform::{Cuda, Hip, Hip6, Hip7, Host};

impl Platform {
    pub const ALL: [Platform; 5] = [Host, Hip6, Hip7, Hip, Cuda];

    pub fn named(name: &str) -> Option<Platform> {
        Self::ALL.into_iter().find(|platform| platform.to_string() == name)
    }

    pub fn is_standin(self) -> bool {
        matches!(self, Hip6 | Hip7)
    }

    /// A process takes seconds to start on a real GPU, so only tests that involve it run there.
    pub fn is_real_gpu(self) -> bool {
        matches!(self, Hip | Cuda)
    }

    /// The value of `ROCSHMEM_PLATFORM`.
    pub fn library_name(self) -> &'static str {
        match self {
            Host => "host",
            Hip6 | Hip7 | Hip => "hip",
            Cuda => "cuda",
        }
    }

    /// The folder that holds `libamdhip64.so`.
    pub fn hip_runtime(self) -> Option<PathBuf> {
        match self {
            Host | Cuda => None,
            Hip6 | Hip7 => Some(settings().standin.join(self.to_string())),
            Hip => Some(settings().hip_include.join("../lib")),
        }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Hip6 => "hip6",
            Hip7 => "hip7",
            _ => self.library_name(),
        })
    }
}
