//! One PE's GPU: what the library makes on a device at init, and frees at finalize.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::copier::Copier;
use super::device::Device;
use super::driver::handles::{Event, Module, Stream};
use super::driver::table::Driver;
use super::driver::vendor::Vendor;
use super::images::{Image, check_kernels_for};
use super::launcher::Launcher;
use super::memory::DeviceMemory;
use super::owned::Owned;
use super::pinned::{COUNTERS, Pinned};
use super::reach::{Known, Listing};
use crate::config::{HeapKind, PlatformKind};
use crate::error::Result;
use crate::log;
use crate::range::Writable;

const COUNTER_BYTES: usize = COUNTERS * size_of::<u32>();
const CONSTANT_BYTES: usize = 512;

/// Its fields are released in order.
pub struct Gpu {
    pub(super) launcher: Launcher,
    pub(super) known: Known,
    /// Held by a probe while it uses the runtime.
    pub(super) may_probe: Mutex<bool>,
    /// The `NullStream`'s, as is `follower`.
    pub(super) mark: Event,
    events: Mutex<Vec<Owned<Event>>>,
    _listing: Listing,
    /// Block counters, then the zeros and values that modules are initialised from.
    workspace: DeviceMemory,
    pinned: Pinned,
    /// `None` where the driver makes the copies.
    pub(super) copier: Option<Copier>,
    _module: Owned<Module>,
    _stream: Owned<Stream>,
    probe_stream: OnceLock<Owned<Stream>>,
    pub(super) follower: Owned<Stream>,
}

/// A zeroed counter for the blocks of one kernel, which gives it back.
pub struct CounterLoan {
    counter: u64,
    lent: u64,
}

impl CounterLoan {
    /// `PutSignalArgs::counter` and `counter_lent`.
    pub fn addresses(self) -> (u64, u64) {
        (self.counter, self.lent)
    }
}

impl Gpu {
    pub(super) fn open(device: Arc<Device>, pes: usize) -> Result<Arc<Gpu>> {
        // If a step fails, this order releases them as that of the fields does.
        let (follower, stream, module, copier, pinned, workspace, launcher);
        let (vendor, known) = (&device.vendor, Known::default());
        {
            let _own = device.enter_own()?;
            let image = Image::for_architecture(&device.architecture)?;
            stream = Owned::non_blocking(&device, |low, high| vendor.own_priority(low, high))?;
            follower = Owned::blocking(&device)?;
            module = Owned::load(&device, image)
                .map_err(|error| check_kernels_for(&device.architecture).err().unwrap_or(error))?;
            launcher = Launcher::new(&device, &module, &stream)?;
            pinned = Pinned::new(&device, pes)?;
            copier =
                (!vendor.has_sound_copies()).then(|| Copier::new(&device, &known)).transpose()?;
            let kind = device.default_heap_kind();
            workspace = DeviceMemory::new(&device, kind, COUNTER_BYTES + CONSTANT_BYTES)?;
        }
        let mark = device.enter_own().and_then(|_own| Owned::untimed(&device))?;
        let gpu = Gpu {
            launcher,
            _listing: known.list(workspace.range().address(), workspace.range().bytes()),
            known,
            may_probe: Mutex::new(true),
            mark: mark.get(),
            events: Mutex::new(vec![mark]),
            workspace,
            pinned,
            copier,
            _module: module,
            _stream: stream,
            probe_stream: OnceLock::new(),
            follower,
        };
        gpu.zero(gpu.workspace.range())?;
        // CUDA may wait for running kernels to make a stream. On AMD it takes a hardware queue.
        if gpu.kind() == PlatformKind::Cuda && !device.is_spare() {
            device.enter_own().and_then(|_own| gpu.probe_stream())?;
        }
        // The description asks the driver about every device of the machine.
        if log::wants_info() && !device.is_spare() {
            log::info(format_args!("device {} of {}", device.ordinal, vendor.describe()?));
        }
        Ok(Arc::new(gpu))
    }

    /// The same device in a context of the library's own, if the platform needs that.
    pub(super) fn open_spare(&self) -> Result<Option<Arc<Gpu>>> {
        self.device().open_spare()?.map(|spare| Gpu::open(spare, 0)).transpose()
    }

    pub(super) fn device(&self) -> &Arc<Device> {
        &self.launcher.device
    }

    pub(super) fn vendor(&self) -> &dyn Vendor {
        &*self.device().vendor
    }

    pub(super) fn driver(&self) -> &Driver {
        self.vendor().driver()
    }

    pub fn kind(&self) -> PlatformKind {
        self.vendor().kind()
    }

    pub fn default_heap_kind(&self) -> HeapKind {
        self.device().default_heap_kind()
    }

    /// The kind of memory for flags that kernels poll. It is shared as the heap is, if it can be.
    pub fn flag_kind(&self, heap: Option<HeapKind>) -> HeapKind {
        match heap {
            Some(HeapKind::VmmPosix) if self.device().vmm_traits().coherent => HeapKind::VmmPosix,
            _ => self.default_heap_kind(),
        }
    }

    pub fn ordinal(&self) -> i32 {
        self.device().ordinal
    }

    pub fn bus_id(&self) -> Result<String> {
        self.vendor().bus_id(self.ordinal())
    }

    pub fn copy_blocks_per_unit(&self) -> usize {
        self.vendor().copy_blocks_per_unit()
    }

    pub fn pulled_bytes(&self) -> usize {
        self.vendor().pulled_bytes()
    }

    pub fn compute_units(&self) -> u32 {
        self.device().compute_units
    }

    /// Says that the segment at `address` is not in this GPU's memory.
    pub fn mark_across_link(&self, address: usize) {
        self.known.mark_across_link(address);
    }

    /// How much of the GPU those are.
    pub fn percent_of_units(&self) -> usize {
        self.device().percent_of_units
    }

    pub fn pinned(&self) -> &Pinned {
        &self.pinned
    }

    /// The library's own stream, which lasts as long as this. Nothing on it waits for another PE.
    pub fn own_stream(&self) -> Stream {
        self.launcher.own_stream
    }

    /// For probes, which may never run, and must not hold up the library's stream. The GPU is
    /// current, and one thread asks at a time.
    pub(super) fn probe_stream(&self) -> Result<Stream> {
        if let Some(stream) = self.probe_stream.get() {
            return Ok(stream.get());
        }
        let stream = Owned::non_blocking(self.device(), |lowest, _| lowest)?;
        Ok(self.probe_stream.get_or_init(|| stream).get())
    }

    pub fn event(&self) -> Result<Event> {
        let _own = self.device().enter_own()?;
        let owned = Owned::untimed(self.device())?;
        let event = owned.get();
        self.events.lock().push(owned);
        Ok(event)
    }

    /// Zeroed device memory for the values that modules are initialised from.
    pub(super) fn constants(&self) -> Writable<'_> {
        self.workspace.range().part(COUNTER_BYTES, CONSTANT_BYTES)
    }

    /// `None` if all are on loan.
    pub fn counter(&self) -> Option<CounterLoan> {
        let (index, lent) = self.pinned.lend_counter()?;
        let counter = self.workspace.range().address() + index * size_of::<u32>();
        Some(CounterLoan { counter: counter as u64, lent })
    }

    /// Whether the library's kernels make all copies, and started ones wait for others to join.
    pub fn gathers_copies(&self) -> bool {
        self.copier.is_some()
    }

    /// Names the launch that some started copies still need.
    pub fn awaited_launch(&self) -> Option<u64> {
        self.copier.as_ref()?.awaited_launch()
    }

    /// Makes that launch unless another thread has. The next launch of copies reports a failure.
    pub fn launch_late(&self, launch: u64) {
        self.copier.iter().for_each(|copier| copier.launch_late(&self.launcher, launch));
    }

    /// The GPU is current.
    pub(super) fn launch_copies(&self) -> Result<()> {
        self.copier.as_ref().map_or(Ok(()), |copier| copier.launch(&self.launcher))
    }

    /// Zeroes device memory on the library's stream, and waits.
    pub fn zero(&self, range: Writable) -> Result<()> {
        let _own = self.device().enter_own()?;
        self.launch_copies()?;
        // SAFETY: the range outlasts the wait. HIP fills by a kernel, and not by a copy engine.
        unsafe { self.driver().fill(range.address(), 0, range.bytes(), self.own_stream()) }
            .check()?;
        self.launcher.drain()
    }

    /// Waits for every stream. Only at finalize or on request: a kernel may wait for this thread.
    pub fn synchronize(&self) -> Result<()> {
        let _own = self.device().enter_own()?;
        self.launch_copies()?;
        self.driver().synchronize().check()
    }
}
