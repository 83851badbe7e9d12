// Puts pages by two arrays of indices. Each function returns the fault word of an index that names
// no page, or 0.
#pragma once

#include "proxy.hpp"

namespace rocshmem::detail::ROCSHMEM_LAYOUT {

// `Index` is unsigned, so a negative index is a large one.
template <typename Index> struct PagePair {
  Index dest, source;
};

template <typename Index>
ROCSHMEM_DEVICE PagePair<Index> indices_at(const PageList &list, uint32_t position) {
  if (position >= list.count)
    return {0, 0};
  return {at<const Index>(list.dest.index)[position], at<const Index>(list.source.index)[position]};
}

template <typename Index>
ROCSHMEM_DEVICE uint64_t check_indices(const PageList &list, PagePair<Index> pair,
                                       uint32_t position) {
  if (pair.dest >= list.dest.pages)
    return fault_word(Fault::DestIndex, Pattern::Barrier, position);
  if (pair.source >= list.source.pages)
    return fault_word(Fault::SourceIndex, Pattern::Barrier, position);
  return 0;
}

// The grid's groups of `PIECE_THREADS` take the pieces in turn, so a page of any size is read as a
// plain copy would read it. A group asks for its next indices before it loads its present piece.
template <typename Index> ROCSHMEM_DEVICE uint64_t copy_pages(const PutPagesArgs &args) {
  const PageList &list = args.list;
  const Group grid = this_grid(), group{grid.index % PIECE_THREADS, PIECE_THREADS};
  const uint32_t own = grid.index / PIECE_THREADS, groups = grid.size / PIECE_THREADS;
  const uint32_t pages_ahead = groups / args.pieces, pieces_ahead = groups % args.pieces;
  const bool aligned = (list.dest.base | list.source.base | list.page_bytes) % sizeof(Vector) == 0;
  uint32_t position = own / args.pieces, piece = own % args.pieces;
  PagePair<Index> next = indices_at<Index>(list, position);
#pragma unroll 1
  while (position < list.count) {
    if (const uint64_t fault = check_indices(list, next, position))
      return fault;
    const uint64_t offset = uint64_t{piece} * args.piece_bytes;
    const uint32_t bytes = least(args.piece_bytes, list.page_bytes - offset);
    char *to = at<char>(list.dest.base + next.dest * list.page_bytes + offset);
    const char *from = at<const char>(list.source.base + next.source * list.page_bytes + offset);
    position += pages_ahead;
    piece += pieces_ahead;
    if (piece >= args.pieces) {
      piece -= args.pieces;
      ++position;
    }
    next = indices_at<Index>(list, position);
    if (aligned)
      move_vectors<PIECE_BYTES / PIECE_THREADS / sizeof(Vector), PIECE_THREADS>(
          group, to, from, bytes / sizeof(Vector),
          [](const char *address) { return read_aligned(address); },
          [](char *base, uint32_t beyond, Vector value) {
            store_data<USUAL_STORES>(base, beyond, value);
          });
    else
      copy<2>(group, to, from, bytes);
  }
  return 0;
}

// A choice of width inside the loop would wait for the indices that are on their way.
ROCSHMEM_DEVICE uint64_t copy_pages(const PutPagesArgs &args) {
  return args.list.index_width == 4 ? copy_pages<uint32_t>(args) : copy_pages<uint64_t>(args);
}

// For a far PE. The waves of one block take the pages in turn, and post them to the proxy.
template <typename Index> ROCSHMEM_DEVICE uint64_t post_pages(const FarPagesArgs &args) {
  const PageList &list = args.list;
  const Ring ring(args.proxy);
  const bool staged = args.in_heap == 0 || list.page_bytes < ring.in_place_from();
#pragma unroll 1
  for (uint32_t position = thread_index() / wave_width(); position < list.count;
       position += block_size() / wave_width()) {
    const PagePair<Index> pair = indices_at<Index>(list, position);
    if (const uint64_t fault = check_indices(list, pair, position))
      return fault;
    const Target target{args.pe, list.dest.base + pair.dest * list.page_bytes};
    char *from = at<char>(list.source.base + pair.source * list.page_bytes);
    ring.move<Wave>({true, staged, target, from, list.page_bytes, args.op != AtomicOp::Load});
  }
  return 0;
}

ROCSHMEM_DEVICE uint64_t post_pages(const FarPagesArgs &args) {
  return args.list.index_width == 4 ? post_pages<uint32_t>(args) : post_pages<uint64_t>(args);
}

// If `fault` is not 0, one thread of each group holds the stream until the job ends.
ROCSHMEM_DEVICE void raise_bad_index(const PageList &list, uint64_t fault) {
  if (fault != 0 && thread_index() % PIECE_THREADS == 0)
    raise(at<Health>(list.health), fault);
}

} // namespace rocshmem::detail::ROCSHMEM_LAYOUT
