// Moves bytes with a group of threads.
#pragma once

#include "group.hpp"

namespace rocshmem::detail {

// The widest access of either vendor.
struct alignas(16) Vector {
  uint64_t low;
  uint64_t high;
};

// Assigning a whole `Vector` is a memcpy to the compiler, which routes some through the stack.
template <typename Unit> ROCSHMEM_DEVICE Unit load(const Unit *from) { return *from; }
template <typename Unit> ROCSHMEM_DEVICE void store(Unit *to, Unit value) { *to = value; }
ROCSHMEM_DEVICE Vector load(const Vector *from) { return {from->low, from->high}; }
ROCSHMEM_DEVICE void store(Vector *to, Vector value) {
  to->low = value.low;
  to->high = value.high;
}

// Copies whole batches of `depth` units a thread, from unit `i`, and returns where it stopped. All
// loads go out before the first store, because a thread's rate is set by how many it has in flight.
template <int depth, typename Unit>
ROCSHMEM_DEVICE uint64_t copy_batches(Group group, Unit *dest, const Unit *source, uint64_t i,
                                      uint64_t count) {
  const uint64_t step = group.size;
#pragma unroll 1
  for (; i + (depth - 1) * step < count; i += depth * step) {
    Unit units[depth];
    const Unit *from = source + i;
#pragma unroll
    for (int k = 0; k < depth; ++k, from += step)
      store(units + k, load(from));
    Unit *to = dest + i;
#pragma unroll
    for (int k = 0; k < depth; ++k, to += step)
      store(to, load(units + k));
  }
  return i;
}

// Copies the aligned middle in `Unit`s and the ragged ends in bytes.
template <int depth, typename Unit>
ROCSHMEM_DEVICE void copy_peeled(Group group, char *dest, const char *source, uint64_t bytes) {
  const uint64_t head = least((0 - reinterpret_cast<uint64_t>(dest)) % sizeof(Unit), bytes);
  const uint64_t count = (bytes - head) / sizeof(Unit);
  Unit *to = reinterpret_cast<Unit *>(dest + head);
  const Unit *from = reinterpret_cast<const Unit *>(source + head);
  uint64_t unit = group.index;
  if constexpr (depth > 4)
    unit = copy_batches<depth>(group, to, from, unit, count);
  unit = copy_batches<4>(group, to, from, unit, count);
  copy_batches<1>(group, to, from, unit, count);
  const uint64_t middle = count * sizeof(Unit);
#pragma unroll 1
  for (uint64_t i = group.index; i < bytes - middle; i += group.size) {
    const uint64_t offset = i < head ? i : i + middle;
    dest[offset] = source[offset];
  }
}

// Uses the widest unit to which peeling can align both addresses. A greater `depth` speeds up a
// small group, and costs registers that a whole grid has better use for.
template <int depth = 4>
ROCSHMEM_DEVICE void copy(Group group, char *dest, const char *source, uint64_t bytes) {
  const uint64_t skew = reinterpret_cast<uint64_t>(dest) ^ reinterpret_cast<uint64_t>(source);
  if (skew % 16 == 0)
    copy_peeled<depth, Vector>(group, dest, source, bytes);
  else if (skew % 8 == 0)
    copy_peeled<4, uint64_t>(group, dest, source, bytes);
  else if (skew % 4 == 0)
    copy_peeled<4, uint32_t>(group, dest, source, bytes);
  else if (skew % 2 == 0)
    copy_peeled<4, uint16_t>(group, dest, source, bytes);
  else
    copy_peeled<4, uint8_t>(group, dest, source, bytes);
}

} // namespace rocshmem::detail
