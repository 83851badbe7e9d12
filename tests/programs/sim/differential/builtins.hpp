// Arithmetic that comes only of a builtin or of assembly.
#pragma once

#include <algorithm>

#include "each_thread.hpp"

#include <hip/hip_fp8.h>

inline i64 item(u32 bits, int width, int n, bool is_signed) {
  const i64 value = bits >> width * n & ((1 << width) - 1);
  return is_signed && value >> (width - 1) ? value - (1 << width) : value;
}

// The sum of `f` of the items of a thread's first two words.
template <class F> i64 sum_of(int t, int width, bool is_signed, F f) {
  i64 sum = 0;
  for (int n = 0; n < 32 / width; n++)
    sum += f(item(word(t), width, n, is_signed), item(word(t, 1), width, n, is_signed));
  return sum;
}

template <class T> BOTH T as(u32 bits) { return __builtin_bit_cast(T, bits); }
BOTH inline u32 bits(f32 value) { return __builtin_bit_cast(u32, value); }

inline void dot_products() {
  const auto dot = [](int t, int width, bool is_signed) {
    const i64 addend = is_signed ? i64(i32(word(t, 2))) : word(t, 2);
    return addend + sum_of(t, width, is_signed, [](i64 a, i64 b) { return a * b; });
  };
#define DOT(name, T, clamp)                                                                        \
  __builtin_amdgcn_##name(as<T>(word(t)), as<T>(word(t, 1)), word(t, 2), clamp)
  COMPARE(DOT(sdot2, i16x2, false), i32(dot(t, 16, true)));
  COMPARE(DOT(sdot4, i32, false), i32(dot(t, 8, true)));
  COMPARE(DOT(sdot8, i32, false), i32(dot(t, 4, true)));
  COMPARE(DOT(udot2, u16x2, false), u32(dot(t, 16, false)));
  COMPARE(DOT(udot4, u32, false), u32(dot(t, 8, false)));
  COMPARE(DOT(udot8, u32, false), u32(dot(t, 4, false)));
  COMPARE(DOT(sdot2, i16x2, true), std::clamp<i64>(dot(t, 16, true), INT_MIN, INT_MAX));
  COMPARE(DOT(udot2, u16x2, true), std::min<i64>(dot(t, 16, false), UINT_MAX));
  const auto pair = [](int t, int n) { return f16x2{f16(i8(word(t, n))), f16(t - n)}; };
  COMPARE(bits(__builtin_amdgcn_fdot2(pair(t, 0), pair(t, 1), t, false)),
          bits(i8(word(t)) * i8(word(t, 1)) + t * (t - 1) + t));
}

inline void on_bytes() {
  const auto apart = [](i64 a, i64 b) { return std::abs(a - b); };
  COMPARE(__builtin_amdgcn_sad_u8(word(t), word(t, 1), t), t + sum_of(t, 8, false, apart));
  COMPARE(__builtin_amdgcn_sad_hi_u8(word(t), word(t, 1), t),
          t + (sum_of(t, 8, false, apart) << 16));
  COMPARE(__builtin_amdgcn_sad_u16(word(t), word(t, 1), t), t + sum_of(t, 16, false, apart));
  COMPARE(__builtin_amdgcn_msad_u8(word(t), word(t, 1), t),
          t + sum_of(t, 8, false, [=](i64 a, i64 b) { return b ? apart(a, b) : 0; }));
  COMPARE(__builtin_amdgcn_lerp(word(t), word(t, 1), word(t, 2)) >> 24,
          ((word(t) >> 24) + (word(t, 1) >> 24) + (word(t, 2) >> 24) % 2) / 2);
  COMPARE(__builtin_amdgcn_alignbyte(word(t), word(t, 1), t),
          u32((u64(word(t)) << 32 | word(t, 1)) >> t % 4 * 8));
  const auto picked = [](int t) -> u8 {
    const u64 bytes = u64(word(t)) << 32 | word(t, 1);
    const int n = t % 16;
    return n < 8 ? bytes >> 8 * n : n < 12 ? -(bytes >> (16 * (n - 8) + 15) & 1) : -(n > 12);
  };
  COMPARE(__builtin_amdgcn_perm(word(t), word(t, 1), 0x0c0c0c00 + t % 16), picked(t));
}

// The instruction, on a thread's first words.
#define VECTOR(code)                                                                               \
  ({                                                                                               \
    u32 result = word(t, 2);                                                                       \
    asm(code : "+v"(result) : "v"(word(t)), "v"(word(t, 1)));                                      \
    result;                                                                                        \
  })

// Which parts of its registers an instruction reads, and what it leaves of its destination.
inline void on_parts() {
  const auto part = [](int t, int n, int at, int width) {
    return item(word(t, n), width, at, true);
  };
  COMPARE(VECTOR("v_mad_i32_i16 %0, %1, %2, %0 op_sel:[1,0,0,0]"),
          u32(part(t, 0, 1, 16) * part(t, 1, 0, 16) + word(t, 2)));
  COMPARE(VECTOR("v_mad_u16 %0, %1, %2, %0 op_sel:[0,1,0,1]"),
          (word(t) * (word(t, 1) >> 16) + word(t, 2)) << 16 | u16(word(t, 2)));
  COMPARE(VECTOR("v_sub_u32_sdwa %0, sext(%1), %2 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT "
                 "src0_sel:BYTE_3 src1_sel:WORD_1"),
          u32(i8(part(t, 0, 3, 8) - part(t, 1, 1, 16))) << 8);
  COMPARE(VECTOR("v_mov_b32_sdwa %0, %1 dst_sel:BYTE_2 dst_unused:UNUSED_PRESERVE src0_sel:BYTE_0"),
          (word(t, 2) & 0xff00ffff) | u8(word(t)) << 16);
  COMPARE(VECTOR("v_sat_pk_u8_i16 %0, %1") % 0x10000,
          std::clamp<i64>(part(t, 0, 0, 16), 0, 255) | std::clamp<i64>(part(t, 0, 1, 16), 0, 255)
                                                           << 8);
  COMPARE(__builtin_bit_cast(u32, __builtin_amdgcn_cvt_pk_i16(t * 300, t * -300)),
          u32(std::max(t * -300, -32768)) << 16 | std::min(t * 300, 32767));
  // From 2048, halves are 2 apart.
  COMPARE(__builtin_bit_cast(u32, __builtin_amdgcn_cvt_pkrtz(2048 + t, -1e6f)),
          0xfbff0000 | __builtin_bit_cast(u16, f16(2048 + t / 2 * 2)));
}

// The instruction on three pairs of halves. They are small and whole, so that nothing is rounded.
#define HALVES(code)                                                                               \
  ({                                                                                               \
    u32 result = __builtin_bit_cast(u32, pair(t, 2));                                              \
    asm(code : "+v"(result) : "v"(pair(t, 0)), "v"(pair(t, 1)));                                   \
    result;                                                                                        \
  })

// Compilers seldom treat the two halves differently.
inline void on_halves() {
  const auto pair = [](int t, int n) { return f16x2{f16(word(t, n) % 31), f16(word(t, n) % 29)}; };
  const auto both = [](f16 low, f16 high) { return __builtin_bit_cast(u32, f16x2{low, high}); };
  const auto x = [=](int t, int n) { return f32(pair(t, n).x); };
  const auto y = [=](int t, int n) { return f32(pair(t, n).y); };
  COMPARE(HALVES("v_pk_add_f16 %0, %1, %2 op_sel:[1,0] op_sel_hi:[0,1] neg_lo:[1,0] neg_hi:[0,1]"),
          both(x(t, 1) - y(t, 0), x(t, 0) - y(t, 1)));
  COMPARE(HALVES("v_pk_fmac_f16 %0, %1, %2"),
          both(x(t, 0) * x(t, 1) + x(t, 2), y(t, 0) * y(t, 1) + y(t, 2)));
  COMPARE(HALVES("v_fma_mixhi_f16 %0, -%1, %2, %0 op_sel:[1,0,0] op_sel_hi:[1,1,1]"),
          both(x(t, 2), x(t, 2) - y(t, 0) * x(t, 1)));
  COMPARE(HALVES("v_dot2_f32_f16 %0, %1, %2, 1.0 neg_hi:[1,0,0]"),
          bits(x(t, 0) * x(t, 1) - y(t, 0) * y(t, 1) + 1));
}

// Against the software in HIP's header. gfx90a has only that, and so agrees trivially.
template <__hip_fp8_interpretation_t Kind> void float8() {
  const auto widened = [](u8 byte) {
    return Kind == __HIP_E4M3_FNUZ ? f32(__builtin_bit_cast(__hip_fp8_e4m3_fnuz, byte))
                                   : f32(__builtin_bit_cast(__hip_fp8_e5m2_fnuz, byte));
  };
  const auto widen = [=](int t) { return widened(t) == widened(t) ? bits(widened(t)) : 1; };
  COMPARE(widen(t), widen(t));
  const auto widen_pair = [=](int t) {
    using Pair =
        std::conditional_t<Kind == __HIP_E4M3_FNUZ, __hip_fp8x2_e4m3_fnuz, __hip_fp8x2_e5m2_fnuz>;
    const float2 pair = __builtin_bit_cast(Pair, u16(word(t) | 0x101));
    return u64(bits(pair.x)) << 32 | bits(pair.y);
  };
  COMPARE(widen_pair(t), widen_pair(t));
  // Every value, each quarter of the way to the next, and one that is far too large. Just above
  // the largest, the software gives a NaN without rounding first.
  for (int quarters = 0; quarters < 4; quarters++) {
    const auto narrow = [=](int t) {
      const f32 next = t % 128 == 127 ? 5 * widened(t) : widened(t + 1);
      const f32 value = t == 128 ? -0.0f : widened(t) + (next - widened(t)) * quarters / 4;
      return __hip_cvt_float_to_fp8(value, __HIP_SATFINITE, Kind) << 16 |
             __hip_cvt_float2_to_fp8x2({value, value / -2}, __HIP_NOSAT, Kind);
    };
    COMPARE(narrow(t), narrow(t));
  }
}

// A scalar instruction, on a word that is the same in a wave.
#define SCALAR(T, code)                                                                            \
  ({                                                                                               \
    T result;                                                                                      \
    asm(code " %0, %1" : "=s"(result) : "s"(__builtin_amdgcn_readfirstlane(sparse(t))) : "scc");   \
    result;                                                                                        \
  })

inline void on_masks() {
  const auto sparse = [](int t) { return word(t / LANES) & word(t / LANES, 1); };
  // Each group of `from` bits becomes `to` ones if it is not 0.
  const auto spread = [=](int t, int from, int to) {
    u64 all = 0;
    for (int n = 0; n < 32 / from; n++)
      all |= u64(item(sparse(t), from, n, false) ? (1 << to) - 1 : 0) << to * n;
    return all;
  };
  COMPARE(SCALAR(u32, "s_wqm_b32"), spread(t, 4, 4));
  COMPARE(SCALAR(u32, "s_quadmask_b32"), spread(t, 4, 1));
  COMPARE(SCALAR(u64, "s_bitreplicate_b64_b32"), spread(t, 1, 2));
}

inline void builtins() {
  dot_products();
  on_bytes();
  on_parts();
  on_halves();
  on_masks();
  float8<__HIP_E4M3_FNUZ>();
  float8<__HIP_E5M2_FNUZ>();
  // These have no denormals even in a kernel that does.
  COMPARE(bits(__builtin_amdgcn_exp2f(-t)), t > 126 ? 0 : bits(ldexpf(1, -t)));
  COMPARE(bits(__builtin_amdgcn_rcpf(as<f32>(t << 8))), bits(INFINITY));
}
