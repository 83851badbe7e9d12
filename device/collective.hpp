// Broadcast, alltoall and reduce, each in two ways.
//
// Staged: one block passes chunks through the members' inboxes. A small call is one launch and one
// round, and the buffers need not be symmetric.
// Direct: a whole grid moves data between the buffers, with a round before and a round after.
#pragma once

#include "reduce.hpp"
#include "session.hpp"

namespace rocshmem::detail {

// Runs a whole collective within `session`. False if the job has ended.
ROCSHMEM_DEVICE bool run_staged(Session &session, const CollectiveArgs &args) {
  const Group block = this_block();
  const bool broadcast = args.pattern == Pattern::Broadcast;
  // Each sender has a row of the staging area, and a broadcast has one sender.
  const uint64_t row = broadcast ? STAGE_BYTES : STAGE_BYTES / args.size / 16 * 16;
  const uint64_t pair_stride = args.pattern == Pattern::Alltoall ? args.bytes : 0;
#pragma unroll 1
  for (uint64_t done = 0; done < args.bytes; done += row) {
    const uint64_t bytes = least(row, args.bytes - done);
    if (!broadcast || args.rank == args.root)
      share_among(block, args.size, args.rank, [&](uint32_t rank, Group part) {
        copy(part, session.outgoing(rank) + (broadcast ? 0 : args.rank * row),
             args.source + rank * pair_stride + done, bytes);
      });
    if (!session.exchange())
      return false;
    if (done + row >= args.bytes)
      admit_successor();
    const uint64_t dest = args.dest + done;
    const uint64_t stage = session.incoming();
    if (args.pattern == Pattern::Reduce)
      reduce(
          block, args.reduction, bytes, dest % 16 == 0, args.size,
          [=](uint32_t rank) { return stage + rank * row; }, 1, [=](uint32_t) { return dest; });
    else
      share_among(block, broadcast ? 1 : args.size, 0, [&](uint32_t rank, Group part) {
        copy(part, dest + rank * pair_stride, stage + rank * row, bytes);
      });
  }
  session.settle();
  return true;
}

// The round before a direct collective. Sets `direct` when all members gave the same symmetric
// buffers. False if the job has ended.
ROCSHMEM_DEVICE bool compare_buffers(Session &session, const CollectiveArgs &args, bool &direct) {
  ROCSHMEM_BLOCK_SHARED uint32_t same;
  if (thread_index() == 0)
    same = args.key[0] != NOT_SYMMETRIC && args.key[1] != NOT_SYMMETRIC;
  for (uint32_t rank = thread_index(); rank < args.size; rank += block_size())
    at<Vector>(session.outgoing(rank))[args.rank] = Vector{args.key[0], args.key[1]};
  if (!session.exchange())
    return false;
  for (uint32_t rank = thread_index(); rank < args.size; rank += block_size()) {
    const Vector theirs = at<const Vector>(session.incoming())[rank];
    if (theirs.low != args.key[0] || theirs.high != args.key[1])
      same = 0;
  }
  block_barrier();
  direct = same != 0;
  return true;
}

ROCSHMEM_DEVICE void reduce_heaps(Group group, const ReduceArgs &args) {
  const Member *members = members_of(args.lane);
  reduce(
      group, args.reduction, args.bytes, (args.source_offset | args.dest_offset) % 16 == 0,
      args.size, [&](uint32_t rank) { return members[rank].heap + args.source_offset; },
      args.end_target - args.first_target,
      [&](uint32_t i) { return members[args.first_target + i].heap + args.dest_offset; });
}

// This member's share of a direct collective.
ROCSHMEM_DEVICE void run_direct(const CollectiveArgs &args) {
  const Group grid = this_grid();
  const Member *members = members_of(args.lane);
  if (args.pattern == Pattern::Reduce) {
    // Each member reduces one slice for all. Nobody else touches that slice, so in place is safe.
    const uint64_t slice = (args.bytes / args.size / 128 + 1) * 128;
    const uint64_t begin = least(args.rank * slice, args.bytes);
    reduce_heaps(grid, {args.lane, args.key[0] + begin, args.key[1] + begin,
                        least(slice, args.bytes - begin), args.reduction, args.size, 0, args.size});
    return;
  }
  // A broadcast pulls and an alltoall pushes.
  const bool broadcast = args.pattern == Pattern::Broadcast;
  share_among(grid, broadcast ? 1 : args.size, args.rank, [&](uint32_t rank, Group part) {
    const uint64_t dest =
        broadcast ? args.dest : members[rank].heap + args.key[1] + args.rank * args.bytes;
    const uint64_t source =
        broadcast ? members[args.root].heap + args.key[0] : args.source + rank * args.bytes;
    if (dest != source)
      copy(part, dest, source, args.bytes);
  });
}

} // namespace rocshmem::detail
