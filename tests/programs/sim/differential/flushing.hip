// With -fgpu-flush-denormals-to-zero, a float's denormals count as 0, and a double's do not.
#include "common.hpp"

constexpr f32 SMALLEST = 0x1p-126f, DENORMAL = 0x1p-130f;

struct Case {
  f32 a, b;
  f32 sum, product, quotient, packed, is_less, wide;
};

static __attribute__((global)) void kernel(Case *cases) {
  Case &it = cases[__builtin_amdgcn_workitem_id_x()];
  const f32x2 pair = f32x2{it.a, it.b} * f32x2{it.b, it.b};
  it.sum = it.a + it.b;
  it.product = it.b * it.a * 0x1p20f;
  it.quotient = it.a / it.b;
  it.packed = pair.x + pair.y;
  it.is_less = it.a < it.b;
  it.wide = it.b * 0x1p-1070 != 0;
}

static f32 flushed(f32 value) {
  return __builtin_fabsf(value) < SMALLEST ? __builtin_copysignf(0, value) : value;
}

int main() {
  // No quotient is a NaN, whose bits would differ.
  const f32 firsts[] = {DENORMAL, -DENORMAL, SMALLEST, -1.5f * SMALLEST, 3, 0x1p100f};
  const f32 seconds[] = {SMALLEST, 0.25f, -7, 0x1p30f};
  Case *cases;
  must(hipHostMalloc((void **)&cases, 64 * sizeof *cases, 0));
  int count = 0;
  for (f32 a : firsts)
    for (f32 b : seconds)
      cases[count++] = {a, b};
  cases[count++] = {1, DENORMAL};
  cases[count++] = {SMALLEST, -DENORMAL};
  kernel<<<1, count>>>(cases);
  must(hipDeviceSynchronize());

  for (const Case *it = cases; it < cases + count; it++) {
    const f32 a = flushed(it->a), b = flushed(it->b), product = flushed(a * b);
    const Case expected = {it->a,          it->b,
                           flushed(a + b), product * 0x1p20f,
                           flushed(a / b), flushed(product + flushed(b * b)),
                           f32(a < b),     f32(b * 0x1p-1070 != 0)};
    if (__builtin_memcmp(it, &expected, sizeof expected) == 0)
      continue;
    for (const Case &c : {*it, expected})
      fprintf(stderr, "%a and %a give %a %a %a %a %a %a\n", c.a, c.b, c.sum, c.product, c.quotient,
              c.packed, c.is_less, c.wide);
    return 1;
  }
  puts("all agree");
}
