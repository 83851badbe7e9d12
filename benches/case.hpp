// What a case is, and what those on the host and those in kernels have in common.
#pragma once

#include "harness.hpp"

constexpr size_t KiB = 1024, MiB = KiB * KiB;

// One-sided cases run between these two while any other PEs stay idle.
constexpr int kOrigin = 0, kTarget = 1;

struct Case {
  // In place of a number of messages: one for each PE.
  static constexpr size_t kPerPe = 0;

  const char *name;
  void (*run)(Harness &, size_t bytes);
  std::vector<size_t> sizes;
  // How many messages of the size the buffers hold.
  size_t messages = 1;

  size_t extent(size_t bytes, size_t pes) const {
    return bytes * (messages == kPerPe ? pes : messages);
  }
};

template <class Call> void measure_origin(Harness &h, const char *variant, Call call) {
  h.measure(variant, [&](uint64_t n) {
    if (h.me == kOrigin)
      call(n);
  });
}

inline void expect_source_of(Harness &h, int pe, size_t bytes) {
  h.expect(0, bytes / sizeof(float), [pe](size_t i) { return pattern(pe, i); });
  h.expect_nothing_beyond_extent();
}

inline void expect_sum(Harness &h, size_t count) {
  h.expect(0, count, [&](size_t i) {
    float total = 0;
    for (int pe = 0; pe < h.pes; pe++)
      total += pattern(pe, i);
    return total;
  });
  h.expect_nothing_beyond_extent();
}

inline void expect_alltoall(Harness &h, size_t count) {
  for (int pe = 0; pe < h.pes; pe++)
    h.expect(pe * count, count, [&](size_t i) { return pattern(pe, h.me * count + i); });
  h.expect_nothing_beyond_extent();
}
