// The collectives that move data, each in two ways.
//
// Staged: chunks pass through the members' inboxes. A small call is one round, and the buffers
// need not be symmetric.
// Direct: data moves between the buffers, with a round before and a round after.
#pragma once

#include "reduce.hpp"
#include "session.hpp"

namespace rocshmem::detail {

// Whether the source holds a block for each member.
ROCSHMEM_DEVICE bool scatters(Pattern pattern) {
  return pattern == Pattern::Alltoall || pattern == Pattern::ReduceScatter;
}

ROCSHMEM_DEVICE bool reduces(Pattern pattern) {
  return pattern == Pattern::Reduce || pattern == Pattern::ReduceScatter;
}

// A buffer of the program's, which in a kernel may be in shared or private memory.
ROCSHMEM_DEVICE char *buffer(uint64_t address) { return reinterpret_cast<char *>(address); }

// Runs a whole collective within `session`, and calls `waits_over()` after the last round. False
// if the job has ended.
template <typename Scope, typename Callback>
ROCSHMEM_DEVICE bool run_staged(Session<Scope> &session, const CollectiveArgs &args,
                                Callback waits_over) {
  const Group group = Scope::group();
  const bool broadcast = args.pattern == Pattern::Broadcast;
  // Each sender has a row of the staging area, and a broadcast has one sender.
  const uint32_t senders = broadcast ? 1 : args.size;
  const uint64_t row = static_cast<uint32_t>(STAGE_BYTES) / senders / 16 * 16;
  const uint64_t source_stride = scatters(args.pattern) ? args.bytes : 0;
#pragma unroll 1
  for (uint64_t done = 0; done < args.bytes; done += row) {
    const uint64_t bytes = least(row, args.bytes - done);
    if (!broadcast || args.rank == args.root)
      share_among(group, args.size, args.rank, [&](uint32_t rank, Group part) {
        copy(part, session.outgoing(rank) + (broadcast ? 0 : args.rank * row),
             buffer(args.source) + rank * source_stride + done, bytes);
      });
    if (!session.exchange())
      return false;
    if (done + row >= args.bytes)
      waits_over();
    char *dest = buffer(args.dest) + done;
    const char *stage = session.incoming();
    if (reduces(args.pattern))
      reduce(
          group, args.reduction, bytes, args.dest % 16 == 0, args.size,
          [=](uint32_t rank) { return stage + rank * row; }, 1, [=](uint32_t) { return dest; });
    else
      share_among(group, senders, 0, [&](uint32_t rank, Group part) {
        copy(part, dest + rank * args.bytes, stage + rank * row, bytes);
      });
  }
  session.settle();
  return true;
}

// The round before a direct collective. Sets `direct` when all members gave the same symmetric
// buffers. False if the job has ended.
template <typename Scope>
ROCSHMEM_DEVICE bool compare_buffers(Session<Scope> &session, const CollectiveArgs &args,
                                     bool &direct) {
  const Group group = Scope::group();
  for (uint32_t rank = group.index; rank < args.size; rank += group.size)
    store(reinterpret_cast<Vector *>(session.outgoing(rank)) + args.rank,
          Vector{args.key[0], args.key[1]});
  if (!session.exchange())
    return false;
  bool same = args.key[0] != NOT_SYMMETRIC && args.key[1] != NOT_SYMMETRIC;
  for (uint32_t rank = group.index; rank < args.size; rank += group.size) {
    const Vector theirs = load(reinterpret_cast<const Vector *>(session.incoming()) + rank);
    same &= theirs.low == args.key[0] && theirs.high == args.key[1];
  }
  direct = Scope::all(same);
  return true;
}

ROCSHMEM_DEVICE void reduce_heaps(Group group, const ReduceArgs &args) {
  const Member *members = members_of(args.lane);
  reduce(
      group, args.reduction, args.bytes, (args.source_offset | args.dest_offset) % 16 == 0,
      args.size,
      [&](uint32_t rank) { return at<const char>(members[rank].heap + args.source_offset); },
      args.end_target - args.first_target,
      [&](uint32_t i) { return at<char>(members[args.first_target + i].heap + args.dest_offset); });
}

// This member's share of a direct collective.
ROCSHMEM_DEVICE void run_direct(Group group, const CollectiveArgs &args) {
  if (reduces(args.pattern)) {
    ReduceArgs share{args.lane,      args.key[0] + args.rank * args.bytes,
                     args.key[1],    args.bytes,
                     args.reduction, args.size,
                     args.rank,      args.rank + 1};
    if (args.pattern == Pattern::Reduce) {
      // Each member reduces one slice for all. Nobody else touches it, so in place is safe.
      const uint64_t slice = (args.bytes / args.size / 128 + 1) * 128;
      const uint64_t begin = least(args.rank * slice, args.bytes);
      share = {args.lane,
               args.key[0] + begin,
               args.key[1] + begin,
               least(slice, args.bytes - begin),
               args.reduction,
               args.size,
               0,
               args.size};
    }
    reduce_heaps(group, share);
    return;
  }
  // A broadcast pulls, and the others push.
  const Member *members = members_of(args.lane);
  const bool broadcast = args.pattern == Pattern::Broadcast;
  const uint64_t source_stride = scatters(args.pattern) ? args.bytes : 0;
  share_among(group, broadcast ? 1 : args.size, args.rank, [&](uint32_t rank, Group part) {
    const uint64_t dest =
        broadcast ? args.dest : members[rank].heap + args.key[1] + args.rank * args.bytes;
    const uint64_t source =
        broadcast ? members[args.root].heap + args.key[0] : args.source + rank * source_stride;
    if (dest != source)
      copy(part, buffer(dest), buffer(source), args.bytes);
  });
}

} // namespace rocshmem::detail
