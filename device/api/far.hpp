// What the calls of a kernel do for a PE on another node. They come here when they find no address
// for it, so this is also where memory that is not symmetric is refused.
#pragma once

#include "../proxy.hpp"
#include "world.hpp"

namespace rocshmem::detail::layout4 {

// Whether the job has far PEs. A null context has none.
ROCSHMEM_DEVICE bool has_proxy(Context ctx) {
  if (one_node)
    return false;
  if (__builtin_expect(rocshmemx_heap_map.world != 0, 1))
    return __builtin_expect(rocshmemx_heap_map.proxy != 0, 0);
  return ctx.opaque() != 0 && fixed(world_of(nullptr, ctx).proxy) != 0;
}

ROCSHMEM_DEVICE Ring ring_of(const DeviceWorld &world) { return Ring(fixed(world.proxy)); }

ROCSHMEM_DEVICE Target target_of(uint32_t pe, Place place) {
  return {pe, uint64_t{place.region} << REGION_SHIFT | place.offset};
}

ROCSHMEM_DEVICE Target aim(Call call, Context ctx, const char *name, const void *pointer,
                           uint64_t bytes, int pe) {
  const DeviceWorld &world = world_of(call, ctx);
  Place place{0, 0};
  if (one_node || !locate(world, pointer, bytes, place) || fixed(world.proxy) == 0)
    stop(call, world, name, pointer, "is not symmetric memory of that length");
  const uint32_t rank = world_rank(call, world, ctx, pe);
  // The proxy trusts it, so even unchecked code looks.
  if (rank >= world.size)
    stop(call, world, "pe", int64_t{pe}, "is not a PE of the job");
  return target_of(rank, place);
}

// One thread's wait for every request so far.
ROCSHMEM_DEVICE_FAR void complete_far(Context ctx) { ring_of(world_of(nullptr, ctx)).complete(); }

// The same for a group, once each of its threads has done its part.
template <typename Scope> ROCSHMEM_DEVICE void complete_far_together(Context ctx) {
  Scope::sync();
  if (Scope::group().index == 0)
    complete_far(ctx);
  Scope::acquire();
}

// True if `local` stays in use until the requests so far are complete.
template <typename Scope>
ROCSHMEM_DEVICE bool move_far(const DeviceWorld &world, bool is_put, Target target,
                              const void *local, uint64_t bytes) {
  const Ring ring = ring_of(world);
  const RegionEntry &heap = *at<const RegionEntry>(region_at(world, 0));
  const uint64_t address = reinterpret_cast<uint64_t>(local);
  if (bytes < ring.in_place_from() || address - heap.base >= heap.bytes) {
    Scope::sync();
    ring.stage<Scope>(is_put, target, const_cast<char *>(static_cast<const char *>(local)), bytes);
    return false;
  }
  Scope::release();
  if (Scope::group().index == 0)
    ring.request(is_put ? RequestKind::PutBuffer : RequestKind::GetBuffer, target, address, bytes);
  return true;
}

// The same for the arguments of a put or a get. Inlined, it reuses the registers of the near copy.
template <typename Scope>
ROCSHMEM_DEVICE bool transfer_far(Call call, Context ctx, bool is_put, const void *symmetric,
                                  const void *local, uint64_t bytes, int pe) {
  const Target target = aim(call, ctx, is_put ? "dest" : "source", symmetric, bytes, pe);
  return move_far<Scope>(world_of(call, ctx), is_put, target, local, bytes);
}

// Returns the old value if it `fetches`.
ROCSHMEM_DEVICE_FAR uint64_t atomic_far(Call call, Context ctx, const char *name, const void *word,
                                        uint32_t width, int pe, AtomicOp op, uint64_t value,
                                        uint64_t expected, bool fetches) {
  const Target target = aim(call, ctx, name, word, width, pe);
  const RequestKind kind = fetches ? RequestKind::Fetch : RequestKind::Atomic;
  return ring_of(world_of(call, ctx)).request(kind, target, value, width, op, expected);
}

} // namespace rocshmem::detail::layout4
