//! What the vendors' libraries say of the links between GPUs. No job needs any of it.

use std::ffi::{CString, c_char, c_int, c_uint};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::declare::driver_table;
use super::load;
use super::loader::{DriverLibrary, Unavailable};
use super::status::Describe;
use super::vendor::Vendor;
use crate::config::PlatformKind;
use crate::error::{Error, Result};

/// What joins two GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Medium {
    Xgmi { hops: u32 },
    NvLink,
    Pcie,
    Unknown,
}

/// `nvmlDevice_t`.
#[repr(transparent)]
#[derive(Clone, Copy, Default)]
pub struct NvmlDevice(usize);

/// `nvmlFieldValue_t`, for a field that is an `unsigned int`.
#[repr(C)]
#[derive(Default)]
pub struct Field {
    id: c_uint,
    scope: c_uint,
    times: [i64; 2],
    kind: c_int,
    status: c_int,
    value: [c_uint; 2],
}

driver_table! {
    HipLinks {
        safe link(device: c_int, peer: c_int, kind: &mut u32, hops: &mut u32) =
            hip::hipExtGetLinkTypeAndHopCount;
    }
}

driver_table! {
    /// NVIDIA's management library, which comes with the driver.
    Nvml {
        safe init() = unchecked::nvmlInit_v2;
        unsafe device(bus_id: *const c_char, out: &mut NvmlDevice) =
            unchecked::nvmlDeviceGetHandleByPciBusId_v2;
        safe peer_status(device: NvmlDevice, peer: NvmlDevice, which: c_int, out: &mut c_int) =
            unchecked::nvmlDeviceGetP2PStatus;
        safe link_state(device: NvmlDevice, link: c_uint, out: &mut c_int) =
            unchecked::nvmlDeviceGetNvLinkState;
        safe far_end(device: NvmlDevice, link: c_uint, out: &mut c_int) =
            unchecked::nvmlDeviceGetNvLinkRemoteDeviceType;
        unsafe fields(device: NvmlDevice, count: c_int, fields: *mut Field) =
            unchecked::nvmlDeviceGetFieldValues;
    }
}

/// Whether the platform's runtime is there, usable or not.
pub fn is_installed(kind: PlatformKind) -> bool {
    !matches!(load(kind), Err(Unavailable::NotInstalled(_)))
}

pub struct Links {
    vendor: Box<dyn Vendor>,
    hip: Option<HipLinks>,
    nvml: Option<Nvml>,
}

impl Links {
    pub fn open(kind: PlatformKind) -> Result<Links> {
        let vendor = load(kind).map_err(Error::system)?;
        let untold: Describe = Arc::new(|_| None);
        let (mut hip, mut nvml) = (None, None);
        if kind == PlatformKind::Hip {
            let library = DriverLibrary::open("libamdhip64", "hip", &[]);
            hip = library.and_then(|it| HipLinks::load(&it, &untold)).ok();
        } else {
            let files = ["libnvidia-ml.so.1".to_owned()];
            let library = DriverLibrary::open("libnvidia-ml", "nvml", &files);
            nvml = library.and_then(|it| Nvml::load(&it, &untold)).ok();
        }
        Ok(Links { vendor, hip, nvml: nvml.filter(|nvml| nvml.init().is_ok()) })
    }

    pub fn medium(&self, device: c_int, peer: c_int) -> Medium {
        self.hip_medium(device, peer).or(self.nvml_medium(device, peer)).unwrap_or(Medium::Unknown)
    }

    pub fn carries_atomics(&self, device: c_int, peer: c_int) -> Result<bool> {
        self.vendor.carries_atomics(device, peer)
    }

    /// Whether processes that share the GPU are known to run in turns.
    pub fn takes_turns(&self, device: c_int) -> bool {
        self.vendor.runs_beside_others(device) == Some(false)
    }

    /// In GB/s each way, of the GPU's active links to NVSwitches, which serve any peer.
    pub fn switch_bandwidth(&self, device: c_int) -> Option<f64> {
        const MOST_LINKS: c_uint = 36;
        const ENABLED: c_int = 1;
        const SWITCH: c_int = 2;
        const COMMON_SPEED_IN_MB: c_uint = 90;
        let (nvml, device) = self.in_nvml(device)?;
        let leads_to_switch = |&link: &c_uint| {
            let (mut state, mut end) = (0, 0);
            nvml.link_state(device, link, &mut state).is_ok()
                && nvml.far_end(device, link, &mut end).is_ok()
                && (state, end) == (ENABLED, SWITCH)
        };
        let links = (0..MOST_LINKS).filter(leads_to_switch).count();
        let mut speed = Field { id: COMMON_SPEED_IN_MB, ..Field::default() };
        // SAFETY: it is given one field.
        unsafe { nvml.fields(device, 1, &mut speed) }.check().ok()?;
        let total = links as f64 * f64::from(speed.value[0]) / 1000.0;
        (speed.status == 0 && total > 0.0).then_some(total)
    }

    /// HIP works the hops out from a weight, which on PCIe counts no switches.
    fn hip_medium(&self, device: c_int, peer: c_int) -> Option<Medium> {
        const PCIE: u32 = 2;
        const XGMI: u32 = 4;
        let (mut kind, mut hops) = (0, 0);
        self.hip.as_ref()?.link(device, peer, &mut kind, &mut hops).check().ok()?;
        match kind {
            PCIE => Some(Medium::Pcie),
            XGMI => Some(Medium::Xgmi { hops }),
            _ => None,
        }
    }

    fn nvml_medium(&self, device: c_int, peer: c_int) -> Option<Medium> {
        const OVER_NVLINK: c_int = 2;
        let ((nvml, device), (_, peer)) = (self.in_nvml(device)?, self.in_nvml(peer)?);
        let mut status = 0;
        nvml.peer_status(device, peer, OVER_NVLINK, &mut status).check().ok()?;
        Some(if status == 0 { Medium::NvLink } else { Medium::Pcie })
    }

    fn in_nvml(&self, ordinal: c_int) -> Option<(&Nvml, NvmlDevice)> {
        let nvml = self.nvml.as_ref()?;
        let bus_id = CString::new(self.vendor.bus_id(ordinal).ok()?).ok()?;
        let mut device = NvmlDevice::default();
        // SAFETY: the text is terminated.
        unsafe { nvml.device(bus_id.as_ptr(), &mut device) }.check().ok()?;
        Some((nvml, device))
    }
}
