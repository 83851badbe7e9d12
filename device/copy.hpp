// Moves bytes with a group of threads.
#pragma once

#include "group.hpp"

namespace rocshmem::detail {

// The widest access of either vendor.
struct alignas(16) Vector {
  uint64_t low;
  uint64_t high;
};

// Several loads go out before the first store, because a thread's rate is set by how many it has
// in flight.
template <typename Unit>
ROCSHMEM_DEVICE void copy_units(Group group, Unit *dest, const Unit *source, uint64_t count) {
  const uint64_t step = group.size;
  uint64_t i = group.index;
  for (; i + 3 * step < count; i += 4 * step) {
    const Unit a = source[i], b = source[i + step];
    const Unit c = source[i + 2 * step], d = source[i + 3 * step];
    dest[i] = a;
    dest[i + step] = b;
    dest[i + 2 * step] = c;
    dest[i + 3 * step] = d;
  }
#pragma unroll 1
  for (; i < count; i += step)
    dest[i] = source[i];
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
