// What random kernels are made of. With -fwrapv, each is defined for all operands, and none lets
// a NaN's sign or payload, or the choice between two zeros, reach a number.
#pragma once

#include <type_traits>

#include "common.hpp"

template <class T> constexpr int width = 8 * sizeof(T);
template <class T> constexpr bool is_signed = T(-1) < 0;
template <class T> constexpr u64 all_ones = ~0ull >> (64 - width<T>);
template <class T> constexpr T most = all_ones<T> >> is_signed<T>;
template <class T> constexpr T least = ~most<T>;
template <class T> using Unsigned = std::make_unsigned_t<T>;

template <class T> BOTH T lesser(T a, T b) { return a < b ? a : b; }
template <class T> BOTH T greater(T a, T b) { return a > b ? a : b; }
template <class T> BOTH T median(T a, T b, T c) {
  return greater(lesser(a, b), lesser(greater(a, b), c));
}
template <class T> BOTH T distance(T a, T b) { return greater(a, b) - lesser(a, b); }
template <class T> BOTH T magnitude(T a) { return a < 0 ? -a : a; }
template <class T> BOTH T blend(T mask, T a, T b) { return (mask & a) | (~mask & b); }

template <class T> BOTH bool divides(T a, T b) {
  return b != 0 && !(is_signed<T> && a == least<T> && b == T(-1));
}
template <class T> BOTH T quotient(T a, T b) { return divides(a, b) ? a / b : a; }
template <class T> BOTH T rest(T a, T b) { return divides(a, b) ? a % b : a; }
template <class T> BOTH T high_product(T a, T b) {
  return (unsigned __int128)a * (unsigned __int128)b >> width<T>;
}

template <class T> BOTH T rotated(T a, u32 by) {
  const Unsigned<T> bits = a;
  return bits << (by % width<T>) | bits >> (-by % width<T>);
}
template <class T> BOTH T funnel(T high, T low, u32 by) {
  by %= width<T>;
  return by ? Unsigned<T>(high) << (width<T> - by) | Unsigned<T>(low) >> by : low;
}
template <class T> BOTH T low_ones(u32 count) { return (Unsigned<T>(1) << count % width<T>)-1; }
template <class T> BOTH T ones(T a) { return __builtin_popcountll(Unsigned<T>(a)); }
template <class T> BOTH T leading(T a, T none) {
  if (a == 0)
    return none;
  return sizeof(T) == 8 ? __builtin_clzll(a) : __builtin_clz(Unsigned<T>(a));
}
template <class T> BOTH T trailing(T a, T none) {
  if (a == 0)
    return none;
  return sizeof(T) == 8 ? __builtin_ctzll(a) : __builtin_ctz(a);
}
template <class T> BOTH T reversed(T a) {
  return __builtin_bitreverse64(Unsigned<T>(a)) >> (64 - width<T>);
}
template <class T> BOTH T swapped(T a) {
  return __builtin_bswap64(Unsigned<T>(a)) >> (64 - width<T>);
}
template <class T> BOTH bool sum_overflows(T a, T b) { return __builtin_add_overflow(a, b, &a); }
template <class T> BOTH bool difference_overflows(T a, T b) {
  return __builtin_sub_overflow(a, b, &a);
}
template <class T> BOTH bool product_overflows(T a, T b) {
  return __builtin_mul_overflow(a, b, &a);
}

template <class T, class F> BOTH T truncated(F a) {
  // 2 to the power of the width, which a double holds exactly.
  constexpr f64 end = 2.0 * (most<T> / 2 + 1);
  return f64(a) >= f64(least<T>) && f64(a) < end ? T(a) : T(1);
}
template <class F> BOTH F number(F a) { return a == a ? a : F(1); }
template <class T, class F> BOTH T bits_of(F a) { return __builtin_bit_cast(T, number(a)); }
template <class F, class T> BOTH F with_bits(T a) { return number(__builtin_bit_cast(F, a)); }

template <class F> BOTH F fused(F a, F b, F c) { return __builtin_elementwise_fma(a, b, c); }
// A CPU would round through a float, and so twice.
__attribute__((host)) inline f16 half_fused(f16 a, f16 b, f16 c) { return fused<f64>(a, b, c); }
__attribute__((device)) inline f16 half_fused(f16 a, f16 b, f16 c) { return fused(a, b, c); }
__attribute__((host)) inline f16x2 half_fused(f16x2 a, f16x2 b, f16x2 c) {
  return {half_fused(a.x, b.x, c.x), half_fused(a.y, b.y, c.y)};
}
__attribute__((device)) inline f16x2 half_fused(f16x2 a, f16x2 b, f16x2 c) {
  return fused(a, b, c);
}

// Either zero may come of these two, so their users add 0.
template <class F> BOTH F fmin_(F a, F b) { return __builtin_elementwise_min(a, b); }
template <class F> BOTH F fmax_(F a, F b) { return __builtin_elementwise_max(a, b); }

__attribute__((host)) inline f16 scaled(f16 a, i8 by) { return __builtin_ldexp(a, by); }
__attribute__((device)) inline f16 scaled(f16 a, i8 by) { return __builtin_ldexpf16(a, by); }
BOTH inline f32 scaled(f32 a, i8 by) { return __builtin_ldexpf(a, by); }
BOTH inline f64 scaled(f64 a, i8 by) { return __builtin_ldexp(a, by); }
template <class F> BOTH F fraction(F a, int *exponent) {
  return sizeof(F) == 8 ? __builtin_frexp(a, exponent) : __builtin_frexpf(a, exponent);
}
template <class F> BOTH F fraction(F a) {
  int exponent;
  return fraction(a, &exponent);
}
template <class F> BOTH int exponent(F a) {
  int exponent;
  fraction(a, &exponent);
  return __builtin_isfinite(a) ? exponent : 0;
}
