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

// Several loads go out before the first store, because a thread's rate is set by how many it has
// in flight.
template <typename Unit>
ROCSHMEM_DEVICE void copy_units(Group group, Unit *dest, const Unit *source, uint64_t count) {
  const uint64_t step = group.size;
  uint64_t i = group.index;
  for (; i + 3 * step < count; i += 4 * step) {
    const Unit a = load(source + i), b = load(source + i + step);
    const Unit c = load(source + i + 2 * step), d = load(source + i + 3 * step);
    store(dest + i, a);
    store(dest + i + step, b);
    store(dest + i + 2 * step, c);
    store(dest + i + 3 * step, d);
  }
#pragma unroll 1
  for (; i < count; i += step)
    store(dest + i, load(source + i));
}

// Copies the aligned middle in `Unit`s and the ragged ends in bytes.
template <typename Unit>
ROCSHMEM_DEVICE void copy_peeled(Group group, uint64_t dest, uint64_t source, uint64_t bytes) {
  const uint64_t head = least(-dest % sizeof(Unit), bytes);
  const uint64_t count = (bytes - head) / sizeof(Unit);
  const uint64_t middle = count * sizeof(Unit);
  copy_units(group, at<Unit>(dest + head), at<const Unit>(source + head), count);
#pragma unroll 1
  for (uint64_t i = group.index; i < bytes - middle; i += group.size) {
    const uint64_t offset = i < head ? i : i + middle;
    *at<uint8_t>(dest + offset) = *at<const uint8_t>(source + offset);
  }
}

// Uses the widest unit to which peeling can align both addresses.
ROCSHMEM_DEVICE void copy(Group group, uint64_t dest, uint64_t source, uint64_t bytes) {
  const uint64_t skew = dest ^ source;
  if (skew % 16 == 0)
    copy_peeled<Vector>(group, dest, source, bytes);
  else if (skew % 8 == 0)
    copy_peeled<uint64_t>(group, dest, source, bytes);
  else if (skew % 4 == 0)
    copy_peeled<uint32_t>(group, dest, source, bytes);
  else if (skew % 2 == 0)
    copy_peeled<uint16_t>(group, dest, source, bytes);
  else
    copy_units(group, at<uint8_t>(dest), at<const uint8_t>(source), bytes);
}

} // namespace rocshmem::detail
