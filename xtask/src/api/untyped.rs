//! The functions without an element type. `src/capi` writes most by hand, and then only the mangled
//! export is generated.

use super::Section;
use super::row::{device, row};

pub const SETUP: Section = Section {
    name: "setup",
    rows: &[
        row(
            "void rocshmem_init()",
            "Joins the job that the launcher started, or runs as a job of one PE.",
        ),
        row(
            "void rocshmem_init(ompi_communicator_t* comm)",
            "Deprecated. Makes a job of the ranks of an Open MPI communicator.",
        )
        .in_c("rocshmemx_init_openmpi"),
        row(
            "void rocshmem_init(int comm)",
            "Deprecated. Makes a job of the ranks of an MPICH communicator.",
        )
        .in_c("rocshmemx_init_mpich"),
        row(
            "int rocshmem_init_thread(int requested, int* provided, ompi_communicator_t* comm = nullptr)",
            "Deprecated. As `rocshmem_init(comm)` for Open MPI, or `rocshmem_init()` without one, also giving the thread level.",
        ),
        row(
            "int rocshmem_init_thread(int requested, int* provided, int comm)",
            "Deprecated. As `rocshmem_init(comm)` for MPICH, also giving the thread level.",
        )
        .in_c("rocshmemx_init_thread_mpich"),
        row(
            "int rocshmem_init_attr(unsigned int flags, rocshmem_init_attr_t* attr)",
            "Joins the job that `attr` describes; `flags` is a `ROCSHMEM_INIT_WITH_` value.",
        ),
        row(
            "int rocshmem_get_uniqueid(rocshmem_uniqueid_t* uid)",
            "Makes an id for a new job. Works before init.",
        ),
        row(
            "int rocshmem_set_attr_uniqueid_args(int rank, int nranks, rocshmem_uniqueid_t* \
             uid, rocshmem_init_attr_t* attr)",
            "Fills `attr` for `ROCSHMEM_INIT_WITH_UNIQUEID`.",
        ),
        row(
            "int rocshmem_hipmodule_init(hipModule_t module, hipStream_t stream = nullptr)",
            "Enqueues copies that fill the rocSHMEM globals of a module loaded at run time.",
        ),
        row(
            "void* rocshmem_get_device_ctx()",
            "Deprecated. Returns the `ctx_opaque` field of the device's default context.",
        ),
        row(
            "void rocshmem_finalize()",
            "Leaves the job and releases the heap, the teams and the contexts.",
        ),
        row("void rocshmem_global_exit(int status)", "Ends every PE of the job with `status`."),
        row("int rocshmem_my_pe()", "Returns the caller's PE number, or -1 before init.")
            .on_device("my_pe(CALL, CTX)"),
        row("int rocshmem_n_pes()", "Returns the number of PEs in the job, or -1 before init.")
            .on_device("n_pes(CALL, CTX)"),
        row(
            "void rocshmem_query_thread(int* provided)",
            "Gives the `ROCSHMEM_THREAD_` level that the caller's side supports.",
        )
        .on_device("*provided = ROCSHMEM_THREAD_WG_FUNNELED"),
        row(
            "void rocshmem_info_get_version(int* major, int* minor)",
            "Gives the version of the OpenSHMEM specification that the interface follows.",
        ),
        row(
            "void rocshmem_info_get_name(char* name)",
            "Writes the library's name to a buffer of `ROCSHMEM_MAX_NAME_LEN` bytes.",
        ),
        row(
            "void rocshmem_vendor_get_version_info(int* major, int* minor, int* patch)",
            "Gives the rocSHMEM version that the library implements.",
        ),
        row("BackendType rocshmem_query_backend_type()", "Returns the backend that init chose."),
        row("BackendType get_backend_type()", "Legacy name of `rocshmem_query_backend_type`.")
            .in_c("rocshmem_get_backend_type"),
        row("void rocshmem_dump_stats()", "Prints this PE's call counts."),
        row("void rocshmem_reset_stats()", "Sets this PE's call counts to zero."),
        row(
            "void set_internal_ctx(rocshmem_ctx_t* ctx)",
            "Internal to the library; programs have no need of it.",
        )
        .in_c("rocshmem_set_internal_ctx"),
        row(
            "void set_team_world_device(rocshmem_team_t team)",
            "Internal to the library; programs have no need of it.",
        )
        .in_c("rocshmem_set_team_world_device"),
        row(
            "void set_team_shared_device(rocshmem_team_t team)",
            "Internal to the library; programs have no need of it.",
        )
        .in_c("rocshmem_set_team_shared_device"),
    ],
};

pub const MEMORY: Section = Section {
    name: "memory",
    rows: &[
        row(
            "void* rocshmem_malloc(size_t size)",
            "Collective. Allocates from the symmetric heap; null if `size` is 0 or too large.",
        ),
        row(
            "void* rocshmem_calloc(size_t count, size_t size)",
            "Collective. As `rocshmem_malloc`, for `count` zeroed elements.",
        ),
        row(
            "void* rocshmem_align(size_t alignment, size_t size)",
            "Collective. As `rocshmem_malloc`, aligned to a power of two of 8 or more.",
        ),
        row(
            "void rocshmem_free(void* ptr)",
            "Collective. Returns an allocation to the symmetric heap.",
        ),
        row(
            "void* rocshmem_ptr(const void* dest, int pe)",
            "Returns the local address of the symmetric `dest` on `pe`, or null if it has none.",
        )
        .on_device("peer_pointer(CALL, CTX, dest, pe)"),
        row(
            "int rocshmem_buffer_register(void* addr, size_t length)",
            "Registers a local buffer that overlaps no registered one. Returns 0 on success.",
        ),
        row(
            "int rocshmem_buffer_unregister(void* addr)",
            "Forgets the local buffer that holds `addr`. Returns 0 on success.",
        ),
        row("void rocshmem_buffer_unregister_all()", "Forgets every local buffer."),
        row(
            "void* rocshmem_buffer_register_symmetric(void* addr, size_t length)",
            "Collective. Returns a symmetric alias of a buffer, or null on every PE.",
        ),
        row(
            "int rocshmem_buffer_unregister_symmetric(void* addr)",
            "Collective. Removes the symmetric alias `addr`. Returns 0 on success.",
        ),
    ],
};

pub const TEAM: Section = Section {
    name: "team",
    rows: &[
        row(
            "int rocshmem_team_my_pe(rocshmem_team_t team)",
            "Returns the caller's rank in `team`, or -1 for the invalid team.",
        )
        .on_device("team_my_pe(CALL, CTX, team)"),
        row(
            "int rocshmem_team_n_pes(rocshmem_team_t team)",
            "Returns the size of `team`, or -1 for the invalid team.",
        )
        .on_device("team_n_pes(CALL, CTX, team)"),
        row(
            "int rocshmem_team_translate_pe(rocshmem_team_t src_team, int src_pe, \
             rocshmem_team_t dest_team)",
            "Returns the rank in `dest_team` of a member of `src_team`, or -1 if it has none.",
        )
        .on_device("translate_pe(CALL, CTX, src_team, src_pe, dest_team)"),
        row(
            "int rocshmem_team_split_strided(rocshmem_team_t parent_team, int start, int \
             stride, int size, const rocshmem_team_config_t* config, long config_mask, \
             rocshmem_team_t* new_team)",
            "Collective. Makes a team of `size` evenly spaced members of the parent; the others \
             get the invalid team. Returns 0 on success.",
        ),
        row(
            "int rocshmem_team_split_2d(rocshmem_team_t parent_team, int xrange, const \
             rocshmem_team_config_t* xaxis_config, long xaxis_mask, rocshmem_team_t* \
             xaxis_team, const rocshmem_team_config_t* yaxis_config, long yaxis_mask, \
             rocshmem_team_t* yaxis_team)",
            "Collective. Lays the parent out in rows of `xrange` and gives the caller's row and \
             column. Returns 0 on success.",
        ),
        row(
            "void rocshmem_team_destroy(rocshmem_team_t team)",
            "Releases a team. Ignores the predefined teams and the invalid one.",
        ),
        row(
            "int rocshmem_ctx_create(int64_t options, rocshmem_ctx_t* ctx)",
            "Makes a host context. Returns 0 on success.",
        ),
        row(
            "void rocshmem_ctx_destroy(rocshmem_ctx_t ctx)",
            "Completes a host context's operations and releases it.",
        ),
    ],
};

pub const ORDERING: Section = Section {
    name: "ordering",
    rows: &[
        row(
            "void rocshmem_[ctx_]fence()",
            "Makes earlier writes to each PE arrive before later ones to that PE.",
        )
        .on_device("fence(CTX)"),
        row(
            "void rocshmem_[ctx_]quiet()",
            "Waits until the context's earlier operations are complete.",
        )
        .on_device("quiet(CTX)"),
        row(
            "void rocshmem_barrier_all()",
            "Collective. Completes earlier operations, then waits for every PE.",
        )
        .on_device("barrier<Thread>(CALL, CTX, world_team())"),
        row("void rocshmem_sync_all()", "Collective. Waits for every PE.")
            .on_device("barrier<Thread>(CALL, CTX, world_team())"),
        row(
            "void rocshmem_barrier(rocshmem_team_t team)",
            "Collective. Completes earlier host operations, then waits for the team.",
        ),
        row("void rocshmem_team_sync(rocshmem_team_t team)", "Collective. Waits for the team."),
    ],
};

pub const STREAM: Section = Section {
    name: "stream",
    rows: &[
        row(
            "void rocshmem_putmem_on_stream(void* dest, const void* source, size_t nelems, int \
             pe, hipStream_t stream)",
            "Enqueues a put of `nelems` bytes.",
        ),
        row(
            "void rocshmem_getmem_on_stream(void* dest, const void* source, size_t nelems, int \
             pe, hipStream_t stream)",
            "Enqueues a get of `nelems` bytes.",
        ),
        row(
            "void rocshmem_quiet_on_stream(hipStream_t stream)",
            "Enqueues a wait for the completion of earlier device operations.",
        ),
        row(
            "void rocshmem_barrier_all_on_stream(hipStream_t stream)",
            "Collective. Enqueues a barrier of every PE.",
        ),
        row(
            "void rocshmem_sync_all_on_stream(hipStream_t stream)",
            "Collective. Enqueues a wait for every PE.",
        ),
        row(
            "void rocshmem_barrier_on_stream(rocshmem_team_t team, hipStream_t stream)",
            "Collective. Enqueues a barrier of the team.",
        ),
        row(
            "void rocshmem_team_sync_on_stream(rocshmem_team_t team, hipStream_t stream)",
            "Collective. Enqueues a wait for the team.",
        ),
        row(
            "void rocshmem_alltoallmem_on_stream(rocshmem_team_t team, void* dest, const void* \
             source, size_t size, hipStream_t stream)",
            "Collective. Enqueues an exchange of `size` bytes between each pair of members.",
        ),
        row(
            "void rocshmem_broadcastmem_on_stream(rocshmem_team_t team, void* dest, const void* \
             source, size_t nelems, int pe_root, hipStream_t stream)",
            "Collective. Enqueues a copy of `nelems` bytes from the team's PE `pe_root` to \
             every member, the root included.",
        ),
    ],
};

pub const SIGNAL: Section = Section {
    name: "signal",
    rows: &[
        row(
            "void rocshmem_[ctx_]putmem_signal(void* dest, const void* source, size_t nelems, \
             uint64_t* sig_addr, uint64_t signal, int sig_op, int pe)",
            "Puts `nelems` bytes, then updates `sig_addr` on `pe` as the `ROCSHMEM_SIGNAL_` value \
             `sig_op` says. Whoever sees the update sees the bytes. `source` may be reused on \
             return.",
        )
        .calls("signal::put")
        .on_device(
            "put_signal<Thread>(CALL, CTX, dest, source, nelems, sig_addr, signal, sig_op, pe)",
        ),
        row(
            "uint64_t rocshmem_signal_fetch(const uint64_t* sig_addr)",
            "Atomically reads the local `sig_addr`.",
        )
        .calls("signal::fetch")
        .on_device("signal_fetch<Thread>(CALL, sig_addr)"),
        // Upstream's host form returns nothing. But a reference binds to the host form even where a
        // kernel calls it, and nvcc has one function for both sides.
        row(
            "uint64_t rocshmem_signal_wait_until(uint64_t* sig_addr, int cmp, uint64_t cmp_value)",
            "Waits until the local `*sig_addr` compares with `cmp_value` as `cmp` says, and returns \
             the value that did.",
        )
        .calls("signal::wait_until")
        .on_device("wait_until<Scalar::U64>(CALL, CTX, sig_addr, cmp, cmp_value)"),
        row(
            "void rocshmem_putmem_signal_on_stream(void* dest, const void* source, size_t \
             nelems, uint64_t* sig_addr, uint64_t signal, int sig_op, int pe, hipStream_t \
             stream)",
            "Enqueues a put of `nelems` bytes and, after it, an update of `sig_addr` on `pe`.",
        ),
        row(
            "void rocshmem_signal_set_on_stream(uint64_t* sig_addr, uint64_t signal, int pe, \
             hipStream_t stream)",
            "Enqueues an atomic write of `signal` to `sig_addr` on `pe`.",
        ),
        row(
            "void rocshmem_signal_add_on_stream(uint64_t* sig_addr, uint64_t signal, int pe, \
             hipStream_t stream)",
            "Enqueues an atomic addition of `signal` to `sig_addr` on `pe`.",
        ),
        row(
            "void rocshmem_signal_wait_until_on_stream(uint64_t* sig_addr, int cmp, uint64_t \
             cmp_value, hipStream_t stream)",
            "Holds `stream` until the local `*sig_addr` compares with `cmp_value` as `cmp` \
             says.",
        ),
    ],
};

pub const LDS: Section = Section {
    name: "lds",
    rows: &[
        row(
            "size_t rocshmem_query_lds_stage_bytes()",
            "Returns the dynamic LDS through which a block's transfers would be staged: none.",
        )
        .on_device("0"),
        row(
            "size_t rocshmem_query_tdm_lds_bytes()",
            "Deprecated name of `rocshmem_query_lds_stage_bytes`.",
        )
        .on_device("0")
        .deprecated_for("rocshmem_query_lds_stage_bytes"),
        device(
            "void rocshmem_set_lds_stage(void* lds, size_t lds_bytes)",
            "A work-group offers LDS for its transfers. They need none, and leave it untouched.",
            "0",
        ),
        device(
            "void rocshmem_set_tdm_lds(void* lds, size_t lds_bytes)",
            "Deprecated name of `rocshmem_set_lds_stage`.",
            "0",
        )
        .deprecated_for("rocshmem_set_lds_stage"),
    ],
};

pub const QUEUE_PAIR: Section = Section {
    name: "queue_pair",
    rows: &[
        row(
            "bool rocshmem_qp_introspect_available()",
            "Returns whether `rocshmem_query_qp_info` can succeed.",
        ),
        row(
            "QpInfoVendor rocshmem_qp_introspect_provider()",
            "Returns the vendor of the NIC whose queue pairs can be described.",
        ),
        row(
            "bool rocshmem_query_qp_info(int peer, int ctx_id, QpInfo* out)",
            "Describes a context's queue pair to `peer`. Returns false if there is none.",
        ),
    ],
};
