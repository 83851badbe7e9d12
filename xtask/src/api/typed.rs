//! The families that repeat over element types. Both their exports are generated.

use super::Section;
use super::row::row;
use super::types::{ALL, AMO_BITWISE, AMO_EXTENDED, AMO_STANDARD, LEGACY_REDUCE};

pub const RMA: Section = Section {
    name: "rma",
    rows: &[
        row(
            "void rocshmem_[ctx_]TYPENAME_put(TYPE* dest, const TYPE* source, size_t nelems, \
             int pe)",
            "Copies `nelems` elements from `source` to the symmetric `dest` on `pe`. `source` \
             may be reused on return.",
        )
        .over(ALL)
        .calls("rma::put")
        .on_device("put<Thread>(CALL, CTX, dest, source, nelems * WIDTH, pe)"),
        row(
            "void rocshmem_[ctx_]putmem(void* dest, const void* source, size_t nelems, int pe)",
            "Copies `nelems` bytes from `source` to the symmetric `dest` on `pe`. `source` may \
             be reused on return.",
        )
        .calls("rma::put")
        .on_device("put<Thread>(CALL, CTX, dest, source, nelems, pe)"),
        row(
            "void rocshmem_[ctx_]TYPENAME_put_nbi(TYPE* dest, const TYPE* source, size_t \
             nelems, int pe)",
            "Starts a put of `nelems` elements. Leave `source` alone until the next quiet.",
        )
        .over(ALL)
        .calls("rma::put_nbi")
        .on_device("put<Thread, Returns::AtOnce>(CALL, CTX, dest, source, nelems * WIDTH, pe)"),
        row(
            "void rocshmem_[ctx_]putmem_nbi(void* dest, const void* source, size_t nelems, int \
             pe)",
            "Starts a put of `nelems` bytes. Leave `source` alone until the next quiet.",
        )
        .calls("rma::put_nbi")
        .on_device("put<Thread, Returns::AtOnce>(CALL, CTX, dest, source, nelems, pe)"),
        row(
            "void rocshmem_[ctx_]TYPENAME_get(TYPE* dest, const TYPE* source, size_t nelems, \
             int pe)",
            "Copies `nelems` elements from the symmetric `source` on `pe` to `dest`.",
        )
        .over(ALL)
        .calls("rma::get")
        .on_device("get<Thread>(CALL, CTX, dest, source, nelems * WIDTH, pe)"),
        row(
            "void rocshmem_[ctx_]getmem(void* dest, const void* source, size_t nelems, int pe)",
            "Copies `nelems` bytes from the symmetric `source` on `pe` to `dest`.",
        )
        .calls("rma::get")
        .on_device("get<Thread>(CALL, CTX, dest, source, nelems, pe)"),
        row(
            "void rocshmem_[ctx_]TYPENAME_get_nbi(TYPE* dest, const TYPE* source, size_t \
             nelems, int pe)",
            "Starts a get of `nelems` elements. `dest` holds them after the next quiet.",
        )
        .over(ALL)
        .calls("rma::get_nbi")
        .on_device("get<Thread, Returns::AtOnce>(CALL, CTX, dest, source, nelems * WIDTH, pe)"),
        row(
            "void rocshmem_[ctx_]getmem_nbi(void* dest, const void* source, size_t nelems, int \
             pe)",
            "Starts a get of `nelems` bytes. `dest` holds them after the next quiet.",
        )
        .calls("rma::get_nbi")
        .on_device("get<Thread, Returns::AtOnce>(CALL, CTX, dest, source, nelems, pe)"),
        row(
            "void rocshmem_[ctx_]TYPENAME_p(TYPE* dest, TYPE value, int pe)",
            "Writes `value` to the symmetric `dest` on `pe`.",
        )
        .over(ALL)
        .calls("rma::p")
        .on_device("put_value(CALL, CTX, dest, value, pe)"),
        row(
            "TYPE rocshmem_[ctx_]TYPENAME_g(const TYPE* source, int pe)",
            "Returns the element at the symmetric `source` on `pe`.",
        )
        .over(ALL)
        .calls("rma::g")
        .on_device("get_value(CALL, CTX, source, pe)"),
    ],
};

pub const ATOMIC: Section = Section {
    name: "atomic",
    rows: &[
        row(
            "TYPE rocshmem_[ctx_]TYPENAME_atomic_fetch(TYPE* source, int pe)",
            "Atomically reads `source` on `pe`.",
        )
        .over(AMO_EXTENDED)
        .calls("atomic::fetch")
        .on_device("fetch_atomic(CALL, CTX, AtomicOp::Load, source, static_cast<TYPE>(0), pe)"),
        row(
            "void rocshmem_[ctx_]TYPENAME_atomic_set(TYPE* dest, TYPE value, int pe)",
            "Atomically writes `value` to `dest` on `pe`.",
        )
        .over(AMO_EXTENDED)
        .calls("atomic::set")
        .on_device("post_atomic(CALL, CTX, AtomicOp::Store, dest, value, pe)"),
        row(
            "TYPE rocshmem_[ctx_]TYPENAME_atomic_swap(TYPE* dest, TYPE value, int pe)",
            "Atomically writes `value` to `dest` on `pe` and returns the old value.",
        )
        .over(AMO_EXTENDED)
        .calls("atomic::swap")
        .on_device("fetch_atomic(CALL, CTX, AtomicOp::Swap, dest, value, pe)"),
        row(
            "TYPE rocshmem_[ctx_]TYPENAME_atomic_compare_swap(TYPE* dest, TYPE cond, TYPE \
             value, int pe)",
            "Atomically writes `value` to `dest` on `pe` if it holds `cond`, and returns the \
             old value.",
        )
        .over(AMO_STANDARD)
        .calls("atomic::compare_swap")
        .on_device("compare_swap(CALL, CTX, dest, cond, value, pe)"),
        row(
            "TYPE rocshmem_[ctx_]TYPENAME_atomic_fetch_inc(TYPE* dest, int pe)",
            "Atomically adds one to `dest` on `pe` and returns the old value.",
        )
        .over(AMO_STANDARD)
        .calls("atomic::fetch_inc")
        .on_device("fetch_atomic(CALL, CTX, AtomicOp::Add, dest, static_cast<TYPE>(1), pe)"),
        row(
            "void rocshmem_[ctx_]TYPENAME_atomic_inc(TYPE* dest, int pe)",
            "Atomically adds one to `dest` on `pe`.",
        )
        .over(AMO_STANDARD)
        .calls("atomic::inc")
        .on_device("post_atomic(CALL, CTX, AtomicOp::Add, dest, static_cast<TYPE>(1), pe)"),
        row(
            "TYPE rocshmem_[ctx_]TYPENAME_atomic_fetch_add(TYPE* dest, TYPE value, int pe)",
            "Atomically adds `value` to `dest` on `pe` and returns the old value.",
        )
        .over(AMO_STANDARD)
        .calls("atomic::fetch_add")
        .on_device("fetch_atomic(CALL, CTX, AtomicOp::Add, dest, value, pe)"),
        row(
            "void rocshmem_[ctx_]TYPENAME_atomic_add(TYPE* dest, TYPE value, int pe)",
            "Atomically adds `value` to `dest` on `pe`.",
        )
        .over(AMO_STANDARD)
        .calls("atomic::add")
        .on_device("post_atomic(CALL, CTX, AtomicOp::Add, dest, value, pe)"),
        row(
            "TYPE rocshmem_[ctx_]TYPENAME_atomic_fetch_and(TYPE* dest, TYPE value, int pe)",
            "Atomically ANDs `value` into `dest` on `pe` and returns the old value.",
        )
        .over(AMO_BITWISE)
        .calls("atomic::fetch_and")
        .on_device("fetch_atomic(CALL, CTX, AtomicOp::And, dest, value, pe)"),
        row(
            "void rocshmem_[ctx_]TYPENAME_atomic_and(TYPE* dest, TYPE value, int pe)",
            "Atomically ANDs `value` into `dest` on `pe`.",
        )
        .over(AMO_BITWISE)
        .calls("atomic::and")
        .on_device("post_atomic(CALL, CTX, AtomicOp::And, dest, value, pe)"),
        row(
            "TYPE rocshmem_[ctx_]TYPENAME_atomic_fetch_or(TYPE* dest, TYPE value, int pe)",
            "Atomically ORs `value` into `dest` on `pe` and returns the old value.",
        )
        .over(AMO_BITWISE)
        .calls("atomic::fetch_or")
        .on_device("fetch_atomic(CALL, CTX, AtomicOp::Or, dest, value, pe)"),
        row(
            "void rocshmem_[ctx_]TYPENAME_atomic_or(TYPE* dest, TYPE value, int pe)",
            "Atomically ORs `value` into `dest` on `pe`.",
        )
        .over(AMO_BITWISE)
        .calls("atomic::or")
        .on_device("post_atomic(CALL, CTX, AtomicOp::Or, dest, value, pe)"),
        row(
            "TYPE rocshmem_[ctx_]TYPENAME_atomic_fetch_xor(TYPE* dest, TYPE value, int pe)",
            "Atomically XORs `value` into `dest` on `pe` and returns the old value.",
        )
        .over(AMO_BITWISE)
        .calls("atomic::fetch_xor")
        .on_device("fetch_atomic(CALL, CTX, AtomicOp::Xor, dest, value, pe)"),
        row(
            "void rocshmem_[ctx_]TYPENAME_atomic_xor(TYPE* dest, TYPE value, int pe)",
            "Atomically XORs `value` into `dest` on `pe`.",
        )
        .over(AMO_BITWISE)
        .calls("atomic::xor")
        .on_device("post_atomic(CALL, CTX, AtomicOp::Xor, dest, value, pe)"),
    ],
};

pub const WAIT: Section = Section {
    name: "wait",
    rows: &[
        row(
            "void rocshmem_TYPENAME_wait_until(TYPE* ivars, int cmp, TYPE val)",
            "Waits until `*ivars` compares with `val` as the `ROCSHMEM_CMP_` value `cmp` says.",
        )
        .over(ALL)
        .calls("wait::wait_until")
        .on_device("wait_until<SCALAR>(CALL, CTX, ivars, cmp, val)"),
        row(
            "int rocshmem_TYPENAME_test(TYPE* ivars, int cmp, TYPE val)",
            "Returns 1 if `*ivars` compares with `val` as `cmp` says, and 0 if not.",
        )
        .over(ALL)
        .calls("wait::test")
        .on_device("test<SCALAR>(CALL, ivars, cmp, val)"),
        row(
            "void rocshmem_TYPENAME_wait_until_all(TYPE* ivars, size_t nelems, const int* \
             status, int cmp, TYPE val)",
            "Waits until each element has met the comparison. A non-zero `status[i]` leaves \
             element `i` out; `status` may be NULL.",
        )
        .over(ALL)
        .calls("wait::wait_until_all")
        .on_device("wait_all<SCALAR>(CALL, CTX, ivars, nelems, status, cmp, one(val))"),
        row(
            "size_t rocshmem_TYPENAME_wait_until_any(TYPE* ivars, size_t nelems, const int* \
             status, int cmp, TYPE val)",
            "Waits until an element that `status` leaves in meets the comparison, and returns \
             its index. Returns `SIZE_MAX` if all are left out.",
        )
        .over(ALL)
        .calls("wait::wait_until_any")
        .on_device("wait_any<SCALAR>(CALL, CTX, ivars, nelems, status, cmp, one(val))"),
        row(
            "size_t rocshmem_TYPENAME_wait_until_some(TYPE* ivars, size_t nelems, size_t* \
             indices, const int* status, int cmp, TYPE val)",
            "Waits until elements that `status` leaves in meet the comparison, lists them in \
             `indices` and returns how many. Returns 0 if all are left out.",
        )
        .over(ALL)
        .calls("wait::wait_until_some")
        .on_device("wait_some<SCALAR>(CALL, CTX, ivars, nelems, indices, status, cmp, one(val))"),
        row(
            "void rocshmem_TYPENAME_wait_until_all_vector(TYPE* ivars, size_t nelems, const \
             int* status, int cmp, TYPE* vals)",
            "As `wait_until_all`, comparing element `i` with `vals[i]`.",
        )
        .over(ALL)
        .calls("wait::wait_until_all_vector")
        .on_device("wait_all<SCALAR>(CALL, CTX, ivars, nelems, status, cmp, each(vals))"),
        row(
            "size_t rocshmem_TYPENAME_wait_until_any_vector(TYPE* ivars, size_t nelems, const \
             int* status, int cmp, TYPE* vals)",
            "As `wait_until_any`, comparing element `i` with `vals[i]`.",
        )
        .over(ALL)
        .calls("wait::wait_until_any_vector")
        .on_device("wait_any<SCALAR>(CALL, CTX, ivars, nelems, status, cmp, each(vals))"),
        row(
            "size_t rocshmem_TYPENAME_wait_until_some_vector(TYPE* ivars, size_t nelems, \
             size_t* indices, const int* status, int cmp, TYPE* vals)",
            "As `wait_until_some`, comparing element `i` with `vals[i]`.",
        )
        .over(ALL)
        .calls("wait::wait_until_some_vector")
        .on_device("wait_some<SCALAR>(CALL, CTX, ivars, nelems, indices, status, cmp, each(vals))"),
    ],
};

pub const BROADCAST: Section = Section {
    name: "broadcast",
    rows: &[
        row(
            "void rocshmem_ctx_TYPENAME_broadcast(rocshmem_ctx_t ctx, rocshmem_team_t team, \
             TYPE* dest, const TYPE* source, int nelems, int pe_root)",
            "Collective. Copies `source` on the team's PE `pe_root` to `dest` on every other \
             member.",
        )
        .over(ALL)
        .calls("collective::broadcast"),
        row(
            "void rocshmem_ctx_TYPENAME_broadcast(rocshmem_ctx_t ctx, TYPE* dest, const TYPE* \
             source, int nelems, int pe_root, int pe_start, int log_pe_stride, int pe_size, \
             long* p_sync)",
            "Collective. Broadcasts among the `pe_size` PEs that start at `pe_start` and lie `1 \
             << log_pe_stride` apart. `pe_root` counts within that set.",
        )
        .over(ALL)
        .calls("collective::broadcast_active_set")
        .in_c("rocshmemx_ctx_TYPENAME_broadcast_active_set"),
    ],
};

pub const REDUCE: Section = Section {
    name: "reduce",
    rows: &[
        row(
            "int rocshmem_ctx_TYPENAME_OP_reduce(rocshmem_ctx_t ctx, rocshmem_team_t team, \
             TYPE* dest, const TYPE* source, int nreduce)",
            "Collective. Combines the members' `source` arrays, element by element, into `dest` \
             on each. `dest` may be `source`. Returns 0 on success.",
        )
        .over(ALL)
        .calls("collective::reduce"),
        row(
            "int rocshmem_ctx_TYPENAME_OP_reduce_scatter(rocshmem_ctx_t ctx, rocshmem_team_t \
             team, TYPE* dest, const TYPE* source, int nreduce)",
            "Collective. `source` has one block of `nreduce` elements for each member, and \
             member `i` receives the reduction of block `i`. Returns 0 on success.",
        )
        .over(ALL)
        .calls("collective::reduce_scatter"),
        row(
            "int rocshmem_ctx_TYPENAME_OP_reduce_on_stream(rocshmem_ctx_t ctx, rocshmem_team_t \
             team, TYPE* dest, const TYPE* source, int nreduce, hipStream_t stream)",
            "Collective. Enqueues a reduction on `stream`. Returns 0 once it is enqueued.",
        )
        .over(ALL)
        .calls("collective::reduce_on_stream"),
        row(
            "void rocshmem_ctx_TYPENAME_OP_to_all(rocshmem_ctx_t ctx, TYPE* dest, const TYPE* \
             source, int nreduce, int PE_start, int logPE_stride, int PE_size, TYPE* pWrk, \
             long* pSync)",
            "Collective, legacy. Reduces among the `PE_size` PEs that start at `PE_start` and \
             lie `1 << logPE_stride` apart.",
        )
        .over(LEGACY_REDUCE)
        .calls("collective::to_all"),
        row(
            "int rocshmem_ctx_TYPENAME_OP_to_all(rocshmem_ctx_t ctx, rocshmem_team_t team, \
             TYPE* dest, const TYPE* source, int nreduce)",
            "Legacy names of the `reduce` functions.",
        )
        .over(LEGACY_REDUCE)
        .calls("collective::reduce")
        .in_c("rocshmemx_ctx_TYPENAME_OP_to_all_team"),
    ],
};
