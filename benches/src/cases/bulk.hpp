// Transfers by work-groups and waves.
#pragma once

#include "kernel.hpp"

namespace bulk_cases {

__device__ inline void complete_block() {
  __syncthreads();
  if (threadIdx.x == 0)
    call::quiet();
}

enum class Direction { Put, Get };

// Each block moves one slice.
template <Direction Way, int Threads, bool Nbi>
BENCH_KERNEL(Threads)
wg_kernel(float *dest, const float *source, size_t count, size_t slice) {
  const size_t first = blockIdx.x * slice;
  if (first >= count)
    return;
  const size_t bytes = (count - first < slice ? count - first : slice) * sizeof(float);
  if (Way == Direction::Put)
    call::put_wg<Nbi>(dest + first, source + first, bytes, kTarget);
  else
    call::get_wg<Nbi>(dest + first, source + first, bytes, kTarget);
  complete_block();
}

// Leaving out the first few floats of a buffer puts its address off its alignment.
template <Direction Way, int Blocks, int Threads, size_t DestSkip, size_t SourceSkip>
void wg_transfer(Harness &h, size_t bytes) {
  const size_t count = bytes / sizeof(float) - std::max(DestSkip, SourceSkip);
  // All slices have the alignment of the first.
  const size_t slice = ((count + Blocks - 1) / Blocks + 127) / 128 * 128;
  const int from = Way == Direction::Put ? kOrigin : kTarget;
  const int to = Way == Direction::Put ? kTarget : kOrigin;
  for_both_forms([&](const char *variant, auto nbi) {
    const auto kernel = wg_kernel<Way, Threads, decltype(nbi)::value>;
    measure_origin(h, variant, [&](uint64_t) {
      launch(h, kernel, Blocks, Threads, h.dest + DestSkip, h.source + SourceSkip, count, slice);
    });
    if (h.me == to) {
      h.expect(0, DestSkip, Values::zero());
      h.expect(DestSkip, count, Values::source_of(from, SourceSkip));
      h.expect_nothing_from(DestSkip + count);
    }
  });
}

inline void grid_put(Harness &h, size_t bytes) {
  wg_transfer<Direction::Put, 256, 1024, 0, 0>(h, bytes);
  measure_put_floor(h, bytes);
}

// Every wave takes `turns` messages in turn, which are too much to stay in its nearest cache.
template <bool Nbi>
BENCH_KERNEL(512)
wave_kernel(float *dest, const float *source, size_t count, unsigned waves, unsigned turns,
            Calls calls) {
  const unsigned wave = (blockIdx.x * blockDim.x + threadIdx.x) / warpSize;
  unsigned turn = (calls.first - 1) % turns;
  for (uint64_t n = calls.first; n <= calls.last; n++) {
    const size_t first = (turn * waves + wave) * count;
    call::put_wave<Nbi>(dest + first, source + first, count * sizeof(float), kTarget);
    turn = turn + 1 == turns ? 0 : turn + 1;
  }
  complete_block();
}

// One call is a put by every wave.
template <unsigned Waves, unsigned Turns> void wave_put(Harness &h, size_t bytes) {
  const int per_block = std::min(Waves, 8u), threads = per_block * runtime::wave_size();
  h.moved = bytes * Waves;
  for_both_forms([&](const char *variant, auto nbi) {
    const auto kernel = wave_kernel<decltype(nbi)::value>;
    h.measure_batches(variant, [&](Calls calls) {
      if (h.me == kOrigin)
        launch(h, kernel, Waves / per_block, threads, h.dest, h.source, bytes / sizeof(float),
               Waves, Turns, calls);
    });
    if (h.me == kTarget)
      expect_source_of(h, kOrigin, h.moved * std::min<size_t>(h.calls_made(), Turns));
  });
}

inline std::vector<Case> all() {
  constexpr Direction Put = Direction::Put, Get = Direction::Get;
  // The smaller size fits a large GPU's last cache, and the larger does not. Both dwarf a launch.
  const Sizes one_block = {4 * MiB, 64 * MiB}, many_blocks = {16 * MiB, 256 * MiB};
  // A token of hidden size 7168 in DeepEP: FP8 with its scales and header, and BF16.
  const Sizes tokens = {7408, 14336};
  return {
      {"wg_put_1x256", wg_transfer<Put, 1, 256, 0, 0>, one_block},
      {"wg_put_1x256_off", wg_transfer<Put, 1, 256, 1, 1>, one_block},
      {"wg_put_1x256_skew", wg_transfer<Put, 1, 256, 1, 2>, one_block},
      {"wg_put_16x512", wg_transfer<Put, 16, 512, 0, 0>, many_blocks},
      {"wg_put_16x512_off", wg_transfer<Put, 16, 512, 1, 1>, many_blocks},
      {"wg_put_16x512_skew", wg_transfer<Put, 16, 512, 1, 2>, many_blocks},
      {"wg_get_1x256", wg_transfer<Get, 1, 256, 0, 0>, one_block},
      {"wg_get_1x256_off", wg_transfer<Get, 1, 256, 1, 1>, one_block},
      {"wg_get_1x256_skew", wg_transfer<Get, 1, 256, 1, 2>, one_block},
      {"wg_get_16x512", wg_transfer<Get, 16, 512, 0, 0>, many_blocks},
      {"wg_get_16x512_off", wg_transfer<Get, 16, 512, 1, 1>, many_blocks},
      {"wg_get_16x512_skew", wg_transfer<Get, 16, 512, 1, 2>, many_blocks},
      {"wave_put_1", wave_put<1, 128>, tokens, 128},
      {"wave_put_1024", wave_put<1024, 8>, tokens, 1024 * 8},
      {"grid_put", grid_put, {256 * MiB}},
  };
}

} // namespace bulk_cases
