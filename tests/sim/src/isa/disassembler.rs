//! LLVM's disassembler, in the code object manager that HIP has loaded.

use std::ffi::{CStr, CString, c_char, c_int};

use libloading::os::unix::{Library, RTLD_LAZY};

use crate::settings::SETTINGS;

const LIBRARIES: [&str; 2] = ["libamd_comgr.so.3", "libamd_comgr.so.2"];

struct Exchange<'a> {
    code: &'a [u8],
    text: String,
}

type Read = extern "C" fn(u64, *mut u8, u64, &mut Exchange) -> u64;
type Print = extern "C" fn(*const c_char, &mut Exchange);
type Annotate = extern "C" fn(u64, &mut Exchange);
type Create = unsafe extern "C" fn(*const c_char, Read, Print, Annotate, &mut u64) -> c_int;
type Disassemble = unsafe extern "C" fn(u64, u64, &mut Exchange, &mut u64) -> c_int;

pub struct Disassembler {
    _library: Library,
    disassemble: Disassemble,
    handle: u64,
}

impl Disassembler {
    pub fn new() -> Result<Disassembler, String> {
        // SAFETY: the library is loaded already, and the types are its header's.
        unsafe {
            let loaded = |name| Library::open(Some(name), RTLD_LAZY | libc::RTLD_NOLOAD).ok();
            let library = LIBRARIES.into_iter().find_map(loaded);
            let library = library.ok_or("HIP has not loaded libamd_comgr, the decoder")?;
            let lacks = |error: libloading::Error| error.to_string();
            let create: Create =
                *library.get(b"amd_comgr_create_disassembly_info").map_err(lacks)?;
            let disassemble = *library.get(b"amd_comgr_disassemble_instruction").map_err(lacks)?;
            let isa = CString::new(SETTINGS.arch.isa_name()).expect("a name has no NUL");
            let mut handle = 0;
            match create(isa.as_ptr(), read, print, annotate, &mut handle) {
                0 => Ok(Disassembler { _library: library, disassemble, handle }),
                _ => Err(format!("libamd_comgr cannot disassemble {isa:?}")),
            }
        }
    }

    /// The text and the length of the instruction at the start of `code`.
    pub fn first(&self, code: &[u8]) -> Option<(String, u64)> {
        let (mut exchange, mut length) = (Exchange { code, text: String::new() }, 0);
        // SAFETY: the handle came from this library, and the callbacks get `exchange`.
        let status = unsafe { (self.disassemble)(self.handle, 0, &mut exchange, &mut length) };
        (status == 0).then_some((exchange.text, length))
    }
}

extern "C" fn read(_: u64, to: *mut u8, room: u64, exchange: &mut Exchange) -> u64 {
    let length = exchange.code.len().min(room as usize);
    // SAFETY: the caller has room for that many.
    unsafe { to.copy_from_nonoverlapping(exchange.code.as_ptr(), length) };
    length as u64
}

extern "C" fn print(text: *const c_char, exchange: &mut Exchange) {
    // SAFETY: the caller passes a C string.
    let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
    exchange.text = text.split([';', '\n']).next().unwrap_or_default().trim().to_owned();
}

extern "C" fn annotate(_: u64, _: &mut Exchange) {}
