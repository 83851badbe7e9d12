//! The calls that HIP and the CUDA driver spell differently but pass alike.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use super::vendor::Unavailable;
use crate::config::PlatformKind;

/// A stream, module, function, context or allocation of the driver's.
pub type Handle = usize;

/// An address in the process's unified address space.
pub type Address = usize;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct IpcHandle(pub [u8; 64]);

/// `hipMemLocation` and `CUmemLocation`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Location {
    pub kind: c_int,
    pub id: c_int,
}

/// `hipMemAllocationProp` and `CUmemAllocationProp`.
#[repr(C)]
#[derive(Default)]
pub struct AllocationProperties {
    pub kind: c_int,
    pub handle_types: c_int,
    pub location: Location,
    pub unused: [usize; 2],
}

/// `hipMemAccessDesc` and `CUmemAccessDesc`.
#[repr(C)]
pub struct AccessDescriptor {
    pub location: Location,
    pub flags: c_int,
}

/// A driver function, with its name for error messages.
#[derive(Clone, Copy)]
pub struct Entry<F> {
    pub name: &'static str,
    pub function: F,
}

/// A driver library. It is never closed: neither vendor's survives that.
pub struct Runtime {
    library: std::mem::ManuallyDrop<Library>,
    pub file: String,
}

impl Runtime {
    /// Prefers a copy that the process has mapped already, such as the one in PyTorch's wheel:
    /// streams and addresses mean nothing to a second runtime.
    pub fn open(stem: &str, files: &[String]) -> Result<Runtime, Unavailable> {
        let mapped = mapped_library(stem);
        let mut candidates = mapped.iter().chain(files);
        let found = candidates.find_map(|file| {
            // SAFETY: the vendor's library is made to be loaded at run time.
            let library = unsafe { Library::open(Some(file), RTLD_NOW | RTLD_LOCAL) }.ok()?;
            Some(Runtime {
                library: std::mem::ManuallyDrop::new(library),
                file: file.clone(),
            })
        });
        found.ok_or_else(|| Unavailable::NotInstalled(files.join(", ")))
    }

    /// # Safety
    /// `F` is the function pointer type of `name`.
    pub unsafe fn entry<F: Copy>(&self, name: &'static str) -> Result<Entry<F>, Unavailable> {
        // SAFETY: the caller vouches for the type, and the library stays loaded.
        match unsafe { self.library.get::<F>(name.as_bytes()) } {
            Ok(symbol) => Ok(Entry {
                name,
                function: *symbol,
            }),
            Err(_) => Err(Unavailable::Unusable(format!("{} lacks {name}", self.file))),
        }
    }
}

/// The path of a loaded library whose file name starts with `stem`.
fn mapped_library(stem: &str) -> Option<String> {
    unsafe extern "C" fn note(
        info: *mut libc::dl_phdr_info,
        _: usize,
        paths: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid record, and `paths` is the vector below.
        unsafe {
            if !(*info).dlpi_name.is_null() {
                let path = CStr::from_ptr((*info).dlpi_name).to_string_lossy();
                (*paths.cast::<Vec<String>>()).push(path.into_owned());
            }
        }
        0
    }
    let mut paths: Vec<String> = Vec::new();
    // SAFETY: `note` only appends to `paths`, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut paths).cast()) };
    let is_runtime = |path: &String| path.rsplit('/').next().is_some_and(|f| f.starts_with(stem));
    paths.into_iter().find(is_runtime)
}

/// Declares a struct of driver functions that return a status, and its loader. A row has one
/// name, or HIP's and CUDA's.
macro_rules! driver_table {
    ($(#[$doc:meta])* $table:ident {
        $($field:ident($($argument:ty),*) = $($name:literal)|+;)*
    }) => {
        $(#[$doc])*
        pub struct $table {
            $(pub $field: $crate::platform::driver::Entry<
                unsafe extern "C" fn($($argument),*) -> std::ffi::c_int
            >,)*
        }

        impl $table {
            fn load_column(
                runtime: &$crate::platform::driver::Runtime,
                column: usize,
            ) -> std::result::Result<Self, $crate::platform::vendor::Unavailable> {
                // SAFETY: each row gives the signature that the vendors' headers declare.
                unsafe { Ok(Self { $($field: runtime.entry([$($name),+][column])?,)* }) }
            }
        }
    };
}
pub(super) use driver_table;

/// Calls a table entry and turns its status into a `Result`.
macro_rules! call {
    ($vendor:expr, $entry:expr $(, $argument:expr)* $(,)?) => {
        match ($entry.function)($($argument),*) {
            0 => Ok(()),
            code => Err($vendor.failure($entry.name, code)),
        }
    };
}
pub(super) use call;

driver_table! {
    /// What the library needs of either vendor.
    Driver {
        init(c_uint) = "hipInit" | "cuInit";
        version(*mut c_int) = "hipRuntimeGetVersion" | "cuDriverGetVersion";
        device_count(*mut c_int) = "hipGetDeviceCount" | "cuDeviceGetCount";
        attribute(*mut c_int, c_int, c_int) = "hipDeviceGetAttribute" | "cuDeviceGetAttribute";
        bus_id(*mut c_char, c_int, c_int) = "hipDeviceGetPCIBusId" | "cuDeviceGetPCIBusId";
        synchronize() = "hipDeviceSynchronize" | "cuCtxSynchronize";

        allocate(*mut Address, usize) = "hipMalloc" | "cuMemAlloc_v2";
        free(Address) = "hipFree" | "cuMemFree_v2";
        fill(Address, u8, usize, Handle) = "hipMemsetD8Async" | "cuMemsetD8Async";
        ipc_export(*mut IpcHandle, Address) = "hipIpcGetMemHandle" | "cuIpcGetMemHandle";
        ipc_open(*mut Address, IpcHandle, c_uint) = "hipIpcOpenMemHandle" | "cuIpcOpenMemHandle_v2";
        ipc_close(Address) = "hipIpcCloseMemHandle" | "cuIpcCloseMemHandle";

        host_allocate(*mut Address, usize, c_uint) = "hipHostMalloc" | "cuMemHostAlloc";
        host_free(Address) = "hipHostFree" | "cuMemFreeHost";
        host_register(Address, usize, c_uint) = "hipHostRegister" | "cuMemHostRegister_v2";
        host_unregister(Address) = "hipHostUnregister" | "cuMemHostUnregister";
        host_device_address(*mut Address, Address, c_uint) =
            "hipHostGetDevicePointer" | "cuMemHostGetDevicePointer_v2";

        priority_range(*mut c_int, *mut c_int) =
            "hipDeviceGetStreamPriorityRange" | "cuCtxGetStreamPriorityRange";
        stream_create(*mut Handle, c_uint, c_int) =
            "hipStreamCreateWithPriority" | "cuStreamCreateWithPriority";
        stream_destroy(Handle) = "hipStreamDestroy" | "cuStreamDestroy_v2";
        stream_synchronize(Handle) = "hipStreamSynchronize" | "cuStreamSynchronize";
        capture_status(Handle, *mut c_int) = "hipStreamIsCapturing" | "cuStreamIsCapturing";
        exchange_capture_mode(*mut c_int) =
            "hipThreadExchangeStreamCaptureMode" | "cuThreadExchangeStreamCaptureMode";

        module_load(*mut Handle, *const c_void) = "hipModuleLoadData" | "cuModuleLoadData";
        module_unload(Handle) = "hipModuleUnload" | "cuModuleUnload";
        module_function(*mut Handle, Handle, *const c_char) =
            "hipModuleGetFunction" | "cuModuleGetFunction";
        module_global(*mut Address, *mut usize, Handle, *const c_char) =
            "hipModuleGetGlobal" | "cuModuleGetGlobal_v2";
        launch(
            Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle,
            *mut *mut c_void, *mut *mut c_void
        ) = "hipModuleLaunchKernel" | "cuLaunchKernel";

        vmm_granularity(*mut usize, *const AllocationProperties, c_int) =
            "hipMemGetAllocationGranularity" | "cuMemGetAllocationGranularity";
        vmm_create(*mut Handle, usize, *const AllocationProperties, u64) =
            "hipMemCreate" | "cuMemCreate";
        vmm_release(Handle) = "hipMemRelease" | "cuMemRelease";
        vmm_retain(*mut Handle, Address) =
            "hipMemRetainAllocationHandle" | "cuMemRetainAllocationHandle";
        vmm_properties(*mut AllocationProperties, Handle) =
            "hipMemGetAllocationPropertiesFromHandle" | "cuMemGetAllocationPropertiesFromHandle";
        vmm_export(*mut c_int, Handle, c_int, u64) =
            "hipMemExportToShareableHandle" | "cuMemExportToShareableHandle";
        vmm_import(*mut Handle, usize, c_int) =
            "hipMemImportFromShareableHandle" | "cuMemImportFromShareableHandle";
        vmm_reserve(*mut Address, usize, usize, Address, u64) =
            "hipMemAddressReserve" | "cuMemAddressReserve";
        vmm_unreserve(Address, usize) = "hipMemAddressFree" | "cuMemAddressFree";
        vmm_map(Address, usize, usize, Handle, u64) = "hipMemMap" | "cuMemMap";
        vmm_unmap(Address, usize) = "hipMemUnmap" | "cuMemUnmap";
        vmm_set_access(Address, usize, *const AccessDescriptor, usize) =
            "hipMemSetAccess" | "cuMemSetAccess";
        vmm_get_access(*mut u64, *const Location, Address) = "hipMemGetAccess" | "cuMemGetAccess";
    }
}

impl Driver {
    pub fn load(runtime: &Runtime, kind: PlatformKind) -> Result<Driver, Unavailable> {
        Driver::load_column(runtime, usize::from(kind == PlatformKind::Cuda))
    }
}

/// The text at `pointer`, which a driver owns.
///
/// # Safety
/// `pointer` is null or a C string.
pub unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return "unknown error".to_owned();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(pointer) }
        .to_string_lossy()
        .into_owned()
}
