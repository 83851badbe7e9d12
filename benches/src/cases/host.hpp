// The cases whose calls the host makes and completes.
#pragma once

#include "../case.hpp"

namespace host_cases {

inline void barrier(Harness &h, size_t) {
  const auto call = [](uint64_t) { shmem::host_barrier(); };
  h.measure("blocking", call);
  h.expect_barrier(call);
}

inline void put(Harness &h, size_t bytes) {
  const auto measure = [&](const char *variant, auto call) {
    measure_origin(h, variant, [&](uint64_t) {
      call();
      shmem::host_quiet();
    });
    if (h.me == kTarget)
      expect_source_of(h, kOrigin, bytes);
  };
  measure("blocking", [&] { shmem::host_put(h.dest, h.source, bytes, kTarget); });
  measure("nbi", [&] { shmem::host_put_nbi(h.dest, h.source, bytes, kTarget); });
#ifndef BENCH_GPU
  measure_put_floor(h, bytes);
#endif
}

#ifdef BENCH_GPU

inline std::vector<Case> all() { return {{"host_barrier", barrier}, {"host_put", put, {8}}}; }

#else

inline void get(Harness &h, size_t bytes) {
  measure_origin(h, "blocking",
                 [&](uint64_t) { shmem::host_get(h.dest, h.source, bytes, kTarget); });
  if (h.me == kOrigin)
    expect_source_of(h, kTarget, bytes);
  measure_get_floor(h, bytes);
}

template <class Add> void measure_fetch_add(Harness &h, const char *variant, Add add) {
  measure_origin(h, variant, [&](uint64_t n) { h.verify(add() == n - 1, "wrong old value"); });
  if (h.me == kTarget)
    h.expect_one_signal_per_call();
}

inline void fetch_add(Harness &h, size_t) {
  measure_fetch_add(h, "blocking", [&] { return shmem::host_fetch_add(h.signal, 1, kTarget); });
#ifdef BENCH_OURS
  if (kOverNetwork)
    return;
  uint64_t *const word = static_cast<uint64_t *>(shmem::address_on(h.signal, kTarget));
  measure_fetch_add(h, kFloor, [&] { return __atomic_fetch_add(word, 1, __ATOMIC_SEQ_CST); });
#endif
}

// One call is a round trip of one word, which is both the message and its flag.
template <class Send, class Wait>
void measure_ping_pong(Harness &h, const char *variant, Send send, Wait wait) {
  h.measure(variant, [&](uint64_t n) {
    if (h.me == kOrigin) {
      send(n);
      wait(n);
    } else if (h.me == kTarget) {
      wait(n);
      send(n);
    }
  });
  if (h.me == kOrigin || h.me == kTarget)
    h.expect_one_signal_per_call();
}

inline void ping_pong(Harness &h, size_t) {
  const int other = h.me == kOrigin ? kTarget : kOrigin;
  measure_ping_pong(
      h, "blocking", [&](uint64_t n) { shmem::host_set(h.signal, n, other); },
      [&](uint64_t n) { shmem::host_wait_at_least(h.signal, n); });
#ifdef BENCH_OURS
  uint64_t *const word = static_cast<uint64_t *>(shmem::address_on(h.signal, other));
  measure_ping_pong(
      h, kFloor, [&](uint64_t n) { __atomic_store_n(word, n, __ATOMIC_SEQ_CST); },
      [&](uint64_t n) {
        while (__atomic_load_n(h.signal, __ATOMIC_ACQUIRE) < n)
          __builtin_ia32_pause();
      });
#endif
}

inline void sum(Harness &h, size_t bytes) {
  const size_t count = bytes / sizeof(float);
  h.measure("blocking", [&](uint64_t) { shmem::host_sum(h.dest, h.source, count); });
  expect_sum(h, count);
}

inline std::vector<Case> all() {
  const Sizes sizes = {8, 64, 512, 4 * KiB, 64 * KiB, MiB, 16 * MiB};
  return {
      {"host_put", put, sizes},           {"host_get", get, sizes},
      {"host_fetch_add", fetch_add, {8}}, {"host_ping_pong", ping_pong, {8}},
      {"host_barrier", barrier},          {"host_sum", sum, sizes},
  };
}

#endif

} // namespace host_cases
