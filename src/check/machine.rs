//! The GPUs that init would find. A PE looks, since a runtime may crash or hang as it starts.

use std::ffi::c_int;

use serde::{Deserialize, Serialize};

use super::sysfs::Sysfs;
use crate::config::PlatformKind;
use crate::error::Result;
use crate::platform::{DeviceFacts, Links, Medium, check_kernels_for, is_installed, survey};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Machine {
    /// `None` for the host platform.
    pub runtime: Option<(Make, String)>,
    /// Those that the library can use.
    pub gpus: Vec<Gpu>,
    /// A line for each that the library has no kernels for, such as one within the CPU.
    pub unsupported: Vec<String>,
    /// A line for each about which the runtime has failed a query.
    pub faulty: Vec<String>,
    pub passed_over: Vec<PassedOver>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Make {
    Amd,
    Nvidia,
}

/// A platform that init would have preferred.
#[derive(Debug, Serialize, Deserialize)]
pub struct PassedOver {
    pub make: Make,
    pub is_installed: bool,
    pub why: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Gpu {
    pub ordinal: usize,
    pub name: String,
    pub architecture: String,
    pub bus_id: String,
    pub takes_turns: bool,
    pub switch_bandwidth: Option<f64>,
    /// By ordinal. `None` for itself.
    pub links: Vec<Option<Link>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Link {
    pub medium: Medium,
    pub has_access: bool,
    pub has_atomics: std::result::Result<bool, String>,
}

impl Make {
    pub fn platform(self) -> PlatformKind {
        if self == Make::Amd { PlatformKind::Hip } else { PlatformKind::Cuda }
    }
}

impl Machine {
    pub fn find(wanted: Option<PlatformKind>) -> Result<Machine> {
        let mut machine = Machine::default();
        if wanted == Some(PlatformKind::Host) {
            return Ok(machine);
        }
        for (kind, found) in survey().into_iter().filter(|it| wanted.is_none_or(|w| w == it.0)) {
            let make = if kind == PlatformKind::Hip { Make::Amd } else { Make::Nvidia };
            let found = match found {
                Ok(found) => found,
                Err(why) => {
                    let (is_installed, why) = (is_installed(kind), why.to_string());
                    machine.passed_over.push(PassedOver { make, is_installed, why });
                    continue;
                }
            };
            let links = Links::open(kind)?;
            for (ordinal, facts) in found.devices.into_iter().enumerate() {
                match facts.map(|facts| (check_kernels_for(&facts.architecture), facts)) {
                    Ok((Ok(()), facts)) => machine.gpus.push(Gpu::describe(ordinal, facts, &links)),
                    Ok((Err(why), _)) => machine.unsupported.push(format!("GPU {ordinal}: {why}")),
                    Err(why) => machine.faulty.push(format!("GPU {ordinal}: {why}")),
                }
            }
            machine.runtime = Some((make, found.runtime));
            break;
        }
        Ok(machine)
    }

    pub fn make(&self) -> Option<Make> {
        self.runtime.as_ref().map(|(make, _)| *make)
    }

    /// Its times would say nothing of any hardware.
    pub fn is_simulated(&self) -> bool {
        self.gpus.iter().any(Gpu::is_simulated)
    }
}

impl Gpu {
    fn is_simulated(&self) -> bool {
        self.name == "Simulated GPU"
    }

    /// A simulated GPU's bus id may be some real device's.
    pub fn sysfs(&self) -> Sysfs {
        if self.is_simulated() { Sysfs::empty() } else { Sysfs::system() }
    }

    fn describe(ordinal: usize, facts: DeviceFacts, links: &Links) -> Gpu {
        let DeviceFacts { name, architecture, bus_id, reaches, .. } = facts;
        let device = ordinal as c_int;
        let link = |peer, has_access| Link {
            medium: links.medium(device, peer),
            has_access,
            has_atomics: links.carries_atomics(device, peer).map_err(|why| why.to_string()),
        };
        Gpu {
            ordinal,
            name,
            architecture,
            bus_id,
            takes_turns: links.takes_turns(device),
            switch_bandwidth: links.switch_bandwidth(device),
            links: (0..).zip(reaches).map(|(peer, can)| can.map(|can| link(peer, can))).collect(),
        }
    }
}
