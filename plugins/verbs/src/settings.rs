//! The variables that the plugin honours. The library has checked their form, and given defaults.

use rocshmem_plugin::{Result, Setup};

pub const USE_IB_HCA: &str = "ROCSHMEM_USE_IB_HCA";
pub const HCA_LIST: &str = "ROCSHMEM_HCA_LIST";
pub const PROVIDER: &str = "ROCSHMEM_GDA_PROVIDER";
pub const GID_INDEX: &str = "ROCSHMEM_GDA_GID_INDEX";

/// What decides the choice of a card.
#[derive(Default)]
pub struct Wishes {
    pub only: Option<String>,
    pub list: Option<String>,
    pub provider: Option<String>,
    /// The PCI address of the PE's GPU.
    pub gpu: Option<String>,
    pub rank: usize,
}

pub struct Settings {
    pub wishes: Wishes,
    pub gid_index: Option<u8>,
    pub traffic_class: u8,
    pub queue_depth: usize,
    pub relaxed_ordering: bool,
}

impl Settings {
    pub fn read(setup: &Setup) -> Result<Settings> {
        let number = |name| setup.setting(name).and_then(|text| count(&text));
        let byte = |name| match number(name) {
            Some(value @ 256..) => Err(format!("{name}={value} is more than 255")),
            value => Ok(value.map(|value| value as u8)),
        };
        let is_on = |name| {
            setup.setting(name).is_some_and(|text| text == "1" || text.eq_ignore_ascii_case("true"))
        };
        Ok(Settings {
            wishes: Wishes {
                only: setup.setting(USE_IB_HCA),
                list: setup.setting(HCA_LIST),
                provider: setup.setting(PROVIDER),
                gpu: setup.setting("GPU_BUS_ID"),
                rank: setup.rank as usize,
            },
            gid_index: byte(GID_INDEX)?,
            traffic_class: byte("ROCSHMEM_GDA_TRAFFIC_CLASS")?.unwrap_or(0),
            queue_depth: number("ROCSHMEM_GDA_SQ_SIZE").unwrap_or(usize::MAX).max(1),
            relaxed_ordering: is_on("ROCSHMEM_GDA_PCIE_RELAXED_ORDERING"),
        })
    }
}

/// A number written as in C.
fn count(text: &str) -> Option<usize> {
    let text = text.trim_start_matches('+').to_ascii_lowercase();
    match text.strip_prefix("0x") {
        Some(digits) => usize::from_str_radix(digits, 16),
        None => usize::from_str_radix(&text, if text.starts_with('0') { 8 } else { 10 }),
    }
    .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(lines: &std::ffi::CStr) -> Result<Settings> {
        let gpu = rocshmem_plugin::Gpu::None;
        let settings = lines.as_ptr();
        Settings::read(&Setup { rank: 0, size: 2, arena: 0, gpu, communicator: 0, settings })
    }

    #[test]
    fn values_are_read_as_the_library_reads_them() {
        let lines = c"ROCSHMEM_GDA_TRAFFIC_CLASS=0X6a\nROCSHMEM_GDA_SQ_SIZE=+010\n\
            ROCSHMEM_GDA_GID_INDEX=0\nROCSHMEM_GDA_PCIE_RELAXED_ORDERING=True";
        let read = read(lines).unwrap();
        assert_eq!((read.traffic_class, read.queue_depth, read.gid_index), (106, 8, Some(0)));
        assert!(read.relaxed_ordering);
    }

    #[test]
    fn a_value_beyond_its_field_is_refused() {
        let error = read(c"ROCSHMEM_GDA_TRAFFIC_CLASS=256").err().unwrap();
        assert!(error.contains("ROCSHMEM_GDA_TRAFFIC_CLASS=256"), "{error}");
    }
}
