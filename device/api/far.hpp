// What the calls of a kernel do for a PE on another node. They come here when they find no address
// for it, so this is also where memory that is not symmetric is refused.
#pragma once

#include "../proxy.hpp"
#include "world.hpp"

namespace rocshmem::detail::ROCSHMEM_LAYOUT {

// Whether the job has far PEs. A null context has none.
ROCSHMEM_DEVICE bool has_proxy(Context ctx) {
  if (one_node)
    return false;
  if (__builtin_expect(rocshmemx_heap_map.world != 0, 1))
    return __builtin_expect(rocshmemx_heap_map.has_proxy != 0, 0) &&
           (ctx.implied || ctx.opaque() != 0);
  return ctx.opaque() != 0 && fixed(world_of(ctx).has_proxy) != 0;
}

ROCSHMEM_DEVICE Ring ring_of(const DeviceWorld &world) { return Ring(uniform(fixed(world.proxy))); }

ROCSHMEM_DEVICE Target target_of(uint32_t pe, Place place) {
  return {pe, uint64_t{place.region} << REGION_SHIFT | place.offset};
}

// The context's place in its pool.
ROCSHMEM_DEVICE uint32_t place_of(Context ctx) { return ctx.opaque() >> CONTEXT_SHIFT; }

// So that a quiet on `ctx` completes the request.
ROCSHMEM_DEVICE Target on_context(Context ctx, Target target) {
  return {place_of(ctx) << REQUEST_CONTEXT_SHIFT | target.pe_and_context, target.place};
}

[[noreturn]] ROCSHMEM_DEVICE void stop_not_symmetric(Call call, const DeviceWorld &world,
                                                     const char *name, const void *pointer) {
  stop(call, world, name, pointer, "is not symmetric memory of that length");
}

ROCSHMEM_DEVICE_FAR_LEAF Target find_target(Call call, const DeviceWorld &world, uint64_t team,
                                            const char *name, const void *pointer, uint64_t bytes,
                                            int pe) {
  Place place{0, 0};
  const uint32_t rank = world_rank(call, world, team, pe);
  if (!locate(world, pointer, bytes, rank, place) || fixed(world.has_proxy) == 0)
    stop_not_symmetric(call, world, name, pointer);
  // The proxy trusts it, so even unchecked code looks.
  if (rank >= world.size)
    stop(call, world, "pe", int64_t{pe}, "is not a PE of the job");
  return target_of(rank, place);
}

ROCSHMEM_DEVICE Target aim(Call call, Context ctx, const char *name, const void *pointer,
                           uint64_t bytes, int pe) {
  const DeviceWorld &world = world_of(ctx);
  if (one_node)
    stop_not_symmetric(call, world, name, pointer);
  return on_context(ctx, find_target(call, world, ctx.team, name, pointer, bytes, pe));
}

// One thread's wait for those of the requests so far.
ROCSHMEM_DEVICE_CALLED void complete_far(const DeviceWorld &world, Requests requests) {
  ring_of(world).complete(requests);
}

// The same for a group, once each of its threads has done its part.
template <typename Scope>
ROCSHMEM_DEVICE void complete_far_together(Context ctx, Requests requests = Requests::all()) {
  Scope::sync();
  if (Scope::group().index == 0)
    complete_far(world_of(ctx), requests);
  Scope::acquire();
}

// If `local` stays in use, it returns the word of the requests to wait for, and otherwise 0.
template <typename Scope, bool is_put, bool has_signal = false>
ROCSHMEM_DEVICE_FAR_LEAF uint32_t move_far(const DeviceWorld &world, Target target,
                                           const void *local, uint64_t bytes) {
  const Ring ring = ring_of(world);
  const RegionEntry &heap = *at<const RegionEntry>(region_at(world, 0));
  const bool staged =
      bytes < ring.in_place_from() || reinterpret_cast<uint64_t>(local) - heap.base >= heap.bytes;
  ring.move<Scope>(
      {is_put, staged, target, static_cast<char *>(const_cast<void *>(local)), bytes, has_signal});
  return staged ? 0 : Requests::to(target.pe()).word;
}

// The same for the arguments of a put or a get.
template <typename Scope, bool is_put, bool has_signal = false>
ROCSHMEM_DEVICE uint32_t transfer_far(Call call, Context ctx, const void *symmetric,
                                      const void *local, uint64_t bytes, int pe) {
  const Target target = aim(call, ctx, is_put ? "dest" : "source", symmetric, bytes, pe);
  return move_far<Scope, is_put, has_signal>(world_of(ctx), target, local, bytes);
}

ROCSHMEM_DEVICE_FAR_LEAF uint64_t request_far(const DeviceWorld &world, RequestKind kind,
                                              Target target, uint32_t width, AtomicOp op,
                                              uint64_t value, uint64_t expected) {
  return ring_of(world).request(kind, target, value, width, op, expected);
}

// Returns the old value if `kind` is `Fetch`.
ROCSHMEM_DEVICE_FAR uint64_t atomic_far(Call call, Context ctx, const char *name, const void *word,
                                        uint32_t width, int pe, AtomicOp op, uint64_t value,
                                        uint64_t expected, RequestKind kind) {
  const Target target = aim(call, ctx, name, word, width, pe);
  return request_far(world_of(ctx), kind, target, width, op, value, expected);
}

} // namespace rocshmem::detail::ROCSHMEM_LAYOUT
