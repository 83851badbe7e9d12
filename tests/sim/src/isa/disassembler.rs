//! LLVM's disassembler, in the code object manager that HIP has loaded or in a libLLVM.

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::Path;

use libloading::os::unix::{Library, RTLD_LAZY};
use parking_lot::Mutex;

use crate::settings::SETTINGS;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const COMGR: [&str; 2] = ["libamd_comgr.so.3", "libamd_comgr.so.2"];

struct Exchange<'a> {
    code: &'a [u8],
    text: String,
}

type Read = extern "C" fn(u64, *mut u8, u64, &mut Exchange) -> u64;
type Print = extern "C" fn(*const c_char, &mut Exchange);
type Annotate = extern "C" fn(u64, &mut Exchange);
type Create = unsafe extern "C" fn(*const c_char, Read, Print, Annotate, &mut u64) -> c_int;
type Disassemble = unsafe extern "C" fn(u64, u64, &mut Exchange, &mut u64) -> c_int;

/// Gives the text and the length of the instruction at the start of some code.
pub type Disassembler = Box<dyn Fn(&[u8]) -> Option<(String, u64)>>;

pub fn disassembler() -> Result<Disassembler> {
    SETTINGS.llvm.as_deref().map_or_else(from_comgr, from_llvm)
}

fn from_comgr() -> Result<Disassembler> {
    // SAFETY: the library is loaded already, HIP keeps it so, and the types are its header's.
    unsafe {
        let loaded = |name| Library::open(Some(name), RTLD_LAZY | libc::RTLD_NOLOAD).ok();
        let library = COMGR.into_iter().find_map(loaded);
        let library = library.ok_or("HIP has not loaded libamd_comgr, the decoder")?;
        let create: Create = *library.get(b"amd_comgr_create_disassembly_info")?;
        let disassemble: Disassemble = *library.get(b"amd_comgr_disassemble_instruction")?;
        let (isa, mut handle) = (CString::new(SETTINGS.arch.isa_name())?, 0);
        if create(isa.as_ptr(), read, print, annotate, &mut handle) != 0 {
            return Err(format!("libamd_comgr does not know {isa:?}: set SIM_LLVM").into());
        }
        Ok(Box::new(move |code| {
            let (mut exchange, mut length) = (Exchange { code, text: String::new() }, 0);
            (disassemble(handle, 0, &mut exchange, &mut length) == 0)
                .then_some((exchange.text, length))
        }))
    }
}

fn from_llvm(path: &Path) -> Result<Disassembler> {
    type Start =
        unsafe extern "C" fn(*const c_char, *const c_char, usize, c_int, usize, usize) -> usize;
    type Next = unsafe extern "C" fn(usize, *const u8, u64, u64, *mut c_char, usize) -> u64;
    // LLVM's targets are registered once, and not under a lock.
    static STARTING: Mutex<()> = Mutex::new(());
    let _alone = STARTING.lock();
    // SAFETY: the library is never closed, and the types are those of LLVM's C interface.
    unsafe {
        // HIP's own LLVM has the same symbols.
        let flags = RTLD_LAZY | libc::RTLD_DEEPBIND | libc::RTLD_NODELETE;
        let library = Library::open(Some(path), flags)?;
        for part in ["TargetInfo", "TargetMC", "Disassembler"] {
            library.get::<extern "C" fn()>(format!("LLVMInitializeAMDGPU{part}").as_bytes())?();
        }
        let start: Start = *library.get(b"LLVMCreateDisasmCPU")?;
        let next: Next = *library.get(b"LLVMDisasmInstruction")?;
        let arch = CString::new(SETTINGS.arch.name())?;
        let handle = start(c"amdgcn-amd-amdhsa".as_ptr(), arch.as_ptr(), 0, 0, 0, 0);
        Ok(Box::new(move |code| {
            let mut text = [0; 256];
            let length =
                next(handle, code.as_ptr(), code.len() as u64, 0, text.as_mut_ptr(), text.len());
            (length != 0).then(|| (without_comment(CStr::from_ptr(text.as_ptr())), length))
        }))
    }
}

fn without_comment(text: &CStr) -> String {
    text.to_string_lossy().split([';', '\n']).next().unwrap_or_default().trim().to_owned()
}

extern "C" fn read(_: u64, to: *mut u8, room: u64, exchange: &mut Exchange) -> u64 {
    let length = exchange.code.len().min(room as usize);
    // SAFETY: the caller has room for that many.
    unsafe { to.copy_from_nonoverlapping(exchange.code.as_ptr(), length) };
    length as u64
}

extern "C" fn print(text: *const c_char, exchange: &mut Exchange) {
    // SAFETY: the caller passes a C string.
    exchange.text = without_comment(unsafe { CStr::from_ptr(text) });
}

extern "C" fn annotate(_: u64, _: &mut Exchange) {}
