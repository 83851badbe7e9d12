// The cases whose calls are made inside a kernel.
#pragma once

#include "case.hpp"

#include <type_traits>

namespace device_cases {

namespace call = shmem::in_kernel;

constexpr int kMaxThreads = 512, kCollectiveThreads = 256;

// A wave sends this many messages in turn, which is too much to stay in its nearest cache.
constexpr size_t kWaveMessages = 128;

#define BENCH_KERNEL __global__ void __launch_bounds__(kMaxThreads)

template <class... Parameters, class... Arguments>
void launch(Harness &h, void (*kernel)(Parameters...), int blocks, int threads,
            Arguments... arguments) {
  kernel<<<blocks, threads, 0, h.stream>>>(arguments...);
  runtime::check_launch();
}

// Calls `run(variant, nbi)` for the blocking and the non-blocking form; `nbi` is a constant's type.
template <class Run> void for_both_forms(Run run) {
  run("blocking", std::false_type());
  run("nbi", std::true_type());
}

__device__ inline void complete_block() {
  __syncthreads();
  if (threadIdx.x == 0)
    call::quiet();
}

enum class Direction { Put, Get };

// Each block moves one slice. All slices have the alignment of the first.
template <Direction Way, bool Nbi>
BENCH_KERNEL wg_transfer_kernel(float *dest, const float *source, size_t count) {
  const size_t slice = ((count + gridDim.x - 1) / gridDim.x + 127) / 128 * 128;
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

// Leaving out the first `Skip` floats puts both addresses off their alignment.
template <Direction Way, int Blocks, int Threads, size_t Skip>
void wg_transfer(Harness &h, size_t bytes) {
  const size_t count = bytes / sizeof(float);
  const int from = Way == Direction::Put ? kOrigin : kTarget;
  const int to = Way == Direction::Put ? kTarget : kOrigin;
  for_both_forms([&](const char *variant, auto nbi) {
    const auto kernel = wg_transfer_kernel<Way, decltype(nbi)::value>;
    measure_origin(h, variant, [&](uint64_t) {
      launch(h, kernel, Blocks, Threads, h.dest + Skip, h.source + Skip, count - Skip);
    });
    if (h.me == to) {
      h.expect(0, count, [&](size_t i) { return i + 1 > Skip ? pattern(from, i) : 0.0f; });
      h.expect_nothing_beyond_extent();
    }
  });
}

template <bool Nbi>
BENCH_KERNEL wave_put_kernel(float *dest, const float *source, size_t count, Calls calls) {
  for (uint64_t n = calls.first; n <= calls.last; n++) {
    const size_t first = (n - 1) % kWaveMessages * count;
    call::put_wave<Nbi>(dest + first, source + first, count * sizeof(float), kTarget);
  }
  complete_block();
}

inline void wave_put(Harness &h, size_t bytes) {
  const int lanes = runtime::wave_size();
  for_both_forms([&](const char *variant, auto nbi) {
    const auto kernel = wave_put_kernel<decltype(nbi)::value>;
    h.measure_batches(variant, [&](Calls calls) {
      if (h.me == kOrigin)
        launch(h, kernel, 1, lanes, h.dest, h.source, bytes / sizeof(float), calls);
    });
    if (h.me == kTarget)
      expect_source_of(h, kOrigin, bytes * std::min<size_t>(h.calls_made(), kWaveMessages));
  });
}

BENCH_KERNEL p_kernel(uint64_t *word, Calls calls) {
  for (uint64_t n = calls.first; n <= calls.last; n++) {
    call::p(word, n, kTarget);
    call::quiet();
  }
}

inline void p(Harness &h, size_t) {
  h.measure_batches("blocking", [&](Calls calls) {
    if (h.me == kOrigin)
      launch(h, p_kernel, 1, 1, h.signal, calls);
  });
  if (h.me == kTarget)
    h.expect_one_signal_per_call();
}

// Each addition waits for the result of the one before. A wrong one spoils the count.
BENCH_KERNEL fetch_add_kernel(uint64_t *counter, Calls calls) {
  for (uint64_t n = calls.first; n <= calls.last; n++) {
    if (call::fetch_add(counter, 1, kTarget) != n - 1) {
      call::p(counter, 0, kTarget);
      return;
    }
  }
}

inline void fetch_add(Harness &h, size_t) {
  h.measure_batches("blocking", [&](Calls calls) {
    if (h.me == kOrigin)
      launch(h, fetch_add_kernel, 1, 1, h.signal, calls);
  });
  if (h.me == kTarget)
    h.expect_one_signal_per_call();
}

template <bool Nbi>
BENCH_KERNEL ping_pong_kernel(float *dest, const float *source, size_t bytes, uint64_t *signal,
                              int other, Calls calls) {
  for (uint64_t n = calls.first; n <= calls.last; n++) {
    if (other == kOrigin)
      call::wait_at_least(signal, n);
    call::put_signal<Nbi>(dest, source, bytes, signal, n, other);
    if (other == kTarget)
      call::wait_at_least(signal, n);
  }
  call::quiet();
}

// One call is a round trip.
inline void ping_pong(Harness &h, size_t bytes) {
  const bool playing = h.me == kOrigin || h.me == kTarget;
  const int other = h.me == kOrigin ? kTarget : kOrigin;
  for_both_forms([&](const char *variant, auto nbi) {
    const auto kernel = ping_pong_kernel<decltype(nbi)::value>;
    h.measure_batches(variant, [&](Calls calls) {
      if (playing)
        launch(h, kernel, 1, 1, h.dest, h.source, bytes, h.signal, other, calls);
    });
    if (playing) {
      expect_source_of(h, other, bytes);
      h.expect_one_signal_per_call();
    }
  });
}

template <bool Wg> BENCH_KERNEL barrier_kernel(Calls calls) {
  for (uint64_t n = calls.first; n <= calls.last; n++)
    Wg ? call::barrier_wg() : call::barrier();
}

template <bool Wg> void barrier(Harness &h, size_t) {
  const auto issue = [&](Calls calls) {
    launch(h, barrier_kernel<Wg>, 1, Wg ? kCollectiveThreads : 1, calls);
  };
  h.measure_batches("blocking", issue);
  h.expect_barrier([&](uint64_t) { issue({1, 1}); });
}

BENCH_KERNEL sum_kernel(shmem::Team team, float *dest, const float *source, size_t count,
                        Calls calls) {
  for (uint64_t n = calls.first; n <= calls.last; n++)
    call::sum_wg(team, dest, source, count);
}

inline void sum(Harness &h, size_t bytes) {
  const size_t count = bytes / sizeof(float);
  h.measure_batches("blocking", [&](Calls calls) {
    launch(h, sum_kernel, 1, kCollectiveThreads, shmem::world(), h.dest, h.source, count, calls);
  });
  expect_sum(h, count);
}

BENCH_KERNEL alltoall_kernel(shmem::Team team, float *dest, const float *source, size_t count,
                             Calls calls) {
  for (uint64_t n = calls.first; n <= calls.last; n++)
    call::alltoall_wg(team, dest, source, count);
}

inline void alltoall(Harness &h, size_t bytes) {
  const size_t count = bytes / sizeof(float);
  h.measure_batches("blocking", [&](Calls calls) {
    launch(h, alltoall_kernel, 1, kCollectiveThreads, shmem::world(), h.dest, h.source, count,
           calls);
  });
  expect_alltoall(h, count);
}

#undef BENCH_KERNEL

inline std::vector<Case> all() {
  constexpr Direction Put = Direction::Put, Get = Direction::Get;
  // The smaller size fits a large GPU's last cache, and the larger does not. Both dwarf a launch.
  const std::vector<size_t> one_block = {4 * MiB, 64 * MiB}, many_blocks = {16 * MiB, 256 * MiB};
  return {
      {"wg_put_1x256", wg_transfer<Put, 1, 256, 0>, one_block},
      {"wg_put_16x512", wg_transfer<Put, 16, 512, 0>, many_blocks},
      {"wg_put_1x256_off", wg_transfer<Put, 1, 256, 1>, one_block},
      {"wg_put_16x512_off", wg_transfer<Put, 16, 512, 1>, many_blocks},
      {"wg_get_1x256", wg_transfer<Get, 1, 256, 0>, one_block},
      {"wg_get_16x512", wg_transfer<Get, 16, 512, 0>, many_blocks},
      {"wg_get_1x256_off", wg_transfer<Get, 1, 256, 1>, one_block},
      {"wg_get_16x512_off", wg_transfer<Get, 16, 512, 1>, many_blocks},
      {"wave_put", wave_put, {7408}, kWaveMessages},
      {"device_p", p, {8}},
      {"device_fetch_add", fetch_add, {8}},
      {"device_ping_pong", ping_pong, {8}},
      {"device_barrier", barrier<false>, {0}},
      {"wg_barrier", barrier<true>, {0}},
      {"wg_sum", sum, {KiB}},
      {"wg_alltoall", alltoall, {KiB}, Case::kPerPe},
  };
}

} // namespace device_cases
