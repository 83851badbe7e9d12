// HIP's math library, against the CPU's in long double.
#pragma once

#include <cmath>
#include <limits>

#include "each_thread.hpp"

// In units of the last place.
constexpr long double TOLERANCE = 4;

template <class T> struct Sample {
  T x, value;
};

// The sizes of the arguments are spread over the powers of two from `least` to `most`.
template <class T, class Gpu, class Cpu>
void function(const char *name, int least, int most, Gpu gpu, Cpu cpu) {
  const auto samples = on_gpu<Sample<T>>([=] __device__(int t) {
    const T size = ldexp(T(1 + word(t) / 0x1p32), least + int(word(t, 1) % (most - least)));
    const T x = t % 4 ? size : -size;
    return Sample<T>{x, gpu(x)};
  });
  for (const auto [x, value] : samples) {
    using Limits = std::numeric_limits<T>;
    const long double exact = cpu(x);
    const int exponent = std::max(std::ilogb(exact), Limits::min_exponent - 1);
    const long double ulp = std::isfinite(exact) ? ldexpl(Limits::epsilon(), exponent) : 0;
    if (value == T(exact) || (std::isnan(value) && std::isnan(exact)) ||
        fabsl(value - exact) <= TOLERANCE * ulp)
      continue;
    fprintf(stderr, "%s of %zu bytes at %a: %a on the GPU, %La on the CPU\n", name, sizeof x, x,
            value, exact);
    mismatches++;
    return;
  }
}

#define FUNCTION(call, least, most)                                                                \
  function<T>(                                                                                     \
      #call, least, most, [] __device__(T x) -> T { return std::call; },                           \
      [](long double x) { return std::call; })

template <class T> void functions() {
  constexpr int MOST = std::numeric_limits<T>::max_exponent - 1, LEAST = -MOST - 20;
  FUNCTION(sin(x), -8, 8);
  FUNCTION(sin(x), 8, MOST);
  FUNCTION(cos(x), -8, 70);
  FUNCTION(tan(x), -8, 70);
  FUNCTION(asin(x), -8, 1);
  FUNCTION(atan2(x, x - x + 3), -20, 20);
  FUNCTION(exp(x), -8, 11);
  FUNCTION(exp2(x), -8, 11);
  FUNCTION(expm1(x), -30, 4);
  FUNCTION(log(x), LEAST, MOST);
  FUNCTION(log2(x), -2, 2);
  FUNCTION(log1p(x), -30, 30);
  FUNCTION(pow(x, x), -8, 8);
  FUNCTION(sqrt(x), LEAST, MOST);
  FUNCTION(cbrt(x), LEAST, MOST);
  FUNCTION(hypot(x, x - x + 3), -20, MOST);
  FUNCTION(tanh(x), -8, 6);
  FUNCTION(erf(x), -8, 3);
  FUNCTION(fmod(x, x - x + 3), -2, 90);
}

inline void math() {
  functions<f32>();
  functions<f64>();
  // The quick forms, where they are accurate.
  function<f32>("__sinf", -8, 0, [] __device__(f32 x) { return __sinf(x); }, sinl);
  function<f32>("__cosf", -8, 0, [] __device__(f32 x) { return __cosf(x); }, cosl);
  function<f32>("__expf", -8, 0, [] __device__(f32 x) { return __expf(x); }, expl);
  function<f32>(
      "rsqrtf", -140, 120, [] __device__(f32 x) { return rsqrtf(x); },
      [](long double x) { return 1 / sqrtl(x); });
}
