//! The functions that only kernels can call, less the collectives.

use super::Section;
use super::row::device;
use super::types::ALL;

pub const CONTEXT: Section = Section {
    name: "context",
    rows: &[
        device(
            "void rocshmem_wg_init()",
            "Deprecated. Synchronises the work-group; a kernel needs no set-up.",
            "Block::sync()",
        ),
        device(
            "void rocshmem_wg_init_thread(int requested, int* provided)",
            "Deprecated. As `rocshmem_wg_init`, also giving the thread level.",
            "(Block::sync(), rocshmem_query_thread(provided))",
        ),
        device(
            "void rocshmem_wg_finalize()",
            "Deprecated. Synchronises the work-group; a kernel needs no clean-up.",
            "Block::sync()",
        ),
        device(
            "int rocshmem_wg_ctx_create(int64_t options, rocshmem_ctx_t* ctx)",
            "The whole work-group takes one context from the pool. Returns 0 on success.",
            "create_context(CALL, CTX, world_team(), ctx)",
        ),
        device(
            "int rocshmem_wg_team_create_ctx(rocshmem_team_t team, long options, rocshmem_ctx_t* \
             ctx)",
            "As `rocshmem_wg_ctx_create`, for a context on which PEs are ranks in `team`.",
            "create_context(CALL, CTX, team, ctx)",
        ),
        device(
            "void rocshmem_wg_ctx_destroy(rocshmem_ctx_t* ctx)",
            "The whole work-group returns its context to the pool.",
            "destroy_context(CALL, ctx)",
        ),
        device(
            "int rocshmem_ctx_my_pe(rocshmem_ctx_t ctx)",
            "Returns the caller's rank in the context's team.",
            "my_pe(CALL, CTX)",
        ),
        device(
            "int rocshmem_ctx_n_pes(rocshmem_ctx_t ctx)",
            "Returns the size of the context's team.",
            "n_pes(CALL, CTX)",
        ),
        device("uint64_t rocshmem_timer()", "Legacy. Reads the GPU's clock.", "clock_ticks()"),
    ],
};

pub const COMPLETION: Section = Section {
    name: "completion",
    rows: &[
        device(
            "void rocshmem_[ctx_]fence(int pe)",
            "Makes earlier writes to `pe` arrive before later ones.",
            "fence(CTX)",
        ),
        device(
            "void rocshmem_[ctx_]pe_quiet(const int* target_pes, size_t npes)",
            "Waits until earlier operations on the listed PEs are complete.",
            "pe_quiet(CALL, CTX, target_pes, npes)",
        ),
        device(
            "void rocshmem_[ctx_]threadfence_system()",
            "Orders the caller's earlier memory accesses before its later ones, for every observer.",
            "full_fence()",
        ),
    ],
};

pub const GROUP_RMA: Section = Section {
    name: "group_rma",
    rows: &[
        device(
            "void rocshmem_[ctx_]TYPENAME_put_GROUP(TYPE* dest, const TYPE* source, size_t nelems, \
             int pe)",
            "One put of `nelems` elements. Every thread of the wave or work-group makes the call, \
             with the same arguments.",
            "put<GROUP>(CALL, CTX, dest, source, nelems * WIDTH, pe)",
        )
        .over(ALL),
        device(
            "void rocshmem_[ctx_]TYPENAME_put_nbi_GROUP(TYPE* dest, const TYPE* source, size_t \
             nelems, int pe)",
            "The group starts one put. Leave `source` alone until the next quiet.",
            "put<GROUP, Returns::AtOnce>(CALL, CTX, dest, source, nelems * WIDTH, pe)",
        )
        .over(ALL),
        device(
            "void rocshmem_[ctx_]TYPENAME_get_GROUP(TYPE* dest, const TYPE* source, size_t nelems, \
             int pe)",
            "The group makes one get of `nelems` elements.",
            "get<GROUP>(CALL, CTX, dest, source, nelems * WIDTH, pe)",
        )
        .over(ALL),
        device(
            "void rocshmem_[ctx_]TYPENAME_get_nbi_GROUP(TYPE* dest, const TYPE* source, size_t \
             nelems, int pe)",
            "The group starts one get. `dest` holds the elements after the next quiet.",
            "get<GROUP, Returns::AtOnce>(CALL, CTX, dest, source, nelems * WIDTH, pe)",
        )
        .over(ALL),
        device(
            "void rocshmem_[ctx_]putmem_GROUP(void* dest, const void* source, size_t nelems, int pe)",
            "The group makes one put of `nelems` bytes.",
            "put<GROUP>(CALL, CTX, dest, source, nelems, pe)",
        ),
        device(
            "void rocshmem_[ctx_]putmem_nbi_GROUP(void* dest, const void* source, size_t nelems, \
             int pe)",
            "The group starts one put of `nelems` bytes.",
            "put<GROUP, Returns::AtOnce>(CALL, CTX, dest, source, nelems, pe)",
        ),
        device(
            "void rocshmem_[ctx_]getmem_GROUP(void* dest, const void* source, size_t nelems, int pe)",
            "The group makes one get of `nelems` bytes.",
            "get<GROUP>(CALL, CTX, dest, source, nelems, pe)",
        ),
        device(
            "void rocshmem_[ctx_]getmem_nbi_GROUP(void* dest, const void* source, size_t nelems, \
             int pe)",
            "The group starts one get of `nelems` bytes.",
            "get<GROUP, Returns::AtOnce>(CALL, CTX, dest, source, nelems, pe)",
        ),
    ],
};

pub const PUT_SIGNAL: Section = Section {
    name: "put_signal",
    rows: &[
        device(
            "void rocshmem_[ctx_]TYPENAME_put_signal[_GROUP](TYPE* dest, const TYPE* source, \
             size_t nelems, uint64_t* sig_addr, uint64_t signal, int sig_op, int pe)",
            "Puts `nelems` elements, then updates `sig_addr` on `pe` once, as the \
             `ROCSHMEM_SIGNAL_` value `sig_op` says. Whoever sees the update sees the elements.",
            "put_signal<GROUP>(CALL, CTX, dest, source, nelems * WIDTH, sig_addr, signal, sig_op, pe)",
        )
        .over(ALL),
        device(
            "void rocshmem_[ctx_]TYPENAME_put_signal_nbi[_GROUP](TYPE* dest, const TYPE* source, \
             size_t nelems, uint64_t* sig_addr, uint64_t signal, int sig_op, int pe)",
            "Starts a put with a signal. Leave `source` alone until the next quiet.",
            "put_signal<GROUP, Returns::AtOnce>(CALL, CTX, dest, source, nelems * WIDTH, sig_addr, signal, sig_op, pe)",
        )
        .over(ALL),
        device(
            "void rocshmem_[ctx_]putmem_signal_GROUP(void* dest, const void* source, size_t \
             nelems, uint64_t* sig_addr, uint64_t signal, int sig_op, int pe)",
            "The group puts `nelems` bytes, then updates `sig_addr` on `pe` once.",
            "put_signal<GROUP>(CALL, CTX, dest, source, nelems, sig_addr, signal, sig_op, pe)",
        ),
        device(
            "void rocshmem_[ctx_]putmem_signal_nbi[_GROUP](void* dest, const void* source, size_t \
             nelems, uint64_t* sig_addr, uint64_t signal, int sig_op, int pe)",
            "Starts a put of `nelems` bytes with a signal.",
            "put_signal<GROUP, Returns::AtOnce>(CALL, CTX, dest, source, nelems, sig_addr, signal, sig_op, pe)",
        ),
        device(
            "uint64_t rocshmem_signal_fetch_GROUP(const uint64_t* sig_addr)",
            "Deprecated. As `rocshmem_signal_fetch`; every thread of the group gets the same value.",
            "signal_fetch<GROUP>(CALL, sig_addr)",
        )
        .deprecated_for("rocshmem_signal_fetch"),
        device(
            "void rocshmem_[ctx_]signal_set(uint64_t* sig_addr, uint64_t signal, int pe)",
            "Atomically writes `signal` to `sig_addr` on `pe`.",
            "post_atomic(CALL, CTX, AtomicOp::Store, sig_addr, signal, pe)",
        ),
        device(
            "void rocshmem_[ctx_]signal_add(uint64_t* sig_addr, uint64_t signal, int pe)",
            "Atomically adds `signal` to `sig_addr` on `pe`.",
            "post_atomic(CALL, CTX, AtomicOp::Add, sig_addr, signal, pe)",
        ),
    ],
};
