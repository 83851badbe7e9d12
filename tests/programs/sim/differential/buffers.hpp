// Raw buffer accesses. Beyond a buffer's end, each word reads as 0 and is not written.
#pragma once

#include "each_thread.hpp"

using u32x2 = Vector<u32, 2>;
using u32x4 = Vector<u32, 4>;

// It ends in the middle of a thread's four words.
constexpr int WORDS = 4 * THREADS, WORDS_INSIDE = WORDS - 42;

inline __device__ auto buffer(u32 *words) {
  constexpr int FORMAT_32 = 0x20000;
  return __builtin_amdgcn_make_buffer_rsrc(words, 0, 4 * WORDS_INSIDE, FORMAT_32);
}

inline u64 inside(int n) { return n < WORDS_INSIDE ? word(n) : 0; }

inline void buffers() {
  u32 *words;
  must(hipMalloc(&words, 4 * WORDS));
  must(hipMemset(words, 0xff, 4 * WORDS));
  const auto store = [=] __device__(int t) {
    const u32x4 four = {word(4 * t), word(4 * t + 1), word(4 * t + 2), word(4 * t + 3)};
    __builtin_amdgcn_raw_buffer_store_b128(four, buffer(words), 16 * t, 0, 0);
    return 0;
  };
  on_gpu<int>(store);
  for (int k = 0; k < 4; k++)
    COMPARE(words[4 * t + k], 4 * t + k < WORDS_INSIDE ? word(4 * t + k) : ~0u);

#define LOAD(bits, offset, uniform)                                                                \
  __builtin_amdgcn_raw_buffer_load_b##bits(buffer(words), offset, uniform, 0)
  COMPARE(LOAD(32, 16 * t + 12, 0), inside(4 * t + 3));
  COMPARE(LOAD(32, 4 * t, 400), word(t + 100));
  COMPARE(LOAD(8, 16 * t + 1, 0), u8(inside(4 * t) >> 8));
  COMPARE(i16(LOAD(16, 16 * t + 2, 0)), i16(inside(4 * t) >> 16));
  COMPARE(__builtin_bit_cast(u64, LOAD(64, 16 * t + 4, 0)), inside(4 * t + 1) | inside(4 * t + 2)
                                                                                    << 32);
  const auto weighed = [](u32x4 v) { return v.x + 3 * v.y + 5 * v.z + 7 * v.w; };
  COMPARE(weighed(LOAD(128, 16 * t, 0)), u32(inside(4 * t) + 3 * inside(4 * t + 1) +
                                             5 * inside(4 * t + 2) + 7 * inside(4 * t + 3)));
  must(hipFree(words));
}
