//! Making, changing and waiting for signals.

use std::ffi::c_void;
use std::sync::Once;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use parking_lot::Mutex;

use super::{Status, mapping};
use crate::fault::spawn;
use crate::signal::{self, Condition, Handle, Signal};

static UNUSED: Mutex<Vec<&'static Signal>> = Mutex::new(Vec::new());

/// In memory that kernels reach, since `printf` rings a signal.
pub fn create(value: i64) -> Result<&'static Signal, Status> {
    const AT_ONCE: usize = 4096;
    const USER: i64 = 1;
    let mut unused = UNUSED.lock();
    if unused.is_empty() {
        let block = mapping::allocate_for_runtime((AT_ONCE * size_of::<Signal>()) as u64)?;
        unused.extend(super::slice(block as *const Signal, AT_ONCE));
    }
    let signal = unused.pop().expect("there are some now");
    signal.kind.store(USER, Relaxed);
    signal.value.store(value, SeqCst);
    Ok(signal)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_create(value: i64, _: u32, _: *const c_void, out: &mut Handle) -> Status {
    Status::giving(out, || create(value).map(Some))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_signal_create(
    value: i64,
    count: u32,
    consumers: *const c_void,
    _attributes: u64,
    out: &mut Handle,
) -> Status {
    hsa_signal_create(value, count, consumers, out)
}

/// HIP may destroy a signal that a queued barrier or a handler still names, so none is reused.
#[unsafe(no_mangle)]
extern "C" fn hsa_signal_destroy(_: Handle) -> Status {
    Status::SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_signal_value_pointer(
    signal: &'static Signal,
    out: &mut *const AtomicI64,
) -> Status {
    Status::giving(out, || Ok(&signal.value))
}

/// Every memory order is served by the strongest.
macro_rules! changes {
    ($($name:ident: $change:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(signal: &Signal, value: i64) {
            $change(&signal.value, value, SeqCst);
            signal::announce();
        }
    )*};
}
changes! {
    hsa_signal_store_relaxed: AtomicI64::store;
    hsa_signal_store_screlease: AtomicI64::store;
    hsa_signal_silent_store_relaxed: AtomicI64::store;
    hsa_signal_add_relaxed: AtomicI64::fetch_add;
    hsa_signal_subtract_relaxed: AtomicI64::fetch_sub;
    hsa_signal_subtract_screlease: AtomicI64::fetch_sub;
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_load_relaxed(signal: &Signal) -> i64 {
    signal.load()
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_load_scacquire(signal: &Signal) -> i64 {
    signal.load()
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_wait_scacquire(signal: &Signal, how: u32, value: i64, limit: u64) -> i64 {
    let satisfying = || Some(signal.load()).filter(|&seen| Condition(how, value).holds(seen));
    signal::wait(Duration::from_nanos(limit), satisfying).unwrap_or_else(|| signal.load())
}

struct Handler {
    signal: &'static Signal,
    condition: Condition,
    /// Returns whether it is to be called again.
    call: extern "C" fn(i64, usize) -> bool,
    data: usize,
}

static HANDLERS: Mutex<Vec<Handler>> = Mutex::new(Vec::new());

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_signal_async_handler(
    signal: &'static Signal,
    how: u32,
    value: i64,
    call: extern "C" fn(i64, usize) -> bool,
    data: usize,
) -> Status {
    static THREAD: Once = Once::new();
    THREAD.call_once(|| spawn("sim-handlers", run_handlers));
    HANDLERS.lock().push(Handler { signal, condition: Condition(how, value), call, data });
    signal::announce();
    Status::SUCCESS
}

fn run_handlers() {
    let due = || {
        let mut handlers = HANDLERS.lock();
        let index = handlers.iter().position(|it| it.condition.holds(it.signal.load()))?;
        Some(handlers.remove(index))
    };
    while let Some(handler) = signal::wait(Duration::MAX, due) {
        if (handler.call)(handler.signal.load(), handler.data) {
            HANDLERS.lock().push(handler);
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_profiling_get_async_copy_time(signal: &Signal, out: &mut [u64; 2]) -> Status {
    Status::giving(out, || Ok(signal.times.each_ref().map(|time| time.load(Relaxed))))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_profiling_get_dispatch_time(
    _agent: u64,
    signal: &Signal,
    out: &mut [u64; 2],
) -> Status {
    hsa_amd_profiling_get_async_copy_time(signal, out)
}
