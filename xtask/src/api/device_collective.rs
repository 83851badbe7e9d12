//! The collectives that kernels call. Every thread of one wave or work-group on each member makes
//! the call. The `_wg` forms that move data return nothing, and the `_wave` forms a status.

use super::Section;
use super::row::device;
use super::types::{ALL, LEGACY, LEGACY_REDUCE};

pub const BARRIER: Section = Section {
    name: "barrier",
    rows: &[
        device(
            "void rocshmem_barrier_all_GROUP()",
            "Collective. Completes the group's earlier operations, then waits for a group on \
             every PE.",
            "barrier<GROUP>(CALL, CTX, world_team())",
        ),
        device(
            "void rocshmem_sync_all_GROUP()",
            "Collective. Waits for a group on every PE.",
            "barrier<GROUP>(CALL, CTX, world_team())",
        ),
        device(
            "void rocshmem_barrier[_GROUP]()",
            "Collective. As `rocshmem_barrier_all`.",
            "barrier<GROUP>(CALL, CTX, world_team())",
        ),
        device(
            "void rocshmem_ctx_barrier[_GROUP](rocshmem_ctx_t ctx, rocshmem_team_t team)",
            "Collective. Completes earlier operations, then waits for the team.",
            "barrier<GROUP>(CALL, CTX, team)",
        ),
        device(
            "void rocshmem_ctx_sync[_GROUP](rocshmem_ctx_t ctx, rocshmem_team_t team)",
            "Collective. Waits for the team.",
            "barrier<GROUP>(CALL, CTX, team)",
        ),
        device(
            "void rocshmem_[ctx_]wg_barrier_all()",
            "Legacy name of `rocshmem_barrier_all_wg`.",
            "barrier<Block>(CALL, CTX, world_team())",
        ),
        device(
            "void rocshmem_[ctx_]wg_sync_all()",
            "Legacy name of `rocshmem_sync_all_wg`.",
            "barrier<Block>(CALL, CTX, world_team())",
        ),
        device(
            "void rocshmem_[ctx_]wg_team_sync(rocshmem_team_t team)",
            "Legacy name of `rocshmem_ctx_sync_wg`.",
            "barrier<Block>(CALL, CTX, team)",
        ),
    ],
};

pub const COLLECTIVE: Section = Section {
    name: "collective",
    rows: &[
        device(
            "void rocshmem_[ctx_]TYPENAME_alltoall_wg(rocshmem_team_t team, TYPE* dest, const \
             TYPE* source, int nelems)",
            "Collective. Block `j` of `source` on member `i` becomes block `i` of `dest` on \
             member `j`. A block has `nelems` elements.",
            "alltoall<Block>(CALL, CTX, team, dest, source, nelems, WIDTH)",
        )
        .over(ALL),
        device(
            "int rocshmem_[ctx_]TYPENAME_alltoall_wave(rocshmem_team_t team, TYPE* dest, const \
             TYPE* source, int nelems)",
            "The same by one wave. Returns 0 on success.",
            "alltoall<Wave>(CALL, CTX, team, dest, source, nelems, WIDTH)",
        )
        .over(ALL),
        device(
            "void rocshmem_[ctx_]alltoallmem_wg(rocshmem_team_t team, void* dest, const void* \
             source, int nelems)",
            "The same on bytes, by one work-group.",
            "alltoall<Block>(CALL, CTX, team, dest, source, nelems, 1)",
        ),
        device(
            "int rocshmem_[ctx_]alltoallmem_wave(rocshmem_team_t team, void* dest, const void* \
             source, int nelems)",
            "The same on bytes, by one wave. Returns 0 on success.",
            "alltoall<Wave>(CALL, CTX, team, dest, source, nelems, 1)",
        ),
        device(
            "void rocshmem_ctx_TYPENAME_wg_alltoall(rocshmem_ctx_t ctx, rocshmem_team_t team, \
             TYPE* dest, const TYPE* source, int nelems)",
            "Legacy names of the `alltoall_wg` functions.",
            "alltoall<Block>(CALL, CTX, team, dest, source, nelems, WIDTH)",
        )
        .over(LEGACY),
        device(
            "void rocshmem_[ctx_]TYPENAME_broadcast_wg(rocshmem_team_t team, TYPE* dest, const \
             TYPE* source, int nelems, int pe_root)",
            "Collective. Copies `nelems` elements from `source` on the team's PE `pe_root` to \
             `dest` on the members.",
            "broadcast<Block>(CALL, CTX, team, dest, source, nelems, WIDTH, pe_root)",
        )
        .over(ALL),
        device(
            "int rocshmem_[ctx_]TYPENAME_broadcast_wave(rocshmem_team_t team, TYPE* dest, const \
             TYPE* source, int nelems, int pe_root)",
            "The same by one wave. Returns 0 on success.",
            "broadcast<Wave>(CALL, CTX, team, dest, source, nelems, WIDTH, pe_root)",
        )
        .over(ALL),
        device(
            "void rocshmem_[ctx_]broadcastmem_wg(rocshmem_team_t team, void* dest, const void* \
             source, int nelems, int pe_root)",
            "The same on bytes, by one work-group.",
            "broadcast<Block>(CALL, CTX, team, dest, source, nelems, 1, pe_root)",
        ),
        device(
            "int rocshmem_[ctx_]broadcastmem_wave(rocshmem_team_t team, void* dest, const void* \
             source, int nelems, int pe_root)",
            "The same on bytes, by one wave. Returns 0 on success.",
            "broadcast<Wave>(CALL, CTX, team, dest, source, nelems, 1, pe_root)",
        ),
        device(
            "void rocshmem_ctx_TYPENAME_wg_broadcast(rocshmem_ctx_t ctx, rocshmem_team_t team, \
             TYPE* dest, const TYPE* source, int nelems, int pe_root)",
            "Legacy. As the `broadcast_wg` functions, but the root's `dest` is not written.",
            "legacy_broadcast(CALL, CTX, team, dest, source, nelems, pe_root)",
        )
        .over(LEGACY),
        device(
            "void rocshmem_ctx_TYPENAME_fcollect_wg(rocshmem_ctx_t ctx, rocshmem_team_t team, \
             TYPE* dest, const TYPE* source, int nelems)",
            "Collective. The `nelems` elements of `source` on member `i` become block `i` of \
             `dest` on every member.",
            "allgather<Block>(CALL, CTX, team, dest, source, nelems, WIDTH)",
        )
        .over(ALL),
        device(
            "int rocshmem_ctx_TYPENAME_fcollect_wave(rocshmem_ctx_t ctx, rocshmem_team_t team, \
             TYPE* dest, const TYPE* source, int nelems)",
            "The same by one wave. Returns 0 on success.",
            "allgather<Wave>(CALL, CTX, team, dest, source, nelems, WIDTH)",
        )
        .over(ALL),
        device(
            "void rocshmem_ctx_fcollectmem_wg(rocshmem_ctx_t ctx, rocshmem_team_t team, void* \
             dest, const void* source, int nelems)",
            "The same on bytes, by one work-group.",
            "allgather<Block>(CALL, CTX, team, dest, source, nelems, 1)",
        ),
        device(
            "int rocshmem_ctx_fcollectmem_wave(rocshmem_ctx_t ctx, rocshmem_team_t team, void* \
             dest, const void* source, int nelems)",
            "The same on bytes, by one wave. Returns 0 on success.",
            "allgather<Wave>(CALL, CTX, team, dest, source, nelems, 1)",
        ),
        device(
            "void rocshmem_ctx_TYPENAME_wg_fcollect(rocshmem_ctx_t ctx, rocshmem_team_t team, \
             TYPE* dest, const TYPE* source, int nelems)",
            "Legacy names of the `fcollect_wg` functions.",
            "allgather<Block>(CALL, CTX, team, dest, source, nelems, WIDTH)",
        )
        .over(LEGACY),
        device(
            "void rocshmem_TYPENAME_alltoallv_wg(rocshmem_team_t team, TYPE* dest, const \
             size_t* dest_nelems, const size_t* dest_displs, TYPE* source, const size_t* \
             source_nelems, const size_t* source_displs)",
            "Collective. An alltoall whose blocks have a length and a displacement, in \
             elements, for each member.",
            "alltoallv(CALL, CTX, team, dest, dest_nelems, dest_displs, source, source_nelems, \
             source_displs, WIDTH)",
        )
        .over(ALL),
        device(
            "int rocshmem_ctx_TYPENAME_OP_reduce_GROUP(rocshmem_ctx_t ctx, rocshmem_team_t \
             team, TYPE* dest, const TYPE* source, int nreduce)",
            "Collective. Combines the members' `source` arrays, element by element, into `dest` \
             on each. Returns 0 on success.",
            "reduce_all<GROUP>(CALL, CTX, team, dest, source, nreduce, REDUCTION)",
        )
        .over(ALL),
        device(
            "int rocshmem_ctx_TYPENAME_OP_wg_reduce(rocshmem_ctx_t ctx, rocshmem_team_t team, \
             TYPE* dest, const TYPE* source, int nreduce)",
            "Legacy names of the `reduce_wg` functions.",
            "reduce_all<Block>(CALL, CTX, team, dest, source, nreduce, REDUCTION)",
        )
        .over(LEGACY_REDUCE),
        device(
            "int rocshmem_ctx_TYPENAME_OP_reduce_scatter_GROUP(rocshmem_ctx_t ctx, \
             rocshmem_team_t team, TYPE* dest, const TYPE* source, int nreduce)",
            "Collective. `source` has one block of `nreduce` elements for each member, and \
             member `i` receives the reduction of block `i`. Returns 0 on success.",
            "reduce_scatter<GROUP>(CALL, CTX, team, dest, source, nreduce, REDUCTION)",
        )
        .over(ALL),
    ],
};
