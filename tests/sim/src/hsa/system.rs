//! Start-up, and questions about the runtime as a whole.

use std::ffi::{c_char, c_void};
use std::sync::LazyLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{Answer, Status};
use crate::settings::SETTINGS;
use crate::signal::nanoseconds;

#[unsafe(no_mangle)]
extern "C" fn hsa_init() -> Status {
    LazyLock::force(&SETTINGS);
    // Each block of device memory holds a descriptor. Without more, allocations fail sooner.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    Status::SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsa_shut_down() -> Status {
    Status::SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsa_status_string(status: Status, text: &mut *const c_char) -> Status {
    let name = if status.0 == 0x1016 { c"HSA_STATUS_ERROR_EXCEPTION" } else { c"an HSA error" };
    *text = name.as_ptr();
    Status::SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsa_system_get_info(key: u32, answer: Answer) -> Status {
    const VERSION_MAJOR: u32 = 0;
    const VERSION_MINOR: u32 = 1;
    const TIMESTAMP: u32 = 2;
    const TIMESTAMP_FREQUENCY: u32 = 3;
    const SVM_SUPPORTED: u32 = 0x201;
    const SVM_ACCESSIBLE_BY_DEFAULT: u32 = 0x202;
    const DMABUF_SUPPORTED: u32 = 0x204;
    const VIRTUAL_MEMORY_SUPPORTED: u32 = 0x205;
    const XNACK_ENABLED: u32 = 0x206;
    match key {
        VERSION_MAJOR | VERSION_MINOR => answer.give(1u16),
        TIMESTAMP => answer.give(nanoseconds()),
        TIMESTAMP_FREQUENCY => answer.give(1_000_000_000u64),
        SVM_SUPPORTED | SVM_ACCESSIBLE_BY_DEFAULT | XNACK_ENABLED => answer.give(false),
        DMABUF_SUPPORTED | VIRTUAL_MEMORY_SUPPORTED => answer.give(true),
        _ => Status::INVALID_ARGUMENT,
    }
}

/// HIP wants only the first entry of the loader's table.
#[unsafe(no_mangle)]
extern "C" fn hsa_system_get_major_extension_table(
    extension: u16,
    _version: u16,
    _bytes: usize,
    table: Answer,
) -> Status {
    const AMD_LOADER: u16 = 0x201;
    extern "C" fn host_address(on_device: u64, on_host: &mut u64) -> Status {
        Status::giving(on_host, || Ok(on_device))
    }
    match extension {
        AMD_LOADER => table.give(host_address as *const c_void),
        _ => Status::INVALID_ARGUMENT,
    }
}

/// Switches that change nothing that is simulated.
macro_rules! accepted {
    ($($name:ident),*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> Status {
            Status::SUCCESS
        }
    )*};
}
accepted!(
    hsa_amd_coherency_set_type,
    hsa_amd_enable_logging,
    hsa_amd_profiling_async_copy_enable,
    hsa_amd_profiling_set_profiler_enabled,
    hsa_amd_queue_cu_set_mask,
    hsa_amd_queue_set_priority,
    hsa_amd_register_system_event_handler,
    hsa_executable_freeze
);
