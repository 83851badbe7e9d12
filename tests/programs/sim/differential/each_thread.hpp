// Compares what each thread of a block works out with what the CPU expects of it.
#pragma once

#include <hip/hip_runtime.h>

#include <vector>

#include "common.hpp"

constexpr int LANES = 64, THREADS = 4 * LANES;

// The nth of a thread's arbitrary numbers.
BOTH inline u32 word(u32 thread, u32 n = 0) {
  u32 bits = (thread * 16 + n + 1) * 0x9e3779b9;
  bits = (bits ^ bits >> 15) * 0x85ebca6b;
  return bits ^ bits >> 13;
}

template <class T, class F> __global__ void each_thread(T *out, F f) {
  out[threadIdx.x] = f(int(threadIdx.x));
}

template <class T, class F> std::vector<T> on_gpu(F f) {
  std::vector<T> results(THREADS);
  T *out;
  must(hipMalloc(&out, THREADS * sizeof(T)));
  each_thread<<<1, THREADS>>>(out, f);
  must(hipGetLastError());
  must(hipMemcpy(results.data(), out, THREADS * sizeof(T), hipMemcpyDeviceToHost));
  must(hipFree(out));
  return results;
}

inline int mismatches;

inline bool agree(const char *what, int thread, u64 gpu, u64 cpu) {
  if (gpu != cpu) {
    fprintf(stderr, "%s, thread %d: %llx on the GPU, %llx on the CPU\n", what, thread, gpu, cpu);
    mismatches++;
  }
  return gpu == cpu;
}

template <class Gpu, class Cpu> void compare(const char *what, Gpu gpu, Cpu cpu) {
  const std::vector<u64> results = on_gpu<u64>(gpu);
  for (int t = 0; t < THREADS && agree(what, t, results[t], cpu(t)); t++) {
  }
}

// Two expressions of the thread `t`.
#define COMPARE(gpu, ...)                                                                          \
  compare(                                                                                         \
      #gpu, [=] __device__(int t) -> u64 { return gpu; },                                          \
      [=](int t) -> u64 { return __VA_ARGS__; })
