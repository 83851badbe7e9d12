// What all programs here use. It needs no device library, so that they can compile quickly.
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include <hip/hip_runtime_api.h>

#define BOTH __attribute__((host, device))

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using f16 = _Float16;
using f32 = float;
using f64 = double;

template <class T, int N> using Vector = T __attribute__((ext_vector_type(N)));
using u8x4 = Vector<u8, 4>;
using i8x4 = Vector<i8, 4>;
using u16x2 = Vector<u16, 2>;
using i16x2 = Vector<i16, 2>;
using u16x4 = Vector<u16, 4>;
using i32x2 = Vector<i32, 2>;
using f16x2 = Vector<f16, 2>;
using f32x2 = Vector<f32, 2>;

inline void must(hipError_t status) {
  if (status != hipSuccess) {
    fprintf(stderr, "%s\n", hipGetErrorString(status));
    exit(2);
  }
}
