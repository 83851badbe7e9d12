//! libfabric itself: loading it, owning its objects, and the text of its failures.
//!
//! Nearly all of its calls are inline, through an object's table. The few that it exports are
//! looked up by name, because linking would tie the plugin to the symbol versions of one release.
//! An older release's structures are shorter than the bindings', so they are reached only field by
//! field, through raw pointers.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::{env, mem, ptr};

use ofi_libfabric_sys::bindgen as fi;
use rocshmem_plugin::Result;

const FILE: &str = "libfabric.so.1";

pub const fn version(major: u32, minor: u32) -> u32 {
    major << 16 | minor
}

type GetInfo = unsafe extern "C" fn(
    u32,
    *const c_char,
    *const c_char,
    u64,
    *const fi::fi_info,
    *mut *mut fi::fi_info,
) -> c_int;
type OpenFabric =
    unsafe extern "C" fn(*mut fi::fi_fabric_attr, *mut *mut fi::fid_fabric, *mut c_void) -> c_int;

pub struct Library {
    pub release: u32,
    pub getinfo: GetInfo,
    pub dupinfo: unsafe extern "C" fn(*const fi::fi_info) -> *mut fi::fi_info,
    pub freeinfo: unsafe extern "C" fn(*mut fi::fi_info),
    pub fabric: OpenFabric,
    strerror: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Library {
    /// It stays loaded, since its providers leave exit handlers behind.
    pub fn get() -> Result<&'static Library> {
        static LIBRARY: OnceLock<Result<Library>> = OnceLock::new();
        let load = || {
            set_defaults();
            Library::load()
                .map_err(|why| format!("libfabric is needed (Debian: libfabric1): {why}"))
        };
        LIBRARY.get_or_init(load).as_ref().map_err(String::clone)
    }

    fn load() -> std::result::Result<Library, libloading::Error> {
        // SAFETY: the types are those of `rdma/fabric.h`, and the file is never unloaded.
        unsafe {
            let file = mem::ManuallyDrop::new(libloading::Library::new(FILE)?);
            Ok(Library {
                release: file.get::<unsafe extern "C" fn() -> u32>(b"fi_version")?(),
                getinfo: *file.get(b"fi_getinfo")?,
                dupinfo: *file.get(b"fi_dupinfo")?,
                freeinfo: *file.get(b"fi_freeinfo")?,
                fabric: *file.get(b"fi_fabric")?,
                strerror: *file.get(b"fi_strerror")?,
            })
        }
    }

    /// The interface that the plugin asks for. 1.20 brought dma-buf, the latest thing that it uses.
    pub fn interface(&self) -> u32 {
        self.release.min(version(1, 20))
    }

    pub fn name(&self) -> String {
        format!("libfabric {}.{}", self.release >> 16, self.release & 0xffff)
    }
}

/// What libfabric and its libraries read only from the environment, as they load.
fn set_defaults() {
    let set = |name| {
        if env::var_os(name).is_none() {
            // SAFETY: only a `getenv` on another thread could clash, this once.
            unsafe { env::set_var(name, "1") };
        }
    };
    // Debian's libfabric brings in PSM's library, which would take SIGINT, SIGTERM and the signals
    // of a crash, and exit with 1 on each.
    set("IPATH_NO_BACKTRACE");
    // Before Linux 5.13, efa would abort the process at a fork. It refuses this beside huge pages.
    let is_on = |word: String| ["1", "true", "yes", "on"].contains(&word.to_lowercase().as_str());
    if !env::var("FI_EFA_USE_HUGE_PAGE").is_ok_and(is_on)
        && env::var_os("RDMAV_HUGEPAGES_SAFE").is_none()
    {
        set("FI_EFA_FORK_SAFE");
    }
}

/// What one of libfabric's error numbers means.
pub fn meaning(number: c_int) -> String {
    // SAFETY: it gives a static C string for any number.
    Library::get().map_or_else(|why| why, |it| unsafe { text((it.strerror)(number)) })
}

/// For the calls that return 0 or a negated error number.
pub fn check(call: &str, status: c_int) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(format!("{call}: {}", meaning(-status))) }
}

/// # Safety
/// `pointer` is null or a C string.
pub unsafe fn text(pointer: *const c_char) -> String {
    match pointer.is_null() {
        true => String::new(),
        // SAFETY: the caller's promise.
        false => unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned(),
    }
}

/// An object that is closed when dropped. That must come before the drop of those it was made
/// from.
pub struct Object<T>(*mut T);

// SAFETY: under `FI_THREAD_DOMAIN` any thread may call, one at a time.
unsafe impl<T> Send for Object<T> {}

impl<T> Object<T> {
    /// # Safety
    /// `open` returns 0 only if it has stored an open object, which starts with a `fid`.
    pub unsafe fn new(call: &str, open: impl FnOnce(*mut *mut T) -> c_int) -> Result<Object<T>> {
        let mut object = ptr::null_mut();
        check(call, open(&mut object)).map(|()| Object(object))
    }

    pub fn as_ptr(&self) -> *mut T {
        self.0
    }

    pub fn fid(&self) -> *mut fi::fid {
        self.0.cast()
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // SAFETY: the promise made to `new`.
        unsafe { fi::fi_close(self.fid()) };
    }
}
