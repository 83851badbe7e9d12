// Runs generated functions on the GPU and on the CPU, and compares what they put.
#pragma once

#include "operations.hpp"

constexpr int BLOCKS = 24, THREADS = 56, ALL = BLOCKS * THREADS;

// The elements of each kind: integers of four sizes, and then floats of three.
constexpr int KINDS = 7, FIRST_FLOAT = 4, WORDS = 3;
constexpr int ELEMENT_BITS[KINDS] = {8, 16, 32, 64, 16, 32, 64};
constexpr int FRACTION_BITS[KINDS] = {0, 0, 0, 0, 10, 23, 52};

struct Inputs {
  u64 words[KINDS][WORDS];

  template <class T> BOTH T get(int kind, int word) const {
    T value;
    __builtin_memcpy(&value, &words[kind][word], sizeof value);
    return value;
  }
};

// Where each result was put, and its kind.
struct Origin {
  int line, kind;
};
inline Origin origins[RESULTS];

template <class T> BOTH void put(u64 *out, int n, int kind, T value, int line = __builtin_LINE()) {
  __builtin_memcpy(&out[n], &value, sizeof value);
#ifndef __HIP_DEVICE_COMPILE__
  origins[n] = {line, kind};
#endif
}

// Eight items of the thread's own, which on the GPU are in LDS.
template <class T> BOTH T *on_chip() {
#ifdef __HIP_DEVICE_COMPILE__
  __attribute__((shared)) u64 items[THREADS][8];
  return (T *)items[__builtin_amdgcn_workitem_id_x()];
#else
  static T items[8];
  return items;
#endif
}

// `same` is the same in all threads of a block, and so is read into scalar registers.
using Function = void(const Inputs &own, const Inputs &same, u64 *out);

template <Function F>
__attribute__((global)) void kernel(const Inputs *__restrict inputs, u64 *__restrict out) {
  const int block = __builtin_amdgcn_workgroup_id_x();
  const int thread = block * THREADS + __builtin_amdgcn_workitem_id_x();
  F(inputs[thread], inputs[block], out + thread * RESULTS);
}

inline u64 ones_below(int count) { return count == 64 ? ~0ull : (1ull << count) - 1; }
inline u64 any_bits() { return u64(mrand48()) << 32 ^ u32(mrand48()); }
inline int below(int end) { return lrand48() % end; }

// Mostly at an edge, where mistakes are.
inline u64 any_integer(int bits) {
  const u64 power = 1ull << below(bits), sign = 1ull << (bits - 1), near = below(5) - 2;
  const u64 choices[] = {near, sign + near, power + near, -power, any_bits() % power, any_bits()};
  return choices[lesser(below(7), 5)] & ones_below(bits);
}

inline u64 any_float(int bits, int fraction_bits) {
  const u64 top = ones_below(bits - 1 - fraction_bits), bias = top / 2;
  const u64 exponents[] = {0, 1, top, top - 1, any_bits() & top, bias + below(66) % bias};
  const u64 exponent = below(2) ? exponents[below(6)] : bias + below(8) - 3;
  u64 fraction = below(4) ? any_integer(fraction_bits) : 0;
  // What becomes of a signalling NaN is up to the compiler.
  if (exponent == top && fraction != 0)
    fraction |= 1ull << (fraction_bits - 1);
  return u64(below(2)) << (bits - 1) | exponent << fraction_bits | fraction;
}

inline void fill(Inputs &inputs) {
  inputs = {};
  for (int kind = 0; kind < KINDS; kind++)
    for (u64 &word : inputs.words[kind])
      for (int bits = ELEMENT_BITS[kind], at = 0; at < 64; at += bits)
        word |= (kind < FIRST_FLOAT ? any_integer(bits) : any_float(bits, FRACTION_BITS[kind]))
                << at;
}

// Makes all NaNs alike.
inline u64 comparable(u64 word, int kind) {
  const int bits = ELEMENT_BITS[kind];
  const u64 size = ones_below(bits - 1), infinity = size & ~ones_below(FRACTION_BITS[kind]);
  for (int at = 0; kind >= FIRST_FLOAT && at < 64; at += bits)
    if ((word >> at & size) > infinity)
      word |= ones_below(bits) << at;
  return word;
}

inline void show(const char *name, const Inputs &inputs) {
  fprintf(stderr, "%s:", name);
  for (int kind = 0; kind < KINDS; kind++)
    for (int word = 0; word < WORDS; word++)
      fprintf(stderr, " (%d, %d) %llx", kind, word, inputs.words[kind][word]);
  fprintf(stderr, "\n");
}

template <Function F> void compare(const char *name, const char *file = __builtin_FILE()) {
  Inputs *inputs;
  u64 *results;
  must(hipHostMalloc((void **)&inputs, ALL * sizeof *inputs, 0));
  must(hipHostMalloc((void **)&results, ALL * RESULTS * sizeof *results, 0));
  for (int thread = 0; thread < ALL; thread++)
    fill(inputs[thread]);
  __builtin_memset(results, 0, ALL * RESULTS * sizeof *results);
  kernel<F><<<BLOCKS, THREADS>>>(inputs, results);
  must(hipGetLastError());
  must(hipDeviceSynchronize());

  for (int thread = 0; thread < ALL; thread++) {
    u64 expected[RESULTS] = {}, *got = results + thread * RESULTS;
    F(inputs[thread], inputs[thread / THREADS], expected);
    for (int n = 0; n < RESULTS; n++) {
      if (comparable(got[n], origins[n].kind) == comparable(expected[n], origins[n].kind))
        continue;
      fprintf(stderr, "%s:%d: seed %llu, %s, thread %d: v%d is %llx on the GPU, %llx on the CPU\n",
              file, origins[n].line, SEED, name, thread, n, got[n], expected[n]);
      show("own", inputs[thread]);
      show("same", inputs[thread / THREADS]);
      exit(1);
    }
  }
  must(hipHostFree(inputs));
  must(hipHostFree(results));
}
