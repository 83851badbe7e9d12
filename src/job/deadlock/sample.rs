//! The calls that another thread is in at this moment. Only the thread can unwind its stack, so it
//! gets a signal, as from a profiler.

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_int, c_void};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::code::{Code, Owner};
use crate::platform::{keep, object_of};

const PATIENCE: Duration = Duration::from_millis(500);

/// Debuggers pass it on without stopping, and it is ignored by default.
const SIGNAL: c_int = libc::SIGURG;

/// Unwinding stops at any other code, whose tables may be wrong.
static IN_RUNTIME: Ranges = [const { [const { AtomicUsize::new(0) }; 2] }; _];
static IN_SYSTEM: Ranges = [const { [const { AtomicUsize::new(0) }; 2] }; _];
type Ranges = [[AtomicUsize; 2]; 32];

static FRAMES: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; 64];

static REACHES_START: AtomicBool = AtomicBool::new(false);

/// Of the last frame: its stack pointer, and the registers that a call preserves.
static STACK: AtomicUsize = AtomicUsize::new(0);
static REGISTERS: [AtomicUsize; PRESERVED.len()] = [const { AtomicUsize::new(0) }; _];

/// By their numbers in DWARF.
#[cfg(target_arch = "x86_64")]
const PRESERVED: &[c_int] = &[3, 6, 12, 13, 14, 15];
#[cfg(not(target_arch = "x86_64"))]
const PRESERVED: &[c_int] = &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28];

pub struct Sample {
    /// From the innermost to the first that is neither the system's nor the GPU runtime's. There is
    /// only the innermost, unless that is the runtime's or makes a system call.
    pub frames: Vec<usize>,
    /// The registers and the stack of the last, in which a loop leaves traces.
    pub state: Vec<usize>,
    /// The last is the thread's first, so the thread has no other frames.
    pub reaches_start: bool,
}

/// The return address that ends the stack of every thread but the main one.
static THREAD_START: LazyLock<usize> = LazyLock::new(|| {
    extern "C" fn note_address(frame: &Frame, last: &mut usize) -> c_int {
        match _Unwind_GetIPInfo(frame, &mut 0) {
            0 => {}
            address => *last = address,
        }
        GO_ON
    }
    let mut last = 0;
    _Unwind_Backtrace(note_address, &mut last);
    last
});

/// The thread that is to answer, which stores 0 when it has.
static ASKED: AtomicI32 = AtomicI32::new(0);

/// What a visitor tells the unwinder.
const GO_ON: c_int = 0;
const STOP: c_int = 4;

/// The unwinder's state at one frame, which only it makes.
#[repr(C)]
struct Frame(UnsafeCell<[u8; 0]>);

unsafe extern "C" {
    safe fn _Unwind_Backtrace(
        visit: extern "C" fn(&Frame, &mut usize) -> c_int,
        count: &mut usize,
    ) -> c_int;
    safe fn _Unwind_GetIPInfo(frame: &Frame, is_interrupted: &mut c_int) -> usize;
    safe fn _Unwind_GetCFA(frame: &Frame) -> usize;
    fn _Unwind_GetGR(frame: &Frame, register: c_int) -> usize;
}

/// `None` if the thread cannot be asked, or does not answer.
pub fn take(thread: libc::pid_t, code: &Code) -> Option<Sample> {
    static ASKING: Mutex<()> = Mutex::new(());
    let _asking = ASKING.lock();
    if !accepts(thread, SIGNAL)? || !install(SIGNAL) {
        return None;
    }
    for (ranges, owner) in [(&IN_RUNTIME, Owner::Gpu), (&IN_SYSTEM, Owner::System)] {
        let mut owned = code.ranges_of(owner);
        for [start, end] in ranges {
            let range = owned.next().unwrap_or_default();
            start.store(range.start, Relaxed);
            end.store(range.end, Relaxed);
        }
    }
    FRAMES.iter().chain(&REGISTERS).chain([&STACK]).for_each(|word| word.store(0, Relaxed));
    REACHES_START.store(false, Relaxed);
    ASKED.store(thread, Release);
    // SAFETY: the signal has our handler, and goes to a thread of this process.
    unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, SIGNAL) };
    let start = Instant::now();
    while ASKED.load(Acquire) != 0 {
        if start.elapsed() > PATIENCE {
            ASKED.store(0, Release);
            return None;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    let load = |word: &AtomicUsize| word.load(Relaxed);
    let frames = FRAMES.iter().map(load).take_while(|&frame| frame != 0).collect();
    let stack = code.stack_words(load(&STACK)).unwrap_or_default();
    // The thread's own variables follow its stack, and change during one call: `errno`, for one.
    let stack = stack.into_iter().take_while(|&word| word != *THREAD_START);
    let state = REGISTERS.iter().map(load).chain(stack).collect();
    Some(Sample { frames, state, reaches_start: REACHES_START.load(Relaxed) })
}

/// The name of the function around `address`, if it is exported.
pub fn function_around(address: usize) -> Option<String> {
    // SAFETY: the output is a live local, and the loader fills its name with null or a C string.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address as *const c_void, &mut found) != 0 && !found.dli_sname.is_null())
            .then(|| CStr::from_ptr(found.dli_sname).to_string_lossy().into_owned())
    }
}

/// False if the signal would stay pending, where the program might collect it.
fn accepts(thread: libc::pid_t, signal: c_int) -> Option<bool> {
    let status = std::fs::read_to_string(format!("/proc/self/task/{thread}/status")).ok()?;
    let has = |field| {
        let set = status.lines().find_map(|line| line.strip_prefix(field))?;
        Some(u64::from_str_radix(set.trim(), 16).ok()? >> (signal - 1) & 1 != 0)
    };
    Some(!has("SigBlk:")? && !has("SigPnd:")?)
}

/// False if the program uses the signal.
fn install(signal: c_int) -> bool {
    let handler = unwind as *const () as libc::sighandler_t;
    // SAFETY: the actions are live locals, and the handler's code stays loaded.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        if libc::sigaction(signal, std::ptr::null(), &mut action) != 0
            || action.sa_sigaction != libc::SIG_DFL
        {
            return action.sa_sigaction == handler;
        }
        keep(&object_of(handler).unwrap_or_default(), 0);
        // The unwinder sets itself up at its first use, which a handler must not do.
        LazyLock::force(&THREAD_START);
        (action.sa_sigaction, action.sa_flags) = (handler, libc::SA_RESTART | libc::SA_SIGINFO);
        libc::sigaction(signal, &action, std::ptr::null_mut()) == 0
    }
}

fn holds(ranges: &Ranges, address: usize) -> bool {
    ranges.iter().any(|[start, end]| (start.load(Relaxed)..end.load(Relaxed)).contains(&address))
}

#[cfg(target_arch = "x86_64")]
fn program_counter(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize
}

#[cfg(not(target_arch = "x86_64"))]
fn program_counter(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.pc as usize
}

/// Whether the system's code at `address` has just made a system call, or is to repeat one.
fn is_at_system_call(address: usize) -> bool {
    const CALL: &[u8] = if cfg!(target_arch = "x86_64") { &[0x0f, 0x05] } else { &[1, 0, 0, 0xd4] };
    [address - CALL.len(), address].into_iter().any(|start| {
        // SAFETY: both ends are in the code of a library that is never unloaded.
        holds(&IN_SYSTEM, start)
            && holds(&IN_SYSTEM, start + CALL.len())
            && unsafe { std::slice::from_raw_parts(start as *const u8, CALL.len()) } == CALL
    })
}

extern "C" fn unwind(_: c_int, _: *mut libc::siginfo_t, context: &libc::ucontext_t) {
    let (thread, address) =
        (rustix::thread::gettid().as_raw_nonzero().get(), program_counter(context));
    if ASKED.load(Acquire) != thread {
        return;
    }
    // Anywhere else the thread may be in the unwinder itself, and hold its lock.
    if holds(&IN_RUNTIME, address) || is_at_system_call(address) {
        _Unwind_Backtrace(note_frame, &mut 0);
    } else {
        FRAMES[0].store(address, Relaxed);
    }
    let _ = ASKED.compare_exchange(thread, 0, Release, Relaxed);
}

/// `count` is that of the frames so far.
extern "C" fn note_frame(frame: &Frame, count: &mut usize) -> c_int {
    let mut is_interrupted = 0;
    let address = _Unwind_GetIPInfo(frame, &mut is_interrupted);
    // The frames before the interrupted one are the handler's.
    if *count == 0 && is_interrupted == 0 {
        return GO_ON;
    }
    // A thread's first frame returns nowhere.
    if address == 0 {
        REACHES_START.store(true, Relaxed);
        return STOP;
    }
    let Some(place) = FRAMES.get(*count) else { return STOP };
    place.store(address, Relaxed);
    *count += 1;
    if holds(&IN_RUNTIME, address) || holds(&IN_SYSTEM, address) {
        return GO_ON;
    }
    STACK.store(_Unwind_GetCFA(frame), Relaxed);
    for (kept, &register) in REGISTERS.iter().zip(PRESERVED) {
        // SAFETY: the frame is beyond the signal's, which has saved every register.
        kept.store(unsafe { _Unwind_GetGR(frame, register) }, Relaxed);
    }
    STOP
}
