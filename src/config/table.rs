//! Every variable, once. A new setting is one new row, and then `cargo xtask generate`.
//!
//! A row is `Added` if it is ours alone. One of upstream's is `Applied` or `Ignored`.

use std::time::Duration;

use super::choice::{Backend, Family, HeapKind, PlatformKind, Protocol};
use super::log::LogFilter;
use super::number::{bytes, count, microseconds, time_limit};
use super::parse::Kind::{self, Bool, Bytes, Count, Hint, Integer, LogLevel, Seconds};
use super::parse::Kind::{Secret, Text, Word};
use super::parse::{boolean, text};
use super::variable::Support::{Added, Applied, Ignored};
use super::variable::{Unreadable, Variable};

/// Makes `SECTIONS` and `Config`. A row has a variable's name, kind, default, support and help.
/// After `=>` come its field in `Config`, if it has one, and the function that parses it.
macro_rules! table {
    ($($heading:literal {$(
        row($name:literal, $kind:expr, $default:expr, $support:expr, $help:literal)
        $(=> $field:ident: $type:ty = $parse:path)?;
    )*})*) => {
        /// The variables, under the headings of the documentation.
        pub(super) const SECTIONS: &[(&str, &[Variable])] = &[$(($heading, &[$(
            Variable { name: $name, kind: $kind, default: $default, support: $support, help: $help }
        ),*])),*];

        /// The settings that have an effect. `None` is an unset variable, or no time limit.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct Config {
            $($($(#[doc = $help] pub $field: $type,)?)*)*
            /// A line of `NAME=value` for each variable of the plugins' that has a value.
            pub plugin_settings: String,
            /// The user has set `ROCSHMEM_HEAP_SIZE`, so the heap gets no further segments.
            pub has_heap_limit: bool,
            /// The first value that could not be read. Its default stands in until init refuses it.
            pub unreadable: Option<Unreadable>,
        }

        /// `in_force` gives the valid text of a variable, by its name.
        pub(super) fn parse_fields(in_force: &dyn Fn(&str) -> Option<String>) -> Config {
            Config {
                $($($($field: Field::of(in_force($name).as_deref().and_then($parse)),)?)*)*
                plugin_settings: String::new(),
                has_heap_limit: false,
                unreadable: None,
            }
        }
    };
}

/// The field of a variable that parses to a `T`: an `Option<T>`, unless it has a default.
trait Field<T> {
    fn of(value: Option<T>) -> Self;
}

impl<T> Field<T> for T {
    fn of(value: Option<T>) -> T {
        value.expect("the table gives this setting a valid default")
    }
}

impl<T> Field<T> for Option<T> {
    fn of(value: Option<T>) -> Option<T> {
        value
    }
}

pub(super) fn variables() -> impl Iterator<Item = &'static Variable> {
    SECTIONS.iter().flat_map(|&(_, variables)| variables)
}

pub(super) fn named(name: &str) -> &'static Variable {
    variables().find(|variable| variable.name == name).expect("every setting has a row")
}

const SOCKET_FAMILIES: &[&str] = &["AF_UNSPEC", "AF_INET", "AF_INET6", "UNSPEC", "INET", "INET6"];

table! {
    "Core" {
        row("ROCSHMEM_PLATFORM", Word(PlatformKind::WORDS), None, Added,
            "Where the heap lives and stream calls run. Unset, the first of the three that has a \
             device.")
            => platform: Option<PlatformKind> = PlatformKind::parse;
        row("ROCSHMEM_HEAP_SIZE", Bytes, Some("1G"), Applied,
            "Size of each PE's symmetric heap. Unless this is set, `rocshmemx_malloc` and Python's \
             buffers and tensors go on into further segments.")
            => heap_size: usize = bytes;
        row("ROCSHMEM_HEAP_ALLOCATOR_TYPE", Word(HeapKind::WORDS), None, Applied,
            "The memory behind the heap. Unset, whatever suits the GPU. `host` is an addition: \
             pinned shared memory that both the CPU and any GPU can address.")
            => heap_kind: Option<HeapKind> = HeapKind::parse;
        row("ROCSHMEM_BACKEND", Kind::Backend, None, Applied,
            "How PEs reach each other. Any text that contains one of the names selects it. `ipc` \
             serves one host, `gda` is verbs, posted by the CPU, `ofi` is libfabric, and `ro` is \
             MPI. Unset, the first of these that reaches every PE.")
            => backend: Option<Backend> = Backend::find_in;
        row("ROCSHMEM_MAX_NUM_TEAMS", Count, Some("40"), Applied,
            "How many teams a PE can hold at once, not counting the predefined ones.")
            => max_num_teams: usize = count;
        row("ROCSHMEM_MAX_NUM_HOST_CONTEXTS", Count, Some("1024"), Applied,
            "How many host contexts a PE can hold at once, counting the default one. Upstream's \
             default is 1.")
            => max_num_host_contexts: usize = count;
        row("ROCSHMEM_MAX_SYMM_REGIONS", Count, Some("4"), Applied,
            "How many buffers can be registered as symmetric at once.")
            => max_symm_regions: usize = count;
        row("ROCSHMEM_LEGACY", Bool, Some("false"), Added,
            "For programs written for rocSHMEM 2.0. Outside a job, `rocshmem_my_pe` and \
             `rocshmem_n_pes` give the launcher's rank and size instead of -1. PEs may pass \
             different sizes to an allocation, while their blocks still start at one offset.")
            => legacy: bool = boolean;
        row("ROCSHMEM_COLLECTIVE_PROTOCOL", Word(Protocol::WORDS), Some("auto"), Added,
            "Keeps the collectives of streams and kernels to one protocol, for tests and \
             measurements. A call that it cannot carry is staged.")
            => protocol: Protocol = Protocol::parse;
        row("ROCSHMEM_WAIT_TIMEOUT", Seconds, Some("0"), Added,
            "Seconds after which a wait, on the host or in a kernel, fails and says what it waits \
             for; 0 or less waits for ever.")
            => wait_timeout: Option<Duration> = time_limit;
        row("ROCSHMEM_END_DEADLOCKS", Bool, Some("true"), Added,
            "End a job in which no PE can act. If it is off on any waiting PE, the job only gets a \
             warning: for waits on memory that something outside the job writes.")
            => ends_deadlocks: bool = boolean;
        row("ROCSHMEM_DEBUG_LEVEL", LogLevel, Some("error"), Applied,
            "Which messages are printed: a level, then any modifiers, joined by colons. \
             `api` prints each call with its arguments, and `info:stats` the statistics at \
             finalize.")
            => log: LogFilter = LogFilter::parse;
        row("ROCSHMEM_STATS", Bool, Some("false"), Added,
            "Count host and stream calls and their bytes, for `rocshmem_dump_stats`.")
            => stats: bool = boolean;
        row("ROCSHMEM_PROFILER_RANGES", Bool, None, Added,
            "Mark host and stream calls with ROCTX or NVTX ranges. Unset, only if a profiler has \
             started the process.")
            => ranges: Option<bool> = boolean;
    }
    "Start-up" {
        row("ROCSHMEM_BOOTSTRAP_TIMEOUT", Seconds, Some("300"), Applied,
            "Seconds that init waits for the other PEs; 0 or less waits for ever. Upstream's \
             default is 5.")
            => bootstrap_timeout: Option<Duration> = time_limit;
        row("ROCSHMEM_BOOTSTRAP_HOSTID", Text, None, Applied,
            "A name that replaces this machine's own when PEs work out which of them share a \
             machine.")
            => host_id: Option<String> = text;
        row("ROCSHMEM_BOOTSTRAP_SOCKET_IFNAME", Text, None, Applied,
            "The network interface on which PEs of different machines meet: prefixes of names, \
             joined by commas. After `^` they are those to avoid, and after `=` whole names. \
             Unset, InfiniBand comes first and container bridges last. `lo` keeps start-up off \
             the network.")
            => interfaces: Option<String> = text;
        row("ROCSHMEM_BOOTSTRAP_SOCKET_FAMILY", Word(SOCKET_FAMILIES), Some("AF_UNSPEC"), Applied,
            "The IP version with which PEs of different machines meet. Either may serve by \
             default, and an interface that has both uses IPv4.")
            => family: Family = Family::parse;
        row("ROCSHMEM_BOOTSTRAP_SECRET", Secret, None, Added,
            "Admits the PEs of other machines to a job that `rocshmem_init` finds in the variables \
             of `torchrun` or `srun`. Without it such a job is refused. Give every PE the same \
             long random text. A unique id, and an id that MPI carries, have a secret of their own.")
            => secret: Option<String> = text;
        row("ROCSHMEM_LINK_TIMEOUT", Seconds, Some("30"), Added,
            "Seconds after which a machine that does not answer counts as lost; 0 or less waits \
             for ever. A PE that is only slow or stopped never does.")
            => link_timeout: Option<Duration> = time_limit;
        row("ROCSHMEM_UNIQUEID_WITH_MPI", Bool, Some("false"), Ignored,
            "Hand over to MPI after an init by unique id.");
    }
    "Device calls" {
        row("ROCSHMEM_MAX_NUM_CONTEXTS", Count, Some("32"), Applied,
            "How many device contexts can exist at once, not counting the default one.")
            => max_num_contexts: usize = count;
        row("ROCSHMEM_MAX_WF_BUFFERS", Count, Some("1024"), Ignored,
            "Result slots for the wavefronts that share the default context.");
        row("ROCSHMEM_LDS_STAGE_TILE_BYTES", Bytes, Some("131072"), Ignored,
            "Half of the LDS through which a block's transfers are staged.");
        row("ROCSHMEM_LDS_STAGE_PUT_THRESHOLD", Bytes, Some("16384"), Ignored,
            "The smallest put that is staged there.");
        row("ROCSHMEM_LDS_STAGE_GET_THRESHOLD", Bytes, Some("1024"), Ignored,
            "The smallest get that is staged there.");
        row("ROCSHMEM_SDMA_ENABLED", Bool, Some("false"), Ignored,
            "Let kernels pass large copies to the GPU's copy engines.");
        row("ROCSHMEM_SDMA_THRESHOLD", Bytes, Some("1024"), Ignored,
            "Bytes for each calling thread from which a copy counts as large.");
        row("ROCSHMEM_SDMA_NUM_CHANNELS", Count, Some("1"), Ignored,
            "Copy-engine queues for each target PE.");
        row("ROCSHMEM_SDMA_SPREAD_CHANNELS", Bool, Some("false"), Ignored,
            "Share wavefronts among those queues in user contexts too.");
        row("ROCSHMEM_SDMA_FAIL_CONNECT_LOCAL_RANK", Integer, Some("-1"), Ignored,
            "For testing: the local rank that pretends its copy engines are out of reach.");
    }
    "Network" {
        row("ROCSHMEM_DISABLE_MIXED_IPC", Bool, Some("false"), Applied,
            "Send even the traffic within one machine through the network.")
            => disable_mixed_ipc: bool = boolean;
        row("ROCSHMEM_DISABLE_IPC", Bool, Some("false"), Applied,
            "An old name of `ROCSHMEM_DISABLE_MIXED_IPC`.");
        row("ROCSHMEM_RO_DISABLE_IPC", Bool, Some("false"), Applied,
            "An old name of `ROCSHMEM_DISABLE_MIXED_IPC`.");
        row("ROCSHMEM_RO_PROGRESS_DELAY", Count, Some("3"), Applied,
            "The proxy thread's shortest sleep when it is idle, in microseconds.")
            => progress_delay: Duration = microseconds;
        row("ROCSHMEM_RELAXED_PUT_ORDER", Bool, Some("false"), Added,
            "Between nodes, let any large put arrive before an earlier atomic or `p` on other \
             bytes, unless a fence lies between them.")
            => relaxed_put_order: bool = boolean;
        row("ROCSHMEM_PLUGIN_PATH", Text, None, Added,
            "The folders that hold the network plugins, joined by colons. Unset, the library's own \
             folder, `lib` under `ROCSHMEM_HOME`, and the loader's path.")
            => plugin_path: Option<String> = text;
        row("ROCSHMEM_RO_GPU_AWARE_MPI", Bool, None, Added,
            "Whether the MPI takes device addresses. Unset, it is asked, but Open MPI before 5 \
             cannot say so of AMD's.");
        row("ROCSHMEM_RO_NET_CPU_QUEUE", Bool, Some("false"), Ignored,
            "Keep the proxy's requests in a queue on the CPU's side.");
        row("ROCSHMEM_USE_IB_HCA", Text, None, Applied,
            "The one network card to use, as `mlx5_0`, or with a port as `mlx5_0:1`. Unset, the \
             one nearest the GPU.");
        row("ROCSHMEM_HCA_LIST", Text, None, Applied,
            "Network cards to choose from, joined by commas; after `^`, cards to avoid.");
        row("ROCSHMEM_HOST_TRANSPORT", Text, None, Ignored,
            "The transport that carries host calls.");
        row("ROCSHMEM_HCA", Text, None, Ignored,
            "The network card that carries host calls.");
    }
    "GPU-driven network" {
        row("ROCSHMEM_GDA_PROVIDER", Hint(&["bnxt", "mlx5", "ionic", "pensando"]), None, Applied,
            "Choose only among network cards of this make.");
        row("ROCSHMEM_GDA_GID_INDEX", Count, None, Added,
            "Which of its port's addresses a PE uses. Unset, RoCE v2 is preferred, then an address \
             that is not link-local, then IPv4.");
        row("ROCSHMEM_GDA_ALTERNATE_QP_PORTS", Bool, Some("true"), Ignored,
            "Vary the queue-pair mapping from one context to the next.");
        row("ROCSHMEM_GDA_TRAFFIC_CLASS", Count, Some("0"), Applied,
            "The traffic class of RoCE packets.");
        row("ROCSHMEM_GDA_SERVICE_LEVEL", Count, None, Added,
            "The packets' service level, up to 15. Unset, 1 on RoCE and 0 on InfiniBand, as \
             upstream.");
        row("ROCSHMEM_GDA_PKEY_INDEX", Count, Some("0"), Added,
            "Which of its port's partitions a PE uses, as `NCCL_IB_PKEY`.");
        row("ROCSHMEM_GDA_TIMEOUT", Count, Some("20"), Added,
            "The card waits 4.096 µs times 2 to this power for an acknowledgement, 8 times over, \
             as with `NCCL_IB_TIMEOUT`. From 1 to 31; 20 makes 34 s.");
        row("ROCSHMEM_GDA_MAX_BYTES_IN_FLIGHT", Bytes, None, Added,
            "The most that a PE has on its way: 256K or more, or 0 for no limit. Unset, 1.5M on \
             Broadcom's cards, 2M on Pollara, and no limit on others.");
        row("ROCSHMEM_GDA_QPS_PER_CONNECTION", Count, None, Added,
            "The queue pairs, up to 8, over which a transfer of 1 MiB or more is spread. Unset, 2 \
             on a bond, and otherwise 1.");
        row("ROCSHMEM_GDA_PCIE_RELAXED_ORDERING", Bool, Some("false"), Applied,
            "Let PCIe reorder the card's accesses to the local side of a put or get. Peers' writes \
             stay in order, so memory is registered twice.");
        row("ROCSHMEM_GDA_ENABLE_DMABUF", Bool, None, Applied,
            "Give the card its access to GPU memory by dma-buf, where the drivers offer that. \
             Unset, it is true, but on AMD only if the kernel is known to keep the memory in the \
             GPU. Upstream's default is false.")
            => dmabuf: Option<bool> = boolean;
        row("ROCSHMEM_GDA_OVERRIDE_NIC_FIRMWARE_CHECK", Bool, Some("false"), Ignored,
            "Go on whatever firmware the card has.");
        row("ROCSHMEM_GDA_ALLTOALLV_WG_ALGO", Hint(&["GET", "COPY"]), Some("GET"), Ignored,
            "The algorithm of a work-group's alltoallv.");
        row("ROCSHMEM_GDA_SQ_SIZE", Count, Some("1024"), Applied,
            "The most entries in each send queue. A job of over 512 PEs has fewer.");
        row("ROCSHMEM_GDA_NUM_QPS_PER_PE_DEFAULT_CTX", Count, Some("1"), Ignored,
            "The default context's queue pairs to each PE.");
        row("ROCSHMEM_GDA_NUM_QPS_PER_PE_USR_CTX", Count, Some("1"), Ignored,
            "A user context's queue pairs to each PE.");
        row("ROCSHMEM_GDA_MAX_NUM_USER_BUFFERS", Count, Some("4"), Ignored,
            "How many local buffers can be registered with the card.");
        row("ROCSHMEM_GDA_NUM_USER_BUFFERS", Count, Some("4"), Ignored,
            "Another name of `ROCSHMEM_GDA_MAX_NUM_USER_BUFFERS`.");
        row("ROCSHMEM_GDA_AMO_MAX_PCI_DISTANCE", Hint(&["PIX", "PXB", "PHB", "SYS"]), None, Ignored,
            "How far a Broadcom card may be from the GPU whose memory its atomics change. Here no \
             card's atomic reaches a GPU.");
        row("ROCSHMEM_GDA_MERGE_NICS", Bool, Some("false"), Ignored,
            "Give a PE more than one card.");
        row("ROCSHMEM_GDA_NET_MERGE_LEVEL", Hint(&["PIX", "PXB", "PHB", "SYS"]),
            Some("PIX"), Ignored,
            "How far apart on PCIe a PE's cards may be.");
        row("ROCSHMEM_GDA_NET_FORCE_MERGE", Text, None, Ignored,
            "Groups of cards, named by hand.");
        row("ROCSHMEM_GDA_NIC_POLICY", Hint(&["ROUND_ROBIN", "PER_CONTEXT"]),
            Some("ROUND_ROBIN"), Ignored,
            "How traffic is shared among a PE's cards.");
    }
}
