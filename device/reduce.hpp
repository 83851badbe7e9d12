// Elementwise reductions. The type and the operation are run-time values: the branch is uniform
// and hides behind the loads, and one loop serves all 163 typed calls.
#pragma once

#include "copy.hpp"
#include "generated/abi.h"

namespace rocshmem::detail::layout4 {

template <typename To, typename From> ROCSHMEM_DEVICE To bit_cast(From from) {
  return __builtin_bit_cast(To, from);
}

ROCSHMEM_DEVICE float bfloat_to_float(uint16_t bits) {
  return bit_cast<float>(uint32_t{bits} << 16);
}

// Rounds to nearest, ties to even.
ROCSHMEM_DEVICE uint16_t float_to_bfloat(float value) {
  const uint32_t bits = bit_cast<uint32_t>(value);
  if (value != value)
    return static_cast<uint16_t>(bits >> 16 | 0x40);
  return static_cast<uint16_t>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

// Applies `combine` to each pair of `Bits`-wide lanes.
template <typename Bits, typename Combine>
ROCSHMEM_DEVICE Vector each_lane(Vector a, Vector b, Combine combine) {
  Vector result{0, 0};
#pragma unroll
  for (uint32_t shift = 0; shift < 64; shift += 8 * sizeof(Bits)) {
    const Bits low = combine(static_cast<Bits>(a.low >> shift), static_cast<Bits>(b.low >> shift));
    const Bits high =
        combine(static_cast<Bits>(a.high >> shift), static_cast<Bits>(b.high >> shift));
    result.low |= uint64_t{low} << shift;
    result.high |= uint64_t{high} << shift;
  }
  return result;
}

// Signed sums and products have the bits of unsigned ones, and flipping the sign bit gives the
// signed order.
template <typename Bits>
ROCSHMEM_DEVICE Vector combine_integers(ReduceOp op, bool is_signed, Vector a, Vector b) {
  if (op == ReduceOp::Sum)
    return each_lane<Bits>(a, b, [](Bits x, Bits y) { return static_cast<Bits>(x + y); });
  if (op == ReduceOp::Prod)
    return each_lane<Bits>(a, b, [](Bits x, Bits y) { return static_cast<Bits>(1u * x * y); });
  const Bits sign = is_signed ? static_cast<Bits>(Bits{1} << (8 * sizeof(Bits) - 1)) : 0;
  const Bits flip = op == ReduceOp::Max ? sign : static_cast<Bits>(~sign);
  return each_lane<Bits>(a, b, [=](Bits x, Bits y) { return (y ^ flip) > (x ^ flip) ? y : x; });
}

// `widen` and `narrow` convert between the stored bits and the type that does the arithmetic.
template <typename Bits, typename Widen, typename Narrow>
ROCSHMEM_DEVICE Vector combine_floats(ReduceOp op, Vector a, Vector b, Widen widen, Narrow narrow) {
  if (op == ReduceOp::Sum)
    return each_lane<Bits>(a, b, [=](Bits x, Bits y) { return narrow(widen(x) + widen(y)); });
  if (op == ReduceOp::Prod)
    return each_lane<Bits>(a, b, [=](Bits x, Bits y) { return narrow(widen(x) * widen(y)); });
  return each_lane<Bits>(a, b, [=](Bits x, Bits y) {
    return (op == ReduceOp::Max ? widen(y) > widen(x) : widen(y) < widen(x)) ? y : x;
  });
}

ROCSHMEM_DEVICE Vector combine(Reduction reduction, Vector a, Vector b) {
  const ReduceOp op = reduction.op;
  // The commonest case goes first, since the branches below take longer than a load from the cache.
  if (op == ReduceOp::Sum && reduction.scalar == Scalar::F32)
    return each_lane<uint32_t>(a, b, [](uint32_t x, uint32_t y) {
      return bit_cast<uint32_t>(bit_cast<float>(x) + bit_cast<float>(y));
    });
  if (op == ReduceOp::And)
    return {a.low & b.low, a.high & b.high};
  if (op == ReduceOp::Or)
    return {a.low | b.low, a.high | b.high};
  if (op == ReduceOp::Xor)
    return {a.low ^ b.low, a.high ^ b.high};
  switch (const Scalar scalar = reduction.scalar) {
  case Scalar::I8:
  case Scalar::U8:
    return combine_integers<uint8_t>(op, scalar == Scalar::I8, a, b);
  case Scalar::I16:
  case Scalar::U16:
    return combine_integers<uint16_t>(op, scalar == Scalar::I16, a, b);
  case Scalar::I32:
  case Scalar::U32:
    return combine_integers<uint32_t>(op, scalar == Scalar::I32, a, b);
  case Scalar::I64:
  case Scalar::U64:
    return combine_integers<uint64_t>(op, scalar == Scalar::I64, a, b);
  case Scalar::F16:
    return combine_floats<uint16_t>(
        op, a, b, [](uint16_t x) { return half_to_float(x); },
        [](float x) { return float_to_half(x); });
  case Scalar::Bf16:
    return combine_floats<uint16_t>(
        op, a, b, [](uint16_t x) { return bfloat_to_float(x); },
        [](float x) { return float_to_bfloat(x); });
  case Scalar::F32:
    return combine_floats<uint32_t>(
        op, a, b, [](uint32_t x) { return bit_cast<float>(x); },
        [](float x) { return bit_cast<uint32_t>(x); });
  default:
    return combine_floats<uint64_t>(
        op, a, b, [](uint64_t x) { return bit_cast<double>(x); },
        [](double x) { return bit_cast<uint64_t>(x); });
  }
}

ROCSHMEM_DEVICE uint32_t size_of(Scalar scalar) {
  switch (scalar) {
  case Scalar::I8:
  case Scalar::U8:
    return 1;
  case Scalar::I32:
  case Scalar::U32:
  case Scalar::F32:
    return 4;
  case Scalar::I64:
  case Scalar::U64:
  case Scalar::F64:
    return 8;
  default:
    return 2;
  }
}

// Combines `bytes` at `source(0)` to `source(sources - 1)` in that order, so that every PE gets
// the same bits, and stores the result at `target(0)` to `target(targets - 1)`. A target may be
// one of the sources. `aligned` promises that all of these addresses are multiples of 16.
template <typename Source, typename Target>
ROCSHMEM_DEVICE void reduce(Group group, Reduction reduction, uint64_t bytes, bool aligned,
                            uint32_t sources, Source source, uint32_t targets, Target target) {
  const uint32_t element = size_of(reduction.scalar);
  const uint64_t vectors = aligned ? bytes / sizeof(Vector) : 0;
  const uint64_t in_vectors = vectors * sizeof(Vector);
#pragma unroll 1
  for (uint64_t unit = group.index;; unit += group.size) {
    const bool whole = unit < vectors;
    const uint32_t width = whole ? sizeof(Vector) : element;
    const uint64_t offset = whole ? unit * width : in_vectors + (unit - vectors) * width;
    if (offset >= bytes)
      return;
    Vector total = load_unit(source(0) + offset, width);
    Vector next = sources > 1 ? load_unit(source(1) + offset, width) : total;
#pragma unroll 1
    for (uint32_t i = 1; i < sources; ++i) {
      const Vector operand = next;
      if (i + 1 < sources)
        next = load_unit(source(i + 1) + offset, width);
      total = combine(reduction, total, operand);
    }
#pragma unroll 1
    for (uint32_t i = 0; i < targets; ++i)
      store_unit(target(i) + offset, width, total);
  }
}

} // namespace rocshmem::detail::layout4
