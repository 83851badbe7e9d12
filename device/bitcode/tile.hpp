// The tile API's C names, which take plain arrays where the templates take tensors.
#pragma once

#include <rocshmem/device/api/tile.hpp>

#define TILE_PARAMETERS                                                                            \
  void *dst_data, const void *src_data, const size_t *dst_strides, const size_t *src_strides,      \
      const size_t *start_coord, const size_t *boundary, int ndim, size_t element_size
#define TILE                                                                                       \
  detail::Tile {                                                                                   \
    dst_data, src_data, dst_strides, src_strides, start_coord, boundary, ndim, element_size        \
  }
#define ON_TEAM ROCSHMEM_DETAIL_CALL, ROCSHMEM_CTX_DEFAULT, team

#define TILE_TRANSFER(name, suffix, Scope)                                                         \
  ENTRY int rocshmem_ctx_##name##suffix(rocshmem_ctx_t ctx, TILE_PARAMETERS, int pe, uint64_t) {   \
    return detail::name<detail::Scope>(ROCSHMEM_DETAIL_CALL, ctx, TILE, pe);                       \
  }

#define TILE_REDUCE(name, op, suffix, Scope)                                                       \
  ENTRY int rocshmem_tile_##name##_reduce##suffix(rocshmem_team_t team, TILE_PARAMETERS, int root, \
                                                  uint64_t flags) {                                \
    return detail::tile_reduce<detail::Scope>(ON_TEAM, TILE, detail::ReduceOp::op, root, flags);   \
  }

#define TILES_AT_SCOPE(suffix, Scope)                                                              \
  TILE_TRANSFER(tile_put, suffix, Scope)                                                           \
  TILE_TRANSFER(tile_get, suffix, Scope)                                                           \
  TILE_REDUCE(sum, Sum, suffix, Scope)                                                             \
  TILE_REDUCE(min, Min, suffix, Scope)                                                             \
  TILE_REDUCE(max, Max, suffix, Scope)                                                             \
  ENTRY int rocshmem_tile_allgather##suffix(rocshmem_team_t team, TILE_PARAMETERS, uint64_t) {     \
    return detail::tile_allgather<detail::Scope>(ON_TEAM, TILE);                                   \
  }                                                                                                \
  ENTRY int rocshmem_tile_broadcast##suffix(rocshmem_team_t team, TILE_PARAMETERS, int root,       \
                                            uint64_t) {                                            \
    return detail::tile_broadcast<detail::Scope>(ON_TEAM, TILE, root);                             \
  }

TILES_AT_SCOPE(, Thread)
TILES_AT_SCOPE(_wave, Wave)
TILES_AT_SCOPE(_wg, Block)

ENTRY int rocshmem_tile_collective_wait(rocshmem_team_t team, uint64_t) {
  return detail::tile_collective_wait(ON_TEAM);
}
