//! Shows the program's calls to the log, the statistics and a profiler.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::RwLock;

use crate::config::Config;
use crate::log;
use crate::platform::ranges::{self, Scope};

/// Whether anything wants calls. It is apart because every call reads it.
static IS_ON: AtomicBool = AtomicBool::new(false);
static OBSERVER: RwLock<Option<fn(&str)>> = RwLock::new(None);

/// Parts of the names of calls that only answer a question. Programs make them in loops, and ranges
/// for them would crowd out the rest.
const QUESTIONS: &[&str] = &[
    "_my_pe",
    "_n_pes",
    "_translate_pe",
    "_ptr",
    "_test",
    "_signal_fetch",
    "::test",
    "_query_",
    "x_device",
    "x_gpu_",
    "x_heap_",
    "x_is_",
    "x_last_error",
    "x_locate",
    "x_platform",
    "x_read_counter",
    "x_segment_",
    "x_symmetric_",
];

/// `observer` gets the name of each call from now on.
pub(super) fn configure(config: &Config, observer: Option<fn(&str)>) {
    *OBSERVER.write() = observer;
    IS_ON.store(config.log.api || observer.is_some() || ranges::is_attached(), Relaxed);
}

#[inline(always)]
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// Shows the call `name`, which lasts as long as the result. `line` gives its text for the log.
#[cold]
pub fn begin(name: &str, line: &dyn Fn() -> String) -> Scope {
    OBSERVER.read().inspect(|observe| observe(name));
    log::api(line);
    let scope = Scope::enter();
    let is_question = || QUESTIONS.iter().any(|part| name.contains(part));
    if ranges::is_attached() && (name.ends_with("synchronize") || !is_question()) {
        ranges::begin(name);
    }
    scope
}
