// Every atomic, on global memory, on LDS and through flat pointers, with and without its result.
#pragma once

#include "each_thread.hpp"

// Often equal, so that a compare-and-swap goes both ways.
template <class T> BOTH T operand(int t, int n) {
  const i64 bits = t % 2 ? i64(word(t, n) % 4) - 1 : i64(word(t, n)) << 32 | word(t, n + 4);
  if constexpr (std::is_floating_point_v<T>)
    return T(i32(bits)) / 8;
  else
    return T(bits);
}

constexpr int PLACES = 3;
template <class T> struct Trace {
  T returned[PLACES], after_one[PLACES], after_two[PLACES];
};

template <class T> u64 raw(T value) {
  u64 bits = 0;
  memcpy(&bits, &value, sizeof value);
  return bits;
}

template <class T, class Gpu, class Cpu> void atomic(const char *what, Gpu gpu, Cpu cpu) {
  T *global;
  must(hipMalloc(&global, THREADS * sizeof(T)));
  const auto traces = on_gpu<Trace<T>>([=] __device__(int t) {
    __shared__ T shared[THREADS];
    Trace<T> trace;
    const auto at = [&](int place, T *p) __attribute__((always_inline)) {
      *(volatile T *)p = operand<T>(t, 0);
      trace.returned[place] = gpu(p, operand<T>(t, 1), operand<T>(t, 2));
      trace.after_one[place] = *(volatile T *)p;
      gpu(p, operand<T>(t, 3), operand<T>(t, 1));
      trace.after_two[place] = *(volatile T *)p;
    };
    at(0, global + t);
    at(1, shared + t);
    at(2, t % 3 ? global + t : shared + t);
    return trace;
  });
  must(hipFree(global));
  for (int t = 0; t < THREADS; t++) {
    const T first = operand<T>(t, 0), second = cpu(first, operand<T>(t, 1), operand<T>(t, 2));
    const T third = cpu(second, operand<T>(t, 3), operand<T>(t, 1));
    for (int place = 0; place < PLACES; place++)
      if (!agree(what, t, raw(traces[t].returned[place]), raw(first)) ||
          !agree(what, t, raw(traces[t].after_one[place]), raw(second)) ||
          !agree(what, t, raw(traces[t].after_two[place]), raw(third)))
        return;
  }
}

// The call on the pointer `p`, and what must become of `old`. The operands are `x` and `y`.
#define ATOMIC(T, gpu, cpu)                                                                        \
  atomic<T>(                                                                                       \
      #gpu, [] __device__(T * p, T x, T y) -> T { return gpu; },                                   \
      [](T old, T x, T y) -> T { return cpu; })
#define FETCH(name) __hip_atomic_fetch_##name(p, x, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)

template <class T> void ordered_atomics() {
  ATOMIC(T, FETCH(min), std::min(old, x));
  ATOMIC(T, FETCH(max), std::max(old, x));
}

template <class T> void unsigned_atomics() {
  ordered_atomics<T>();
  ordered_atomics<std::make_signed_t<T>>();
  ATOMIC(T, atomicAdd(p, x), old + x);
  ATOMIC(T, __atomic_fetch_sub(p, x, __ATOMIC_SEQ_CST), old - x);
  ATOMIC(T, atomicAnd(p, x), old & x);
  ATOMIC(T, atomicOr(p, x), old | x);
  ATOMIC(T, atomicXor(p, x), old ^ x);
  ATOMIC(T, atomicExch(p, x), x);
  ATOMIC(T, atomicCAS(p, x, y), old == x ? y : old);
}

// Small whole numbers, whose sums are exact.
BOTH inline f16x2 halves(u32 bits) { return {f16(bits & 63), f16(bits >> 8 & 63)}; }

inline void contended_atomics() {
  u32 sum = 0;
  for (int t = 0; t < THREADS; t++)
    sum += word(t);
  u32 *global;
  must(hipMalloc(&global, sizeof *global));
  must(hipMemset(global, 0, sizeof *global));
  const auto add_up = [=] __device__(int t) {
    __shared__ u32 shared;
    shared = 0;
    __syncthreads();
    atomicAdd(&shared, word(t));
    atomicAdd(global, word(t));
    __threadfence();
    __syncthreads();
    return u64(shared) << 32 | atomicOr(global, 0);
  };
  COMPARE(add_up(t), u64(sum) << 32 | sum);

  must(hipMemset(global, 0, sizeof *global));
  const auto add_halves = [=] __device__(int t) {
    if (t < 8)
      __builtin_amdgcn_global_atomic_fadd_v2f16((f16x2 *)global, halves(word(t)));
    __threadfence();
    __syncthreads();
    return atomicOr(global, 0);
  };
  f16x2 sums = {};
  for (int t = 0; t < 8; t++)
    sums += halves(word(t));
  COMPARE(add_halves(t), raw(sums));
  must(hipFree(global));
}

inline void atomics() {
  unsigned_atomics<u32>();
  unsigned_atomics<u64>();
  ordered_atomics<f32>();
  ATOMIC(u32, atomicInc(p, x), old >= x ? 0 : old + 1);
  ATOMIC(u32, atomicDec(p, x), old == 0 || old > x ? x : old - 1);
  ATOMIC(uint64_t, __builtin_amdgcn_atomic_inc64(p, x, __ATOMIC_RELAXED, ""),
         old >= x ? 0 : old + 1);
  ATOMIC(uint64_t, __builtin_amdgcn_atomic_dec64(p, x, __ATOMIC_RELAXED, ""),
         old == 0 || old > x ? x : old - 1);
  ATOMIC(u16, FETCH(add), old + x);
  ATOMIC(f32, unsafeAtomicAdd(p, x), old + x);
  ATOMIC(f64, unsafeAtomicAdd(p, x), old + x);
  ATOMIC(f64, unsafeAtomicMin(p, x), std::min(old, x));
  ATOMIC(f64, unsafeAtomicMax(p, x), std::max(old, x));
  contended_atomics();
}
