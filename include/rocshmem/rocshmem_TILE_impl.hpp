// The tile functions. Each has a `_wave` and a `_wg` form, and each form a `rocshmem_ctx_` twin
// that takes a context first:
//
//   int rocshmem_tile_put(dst, src, start_coord, boundary, pe, flags)
//   int rocshmem_tile_get(dst, src, start_coord, boundary, pe, flags)
//   int rocshmem_tile_allgather(team, dst, src, start_coord, boundary, flags)
//   int rocshmem_tile_broadcast(team, dst, src, start_coord, boundary, pe_root, flags)
//   int rocshmem_tile_{sum,max,min}_reduce(team, dst, src, start_coord, boundary, root, flags)
//
// A tensor has `data_handle()` and `stride(i)`, and the source also `element_type` and `ndim`. A
// coordinate has `get(i)`. Pass 0 for `flags`.
#pragma once

#include "rocshmem_TILE.hpp"

#ifdef ROCSHMEM_DETAIL_DEVICE_API

#include "detail/wrapper.hpp"
#include "device/api/tile.hpp"

namespace rocshmem {

namespace detail {

// Holds what the program's types say, for as long as a `Tile` points to it.
template <typename Source> class TileArguments {
public:
  template <typename Dest, typename Coord>
  ROCSHMEM_DEVICE TileArguments(Dest &dst, Source &src, Coord &start_coord, Coord &boundary_coord)
      : dest(dst.data_handle()), source(src.data_handle()) {
#pragma unroll
    for (int dim = 0; dim < ndim; ++dim) {
      dest_strides[dim] = static_cast<size_t>(dst.stride(dim));
      source_strides[dim] = static_cast<size_t>(src.stride(dim));
      start[dim] = static_cast<size_t>(start_coord.get(dim));
      boundary[dim] = static_cast<size_t>(boundary_coord.get(dim));
    }
  }

  ROCSHMEM_DEVICE Tile tile() const {
    return {dest,  source,   dest_strides, source_strides,
            start, boundary, ndim,         sizeof(typename Source::element_type)};
  }

private:
  static constexpr int ndim = Source::ndim;
  static_assert(ndim > 0, "a tensor has at least one dimension");

  void *dest;
  const void *source;
  size_t dest_strides[ndim], source_strides[ndim], start[ndim], boundary[ndim];
};

template <typename Source> ROCSHMEM_DEVICE uint64_t with_element_tag(uint64_t flags) {
  const uint64_t tag = rocshmem_tile_element_type<typename Source::element_type>::value;
  return (flags & ~ROCSHMEM_TILE_ELEMENT_TYPE_MASK) | tag << ROCSHMEM_TILE_ELEMENT_TYPE_SHIFT;
}

} // namespace detail

#define ROCSHMEM_DETAIL_LIST(...) __VA_ARGS__

// Defines one function. `core` is an untyped one, and `arguments` follow its context.
#define ROCSHMEM_DETAIL_TILE_FUNCTION(name, First, Second, parameters, context, core, arguments)   \
  template <typename First, typename Second, typename tuple_t>                                     \
  ROCSHMEM_DEVICE int name parameters {                                                            \
    const detail::TileArguments<decltype(src)> held(dst, src, start_coord, boundary);              \
    const detail::Tile tile = held.tile();                                                         \
    return detail::core(ROCSHMEM_DETAIL_CALL, context, ROCSHMEM_DETAIL_LIST arguments);            \
  }

#define ROCSHMEM_DETAIL_TILE_TWINS(name, First, Second, parameters, core, arguments)               \
  ROCSHMEM_DETAIL_TILE_FUNCTION(rocshmem_##name, First, Second, parameters, ROCSHMEM_CTX_DEFAULT,  \
                                core, arguments)                                                   \
  ROCSHMEM_DETAIL_TILE_FUNCTION(rocshmem_ctx_##name, First, Second,                                \
                                (rocshmem_ctx_t ctx, ROCSHMEM_DETAIL_LIST parameters), ctx, core,  \
                                arguments)

#define ROCSHMEM_DETAIL_TILE_SCOPES(name, First, Second, parameters, core, arguments)              \
  ROCSHMEM_DETAIL_TILE_TWINS(name, First, Second, parameters, core<detail::Thread>, arguments)     \
  ROCSHMEM_DETAIL_TILE_TWINS(name##_wave, First, Second, parameters, core<detail::Wave>,           \
                             arguments)                                                            \
  ROCSHMEM_DETAIL_TILE_TWINS(name##_wg, First, Second, parameters, core<detail::Block>, arguments)

#define ROCSHMEM_DETAIL_TILE_REGION                                                                \
  dst_tensor_t dst, const src_tensor_t src, tuple_t start_coord, tuple_t boundary

/// Writes the tile of `src` to the same coordinates of `dst` on `pe`.
ROCSHMEM_DETAIL_TILE_SCOPES(tile_put, dst_tensor_t, src_tensor_t,
                            (ROCSHMEM_DETAIL_TILE_REGION, int pe, uint64_t /*flags*/), tile_put,
                            (tile, pe))

/// Reads the tile of `src` on `pe` into `dst`. As upstream, the source's type comes first here.
ROCSHMEM_DETAIL_TILE_SCOPES(tile_get, src_tensor_t, dst_tensor_t,
                            (dst_tensor_t dst, src_tensor_t src, tuple_t start_coord,
                             tuple_t boundary, int pe, uint64_t /*flags*/),
                            tile_get, (tile, pe))

/// Gives every member all the members' tiles, stacked in rank order along the first dimension.
ROCSHMEM_DETAIL_TILE_SCOPES(tile_allgather, dst_tensor_t, src_tensor_t,
                            (rocshmem_team_t team, ROCSHMEM_DETAIL_TILE_REGION, uint64_t /*flags*/),
                            tile_allgather, (team, tile))

/// Gives the root's tile to every other member.
ROCSHMEM_DETAIL_TILE_SCOPES(tile_broadcast, dst_tensor_t, src_tensor_t,
                            (rocshmem_team_t team, ROCSHMEM_DETAIL_TILE_REGION, int pe_root,
                             uint64_t /*flags*/),
                            tile_broadcast, (team, tile, pe_root))

#define ROCSHMEM_DETAIL_TILE_REDUCE(name, Op)                                                      \
  ROCSHMEM_DETAIL_TILE_SCOPES(                                                                     \
      name, dst_tensor_t, src_tensor_t,                                                            \
      (rocshmem_team_t team, ROCSHMEM_DETAIL_TILE_REGION, int root, uint64_t flags), tile_reduce,  \
      (team, tile, detail::ReduceOp::Op, root, detail::with_element_tag<src_tensor_t>(flags)))

/// Combine the members' tiles in rank order. Only the root gets the result.
ROCSHMEM_DETAIL_TILE_REDUCE(tile_sum_reduce, Sum)
ROCSHMEM_DETAIL_TILE_REDUCE(tile_max_reduce, Max)
ROCSHMEM_DETAIL_TILE_REDUCE(tile_min_reduce, Min)

#undef ROCSHMEM_DETAIL_TILE_REDUCE
#undef ROCSHMEM_DETAIL_TILE_REGION
#undef ROCSHMEM_DETAIL_TILE_SCOPES
#undef ROCSHMEM_DETAIL_TILE_TWINS
#undef ROCSHMEM_DETAIL_TILE_FUNCTION
#undef ROCSHMEM_DETAIL_LIST

/// Returns at once, since a tile collective has ended when it returns.
ROCSHMEM_DETAIL_DEVICE_ONLY(int, rocshmem_tile_collective_wait,
                            (rocshmem_team_t team, uint64_t /*flags*/),
                            tile_collective_wait(ROCSHMEM_DETAIL_CALL, ROCSHMEM_CTX_DEFAULT, team))
ROCSHMEM_DETAIL_DEVICE_ONLY(int, rocshmem_ctx_tile_collective_wait,
                            (rocshmem_ctx_t ctx, rocshmem_team_t team, uint64_t /*flags*/),
                            tile_collective_wait(ROCSHMEM_DETAIL_CALL, ctx, team))

} // namespace rocshmem

#endif
