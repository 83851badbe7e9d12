//! The process's one `World`.
//!
//! Calls read it through a plain pointer, with no lock and no count. That is sound because
//! OpenSHMEM forbids any call while another thread is in the last finalize.

mod exit_notice;
mod failure;
pub mod joining;
pub mod modules;
mod mpi_finalize;
pub mod rocprofiler;
mod shared_team;
pub mod trace;

use std::ops::Range;
use std::sync::Once;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

use parking_lot::Mutex;

pub use failure::{attempt, call, end_job, fail};

use crate::bootstrap::{self, Placement};
use crate::config::{self, Config};
use crate::error::{Error, Result};
use crate::job::{ErrorMode, State};
use crate::mpi::{Mpi, StartedMpi, hook_finalize};
use crate::ops::Pe;
use crate::platform::{keep, object_of, ranges};
use crate::world::{FinalizeMode, World};
use crate::{info, log};

static WORLD: AtomicPtr<World> = AtomicPtr::new(std::ptr::null_mut());

/// How many worlds the process has had.
static WORLDS: AtomicU64 = AtomicU64::new(0);

/// Says why there is no world.
static FINALIZED: AtomicBool = AtomicBool::new(false);
static FORKED: AtomicBool = AtomicBool::new(false);

/// Where the heap and the segments of the last finalized world were.
static PAST_HEAP: Mutex<Vec<Range<usize>>> = Mutex::new(Vec::new());

/// By PE: whether it had finalized the last world when this one left.
static SURVIVED: Mutex<Vec<bool>> = Mutex::new(Vec::new());

/// The mode that C has chosen for its calls.
static RETURNS_ERRORS: AtomicBool = AtomicBool::new(false);

/// Rust has started the job, whose failure then returns whatever C has chosen.
static STARTED_BY_RUST: AtomicBool = AtomicBool::new(false);

/// Held by an exit hook that uses the world. Another thread may be in the last finalize.
static EXIT_HOOK: Mutex<()> = Mutex::new(());

struct Holders {
    /// Inits that no finalize has matched yet.
    count: usize,
    mpi: Option<StartedMpi>,
}

static HOLDERS: Mutex<Holders> = Mutex::new(Holders { count: 0, mpi: None });

#[inline]
fn world() -> Option<&'static World> {
    // SAFETY: see the module.
    unsafe { WORLD.load(Acquire).as_ref() }
}

#[inline]
pub fn current() -> Option<&'static Pe> {
    world().map(|world| &world.pe)
}

#[inline]
pub fn require() -> Result<&'static Pe> {
    current().ok_or_else(absent)
}

pub fn error_mode() -> ErrorMode {
    if RETURNS_ERRORS.load(Relaxed) { ErrorMode::Return } else { ErrorMode::Abort }
}

/// For the running job, and for later ones.
pub fn set_error_mode(mode: ErrorMode) {
    RETURNS_ERRORS.store(mode == ErrorMode::Return, Relaxed);
    current().inspect(|me| me.job.set_error_mode(job_error_mode()));
}

fn job_error_mode() -> ErrorMode {
    if STARTED_BY_RUST.load(Relaxed) { ErrorMode::Return } else { error_mode() }
}

/// Runs an init of Rust's. A job that runs already keeps its mode.
pub fn init_for_rust(init: impl FnOnce() -> Result<()>) -> Result<()> {
    STARTED_BY_RUST.fetch_or(current().is_none(), Relaxed);
    init().inspect_err(|_| _ = STARTED_BY_RUST.fetch_and(current().is_some(), Relaxed))
}

/// The inits that no finalize has matched yet.
pub fn inits() -> usize {
    HOLDERS.lock().count
}

/// 0 when there is no world, and otherwise different for every world that the process has had.
pub fn generation() -> u64 {
    current().map_or(0, |_| WORLDS.load(Relaxed))
}

#[cold]
pub fn absent() -> Error {
    Error::state(match (FORKED.load(Relaxed), FINALIZED.load(Relaxed)) {
        (true, _) => "called in a forked child, which is not a PE of its parent's job",
        (_, true) => "called after rocshmem_finalize, with no new rocshmem_init",
        _ => "called before rocshmem_init",
    })
}

/// Whether there is no world, and the last finalize has freed `address` with its heap.
pub fn went_with_heap(address: usize) -> bool {
    current().is_none() && PAST_HEAP.lock().iter().any(|range| range.contains(&address))
}

pub fn survived(pe: usize) -> bool {
    SURVIVED.lock().get(pe) == Some(&true)
}

fn count_call(name: &str) {
    current().inspect(|me| me.stats.count_call(name));
}

/// Reads the settings, and says which are wrong.
pub fn configure() -> Config {
    let (config, complaints) = Config::from_env();
    log::configure(config.log);
    ranges::attach(config.ranges);
    trace::configure(&config, config.counts_calls().then_some(count_call));
    complaints.iter().for_each(log::notice);
    config
}

/// Starts `mpi` if nobody has. The last finalize then ends it.
pub fn start_mpi(mpi: &Mpi) -> Result<()> {
    let mut holders = HOLDERS.lock();
    if let Some(started) = mpi.start()? {
        holders.mpi = Some(started);
    }
    Ok(())
}

/// Whether the process is this PE already. It is an error if it is another.
pub fn holds_place(rank: usize, size: usize) -> Result<bool> {
    match current().map(|Pe { job, .. }| (job.rank(), job.size())) {
        Some((pe, pes)) if (pe, pes) != (rank, size) => Err(Error::state(format!(
            "asks to be PE {rank} of {size}, but is PE {pe} of {pes} already"
        ))),
        place => Ok(place.is_some()),
    }
}

/// For a process that is a PE, and an init that names no members and so is not collective.
pub fn init_again(rank: usize, size: usize) -> Result<()> {
    let mut holders = HOLDERS.lock();
    if !holds_place(rank, size)? {
        return Err(absent());
    }
    holders.count += 1;
    Ok(())
}

/// Every way to init ends here: it reads the settings, starts the world and publishes it.
///
/// A second init joins the first if it asks for the same place among the same processes.
pub fn init(placement: Placement, finalize_mode: FinalizeMode) -> Result<()> {
    let mut holders = HOLDERS.lock();
    if let (true, Some(world)) = (holds_place(placement.rank, placement.size)?, world()) {
        world.check_members(&placement, &Config::from_env().0)?;
        holders.count += 1;
        return Ok(());
    }
    log::set_pe(placement.rank);
    let config = configure();
    if placement.rank == 0 {
        describe(&config);
    }
    let world =
        World::start(config, placement, finalize_mode, job_error_mode(), modules::survey())?;
    install_hooks();
    let enrolled = modules::enrolled();
    // A file of nvcc's takes its copy for the host as its module is filled.
    shared_team::set(crate::world::shared_team(&world.pe.teams));
    complete(&world.pe, &placement)?;
    bootstrap::occupy(placement.rank, placement.size);
    holders.count = 1;
    FORKED.store(false, Relaxed);
    WORLDS.fetch_add(1, Relaxed);
    WORLD.store(Box::into_raw(Box::new(world)), Release);
    // Another thread may have changed it during start-up.
    current().inspect(|me| me.job.set_error_mode(job_error_mode()));
    exit_notice::after_init();
    // After the store, so that a module that loads meanwhile is filled here or by itself.
    if let Some(me) = current().filter(|_| modules::enrolled() != enrolled) {
        // The job has begun, so only that module's kernels fail.
        modules::fill(me).unwrap_or_else(log::error);
    }
    Ok(())
}

/// Also the copies that nvcc's files have of the shared team.
fn clear_modules(me: &Pe) {
    shared_team::set(crate::team::SHARED);
    modules::clear(me);
}

/// The last round of start-up, which fails on all PEs or on none.
fn complete(me: &Pe, placement: &Placement) -> Result<()> {
    let has_called_mpi = placement.communicator != 0;
    let hook = || hook_finalize(mpi_finalize::await_the_others, placement.size, has_called_mpi);
    let shared = me.rounds.lock().share(modules::fill(me).map(|()| hook()));
    let hooked = shared.inspect_err(|error| {
        clear_modules(me);
        me.job.drop_out(error);
    })?;
    mpi_finalize::set_hooked(hooked);
    Ok(())
}

fn describe(config: &Config) {
    if config.log.version {
        log::print(&info::version_block());
    }
    if let Some(which) = config.log.env {
        log::print(&config::listing(which));
    }
}

/// `is_caught` says that the caller gets a failure back, so the job need not be ended for it.
pub fn finalize(is_caught: bool) -> Result<()> {
    let mut holders = HOLDERS.lock();
    let world = WORLD.load(Acquire);
    if world.is_null() {
        return Err(absent());
    }
    holders.count -= 1;
    if holders.count > 0 {
        return Ok(());
    }
    // SAFETY: see the module.
    let finished = unsafe { (*world).finish(clear_modules) };
    let returns = job_error_mode() == ErrorMode::Return;
    if finished.is_err() && !is_caught && !returns {
        // The world stays, so that the job can be ended.
        return finished;
    }
    if let Some((heap, job)) = current().map(|me| (&me.heap, &me.job)) {
        *PAST_HEAP.lock() = heap.own_ranges();
        *SURVIVED.lock() = (0..job.size()).map(|pe| job.state(pe) == State::Finalized).collect();
    }
    let failure = current().and_then(|me| me.job.failure());
    let has_failed = failure.is_some();
    // The others will count this PE among the survivors, so its program must know.
    let is_news = || current().is_some_and(|me| me.job.first_to_report());
    let news = failure.filter(|_| returns && is_news());
    FINALIZED.store(true, Relaxed);
    bootstrap::vacate();
    shared_team::set(crate::team::SHARED);
    WORLD.store(std::ptr::null_mut(), Release);
    STARTED_BY_RUST.store(false, Relaxed);
    drop(EXIT_HOOK.lock());
    // SAFETY: `init` boxed it, and nothing points to it any more.
    drop(unsafe { Box::from_raw(world) });
    // After a failure the other ranks may never come to `MPI_Finalize`.
    if let Some(mpi) = holders.mpi.take().filter(|_| !has_failed) {
        mpi.finalize();
    }
    news.map_or(finished, Err)
}

/// Lends the world to an exit hook. Safe Rust may exit on one thread while it finalizes on another.
fn in_exit_hook(hook: impl Fn(&World)) {
    // A forked child has no world, and may have the lock of a thread that it lacks.
    if !WORLD.load(Acquire).is_null() {
        let _held = EXIT_HOOK.lock();
        world().inspect(|world| hook(world));
    }
}

/// Runs after the program's exit handlers and static destructors, which may still use the network.
/// The priority keeps it last where the library is linked statically.
#[used]
#[unsafe(link_section = ".fini_array.00101")]
static AT_UNLOAD: extern "C" fn() = {
    extern "C" fn at_unload() {
        in_exit_hook(World::depart);
        crate::mpi::end_mpi_for_network();
    }
    at_unload
};

fn install_hooks() {
    /// Tells an exit without finalize from a crash, and keeps the status of a job that has ended.
    extern "C" fn on_exit() {
        in_exit_hook(|world| {
            world.leave_at_exit();
            trace::configure(&world.pe.config, Some(call_during_exit));
        });
    }

    /// The destructor of an object from before init runs after `on_exit`.
    fn call_during_exit(name: &str) {
        world().inspect(|world| world.resume());
        if current().is_some_and(|me| me.config.counts_calls()) {
            count_call(name);
        }
    }

    /// A child must not act as its parent's PE, nor hide its death by holding its lifeline.
    extern "C" fn in_child() {
        if let Some(world) = world() {
            WORLD.store(std::ptr::null_mut(), Release);
            FORKED.store(true, Relaxed);
            STARTED_BY_RUST.store(false, Relaxed);
            bootstrap::vacate();
            for lifeline in world.pe.job.own_lifelines() {
                // SAFETY: the child has one thread, and never uses or drops the world again.
                unsafe { libc::close(lifeline) };
            }
        }
    }

    static ONCE: Once = Once::new();
    // SAFETY: the hooks stay loaded.
    ONCE.call_once(|| unsafe {
        // So do the library's threads, which run until finalize.
        keep(&object_of(on_exit as *const () as usize).unwrap_or_default(), 0);
        libc::atexit(on_exit);
        libc::pthread_atfork(None, None, Some(in_child));
    });
}
