//! Settles, with all PEs, which of them share memory and what reaches the others.

use std::ffi::CString;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::Mutex;
use rocshmem_plugin::{self as api, ARENA_BYTES, Key, Link, Loaded, PeerAddress, Setup};
use serde::{Deserialize, Serialize};

use super::engine::{Engine, Exposed};
use super::local::LocalMut;
use super::mover::Mover;
use super::plugin::{OFI, Plugin, VERBS};
use super::ring::Ring;
use super::ring_memory::RingMemory;
use super::{Network, Open, memory};
use crate::bootstrap::{Placement, Rounds};
use crate::config::{Backend, Config, PlatformKind};
use crate::error::{Error, Result};
use crate::job::Job;
use crate::log;
use crate::mpi::{mpi_plugin, start_mpi_for_network};
use crate::platform::{Gpu, Segment, module};
use crate::transport::containers::find_nodes;
use crate::transport::{Nodes, Region};

/// In the order in which they are tried.
const NETWORKS: [Backend; 3] = [Backend::Gda, Backend::Ofi, Backend::Ro];

/// Longer than the answers of a peer that is at work take.
const RING_PATIENCE: Duration = Duration::from_millis(1);

/// The link is dropped before its frames.
struct Connection {
    link: Loaded,
    arena: Segment,
}

pub struct Choice {
    pub backend: Backend,
    pub nodes: Arc<Nodes>,
    /// `None` if every PE is near.
    connection: Option<Connection>,
}

/// What a PE tells the others of its heap and its link.
#[derive(Serialize, Deserialize)]
struct Offer {
    base: usize,
    /// `None` if the link has not registered the heap.
    key: Option<[u64; 2]>,
    atomics: bool,
}

/// What a PE brings to the choice.
struct Chooser<'a> {
    rounds: &'a Rounds,
    placement: &'a Placement,
    config: &'a Config,
    gpu: Option<&'a Arc<Gpu>>,
    device_layout: Option<u32>,
}

impl Choice {
    /// Collective. `device_layout` is that of the program's device code.
    pub fn make(
        rounds: &Rounds,
        placement: &Placement,
        config: &Config,
        gpu: Option<&Arc<Gpu>>,
        device_layout: Option<u32>,
    ) -> Result<Choice> {
        let chooser = Chooser { rounds, placement, config, gpu, device_layout };
        let (wanted, isolated) = chooser.wishes()?;
        let by_host = Arc::new(find_nodes(rounds, placement.rank, config, gpu)?);
        let whereabouts = |pe: usize| match rounds.hosts()[pe] == rounds.hosts()[placement.rank] {
            true => format!("PE {pe}, which is in a container with a GPU of its own"),
            false => format!("PE {pe}, which is on another host"),
        };
        let ipc = Choice { backend: Backend::Ipc, nodes: Arc::clone(&by_host), connection: None };
        let elsewhere = by_host.first_far();
        match (wanted, elsewhere) {
            (Some(Backend::Ipc), Some(pe)) => {
                let problem = format!("cannot reach {}", whereabouts(pe));
                return Err(Error::argument("ROCSHMEM_BACKEND", Backend::Ipc, problem));
            }
            (Some(Backend::Ipc), None) => return Ok(ipc),
            (None, None) if !isolated || placement.size == 1 => return Ok(ipc),
            _ => {}
        }
        let nodes = if isolated {
            Arc::new(Nodes::new(0..placement.size, placement.rank))
        } else {
            by_host
        };
        let mut tried = Vec::new();
        for backend in NETWORKS.into_iter().filter(|&one| wanted.is_none_or(|only| only == one)) {
            match chooser.connect(backend, &nodes) {
                Ok(connection) => {
                    if !tried.is_empty() && placement.rank == 0 {
                        log::notice(format_args!(
                            "nodes are reached by {backend} ({}), since faster ways failed ({}); \
                             ROCSHMEM_BACKEND={backend} says that this is meant",
                            connection.link.describe(),
                            tried.join("; ")
                        ));
                    }
                    let connection = nodes.first_far().map(|_| connection);
                    return Ok(Choice { backend, nodes, connection });
                }
                Err(why) if wanted.is_some() => {
                    let problem = format!("cannot run: {why}");
                    return Err(Error::argument("ROCSHMEM_BACKEND", backend, problem));
                }
                Err(why) => tried.push(format!("{backend}: {why}")),
            }
        }
        let tried = tried.join("; ");
        if let Some(pe) = elsewhere {
            return Err(Error::system(format!(
                "no backend reaches {} (tried {tried})",
                whereabouts(pe)
            )));
        }
        log::notice(format_args!(
            "ROCSHMEM_DISABLE_MIXED_IPC is set, but there is no network, so ipc is used (tried {tried})"
        ));
        Ok(ipc)
    }

    /// Collective. Opens `heap` to the far PEs. `None` if there are none.
    pub fn start(
        self,
        rounds: &Rounds,
        job: &Arc<Job>,
        config: &Config,
        gpu: Option<&Arc<Gpu>>,
        (heap, on_host): (&Region, bool),
    ) -> Result<Option<Arc<Network>>> {
        let Some(Connection { link, arena }) = self.connection else { return Ok(None) };
        // Declared after the arena, so that it is dropped first.
        let mut link = link;
        // SAFETY: the world closes the network before it frees the heap.
        let range = unsafe { LocalMut::from_raw(heap.own_base(), heap.bytes(), on_host) };
        let dmabuf = gpu.is_some_and(|gpu| gpu.suits_dmabuf(config.dmabuf));
        let exported = memory::export(gpu.map(Arc::as_ref).filter(|_| dmabuf), range);
        let registered = memory::register(&mut link, range, exported, true);
        let key = registered.as_ref().ok().copied();
        let mut abilities = link.abilities();
        // No card is known to be atomic against a GPU, nor to order its writes for one.
        abilities.atomics &= gpu.is_none();
        abilities.writes_land &= on_host;
        abilities.flushes_gpu |= on_host || key.is_none();

        let key_words = key.map(|Key(words)| words);
        let offer = Offer { base: heap.own_base(), key: key_words, atomics: abilities.atomics };
        let memory = gpu.map(|_| RingMemory::new(gpu, job.size())).transpose();
        let ring = memory.map(|memory| memory.map(|it| Ring::new(it, job.size(), RING_PATIENCE)));
        let made = ring.and_then(|ring| Ok((ring, Mover::new(gpu)?)));
        let ((ring, mover), offers) = rounds.share_with(made.map(|made| (made, offer)))?;
        let mut staged = (0..offers.len()).filter(|&pe| offers[pe].key.is_none());
        // Whoever names a backend that never takes a GPU's memory expects no more of it.
        let warns = on_host || abilities.gpu_memory || config.backend.is_none();
        if let Err(why) = &registered
            && warns
            && staged.next() == Some(job.rank())
        {
            let (count, size) = (1 + staged.count(), job.size());
            memory::warn_of_staging(format_args!("the heaps of {count} of {size} PEs"), why);
        }
        abilities.atomics = offers.iter().all(|offer| offer.atomics);
        let heaps =
            offers.iter().map(|offer| Some(Exposed { base: offer.base, key: Key(offer.key?) }));

        let mut engine = Engine::new(Box::new(link), abilities, mover, heaps);
        engine.all_puts_are_announced = config.relaxed_put_order;
        engine.regions.push(Some(range));
        engine.registered.extend(key.map(|key| (heap.own_base(), (heap.bytes(), key))));
        Ok(Some(Arc::new(Network {
            job: Arc::clone(job),
            gpu: gpu.cloned(),
            open: Mutex::new(Ok(Open::new(engine, ring, arena))),
            heap: range,
            assisted: AtomicBool::new(false),
            link_uses_gpu: AtomicBool::new(key.is_some() && !on_host),
            dmabuf,
            workspace: Default::default(),
            has_warned_of_staging: AtomicBool::new(key.is_none() && warns),
        })))
    }
}

impl Chooser<'_> {
    /// The backend that any PE names, and whether any wants all traffic on the network.
    fn wishes(&self) -> Result<(Option<Backend>, bool)> {
        let wishes = self.rounds.share(Ok((self.config.backend, self.config.disable_mixed_ipc)))?;
        let mut named = wishes.iter().enumerate().filter_map(|(pe, wish)| Some((pe, wish.0?)));
        let first = named.next();
        if let Some((pe, backend)) = first
            && let Some((other, theirs)) = named.find(|&(_, theirs)| theirs != backend)
        {
            let problem = format!("on PE {pe}, but {theirs} on PE {other}");
            return Err(Error::argument("ROCSHMEM_BACKEND", backend, problem));
        }
        Ok((first.map(|(_, backend)| backend), wishes.iter().any(|&(_, isolated)| isolated)))
    }

    /// Succeeds on every PE or on none.
    fn connect(&self, backend: Backend, nodes: &Nodes) -> Result<Connection> {
        let (rounds, is_mpi) = (self.rounds, backend == Backend::Ro);
        let layout =
            self.device_layout.filter(|_| self.gpu.is_some() && nodes.first_far().is_some());
        let file = layout.map_or(Ok(()), module::check_reach).and_then(|()| match backend {
            Backend::Ro => mpi_plugin(),
            Backend::Ofi => Ok(OFI),
            _ => Ok(VERBS),
        });
        let plugin = rounds.agree(file.and_then(|file| Plugin::load(file, self.config)))?;
        if is_mpi {
            rounds.agree(start_mpi_for_network())?;
        }
        let mut connection = rounds.agree(self.open(&plugin))?;
        let link = &mut connection.link;
        // MPI makes a communicator of all the PEs.
        let address = |pe: usize| match is_mpi || !nodes.is_near(pe) {
            true => link.address_for(pe as u32).map(Vec::from).map_err(Error::system),
            false => Ok(Vec::new()),
        };
        let addresses = rounds.deal(address)?;
        let blank = [0; size_of::<PeerAddress>()];
        let addresses: Vec<PeerAddress> =
            addresses.into_iter().map(|bytes| bytes.try_into().unwrap_or(blank)).collect();
        rounds.agree(link.connect(&addresses).map_err(Error::system))?;
        log::info(format_args!("backend {backend}: {}", link.describe()));
        Ok(connection)
    }

    fn open(&self, plugin: &Plugin) -> Result<Connection> {
        let mut settings = self.config.plugin_settings.clone();
        if let Some(gpu) = self.gpu {
            settings += &format!("GPU_BUS_ID={}\nGPU_ORDINAL={}\n", gpu.bus_id()?, gpu.ordinal());
        }
        // Only a network of sockets needs it.
        if let Ok(address) = self.rounds.socket_address() {
            settings += &format!("SOCKET_ADDRESS={address}\n");
        }
        let link_timeout = self.config.link_timeout.unwrap_or_default().as_secs_f64().ceil();
        settings += &format!("LINK_TIMEOUT={link_timeout}\n");
        let settings = CString::new(settings).map_err(Error::system)?;
        let arena = Segment::pinned(self.gpu, ARENA_BYTES)?;
        let link = plugin.open(&Setup {
            rank: self.placement.rank as u32,
            size: self.placement.size as u32,
            arena: arena.address(),
            gpu: match self.gpu.map(|gpu| gpu.kind()) {
                Some(PlatformKind::Hip) => api::Gpu::Hip,
                Some(PlatformKind::Cuda) => api::Gpu::Cuda,
                _ => api::Gpu::None,
            },
            communicator: self.placement.communicator,
            settings: settings.as_ptr(),
        })?;
        Ok(Connection { link, arena })
    }
}
